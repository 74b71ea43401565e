"""Reads a case's teeth, segments them in raw input, and corrects the segmentation."""

from collections.abc import Mapping

from orthoteeth.anatomy.numbering import get_tooth_name
from orthoteeth.errors import InputError
from orthoteeth.memoization import LruCache
from orthoteeth.provenance import READING_MODELS, build_provenance
from orthoteeth.reporting.colours import get_tooth_colour
from orthoteeth.scene import cameras, nodes, views
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.digests import compute_digest
from orthoteeth.scene.jobs import Steps, run_in_worker
from orthoteeth.scene.module_metadata import SAMPLE_NAMES
from orthoteeth.scene.segmentations import SceneSegmentation
from orthoteeth.scene.snapshots import InputSnapshot
from orthoteeth.scene.tasks import teeth as tasks
from orthoteeth.scene.tasks.teeth import DetectedTeeth, LoadedInput
from orthoteeth.scene.tooth_segmentation import SceneTeeth
from orthoteeth.workflows.runtime import Runtime

_SCAN_COLOUR = (0.90, 0.86, 0.78)
_LOADED_INPUTS: LruCache[str, LoadedInput] = LruCache(2)  # a case, and its CBCT or later scan


class SecondInputError(InputError):
    """An error in the CBCT or the later scan. Its remedies apply to `case`."""

    def __init__(self, error: InputError, case: SceneCase) -> None:
        text = f"In {case.name}: {error} Its options and chart are under Teeth, once chosen."
        super().__init__(text, *error.remedies)
        self.case = case


def load_sample(raw: bool) -> Steps[int]:
    """Add the synthetic patient's models, and return their subject hierarchy item."""
    meshes = yield from run_in_worker(tasks.generate_sample, Runtime(), raw)
    folder_item = nodes.add_folder(SAMPLE_NAMES[raw], nodes.get_hierarchy().GetSceneItemID())
    for key, mesh in meshes.items():
        if isinstance(key, int):
            nodes.add_model(f"{key} {get_tooth_name(key)}", folder_item, mesh, get_tooth_colour(key))
        else:
            nodes.add_model(f"Synthetic {key} scan", folder_item, mesh, _SCAN_COLOUR)
    return folder_item


def summarize_input(case: SceneCase) -> Steps[None]:
    case.set_input_summary((yield from run_in_worker(tasks.summarize_input, Runtime(), case.take_teeth_snapshot())))


def segment_case(case: SceneCase, runtime: Runtime) -> Steps[SceneTeeth]:
    fingerprint = case.input_fingerprint
    detected = yield from run_in_worker(tasks.detect_teeth, runtime, case.take_input_snapshot())
    return (yield from _add_segmentation(case, runtime, detected, fingerprint))


def load_dentition(case: SceneCase, runtime: Runtime) -> Steps[LoadedInput]:
    """Read the case's teeth, segmenting the input first if necessary. The result is cached by content."""
    fingerprint = case.input_fingerprint
    loaded = yield from _read_snapshot(case.take_job_snapshot(), runtime.create_subtask(0, 0.9))
    if isinstance(loaded, DetectedTeeth):
        yield from _add_segmentation(case, runtime, loaded, fingerprint)
        loaded = yield from _read_snapshot(case.take_job_snapshot(), runtime.create_subtask(0.9, 1))
    if isinstance(loaded, DetectedTeeth):
        raise InputError(f"{case.name} changed while its teeth were being found. Run again.")
    return loaded


def load_second_dentition(case: SceneCase, runtime: Runtime) -> Steps[LoadedInput]:
    try:
        return (yield from load_dentition(case, runtime))
    except InputError as error:
        raise SecondInputError(error, case) from error


def merge_teeth(segmentation: SceneSegmentation, fdi: int, into: int) -> Steps[None]:
    if fdi == into:
        raise InputError(f"{fdi} cannot be merged into itself. Choose its neighbour.")
    surface = None
    if isinstance(segmentation, SceneTeeth) and segmentation.has_surface_source:
        meshes = {number: segmentation.get_mesh(number) for number in (fdi, into)}
        surface = nodes.create_surface((yield from run_in_worker(tasks.merge_teeth, Runtime(), meshes, fdi, into)))
    segmentation.merge_teeth(fdi, into, surface)


def renumber_marks(case: SceneCase, changes: Mapping[int, int | None]) -> None:
    """Move each tooth's chart entries to its new number, or remove them if that is None."""
    overwritten = set(changes.values()) - changes.keys()
    for name in ("marks", "root_counts", "reference", "movements", "space_widths", "attachments"):
        entries = {fdi: value for fdi, value in case.get_tooth_values(name).items() if fdi not in overwritten}
        case.set_value(name, {changes.get(fdi, fdi): value for fdi, value in entries.items() if changes.get(fdi, fdi)})


def _read_snapshot(snapshot: InputSnapshot, runtime: Runtime) -> Steps[LoadedInput | DetectedTeeth]:
    digest = compute_digest((snapshot, runtime.models))
    loaded = _LOADED_INPUTS.get_value(digest) or (yield from run_in_worker(tasks.load_dentition, runtime, snapshot))
    return _LOADED_INPUTS.store_value(digest, loaded) if isinstance(loaded, LoadedInput) else loaded


def _add_segmentation(
    case: SceneCase, runtime: Runtime, detected: DetectedTeeth, fingerprint: list[float]
) -> Steps[SceneTeeth]:
    provenance = build_provenance(READING_MODELS, runtime.models, {"reading": case.reading, "device": runtime.device})
    case.remove_results("Found")
    with SceneTeeth.build_atomically("teeth", detected.notes, provenance) as result:
        result.set_value("origin", fingerprint)
        yield from result.create_nodes(detected, case.name, case.parent_item)
    case.set_references("Found", [result.node])
    case.set_input_summary(None)
    if case == SceneCase.get_current():
        case.set_value("jaw", "both")
        views.show_case(case, "input")
        cameras.set_dental_view(result.frames, next(iter(result.frames)) if len(result.frames) == 1 else "front")
    else:
        views.hide_case(case)
    return result
