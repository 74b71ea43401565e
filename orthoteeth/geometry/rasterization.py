"""Rasterisation of triangles on a pixel grid, for pictures and voxelisation."""

import numpy as np

from orthoteeth.geometry.rigid import Array

_BATCH_SIZE = 8192  # faces whose intermediate arrays fit in the processor's cache


def rasterize_triangles(points: Array, faces: Array, width: int, height: int) -> tuple[Array, Array, Array]:
    """Find the pixels that each face covers, with pixel centres at whole coordinates.

    The two faces of an edge evaluate it identically, so a pixel is in both only if it is exactly on the edge.

    Args:
        points: (2, vertices) coordinates in pixels. Their type sets the precision.
        faces: (m, 3) indices of `points`, wound either way.

    Returns:
        For each of n fragments: its pixel's index `y * width + x`, and its face's vertices (3, n) and their
        barycentric weights (3, n).
    """
    points, starts = np.ascontiguousarray(points), range(0, len(faces) or 1, _BATCH_SIZE)
    batches = [_rasterize_batch(points, faces[start : start + _BATCH_SIZE].T, width, height) for start in starts]
    pixels, vertices, weights = map(np.hstack, zip(*batches, strict=True))
    return pixels, vertices, weights


def _rasterize_batch(points: Array, faces: Array, width: int, height: int) -> tuple[Array, Array, Array]:
    corners, limits = points.take(faces, axis=1), np.array([[width], [height]], points.dtype)
    low = np.ceil(corners.min(1)).clip(0, limits)
    spans = (np.minimum(np.floor(corners.max(1)) + 1, limits) - low).clip(0).astype(np.int32)
    counts = spans[0] * spans[1]
    face = np.repeat(np.arange(len(counts)), counts)
    ranks = (np.arange(len(face)) - (np.cumsum(counts) - counts).take(face)).astype(np.int32)
    centres = low.take(face, axis=1) + np.array(np.divmod(ranks, spans[0].take(face))[::-1], points.dtype)
    (ax, bx, cx), (ay, by, cy) = corners.take(face, axis=2) - centres[:, None]
    areas = np.array([bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx])
    inside = np.flatnonzero((areas.min(0) >= 0) != (areas.max(0) <= 0))
    areas, (x, y) = areas.take(inside, axis=1), centres.take(inside, axis=1).astype(np.int64)
    return y * width + x, faces.take(face.take(inside), axis=1), areas / areas.sum(0)
