"""Vertex welding and face orientation."""

import numpy as np
from vtkmodules.vtkFiltersCore import vtkOrientPolyData

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh, to_polydata
from orthoteeth.geometry.rigid import Array

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BATCH_SIZE = 32_768  # rows whose intermediate arrays fit in the processor's cache


def weld_vertices(mesh: Mesh) -> tuple[Mesh, Array]:
    """Merge equal points and remove collapsed or duplicate faces. Return the mesh and a mask of the faces kept."""
    faces = find_first_duplicates(mesh.points).take(mesh.faces)
    a, b, c = faces.T.astype(np.int32, order="C")
    lowest, highest = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    corners = np.stack([lowest, a + b + c - lowest - highest, highest])
    is_valid = (corners[0] < corners[1]) & (corners[1] < corners[2])
    is_valid &= find_first_duplicates(corners.T) == np.arange(len(faces))
    if is_valid.all() and np.bincount(faces.ravel(), minlength=len(mesh.points)).all():
        return mesh, is_valid
    return Mesh(mesh.points, faces).select_faces(is_valid), is_valid


def orient_faces(mesh: Mesh, tolerated: float = 0.0) -> Mesh:
    """Wind adjacent faces consistently, unless at most the fraction `tolerated` of directed edges occurs twice."""
    keys = np.multiply(mesh.faces.T, len(mesh.points), dtype=np.int64, order="C")
    for corner in range(3):
        keys[corner - 1] += mesh.faces[:, corner]
    (keys := keys.ravel()).sort()
    if np.count_nonzero(keys[1:] == keys[:-1]) <= tolerated * len(keys):
        return mesh
    return to_mesh(run_filter(vtkOrientPolyData(), to_polydata(mesh)))


def find_first_duplicates(rows: Array) -> Array:
    """Return, for each of `rows` (n, k), the index of the first equal row.

    Each pass inserts the rows into a hash table in which the first row wins. Rows that collide with a different one
    go to the next pass. This takes linear time, and is several times faster than sorting.
    """
    columns = np.add(rows.T, 0, order="C")  # adding zero turns -0.0 into 0.0
    return _find_first_equal(columns.view(f"u{columns.itemsize}"))


def _find_first_equal(columns: Array) -> Array:
    """Implement `find_first_duplicates` for the rows of unsigned integers whose `columns` are (k, n)."""
    count = columns.shape[1]
    batches = [slice(start, start + _BATCH_SIZE) for start in range(0, count, _BATCH_SIZE)]
    bit_count = (3 * count // 2).bit_length()
    table, first = np.empty(1 << bit_count, np.int32), np.empty(count, np.int64)
    for batch in reversed(batches):
        first[batch] = slots = _hash_columns(columns[:, batch], count, bit_count)
        table[slots[::-1]] = np.arange(batch.start, batch.start + len(slots), dtype=np.int32)[::-1]
    has_collided = np.empty(count, bool)
    for batch in batches:
        first[batch] = table.take(first[batch])
        has_collided[batch] = (columns.take(first[batch], axis=1) != columns[:, batch]).any(0)
    if len(collided := np.flatnonzero(has_collided)):
        first[collided] = collided.take(_find_first_equal(columns.take(collided, axis=1)))
    return first


def _hash_columns(columns: Array, seed: int, bit_count: int) -> Array:
    hashes = np.full(columns.shape[1], seed, np.uint64)
    for column in columns:
        hashes ^= column
        hashes ^= hashes >> np.uint64(32)
        hashes *= _HASH_MULTIPLIER
    hashes >>= np.uint64(64 - bit_count)
    return hashes.view(np.int64)
