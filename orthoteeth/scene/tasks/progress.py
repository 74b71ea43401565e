"""A progress check of a later scan against a setup in the scene."""

from dataclasses import replace

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.arrangement.result import Arrangement, Transforms
from orthoteeth.scene.layers import Layers, build_layers
from orthoteeth.scene.tasks.planning import ArrangeResponse, convert_to_scene
from orthoteeth.treatment.progress import ProgressCheck
from orthoteeth.workflows import setups
from orthoteeth.workflows.progress import ProgressOptions, StoredPlan
from orthoteeth.workflows.runtime import Runtime


def check_scan(
    runtime: Runtime, stored: StoredPlan, registration: Transforms, scan: Dentition, options: ProgressOptions
) -> tuple[ProgressCheck, Layers, ArrangeResponse | None]:
    """Return the check, the superimposed scan, and any new stages. All transforms start from the teeth in the scene."""
    arrangement = setups.prepend_transforms(Arrangement((stored.setup,), ()), setups.invert_transforms(registration))
    stored = replace(stored, start=stored.start.moved(registration), setup=arrangement.setups[0])
    case = options.check_scan(stored, scan, runtime)
    check = replace(case.check, transforms=setups.compose_transforms(case.check.transforms, registration))
    layers = build_layers(scan.moved(check.superimposition).meshes)
    return check, layers, convert_to_scene(case.restaged, has_new_roots=False) if case.restaged else None
