"""The linear system of one Gauss-Newton step for all teeth, solved by the Schur complement.

Each tooth has the same parameters. Only the leading ones are coupled between teeth, so the others are eliminated
tooth by tooth, and the dense system that remains is small.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from orthoteeth.geometry.rigid import Array


@dataclass(frozen=True)
class NormalEquations:
    """A block-diagonal matrix, plus a dense one in the coupled parameters, and the gradient."""

    blocks: Array  # (teeth, parameters, parameters)
    gradient: Array  # (teeth, parameters)
    coupling: Array  # (teeth, coupled, teeth, coupled)

    @classmethod
    def from_prior(cls, precision: Array, state: Array) -> Self:
        """Start from a zero-mean prior of `state`. `precision` is the coupling; the other parameters have SD 1."""
        count, coupled = precision.shape[:2]
        blocks = np.tile(np.diag(np.arange(state.shape[1]) >= coupled).astype(float), (count, 1, 1))
        gradient = np.hstack([np.tensordot(precision, state[:, :coupled], 2), state[:, coupled:]])
        return cls(blocks, gradient, precision.copy())

    def relax_outliers(self, column: int, degrees_of_freedom: float) -> None:
        """Give one coupled parameter's prior the tails of Student's t, given the other teeth. Call it before any term.

        Each outlier's prior variance is increased, by the Woodbury identity.
        """
        precisions = self.coupling[:, column, :, column].diagonal()
        increases = (self.gradient[:, column] ** 2 / precisions - 1) / (degrees_of_freedom + 1) / precisions
        teeth = np.flatnonzero(increases > 0)
        rows = self.coupling[teeth, column]
        gains = np.tensordot(np.linalg.inv(np.diag(1 / increases[teeth]) + rows[:, teeth, column]), rows, 1)
        self.gradient[:, : rows.shape[2]] -= np.tensordot(self.gradient[teeth, column], gains, 1)
        self.coupling[...] -= np.tensordot(rows, gains, (0, 0))

    def add_residuals(self, index: int, jacobian: Array, residuals: Array, precision: Array) -> None:
        """Add independent residuals of the tooth at `index`. The columns of `jacobian` are its last parameters."""
        scales, count = np.sqrt(precision).astype(jacobian.dtype), jacobian.shape[1]
        rows = jacobian * scales[:, None]
        self.blocks[index, -count:, -count:] += rows.T @ rows
        self.gradient[index, -count:] += (residuals * scales) @ rows

    def add_coupled_residuals(self, jacobian: Array, residuals: Array) -> None:
        """Add residuals of SD 1. `jacobian` is (residuals, teeth, columns), in the last of the coupled parameters."""
        _, count, size = jacobian.shape
        rows, coupled = jacobian.reshape(-1, count * size), self.coupling.shape[1]
        self.coupling[:, -size:, :, -size:] += (rows.T @ rows).reshape(count, size, count, size)
        self.gradient[:, coupled - size : coupled] += np.tensordot(residuals, jacobian, 1)


class Factorisation:
    """The Cholesky factorisation of normal equations, whose `coupling` it overwrites."""

    def __init__(self, system: NormalEquations) -> None:
        blocks, reduced = system.blocks, system.coupling
        count, size = reduced.shape[:2]
        self._inverses = np.linalg.inv(blocks[:, size:, size:])
        self._regression = self._inverses @ blocks[:, size:, :size]
        diagonal = np.arange(count)
        reduced[diagonal, :, diagonal] += blocks[:, :size, :size] - blocks[:, :size, size:] @ self._regression
        self._factor = lapack.dpotrf(reduced.reshape(count * size, -1).T, overwrite_a=True)[0]

    def solve_system(self, vector: Array) -> Array:
        """Multiply a (teeth, parameters) vector by the inverse matrix."""
        coupled, private = np.split(vector[..., None], [self._regression.shape[2]], axis=1)
        coupled = coupled - self._regression.mT @ private
        coupled = lapack.dpotrs(self._factor, coupled.ravel())[0].reshape(coupled.shape)
        return np.hstack([coupled, self._inverses @ private - self._regression @ coupled])[..., 0]

    def compute_covariances(self) -> Array:
        """Return the (teeth, parameters, parameters) diagonal blocks of the inverse matrix."""
        count, _, size = self._regression.shape
        # A tooth's block depends only on its own rows of the inverse factor.
        rows = np.ascontiguousarray(lapack.dtrtri(self._factor)[0]).reshape(count, size, -1)
        expansion = np.hstack([np.tile(np.eye(size), (count, 1, 1)), -self._regression])
        covariances = expansion @ (rows @ rows.mT) @ expansion.mT
        covariances[:, size:, size:] += self._inverses
        return covariances
