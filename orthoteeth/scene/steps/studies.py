"""Compares a case with a CBCT, or with a later scan."""

from collections.abc import Collection

import numpy as np
import slicer

from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.parts import LPS_TO_RAS
from orthoteeth.provenance import READING_MODELS
from orthoteeth.scene import cameras
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import Steps, run_in_worker
from orthoteeth.scene.node_data import get_control_points
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.steps import planning
from orthoteeth.scene.steps.panoramics import PanoramicSource
from orthoteeth.scene.steps.teeth import load_dentition, load_second_dentition
from orthoteeth.scene.studies import SceneComparison, SceneMovement
from orthoteeth.scene.tasks import studies as tasks

# Teeth that did not move, markups around such a region, a transform for the later scan, or None for the best fit.
type SceneReference = Collection[int] | Node | Array | None


def compare_case(
    case: SceneCase, cbct: SceneCase | None, panoramic: PanoramicSource, register: bool, as_given: bool
) -> Steps[SceneComparison]:
    """Replace the case's comparison. Unless `as_given`, roots are predicted anew, so the CBCT's are never scored."""
    if as_given and not cbct:
        raise InputError("Teeth cannot be compared with themselves. Choose a CBCT, or compare estimated roots.")
    runtime, inputs = case.runtime, None
    provenance = planning.build_case_provenance(case, READING_MODELS, register=register)
    loaded = reference = yield from load_dentition(case, runtime.create_subtask(0, 0.15))
    if cbct:
        reference = yield from load_second_dentition(cbct, runtime.create_subtask(0.15, 0.3))
    if not as_given:
        provenance = planning.build_root_provenance(case, panoramic, register=register)
        sources = planning.RootSources(panoramic)
        inputs = yield from planning.load_root_inputs(case, runtime.create_subtask(0.3, 0.4), loaded, sources)
    arguments = loaded.dentition if cbct else None, reference.dentition, inputs, register
    comparison, layers = yield from run_in_worker(tasks.compare_teeth, runtime.create_subtask(0.4, 1), *arguments)
    case.remove_results("Comparison")
    with SceneComparison.build_atomically("compared", comparison.notes, provenance) as result:
        planning.record_input(result, loaded)
        result.set_value("frames", reference.summary.frames)
        folder_item = result.add_folder(f"{case.name} - comparison", case.parent_item)
        yield from result.create_nodes(comparison, layers, folder_item)
    case.set_references("Comparison", [result.node])
    planning.show_view(case, "comparison")
    cameras.center_slice_views(next(iter(comparison.teeth.values())).mesh.centre)
    return result


def measure_movement(case: SceneCase, later: SceneCase, reference: SceneReference) -> Steps[SceneMovement]:
    """Replace the case's movement result."""
    runtime, resolved = case.runtime, _resolve_reference(case, later, reference)
    recorded = "region" if isinstance(resolved, tasks.MarkedRegion) else resolved
    provenance = planning.build_case_provenance(case, READING_MODELS, reference=recorded)
    before = yield from load_dentition(case, runtime.create_subtask(0, 0.25))
    after = yield from load_second_dentition(later, runtime.create_subtask(0.25, 0.5))
    arguments = before.dentition, after.dentition, resolved
    movement, layers = yield from run_in_worker(tasks.measure_movement, runtime.create_subtask(0.5, 1), *arguments)
    case.remove_results("Movement")
    with SceneMovement.build_atomically("first scan", movement.notes, provenance) as result:
        planning.record_input(result, before)
        result.set_value("quality_flags", after.dentition.quality_flags)  # the teeth that are exported
        folder_item = result.add_folder(f"{case.name} - movement", case.parent_item)
        yield from result.create_nodes(before.dentition, movement, layers, folder_item)
    case.set_references("Movement", [result.node])
    planning.show_view(case, "movement")
    return result


def _resolve_reference(case: SceneCase, later: SceneCase, reference: SceneReference) -> tasks.MovementReference:
    if reference is None or isinstance(reference, np.ndarray):
        return reference
    if isinstance(reference, Collection):
        if not reference:
            raise InputError("No reference teeth are chosen. In the chart, mark teeth that did not move.")
        return sorted(reference)
    if reference.IsA("vtkMRMLMarkupsNode"):
        points = get_control_points(reference)
        return tasks.MarkedRegion(points, case.take_input_snapshot(), later.take_input_snapshot())
    if not reference.IsTransformToWorldLinear():
        raise InputError(f"{reference.GetName()} warps, so it cannot superimpose two scans. Choose a rigid transform.")
    if any(reference == node.GetParentTransformNode() for node in later.inputs):  # It is applied already.
        return np.eye(4)
    return LPS_TO_RAS @ slicer.util.arrayFromTransformMatrix(reference, toWorld=True) @ LPS_TO_RAS
