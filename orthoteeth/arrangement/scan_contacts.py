"""Gaps and overlaps between the scanned surfaces of neighbours, which correct the errors of their solids."""

import numpy as np

from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.geometry.columns import compute_dot
from orthoteeth.geometry.nearest import find_nearest
from orthoteeth.geometry.rigid import Array, invert_pose, transform_points
from orthoteeth.geometry.winding import compute_winding_numbers

MIN_RIM_DEPTH_MM = 0.068
_RIM_MM = 0.12  # from the other solid
_SAMPLE_RADIUS_MM = 0.2
_MAX_DEPTH_MM = 0.8
_MAX_SUSPECTS = 10  # per side of a pair
_FAR_MM = 3.0


def measure_visible_gaps(collision: CollisionModel, transforms: Array, pairs: Array) -> Array:
    """Return the distance between the scanned surfaces of each of the (2, n) `pairs` after `transforms`.

    It is zero if either tooth is only partly erupted.
    """
    frames, gaps = transforms @ collision.frames[: len(transforms)], np.zeros(pairs.shape[1])
    for index in np.flatnonzero(collision.erupted[pairs].all(0)):
        first, second = pairs[:, index]
        points, others = (collision.shells[tooth].scanned_probes for tooth in (first, second))
        between = (invert_pose(frames[second]) @ frames[first]).astype(np.float32)
        points = between[:3, :3] @ points + between[:3, 3:]
        toward = others.mean(1) - points.mean(1)
        points, others = _select_foremost(points, toward), _select_foremost(others, -toward)
        offsets = points - others.take(find_nearest(points, others), axis=1)
        gaps[index] = min(np.sqrt(compute_dot(offsets, offsets).min()), _FAR_MM)
    return gaps


def measure_rim_depths(collision: CollisionModel, transforms: Array, pairs: Array, allowances: Array) -> Array:
    """Return how deep either scanned surface of each of the (2, n) `pairs` lies behind the other, beyond `allowances`.

    The ragged rims of open crowns are thinner than the solids resolve, and can interleave when those touch.
    Depths below `MIN_RIM_DEPTH_MM` are not resolved.
    """
    first, second = np.hstack([pairs, pairs[::-1]])
    probes = collision.find_close_probes(transforms @ collision.frames[: len(transforms)], first, second, _RIM_MM)
    is_close = (probes.estimates < _RIM_MM) & collision.is_scanned.take(probes.indices)
    starts = np.searchsorted(probes.pairs[is_close], np.arange(1, len(first)))
    excess = np.zeros(pairs.shape[1])
    for index, points in enumerate(np.split(probes.points.compress(is_close, axis=1), starts, axis=1)):
        pair, tooth = index % len(excess), second[index]
        depths, is_behind = _measure_depths(points, collision.shells[tooth].scan)
        suspects = np.flatnonzero(is_behind & (depths - allowances[pair] > max(excess[pair], MIN_RIM_DEPTH_MM)))
        if len(suspects):
            suspects = suspects[np.argsort(-depths[suspects])][:: 1 + len(suspects) // _MAX_SUSPECTS]
            in_input = transform_points(collision.frames[tooth], points.T[suspects])
            # The weight is continuous, so that rounding errors in the input do not change the setup.
            weights = np.interp(compute_winding_numbers(collision.meshes[tooth], in_input), [0.4, 0.46], [0, 1])
            excess[pair] = (weights * (depths[suspects] - allowances[pair])).max(initial=excess[pair])
    return excess


def _measure_depths(points: Array, scan: Array) -> tuple[Array, Array]:
    """Return the depths of (3, n) `points` below their nearest `scan` samples, and which lie right behind them."""
    low, high = points.min(1, keepdims=True, initial=np.inf), points.max(1, keepdims=True, initial=-np.inf)
    scan = scan.compress(((scan[:3] > low - _MAX_DEPTH_MM) & (scan[:3] < high + _MAX_DEPTH_MM)).all(0), axis=1)
    if not scan.size:
        return np.zeros(0), np.zeros(0, bool)
    nearest = scan.take(find_nearest(points, scan[:3]), axis=1)
    offsets = nearest[:3] - points
    depths = compute_dot(offsets, nearest[3:])
    return depths, compute_dot(offsets, offsets) < np.minimum(
        (depths / 0.8) ** 2 + _SAMPLE_RADIUS_MM**2, _MAX_DEPTH_MM**2
    )


def _select_foremost(points: Array, direction: Array) -> Array:
    """Return the sixth of the (3, n) `points` that are furthest in `direction`."""
    count = points.shape[1] // 6
    return points.take(np.argpartition(-direction @ points, count)[: count + 1], axis=1)
