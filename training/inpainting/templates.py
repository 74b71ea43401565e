"""The template mesh of each tooth type and root count: a sculpted tooth, moved to the mean of real teeth."""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

from orthoteeth.anatomy.numbering import get_tooth_type
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, invert_pose, transform_points
from orthoteeth.inpainting import surfaces
from orthoteeth.inpainting.shape_space import CROWN_MM, ROOT_COUNTS, SHAPE_CLASSES
from training.inpainting import registration

_MODEL_TEETH = (*range(11, 19), *range(31, 39))  # by tooth type
_THIRD_MOLARS = (7, 15)
_MIN_TEETH, _MAX_TEETH = 3, 20  # that a template is averaged over


def build_templates(sculpted: Mapping[int, Mesh], teeth: Sequence[tuple[int, Mesh, Array]]) -> registration.Templates:
    """Build the templates from a sculpted dentition, and from real teeth as (FDI number, mesh, upright frame)."""
    templates: dict[tuple[int, int], Mesh] = {}
    for tooth_type, count in SHAPE_CLASSES:
        fdi, max_count = _MODEL_TEETH[tooth_type], max(ROOT_COUNTS[tooth_type])
        if tooth_type in _THIRD_MOLARS or count > ROOT_COUNTS[tooth_type][0]:
            template = templates[tooth_type - 1, count]
        elif count == ROOT_COUNTS[tooth_type][0]:
            upright = sculpted[fdi].moved(invert_pose(registration.compute_upright_frame(fdi, sculpted[fdi])))
            template = _extract_template_mesh(*_compute_distance_grid(upright, 0.3), 0.3)
        else:
            template = _fuse_roots(templates[tooth_type, max_count], count)
        candidates = (
            (number, mesh.moved(invert_pose(frame)), frame)
            for number, mesh, frame in teeth
            if get_tooth_type(number) == tooth_type
        )
        matches = (tooth for tooth in candidates if registration.count_roots(*tooth[:2]) == count)
        shapes = []
        for number, upright, frame in islice(matches, _MAX_TEETH):
            points = transform_points(frame, registration.register_template(template, upright))
            shapes.append(registration.align_to_template(points, number, template))
        is_averaged = len(shapes) >= _MIN_TEETH
        templates[tooth_type, count] = Mesh(np.mean(shapes, axis=0), template.faces) if is_averaged else template
    return templates


def _compute_distance_grid(mesh: Mesh, voxel_mm: float) -> tuple[Array, Array]:
    """Return slightly blurred signed distances around a closed mesh, and the grid's origin."""
    nodes, cloud = surfaces.build_grid(mesh.points, voxel_mm, 1.2), PointCloud.from_mesh(mesh, 0.25).downsample(0.35)
    distances = surfaces.compute_signed_distances(nodes.reshape(-1, 3), cloud.points, cloud.normals)
    return ndimage.gaussian_filter(np.clip(distances.reshape(nodes.shape[:3]), -1, 1), 0.6), nodes[0, 0, 0]


def _extract_template_mesh(distances: Array, origin: Array, voxel_mm: float) -> Mesh:
    """Return the zero level set of a fine grid as a uniform mesh with a template's vertex count."""
    fine = surfaces.smooth_mesh(surfaces.extract_isosurface(distances, origin, voxel_mm), 3)
    spacing, tree = np.sqrt(1.5 * fine.areas.sum() / registration.VERTEX_COUNT), KDTree(fine.points)
    nodes = surfaces.build_grid(fine.points, spacing, 1.0)
    dilated = surfaces.compute_signed_distances(nodes.reshape(-1, 3), fine.points, fine.vertex_normals, tree) - 0.1
    mesh = surfaces.extract_isosurface(dilated.reshape(nodes.shape[:3]), nodes[0, 0, 0], spacing)
    averaging = surfaces.build_averaging_matrix(mesh)
    for _ in range(12):
        points = mesh.points + 0.3 * (averaging @ mesh.points - mesh.points)
        for _ in range(2):
            heights = surfaces.compute_signed_distances(points, fine.points, fine.vertex_normals, tree)
            points = points - heights[:, None] * mesh.vertex_normals
        mesh = Mesh(points, mesh.faces)
    return mesh


def _fuse_roots(template: Mesh, root_count: int) -> Mesh:
    """Converge the roots and replace them by their convex hull. For two roots, the palatal one stays separate."""
    points, voxel_mm = template.points.copy(), 0.35
    fractions = np.maximum(points[:, 2].max() - CROWN_MM - points[:, 2], 0)
    fractions /= fractions.max()
    apices = points[fractions > 0.7]
    centre = (apices.min(0) + apices.max(0)) / 2
    points += 0.65 * fractions[:, None] ** 1.6 * np.array([1, root_count == 1, 0]) * (centre - points)
    is_fused = (fractions > 0.05) & ((root_count == 1) | (points[:, 1] > centre[1] + 0.5))
    distances, origin = _compute_distance_grid(Mesh(points, template.faces), voxel_mm)
    planes, nodes = ConvexHull(points[is_fused]).equations, surfaces.build_grid(points, voxel_mm, 1.2)
    to_hull = np.array([(layer @ planes[:, :3].T + planes[:, 3]).max(-1) for layer in nodes])
    union = np.minimum(distances, np.clip(to_hull + 0.1, -1, 1))
    return _extract_template_mesh(ndimage.gaussian_filter(union, 1.2), origin, voxel_mm)
