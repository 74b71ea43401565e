"""Voxelisation of closed surfaces."""

import numpy as np

from orthoteeth.geometry.mesh import Mesh, sum_by_group
from orthoteeth.geometry.rasterization import rasterize_triangles
from orthoteeth.geometry.repair import weld_vertices
from orthoteeth.geometry.rigid import Array, make_pose

_RAY_OFFSET = 1e-7 * np.sqrt([[2], [3]])  # in voxels; keeps rays off the edges of a mesh that was made on the same grid


def voxelize_mesh(mesh: Mesh, ijk_to_lps: Array, shape: tuple[int, ...]) -> Array:
    """Return a mask of `shape`, indexed (k, j, i), of the voxels whose centres `mesh` encloses. Holes are capped.

    A voxel is inside if a ray along k crosses the surface an odd number of times before it.
    """
    mesh = mesh.moved(np.linalg.inv(ijk_to_lps))
    rays, depths, is_open = _cast_rays(mesh, shape)
    if is_open.any():
        rays, depths, _ = _cast_rays(_cap_holes(weld_vertices(mesh)[0]), shape)
    slices = np.ceil(depths).clip(0, shape[0]).astype(np.int64)
    mask = np.zeros((shape[0] + 1, len(is_open)), np.uint8)
    np.bitwise_xor.at(mask.reshape(-1), slices * len(is_open) + rays, np.uint8(1))
    for index in range(1, shape[0]):
        mask[index] ^= mask[index - 1]
    return mask[:-1].view(bool).reshape(shape)


def voxelize_in_box(mesh: Mesh, low: Array, high: Array, voxel: float) -> Array:
    """Return that mask, indexed (x, y, z), on an axis-aligned grid of `voxel` mm from `low` to `high`."""
    size = np.ceil((high - low) / voxel).astype(int) + 1
    return voxelize_mesh(mesh, make_pose(voxel * np.eye(3), low), tuple(size[::-1])).T


def _cast_rays(mesh: Mesh, shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """Return the ray and the depth of each crossing of `mesh`, and for each ray whether its crossing count is odd."""
    rays, vertices, weights = rasterize_triangles(mesh.points.T[:2] + _RAY_OFFSET, mesh.faces, shape[2], shape[1])
    depths = (weights * mesh.points[:, 2].take(vertices)).sum(0)
    return rays, depths, np.bincount(rays, minlength=shape[1] * shape[2]) % 2 == 1


def _cap_holes(mesh: Mesh) -> Mesh:
    """Close each loop of edges that belong to an odd number of faces with a fan around its mean."""
    keys, counts = np.unique(mesh.compute_edge_keys(), return_counts=True)
    starts, ends = np.divmod(keys[counts % 2 == 1], len(mesh.points))
    loops = np.unique(Mesh(mesh.points, np.c_[starts, ends, ends]).components, return_inverse=True)[1]
    centres = sum_by_group(loops, mesh.points[starts] + mesh.points[ends]) / (2 * np.bincount(loops)[:, None])
    return Mesh(
        np.vstack([mesh.points, centres]), np.vstack([mesh.faces, np.c_[starts, ends, len(mesh.points) + loops]])
    )
