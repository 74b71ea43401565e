"""Interproximal reduction: where to prescribe it, and its effect on the crowns."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from orthoteeth.anatomy.crown import Crown, Crowns
from orthoteeth.anatomy.measurements import BOLTON_ANTERIOR_PERCENT, BOLTON_TOLERANCE_PERCENT
from orthoteeth.anatomy.numbering import get_side
from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.arrangement.problem import MAX_ANTERIOR_IPR_MM, ArrangementProblem
from orthoteeth.arrangement.scan_contacts import measure_rim_depths
from orthoteeth.geometry.rigid import Array

MAX_CONTACTS = 6  # per jaw
_MIN_TENTHS = 2
_MIN_TOTAL_MM = 0.5
_MILD_CROWDING_MM = 2.0  # alignment resolves this much without reduction
_SPACED_MM = 1.0
_PLANNED_MM = (0.18, 0.6)
_MIN_PLANNED_DEPTH_MM = 0.12  # of the input's own surfaces


def prescribe_reductions(problem: ArrangementProblem, crowding: Array, deficits: Array) -> Array:
    """Return each pair's reduction in mm, in steps of 0.1 mm from 0.2 mm and at few contacts.

    A jaw loses the largest of its crowding beyond a mild amount, its lack of space within the limits, and its
    anterior Bolton excess. A spaced jaw loses nothing.

    Args:
        problem: The jaws and the plan.
        crowding: For each pair, the space that it lacks in the input; negative where it has spare space.
        deficits: For each pair, the space that it lacks when aligned within the limits.
    """
    tenths = np.zeros(len(crowding), int)
    mesial, distal = problem.pairs
    limits = np.rint(10 * problem.max_reductions).astype(int) * (problem.positions[distal] <= 6)
    for arch, excess in zip(problem.arches, compute_bolton_excess(problem), strict=True):
        in_jaw = np.isin(problem.teeth[mesial], arch.teeth) & (problem.positions[distal] <= 6) & problem.in_contact
        total = crowding[in_jaw].sum()
        required = max(total - _MILD_CROWDING_MM, deficits[in_jaw].sum())
        if total < -_SPACED_MM or max(required, excess) < _MIN_TOTAL_MM:
            continue
        # Prefer the most crowded anterior contacts. Premolars have more enamel, and serve where those do not suffice.
        order = [index for index in np.argsort(-crowding, kind="stable") if in_jaw[index] and limits[index]]
        anterior = [index for index in order if problem.positions[mesial[index]] <= 3]
        posterior = [index for index in order if index not in anterior]
        required_tenths = round(10 * max(required, excess))
        for count in range(len(posterior) * (required > excess) + 1):
            contacts = posterior[:count] + anterior[: MAX_CONTACTS - count]
            if limits[contacts].sum() >= required_tenths:
                break
        contacts = contacts[: max(count, int(np.ceil(required_tenths / (10 * MAX_ANTERIOR_IPR_MM))))]
        for _ in range(min(required_tenths, limits[contacts].sum())):
            tenths[min(contacts, key=lambda index: tenths[index] / limits[index])] += 1
    return np.where(tenths >= _MIN_TENTHS, tenths / 10, 0.0)


def find_planned_overlaps(problem: ArrangementProblem, collision: CollisionModel) -> Array:
    """Return each pair's input overlap if it shows a reduction that is already planned, and otherwise zero.

    Aligner software exports closed crowns, and shows reduction as an overlap between aligned neighbours.
    """
    overlaps = -collision.input_gaps[*problem.pairs]
    is_planned = (overlaps > _PLANNED_MM[0]) & (overlaps < _PLANNED_MM[1]) & (np.abs(problem.start_steps[:, 1]) < 1)
    is_planned &= collision.closed_crowns[problem.pairs].all(0)
    if is_planned.any():  # Solids can overlap at the edges of their bases although the surfaces do not.
        identity, pairs = np.tile(np.eye(4), (len(problem.teeth), 1, 1)), problem.pairs[:, is_planned]
        depths = measure_rim_depths(collision, identity, pairs, np.zeros(pairs.shape[1]))
        is_planned[is_planned.copy()] = depths > _MIN_PLANNED_DEPTH_MM
    return np.where(is_planned, overlaps, 0.0)


def list_planned_reductions(problem: ArrangementProblem, collision: CollisionModel) -> dict[tuple[int, int], float]:
    """Return the planned overlaps mesial to the first molars, by (mesial tooth, distal tooth)."""
    overlaps = find_planned_overlaps(problem, collision) * (problem.positions[problem.pairs[0]] < 6)
    return {
        (a, b): mm for (a, b), mm in zip(problem.teeth[problem.pairs.T].tolist(), overlaps.tolist(), strict=True) if mm
    }


def compute_bolton_excess(problem: ArrangementProblem) -> list[float]:
    """Return the excess width of each arch's six anterior teeth in mm, or zero if the Bolton ratio is normal."""
    widths = [arch.widths[arch.positions <= 3] for arch in problem.arches]
    if [len(anterior) for anterior in widths] != [6, 6]:
        return [0.0] * len(widths)
    upper, lower = (float(anterior.sum()) for anterior in widths)
    if abs(100 * lower / upper - BOLTON_ANTERIOR_PERCENT) <= BOLTON_TOLERANCE_PERCENT:
        return [0.0, 0.0]
    ratio = BOLTON_ANTERIOR_PERCENT / 100
    return [max(upper - lower / ratio, 0), max(lower - upper * ratio, 0)]


def reduce_crowns(crowns: Crowns, reductions: Mapping[tuple[int, int], float]) -> dict[int, Crown]:
    """Move the contact landmarks of each (mesial tooth, distal tooth) inward by half of its reduction."""
    reduced = dict(crowns)
    for (mesial, distal), amount in reductions.items():
        for fdi, is_mesial_side in ((mesial, get_side(mesial) != get_side(distal)), (distal, True)):
            crown = reduced[fdi]
            name, inward = ("mesial_contact", -crown.mesial) if is_mesial_side else ("distal_contact", crown.mesial)
            landmark = crown.landmarks[name] + amount / 2 * inward
            reduced[fdi] = replace(crown, landmarks={**crown.landmarks, name: landmark})
    return reduced
