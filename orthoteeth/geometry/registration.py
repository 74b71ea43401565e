"""Rigid registration of point clouds that overlap in part, from any initial pose."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.columns import compute_cross, compute_dot, normalize_columns, rotate_columns, transform_columns
from orthoteeth.geometry.rigid import (
    Array,
    invert_pose,
    make_pose,
    normalize_vectors,
    rotate_about_pivot,
)

_VOTING_VOXEL_MM = 1.0
_SPAN_MM = (4.0, 16.0)  # range of distances between the two points of a voting pair
_ANGLE_BINS = 15  # per 180 degrees
_MAX_ANCHORS = 200
_MAX_PAIRS_PER_FEATURE = 60  # a more common feature is too ambiguous to vote


def find_poses(model: PointCloud, scene: PointCloud, count: int) -> Array:
    """Find coarse poses (count, 4, 4) of `model` in `scene`, best first, with Drost's point pair features.

    Pairs of oriented points with equal features vote for a match of their first points and an angle about its normal.
    """
    model, scene = model.downsample(_VOTING_VOXEL_MM), scene.downsample(_VOTING_VOXEL_MM)
    model_frames, scene_frames = _build_point_frames(model), _build_point_frames(scene)
    first_indices, keys, angles = _compute_pair_features(model, model_frames, np.arange(len(model.points)))
    order = np.argsort(keys)
    first_indices, keys, angles = first_indices[order], keys[order], angles[order]
    candidates = []
    for anchor in np.random.default_rng(0).permutation(len(scene.points))[:_MAX_ANCHORS]:
        _, scene_keys, scene_angles = _compute_pair_features(scene, scene_frames, np.array([anchor]))
        starts, ends = np.searchsorted(keys, scene_keys), np.searchsorted(keys, scene_keys, "right")
        sizes = np.where(ends - starts <= _MAX_PAIRS_PER_FEATURE, ends - starts, 0)
        matches = np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        bins = np.round((np.repeat(scene_angles, sizes) - angles[matches]) / np.pi * _ANGLE_BINS).astype(int)
        votes = np.bincount(first_indices[matches] * 2 * _ANGLE_BINS + bins % (2 * _ANGLE_BINS), minlength=1)
        match, angle_bin = divmod(int(votes.argmax()), 2 * _ANGLE_BINS)
        rotation = rotate_about_pivot(np.zeros(3), [0, 0, angle_bin * np.pi / _ANGLE_BINS])
        candidates.append((votes.max(), scene_frames[anchor] @ rotation @ invert_pose(model_frames[match])))
    return np.array([matrix for _, matrix in sorted(candidates, key=lambda item: -item[0])[:count]])


def refine_poses(model: PointCloud, scene: PointCloud, poses: Array, radii: Sequence[float]) -> tuple[Array, Array]:
    """Run point-to-plane ICP from all `poses` (k, 4, 4) at once, with one iteration per search radius in mm.

    Returns:
        The refined poses, and the distance (k, n) of each model point from `scene`, or infinity if it has no match.
    """
    tree = KDTree(scene.points, balanced_tree=False, compact_nodes=False)
    scene_columns = np.vstack([scene.points.T, scene.normals.T]).copy()
    model_points, model_normals = (
        np.broadcast_to(array.T[:, None], (3, len(poses), len(array))) for array in (model.points, model.normals)
    )
    for iteration, radius in enumerate([*radii, radii[-1]]):
        points, normals = transform_columns(poses, model_points), rotate_columns(poses, model_normals)
        distances, nearest = tree.query(points.transpose(1, 2, 0), distance_upper_bound=radius)
        matches = scene_columns.take(nearest, axis=1, mode="clip")
        is_matched = np.isfinite(distances) & (compute_dot(normals, matches[3:]) > 0.7)
        normals = normalize_columns(normals + matches[3:])  # with either normal alone, curvature biases the errors
        errors = compute_dot(points - matches[:3], normals)
        if iteration < len(radii):
            pivots = points.mean(2, keepdims=True)
            jacobian = build_icp_jacobian(points - pivots, normals, fit_offset=False)[:6].swapaxes(0, 1)
            weighted = jacobian * (model.areas * is_matched / (1 + (4 * errors / radius) ** 2))[:, None]
            step = -np.linalg.solve(weighted @ jacobian.mT + 0.01 * np.eye(6), weighted @ errors[..., None])[..., 0]
            poses = rotate_about_pivot(pivots[..., 0].T, step[:, :3], step[:, 3:]) @ poses
    return poses, np.where(is_matched, np.abs(errors), np.inf)


def build_icp_jacobian(arms: Array, normals: Array, fit_offset: bool) -> Array:
    """Differentiate point-to-plane errors by a rotation vector, a translation and an offset of every error.

    Args:
        arms: Points (3, ...) relative to the pivot of the rotation.
        normals: Unit normals (3, ...) of the matched planes.
        fit_offset: Whether the errors depend on the offset.

    Returns:
        The derivatives (7, ...).
    """
    return np.concatenate([compute_cross(arms, normals), normals, np.full((1, *arms.shape[1:]), fit_offset)])


def _build_point_frames(cloud: PointCloud) -> Array:
    """Build a frame (n, 4, 4) at each point, with z along its normal."""
    x = normalize_vectors(np.cross(cloud.normals, np.eye(3)[np.abs(cloud.normals).argmin(1)]))
    return make_pose(np.stack([x, np.cross(cloud.normals, x), cloud.normals], axis=2), cloud.points)


def _compute_pair_features(cloud: PointCloud, frames: Array, anchors: Array) -> tuple[Array, Array, Array]:
    """Return, for each pair that starts at one of `anchors`: that index, a feature key, and its angle about z."""
    spans = cdist(cloud.points[anchors], cloud.points)
    rows, second = np.nonzero((spans > _SPAN_MM[0]) & (spans < _SPAN_MM[1]))
    first = anchors[rows]
    directions = normalize_vectors(cloud.points[second] - cloud.points[first])
    first_normals, second_normals = cloud.normals[first], cloud.normals[second]
    is_right_handed = np.einsum("nx,nx->n", np.cross(first_normals, second_normals), directions) > 0
    keys = (spans[rows, second] / _VOTING_VOXEL_MM).astype(int) * 2 + is_right_handed
    for a, b in ((first_normals, directions), (second_normals, directions), (first_normals, second_normals)):
        angles = np.arccos(np.clip(np.einsum("nx,nx->n", a, b), -1, 1))
        keys = keys * (_ANGLE_BINS + 1) + (angles / np.pi * _ANGLE_BINS).astype(int)
    x, y = np.einsum("nx,nxa->an", directions, frames[first, :3, :2])
    return first, keys, np.arctan2(y, x)
