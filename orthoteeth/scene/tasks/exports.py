"""Rebuilds a workflow's result from the scene's data, and writes the files that the command line writes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.result import Arrangement, Transforms
from orthoteeth.comparison.bone import check_bone
from orthoteeth.comparison.result import Movement
from orthoteeth.inpainting.result import Reconstruction
from orthoteeth.io.output_directory import OutputDirectory
from orthoteeth.jobs.outputs import OutputOptions, WorkflowResult
from orthoteeth.options import restore_options
from orthoteeth.scene.layers import Layers, split_layers
from orthoteeth.workflows import setups
from orthoteeth.workflows.outlines import Outlines
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.studies import MovedCase
from orthoteeth.workflows.treatment import TreatmentOptions


@dataclass(frozen=True)
class Destination:
    """Where and how to export. `record` holds further entries for orthoteeth.json."""

    output: OutputDirectory
    options: OutputOptions
    record: Mapping[str, Any]


def export_result(runtime: Runtime, destination: Destination, result: WorkflowResult) -> None:
    with destination.options.write_result(result, destination.output, destination.record, runtime.progress):
        pass


def export_setups(
    runtime: Runtime,
    destination: Destination,
    dentition: Dentition,
    arrangement: Arrangement,
    registration: Transforms,
    start: Layers,
    roots: Reconstruction | None,
    outlines: Outlines,
    options: TreatmentOptions,
) -> None:
    """Export setups whose teeth, roots and transforms start from the input in the scene.

    `start` supplies the teeth that are to be extracted.
    """
    dentition = setups.register_dentition(dentition, registration)
    dentition = replace(dentition, teeth={**Dentition.of(split_layers(start)).teeth, **dentition.teeth})
    roots = roots and setups.move_with_bone(roots, registration)
    arrangement = setups.prepend_transforms(arrangement, setups.invert_transforms(registration))
    checks = [setups.SetupCheck()] * len(arrangement.setups)
    if roots and roots.bone:
        checks = [setups.SetupCheck(bone=check_bone(roots, setup.transforms)) for setup in arrangement.setups]
    stored_plan = destination.output.provenance.get("options", {}).get("plan")
    plan = restore_options(Plan, stored_plan) if stored_plan else None
    case = setups.ArrangedCase(dentition, registration, arrangement, roots, checks, plan, outlines)
    case = options.add_treatments(case, runtime.create_subtask(0, 0.1))
    export_result(runtime.create_subtask(0.1, 1), destination, case)


def export_movement(
    runtime: Runtime, destination: Destination, before: Dentition, superimposed: Layers, movement: Movement
) -> None:
    after = Dentition.of(split_layers(superimposed))
    movement = replace(movement, superimposition=dict.fromkeys(after.teeth, np.eye(4)))
    export_result(runtime, destination, MovedCase(before, after, movement))
