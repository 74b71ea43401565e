"""Decides which jaw a scan shows and, for part of an arch, which side."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, softmax

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.crown_model import CrownModel
from orthoteeth.anatomy.fitting import fit_meshes
from orthoteeth.anatomy.numbering import ROWS, Jaw
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.messages import Message
from orthoteeth.segmentation.scans.network import SLOT_COUNT, get_slot_numbers

_MIN_FULL_ARCH_COUNT = 10  # With fewer teeth, the network can confuse the jaws.
_MISFIT_WEIGHT = 3.0  # log-probability per unit of one crown's misfit
_NAME_WEIGHT = 2.5  # log-odds in favour of the jaw in the file name
_CONFIDENCE = 0.9


class ScanNumbering(NamedTuple):
    """The jaw, the FDI number of each slot, the crowns fitted under those numbers, and notes on any ambiguity."""

    jaw: Jaw
    numbers: Sequence[int]
    crowns: Crowns
    notes: Sequence[Message]


def resolve_numbering(
    teeth: Mapping[int, Mesh], upper_logit: float, model: CrownModel, chosen_jaw: Jaw | None, named_jaw: Jaw | None
) -> ScanNumbering:
    """Number `teeth`, which are keyed by slot. The crowns' shapes decide what the network leaves ambiguous."""
    priors = {jaw: float(log_expit(upper_logit if jaw == "upper" else -upper_logit)) for jaw in ROWS}
    directions = (1,) if min(teeth) < SLOT_COUNT / 2 - 1 and max(teeth) > SLOT_COUNT / 2 else (1, -1)
    min_prior = np.log(1 - _CONFIDENCE) if len(teeth) >= _MIN_FULL_ARCH_COUNT else -np.inf
    jaws = [jaw for jaw in ROWS if priors[jaw] > min_prior or jaw in (chosen_jaw, named_jaw)]
    candidates = [(jaw, get_slot_numbers(jaw)[::direction]) for jaw in jaws for direction in directions]
    fits = [fit_meshes({numbers[slot]: mesh for slot, mesh in teeth.items()}, model) for _, numbers in candidates]
    scores = np.array([priors[jaw] + _NAME_WEIGHT * (jaw == named_jaw) for jaw, _ in candidates])
    scores -= _MISFIT_WEIGHT * np.array([sum(crown.misfit for crown in crowns.values()) for crowns in fits])
    best = int(np.where([chosen_jaw in (None, jaw) for jaw, _ in candidates], scores, -np.inf).argmax())
    jaw, numbers = candidates[best]
    jaw_probability = softmax(scores)[[own_jaw == jaw for own_jaw, _ in candidates]].sum()
    other_jaw = "lower" if jaw == "upper" else "upper"
    notes = []
    if chosen_jaw and jaw_probability < 1 - _CONFIDENCE:
        notes.append(Message("chosen_jaw_unlikely", jaw=jaw, other=other_jaw))
    elif not chosen_jaw and named_jaw == other_jaw:
        notes.append(Message("jaw_misnamed", jaw=jaw, other=other_jaw))
    elif not chosen_jaw and jaw_probability < _CONFIDENCE:
        notes.append(Message("jaw_ambiguous", jaw=jaw))
    if softmax(scores)[best] < _CONFIDENCE * jaw_probability:
        notes.append(Message("side_ambiguous", jaw=jaw))
    return ScanNumbering(jaw, numbers, fits[best], notes)
