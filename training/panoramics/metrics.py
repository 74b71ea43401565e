"""Scores of numbered outlines against drawn ones."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.segmentation.panoramics.network import PanoramicNetwork
from orthoteeth.segmentation.panoramics.pipeline import outline_teeth
from orthoteeth.segmentation.result import SegmentedPanoramic

_RASTER_SIZE = 400  # pixels along each side of the box around two polygons


class OutlineScore(NamedTuple):
    """The scores of one drawn tooth."""

    dice: float  # with the outline of its own number, and 0 if it was missed or misnumbered
    height_ratio: float  # that outline's height over the drawn one's, or NaN


def _rasterize_pair(first: Array, second: Array) -> list[Array]:
    points = np.vstack([first, second])
    masks = []
    for polygon in (first, second):
        canvas = Image.new("1", (_RASTER_SIZE, _RASTER_SIZE))
        scaled = (polygon - points.min(0)) / np.ptp(points, axis=0) * _RASTER_SIZE
        ImageDraw.Draw(canvas).polygon(scaled.ravel().tolist(), 1)
        masks.append(np.asarray(canvas))
    return masks


def _are_boxes_disjoint(first: Array, second: Array) -> bool:
    return bool((first.min(0) >= second.max(0)).any() or (second.min(0) >= first.max(0)).any())


def compute_dice(first: Array, second: Array) -> float:
    """Return the Dice coefficient of two polygons."""
    if _are_boxes_disjoint(first, second):
        return 0.0
    masks = _rasterize_pair(first, second)
    return float(2 * np.count_nonzero(masks[0] & masks[1]) / np.count_nonzero(masks))


def compute_coverage(polygon: Array, cover: Array) -> float:
    """Return the fraction of `polygon` that lies in `cover`."""
    if _are_boxes_disjoint(polygon, cover):
        return 0.0
    masks = _rasterize_pair(polygon, cover)
    return float(np.count_nonzero(masks[0] & masks[1]) / np.count_nonzero(masks[0]))


def score_outlines(predicted: Mapping[int, Array], drawn: Mapping[int, Array]) -> dict[int, OutlineScore]:
    """Score each drawn tooth. It is rightly numbered if its own outline overlaps it best, with Dice of at least 0.5."""
    scores = dict.fromkeys(drawn, OutlineScore(0, np.nan))
    for fdi, polygon in drawn.items():
        overlaps = {other: compute_dice(outline, polygon) for other, outline in predicted.items()}
        if overlaps.get(fdi, 0) >= max([0.5, *overlaps.values()]):
            scores[fdi] = OutlineScore(overlaps[fdi], np.ptp(predicted[fdi][:, 1]) / np.ptp(polygon[:, 1]))
    return scores


def summarize_scores(scores: Sequence[OutlineScore]) -> dict[str, float]:
    """Pool over teeth. The height error is the mean absolute relative error of the rightly numbered teeth."""
    dice, height_ratios = np.transpose(scores)
    summary = {"Dice": float(dice.mean()), "rightly numbered": float((dice > 0).mean())}
    if dice.any():
        summary["height error"] = float(np.nanmean(np.abs(height_ratios - 1)))
    return summary


def predict_outlines(network: PanoramicNetwork, image: Array, scanned: Collection[int] = ()) -> SegmentedPanoramic:
    """Run `outline_teeth`. A refused image has no outlines."""
    try:
        return outline_teeth(network, image, scanned)
    except InputError:
        return SegmentedPanoramic({}, image.shape[1], image.shape[0], {})
