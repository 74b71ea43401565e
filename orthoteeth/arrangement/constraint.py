"""Soft interval constraints, and the damped Gauss-Newton step that minimises their violation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.geometry.least_squares import compute_jacobian, solve_bounded_step
from orthoteeth.geometry.rigid import Array

Values = Array | float  # per value, or shared by all values

# Weights per millimetre of violation, in increasing priority.
PREFERENCE_WEIGHT = 3.0
GOAL_WEIGHT = 8.0
BOUND_WEIGHT = 25.0
COLLISION_WEIGHT = 80.0
LIMIT_WEIGHT = 200.0
LOCK_WEIGHT = 1000.0

MM_PER_RADIAN = 4.0  # converts a rotation to the displacement of a crown's surface
TWIST_TO_MM = np.repeat([MM_PER_RADIAN, 1.0], 3)


@dataclass(frozen=True)
class Constraint:
    """A quadratic penalty on `values` outside [`low`, `high`], or away from `low` if `high` is None.

    The penalty is linear beyond `huber_delta`, so that an infeasible constraint does not dominate the others.
    """

    values: Array
    jacobian: Array  # of `values` by the state's parameters
    weight: Values
    low: Values = 0.0
    high: Values | None = None
    huber_delta: Values = np.inf

    @classmethod
    def from_batch(
        cls, batch: Array, weight: Values, low: Values = 0.0, high: Values | None = None, huber_delta: Values = np.inf
    ) -> "Constraint":
        """Linearise `batch`, the values at an `ArrangementState` and at its finite-difference perturbations."""
        return cls(*compute_jacobian(batch.reshape(len(batch), -1)), weight, low, high, huber_delta)


def build_quadratic_model(constraints: Iterable[Constraint]) -> tuple[Array, Array, Array, Array]:
    """Return the Hessian, gradient, margins and margin Jacobian for `solve_bounded_step`."""
    constraints = list(constraints)
    size = constraints[0].jacobian.shape[1]
    hessian, gradient = np.zeros((size, size)), np.zeros(size)
    margins, rows = [np.empty(0)], [np.empty((0, size))]
    for constraint in constraints:
        above = constraint.values - constraint.low
        below = -above if constraint.high is None else constraint.high - constraint.values
        weights = constraint.weight * np.sqrt(
            np.minimum(1, constraint.huber_delta / np.maximum(-np.minimum(above, below), 1e-9))
        )
        jacobian = weights[:, None] * constraint.jacobian
        if constraint.high is None:
            hessian += jacobian.T @ jacobian
            gradient += (weights * above) @ jacobian
            continue
        for sign, distances in ((1, above), (-1, below)):
            selected = np.isfinite(distances) & (weights > 0)
            margins.append(weights[selected] * distances[selected])
            rows.append(jacobian[selected] if sign > 0 else -jacobian[selected])
    return hessian, gradient, np.concatenate(margins), np.vstack(rows)


class GaussNewtonSolver:
    """Takes damped steps on the constraints of `build_constraints`.

    It extrapolates them linearly until a tooth has moved by `linear_range_mm`. At 0.3 mm the error is about 0.01 mm.

    Attributes:
        state: The current state.
    """

    def __init__(
        self,
        state: ArrangementState,
        build_constraints: Callable[[ArrangementState], Iterable[Constraint]],
        linear_range_mm: float = 0.3,
    ) -> None:
        self.state, self._build_constraints, self._linear_range_mm = state, build_constraints, linear_range_mm
        self._linearise_constraints()

    def take_step(
        self, damping: float, max_step_mm: float, build_extra: Callable[[Array], Iterable[Constraint]] = lambda _: ()
    ) -> float:
        """Advance `state` by a step clamped to `max_step_mm` per tooth, and return the unclamped length.

        `build_extra` returns further constraints at `state`, given the Jacobian `ArrangementState.twists`.
        """
        if self._measure_step(self.state.parameters - self._origin.parameters) > self._linear_range_mm:
            self._linearise_constraints()
        offset = self.state.parameters - self._origin.parameters
        reweighted = [replace(each, values=each.values + each.jacobian @ offset) for each in self._reweighted]
        hessian, gradient, *bounds = build_quadratic_model([*reweighted, *build_extra(self._origin.twists)])
        hessian += self._hessian + damping**2 * self._metric + 0.01 * np.eye(len(hessian))
        step = solve_bounded_step(hessian, gradient + self._gradient + self._hessian @ offset, *bounds)
        step_mm = self._measure_step(step)
        parameters = self.state.parameters + step * min(1, max_step_mm / max(step_mm, 1e-9))
        self.state = ArrangementState(self.state.arches, parameters)
        return step_mm

    def _linearise_constraints(self) -> None:
        """Sum the plain squares into one quadratic. The weights of the other terms depend on their values."""
        self._origin, squares, exact, bounded = self.state, [], [], []
        for constraint in self._build_constraints(self.state):
            if constraint.high is not None:
                bounded.append(constraint)
                continue
            is_robust = np.isfinite(constraint.huber_delta) & np.ones(len(constraint.values), bool)
            squares.append(replace(constraint, weight=constraint.weight * ~is_robust))
            exact.append(_broadcast_fields(replace(constraint, high=0.0), is_robust))
        self._hessian, self._gradient, *_ = build_quadratic_model(squares)
        self._reweighted = [replace(_merge_fields(exact), high=None)]
        if bounded:
            self._reweighted.append(_merge_fields([_broadcast_fields(each, slice(None)) for each in bounded]))
        self._twists_mm = self.state.twists * np.tile(TWIST_TO_MM, len(self.state.teeth))[:, None]
        self._metric = self._twists_mm.T @ self._twists_mm

    def _measure_step(self, step: Array) -> float:
        return float(np.linalg.norm((self._twists_mm @ step).reshape(-1, 6), axis=1).max())


def apply_gauss_newton_step(
    state: ArrangementState, constraints: Iterable[Constraint], damping: float, max_step_mm: float
) -> tuple[ArrangementState, float]:
    """Return the state after a damped step clamped to `max_step_mm` per tooth, and the unclamped length."""
    solver = GaussNewtonSolver(state, lambda _: constraints)
    step_mm = solver.take_step(damping, max_step_mm)
    return solver.state, step_mm


def _broadcast_fields(constraint: Constraint, rows: Array | slice) -> list[Array]:
    """Return the `rows` of each field of `constraint`, with shared values repeated."""
    values, jacobian, *others = vars(constraint).values()
    return [values[rows], jacobian[rows], *(np.full(len(values), other, float)[rows] for other in others)]


def _merge_fields(constraints: Iterable[list[Array]]) -> Constraint:
    return Constraint(*map(np.concatenate, zip(*constraints, strict=True)))
