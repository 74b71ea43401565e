"""The most probable treatment result: a prior over finished arches combined with a prior over movements.

It is the proposal of the method `refinement`, and it computes TANet's training targets.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from orthoteeth.anatomy.crown import CONTACT_GAP_MM
from orthoteeth.arrangement.constraint import Constraint, build_quadratic_model
from orthoteeth.arrangement.movement_prior import MovementPrior
from orthoteeth.arrangement.norms import CONTACT_FEATURES, FORM_FEATURES, TOOTH_FEATURES, Norms
from orthoteeth.arrangement.occlusal_relations import compute_relations
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.arrangement.treatment_model import TreatmentModel
from orthoteeth.geometry.least_squares import compute_jacobian, solve_newton_step
from orthoteeth.geometry.rigid import Array, compute_pose_errors

_FACTOR_NAMES = ("tooth_factor", "neighbour_factor", "mirror_factor", "gap_factor", "contact_factor", "form_factor")
# The index into `_FACTOR_NAMES` of each feature.
_FACTOR_INDEX = np.repeat(
    np.arange(6),
    [len(TOOTH_FEATURES)] * 2 + [len(TOOTH_FEATURES) + 1, 1, len(CONTACT_FEATURES) - 1, len(FORM_FEATURES)],
)
_ACCEPTED_MM = 5.0  # a larger discrepancy between the jaws is often accepted
_JAW_POSE_WEIGHTS = np.repeat([30, 0.3], 3)  # regularise each jaw's global rotation and translation


@dataclass(frozen=True)
class FinishDistribution:
    """A Gaussian over finished poses, as flattened (teeth, 6) offsets from a state's poses in the teeth's frames.

    The offsets `mean + covariance @ weights` correspond to the parameter step `mean_step + step_basis @ weights`.
    """

    mean: Array
    covariance: Array
    mean_step: Array
    step_basis: Array


def estimate_state(problem: ArrangementProblem) -> ArrangementState:
    """Return the most probable finish. It ignores the plan, the limits and collisions."""
    problem = problem if problem.plan == Plan() else replace(problem, plan=Plan())
    state = ArrangementState(problem.arches, np.concatenate([layout.state for layout in problem.start_layouts]))
    prior = MovementPrior.from_severity(problem.norms.treatment, problem.teeth, problem.severity)
    for _ in range(3):
        finish = linearise_finish(problem, state)
        displacement = finish.mean - compute_pose_errors(problem.start, state.poses[0]).ravel()
        weights = prior.solve_posterior(finish.covariance, displacement)
        state = ArrangementState(problem.arches, state.parameters + finish.mean_step + finish.step_basis @ weights)
    return state


@dataclass(frozen=True)
class LinearisedFinish:
    """The features and relations of one state with their Jacobians, before a `TreatmentModel` weights them."""

    deviations: Constraint
    factor_indices: Array
    relations: Mapping[str, Constraint]
    pose_jacobian: Array
    ridge: Array

    @classmethod
    def from_state(cls, problem: ArrangementProblem, state: ArrangementState, norms: Norms) -> "LinearisedFinish":
        """Linearise the deviations from the means of treated arches in `norms`."""
        means, layouts = norms.apply_offsets().means, zip(problem.features, state.layouts, strict=True)
        deviations = state.concatenate([features.compute_deviations(layout, means) for features, layout in layouts])
        gaps = problem.compute_contact_steps(state)[..., 0]
        deviations[:, problem.select_features("gap")] = gaps - np.maximum(problem.kept_spaces, CONTACT_GAP_MM)
        ridge = [np.r_[_JAW_POSE_WEIGHTS**2, np.full(layout.state.shape[1] - 6, 0.01)] for layout in state.layouts]
        return cls(
            Constraint.from_batch(deviations, _compute_natural_weights(problem)),
            _get_factor_indices(problem),
            {name: Constraint.from_batch(values, 1.0) for name, values in compute_relations(problem, state).items()},
            compute_jacobian(compute_pose_errors(state.poses, state.poses[0]).reshape(len(deviations), -1))[1],
            np.concatenate(ridge),
        )

    def compute_distribution(self, model: TreatmentModel) -> FinishDistribution:
        weights = self.deviations.weight * _get_factors(model)[self.factor_indices]
        constraints = [replace(self.deviations, weight=weights)]
        for name, relation in self.relations.items():
            mean, spread = model.relations[name.rpartition("_")[2]]
            excess = (relation.values - mean) / _ACCEPTED_MM * (name not in ("overjet", "overbite"))
            weights = model.relation_factor / spread / (1 + excess**2)
            constraints.append(replace(relation, weight=weights, low=mean, huber_delta=2.0))
        hessian, gradient, *_ = build_quadratic_model(constraints)
        jacobian = self.pose_jacobian
        steps = solve_newton_step(hessian + np.diag(self.ridge), np.c_[gradient, -jacobian.T])
        return FinishDistribution(jacobian @ steps[:, 0], jacobian @ steps[:, 1:], steps[:, 0], steps[:, 1:])


def linearise_finish(problem: ArrangementProblem, state: ArrangementState) -> FinishDistribution:
    """Return the distribution of finished poses, linearised at `state`."""
    return LinearisedFinish.from_state(problem, state, problem.norms).compute_distribution(problem.norms.treatment)


def compute_finish_weights(problem: ArrangementProblem) -> Array:
    """Return the weight of each feature in a finished arch."""
    return _compute_natural_weights(problem) * _get_factors(problem.norms.treatment)[_get_factor_indices(problem)]


def _get_factors(model: TreatmentModel) -> Array:
    return np.array([getattr(model, name) for name in _FACTOR_NAMES])


def _get_factor_indices(problem: ArrangementProblem) -> Array:
    return _FACTOR_INDEX[np.concatenate([features.index[0] for features in problem.features])]


def _compute_natural_weights(problem: ArrangementProblem) -> Array:
    weights = problem.get_feature_values(problem.norms.weights)
    # Teeth on either side of a kept space need not line up.
    weights[problem.select_features(*CONTACT_FEATURES)] *= np.repeat(np.where(problem.in_contact, 1.25, 0.15), 5)
    weights[problem.select_features("gap")] = 2.0
    # Contralateral teeth are equally far from the midline only if as many teeth are mesial to both.
    symmetric = [
        problem.count_lost_teeth(features.arch.jaw, -1, position)
        == problem.count_lost_teeth(features.arch.jaw, 1, position)
        for features in problem.features
        for position in features.arch.positions[features.mirrors[0]]
    ]
    weights[problem.select_features("mirror_along")] *= symmetric
    return weights
