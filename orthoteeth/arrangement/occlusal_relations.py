"""Relations between the jaws as differentiable functions of the state."""

import numpy as np

from orthoteeth.anatomy.crown import OVERBITE_BIAS_MM
from orthoteeth.anatomy.numbering import ROWS, make_fdi
from orthoteeth.arrangement.arch import LANDMARK_INDEX
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.geometry.rigid import Array

SIDE_NAMES = {-1: "right", 1: "left"}
_CLASS_STEPS = {"I": 0, "II": 1, "III": -1}
_FULL_STEP_MM = 6.0  # from Class I to a full Class II or III
_OPPOSED_MM = 7.0  # maximum horizontal distance between the centres of antagonists
# Height of a seated upper lingual cusp above the lower fossa, from the first premolar to the third molar.
_SEATED_MM = np.array([-0.3, 0.4, 1.0, 1.0, 1.0])


def compute_relations(problem: ArrangementProblem, state: ArrangementState) -> dict[str, Array]:
    """Return the relations that the teeth define, in mm, with the state's batch axis first.

    `overjet`, `overbite` and `midline` are signed like the measurements. `right_molar`, `left_canine` and so on are
    the upper cusp's mesial offset from its target class. `transverse` and `seating` are the buccal and vertical
    offsets of the upper lingual cusps from the opposing fossae.
    """
    if len(problem.arches) < 2:
        return {}
    relations: dict[str, Array] = {}
    axes = state.frame[:, :3, :3]
    upper, lower = (state.get_landmarks("tip", *teeth) @ axes for teeth in ((11, 21), (31, 41)))
    if upper.size and lower.size:
        _, overjet, overbite = (lower.mean(1) - upper.mean(1)).T
        relations |= {"overjet": overjet, "overbite": overbite + OVERBITE_BIAS_MM}
    lost_incisors = any(problem.count_lost_teeth(jaw, side, 3) for jaw in ROWS for side in SIDE_NAMES)
    if upper.shape[1] == lower.shape[1] == 2 and (problem.plan.midline_mm is not None or not lost_incisors):
        upper, lower = (state.get_landmarks("mesial_contact", *teeth) @ axes for teeth in ((11, 21), (31, 41)))
        relations["midline"] = (lower - upper).mean(1)[:, 0]
    for side, name in SIDE_NAMES.items():
        for tooth, position, landmark in (("molar", 6, "buccal_groove"), ("canine", 3, "distal_contact")):
            teeth = [make_fdi(jaw, side, position) for jaw in ROWS]
            steps = get_target_molar_class(problem, side) if position == 6 else 0
            # Class I is no target for canines if a quadrant has lost an incisor.
            if len(indices := state.get_indices(*teeth)) == 2 and (position == 6 or not lost_incisors):
                offset = state.get_landmarks("tip", teeth[0]) - state.get_landmarks(landmark, teeth[1])
                mesial = state.slots[:, indices[1], :3, 0]
                relations[f"{name}_{tooth}"] = (offset[:, 0] * mesial).sum(1) - _FULL_STEP_MM * steps
    above, below = find_antagonists(problem, state, problem.upper)
    cusps = state.landmarks[:, above, LANDMARK_INDEX["lingual_cusp"]]
    offsets = (cusps - state.landmarks[:, below, LANDMARK_INDEX["fossa"]])[..., None, :] @ state.slots[:, below, :3, :3]
    relations["transverse"] = offsets[..., 0, 1]
    relations["seating"] = offsets[..., 0, 2] - _SEATED_MM[problem.positions[above] - 4]
    return relations


def find_antagonists(problem: ArrangementProblem, state: ArrangementState, mask: Array) -> tuple[Array, Array]:
    """Return the indices of the posterior teeth in `mask` that have an antagonist, and of the nearest antagonists."""
    centres = state.centres[0] @ state.frame[0, :3, :2]
    posterior = problem.positions >= 4
    opposing = (problem.upper[:, None] != problem.upper) & posterior
    distances = np.where(opposing, np.linalg.norm(centres[:, None] - centres, axis=2), np.inf)
    selected = np.flatnonzero(mask & posterior & (distances.min(1) < _OPPOSED_MM))
    return selected, distances[selected].argmin(1)


def get_target_molar_class(problem: ArrangementProblem, side: int) -> int:
    """Return the first molars' target: 0 for Class I, 1 for Class II and -1 for Class III."""
    if problem.plan.molar_class != "auto":
        return _CLASS_STEPS[problem.plan.molar_class]
    return int(np.sign(problem.count_lost_teeth("upper", side, 6) - problem.count_lost_teeth("lower", side, 6)))
