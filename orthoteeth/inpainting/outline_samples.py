"""Samples of an outline, and the covariance of their errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.inpainting.mesh_topology import compute_arc_lengths, interpolate_loop

_SPACING_MM = 1.2
_EDGE_WEIGHT = 0.5  # of a sample on a polygon's edge, relative to one on a corner
_MAX_BULGE_MM, _TYPICAL_SAGITTA_MM = 0.15, 0.3  # of the true contour beyond an edge's midpoint
# Variances, relative to the outline's noise: each corner's position, each edge's bulge, and a smooth error.
_CORNER_VARIANCE, _BULGE_VARIANCE, _SMOOTH_VARIANCE = 0.9, 0.3, 0.2
_CORNER_CORRELATION_MM, _SMOOTH_CORRELATION_MM = 0.7, 2.5


@dataclass(frozen=True)
class SampledOutline:
    """Samples of one outline, in mm with y upward."""

    points: Array
    normals: Array
    weights: Array  # of each sample's independent error
    covariance: Array  # of the correlated errors along the normals, relative to the variance of the outline's noise
    corner_spacing_mm: float

    @classmethod
    def from_polygon(cls, polygon: Array) -> Self:
        """Sample the corners of an (n, 2) polygon of either winding, and its long edges."""
        x, y = polygon.T
        if x @ np.roll(y, -1) < y @ np.roll(x, -1):
            polygon = polygon[::-1]
        lengths = compute_arc_lengths(polygon)
        # A traced mask has a corner at every pixel, but those within half the spacing are not independent.
        corners = lengths[np.unique(np.floor(lengths[:-1] / (_SPACING_MM / 2)), return_index=True)[1]]
        edges = np.diff(corners, append=lengths[-1])
        counts = np.maximum(np.round(edges / _SPACING_MM), 1).astype(int)
        fractions = np.concatenate([np.arange(count) / count for count in counts])
        positions = np.repeat(corners, counts) + fractions * np.repeat(edges, counts)
        before, points, after = (interpolate_loop(polygon, positions + shift) for shift in (-1, 0, 1))
        normals = normalize_vectors(after - before)[:, ::-1] * [1, -1]

        distances = np.abs(positions[:, None] - positions)
        distances, is_corner = np.minimum(distances, lengths[-1] - distances), fractions == 0
        starts = np.eye(len(corners)).repeat(counts, 0)
        blend = starts * (1 - fractions[:, None]) + np.roll(starts, 1, 1) * fractions[:, None]
        bulges = starts * (4 * fractions * (1 - fractions))[:, None]
        between_corners = np.exp(-distances[is_corner][:, is_corner] / _CORNER_CORRELATION_MM)
        covariance = _CORNER_VARIANCE * (blend @ between_corners @ blend.T) * (normals @ normals.T)
        covariance += _BULGE_VARIANCE * bulges @ bulges.T
        covariance += _SMOOTH_VARIANCE * np.exp(-distances / _SMOOTH_CORRELATION_MM)
        points = points + normals * (bulges @ _estimate_bulges(points[is_corner]))[:, None]
        weights = np.where(is_corner, 1, _EDGE_WEIGHT)
        return cls(points, normals, weights * min(1, 40 / weights.sum()), covariance, float(edges.mean()))


def _estimate_bulges(corners: Array) -> Array:
    """Return how far the true contour lies outside each edge's midpoint, from an arc through the `corners`."""
    dx, dy = (np.roll(corners, -1, 0) - corners).T
    headings = np.arctan2(dy, dx)
    turns = (headings - np.roll(headings, 1) + np.pi) % (2 * np.pi) - np.pi
    return _MAX_BULGE_MM * np.tanh(np.hypot(dx, dy) * (turns + np.roll(turns, -1)) / 16 / _TYPICAL_SAGITTA_MM)
