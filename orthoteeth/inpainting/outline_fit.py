"""The likelihood of panoramic outlines, and the estimation of the projection that produced them."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from orthoteeth.anatomy.numbering import Jaw, get_jaw
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, transform_points
from orthoteeth.inpainting import panoramic_projection as projection
from orthoteeth.inpainting.normal_equations import NormalEquations
from orthoteeth.inpainting.outline_samples import SampledOutline
from orthoteeth.inpainting.shape_estimate import Estimates, ShapeEstimate
from orthoteeth.inpainting.silhouette import SilhouetteMatch, match_silhouette, trace_silhouette

_MIN_NOISE_MM = 0.2
_INDEPENDENT_VARIANCE, _CAUCHY_SCALE = 0.2, 4.0  # of each sample's error, relative to the noise
_VERTICAL_SCALE, _DILATION = 8, 9  # columns of the state
_DILATION_SD_MM, _TOOTH_DILATION_SD_MM = 0.2, 0.03  # of an offset common to an image's outlines, and of each outline's
_LENGTH_SD, _MAX_LENGTH_DEVIATION = 0.08, 0.24  # between patients, as fractions of the tooth length
# The SD of the vertical magnification, and its increase with each mm of residual SD above that of fine outlines.
_SCALE_SD, _SCALE_SD_PER_MM, _FINE_MM = 0.02, 0.7, 0.17
# A traced mask rounds all crowns alike. That biases the magnification, and leaves no residual that would show it.
_TRACED_SPACING_MM, _TRACED_SCALE_SD = 1.0, 0.08
_SCALE_BIAS = 0.01  # the MAP estimate favours a larger magnification, which shrinks the shape codes
# Real, coarse outlines stay within these even on another patient's crowns. See `compute_fit_errors`.
_MAX_FIT_ERRORS = (1.5, 9.0, 11.0)
_MAX_MEDIAN_FIT_ERRORS = (0.6, 3.6, 0.9)


class OutlineFit:
    """The outlines of one image and the current estimate of its projection.

    `state` has a row for each estimate: its projection coefficients and its outline's dilation. `indices` gives the
    rows of the outlined `teeth`.

    Args:
        outlines: (n, 2) polygons in pixels, with y downward, by FDI number.
        estimates: The teeth as fitted to the crowns alone.
        jaw_frames: The (4, 4) frame of each jaw.
    """

    def __init__(self, outlines: Mapping[int, Array], estimates: Estimates, jaw_frames: Mapping[Jaw, Array]) -> None:
        self.teeth = [fdi for fdi in estimates if fdi in outlines]
        centres = {}
        for fdi, estimate in estimates.items():
            to_jaw = invert_pose(jaw_frames[get_jaw(fdi)]) @ estimate.pose
            centres[fdi] = transform_points(to_jaw, np.average(estimate.vertices, 0, estimate.model.areas))
        axes, mean, covariance = projection.build_projection_prior(centres, self.teeth)
        self.to_local = {
            fdi: invert_pose(jaw_frames[get_jaw(fdi)] @ make_pose(axes[fdi], centres[fdi])) for fdi in self.teeth
        }
        self.indices = {fdi: index for index, fdi in enumerate(estimates) if fdi in outlines}
        self.prior_mean, self.precision = _build_state_prior(mean, covariance, [fdi in outlines for fdi in estimates])
        self.state = self.prior_mean.copy()
        self.matches: dict[int, SilhouetteMatch] = {}
        self.residual_sd = _MIN_NOISE_MM
        self.image_scale, self.image_shifts = self._normalise_outlines(outlines, estimates)
        self.samples = {
            fdi: SampledOutline.from_polygon(outlines[fdi] * self.image_scale + self.image_shifts[fdi])
            for fdi in self.teeth
        }

    @property
    def noise(self) -> float:
        """The SD in mm that the likelihood assumes for an outline sample."""
        return float(np.clip(self.residual_sd, _MIN_NOISE_MM, 1.0))

    def get_coefficients(self, fdi: int) -> Array:
        """Return the current projection coefficients of a tooth."""
        return self.state[self.indices[fdi], :_DILATION]

    def _normalise_outlines(
        self, outlines: Mapping[int, Array], estimates: Estimates
    ) -> tuple[Array, dict[int, Array]]:
        """Return the scale and each tooth's shift from pixels to approximate mm, and initialise the offsets."""
        points = {fdi: transform_points(self.to_local[fdi], estimates[fdi].points) for fdi in self.teeth}
        projected = [projection.project_points(self.get_coefficients(fdi), points[fdi]) for fdi in self.teeth]
        polygons = [outlines[fdi] * [1, -1] for fdi in self.teeth]
        expected, expected_sizes = _measure_boxes(projected)
        centres, sizes = _measure_boxes(polygons)
        scale = np.median(expected_sizes / sizes, axis=0)
        if np.ptp(expected[:, 0]) > 30:
            scale[0] = expected[:, 0].std() / centres[:, 0].std()
        scale = np.exp(np.log(scale).round(2))  # rounded, so that nearly equal inputs select the same samples
        shifts = {}
        for index, fdi in enumerate(self.teeth):
            in_jaw = [get_jaw(other) == get_jaw(fdi) for other in self.teeth]
            shifts[fdi] = np.median((expected - centres * scale)[in_jaw], axis=0)
            self.state[self.indices[fdi], [0, 5]] += centres[index] * scale + shifts[fdi] - expected[index]
        return scale * [1, -1], shifts

    def match_silhouettes(self, estimates: Estimates, shear: bool = False) -> None:
        """Set `matches` to each outline's match to its dilated silhouette under the current projection."""
        for fdi, index in self.indices.items():
            to_local = self.to_local[fdi] @ estimates[fdi].pose
            match = match_silhouette(self.samples[fdi], estimates[fdi], to_local, self.get_coefficients(fdi), shear)
            self.matches[fdi] = replace(match, residuals=match.residuals + self.state[index, _DILATION])

    def add_residuals(self, system: NormalEquations, estimates: Estimates, step: int) -> None:
        """Add the outline residuals. Each tooth's first parameters in `system` are its row of `state`."""
        self.match_silhouettes(estimates, shear=step < 2)
        cauchy_scale = _CAUCHY_SCALE * self.noise * max(1, 4 / 2**step)
        for fdi, match in self.matches.items():
            estimate = estimates[fdi]
            jacobian = projection.compute_projection_jacobian(self.get_coefficients(fdi), match.points)
            directions = (match.normals[:, None] @ jacobian)[:, 0] @ (self.to_local[fdi] @ estimate.pose)[:3, :3]
            by_shape = estimate.compute_jacobian(match.vertices, directions, match.blend)
            basis = projection.compute_basis(match.points)
            columns = [basis * match.normals[:, :1], basis[:, :4] * match.normals[:, 1:], basis[:, :1], by_shape]
            variances = (_INDEPENDENT_VARIANCE + (match.residuals / cauchy_scale) ** 2) / match.weights
            factor = lapack.dpotrf(self.samples[fdi].covariance + np.diag(variances), lower=True)[0]
            rows = lapack.dtrtrs(factor, np.column_stack([*columns, match.residuals]), lower=True)[0]
            system.add_residuals(self.indices[fdi], rows[:, :-1], rows[:, -1], np.full(len(rows), self.noise**-2))
        residuals = np.concatenate([match.residuals for match in self.matches.values()])
        self.residual_sd = 1.6 * float(np.median(np.abs(residuals)))

    def apply_step(self, change: Array, solve: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Shrink the mean vertical magnification of a Gauss-Newton step, and apply the step to `state`.

        The magnification is identified by the crowns' shapes. Coarse outlines distort all of those alike, so more teeth
        do not reduce that error, and the estimate is shrunk toward the value that gives roots of mean length.

        Args:
            change: The step of all parameters.
            solve: Multiplies a vector by the inverse of the normal matrix.

        Returns:
            The adjusted step, and the change of all parameters for one SD of the magnification's remaining error.
        """
        count, selector = self.state.shape[1], np.zeros_like(change)
        selector[list(self.indices.values()), _VERTICAL_SCALE] = 1 / len(self.teeth)
        unconstrained = np.vdot(selector[:, :count], self.state + change[:, :count])
        is_traced = np.median([sample.corner_spacing_mm for sample in self.samples.values()]) < _TRACED_SPACING_MM
        coarseness = max(_SCALE_SD_PER_MM * (self.residual_sd - _FINE_MM), _TRACED_SCALE_SD * is_traced)
        shrinkage = _LENGTH_SD**2 / (_LENGTH_SD**2 + coarseness**2)
        scale_sd = np.hypot(coarseness, _SCALE_SD * np.sqrt(0.5 + 14 / len(self.teeth)))
        deviation = (np.log(max(unconstrained, 0.1)) - _SCALE_BIAS) * shrinkage
        target = np.exp(deviation / (1 + (deviation / _MAX_LENGTH_DEVIATION) ** 4) ** 0.25)
        direction = solve(selector)
        direction /= np.vdot(selector, direction)
        change = change + (target - unconstrained) * direction
        self.state += change[:, :count]
        return change, direction * scale_sd * np.sqrt(shrinkage)

    def project_outline(self, fdi: int, estimate: ShapeEstimate) -> tuple[Array, Array]:
        """Back-project an outline onto the plane y = 0 of the shape model's frame, for the network's 2D branch.

        Returns:
            Rows (x, z, weight), and the ray's slopes (dx/dy, dz/dy). The only row has weight 0 if the tooth has no
            outline, or if a slope exceeds 1, which is outside the network's training range.
        """
        if fdi in self.teeth:
            match, to_model = self.matches[fdi], invert_pose(self.to_local[fdi] @ estimate.pose)
            jacobian = projection.compute_projection_jacobian(self.get_coefficients(fdi), match.points)
            offsets = (np.linalg.pinv(jacobian) @ match.normals[..., None])[..., 0] * match.residuals[:, None]
            points = transform_points(to_model, match.points - offsets)
            ray = to_model[:3, :3] @ np.cross(*jacobian.mean(0))
            if np.abs(ray[::2]).max() <= np.abs(ray[1]):
                view, weights = ray[::2] / ray[1], match.weights / (1 + (match.residuals / (2 * self.noise)) ** 2)
                return np.c_[points[:, ::2] - points[:, 1:2] * view, weights / self.samples[fdi].weights.sum()], view
        return np.zeros((1, 3)), np.zeros(2)

    def trace_silhouettes(self, meshes: Mapping[int, Mesh]) -> dict[int, Array]:
        """Project the outlined teeth among `meshes` into the image, and return their polygons in pixels."""
        polygons = {}
        for fdi in self.teeth:
            points = transform_points(self.to_local[fdi], meshes[fdi].sample_points(15_000)[0])
            polygon = trace_silhouette(projection.project_points(self.get_coefficients(fdi), points))
            polygons[fdi] = (polygon - self.image_shifts[fdi]) / self.image_scale
        return polygons

    def compute_fit_errors(self, before: Estimates, after: Estimates) -> Array:
        """Measure each outline's fit, given the estimates without and with the outlines.

        Returns:
            (teeth, 3): the third quartile of the residuals in mm, the norm of the shape code's change, and the
            Mahalanobis distance of the tooth's projection given the other teeth's.
        """
        gradient, rows = np.tensordot(self.precision, self.state - self.prior_mean, 2), []
        for fdi, index in self.indices.items():
            squared = gradient[index] @ np.linalg.solve(self.precision[index, :, index], gradient[index])
            residual = np.percentile(np.abs(self.matches[fdi].residuals), 75)
            rows.append((residual, np.linalg.norm(after[fdi].code - before[fdi].code), np.sqrt(squared)))
        return np.array(rows)

    def find_outliers(self, before: Estimates, after: Estimates) -> set[int]:
        """Return the teeth whose outlines need an improbable shape or projection; all teeth if most do."""
        errors = self.compute_fit_errors(before, after)
        residual, _, distance = np.median(errors, axis=0)
        if len(self.teeth) > 3 and (np.array([residual, distance, residual * distance]) > _MAX_MEDIAN_FIT_ERRORS).any():
            return set(self.teeth)
        return {fdi for fdi, row in zip(self.teeth, errors, strict=True) if (row > _MAX_FIT_ERRORS).any()}


def _build_state_prior(mean: Array, covariance: Array, is_outlined: list[bool]) -> tuple[Array, Array]:
    """Return the mean and the (teeth, 10, teeth, 10) precision of the state, from the outlined teeth's projections."""
    count, size = len(is_outlined), _DILATION + 1
    is_coefficient = np.outer(is_outlined, np.arange(size) < _DILATION)
    state, precision = np.zeros((count, size)), np.eye(count * size)
    state[is_coefficient] = mean.ravel()
    precision[np.ix_(is_coefficient.ravel(), is_coefficient.ravel())] = np.linalg.inv(covariance)
    dilation_covariance = _DILATION_SD_MM**2 + _TOOTH_DILATION_SD_MM**2 * np.eye(count)
    precision[_DILATION::size, _DILATION::size] = np.linalg.inv(dilation_covariance)
    return state, precision.reshape(count, size, count, size)


def _measure_boxes(shapes: list[Array]) -> tuple[Array, Array]:
    """Return the centres and the sizes of the bounding boxes of 2D point sets."""
    low, high = np.array([(points.min(0), points.max(0)) for points in shapes]).swapaxes(0, 1)
    return (low + high) / 2, high - low
