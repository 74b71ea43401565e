"""Simplification of needlessly fine meshes by vertex clustering."""

import numpy as np

from orthoteeth.geometry.cloud import group_by_voxel
from orthoteeth.geometry.mesh import Mesh, sum_by_group


def simplify_mesh(mesh: Mesh, voxel: float) -> Mesh:
    """Replace the vertices in each cube of `voxel` mm with their mean, unless that would remove few of them.

    The result has no new boundary, but need not be a manifold.
    """
    if len(mesh.points) < 2 * mesh.areas.sum() / voxel**2:
        return mesh
    groups = group_by_voxel(mesh.points, voxel)
    a, b, c = (faces := groups.take(mesh.faces)).T
    points = sum_by_group(groups, mesh.points) / np.bincount(groups)[:, None]
    return Mesh(points, faces.compress((a != b) & (b != c) & (c != a), axis=0))
