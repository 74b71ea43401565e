"""Checks and measurements of panoramic outlines that need no fit."""

from collections.abc import Collection, Mapping

import numpy as np
from scipy.spatial import ConvexHull

from orthoteeth.anatomy.numbering import ROWS, get_contralateral, get_jaw, get_tooth_position, select_row
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message

_MIN_FURCATION_FRACTION = 0.1  # depth of the concavity between two roots, as a fraction of the tooth's length


def check_outlines(outlines: Mapping[int, Array], teeth: Collection[int]) -> None:
    """Validate (n, 2) polygons in pixels against the FDI numbers `teeth` of the scan.

    Raises:
        InputError: If a polygon is degenerate, or the outlines are mirrored, upside down or all of other teeth.
    """
    for fdi, polygon in outlines.items():
        is_valid = polygon.ndim == 2 and polygon.shape[1] == 2 and len(polygon) > 2 and np.isfinite(polygon).all()
        if not is_valid or np.linalg.matrix_rank(polygon - polygon[0]) < 2:
            raise InputError(f"The outline of {fdi} is not a polygon. Draw it again, around the whole tooth.")
    if not outlines.keys() & set(teeth):
        raise InputError(Message("outlines_of_other_teeth", outlined=list(outlines), teeth=teeth))
    centres = {fdi: (polygon.min(0) + polygon.max(0)) / 2 for fdi, polygon in outlines.items()}
    steps = np.concatenate([np.diff([centres[fdi][0] for fdi in select_row(centres, jaw)]) for jaw in ROWS])
    if (steps < 0).sum() > 3 * (steps > 0).sum():
        raise InputError(Message("outlines_mirrored"))
    # If an image was flipped before it was numbered, only the side of the missing teeth shows it.
    outlined = {fdi for fdi in outlines if get_tooth_position(fdi) < 8}
    swapped = {fdi for fdi in outlined - set(teeth) if get_contralateral(fdi) in set(teeth) - outlined}
    if len(swapped) > 1 and all(get_contralateral(fdi) in teeth for fdi in outlined & set(teeth)):
        raise InputError(Message("outline_gaps_mirrored", outlined=swapped, scanned=[*map(get_contralateral, swapped)]))
    upper, lower = ([centres[fdi][1] for fdi in select_row(centres, jaw)] for jaw in ROWS)
    if upper and lower and np.median(upper) > np.median(lower):
        raise InputError(Message("outlines_upside_down"))


def count_outline_roots(fdi: int, polygon: Array) -> int | None:
    """Return 2 if a lower molar's outline has a furcation and 1 if not; None for teeth whose roots superimpose."""
    if get_jaw(fdi) == "upper" or get_tooth_position(fdi) < 6:
        return None
    # The image's aspect ratio is unknown, so the outline is scaled to a molar's proportions.
    points = (polygon - polygon.min(0)) / np.ptp(polygon, axis=0) * [0.6, 1]
    hull = np.sort(ConvexHull(points).vertices)
    for start, end in zip(hull, np.r_[hull[1:], hull[0] + len(points)], strict=True):
        concavity = points[np.arange(start, end + 1) % len(points)]
        dx, dy = concavity[-1] - concavity[0]
        depth = np.abs((concavity - concavity[0]) @ [dy, -dx]).max() / np.hypot(dx, dy)
        if min(concavity[0, 1], concavity[-1, 1]) > 0.6 and depth > _MIN_FURCATION_FRACTION:
            return 2
    return 1
