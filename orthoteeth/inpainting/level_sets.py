"""Meshing of the zero level set of a tooth's signed distance field, with few evaluations of the field."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from torch.nn.functional import interpolate

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.surfaces import build_averaging_matrix, build_grid, extract_isosurface, smooth_mesh
from orthoteeth.networks.tensors import to_array, to_tensor

type Field = Callable[[Array], Array]  # from (n, 3) points to (n,) signed distances, in mm

_PROBE_MM = 0.2  # on each side of a projected vertex
_MIN_SLOPE = 0.3  # of the field along a projected vertex's normal
_COARSE_MM = 1.4
_MAX_SLIT_MM = 1.5
_PROJECTION_RADIUS_MM = 2.5  # of a cylinder; an isosurface's vertices with more curvature are projected


def project_mesh(evaluate_field: Field, mesh: Mesh) -> Mesh | None:
    """Move the vertices of a closed mesh along their normals onto the zero level set.

    Returns:
        None unless the level set crosses every normal outward and close to its vertex, and every face keeps its
        orientation. A mesh that folds or intersects itself fails these tests.
    """
    normals = mesh.vertex_normals
    inner, outer = evaluate_field(
        np.vstack([mesh.points + step * normals for step in (-_PROBE_MM, _PROBE_MM)])
    ).reshape(2, -1)
    slopes = (outer - inner) / (2 * _PROBE_MM)
    if slopes.min() < _MIN_SLOPE or (np.abs(inner + outer) > 4 * _PROBE_MM * slopes).any():
        return None
    projected = Mesh(mesh.points - ((inner + outer) / (2 * slopes))[:, None] * normals, mesh.faces)
    return projected if np.vecdot(projected.area_vectors, normals.take(mesh.faces.T, 0)).min() > 0 else None


def extract_level_set(evaluate_field: Field, points: Array, voxel_mm: float, margin_mm: float) -> Mesh:
    """Mesh the zero level set on a grid, within `margin_mm` of the bounding box of `points`."""
    ratio = max(1, round(_COARSE_MM / voxel_mm))
    nodes = build_grid(points, ratio * voxel_mm, margin_mm)
    field = _sample_field(evaluate_field, nodes, ratio, voxel_mm)
    # Touching roots can enclose a tunnel. Slits of increasing width are closed until the genus is zero.
    for width in range(1, round(_MAX_SLIT_MM / voxel_mm) + 2):
        mesh = extract_isosurface(ndimage.grey_opening(field, width) if width > 1 else field, nodes[0, 0, 0], voxel_mm)
        if len(mesh.points) - len(mesh.faces) // 2 == 2:
            break
    return _refine_surface(evaluate_field, mesh, voxel_mm)


def _refine_surface(evaluate_field: Field, mesh: Mesh, voxel_mm: float) -> Mesh:
    """Smooth an isosurface, and project its apices and ridges, which the grid shrinks, onto the zero level set."""
    averaging = build_averaging_matrix(mesh)
    mesh = smooth_mesh(mesh, 2, averaging)
    points, normals = mesh.points.copy(), mesh.vertex_normals
    convexity = np.vecdot(points - averaging @ points, normals) / voxel_mm**2
    weights = np.clip(_PROJECTION_RADIUS_MM * convexity * 4 - 1, 0, 1)
    indices = np.flatnonzero(weights)
    offsets = weights[indices] * evaluate_field(points[indices]).clip(-voxel_mm / 2, voxel_mm / 2)
    points[indices] -= offsets[:, None] * normals[indices]
    return Mesh(points, mesh.faces)


def _sample_field(evaluate_field: Field, nodes: Array, ratio: int, voxel_mm: float) -> Array:
    """Return a distance field on the grid that divides each cell of the (x, y, z, 3) `nodes` by `ratio`.

    It is exact at both ends of every edge that the zero level set crosses, and interpolated elsewhere.
    """
    coarse = evaluate_field(nodes.reshape(-1, 3)).reshape(nodes.shape[:3])
    size = [ratio * (count - 1) + 1 for count in nodes.shape[:3]]
    field = to_array(interpolate(to_tensor(coarse)[None, None], size, mode="trilinear", align_corners=True)[0, 0])
    is_interpolated = np.ones(size, bool)
    is_interpolated[::ratio, ::ratio, ::ratio] = False
    # Interpolation overestimates the distance to a convex surface, so the band extends further outward.
    pending = (field > -0.4 * voxel_mm) & (field < 0.6 * voxel_mm + 0.2) & is_interpolated
    while len(indices := np.flatnonzero(pending)):
        field.flat[indices] = evaluate_field(nodes[0, 0, 0] + voxel_mm * np.stack(np.unravel_index(indices, size), 1))
        is_interpolated &= ~pending
        # A thin apex can pass between coarse nodes, so the evaluated region grows along the surface.
        pending = _find_crossings(field < 0) & is_interpolated
    return field


def _find_crossings(is_inside: Array) -> Array:
    """Return the mask of the grid nodes that differ in `is_inside` from one of their six neighbours."""
    mask = np.zeros_like(is_inside)
    for axis in range(3):
        values, view = is_inside.swapaxes(0, axis), mask.swapaxes(0, axis)
        differs = values[1:] != values[:-1]
        view[1:] |= differs
        view[:-1] |= differs
    return mask
