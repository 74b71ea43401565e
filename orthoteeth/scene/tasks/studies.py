"""Comparison with a CBCT, and movement between two scans."""

from collections.abc import Collection
from dataclasses import dataclass

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.comparison.reading import read_whole_teeth
from orthoteeth.comparison.region import marked_patch
from orthoteeth.comparison.result import Comparison, Movement, Region
from orthoteeth.geometry.rigid import Array
from orthoteeth.scene.layers import Layers, build_layers
from orthoteeth.scene.snapshots import InputSnapshot
from orthoteeth.workflows import studies
from orthoteeth.workflows.roots import RootInputs
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.sources import attribute_notes


@dataclass(frozen=True)
class MarkedRegion:
    """Points on the first scan, and both scans with their gums."""

    points: Array
    before: InputSnapshot
    after: InputSnapshot


type MovementReference = Collection[int] | MarkedRegion | Array | None


def compare_teeth(
    runtime: Runtime, teeth: Dentition | None, cbct: Dentition, inputs: RootInputs | None, register: bool
) -> tuple[Comparison, Layers]:
    """Return the comparison and the CBCT's teeth. Without `inputs`, `teeth` keep their own roots."""
    if teeth and not inputs:
        notes = attribute_notes("the teeth", teeth.notes)
        result = studies.compare_whole_teeth(read_whole_teeth(teeth), notes, cbct, register, runtime)
    else:
        result = studies.score_predicted_roots(teeth, cbct, inputs or RootInputs(), register, runtime)
    return result, build_layers(cbct.meshes)


def measure_movement(
    runtime: Runtime, before: Dentition, after: Dentition, reference: MovementReference
) -> tuple[Movement, Layers]:
    """Return the movement and the superimposed later teeth."""
    if isinstance(reference, MarkedRegion):
        patch = marked_patch(reference.before.join_surfaces(), reference.points)
        result = studies.measure_movement(before, after, Region(patch, reference.after.join_surfaces()), runtime)
    else:
        result = studies.measure_movement(before, after, reference, runtime)
    return result.movement, build_layers(after.moved(result.movement.superimposition).meshes)
