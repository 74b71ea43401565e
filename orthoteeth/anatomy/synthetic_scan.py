"""Sets open crowns in a synthetic gum, as one unlabelled mesh like a scanner's."""

import numpy as np
from scipy.spatial import Delaunay, KDTree

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.jaw_frame import estimate_jaw_frame
from orthoteeth.anatomy.numbering import Jaw, select_row
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.repair import weld_vertices
from orthoteeth.geometry.rigid import invert_pose, transform_points

_SPACING_MM = 0.4
_WIDTH_MM = 4.0


def build_synthetic_scan(dentition: Dentition, jaw: Jaw) -> Mesh:
    """Return the faces of the jaw's crowns, from the patient's right to the left, followed by those of the gum."""
    crowns = {fdi: dentition.teeth[fdi].mesh for fdi in select_row(dentition.teeth, jaw)}
    frame = estimate_jaw_frame(crowns) @ np.diag([-1.0, 1, -1, 1] if jaw == "upper" else np.ones(4))
    rims = [mesh.points[np.unique(mesh.boundary)] for mesh in crowns.values()]
    owners = np.repeat(np.arange(len(rims)), list(map(len, rims)))
    rim_xy, rim_z = np.hsplit(transform_points(invert_pose(frame), np.vstack(rims)), [2])
    tree, triangulation = KDTree(rim_xy), Delaunay(rim_xy)
    axes = map(np.arange, rim_xy.min(0) - _WIDTH_MM, rim_xy.max(0) + _WIDTH_MM, [_SPACING_MM] * 2)
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    offsets, triangles = tree.query(grid)[0], triangulation.find_simplex(grid)
    is_outside_crowns = (triangles < 0) | (np.ptp(owners[triangulation.simplices[triangles]], axis=1) > 0)
    grid = grid[is_outside_crowns & (offsets > _SPACING_MM / 2) & (offsets < _WIDTH_MM)]

    # The gum has a rounded margin that follows the crowns' rims, and then falls away.
    distances, nearest = tree.query(grid, 120)
    weights = np.exp(-(distances - distances[:, :1]) / (0.05 + 0.3 * distances[:, :1]) - rim_z[nearest, 0] / 2)
    heights = np.average(rim_z[nearest, 0], 1, weights) - 0.5 * distances[:, 0] - 0.35 * distances[:, 0] ** 2
    points_xy, owners = np.vstack([rim_xy, grid]), np.r_[owners, -1 - np.arange(len(grid))]
    faces = Delaunay(points_xy).simplices
    max_lengths = np.linalg.norm(points_xy[faces] - points_xy[np.roll(faces, 1, axis=1)], axis=2).max(1)
    faces = faces[(np.ptp(owners[faces], axis=1) > 0) & (max_lengths < 2)]
    gum = Mesh(np.vstack([*rims, transform_points(frame, np.c_[grid, heights])]), faces)
    return weld_vertices(merge_meshes([*crowns.values(), gum]))[0]
