"""Nearest-point queries that are faster than one k-d tree search for each point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from orthoteeth.geometry.cloud import group_by_voxel
from orthoteeth.geometry.rigid import Array

_BATCH_SIZE = 160  # queries whose distance matrix fits in the processor's cache


def find_nearest(queries: Array, points: Array) -> Array:
    """Return the index of the nearest of the (3, m) `points` for each of the (3, n) `queries`, by exhaustive search.

    It computes in single precision, so the points must be centred near the origin.
    """
    left, right = np.ones((4, queries.shape[1]), np.float32), np.empty((4, points.shape[1]), np.float32)
    left[:3], right[:3], right[3] = queries, -2 * points, np.einsum("xn,xn->n", points, points)
    starts = range(0, queries.shape[1], _BATCH_SIZE)
    return np.concatenate([(left[:, start : start + _BATCH_SIZE].T @ right).argmin(1) for start in starts])


def query_by_voxel(tree: KDTree, queries: Array, voxel_mm: float) -> tuple[Array, Array]:
    """Return `tree.query` of the (3, n) `queries`, of which those in one voxel share the result of one search."""
    voxels = group_by_voxel(queries.T, voxel_mm)
    members = np.empty(voxels.max(initial=-1) + 1, int)
    members[voxels] = np.arange(len(voxels))
    distances, indices = tree.query(queries.T[members])
    return distances.take(voxels), indices.take(voxels)


@dataclass(frozen=True)
class NearestGrids:
    """For each of several point sets, a voxel grid with the index of a point that is nearest to within one voxel.

    Attributes:
        voxel_mm: The side of a voxel.
        origins: (3, sets) centres of the first voxels.
        shapes: (3, sets) voxel counts.
        indices: The flattened grids, one after another. Each indexes its own set, of at most 32,767 points.
    """

    voxel_mm: float
    origins: Array
    shapes: Array
    indices: Array

    @classmethod
    def from_points(cls, points: Array, voxel_mm: float, border_mm: float) -> "NearestGrids":
        """Build the grid of one set of (3, n) `points`, which extends `border_mm` beyond them."""
        origin = points.min(1, keepdims=True) - border_mm
        cells = np.rint((points - origin) / voxel_mm).astype(int)
        owners = np.full(cells.max(1) + round(border_mm / voxel_mm) + 1, -1, np.int16)
        owners[*cells] = np.arange(points.shape[1])
        i, j, k = ndimage.distance_transform_edt(owners < 0, return_distances=False, return_indices=True)
        indices = owners.take((i * owners.shape[1] + j) * owners.shape[2] + k).ravel()
        return cls(voxel_mm, origin.astype(np.float32), np.array(owners.shape, np.float32)[:, None], indices)

    @classmethod
    def concatenate(cls, grids: Sequence["NearestGrids"]) -> "NearestGrids":
        parts = zip(*((grid.origins, grid.shapes, grid.indices) for grid in grids), strict=True)
        return cls(grids[0].voxel_mm, *map(np.hstack, parts))

    def compute_cells(self, queries: Array, sets: Array) -> Array:
        """Return the fractional voxel coordinates of (3, ...) `queries`. The indices `sets` broadcast to (...)."""
        return (queries - self.origins.take(sets, axis=1)) / self.voxel_mm

    def get_indices(self, cells: Array, sets: Array) -> Array:
        """Return the point indices at the whole-numbered coordinates `cells`, clamped to the grids of `sets`."""
        shapes, sizes = self.shapes.take(sets, axis=1), self.shapes.prod(0).astype(int)
        i, j, k = np.minimum(np.maximum(cells, 0), shapes - 1)
        return self.indices.take(((i * shapes[1] + j) * shapes[2] + k).astype(int) + (sizes.cumsum() - sizes)[sets])

    def find_nearest(self, queries: Array, sets: Array) -> Array:
        """Return the index of a nearest point in `sets` for each of the (3, ...) `queries`."""
        return self.get_indices(np.rint(self.compute_cells(queries, sets)), sets)
