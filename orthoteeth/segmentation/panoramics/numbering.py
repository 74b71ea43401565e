"""Numbers the detected teeth in order along each jaw, with the scanned teeth as evidence."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from orthoteeth.anatomy.numbering import ROWS, get_tooth_position
from orthoteeth.geometry.rigid import Array
from orthoteeth.segmentation.panoramics.detection import ToothDetection
from orthoteeth.segmentation.sequence import number_row

_INVERSE_TEMPERATURE = 0.35  # the network's probabilities are overconfident
_NEUTRAL_CONFIDENCE = 0.28  # at which a centre is as likely a tooth as not
# These are log-odds. Tuples run from the central incisor to the third molar.
_SCANNED = 2.5
_UNSCANNED = (-5.0, -5.0, -2.5, -5.0, -3.5, -6.0, -1.5, 0.0)  # canines and the last teeth are often unerupted
_CLOSED_SPACE = (-3.5, -3.0, -3.5, -1.5, -1.5, -2.0, -3.0, 0.0)  # a number is skipped between teeth that touch
_OPEN_SPACE = -2.5  # a tooth's width lies between consecutive numbers
_CONTACT_PIXELS, _GAP_PIXELS = 8, 18  # network pixels between the masks' mean edges


class NumberedDetection(NamedTuple):
    detection: ToothDetection
    margin: float  # log-odds against the next best number


type NumberedTeeth = dict[int, NumberedDetection]


def number_detections(detections: Sequence[ToothDetection], scanned: Collection[int] = ()) -> NumberedTeeth:
    """Assign FDI numbers to `detections`, each number at most once. Detections that fit no row are dropped."""
    numbered = {}
    for jaw_index, numbers in enumerate(ROWS.values()):
        row = [tooth for tooth in detections if tooth.likeliest_fdi in numbers]
        if not row:
            continue
        row.sort(key=lambda tooth: tooth.centre[0])
        logits = _INVERSE_TEMPERATURE * np.array([tooth.log_probabilities for tooth in row])
        scores = np.hsplit(log_softmax(logits, axis=1), 2)[jaw_index]
        prior = _compute_scan_prior(numbers, scanned)
        # A scan is strong evidence against a number, and weaker evidence against there being a tooth.
        drop_scores = 6 * np.log(_NEUTRAL_CONFIDENCE / np.array([tooth.confidence for tooth in row])) - 1
        drop_scores += 0.7 * prior[scores.argmax(1)].clip(max=0)
        slots, margins, _ = number_row(scores + prior, drop_scores, _compute_transition_scores(row, numbers))
        for index in np.flatnonzero(slots >= 0):
            numbered[numbers[slots[index]]] = NumberedDetection(row[index], float(margins[index]))
    return dict(sorted(numbered.items()))


def _compute_scan_prior(numbers: Sequence[int], scanned: Collection[int]) -> Array:
    """Return the log-odds of each number in a row. A scan is no evidence about teeth beyond its ends."""
    is_scanned = np.array([fdi in scanned for fdi in numbers])
    is_covered = np.maximum.accumulate(is_scanned) & np.maximum.accumulate(is_scanned[::-1])[::-1]
    return np.where(is_scanned, _SCANNED, is_covered * [_UNSCANNED[get_tooth_position(fdi) - 1] for fdi in numbers])


def _compute_transition_scores(row: Sequence[ToothDetection], numbers: Sequence[int]) -> Array:
    """Return log-odds (teeth, teeth, 16, 16) that two teeth with two numbers are neighbours, given their gap."""
    centres = np.array([tooth.centre[0] for tooth in row]) / (row[0].grid.xs[1] - row[0].grid.xs[0])
    half_widths = np.array([tooth.mask.sum() / (tooth.mask.max(1) > 0.5).sum(initial=1) / 2 for tooth in row])
    gaps = ((centres - half_widths) - (centres + half_widths)[:, None])[:, :, None, None]
    closed = np.array([_CLOSED_SPACE[get_tooth_position(fdi) - 1] for fdi in numbers])
    skipped = np.minimum(np.cumsum(closed) - closed - np.cumsum(closed)[:, None], 0)
    spacing = (gaps - _GAP_PIXELS) / (_GAP_PIXELS - _CONTACT_PIXELS)
    return skipped * np.clip(-spacing, 0, 1) + _OPEN_SPACE * np.eye(len(numbers), k=1) * np.clip(spacing, 0, 1)
