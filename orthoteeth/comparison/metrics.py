"""Distances between two whole teeth. docs/comparison.md defines each metric."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from orthoteeth.geometry.cloud import PointCloud, group_by_voxel
from orthoteeth.geometry.mesh import Mesh, compute_bounds, compute_lengths
from orthoteeth.geometry.proximity import ClosestPoints, SurfaceIndex
from orthoteeth.geometry.rigid import (
    Array,
    invert_pose,
    make_pose,
    normalize_vectors,
    to_rotation_matrix,
    transform_points,
)
from orthoteeth.geometry.surface_fit import fit_surfaces
from orthoteeth.geometry.voxels import voxelize_in_box
from orthoteeth.inpainting.result import UNCERTAINTY, WholeTooth

_TOOTH_POINT_COUNT, _CROWN_POINT_COUNT = 4000, 600
_NECK_MM = 1.0  # surface that is nearer to the crown than this is not root
_MIN_ROOT_LENGTH_MM = 1.0  # beyond the neck
_TIP_MM, _MIN_TIP_SEPARATION_MM = 0.3, 2.5
_PARTITION_TOLERANCE_MM = 0.1  # of the alignment that partitions the reference
_BOUND_VOXEL_MM = 0.8
_DICE_VOXEL_MM = 0.25
_OBLIQUE = make_pose(to_rotation_matrix([0.5, 0.7, 0.3]), 0.0)  # keeps Dice's grid from aligning with a label map's


@dataclass(frozen=True)
class ToothPartition:
    """A whole tooth, uniform samples of its surface, and a mask of the samples that are clear of `crown`.

    `crown_tree` indexes samples of `crown`.
    """

    mesh: Mesh
    crown: Mesh
    crown_tree: KDTree
    points: Array
    root_mask: Array

    @classmethod
    def from_meshes(cls, mesh: Mesh, crown: Mesh) -> "ToothPartition":
        tree = KDTree(crown.sample_points(_TOOTH_POINT_COUNT)[0], balanced_tree=False, compact_nodes=False)
        points = mesh.sample_points(_TOOTH_POINT_COUNT)[0]
        return cls(mesh, crown, tree, points, _find_root_points(points, tree))

    def partition_tooth(self, mesh: Mesh, to_crown: Array) -> "ToothPartition":
        """Partition another tooth with this crown. The 4 x 4 `to_crown` aligns `mesh` with the crown."""
        points = mesh.sample_points(_TOOTH_POINT_COUNT)[0]
        root_mask = _find_root_points(transform_points(to_crown, points), self.crown_tree)
        return replace(self, mesh=mesh, points=points, root_mask=root_mask)

    @cached_property
    def has_root(self) -> bool:
        if self.root_mask.all() or not self.root_mask.any():
            return False
        depths = self.points @ self.axis
        return bool(depths.max() - depths[~self.root_mask].max() > _MIN_ROOT_LENGTH_MM)

    @cached_property
    def axis(self) -> Array:
        """The unit vector from the crown's centroid to the root's."""
        return normalize_vectors(self._compute_centroid(self.root_mask) - self._compute_centroid(~self.root_mask))

    @cached_property
    def length(self) -> float:
        return float(np.ptp(self.mesh.points @ self.axis))

    @cached_property
    def apices(self) -> Array:
        """The root tips (k, 3): the local maxima of the distance from the crown, in the apical half of the roots."""
        points = np.vstack([self.mesh.points, self.points])
        root_depths = (self.points @ self.axis)[self.root_mask]
        points = points.compress(points @ self.axis > (root_depths.min() + root_depths.max()) / 2, axis=0)
        points -= (crown_centre := self._compute_centroid(~self.root_mask))
        distances, columns = compute_lengths(points), np.ascontiguousarray(points.T)
        tips = []
        unvisited, half_squares = distances.copy(), distances**2 / 2
        while unvisited[peak := unvisited.argmax()] >= 0:
            limit = _MIN_TIP_SEPARATION_MM**2 / 2 - half_squares[peak]
            near = np.flatnonzero(half_squares - points[peak] @ columns < limit)
            if distances[peak] == distances[near].max():
                weights = (distances[near] - distances[peak] + _TIP_MM).clip(0)
                tips.append(weights @ points[near] / weights.sum())
            unvisited[near] = -1
        return np.array(tips) + crown_centre

    def _compute_centroid(self, mask: Array) -> Array:
        return mask @ self.points / mask.sum()


def compute_tooth_metrics(
    tooth: WholeTooth, predicted: ToothPartition, reference: SurfaceIndex
) -> tuple[dict[str, float], Array]:
    """Measure `tooth`, whose partition is `predicted`, against `reference`.

    Returns:
        The metrics by name, without those of roots unless both teeth have one; and each vertex's signed distance.
    """
    crown = PointCloud.sample_mesh(predicted.crown, _CROWN_POINT_COUNT)
    surface = SurfaceIndex(tooth.mesh)
    # One crown partitions both teeth. It is aligned with the reference for that alone, so an offset spares the root.
    alignment = fit_surfaces([(crown, reference)], np.eye(4), tolerance_mm=_PARTITION_TOLERANCE_MM).matrix
    true = predicted.partition_tooth(reference.mesh, invert_pose(alignment))
    forward, backward = reference.find_closest(predicted.points), surface.find_closest(true.points)
    vertices = reference.find_closest(tooth.mesh.points)
    hausdorff = max(closest.distances.max() for closest in (forward, backward, vertices))
    distant = _select_distant_points(reference.mesh.points, backward, hausdorff)
    chamfer = forward.distances.mean() + backward.distances.mean()
    values = {
        "chamfer_mm": chamfer,
        "hausdorff_mm": surface.find_closest(distant).distances.max(initial=hausdorff),
        "asd_mm": chamfer / 2,
        "hausdorff95_mm": max(np.quantile(closest.distances, 0.95) for closest in (forward, backward)),
        "dice": _compute_dice(tooth.mesh, reference.mesh),
        "crown_distance_mm": reference.find_closest(crown.points).distances.mean(),
    }
    if predicted.has_root and true.has_root:
        depths = predicted.points @ predicted.axis
        outward, inward = forward.signed_distances[predicted.root_mask], backward.signed_distances[true.root_mask]
        values |= {
            "root_asd_mm": (np.abs(outward).mean() + np.abs(inward).mean()) / 2,
            "tip_distance_mm": np.median(forward.distances[depths > np.quantile(depths[predicted.root_mask], 0.8)]),
            "root_bias_mm": (outward.mean() - inward.mean()) / 2,
            "apex_error_mm": cdist(true.apices, predicted.apices).min(1).mean(),
            "length_error_mm": abs(predicted.length - true.length),
            "length_bias_mm": predicted.length - true.length,
            "length_mm": predicted.length,
            "reference_length_mm": true.length,
            "axis_error_deg": np.degrees(np.arccos(np.clip(predicted.axis @ true.axis, -1, 1))),
        }
        if UNCERTAINTY in tooth.point_data:
            band = backward.interpolate_values(tooth.point_data[UNCERTAINTY])
            values["band_coverage"] = (backward.distances <= band)[true.root_mask].mean()
    return {name: float(value) for name, value in values.items()}, vertices.signed_distances


def _find_root_points(points: Array, crown_tree: KDTree) -> Array:
    """Return a mask of the `points` that are clear of the crown. One in a voxel with a crown sample needs no query."""
    voxels = group_by_voxel(np.vstack([points, crown_tree.data]), _NECK_MM / np.sqrt(3))
    is_root = np.bincount(voxels[len(points) :], minlength=len(voxels)).take(voxels[: len(points)]) == 0
    is_root[is_root] = np.isinf(crown_tree.query(points.compress(is_root, axis=0), distance_upper_bound=_NECK_MM)[0])
    return is_root


def _select_distant_points(points: Array, known: ClosestPoints, distance: float) -> Array:
    """Return those of `points` that may be over `distance` from the surface, given the `known` results nearby.

    The closest point of any known query in the same voxel bounds a point's distance from above.
    """
    voxels = group_by_voxel(np.vstack([points, known.points + known.offsets]), _BOUND_VOXEL_MM)
    representatives = np.zeros(voxels.max() + 1, int)
    representatives[voxels[len(points) :]] = np.arange(len(known.points))
    bounds = compute_lengths(points - known.points[representatives].take(voxels[: len(points)], axis=0))
    return points.compress(bounds > distance, axis=0)


def _compute_dice(*meshes: Mesh) -> float:
    rotated = [mesh.moved(_OBLIQUE) for mesh in meshes]
    low, high = np.array([compute_bounds(mesh.points) for mesh in rotated]).swapaxes(0, 1)
    if (low.max(0) > high.min(0)).any():
        return 0.0
    first, second = (voxelize_in_box(mesh, low.min(0) - 0.1, high.max(0), _DICE_VOXEL_MM) for mesh in rotated)
    return float(2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second) or 1))
