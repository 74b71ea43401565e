"""Gauss-Newton steps for small dense problems with one-sided penalties."""

import numpy as np
from scipy.linalg import get_lapack_funcs

from orthoteeth.geometry.rigid import Array

_FINITE_DIFFERENCE_STEP = 1e-6


def perturb_state(state: Array) -> Array:
    """Return the batch (n + 1, n) for forward differences: `state`, then `state` with each variable perturbed."""
    return state + _FINITE_DIFFERENCE_STEP * np.eye(len(state) + 1, len(state), -1)


def compute_jacobian(values: Array) -> tuple[Array, Array]:
    """Return a function's value (m,) and Jacobian (m, n) from its `values` (n + 1, m) at `perturb_state`."""
    return values[0], (values[1:] - values[0]).T / _FINITE_DIFFERENCE_STEP


def solve_newton_step(hessian: Array, gradient: Array) -> Array:
    """Return the minimiser of the quadratic with a positive definite `hessian` and this `gradient`."""
    solve_system = get_lapack_funcs("posv", dtype=float)  # `cho_factor` and `cho_solve` take three times as long
    _, solution, status = solve_system(hessian.T, gradient, lower=True)
    if status:
        raise np.linalg.LinAlgError(f"The Hessian is not positive definite (LAPACK status {status}).")
    return -solution


def solve_bounded_step(hessian: Array, gradient: Array, margins: Array, jacobian: Array) -> Array:
    """Minimise the quadratic plus half the squares of the negative elements of `margins + jacobian @ step`.

    Uses Newton's method on the active set, with a line search that prevents cycling.
    """
    step = np.zeros(len(gradient))
    lengths = 0.5 ** np.arange(12)
    for _ in range(25):
        current = margins + jacobian @ step
        is_active = current < 0
        active = jacobian[is_active]
        slope = gradient + hessian @ step
        change = solve_newton_step(hessian + active.T @ active, slope + current[is_active] @ active)
        trials = current + lengths[:, None] * (jacobian @ change)
        if np.array_equal(trials[0] < 0, is_active):
            return step + change
        quadratic = 2 * lengths * (slope @ change) + lengths**2 * (change @ hessian @ change)
        step = step + lengths[np.argmin(quadratic + np.einsum("tn,tn->t", trials, np.minimum(trials, 0)))] * change
    return step
