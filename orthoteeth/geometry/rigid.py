"""Rigid motions as 4 x 4 matrices. Every function broadcasts over leading axes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from orthoteeth.errors import InputError

type Array = NDArray[Any]


def normalize_vectors(vectors: Array) -> Array:
    """Scale vectors along the last axis to unit length. A zero vector stays zero."""
    return vectors / np.maximum(np.sqrt(np.einsum("...x,...x->...", vectors, vectors)), 1e-30)[..., None]


def make_pose(rotation: Array, translation: ArrayLike) -> Array:
    """Build (..., 4, 4) matrices from (..., 3, 3) linear parts and translations."""
    matrix = np.zeros((*rotation.shape[:-2], 4, 4))
    matrix[..., :3, :3] = rotation
    matrix[..., :3, 3] = translation
    matrix[..., 3, 3] = 1
    return matrix


def invert_pose(matrix: Array) -> Array:
    """Invert (..., 4, 4) matrices whose linear parts are orthogonal."""
    transposed = matrix[..., :3, :3].mT
    return make_pose(transposed, -(transposed @ matrix[..., :3, 3:])[..., 0])


def transform_points(matrix: Array, points: Array) -> Array:
    """Apply (..., 4, 4) matrices to one point (3,) or to points (..., n, 3)."""
    translation = matrix[..., :3, 3]
    return points @ matrix[..., :3, :3].mT + (translation if points.ndim == 1 else translation[..., None, :])


def to_rotation_matrix(vectors: ArrayLike) -> Array:
    """Convert rotation vectors (..., 3) in radians to (..., 3, 3) matrices."""
    array = np.array(vectors, float)
    return Rotation.from_rotvec(array.reshape(-1, 3)).as_matrix().reshape(*array.shape, 3)


def to_rotation_vector(matrix: Array) -> Array:
    """Convert 3 x 3 or 4 x 4 matrices to rotation vectors (..., 3) in radians."""
    rotations = np.array(matrix[..., :3, :3]).reshape(-1, 3, 3)
    return Rotation.from_matrix(rotations).as_rotvec().reshape(*matrix.shape[:-2], 3)


def compute_rotation_angles(matrix: Array) -> Array:
    """Compute the rotation angles in radians of 3 x 3 or 4 x 4 matrices, to about 1e-8."""
    return np.arccos(np.clip((np.einsum("...ii->...", matrix[..., :3, :3]) - 1) / 2, -1, 1))


def rotate_about_pivot(pivot: Array, rotation_vector: ArrayLike, translation: ArrayLike = 0.0) -> Array:
    """Build the matrix that rotates about `pivot` by `rotation_vector` in radians, and then translates."""
    rotation = to_rotation_matrix(rotation_vector)
    return make_pose(rotation, pivot + np.asarray(translation) - (rotation @ pivot[..., None])[..., 0])


def fit_rigid(source: Array, target: Array, weights: Array | None = None) -> Array:
    """Compute the weighted least-squares rigid motion between corresponding points (..., n, 3)."""
    weights = np.ones(source.shape[:-1]) if weights is None else weights
    weights = (weights / weights.sum(-1, keepdims=True))[..., None]
    source_mean, target_mean = ((weights * points).sum(-2, keepdims=True) for points in (source, target))
    u, _, vt = np.linalg.svd((weights * (target - target_mean)).mT @ (source - source_mean))
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    rotation = u @ vt
    return make_pose(rotation, (target_mean - source_mean @ rotation.mT)[..., 0, :])


def validate_rigid(matrix: Array, name: str) -> Array:
    """Return the rigid matrix nearest to a user's `matrix`, which may have been typed with few digits.

    Raises:
        InputError: If an element differs from that matrix by more than 0.01. The message starts with `name`.
    """
    if matrix.shape == (4, 4) and np.isfinite(matrix).all() and np.linalg.det(matrix) > 0:
        u, _, vt = np.linalg.svd(matrix[:3, :3])
        if np.allclose(rigid := make_pose(u @ vt, matrix[:3, 3]), matrix, atol=0.01):
            return rigid
    raise InputError(f"{name} is not rigid. Give rows with a rotation and a shift, and 0 0 0 1 as the last.")


def compute_pose_errors(poses: Array, reference: Array) -> Array:
    """Compute the errors (..., 6) of `poses` in the frames of `reference`: rotation, then translation.

    The rotation is its axis times twice the sine of half its angle, which is cheaper than a rotation vector.
    """
    to_reference = reference[..., :3, :3].mT
    rotation = to_reference @ poses[..., :3, :3]
    sines = (rotation - rotation.mT)[..., [2, 0, 1], [1, 2, 0]]
    chords = sines / np.sqrt(np.maximum(1 + np.trace(rotation, axis1=-2, axis2=-1), 0.01))[..., None]
    return np.concatenate([chords, (to_reference @ (poses - reference)[..., :3, 3:])[..., 0]], axis=-1)
