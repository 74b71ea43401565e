"""Surface sampling, distances and rigid transforms for the simulations and metrics."""

from functools import cache, lru_cache

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, normalize_vectors


@cache
def _draw_barycentric_weights(count: int) -> Array:
    return np.random.default_rng(0).dirichlet(np.ones(3), count)[:, None]


def sample_surface(mesh: Mesh, count: int) -> tuple[Array, Array]:
    """Return `count` evenly spread surface points and their face normals, each (count, 3). Deterministic."""
    corners = mesh.points[mesh.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    face_indices = np.searchsorted(np.cumsum(areas), (np.arange(count) + 0.5) / count * areas.sum())
    points = (_draw_barycentric_weights(count) @ corners.take(face_indices, 0))[:, 0]
    return points, normalize_vectors(normals).take(face_indices, 0)


@lru_cache(64)  # a patient's true teeth stay cached while several methods are scored
def _build_sample_tree(mesh: Mesh) -> KDTree:
    return KDTree(sample_surface(mesh, 150_000)[0], leafsize=96, balanced_tree=False, compact_nodes=False)


def measure_surface_distance(points: Array, mesh: Mesh) -> Array:
    """Return each point's distance to the nearest of 150,000 samples of `mesh`."""
    return _build_sample_tree(mesh).query(points)[0]


def compute_winding_number(point: Array, mesh: Mesh) -> float:
    """Return the generalised winding number: near 1 inside `mesh` and near 0 outside, also for an open surface."""
    a, b, c = normalize_vectors(mesh.points - point)[mesh.faces].transpose(1, 0, 2)
    denominator = 1 + (a * b).sum(1) + (b * c).sum(1) + (c * a).sum(1)
    return float(np.arctan2((a * np.cross(b, c)).sum(1), denominator).sum() / (2 * np.pi))


def build_transform(rotation: Rotation, pivot: Array, translation: Array) -> Array:
    """Return the 4 x 4 matrix that rotates about `pivot` and then translates."""
    matrix = np.eye(4)
    matrix[:3, :3] = rotation.as_matrix()
    matrix[:3, 3] = pivot + translation - rotation.apply(pivot)
    return matrix


def align_points(source: Array, target: Array) -> Array:
    """Return the least-squares rigid transform (4, 4) between corresponding points (n, 3)."""
    rotation = Rotation.align_vectors(target - target.mean(0), source - source.mean(0))[0]
    return build_transform(rotation, source.mean(0), target.mean(0) - source.mean(0))
