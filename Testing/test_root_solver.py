"""The root fit's linear algebra, against dense solutions, and the error model of outlines."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from orthoteeth.inpainting.normal_equations import Factorisation, NormalEquations
from orthoteeth.inpainting.outline_samples import SampledOutline

TOOTH_COUNT, COUPLED_COUNT, PARAMETER_COUNT = 4, 3, 7


def create_prior(state):
    """Return normal equations whose prior correlates each coupled parameter between teeth, and its covariance."""
    covariance = np.kron(0.9 + 0.1 * np.eye(TOOTH_COUNT), np.eye(COUPLED_COUNT))
    precision = np.linalg.inv(covariance).reshape((TOOTH_COUNT, COUPLED_COUNT) * 2)
    return NormalEquations.from_prior(precision, state), covariance


def test_schur_complement_gives_the_dense_solution_and_covariances():
    rng = np.random.default_rng(0)
    system = create_prior(rng.normal(size=(TOOTH_COUNT, PARAMETER_COUNT)))[0]
    for index in range(TOOTH_COUNT):
        system.add_residuals(index, rng.normal(size=(9, 6)), rng.normal(size=9), rng.uniform(1, 2, 9))
    system.add_coupled_residuals(rng.normal(size=(5, TOOTH_COUNT, 2)), rng.normal(size=5))
    matrix = block_diag(*system.blocks).reshape((TOOTH_COUNT, PARAMETER_COUNT) * 2)
    matrix[:, :COUPLED_COUNT, :, :COUPLED_COUNT] += system.coupling
    inverse, factorisation = np.linalg.tensorinv(matrix), Factorisation(system)
    assert factorisation.solve_system(system.gradient) == pytest.approx(np.tensordot(inverse, system.gradient, 2))
    assert factorisation.compute_covariances() == pytest.approx(np.einsum("tptq->tpq", inverse))


def test_relaxed_prior_increases_only_the_outliers_variance():
    state = np.zeros((TOOTH_COUNT, PARAMETER_COUNT))
    state[2, 0] = 1.0
    system, covariance = create_prior(state)
    system.relax_outliers(0, degrees_of_freedom=3)
    increases = np.linalg.inv(system.coupling.reshape(covariance.shape)) - covariance
    assert np.argwhere(np.abs(increases) > 1e-9).tolist() == [[2 * COUPLED_COUNT] * 2]
    assert increases.max() > 0.1
    expected_gradient = np.tensordot(system.coupling, state[:, :COUPLED_COUNT], 2)
    assert system.gradient[:, :COUPLED_COUNT] == pytest.approx(expected_gradient)


def test_edge_samples_bulge_toward_the_contour_and_share_their_corners_errors():
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    sample = SampledOutline.from_polygon(6 * np.c_[np.cos(angles), np.sin(angles)])
    radii = np.linalg.norm(sample.points, axis=1)
    assert 6 - 0.12 < radii.min() <= radii.max() < 6.001  # the chords come 0.18 mm inside
    assert sample.covariance[0, 1] > 0.5 * sample.covariance[0, 0] > 10 * abs(sample.covariance[0, len(radii) // 2])
    assert np.linalg.eigvalsh(sample.covariance).min() > 0
