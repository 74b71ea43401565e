"""Two records of a patient: whole teeth against a CBCT, and one scan against a later one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.comparison.compare import compare
from orthoteeth.comparison.movement import movement
from orthoteeth.comparison.result import Comparison, Movement
from orthoteeth.comparison.self_check import self_check
from orthoteeth.comparison.superimposition import Reference
from orthoteeth.inpainting.result import WholeTooth
from orthoteeth.messages import Message
from orthoteeth.workflows.roots import RootInputs, reconstruct_roots
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.sources import attribute_notes, exclude_on_error


@dataclass(frozen=True)
class MovedCase:
    before: Dentition
    after: Dentition
    movement: Movement


def compare_whole_teeth(
    teeth: Mapping[int, WholeTooth], notes: list[Message], cbct: Dentition, register: bool, runtime: Runtime
) -> Comparison:
    """Compare `teeth` with the CBCT's. `notes` describe where `teeth` came from, and are added to the result."""
    with exclude_on_error("the crowns do not match the CBCT"):
        result = compare(teeth, cbct, register=register, models=runtime.models, on_progress=runtime.progress)
    return replace(result, notes=(*result.notes, *notes, *attribute_notes("the CBCT", cbct.notes)))


def score_predicted_roots(
    crowns: Dentition | None, cbct: Dentition, inputs: RootInputs, register: bool, runtime: Runtime
) -> Comparison:
    """Predict roots without the CBCT's, and compare the two. If `crowns` is None, they are cut from the CBCT."""
    with exclude_on_error("the roots could not be predicted"):
        if not crowns:
            runtime.progress(0, "Loading the root model")
            result = self_check(cbct, inputs.outlines.polygons, root_counts=inputs.root_counts, **runtime.keywords)
            notes = [*result.notes, *inputs.outlines.notes, *attribute_notes("the CBCT", cbct.notes)]
            return replace(result, notes=tuple(notes))
        roots = reconstruct_roots(replace(crowns, notes=()), inputs, runtime.create_subtask(0, 0.7))
    notes = [*roots.notes, *attribute_notes("the scans", crowns.notes)]
    result = compare_whole_teeth(roots.teeth, notes, cbct, register, runtime.create_subtask(0.7, 1))
    return replace(result, tables={**result.tables, **roots.tables})


def measure_movement(before: Dentition, after: Dentition, reference: Reference, runtime: Runtime) -> MovedCase:
    """Measure each tooth's movement relative to `reference`, which is what did not move."""
    result = movement(before, after, reference, models=runtime.models, on_progress=runtime.progress)
    notes = (*attribute_notes("the first scan", before.notes), *attribute_notes("the second scan", after.notes))
    return MovedCase(before, after, replace(result, notes=(*result.notes, *notes)))
