"""Refinement: the smallest change to a proposal that makes it physically valid and meets the plan."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from orthoteeth.arrangement.alignment import AlignmentConstraints
from orthoteeth.arrangement.collision import TOUCHING_MM, CollisionModel
from orthoteeth.arrangement.constraint import Constraint, GaussNewtonSolver
from orthoteeth.arrangement.contact_constraints import CLEARANCE_MM, ContactConstraints
from orthoteeth.arrangement.limits import build_limit_constraints
from orthoteeth.arrangement.occlusal_constraints import build_occlusal_constraints
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.reduction import find_planned_overlaps, prescribe_reductions
from orthoteeth.arrangement.root_constraints import RootConstraints
from orthoteeth.arrangement.scan_contacts import MIN_RIM_DEPTH_MM, measure_rim_depths, measure_visible_gaps
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.geometry.rigid import Array
from orthoteeth.progress import SILENT, Progress

_MAX_HIDDEN_GAP_MM = (0.3, 0.45)  # between scanned surfaces, at an extraction site and elsewhere
_GAP_DRIFT_MM = 0.15  # by which a hidden gap can grow while the teeth settle
_MIN_DEFICIT_MM = 1.5  # per jaw; less is within the error of the tooth widths
_CLOSED_GAP_MM = 0.05
_SEARCH_MM = (0.2, 0.5)  # contacts are sought as far as the teeth last moved, within this range
# Of the steps with solid crowns. Lighter damping amplifies rounding errors into visible differences.
_DAMPINGS = (2, 2, 2, 3, 6, 10, 14, 14, 20, 20, 20, 20, 30)
_MIN_ITERATION = 4
_SETTLED_MM, _SETTLED_OVERLAP_MM = 0.077, 0.04  # of the last step and of the rims, and of the solids
_DEEP_RIM_MM, _DEEP_RIM_MIN_ITERATION = 0.15, 5  # such rims can still interleave when they first seem clear


@dataclass(frozen=True)
class RefinedSetup:
    """The result of `refine_setup`.

    Attributes:
        state: The final poses.
        transforms: (teeth, 4, 4), from the input to the setup.
        gaps: (teeth, teeth) distances after reduction.
        reductions: For each pair, the interproximal reduction.
        deficits: For each pair, the space that it lacks to be aligned within the limits.
        at_bone_limit: The teeth whose roots have reached the bone's surface.
        at_apex_limit: The teeth without bone whose apices have reached their limit.
    """

    state: ArrangementState
    transforms: Array
    gaps: Array
    reductions: Array
    deficits: Array
    at_bone_limit: Array
    at_apex_limit: Array


def refine_setup(
    problem: ArrangementProblem,
    proposal: Array,
    collision: CollisionModel,
    roots: RootConstraints,
    progress: Progress = SILENT,
) -> RefinedSetup:
    """Solve the layout by landmarks, distribute any lack of space, and then solve with the crowns as solids."""
    alignment = AlignmentConstraints(problem, proposal, collision.closed_crowns)
    # Obstacles keep their input overlaps, which come from fitting barely visible crowns.
    allowances = np.zeros_like(collision.input_gaps)
    allowances[len(problem.teeth) :] = -collision.input_gaps[len(problem.teeth) :].clip(max=0)
    planned = find_planned_overlaps(problem, collision)
    shrinkage = CLEARANCE_MM + planned.clip(-TOUCHING_MM)

    def find_contacts(state: ArrangementState, max_distance: float) -> ContactConstraints:
        allowances[*problem.pairs] = shrinkage + alignment.reductions
        return ContactConstraints(problem, state, collision, allowances + allowances.T, max_distance)

    def build_constraints(state: ArrangementState, use_surfaces: bool) -> Iterator[Constraint]:
        yield from alignment.build_constraints(state, use_surfaces)
        yield from build_limit_constraints(problem, state)
        yield from build_occlusal_constraints(problem, state, use_surfaces)
        yield from roots.build_constraints(state)

    def solve_layout(parameters: Array) -> ContactConstraints:
        """Solve by landmarks, and then update the landmark gaps at which the surfaces touch."""
        state = ArrangementState(problem.arches, parameters)
        solver = GaussNewtonSolver(state, partial(build_constraints, use_surfaces=False), linear_range_mm=0.6)
        for iteration in range(10):
            if solver.take_step(0.15 * 1.3**iteration, 3.0) < 0.06:
                break
        contacts = find_contacts(solver.state, _SEARCH_MM[1])
        landmark_gaps = problem.compute_contact_steps(contacts.state)[0, :, 0]
        alignment.contact_offsets = (landmark_gaps - contacts.neighbour_gaps + alignment.reductions).clip(-3, 1)
        return contacts

    current = solve_layout(alignment.initial_state.parameters)
    progress(0.2, "Measuring the space")
    current = solve_layout(current.state.parameters)
    crowding = alignment.contact_offsets - problem.start_gaps
    if problem.plan.ipr:
        is_seen = collision.erupted[problem.pairs].all(0)  # no enamel is removed for an estimated crown
        alignment.reductions = prescribe_reductions(problem, crowding * is_seen, _compute_deficits(current) * is_seen)
        current = solve_layout(current.state.parameters)
    deficits = remaining = _compute_deficits(current)
    for _ in range(4):
        if not remaining.any():
            break
        # Full irregularity would save the input's crowding, of which about half is usable.
        deficit, saved = (
            _sum_by_jaw(problem, values) for values in (remaining, crowding.clip(0, 6) * problem.in_contact)
        )
        alignment.keep_irregularity(deficit / (deficit + saved / 2 + 1e-9))
        current = solve_layout(solve_layout(current.state.parameters).state.parameters)
        remaining = _compute_deficits(current)
    state = ArrangementState(problem.arches, current.state.parameters)
    solver = GaussNewtonSolver(state, partial(build_constraints, use_surfaces=True))
    are_free, may_be_open = ~np.outer(problem.locked, problem.locked), problem.in_contact
    min_iteration = _MIN_ITERATION
    for iteration, damping in enumerate(_DAMPINGS):
        progress(0.4 + 0.6 * iteration / len(_DAMPINGS), "Settling the contacts")
        step_mm = solver.take_step(damping, 0.8, partial(current.build_constraints, alignment.max_gaps))
        if iteration in (1, 3):
            excess = _compute_excess_gaps(current, collision, may_be_open)
            shrinkage += excess.clip(0)
            may_be_open = excess > -_GAP_DRIFT_MM
        is_settled = False
        if iteration == 2 or iteration >= _MIN_ITERATION:
            transforms = problem.compute_transforms(solver.state.unperturbed.poses[0])
            depths = measure_rim_depths(collision, transforms, problem.pairs, alignment.reductions + planned)
            depths *= are_free[*problem.pairs]
            shrinkage -= np.interp(depths, [MIN_RIM_DEPTH_MM, 0.08, 0.1, 0.2], [0, 0.025, 0.04, 0.09])
            if depths.max() > _DEEP_RIM_MM:
                min_iteration = _DEEP_RIM_MIN_ITERATION
            is_settled = iteration >= min_iteration and max(step_mm, depths.max()) < _SETTLED_MM
        may_end = is_settled or iteration == len(_DAMPINGS) - 1  # the result needs the contacts at the full range
        current = find_contacts(solver.state, _SEARCH_MM[1] if may_end else np.clip(step_mm, *_SEARCH_MM))
        if is_settled and current.gaps[are_free].min(initial=0) > -_SETTLED_OVERLAP_MM:
            break
    return RefinedSetup(
        current.state,
        current.transforms,
        current.gaps,
        alignment.reductions,
        deficits,
        *roots.find_limited_teeth(current.state),
    )


def _compute_excess_gaps(current: ContactConstraints, collision: CollisionModel, selected: Array) -> Array:
    """Return each `selected` pair's visible gap beyond a plausible one, if its hidden surfaces were touching."""
    problem, visible = current.problem, np.full(len(selected), -np.inf)
    visible[selected] = measure_visible_gaps(collision, current.transforms, problem.pairs[:, selected])
    return visible - current.neighbour_gaps.clip(0) - np.where(problem.closure_sites, *_MAX_HIDDEN_GAP_MM)


def _compute_deficits(current: ContactConstraints) -> Array:
    """Return each pair's overlap, in the jaws whose total overlap is significant."""
    problem = current.problem
    overlaps = (-current.neighbour_gaps - _CLOSED_GAP_MM).clip(0) * ~problem.locked[problem.pairs].all(0)
    return overlaps * (_sum_by_jaw(problem, overlaps)[problem.pairs[0]] >= _MIN_DEFICIT_MM)


def _sum_by_jaw(problem: ArrangementProblem, pair_values: Array) -> Array:
    """Return, for each tooth, the sum of `pair_values` over its jaw."""
    return np.bincount(problem.upper[problem.pairs[0]], pair_values, 2)[problem.upper.astype(int)]
