"""A plausible gum for crowns that were given without one."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

from orthoteeth.geometry.contours import clip_by_values
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array

_PIXEL_MM = 0.25
_MARGIN_MM = 7.0
_RIDGE_WIDTH_MM = 4.5  # between neighbouring teeth, and across a gap
_DEPTH_MM = 4.0  # below the lowest gum lines


def generate_gum(gum_lines: Sequence[Array]) -> Mesh:
    """Generate a ridge that follows `gum_lines` and falls away on both sides.

    Args:
        gum_lines: Points (n, 3) around each tooth, in the order of the arch, with z toward the bite.
    """
    points = np.vstack(gum_lines)
    origin = points[:, :2].min(0) - _MARGIN_MM
    shape = ((points[:, :2].max(0) + _MARGIN_MM - origin) / _PIXEL_MM).astype(int)
    outlines = [(line[:, 1::-1] - origin[::-1]) / _PIXEL_MM for line in gum_lines]
    footprint = Image.new("1", tuple(shape[::-1]))
    pen = ImageDraw.Draw(footprint)
    for outline in outlines:
        pen.polygon(outline[ConvexHull(outline).vertices].ravel().tolist(), fill=1)
    pen.line([tuple(outline.mean(0)) for outline in outlines], 1, int(_RIDGE_WIDTH_MM / _PIXEL_MM), "curve")
    distances = ndimage.distance_transform_edt(~np.array(footprint), _PIXEL_MM)

    # The scallops of the gum lines fade with the distance from them.
    nodes = origin + _PIXEL_MM * np.moveaxis(np.indices(tuple(shape)), 0, -1)
    nearest = KDTree(points[:, :2]).query(nodes, 4)[1]
    crest = points[nearest, 2].mean(-1)
    fade = np.exp(-((distances / 1.5) ** 2))
    crest = fade * ndimage.gaussian_filter(crest, 1.5) + (1 - fade) * ndimage.gaussian_filter(crest, 8)
    distances = fade * ndimage.gaussian_filter(distances, 1) + (1 - fade) * ndimage.gaussian_filter(distances, 4)
    heights = crest - 0.1 - 0.5 * distances - 0.6 * distances**2

    indices = np.arange(heights.size).reshape(shape)
    a, b, c, d = indices[:-1, :-1], indices[1:, :-1], indices[1:, 1:], indices[:-1, 1:]
    faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    terrain = Mesh(np.dstack([nodes, heights]).reshape(-1, 3), faces)
    return clip_by_values(terrain, heights.ravel() - np.quantile(points[:, 2], 0.02) + _DEPTH_MM)
