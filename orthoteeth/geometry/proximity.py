"""Closest-point queries on a triangle mesh, for many points at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from orthoteeth.geometry.mesh import Mesh, compute_lengths
from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.threads import get_cpu_count, get_thread_count

_MIN_PARALLEL_COUNT = 1500  # query points that take longer than starting threads
_LIBIGL_PARALLEL_COUNT = 10_000


@dataclass(frozen=True)
class ClosestPoints:
    """The closest point of a surface to each of n query points.

    Attributes:
        mesh: The surface.
        face_indices: (n,) the face that holds the closest point.
        points: (n, 3) the closest points.
        offsets: (n, 3) vectors from the closest point to the query point.
    """

    mesh: Mesh
    face_indices: Array
    points: Array
    offsets: Array

    @cached_property
    def vertex_indices(self) -> Array:
        """The vertices (n, 3) of the faces."""
        return self.mesh.faces.take(self.face_indices, axis=0)

    @cached_property
    def weights(self) -> Array:
        """The barycentric coordinates (n, 3) of the closest points."""
        origins, *ends = (self.mesh.points.take(indices, axis=0) for indices in self.vertex_indices.T)
        first, second, offsets = (points - origins for points in (*ends, self.points))
        pairs = (first, first), (first, second), (second, second), (first, offsets), (second, offsets)
        a, b, c, u, v = ((left * right) @ np.ones(3) for left, right in pairs)
        determinant = a * c - b * b + 1e-30
        s = ((c * u - b * v) / determinant).clip(0, 1)
        t = ((a * v - b * u) / determinant).clip(0, 1 - s)
        return np.stack([1 - s - t, s, t], axis=1)

    @cached_property
    def normals(self) -> Array:
        """The interpolated unit normals (n, 3) of the surface."""
        corner_normals = self.mesh.vertex_normals.take(self.vertex_indices, axis=0)
        return normalize_vectors(np.einsum("nc,ncx->nx", self.weights, corner_normals))

    @cached_property
    def distances(self) -> Array:
        return compute_lengths(self.offsets)

    @cached_property
    def signed_distances(self) -> Array:
        """The distances, negative inside the surface."""
        return np.copysign(self.distances, np.einsum("nx,nx->n", self.offsets, self.normals))

    def interpolate_values(self, values: Array) -> Array:
        """Interpolate one scalar per surface vertex at the closest points."""
        return (self.weights * values.take(self.vertex_indices)) @ np.ones(3)


class SurfaceIndex:
    """A mesh with libigl's bounding volume hierarchy, which is built for the first query."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self._arrays = np.ascontiguousarray(mesh.points, float), np.ascontiguousarray(mesh.faces, np.int64)

    @cached_property
    def boundary_mask(self) -> Array:
        """1 at each vertex on the boundary of an open surface, and 0 elsewhere."""
        return np.bincount(self.mesh.boundary.ravel(), minlength=len(self.mesh.points)).clip(max=1)

    @cached_property
    def _tree(self) -> Any:
        import igl  # Slicer's main process imports this module, and may lack libigl.

        tree = igl.AABB()
        tree.init(*self._arrays)
        return tree

    def find_closest(self, points: Array) -> ClosestPoints:
        """Find the exact closest point of the surface to each of `points` (n, 3).

        Raises:
            ValueError: The mesh has no faces, or `points` are not finite.
        """
        points = np.asarray(points, float)
        if not len(self.mesh.faces) or not np.isfinite(points).all():
            raise ValueError("find_closest needs a mesh with at least one face, and finite points")
        rows, row_count = _distribute_rows(len(points))
        padded = np.full((row_count, 3), np.inf)
        padded[rows] = points
        _, face_indices, closest = (a.take(rows, axis=0) for a in self._tree.squared_distance(*self._arrays, padded))
        return ClosestPoints(self.mesh, face_indices, closest, points - closest)


def _distribute_rows(count: int) -> tuple[Array, int]:
    """Return the row of each of `count` query points in libigl's input, and the number of rows.

    libigl holds the global interpreter lock. It starts a thread for each CPU only for a large input, and gives each
    one slice. So the points are dealt to the slices in turn, which balances their cost, and the other rows are points
    at infinity, which return at the root of the tree.
    """
    indices = np.arange(count)
    if count < _MIN_PARALLEL_COUNT or get_thread_count() == 1:
        return indices, count
    slice_count = get_cpu_count()
    slice_length = max(count, _LIBIGL_PARALLEL_COUNT) // slice_count + 1
    return indices % slice_count * slice_length + indices // slice_count, slice_count * slice_length
