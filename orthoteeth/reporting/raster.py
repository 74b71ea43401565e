"""A NumPy rasteriser for shaded views of meshes, which needs neither a display nor OpenGL."""

import numpy as np
from PIL import Image
from scipy import ndimage

from orthoteeth.geometry.columns import compute_dot, normalize_columns
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rasterization import rasterize_triangles
from orthoteeth.geometry.rigid import Array, normalize_vectors

_OVERSAMPLING = 2
_LIGHT = normalize_vectors(np.array([-0.3, 0.45, 1.0])).astype(np.float32)
_HALFWAY = normalize_vectors(_LIGHT + np.array([0, 0, 1], np.float32))  # between the light and the viewer


def render_mesh(mesh: Mesh, colours: Array, size: tuple[int, int], pixels_per_mm: float) -> Image.Image:
    """Render `mesh` along -z as an RGBA image of `size`, with x right, y up and the origin at the centre.

    `colours` is (vertices, 3), from 0 to 1. The background is transparent, and back faces are darker.
    """
    width, height = (side * _OVERSAMPLING for side in size)
    scale = pixels_per_mm * _OVERSAMPLING
    x, y, z = np.ascontiguousarray(mesh.points.T, np.float32)
    screen = np.array([width / 2 + scale * x, height / 2 - scale * y], np.float32)
    pixels, corners, weights = rasterize_triangles(screen, mesh.faces, width, height)
    heights = compute_dot(weights, z.take(corners))
    depth = np.full(width * height, -np.inf, np.float32)
    np.maximum.at(depth, pixels, heights)
    visible = np.flatnonzero(heights == depth.take(pixels))
    pixels, corners, weights = pixels.take(visible), corners.take(visible, axis=1), weights.take(visible, axis=1)
    attributes = np.vstack([mesh.vertex_normals.T, colours.T]).astype(np.float32, order="C")
    blended = np.array([compute_dot(weights, values.take(corners)) for values in attributes])
    normals = normalize_columns(blended[:3])
    shade = 0.42 + 0.6 * np.abs(_LIGHT @ normals)
    shade[normals[2] < -0.3] *= 0.6
    shade *= _compute_ambient_occlusion(depth.reshape(height, width), pixels, scale)
    gloss = 0.16 * (_HALFWAY @ normals).clip(0.5) ** 40
    channels = (255 * (blended[3:] * shade + gloss).clip(0, 1)).astype(np.uint32)
    image = np.zeros(width * height, "<u4")
    image[pixels] = channels[0] | channels[1] << 8 | channels[2] << 16 | np.uint32(255 << 24)
    return Image.fromarray(image.view(np.uint8).reshape(height, width, 4)).reduce(_OVERSAMPLING)


def _compute_ambient_occlusion(depth: Array, pixels: Array, pixels_per_mm: float) -> Array:
    """Compute a factor that darkens `pixels` below their surroundings, which brings out fissures and overlaps.

    The surroundings are averaged at the final resolution.
    """
    coarse = depth[::_OVERSAMPLING, ::_OVERSAMPLING]
    is_drawn, window = np.isfinite(coarse), int(2 * pixels_per_mm / _OVERSAMPLING) | 1
    sums, counts = (ndimage.uniform_filter(v, window, np.float32) for v in (np.where(is_drawn, coarse, 0), is_drawn))
    means = (sums / counts.clip(1e-6)).repeat(_OVERSAMPLING, 1).repeat(_OVERSAMPLING, 0)
    return 1 - 0.35 * np.tanh((means.take(pixels) - depth.take(pixels)).clip(0) / 1.2)
