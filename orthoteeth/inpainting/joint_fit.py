"""Gauss-Newton fit of the shape space to all of a patient's crowns and outlines at once."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack

from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.normal_equations import Factorisation, NormalEquations
from orthoteeth.inpainting.outline_fit import OutlineFit
from orthoteeth.inpainting.pose_prior import add_axial_rotation_prior, add_root_pose_priors
from orthoteeth.inpainting.shape_estimate import Estimates, ShapeEstimate, apply_steps
from orthoteeth.inpainting.shape_space import ShapeSpace
from orthoteeth.progress import Progress

# Chosen by cross-validation on the training patients.
_SURFACE_SD_MM = 0.1  # of a crown from the shape space
_PATCH_MM2 = 4.0  # surface area that counts as one independent observation
_COUPLED_MODE_COUNT = 29  # the leading modes, which correlate between teeth
_INITIAL_NOISE_FACTORS = (8, 5, 3, 1.5)
_LENGTH_DEGREES_OF_FREEDOM = 3  # of the first mode, so that one unusually long or short root follows its outline
_CROWN_STEPS, _OUTLINE_STEPS = 3, 5


@dataclass(frozen=True)
class JointShapeFitter:
    """Fits shape estimates to one patient's crowns."""

    space: ShapeSpace
    clouds: Mapping[int, PointCloud]  # the crowns in patient coordinates, by FDI number
    joint: bool  # whether the priors that couple teeth apply
    _code_precisions: dict[Hashable, Array] = field(default_factory=dict)  # by the teeth and their shape models

    def fit_separately(self, teeth: Sequence[int], starts: Sequence[ShapeEstimate]) -> dict[int, ShapeEstimate]:
        """Fit each coarse estimate in `starts` to its crown in `teeth`. Return the best fit of each FDI number."""
        count, size = len(teeth), 6 + len(starts[0].code)
        damping = np.diag([10.0] * 3 + [1] * (size - 3))
        for noise_factor in _INITIAL_NOISE_FACTORS:
            state = _stack_parameters(starts)
            system = NormalEquations(np.tile(damping, (count, 1, 1)), state.copy(), np.zeros((count, 0, count, 0)))
            costs = self._add_crown_residuals(system, teeth, starts, noise_factor * _SURFACE_SD_MM)
            starts = apply_steps(starts, -np.linalg.solve(system.blocks, system.gradient[..., None])[..., 0])
        best = {teeth[index]: starts[index] for index in np.argsort(-costs - (state**2).sum(1))}
        return {fdi: best[fdi] for fdi in teeth}

    def fit_teeth(
        self, estimates: Estimates, outlines: OutlineFit | None, progress: Progress
    ) -> tuple[dict[int, ShapeEstimate], dict[int, Array]]:
        """Refine all estimates, and the projection in `outlines`. Return them and their posterior covariances."""
        teeth, fitted = list(estimates), list(estimates.values())
        offset = outlines.state.shape[1] if outlines else 0  # each tooth's projection precedes its other parameters
        mode_count = min(_COUPLED_MODE_COUNT, len(fitted[0].code))
        precision = np.zeros((len(teeth), offset + 6 + mode_count) * 2)
        precision[:, -mode_count:, :, -mode_count:] = self._compute_code_precision(estimates, mode_count)
        if outlines:
            precision[:, :offset, :, :offset] = outlines.precision
        steps = _OUTLINE_STEPS if outlines else _CROWN_STEPS
        for step in range(steps):
            progress(step / steps, "Fitting the roots to the outlines" if outlines else "Fitting the crowns")
            state = _stack_parameters(fitted)
            state = np.hstack([outlines.state - outlines.prior_mean, state]) if outlines else state
            system = NormalEquations.from_prior(precision, state)
            if outlines:
                system.relax_outliers(offset + 6, _LENGTH_DEGREES_OF_FREEDOM)
            system.blocks[:, range(offset, offset + 6), range(offset, offset + 6)] += 1  # damping of the poses
            self._add_crown_residuals(system, teeth, fitted, _SURFACE_SD_MM)
            if self.joint:
                add_root_pose_priors(system, teeth, fitted, mode_count)
            if outlines:
                outlines.add_residuals(system, dict(zip(teeth, fitted, strict=True)), step)
            factorisation = Factorisation(system)
            change = -factorisation.solve_system(system.gradient)
            scale_error = 0 * change
            if outlines:
                change, scale_error = outlines.apply_step(change, factorisation.solve_system)
            fitted = apply_steps(fitted, change[:, offset:])
        covariances = factorisation.compute_covariances() + scale_error[:, None] * scale_error[..., None]
        return dict(zip(teeth, fitted, strict=True)), dict(zip(teeth, covariances[:, offset:, offset:], strict=True))

    def _compute_code_precision(self, estimates: Estimates, mode_count: int) -> Array:
        """Return the (teeth, modes, teeth, modes) prior precision of the leading `mode_count` modes."""
        models = {fdi: estimate.model for fdi, estimate in estimates.items()}
        if (key := tuple(models.items())) not in self._code_precisions:
            precision = np.eye(len(models) * mode_count)
            if self.joint:
                factor = lapack.dpotrf(self.space.compute_covariance(models, mode_count).T, overwrite_a=True)[0]
                upper = lapack.dpotri(factor, overwrite_c=True)[0]
                precision = upper + upper.T - precision * upper.diagonal()
            self._code_precisions[key] = precision.reshape((len(models), mode_count) * 2)
        return self._code_precisions[key]

    def _add_crown_residuals(
        self, system: NormalEquations, teeth: Sequence[int], estimates: Sequence[ShapeEstimate], sd_mm: float
    ) -> Array:
        """Add point-to-plane distances and the axial rotation prior, and return each tooth's cost.

        Cauchy weights suppress attachments and irregular scan boundaries.
        """
        costs = add_axial_rotation_prior(system, estimates)
        for index, (fdi, estimate) in enumerate(zip(teeth, estimates, strict=True)):
            cloud = self.clouds[fdi]
            nearest, offsets = estimate.match_points(cloud.points)
            normals, scan_normals = estimate.normals[nearest], cloud.normals @ estimate.pose[:3, :3]
            cosines = np.einsum("nx,nx->n", normals, scan_normals)
            weights = np.maximum(cosines, 0)
            normals = (normals + scan_normals * weights[:, None]) / np.sqrt(1 + 3 * weights**2)[:, None]
            residuals = -np.einsum("nx,nx->n", offsets, normals)
            observations, squares = cloud.areas / _PATCH_MM2, (residuals / (2 * sd_mm)) ** 2
            precision = observations * np.maximum(cosines, 0.05) ** 2 / (1 + squares) / sd_mm**2
            system.add_residuals(index, estimate.compute_jacobian(nearest, normals), residuals, precision)
            costs[index] += observations @ (4 * np.log1p(squares) + 8 * (1 - cosines))
        return costs


def _stack_parameters(estimates: Sequence[ShapeEstimate]) -> Array:
    """Return (teeth, parameters). Poses are updated incrementally, so their parameters are zero."""
    return np.pad(np.array([estimate.code for estimate in estimates]), ((0, 0), (6, 0)))
