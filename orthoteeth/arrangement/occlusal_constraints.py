"""Constraints between the jaws: overjet, overbite, midline, canine and molar class, and posterior seating."""

from collections.abc import Iterator

from orthoteeth.anatomy.numbering import ROWS
from orthoteeth.arrangement.constraint import BOUND_WEIGHT, GOAL_WEIGHT, PREFERENCE_WEIGHT, Constraint
from orthoteeth.arrangement.occlusal_relations import SIDE_NAMES, compute_relations
from orthoteeth.arrangement.problem import MIN_KEPT_SPACE_MM, ArrangementProblem
from orthoteeth.arrangement.state import ArrangementState

# The weight and the range in mm of each incisor relation, unless the plan sets a target.
_INCISOR_RELATIONS = {
    "overjet": (1.5 * GOAL_WEIGHT, 1.4, 3.6),
    "overbite": (1.5 * GOAL_WEIGHT, 1.25, 3.6),
    "midline": (GOAL_WEIGHT, -0.7, 0.7),
}
_CLASS_MM = 1.5
_CANINE_BIAS_MM = 0.6  # the measurement follows the arch's tangent further distally than the relation does
_CORRECTABLE_MM = 3.5  # a larger class discrepancy is left alone, unless extractions or the plan allow correcting it


def build_occlusal_constraints(
    problem: ArrangementProblem, state: ArrangementState, use_surfaces: bool
) -> Iterator[Constraint]:
    """Yield the constraints. With `use_surfaces`, seating is left to `ContactConstraints`."""
    plan, relations = problem.plan, compute_relations(problem, state)
    for name, (weight, low, high) in _INCISOR_RELATIONS.items():
        if name in relations and (target := getattr(plan, f"{name}_mm")) is not None:
            yield Constraint.from_batch(relations[name], BOUND_WEIGHT, target, huber_delta=0.15)
        elif name in relations:
            yield Constraint.from_batch(relations[name], weight, low, high, 0.2)
    for side, side_name in SIDE_NAMES.items():
        has_space = any(problem.get_closure(jaw, side) > MIN_KEPT_SPACE_MM for jaw in ROWS)
        for name in (f"{side_name}_molar", f"{side_name}_canine"):
            if name not in relations:
                continue
            offset = relations[name] + (_CANINE_BIAS_MM if name.endswith("canine") else 0)
            weight, huber_delta = GOAL_WEIGHT, 0.5
            if not has_space and (plan.molar_class == "auto" or name.endswith("canine")):
                weight /= 1 + (offset[0] / _CORRECTABLE_MM) ** 8
                huber_delta = 0.3 if name.endswith("canine") else 0.06
            yield Constraint.from_batch(offset, weight, -_CLASS_MM, _CLASS_MM, huber_delta)
    if relations:
        yield Constraint.from_batch(relations["transverse"], PREFERENCE_WEIGHT, -2.2, 0.6, 0.2)
        if not use_surfaces:
            yield Constraint.from_batch(relations["seating"], PREFERENCE_WEIGHT, -1.0, 0.6, 0.5)
