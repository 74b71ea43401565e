"""Constraints relative to the input poses: locks, prescribed movements, biological limits and anchorage."""

from collections.abc import Iterator

import numpy as np

from orthoteeth.anatomy.numbering import Jaw, make_fdi
from orthoteeth.arrangement.constraint import (
    BOUND_WEIGHT,
    GOAL_WEIGHT,
    LIMIT_WEIGHT,
    LOCK_WEIGHT,
    PREFERENCE_WEIGHT,
    TWIST_TO_MM,
    Constraint,
)
from orthoteeth.arrangement.plan import MOVEMENT_NAMES
from orthoteeth.arrangement.problem import MIN_KEPT_SPACE_MM, ArrangementProblem
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.geometry.rigid import Array, compute_pose_errors, invert_pose, to_rotation_vector

CANINE_WIDTH_MM = 1.5  # maximum change of the lower intercanine width
MOLAR_WIDTH_MM = {"upper": 4.0, "lower": 3.0}
_MARGIN_MM = 0.04  # a limit is a stiff penalty, so it is set this much short
_UPPER_ADVANCE_MM = 3.5
_HEIGHT_CHANGE_MM = 2.5  # mean of a jaw's incisors, or of its posterior teeth
# The posterior teeth's fraction of a space closure.
_ANCHORAGE_LOSS = {"auto": 0.45, "maximum": 0.15, "moderate": 0.45, "minimum": 0.75}


def build_limit_constraints(problem: ArrangementProblem, state: ArrangementState) -> Iterator[Constraint]:
    plan = problem.plan
    errors = compute_pose_errors(state.poses[:, problem.locked], problem.locked_poses[problem.locked])
    yield Constraint.from_batch(errors * TWIST_TO_MM, LOCK_WEIGHT)
    errors = compute_pose_errors(state.poses[:, problem.anchored], problem.start[problem.anchored])
    yield Constraint.from_batch(errors * TWIST_TO_MM, 1.5 * GOAL_WEIGHT)
    for fdi, targets in plan.movements.items():
        for index in state.get_indices(fdi):
            local = invert_pose(problem.start[index]) @ state.poses[:, index]
            movement = np.c_[local[:, :3, 3], np.degrees(to_rotation_vector(local))[:, [1, 0, 2]] * [1, -1, 1]]
            columns = np.array([MOVEMENT_NAMES.index(name) for name in targets], int)
            weights = LOCK_WEIGHT * np.where(columns < 3, 1, 0.1)
            yield Constraint.from_batch(movement[:, columns], weights, np.array([*targets.values()]))
    for movements, limit in (
        (compute_incisor_advances(problem, state), plan.max_incisor_advance_mm),
        (compute_molar_distalisations(problem, state), plan.max_molar_distalisation_mm),
    ):
        yield Constraint.from_batch(movements, LIMIT_WEIGHT, -np.inf, limit - _MARGIN_MM)
    for arch, layout in zip(problem.arches, problem.start_layouts, strict=True):
        yield from _build_width_constraints(problem, state, arch.jaw)
        in_jaw = np.isin(problem.teeth, arch.teeth)
        _, backward, upward = np.moveaxis((state.centres - problem.start[:, :3, 3]) @ layout.frame[:3, :3], -1, 0)
        incisors = in_jaw & (problem.positions <= 2)
        for group in (incisors, in_jaw & (problem.positions >= 4) & (problem.positions <= 7)):
            if group.any():
                yield Constraint.from_batch(
                    upward[:, group].mean(1), BOUND_WEIGHT, -_HEIGHT_CHANGE_MM, _HEIGHT_CHANGE_MM
                )
        if not incisors.any():
            continue
        retraction = backward[:, incisors].mean(1)
        if arch.jaw == "upper":
            yield Constraint.from_batch(retraction, BOUND_WEIGHT, -_UPPER_ADVANCE_MM, np.inf)
        distal = problem.pairs[1, problem.closure_sites]
        anchors = in_jaw & (problem.positions >= problem.positions[distal[in_jaw[distal]]].max(initial=6))
        if anchors.any() and all(problem.get_closure(arch.jaw, side) > MIN_KEPT_SPACE_MM for side in (-1, 1)):
            loss = _ANCHORAGE_LOSS[plan.anchorage]
            imbalance = (1 - loss) * backward[:, anchors].mean(1) + loss * retraction.clip(0)
            is_binding = plan.anchorage != "auto" and plan.molar_class == "auto"
            yield Constraint.from_batch(
                imbalance, 2 * GOAL_WEIGHT if is_binding else PREFERENCE_WEIGHT, huber_delta=0.3
            )


def compute_incisor_advances(problem: ArrangementProblem, state: ArrangementState) -> Array:
    """Return the forward movement of each free lower incisor's edge and centre."""
    selected = ~problem.upper & (problem.positions <= 2) & ~problem.locked
    edges = state.get_landmarks("tip", *problem.teeth[selected]) - problem.get_start_landmark("tip", selected)
    centres = state.centres[:, selected] - problem.start[selected, :3, 3]
    return np.hstack([edges, centres]) @ -problem.start_layouts[-1].frame[:3, 1]


def compute_molar_distalisations(problem: ArrangementProblem, state: ArrangementState, jaw: Jaw | None = None) -> Array:
    """Return each free molar's distal movement along the arch, along its own axis, and along the sagittal axis.

    Each is taken at the crown's centre, and at the middle of its visible part.
    """
    selected = (problem.positions >= 6) & ~problem.locked & (jaw is None or problem.upper == (jaw == "upper"))
    centres = state.centres[:, selected] - problem.start[selected, :3, 3]
    fossae = state.get_landmarks("fossa", *problem.teeth[selected]) - problem.get_start_landmark("fossa", selected)
    sagittal = problem.start_layouts[-1].frame[:3, 1]
    directions = (-problem.start_slots[selected, :3, 0], -problem.start[selected, :3, 0], sagittal)
    return np.hstack([(offsets * axis).sum(-1) for axis in directions for offsets in (centres, (centres + fossae) / 2)])


def compute_width_change(problem: ArrangementProblem, state: ArrangementState, jaw: Jaw, position: int) -> Array:
    """Return the change in distance between two contralateral cusps, or zero if either is absent or both are locked."""
    teeth = [make_fdi(jaw, side, position) for side in (-1, 1)]
    indices = state.get_indices(*teeth)
    if len(indices) < 2 or problem.locked[indices].all():
        return np.zeros(len(state.poses))
    after, before = state.get_landmarks("tip", *teeth), problem.get_start_landmark("tip", indices)
    return np.linalg.norm(after[:, 0] - after[:, 1], axis=1) - np.linalg.norm(before[0] - before[1])


def _build_width_constraints(problem: ArrangementProblem, state: ArrangementState, jaw: Jaw) -> Iterator[Constraint]:
    requested = problem.plan.arch_width_change_mm
    canines, first, second = (compute_width_change(problem, state, jaw, position) for position in (3, 6, 7))
    closure = sum(problem.get_closure(jaw, side) > MIN_KEPT_SPACE_MM for side in (-1, 1))
    if jaw == "lower":
        bound = CANINE_WIDTH_MM - 2 * _MARGIN_MM
        # Canines that close a space or a spaced arch follow the arch inward.
        yield Constraint.from_batch(canines, LIMIT_WEIGHT, -np.inf, max(requested, 0) + bound)
        yield Constraint.from_batch(canines, GOAL_WEIGHT, min(requested, 0) - bound, np.inf, 0.1)
    # Molars that move mesially reach a narrower part of the arch.
    low = requested - MOLAR_WIDTH_MM[jaw] - 1.5 * closure
    yield Constraint.from_batch(np.c_[first, second], BOUND_WEIGHT, low, requested + MOLAR_WIDTH_MM[jaw])
    if requested:
        yield Constraint.from_batch(first, 2 * BOUND_WEIGHT, requested, huber_delta=0.3)
