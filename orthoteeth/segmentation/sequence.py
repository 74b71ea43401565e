"""Numbers the teeth of one jaw in their order by dynamic programming, so that no number is assigned twice."""

from typing import NamedTuple

import numpy as np

from orthoteeth.geometry.rigid import Array

_SLOT_COUNT = 16
_ORDER_CONSTRAINT = np.where(np.arange(_SLOT_COUNT)[:, None] < np.arange(_SLOT_COUNT), 0, -np.inf)


class NumberedRow(NamedTuple):
    """The best numbering of a row of teeth."""

    slots: Array  # each tooth's index in `numbering.ROWS[jaw]`, or -1 if it was dropped
    margins: Array  # the decrease of `total` if that tooth had any other number
    total: float


def number_row(scores: Array, drop: Array | float = -30.0, steps: Array | float = 0.0) -> NumberedRow:
    """Find the ascending slots with the highest total log-probability, for n teeth in order along the arch.

    Args:
        scores: (n, 16) log-probabilities of each tooth having each slot.
        drop: (n,) log-probabilities of each candidate being no tooth.
        steps: Broadcastable to (n, n, 16, 16). `steps[i, j, a, b]` is added if tooth j in slot b is the next tooth
            after tooth i in slot a.
    """
    count = len(scores)
    drops = np.broadcast_to(drop, count)
    gains = scores - drops[:, None]
    transitions = np.broadcast_to(steps + _ORDER_CONSTRAINT, (count, count, _SLOT_COUNT, _SLOT_COUNT))
    before, after = np.zeros((2, count, _SLOT_COUNT))  # the highest gains of the teeth on either side
    for index in range(1, count):
        before[index] = ((before + gains)[:index, :, None] + transitions[:index, index]).max((0, 1), initial=0)
    for index in range(count - 2, -1, -1):
        after[index] = ((after + gains)[index + 1 :, None] + transitions[index, index + 1 :]).max((0, 2), initial=0)
    slots, candidates = np.full(count, -1), before + gains
    while candidates.max(initial=0) > 0:
        index, slot = divmod(int(candidates.argmax()), _SLOT_COUNT)
        slots[index] = slot
        candidates = (before + gains)[:index] + transitions[:index, index, :, slot]
    totals = before + gains + after
    best = totals.max(initial=0)
    alternatives = np.where(np.arange(_SLOT_COUNT) == slots[:, None], -np.inf, totals).max(1)
    return NumberedRow(slots, best - alternatives, float(best + drops.sum()))
