"""Clinical sequencing: the interval of stages in which each tooth moves.

The order is a simple temporal network over each tooth's start and end. Constraints are added from the most to the least
important, and one that contradicts those before it is dropped.
"""

from itertools import pairwise, permutations

import numpy as np

from orthoteeth.geometry.rigid import Array

_MOLAR_TRAVEL_MM = 1.25  # a molar that moves further back than this is distalised in sequence
_TRAVEL_MM = 2.0  # likewise for a canine or premolar, and for any tooth that moves forward
_LEAD_FRACTION = 0.5  # of a tooth's movement that is done before the next tooth in a sequence starts
_FOLLOW_STAGES = 3  # by which a tooth follows the neighbour that makes space for it
_MAX_EXTENSION = 1.15  # of the treatment's length, for those delays and for waiting on the opposing jaw


class _TemporalNetwork:
    """Minimum delays between events. Tooth `i` starts at event `i` and ends at event `count + i`."""

    def __init__(self, durations: Array) -> None:
        self.count = len(durations)
        self.delays = np.where(np.eye(2 * self.count, dtype=bool), 0.0, -np.inf)
        self.delays[np.arange(self.count), self.count + np.arange(self.count)] = durations

    def add_delay(self, earlier: int, later: int, delay: float, max_stages: float = np.inf) -> None:
        """Put event `later` at least `delay` stages after `earlier`, unless that is contradictory or takes too long."""
        delays = np.maximum(self.delays, self.delays[:, [earlier]] + delay + self.delays[later])
        if self.delays[later, earlier] + delay <= 0 and delays.max() <= max_stages:
            self.delays = delays

    def add_follower(self, leader: int, follower: int, max_stages: float = np.inf) -> None:
        """Make tooth `follower` neither start nor end before tooth `leader`."""
        self.add_delay(leader, follower, 0, max_stages)
        self.add_delay(self.count + leader, self.count + follower, 0, max_stages)

    def solve_intervals(self) -> tuple[Array, Array]:
        """Return the earliest ends, with the latest starts that they allow."""
        ends = self.delays.max(0)[self.count :]
        return (ends - self.delays[: self.count, self.count :]).min(1), ends


def schedule_movements(teeth: Array, durations: Array, distal_mm: Array, blocks: Array) -> tuple[Array, Array]:
    """Return the stages after which each tooth starts to move, and at which it arrives.

    Args:
        teeth: FDI numbers of the teeth that move.
        durations: The stages that each needs within the limits.
        distal_mm: How far each moves distally; negative for a mesial movement.
        blocks: (teeth, teeth) table, true where the row's tooth is in the way of the column's until it moves.
    """
    network = _TemporalNetwork(durations)
    same_jaw = (teeth[:, None] < 30) == (teeth < 30)
    neighbours = np.argwhere(blocks & same_jaw)
    for leader, follower in neighbours:
        network.add_follower(leader, follower)
    for quadrant in (1, 2, 3, 4):
        _add_anchorage(network, teeth, durations, distal_mm, quadrant)
    max_stages = _MAX_EXTENSION * network.delays.max() + _FOLLOW_STAGES
    for leader, follower in np.argwhere(blocks & ~same_jaw):
        network.add_follower(leader, follower, max_stages)
    for leader, follower in neighbours:
        if teeth[follower] % 10 <= 3:
            network.add_delay(leader, follower, min(_FOLLOW_STAGES, durations[leader]), max_stages)
    return network.solve_intervals()


def _add_anchorage(network: _TemporalNetwork, teeth: Array, durations: Array, distal_mm: Array, quadrant: int) -> None:
    """Order a quadrant's long movements along the arch, so that the other teeth anchor them.

    Teeth distalise one after another from the back, as molars do in a Class II correction and a canine does into an
    extraction site. The teeth in front follow, the incisors together, and those behind stay until the last one has
    arrived. Teeth move forward one after another from the front.
    """
    positions = teeth % 10
    back_to_front = [i for i in np.argsort(-positions).tolist() if teeth[i] // 10 == quadrant and positions[i] >= 3]
    protracted = [i for i in reversed(back_to_front) if distal_mm[i] < -_TRAVEL_MM]
    for leader, follower in pairwise(protracted):
        network.add_delay(leader, follower, min(_FOLLOW_STAGES, durations[leader]))
    if not any(distal_mm[i] > (_MOLAR_TRAVEL_MM if positions[i] >= 6 else _TRAVEL_MM) for i in back_to_front):
        return
    retracted = [i for i in back_to_front if distal_mm[i] > _MOLAR_TRAVEL_MM]
    for leader, follower in pairwise(retracted):
        network.add_delay(leader, follower, np.ceil(_LEAD_FRACTION * durations[leader]))
    last = retracted[-1]
    incisors = np.flatnonzero((positions <= 2) & ((teeth < 30) == (quadrant <= 2))).tolist()
    for anchor in (*back_to_front, *incisors):
        if positions[anchor] > positions[retracted[0]]:
            network.add_delay(network.count + last, anchor, 0)
        elif anchor not in retracted:
            network.add_delay(last, anchor, np.ceil(_LEAD_FRACTION * durations[last]))
    for first, second in permutations(incisors, 2):
        network.add_follower(first, second)
