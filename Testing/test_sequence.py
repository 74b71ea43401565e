"""Numbering a row of teeth in order."""

from itertools import combinations

import numpy as np
import pytest

from orthoteeth.segmentation.sequence import number_row


@pytest.mark.parametrize("seed", range(3))
def test_numbering_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    scores, drop, steps = rng.normal(-3, 2, (4, 16)), rng.normal(-1, 1, 4), -rng.random((4, 4, 16, 16))
    totals = {}
    for count in range(5):
        for kept in combinations(range(4), count):
            for slots in combinations(range(16), count):
                chosen = tuple(dict(zip(kept, slots, strict=True)).get(index, -1) for index in range(4))
                totals[chosen] = sum(
                    drop[index] if slot < 0 else scores[index, slot] for index, slot in enumerate(chosen)
                )
                totals[chosen] += steps[kept[:-1], kept[1:], slots[:-1], slots[1:]].sum()
    best, result = max(totals, key=totals.get), number_row(scores, drop, steps)
    assert tuple(result.slots) == best
    assert result.total == pytest.approx(totals[best])
    alternatives = [
        max(total for slots, total in totals.items() if slots[index] not in (-1, best[index])) for index in range(4)
    ]
    assert result.margins == pytest.approx(totals[best] - np.array(alternatives))


def test_teeth_past_the_sixteenth_are_dropped():
    slots = number_row(np.zeros((18, 16))).slots
    assert slots[slots >= 0].tolist() == list(range(16))
