"""Pontics that fill the gaps of extracted and missing teeth in a printed model."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from orthoteeth.anatomy.numbering import ROWS, Jaw, get_contralateral, select_row
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, normalize_vectors
from orthoteeth.treatment.crowns import ClosedCrown

_CLEARANCE_MM = 0.5  # to each neighbour, and below the neighbours' biting surfaces
_MIN_GAP_MM = 0.7
_MIN_FREE_GAP_MM = 3.5  # a narrower pontic would break off, so it is fused to its neighbours as a block-out
_BLOCK_OUT_DROP_MM = 2.0


def build_pontics(
    teeth: Mapping[int, ClosedCrown], originals: Mapping[int, ClosedCrown], jaw: Jaw
) -> dict[int, ClosedCrown]:
    """Fill each gap between the `teeth` of a stage, by FDI number, with pontics that are narrowed to fit it.

    A pontic has the shape of the extracted tooth in `originals`, or else of the contralateral tooth or a neighbour.
    """
    pontics = {}
    for first, last in pairwise(select_row(teeth, jaw)):
        missing = ROWS[jaw][ROWS[jaw].index(first) + 1 : ROWS[jaw].index(last)]
        if not missing:
            continue
        frame, gap = _measure_gap(teeth[first], teeth[last])
        if gap < _MIN_GAP_MM:
            continue
        is_free = gap > _MIN_FREE_GAP_MM
        width = gap - 2 * _CLEARANCE_MM if is_free else gap + 2 * _CLEARANCE_MM
        drop = _CLEARANCE_MM if is_free else _BLOCK_OUT_DROP_MM
        missing = missing[: max(1, round(width / 6))]
        pitch = (width + _CLEARANCE_MM) / len(missing)
        for index, fdi in enumerate(missing):
            source = next(f for f in (fdi, get_contralateral(fdi), first) if f in originals)
            pontic = originals[source].moved(invert_pose(originals[source].frame))
            low, high = pontic.mesh.points.min(0), pontic.mesh.points.max(0)
            scale = min((pitch - _CLEARANCE_MM) / (high[0] - low[0]), 1.2)
            thickness = min(0.5 + 0.6 * scale, 1)  # at full thickness, a narrow pontic is a sharp blade
            if source == get_contralateral(fdi):
                scale = -scale
            offset = pitch * (index - (len(missing) - 1) / 2) - scale * (low[0] + high[0]) / 2
            pontics[fdi] = pontic.moved(frame @ make_pose(np.diag([scale, thickness, 1]), [offset, 0, -high[2] - drop]))
    return pontics


def _measure_gap(first: ClosedCrown, last: ClosedCrown) -> tuple[Array, float]:
    """Return a crown frame at the top of the gap between two teeth, and the gap's width in mm."""
    along = normalize_vectors(last.frame[:3, 3] - first.frame[:3, 3])
    along *= np.sign(along @ (first.frame[:3, 0] + last.frame[:3, 0])) or 1
    buccal = normalize_vectors(np.cross(first.frame[:3, 2] + last.frame[:3, 2], along))
    rotation = np.c_[along, buccal, np.cross(along, buccal)]
    left, right = sorted((tooth.mesh.points @ rotation for tooth in (first, last)), key=lambda p: p[:, 0].mean())
    start, end = left[:, 0].max(), right[:, 0].min()
    centre = (first.frame[:3, 3] + last.frame[:3, 3]) / 2
    top = (left[:, 2].max() + right[:, 2].max()) / 2
    origin = rotation @ [(start + end) / 2, centre @ buccal, top]
    return make_pose(rotation, origin), end - start
