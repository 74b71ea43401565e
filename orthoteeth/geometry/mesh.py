"""Triangle meshes as immutable arrays."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from orthoteeth.geometry.columns import compute_cross
from orthoteeth.geometry.rigid import Array, normalize_vectors, transform_points

_BATCH_SIZE = 8192  # faces whose intermediate arrays fit in the processor's cache


@dataclass(frozen=True, eq=False)
class Mesh:
    """An immutable triangle mesh.

    Attributes:
        points: (n, 3) coordinates in mm.
        faces: (m, 3) indices of `points`, anticlockwise when seen from outside.
    """

    points: Array
    faces: Array

    @cached_property
    def area_vectors(self) -> Array:
        """Each face's unit normal times its area, (m, 3)."""
        return self._map_corners(lambda a, b, c: compute_cross((b - a) / 2, c - a))

    @cached_property
    def total_area_vector(self) -> Array:
        """The sum of `area_vectors`: zero for a closed surface, and pointing away from an open one's boundary."""
        return np.einsum("nx->x", self.area_vectors)

    @cached_property
    def areas(self) -> Array:
        return compute_lengths(self.area_vectors)

    @cached_property
    def face_centres(self) -> Array:
        return self._map_corners(lambda a, b, c: (a + b + c) / 3)

    @cached_property
    def centre(self) -> Array:
        """The area-weighted centroid, which does not depend on the resolution."""
        return self.areas @ self.face_centres / self.areas.sum()

    @cached_property
    def vertex_normals(self) -> Array:
        return normalize_vectors(self._build_incidence_matrix().T @ self.area_vectors)

    @cached_property
    def edges(self) -> Array:
        """Directed edges (3m, 2), three per face."""
        return self.faces.take([0, 1, 1, 2, 2, 0], axis=1).reshape(-1, 2)

    @cached_property
    def boundary(self) -> Array:
        """The directed edges that belong to one face only. A closed surface has none."""
        keys = self.compute_edge_keys()
        ordered = np.sort(keys)
        is_first = np.diff(ordered, prepend=-1, append=-1) != 0
        single_keys = ordered[is_first[:-1] & is_first[1:]]
        has_single_edge = np.zeros(len(self.points), bool)
        has_single_edge[np.concatenate(np.divmod(single_keys, len(self.points)))] = True
        candidates = np.flatnonzero(has_single_edge.take(self.faces.ravel()))
        order = candidates[np.argsort(keys[candidates])]
        faces, corners = np.divmod(order[np.searchsorted(keys[order], single_keys)], 3)
        return np.column_stack([self.faces[faces, corners], self.faces[faces, (corners + 1) % 3]])

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """The symmetric matrix with a 1 for each pair of vertices that share an edge."""
        size = len(self.points)
        matrix = sparse.csr_array((np.ones(len(self.edges)), tuple(self.edges.T)), shape=(size, size))
        return (matrix + matrix.T).sign()

    @cached_property
    def components(self) -> Array:
        """For each face, the index of its connected component."""
        # A bipartite graph of vertices and faces, which unlike `adjacency` needs no sorting.
        incidence, point_count = self._build_incidence_matrix(), len(self.points)
        row_starts = np.pad(incidence.indptr, (point_count, 0))
        graph = sparse.csr_array((incidence.data, incidence.indices, row_starts), (len(row_starts) - 1,) * 2)
        return connected_components(graph, directed=False)[1][point_count:]

    def find_face_neighbours(self) -> Array:
        """Return (m, 3) the face across each of a face's `edges`, or the face itself at a boundary."""
        starts = self.faces.astype(np.int32, order="C")
        starts, ends = starts.ravel(), starts.take([1, 2, 0], axis=1).ravel()
        indices, shape = np.arange(len(starts) + 1, dtype=np.int32), (len(starts), len(self.points))
        # Transposing is a counting sort by the lower vertex, after which each vertex has few edges left to sort.
        by_edge = sparse.csr_array((np.maximum(starts, ends), np.minimum(starts, ends), indices), shape)
        by_edge.check_format()
        by_lower = by_edge.tocsc()
        by_both = sparse.csr_array((by_lower.indices, by_lower.data, by_lower.indptr), shape[1:] * 2)
        by_both.sort_indices()
        is_repeat = np.r_[False, by_both.indices[1:] == by_both.indices[:-1], False]
        is_repeat[by_both.indptr] = False
        first, second = (by_both.data.compress(mask) for mask in (is_repeat[1:], is_repeat[:-1]))
        indices[first], indices[second] = second, first
        return (indices[:-1] // 3).reshape(-1, 3)

    def compute_edge_keys(self) -> Array:
        """Return an integer for each of `edges`, which is the same for both directions of an edge."""
        starts, ends = self.faces.ravel(), self.faces.take([1, 2, 0], axis=1).ravel()
        keys = np.minimum(starts, ends, dtype=np.int64)
        keys *= len(self.points)
        keys += np.maximum(starts, ends, out=ends)
        return keys

    def moved(self, matrix: Array) -> "Mesh":
        """Return a copy under a 4 x 4 affine matrix. Under a reflection, the faces still point outward."""
        is_reflection = np.linalg.det(matrix[:3, :3]) < 0
        return Mesh(transform_points(matrix, self.points), self.faces[:, ::-1] if is_reflection else self.faces)

    def select_faces(self, faces: Array) -> "Mesh":
        """Return the faces at a mask or at indices, without unreferenced points."""
        faces = np.asarray(faces)
        selected = self.faces.take(np.flatnonzero(faces) if faces.dtype == bool else faces, axis=0)
        is_used = np.zeros(len(self.points), bool)
        is_used[selected.ravel()] = True
        used, new_indices = np.flatnonzero(is_used), np.empty(len(self.points), np.int64)
        new_indices[used] = np.arange(len(used))
        return Mesh(self.points.take(used, axis=0), new_indices.take(selected))

    def sample_points(self, count: int) -> tuple[Array, Array]:
        """Sample `count` points uniformly by area, deterministically. Return them and their faces' unit normals."""
        cumulative_areas = np.cumsum(self.areas)
        faces = np.searchsorted(cumulative_areas, (np.arange(count) + 0.5) / count * cumulative_areas[-1])
        corners = self.points.take(self.faces.take(faces, axis=0).T, axis=0)
        points = (_sample_barycentric_weights(count) * corners).sum(0)
        return points, normalize_vectors(self.area_vectors.take(faces, axis=0))

    def _map_corners(self, function: Callable[[Array, Array, Array], Array]) -> Array:
        """Compute a vector (m, 3) for each face. `function` maps three corners (3, k) to vectors (3, k)."""
        coordinates = np.ascontiguousarray(self.points.T, np.result_type(self.points, np.float32))
        vectors = np.empty((len(self.faces), 3), coordinates.dtype)
        for start in range(0, len(self.faces), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            corners = (coordinates.take(indices, axis=1) for indices in self.faces[batch].T)
            np.stack(tuple(function(*corners)), axis=1, out=vectors[batch])
        return vectors

    def _build_incidence_matrix(self) -> sparse.csr_array:
        """Build the (faces, points) matrix with a 1 for each corner of each face."""
        indices = self.faces.astype(np.int32, order="C").ravel()
        row_starts = np.arange(0, len(indices) + 1, 3, dtype=np.int32)
        matrix = sparse.csr_array((np.ones(len(indices)), indices, row_starts), (len(self.faces), len(self.points)))
        matrix.check_format()  # SciPy's kernels do not check that indices are in range.
        return matrix


def merge_meshes(meshes: Iterable[Mesh]) -> Mesh:
    """Concatenate meshes in order, without welding points."""
    parts = list(meshes)
    starts = np.cumsum([0] + [len(part.points) for part in parts[:-1]])
    faces = [part.faces + start for part, start in zip(parts, starts, strict=True)]
    return Mesh(np.vstack([part.points for part in parts]), np.vstack(faces))


def sum_by_group(groups: Array, rows: Array, count: int = 0) -> Array:
    """Sum `rows` (n, k) by the indices `groups` (n,), into at least `count` groups."""
    return np.stack([np.bincount(groups, column, count) for column in rows.T], axis=1)


def compute_lengths(vectors: Array) -> Array:
    """Return the lengths of `vectors` (..., 3), several times faster than `np.linalg.norm`."""
    return np.sqrt((vectors * vectors) @ np.ones(3, vectors.dtype))


def compute_bounds(points: Array) -> tuple[Array, Array]:
    """Return the least and greatest coordinates of `points` (n, k), several times faster than `min` and `max`."""
    columns = np.ascontiguousarray(points.T)
    return columns.min(1), columns.max(1)


@lru_cache(16)
def _sample_barycentric_weights(count: int) -> Array:
    """Return the weight of each corner, for each coordinate of each sample: (3, count, 3)."""
    return np.repeat(np.random.default_rng(0).dirichlet(np.ones(3), count).T[..., None], 3, axis=2)
