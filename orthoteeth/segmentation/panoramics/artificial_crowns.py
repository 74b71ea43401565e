"""Recognises an outline that ends at an artificial crown instead of including it, and so would shorten the root."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from orthoteeth.anatomy.numbering import get_jaw
from orthoteeth.geometry.rigid import Array
from orthoteeth.segmentation.panoramics.detection import ToothDetection
from orthoteeth.segmentation.panoramics.preprocessing import Grid, resample_map

_DISTANCES = np.arange(2, 6)  # network pixels beyond the occlusal end, or about 1 to 2 mm
_MIN_CONTRAST = 0.35  # of a restoration, as a fraction of the range from the tooth's median intensity to white


def omits_artificial_crown(image: Array, fdi: int, tooth: ToothDetection, others: Iterable[ToothDetection]) -> bool:
    """Return whether most pixels just beyond the occlusal end of `tooth` are radiopaque and in none of `others`.

    Args:
        image: Intensities from 0 to 1, in the coordinates of the detections.
    """
    order = slice(None, None, 1 if get_jaw(fdi) == "upper" else -1)  # from the apex to the crown
    mask, grid = tooth.mask[order] > 0.5, Grid(tooth.grid.xs, tooth.grid.ys[order])
    rows = np.flatnonzero(mask.any(1))
    columns = np.flatnonzero(mask[rows[2 * len(rows) // 3 :]].any(0))
    columns = columns[len(columns) // 5 : len(columns) - len(columns) // 5]
    end_rows = len(mask) - 1 - mask[::-1, columns].argmax(0)
    beyond = np.minimum(end_rows + _DISTANCES[:, None], len(mask) - 1), columns

    coordinates = np.meshgrid(grid.ys - 0.5, grid.xs - 0.5, indexing="ij")
    intensities = ndimage.map_coordinates(image, coordinates, order=1)
    median = np.median(intensities[mask])
    is_restoration = intensities[beyond] > median + _MIN_CONTRAST * (1 - median)
    for other in others:
        if is_restoration.mean() <= 0.5:
            break
        is_restoration &= resample_map(other.mask, other.grid, grid)[beyond] < 0.5
    return bool(is_restoration.mean() > 0.5)
