"""Displacement fields on a tooth mesh, as arrays of shape (fields, vertices, 3), and their linear algebra."""

import numpy as np
from scipy.linalg import eigh
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.shape_space import CROWN_MM
from orthoteeth.inpainting.surfaces import compute_vertex_areas

SIZE_COUNT = 5
_BEND_MM, _BUMP_MM, _CROWN_BUMP_MM = 0.2, 0.06, 0.15  # SDs of the smooth fields


def compute_root_fraction(mesh: Mesh) -> Array:
    """Return 0 on the crown, increasing to 1 at the apex."""
    depths = np.maximum(mesh.points[:, 2].max() - CROWN_MM - mesh.points[:, 2], 0)
    return depths / depths.max()


def build_size_fields(mesh: Mesh) -> Array:
    """Return the fields of root length, crown height, width, thickness, and the dilation that a threshold causes."""
    x, y, z = mesh.points.T
    axes, horizontal, fractions = np.eye(3), np.c_[x, y, 0 * z], compute_root_fraction(mesh)
    tilt = horizontal[fractions > 0.8].mean(0) - horizontal[(fractions > 0) & (fractions < 0.2)].mean(0)
    stretch = np.clip((fractions - 0.2) / 0.8, 0, 1) ** 1.2  # zero wherever a scan can reach
    length = np.outer(stretch, tilt - axes[2] * (np.ptp(z) - CROWN_MM))
    height = np.outer(np.clip(z - z.max() + CROWN_MM, 0, None) - CROWN_MM / 2, axes[2])
    return np.array([length, height, horizontal * axes[0], horizontal * axes[1], mesh.vertex_normals])


def build_smooth_fields(mesh: Mesh) -> Array:
    """Return broad bends in each direction, bumps along the normal, and finer bumps on the crown."""
    coordinates = _compute_canonical_coordinates(mesh)[:, :3]

    def build_kernels(count: int, levels: Array, width: float) -> Array:
        side = np.linspace(-0.9, 0.9, count)
        centres = np.stack(np.meshgrid(side, side, levels), -1).reshape(-1, 3)
        values = np.exp(-cdist(centres, coordinates, "sqeuclidean") / width**2)
        return (values / np.linalg.norm(values, axis=0).clip(0.3))[..., None]

    amplitudes = (0.35 + compute_root_fraction(mesh))[:, None]
    bends = build_kernels(2, np.linspace(0, 4, 5), 1.3) * amplitudes * np.eye(3)[:, None, None]
    bumps = build_kernels(3, np.linspace(0, 4, 7), 0.8) * mesh.vertex_normals
    crown_bumps = build_kernels(5, np.linspace(0, 1, 3), 0.45) * mesh.vertex_normals
    return np.concatenate([*(_BEND_MM * bends), _BUMP_MM * bumps, _CROWN_BUMP_MM * crown_bumps])


def transfer_fields(fields: Array, source: Mesh, target: Mesh) -> Array:
    """Interpolate fields from one tooth's mesh to another's, in canonical coordinates."""
    tree = KDTree(_compute_canonical_coordinates(source))
    distances, nearest = tree.query(_compute_canonical_coordinates(target), 5, eps=0.3)
    weights = 1 / (distances + 0.03) ** 2
    return np.einsum("fvnx,vn->fvx", fields[:, nearest], (weights / weights.sum(1, keepdims=True)).astype(np.float32))


def flatten_fields(mesh: Mesh, fields: Array) -> Array:
    """Return a row for each field, whose norm measures the change of the surface. Tangential motion counts little."""
    normals = mesh.vertex_normals
    weights = np.sqrt(compute_vertex_areas(mesh) * np.where(compute_root_fraction(mesh) > 0, 1, 2))[:, None]
    normal_parts = np.einsum("fvx,vx->fv", fields, normals)[..., None] * normals
    return ((0.2 * fields + normal_parts) * weights).reshape(len(fields), -1)


def project_fields(mesh: Mesh, fields: Array, basis: Array) -> Array:
    """Return the (fields, basis fields) least-squares coefficients."""
    rows = flatten_fields(mesh, basis)
    return np.linalg.solve(rows @ rows.T, rows @ flatten_fields(mesh, fields).T).T


def decompose_fields(mesh: Mesh, fields: Array) -> tuple[Array, Array]:
    """Return the coefficients of the size fields, and the residuals that neither they nor a rigid motion explain."""
    basis = np.concatenate([build_size_fields(mesh), _build_rigid_fields(mesh)])
    coefficients = project_fields(mesh, fields, basis)
    return coefficients[:, :SIZE_COUNT], fields - np.tensordot(coefficients, basis, 1)


def compute_principal_fields(mesh: Mesh, fields: Array, count: int) -> tuple[Array, Array]:
    """Return the leading principal components of `fields` without rigid motion, and their loadings on `fields`."""
    rigid = _build_rigid_fields(mesh)
    fields = fields - np.tensordot(project_fields(mesh, fields, rigid), rigid, 1)
    rows = flatten_fields(mesh, fields).astype(np.float32)
    loadings = eigh(rows @ rows.T, subset_by_index=(max(len(fields) - count, 0), len(fields) - 1))[1].T[::-1]
    return np.tensordot(loadings, fields, 1), loadings


def _build_rigid_fields(mesh: Mesh) -> Array:
    translations = np.broadcast_to(np.eye(3)[:, None], (3, *mesh.points.shape))
    return np.concatenate([translations, np.cross(translations, mesh.points)])


def _compute_canonical_coordinates(mesh: Mesh) -> Array:
    """Return a position that means the same on every tooth (z from 0 to 4, about 2 wide), and a scaled normal."""
    depths = mesh.points[:, 2].max() - mesh.points[:, 2]
    levels = 1.3 * np.minimum(depths / CROWN_MM, 1) + 2.7 * compute_root_fraction(mesh)
    slope, intercept = np.polyfit(levels, mesh.points[:, :2], 1)
    horizontal = mesh.points[:, :2] - intercept - np.outer(levels, slope)
    return np.c_[horizontal / (1.7 * horizontal.std(0)), levels, 0.25 * mesh.vertex_normals]
