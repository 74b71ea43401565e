"""Generalised winding numbers of a few points, without the cost of building a tree."""

import numpy as np

from orthoteeth.geometry.columns import compute_cross, compute_dot, normalize_columns
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array

_MIN_DIPOLE_DISTANCE = 2.5  # relative to the square root of a face's area


def compute_winding_numbers(mesh: Mesh, points: Array) -> Array:
    """Return the fraction of the sphere around each of the (n, 3) `points` that `mesh` covers, to about 0.01.

    It is near 1 inside and near 0 outside, also for an open surface. Distant faces are treated as dipoles.
    """
    centres, vectors = np.ones((2, 5, len(mesh.faces)), np.float32)
    centres[:3], vectors[:3] = mesh.face_centres.T, mesh.area_vectors.T
    centres[:3] -= points[0, :, None].astype(np.float32)
    centres[3], vectors[3] = compute_dot(centres[:3], centres[:3]), compute_dot(centres[:3], vectors[:3])
    queries, ones = points - points[0], np.ones(len(points))
    squares = np.c_[-2 * queries, ones, compute_dot(queries.T, queries.T)].astype(np.float32) @ centres
    is_near = squares <= (_MIN_DIPOLE_DISTANCE**2 * mesh.areas + 1e-3).astype(np.float32)
    point, face = np.divmod(np.flatnonzero(is_near), len(mesh.faces))
    squares[point, face] = np.inf
    squares *= np.sqrt(squares)
    dipoles = compute_dot(np.c_[-queries, ones].T, vectors[:4] @ np.reciprocal(squares, out=squares).T)
    corners = mesh.points.take(mesh.faces.take(face, axis=0).T, axis=0) - points.take(point, axis=0)
    a, b, c = normalize_columns(corners.transpose(2, 0, 1).copy()).swapaxes(0, 1)
    angles = 2 * np.arctan2(compute_dot(a, compute_cross(b, c)), 1 + compute_dot(a, b + c) + compute_dot(b, c))
    return (dipoles + np.bincount(point, angles, len(points))) / (4 * np.pi)
