"""Poisson surface reconstruction on a regular grid: an implicit surface through oriented points, with holes spanned."""

from functools import reduce
from itertools import product

import numpy as np
from scipy import fft, ndimage, sparse

from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.rigid import Array

_LEVEL_RANGE_MM = 0.5  # decay length of the kernel that extends the iso-level away from the points
_CORRECTION_COUNT = 2


def reconstruct_field(cloud: PointCloud, voxel: float, margin: float) -> tuple[Array, Array]:
    """Compute a scalar field whose zero level passes through the points of `cloud`.

    Args:
        cloud: Outward-oriented samples, no further apart than `voxel`.
        voxel: Grid spacing in mm.
        margin: Minimum distance in mm from the points to the grid's walls.

    Returns:
        The field, indexed (x, y, z), negative inside and roughly in mm near the surface; and the position of its
        first node.
    """
    origin = cloud.points.min(0) - margin
    shape = tuple(fft.next_fast_len(int(size) + 2, True) for size in (cloud.points.max(0) + margin - origin) / voxel)
    sampling = _build_trilinear_matrix((cloud.points - origin) / voxel, shape)
    weights = (cloud.areas / voxel**2).astype(np.float32)

    def splat_values(values: Array | float) -> Array:
        return (sampling.T @ (weights * values).astype(np.float32)).reshape(shape)

    # The discrete cosine transform diagonalises the Laplacian with Neumann boundaries.
    eigenvalues = reduce(np.add.outer, [2 - 2 * np.cos(np.pi * np.arange(n, dtype=np.float32) / n) for n in shape])
    divergence = sum(np.gradient(splat_values(cloud.normals[:, axis]), axis=axis) for axis in range(3))
    field = fft.idctn(-fft.dctn(divergence) / eigenvalues.clip(1e-6))

    # Around an open surface the level varies, so subtract its local mean: at a long range, then at a short one.
    kernel = (1 + eigenvalues * (_LEVEL_RANGE_MM / voxel) ** 2) ** -2 + 0.01 / (1 + eigenvalues * (4 / voxel) ** 2) ** 2
    density = splat_values(1.0)
    level, total = (fft.idctn(fft.dctn(grid) * kernel) for grid in (splat_values(sampling @ field.ravel()), density))
    field -= level / total.clip(1e-9)
    density = ndimage.gaussian_filter(density, 0.6, radius=2) + 0.03
    for _ in range(_CORRECTION_COUNT):
        field -= ndimage.gaussian_filter(splat_values(sampling @ field.ravel()), 0.6, radius=2) / density
    return 2 * voxel * field, origin


def _build_trilinear_matrix(positions: Array, shape: tuple[int, ...]) -> sparse.csr_array:
    """Build the (points, nodes) matrix that interpolates a flattened grid at `positions` (n, 3), in voxels."""
    corners = np.array(list(product((0, 1), repeat=3)))
    cells = positions.astype(int)
    fractions = (positions - cells).astype(np.float32)[:, None]
    weights = np.where(corners, fractions, 1 - fractions).prod(2)
    strides = [shape[1] * shape[2], shape[2], 1]
    nodes = (cells @ strides)[:, None] + corners @ strides
    row_starts = 8 * np.arange(len(positions) + 1)
    return sparse.csr_array((weights.ravel(), nodes.ravel(), row_starts), shape=(len(positions), np.prod(shape)))
