"""Vector algebra on arrays of shape (3, ...), which NumPy processes several times faster than (..., 3)."""

import numpy as np
from scipy import sparse

from orthoteeth.geometry.rigid import Array


def compute_dot(a: Array, b: Array) -> Array:
    return np.einsum("x...,x...->...", a, b)


def compute_cross(a: Array, b: Array) -> Array:
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def normalize_columns(vectors: Array) -> Array:
    """Scale `vectors` to unit length. A zero vector stays zero."""
    return vectors / np.maximum(np.sqrt(compute_dot(vectors, vectors)), 1e-30)


def rotate_columns(matrices: Array, vectors: Array) -> Array:
    """Apply the linear parts of (batch, 4, 4) `matrices` to (3, batch, n) `vectors`, in the precision of `vectors`."""
    rotated = np.empty(vectors.shape, vectors.dtype)
    np.matmul(matrices[:, :3, :3].astype(vectors.dtype), vectors.swapaxes(0, 1), out=rotated.swapaxes(0, 1))
    return rotated


def transform_columns(matrices: Array, points: Array) -> Array:
    """Apply (batch, 4, 4) `matrices` to (3, batch, n) `points`, in the precision of `points`."""
    moved = rotate_columns(matrices, points)
    moved += matrices[:, :3, 3].T.astype(points.dtype)[..., None]
    return moved


def compute_vertex_normals(points: Array, faces: Array) -> Array:
    """Return the area-weighted unit normals of meshes with (3, ..., vertices) `points` and common `faces`."""
    a, b, c = (points.take(corner, axis=-1) for corner in faces.T)
    face_normals = compute_cross(b - a, c - a).reshape(-1, len(faces))
    incidence = sparse.csc_array(
        (np.ones(faces.size, points.dtype), faces.ravel(), np.arange(0, faces.size + 1, 3)),
        shape=(points.shape[-1], len(faces)),
    )
    return normalize_columns(np.ascontiguousarray((incidence @ face_normals.T).T).reshape(points.shape))
