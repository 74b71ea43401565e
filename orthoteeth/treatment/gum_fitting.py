"""Local corrections of a gum's surface: onto given points, and out of folds."""

from itertools import count

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.geometry.columns import compute_cross, compute_dot, compute_vertex_normals
from orthoteeth.geometry.mesh import Mesh, sum_by_group
from orthoteeth.geometry.rigid import Array

_SMOOTHING_ITERATIONS = 10
_MAX_UNFOLD_ITERATIONS = 130
_DAMPING_ITERATIONS = 6
_MAX_CORRECTION_MM = 2.5  # a point that is further from the surface belongs to another part of it


def fit_surface(mesh: Mesh, points: Array, targets: Array, sides: Array | int, passes: tuple[int, ...]) -> Array:
    """Move the vertices `points` smoothly along their normals, so that the surface passes through `targets` (n, 3).

    The boundary stays, and so does any vertex whose movement would flip a face.

    Args:
        mesh: The surface at rest, of which `points` is a deformation without folds.
        sides: For each target, 1 if it may stay above the surface, -1 if it may stay below, and otherwise 0.
        passes: The number of diffusion steps of each pass, from coarse to fine.
    """
    nearest = KDTree(points, balanced_tree=False, compact_nodes=False).query(targets)[1]
    normals = compute_vertex_normals(points.T[:, None].astype(np.float32, order="C"), mesh.faces)[:, 0].T[nearest]
    heights = np.vecdot(targets - points[nearest], normals)
    is_valid = np.abs(heights) < _MAX_CORRECTION_MM
    degrees = np.diff(mesh.adjacency.indptr)[:, None] + 1
    displacements = np.zeros_like(points)
    for step_count in passes:
        residuals = heights - np.vecdot(displacements[nearest], normals)
        weights = is_valid & (sides * residuals <= 0)
        sums = sum_by_group(nearest, np.c_[residuals[:, None] * normals, weights] * weights[:, None], len(points))
        for _ in range(step_count):
            sums = (mesh.adjacency @ sums + sums) / degrees
        displacements += sums[:, :3] / (sums[:, 3:] + 0.05 / step_count)
    displacements[mesh.boundary[:, 0]] = 0
    faces = np.arange(len(mesh.faces))
    for iteration in count():
        vertices = _find_flipped_faces(mesh, points + displacements, faces).ravel()
        if not displacements[vertices].any():
            break
        displacements[vertices] *= 0.6 if iteration < _DAMPING_ITERATIONS else 0
        faces = _find_adjacent_faces(mesh, vertices)
    return points + displacements


def remove_folds(mesh: Mesh, displacements: Array) -> Array:
    """Smooth `displacements` around the faces that they would flip, until none is flipped."""
    faces = np.arange(len(mesh.faces))
    for iteration in range(_MAX_UNFOLD_ITERATIONS):
        flipped = _find_flipped_faces(mesh, mesh.points + displacements, faces)
        if not len(flipped):
            break
        vertices = np.unique(flipped)
        if iteration < _SMOOTHING_ITERATIONS:
            for _ in range(1 + iteration):
                vertices = np.union1d(vertices, mesh.adjacency[vertices].indices)
            neighbours = mesh.adjacency[vertices]
            degrees = np.diff(neighbours.indptr)[:, None]
            for _ in range(6 + 6 * iteration):
                displacements[vertices] = neighbours @ displacements / degrees
        else:  # a sliver flips under the mildest strain, so it is only translated
            for corners in flipped:
                displacements[corners] = displacements[corners].mean(0)
        faces = _find_adjacent_faces(mesh, vertices)
    return displacements


def _find_flipped_faces(mesh: Mesh, points: Array, faces: Array) -> Array:
    """Return the corners (n, 3) of those `faces` of `mesh` that `points` turn over or nearly collapse."""
    corners = mesh.faces.take(faces, axis=0)
    a, b, c = (points.take(corner, axis=0).T for corner in corners.T)
    projections = compute_dot(compute_cross(b - a, c - a), mesh.area_vectors.take(faces, axis=0).T) / 2
    return corners[projections < 0.05 * mesh.areas[faces] ** 2]


def _find_adjacent_faces(mesh: Mesh, vertices: Array) -> Array:
    is_selected = np.zeros(len(mesh.points), bool)
    is_selected[vertices] = True
    return np.flatnonzero(np.logical_or.reduce(is_selected.take(mesh.faces.T)))
