"""The precise last step of a rigid registration: ICP from points on one surface to the triangles of another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.columns import compute_dot
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.registration import build_icp_jacobian
from orthoteeth.geometry.rigid import Array, rotate_about_pivot

_MAX_ITERATIONS = 15
_MAX_REWEIGHTINGS = 6
_TOLERANCE_MM = 0.005
_MIN_OUTLIER_SCALE_MM = 0.02


@dataclass(frozen=True)
class SurfaceFit:
    """The result of `fit_surfaces`.

    Attributes:
        matrix: The 4 x 4 motion of the clouds.
        offset: How far, in mm, the surfaces lie outside the clouds everywhere.
        signed_distances: For each cloud, its points' distances from its surface; NaN past an open surface's edge.
        stability: The least distance that the points leave the surfaces per mm of any rigid motion. It is zero for
            shapes that can slide, such as a plane or a sphere.
    """

    matrix: Array
    offset: float
    signed_distances: Sequence[Array]
    stability: float

    @property
    def residuals(self) -> Array:
        """For each cloud, the mean distance in mm where it overlaps its surface."""
        return _compute_mean_distances(self.signed_distances)

    @property
    def misfits(self) -> Array:
        """The residuals without `offset`."""
        return _compute_mean_distances([distances + self.offset for distances in self.signed_distances])


def fit_surfaces(
    pairs: Sequence[tuple[PointCloud, SurfaceIndex]],
    start: Array,
    fit_offset: bool = True,
    tolerance_mm: float = _TOLERANCE_MM,
) -> SurfaceFit:
    """Find the one rigid motion that aligns each cloud with its surface, giving outliers little weight.

    Args:
        start: A 4 x 4 initial motion that is within about 1 mm.
        fit_offset: Whether to estimate a uniform offset too. Two devices seldom agree on an object's thickness, which
            would displace a cap-shaped cloud. A nearly flat cloud cannot determine the offset.
        tolerance_mm: The step below which the points are not matched again. The result is several times as precise.
    """
    areas = np.concatenate([cloud.areas for cloud, _ in pairs])
    ends = np.cumsum([len(cloud.areas) for cloud, _ in pairs])[:-1]
    matrix, offset = start, 0.0
    for _ in range(_MAX_ITERATIONS):
        matches = [_match_points(cloud.moved(matrix), surface) for cloud, surface in pairs]
        points, normals, distances, is_valid = map(np.hstack, zip(*matches, strict=True))
        if not is_valid.any():
            return SurfaceFit(matrix, offset, np.split(distances, ends), 0.0)
        pivot = points @ (weights := areas * is_valid / (areas @ is_valid))
        arms = points - pivot[:, None]
        radius = np.sqrt(weights @ compute_dot(arms, arms)) + 1e-9
        jacobian = build_icp_jacobian(arms / radius, normals, fit_offset)
        valid = np.flatnonzero(is_valid)
        step, hessian = _solve_robust_step(jacobian.take(valid, axis=1), distances[valid] + offset, areas[valid])
        matrix = rotate_about_pivot(pivot, step[:3] / radius, step[3:6]) @ matrix
        offset += float(step[6])
        distances += step[:6] @ jacobian[:6]
        if np.abs(step).max() < tolerance_mm:
            break
    stability = np.sqrt(max(np.linalg.eigvalsh(hessian[:6, :6])[0], 0))
    return SurfaceFit(matrix, offset, np.split(distances, ends), float(stability))


def _solve_robust_step(jacobian: Array, errors: Array, areas: Array) -> tuple[Array, Array]:
    """Minimise a robust loss of `errors + step @ jacobian` by reweighting. Return the step and the last Hessian.

    Reweighting costs much less than matching the points again.
    """
    step, rank = np.zeros(7), int(0.3 * (len(errors) - 1))
    for _ in range(_MAX_REWEIGHTINGS):
        residuals = errors + step @ jacobian
        scale = max(7 * np.partition(np.abs(residuals), rank)[rank], _MIN_OUTLIER_SCALE_MM)
        weights = areas / (1 + (residuals / scale) ** 2) ** 2
        weighted = jacobian * (weights / weights.sum())
        hessian = weighted @ jacobian.T
        change = np.linalg.solve(hessian + 1e-4 * np.eye(7), weighted @ residuals)
        step -= change
        if np.abs(change).max() < max(0.05 * np.abs(step).max(), 1e-4):
            break
    return step, hessian


def _match_points(cloud: PointCloud, surface: SurfaceIndex) -> tuple[Array, Array, Array, Array]:
    """Return the points (3, n), the closest surface normals (3, n), the signed distances, and which are valid."""
    closest = surface.find_closest(cloud.points)
    overlaps = closest.interpolate_values(surface.boundary_mask) < 0.999
    normals = np.ascontiguousarray(closest.normals.T)
    is_aligned = compute_dot(cloud.normals.T, normals) > 0.3
    return cloud.points.T, normals, np.where(overlaps, closest.signed_distances, np.nan), overlaps & is_aligned


def _compute_mean_distances(distances: Sequence[Array]) -> Array:
    return np.array([np.nanmean(np.abs(values)) if np.isfinite(values).any() else np.inf for values in distances])
