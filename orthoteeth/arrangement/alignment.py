"""Constraints within a jaw: an elastic model that holds the teeth near the proposal, and aligned contacts."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import cholesky

from orthoteeth.anatomy.crown import CONTACT_GAP_MM
from orthoteeth.anatomy.numbering import get_jaw, get_side
from orthoteeth.arrangement.arch import ArchLayout
from orthoteeth.arrangement.constraint import BOUND_WEIGHT, GOAL_WEIGHT, MM_PER_RADIAN, PREFERENCE_WEIGHT, Constraint
from orthoteeth.arrangement.estimation import compute_finish_weights
from orthoteeth.arrangement.movement_prior import MovementPrior
from orthoteeth.arrangement.norms import CONTACT_FEATURES, FEATURE_NAMES, FORM_FEATURES, fit_arch_state
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.geometry.rigid import Array, compute_pose_errors

_HORIZONTAL_FEATURES = [name for name in FEATURE_NAMES if name.endswith(("rotation", "_out", "_turn"))]
_ANTERIOR_STEP_MM, _POSTERIOR_STEP_MM = 0.28, 1.0  # buccolingual offset between facing contact points
_RIDGE_STEP_MM = 0.9
_TRIMMED_GAP_MM = 0.22
_ROOT_DIVERGENCE = np.radians(4)  # at an extraction site
_SPREAD_FACTORS = np.array([0.6, 0.6, 0.4, 1, 1, 1])  # most teeth rotate less than the heavy-tailed prior's spread
_MIN_SEVERITY = 0.6  # a finished arch must still yield to the plan
_MAX_CONTACT_FORCE = 25.0  # weight squared times violation


class AlignmentConstraints:
    """The constraints for one problem and one proposal.

    The cost of leaving the proposal is the estimator's posterior: features change as little as they vary among
    finishes, and teeth move as they do in treatment.

    Attributes:
        initial_state: The proposal, with locked teeth at their poses.
        contact_offsets: For each pair, the gap between the contact landmarks at which the surfaces touch.
        reductions: For each pair, the interproximal reduction.
    """

    def __init__(self, problem: ArrangementProblem, proposal: Array, closed_crowns: Array) -> None:
        proposal = np.where(problem.anchored[:, None, None], problem.start, proposal)
        self.problem, self._proposal = problem, proposal
        self._complete = closed_crowns[problem.pairs].all(0)
        layouts, parameters = [], []
        for arch in problem.arches:
            in_arch = np.isin(problem.teeth, arch.teeth)
            layouts.append(ArchLayout(arch, fit_arch_state(arch, problem.norms, proposal[in_arch])))
            poses = np.where(problem.locked[:, None, None], problem.locked_poses, proposal)
            parameters.append(arch.compute_state(poses[in_arch], layouts[-1].state))
        self.initial_state = ArrangementState(problem.arches, np.concatenate(parameters))

        self._targets = np.concatenate(problem.compute_deviations(layouts))
        self._targets[problem.select_features(*CONTACT_FEATURES)] *= np.repeat(~problem.closure_sites, 5)
        self._weights = compute_finish_weights(problem) * ~problem.select_features("gap")
        # A prescribed tooth that is out of line must not pull the arch with it.
        self._teeth = problem.concatenate_indices([features.index[1:] for features in problem.features])
        prescribed = problem.locked | problem.anchored | np.isin(problem.teeth, list(problem.plan.movements))
        self._prescribed = prescribed[self._teeth].any(0) & ~problem.select_features(*FORM_FEATURES)
        self._spreads = problem.get_feature_values(problem.norms.spreads)
        self._whitening = np.linalg.inv(cholesky(_compute_movement_covariance(problem), lower=True))
        self._crowded = np.zeros_like(problem.in_contact)
        self.contact_offsets = np.full(len(problem.in_contact), CONTACT_GAP_MM)
        self.reductions = np.zeros(len(problem.in_contact))

    @property
    def max_gaps(self) -> Array:
        """For each pair, the largest gap between the surfaces that counts as closed.

        Segmentation can trim open crowns, so for those it grows where the landmarks overlap before the surfaces touch.
        """
        is_exact = self.problem.closure_sites | self._complete | (self.reductions > 0)
        return np.where(is_exact, 0.05, (_TRIMMED_GAP_MM - self.contact_offsets).clip(0.1, 0.3))

    def keep_irregularity(self, fractions: Array) -> None:
        """Move each tooth's horizontal targets back toward its input pose by `fractions`, to save space."""
        self._crowded |= fractions[self.problem.pairs[0]] > 0
        start = np.concatenate(self.problem.compute_deviations(self.problem.start_layouts))
        horizontal = self.problem.select_features(*_HORIZONTAL_FEATURES)
        self._targets += fractions[self._teeth[0]] * horizontal * (start - self._targets)

    def build_constraints(self, state: ArrangementState, use_surfaces: bool) -> Iterator[Constraint]:
        """Yield the constraints. With `use_surfaces`, closed contacts are left to `ContactConstraints`."""
        problem = self.problem
        deviations = state.concatenate(problem.compute_deviations(state.layouts)) - self._targets
        huber_deltas = np.where(self._prescribed, self._spreads / 2, np.inf)
        yield Constraint.from_batch(deviations, self._weights, huber_delta=huber_deltas)
        movements = compute_pose_errors(state.poses, self._proposal) * ~problem.locked[:, None]
        yield Constraint.from_batch(movements.reshape(len(movements), -1) @ self._whitening.T, 1.0)

        gap, step, _, _, ridge_step = np.moveaxis(problem.compute_contact_steps(state), -1, 0)
        in_contact, (mesial, distal) = problem.in_contact, problem.pairs
        anterior = problem.positions[distal] <= 3
        bound = np.where(anterior, _ANTERIOR_STEP_MM, _POSTERIOR_STEP_MM)
        weights = np.where(anterior, GOAL_WEIGHT, PREFERENCE_WEIGHT) * in_contact
        yield Constraint.from_batch(step, weights, -bound, bound, np.where(self._crowded, 0.06, 0.4))
        weights = PREFERENCE_WEIGHT * (in_contact & (problem.positions[mesial] > 3))
        yield Constraint.from_batch(ridge_step, weights, -_RIDGE_STEP_MM, _RIDGE_STEP_MM, 0.3)
        tips = state.concatenate([layout.coordinates[..., 4] for layout in state.layouts])
        weights = GOAL_WEIGHT * MM_PER_RADIAN * (problem.closure_sites & (problem.start_gaps > 2))
        yield Constraint.from_batch(tips[:, mesial] - tips[:, distal], weights, -_ROOT_DIVERGENCE, _ROOT_DIVERGENCE)
        yield Constraint.from_batch(gap - problem.kept_spaces, BOUND_WEIGHT * ~in_contact, -0.05, 0.05, 0.2)
        if not use_surfaces:
            # The contact force is bounded, so that a lack of space shows as overlaps and does not distort the arch.
            excess, weight = gap - self.contact_offsets + self.reductions, 2 * GOAL_WEIGHT
            yield Constraint.from_batch(excess, weight * in_contact, 0.0, self.max_gaps, _MAX_CONTACT_FORCE / weight**2)
            yield Constraint.from_batch(excess, 1.5 * PREFERENCE_WEIGHT * in_contact, 0.0, self.max_gaps)


def _compute_movement_covariance(problem: ArrangementProblem) -> Array:
    """Return the movement prior's covariance, widened for the movements that the plan asks for."""
    plan, model = problem.plan, problem.norms.treatment
    prior = MovementPrior.from_severity(model, problem.teeth, problem.severity.clip(_MIN_SEVERITY))
    closures = np.abs([problem.get_closure(get_jaw(fdi), get_side(fdi)) for fdi in problem.teeth.tolist()])
    spreads = prior.spreads.reshape(-1, 6) * _SPREAD_FACTORS
    spreads[:, 2] += 0.02 * closures
    spreads[:, 3] += closures * model.get_mobility(problem.teeth)
    spreads[:, 4] += closures * np.where(problem.positions <= 3, 0.4, 0.1)
    covariance = prior.covariance + np.diag(spreads.ravel() ** 2)
    for in_jaw in (problem.upper, ~problem.upper):
        modes = np.zeros((3, len(in_jaw), 6))
        modes[0, :, 4] = plan.arch_width_change_mm * in_jaw * (problem.positions.clip(1, 6) - 1) / 5
        for mode, side in zip(modes[1:], (-1, 1), strict=True):
            mode[:, 3] = max(plan.max_molar_distalisation_mm - 1, 0) * (in_jaw & (problem.sides == side))
        covariance += modes.reshape(3, -1).T @ modes.reshape(3, -1)
    return covariance
