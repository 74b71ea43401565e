"""The seam that joins a root to its scanned crown at the gum line."""

import numpy as np

from orthoteeth.geometry.mesh import Mesh, merge_meshes, sum_by_group
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting import mesh_topology
from orthoteeth.inpainting.crown_scan import CrownScan
from orthoteeth.inpainting.deformation import DeformedTooth

_SEAM_MM = 0.3  # width of the seam
_HOLE_SPACING_MM = 0.35


def stitch_to_crown(tooth: DeformedTooth, crown: CrownScan) -> Mesh:
    """Replace the covered part of `tooth` by the scan.

    Returns:
        One closed surface, whose first vertices and faces are those of `crown.surface`.
    """
    uncovered = mesh_topology.select_largest_component(tooth.averaging, tooth.gum_distances > _SEAM_MM)
    covered = mesh_topology.select_largest_component(tooth.averaging, ~uncovered)
    root = mesh_topology.clip_mesh(tooth.mesh, ~covered, tooth.gum_distances - _SEAM_MM)
    crown_size = len(crown.surface.points)
    root_loop, *root_holes = (crown_size + loop for loop in mesh_topology.find_boundary_loops(root))
    mesh = merge_meshes([crown.surface, root])
    seam_faces = mesh_topology.stitch_loops(mesh.points, crown.boundary_loops[0], root_loop[::-1])
    mesh = Mesh(mesh.points, np.vstack([mesh.faces, seam_faces]))
    for loop in [*crown.boundary_loops[1:], *root_holes]:
        mesh = mesh_topology.fill_hole(mesh, loop, _HOLE_SPACING_MM)
    is_seam = np.zeros(len(mesh.points), bool)
    is_seam[root_loop] = is_seam[crown_size + len(root.points) :] = True
    return _smooth_seam(mesh, is_seam, crown.surface)


def _smooth_seam(mesh: Mesh, is_seam: Array, crown: Mesh) -> Mesh:
    """Smooth the vertices `is_seam`, and less so their neighbours. The vertices of `crown` stay fixed."""
    starts, ends = Mesh(mesh.points, mesh.faces[len(crown.faces) :]).edges.T
    degrees = np.bincount(starts, minlength=len(is_seam)).clip(1)
    weights = np.maximum(is_seam, np.bincount(starts, is_seam[ends], len(is_seam)) / degrees)
    weights[: len(crown.points)] = 0
    moving, is_used, points = np.flatnonzero(weights), weights[starts] > 0, mesh.points.copy()
    rows, ends = np.searchsorted(moving, starts[is_used]), ends[is_used]
    for _ in range(4):
        means = sum_by_group(rows, points.take(ends, 0), len(moving)) / degrees[moving, None]
        points[moving] += 0.4 * weights[moving, None] * (means - points[moving])
    return Mesh(points, mesh.faces)
