"""Cropping, resampling and intensity normalisation of panoramics.

Coordinates are (x, y) from the image's corner, so the first pixel's centre is at (0.5, 0.5). A box is a (2, 2) array
of its minimum and maximum coordinates.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from orthoteeth.anatomy.numbering import get_tooth_position
from orthoteeth.geometry.rigid import Array

# A typical outline's width and height in network pixels, from the central incisor to the third molar.
_SIZES = np.array([(21, 52), (21, 52), (25, 62), (26, 57), (27, 56), (41, 55), (43, 51), (38, 40)], float)


class Grid(NamedTuple):
    """The evenly spaced image coordinates of a map's columns and rows."""

    xs: Array
    ys: Array


def compute_network_scale(outlines: Iterable[tuple[int, Array]]) -> Array:
    """Return the (x, y) network pixels to an image pixel that give these numbered outlines their typical size."""
    return np.median([_SIZES[get_tooth_position(fdi) - 1] / np.ptp(points, axis=0) for fdi, points in outlines], 0)


def find_content_box(image: Array) -> Array:
    """Return the box of the radiograph, without the plain margins and captions of a page or a viewer's window."""
    step = max(1, min(image.shape) // 300)
    is_textured = ndimage.morphological_gradient(image[::step, ::step], 3) > 0
    labels, count = ndimage.label(ndimage.uniform_filter(is_textured, 9, np.float32) > 0.7)
    if not count:
        return np.array([(0, 0), image.shape[::-1]], float)
    rows, columns = ndimage.find_objects(labels)[np.bincount(labels.ravel())[1:].argmax()]
    return np.minimum(step * np.array([(columns.start, rows.start), (columns.stop, rows.stop)]), image.shape[::-1])


def normalize_intensity(image: Array) -> Array:
    """Scale grey values to the range 0 to 1 by percentiles, which burnt-in letters and hot pixels do not affect."""
    step = max(1, min(image.shape) // 256)
    low, high = np.percentile(image[::step, ::step], (0.5, 99.5)).tolist()
    return ((image.astype(np.float32) - low) / (high - low or 1)).clip(0, 1)


def resize_image(image: Array, size: Array | tuple[int, int], box: Array | None = None) -> Array:
    """Resample `box`, or else the whole image, to `size` (width, height)."""
    bounds = None if box is None else tuple(box.ravel())
    return np.asarray(Image.fromarray(image).resize((size[0], size[1]), Image.Resampling.BICUBIC, bounds, 3))


def resample_map(values: Array, source: Grid, target: Grid, accumulate: bool = False) -> Array:
    """Interpolate `values` (..., rows, columns) bilinearly, fading to zero outside `source`.

    With `accumulate`, distribute each value to its nearest points of `target` instead, which preserves the sum.
    """
    matrices = []
    for old, new in zip(source, target, strict=True):
        spacing = new[1] - new[0] if accumulate else old[1] - old[0]
        matrices.append(np.maximum(1 - np.abs((new[:, None] - old) / spacing), 0).astype(np.float32))
    return matrices[1] @ values @ matrices[0].T
