"""Numbers a row of pieces by their shapes, their spacing and their positions on the arch."""

from typing import NamedTuple

import numpy as np

from orthoteeth.anatomy.dentition import QualityFlag
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_tooth_position, get_tooth_type
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message
from orthoteeth.segmentation.merged.profiles import ProfileCatalogue
from orthoteeth.segmentation.merged.rows import PieceRow
from orthoteeth.segmentation.sequence import number_row

MIN_TOOTH_LOG_LIKELIHOOD = -18.0
_MISFIT_LOG_LIKELIHOOD = -24.0
_DROP_LOG_LIKELIHOOD = -42.0
_MIN_MARGIN = 3.0
_MIN_RELIABLE_COUNT = 7
_SIZE_FACTORS = (0.86, 0.93, 1.0, 1.07, 1.14)
_ABSENCE_COSTS = (4.0, 3.0, 4.0, 2.0, 2.0, 2.5, 3.5, 0.0)  # log-odds against a missing tooth, by tooth position


class RowNumbering(NamedTuple):
    """FDI numbers by piece, quality flags by FDI number, and the numbering's total log-probability."""

    numbers: dict[int, int]
    quality_flags: dict[int, QualityFlag | None]
    total: float


def number_pieces(row: PieceRow, jaw: Jaw, catalogue: ProfileCatalogue) -> RowNumbering:
    """Number the row as teeth of `jaw`, with the overall tooth size that fits best."""
    sign = 1 if jaw == "lower" else -1  # so that the positions ascend from the patient's right
    ordered = sorted((sign * row.arch.project_point(own.centre)[0], piece) for piece, own in row.profiles.items())
    positions, pieces = zip(*ordered, strict=True)
    centres = np.array([row.profiles[piece].centre for piece in pieces])
    distances = np.linalg.norm(np.cross(centres[:, None] - centres, row.arch.occlusal), axis=-1)
    types = [get_tooth_type(fdi) for fdi in ROWS[jaw]]
    candidates = []
    for size in _SIZE_FACTORS:
        widths = size * np.array([catalogue.profiles[tooth_type].width for tooth_type in types])
        expected = np.cumsum(widths) - (widths + widths.sum()) / 2
        deviations = np.subtract.outer(positions, expected) / (4 + 0.15 * np.abs(expected))
        scores = np.array([catalogue.compute_log_likelihoods(row.profiles[piece], size)[types] for piece in pieces])
        transitions = _compute_transition_scores(distances, widths, jaw)
        slots, margins, total = number_row(scores - 0.7 * np.log1p(deviations**2), _DROP_LOG_LIKELIHOOD, transitions)
        kept = np.flatnonzero(slots >= 0)
        numbers = {pieces[index]: ROWS[jaw][slots[index]] for index in kept}
        flags = {numbers[pieces[i]]: _flag_piece(scores[i, slots[i]], margins[i], len(kept)) for i in kept}
        candidates.append(RowNumbering(numbers, flags, total - (np.log(size) / 0.07) ** 2 / 2))
    return max(candidates, key=lambda numbering: numbering.total)


def _flag_piece(log_likelihood: float, margin: float, tooth_count: int) -> QualityFlag | None:
    if log_likelihood < _MISFIT_LOG_LIKELIHOOD:
        return QualityFlag(Message("piece_misfit"), True)
    if log_likelihood < MIN_TOOTH_LOG_LIKELIHOOD:
        return QualityFlag(Message("piece_unusual"))
    if tooth_count < _MIN_RELIABLE_COUNT:
        return QualityFlag(Message("row_too_short"))
    return QualityFlag(Message("number_ambiguous")) if margin < _MIN_MARGIN else None


def _compute_transition_scores(distances: Array, widths: Array, jaw: Jaw) -> Array:
    """Return `number_row`'s `steps` for pieces at these distances. A missing tooth's space may be open or closed."""
    slot_values = np.array([widths, [_ABSENCE_COSTS[get_tooth_position(fdi) - 1] for fdi in ROWS[jaw]]])
    sums = np.cumsum(slot_values, axis=1)
    space, absence_cost = np.maximum((sums - slot_values)[:, None] - sums[:, :, None], 0)  # over the skipped slots
    gap = distances[:, :, None, None] - (widths[:, None] + widths) / 2
    excess = np.maximum(-gap, 0) / 2 + np.maximum(gap - space, 0) / 1.3
    return -absence_cost - 2 * np.log1p(excess**2) - np.minimum(np.maximum(space - gap, 0) ** 2 / 8, 2) * (space > 0)
