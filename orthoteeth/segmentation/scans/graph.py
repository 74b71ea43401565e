"""A surface as evenly spaced points with their neighbours, independent of the size and quality of its triangles."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.columns import compute_dot
from orthoteeth.geometry.rigid import Array

DENSE_SPACING_MM = 0.3
COARSE_SPACING_MM = 1.2
FINE_SPACING_MM = 0.6
_NEIGHBOUR_COUNT = 9
_SMOOTHING_STEPS = (1, 3, 8, 16)
CURVATURE_FEATURE_COUNT = 5 * len(_SMOOTHING_STEPS)


@dataclass(frozen=True)
class SurfaceGraph:
    """A k-nearest-neighbour graph.

    Attributes:
        neighbours: (points, k) indices, including each point's own.
        weights: (points, k) averaging weights, which sum to 1 in each row.
        curvatures: (points, `CURVATURE_FEATURE_COUNT`) features that are invariant to pose and reflection.
    """

    cloud: PointCloud
    neighbours: Array
    weights: Array
    curvatures: Array

    @classmethod
    def from_cloud(cls, cloud: PointCloud, spacing: float) -> "SurfaceGraph":
        """Build the graph of a cloud that is downsampled to `spacing` mm."""
        tree = KDTree(cloud.points, balanced_tree=False, compact_nodes=False)
        distances, neighbours = tree.query(cloud.points, _NEIGHBOUR_COUNT)
        weights = np.exp(-((distances / (1.5 * spacing)) ** 2)) * np.sqrt(cloud.areas).take(neighbours)
        weights *= 1 + compute_neighbour_cosines(cloud.normals, cloud.normals, neighbours)
        neighbours, weights = neighbours.astype(np.int32), normalize_rows(weights)
        mean_operator = build_sparse_matrix(neighbours, weights, len(weights))
        return cls(cloud, neighbours, weights, _compute_curvatures(cloud, spacing, mean_operator))

    @property
    def mean_operator(self) -> sparse.csr_array:
        """The matrix that averages over each point's neighbours."""
        return build_sparse_matrix(self.neighbours, self.weights, len(self.weights))

    def flip_normals(self) -> "SurfaceGraph":
        """Return the graph of the same surface, inside out."""
        signs = np.tile(np.array([-1, 1, -1, 1, 1], np.float16), len(_SMOOTHING_STEPS))
        return replace(self, cloud=replace(self.cloud, normals=-self.cloud.normals), curvatures=self.curvatures * signs)


def build_sparse_matrix(columns: Array, values: Array, column_count: int) -> sparse.csr_array:
    """Build a matrix with k entries in each row, from (rows, k) `columns` and `values`."""
    offsets = np.arange(0, columns.size + 1, columns.shape[-1], dtype=np.int32)
    return sparse.csr_array((values.ravel(), columns.ravel(), offsets), shape=(len(offsets) - 1, column_count))


def compute_neighbour_cosines(normals: Array, other_normals: Array, neighbours: Array) -> Array:
    """Return the dot products (n, k) of `normals` (n, 3) with the `other_normals` at their `neighbours` (n, k)."""
    others = np.ascontiguousarray(other_normals, np.float32).take(neighbours, axis=0)
    return np.einsum("nx,nkx->nk", np.ascontiguousarray(normals, np.float32), others)


def normalize_rows(weights: Array) -> Array:
    """Scale each row to a sum of 1, in single precision."""
    weights = np.asarray(weights, np.float32)
    return weights / (weights @ np.ones(weights.shape[1], np.float32))[:, None]


def _compute_curvatures(cloud: PointCloud, spacing: float, mean_operator: sparse.csr_array) -> Array:
    """Return, at each scale: mean curvature, anisotropy, normal shift, normal spread and tangential shift.

    The shifts are those of the neighbourhood's centroid. The tangential one is large near the surface's boundary.
    """
    points, normals = (
        np.ascontiguousarray(array.T, np.float32) for array in ((cloud.points - cloud.centre) / spacing, cloud.normals)
    )
    rows = np.vstack([points, normals, _compute_symmetric_products(points, normals)]).T
    features = []
    for previous_steps, steps in pairwise((0, *_SMOOTHING_STEPS)):
        for _ in range(steps - previous_steps):
            rows = mean_operator @ rows
        centroids, mean_normals, products = np.split(np.ascontiguousarray(rows.T), [3, 6])
        covariance = (products - _compute_symmetric_products(centroids, mean_normals)) * (3 / steps**0.75)
        trace, shift = covariance[:3].sum(0), (centroids - points) * (3 / steps**0.75)
        squares = covariance**2
        anisotropy = np.sqrt(np.maximum(2 * squares[:3].sum(0) + 4 * squares[3:].sum(0) - trace**2, 0))
        normal_shift, spread = compute_dot(shift, normals), abs(1 - compute_dot(mean_normals, mean_normals))
        shift -= normal_shift * normals
        features += [trace, anisotropy, normal_shift, 2 * np.sqrt(spread), np.sqrt(compute_dot(shift, shift))]
    return np.array(features).T.astype(np.float16, order="C")


def _compute_symmetric_products(first: Array, second: Array) -> Array:
    """Return the six entries (6, n) of the symmetrised outer products of vectors (3, n), diagonal first."""
    return np.vstack([first * second, (first * second[[1, 2, 0]] + second * first[[1, 2, 0]]) / 2])
