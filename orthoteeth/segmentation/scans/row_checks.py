"""Checks the spaces in a row of numbered teeth, for teeth that were missed or that drifted into another's position."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.numbering import ROWS, Jaw, get_contralateral, get_tooth_position, select_row
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message

type Gaps = Mapping[tuple[int, int], float]

# Tooth positions that resemble one another, with the smallest space in mm that suggests the loss of one of them.
_SIMILAR_POSITIONS = {(1, 2): 2.5, (4, 5): 2.0, (6, 7, 8): 2.0}
_INTACT_SPACE_MM = 5.0  # A space this wide shows on which side of a premolar or incisor its neighbour is missing.
_MIN_MISSED_GAP_MM = 3.0
_MIN_MISSED_AREA_MM2 = 12.0
_CLEARANCE_MM = 1.0  # Unlabelled surface this close to a tooth is its own rim.


def measure_gaps(teeth: Mapping[int, Mesh], jaw: Jaw) -> Gaps:
    """Return the distance in mm between each two successive teeth, in order from the patient's right."""
    return {
        (first, second): float(_measure_distances(teeth[first], _sample_vertices(teeth[second])).min())
        for first, second in pairwise(select_row(teeth, jaw))
    }


def find_drifted_teeth(gaps: Gaps) -> set[int]:
    """Return the teeth that could be a similar neighbour which has drifted into the space of a lost tooth."""
    present = {fdi for pair in gaps for fdi in pair}
    mesial_gaps: dict[int, float] = {}
    distal_gaps: dict[int, float] = {}
    for pair, gap in gaps.items():
        mesial, distal = sorted(pair, key=get_tooth_position)
        mesial_gaps[distal] = gap
        (distal_gaps if mesial // 10 == distal // 10 else mesial_gaps)[mesial] = gap
    drifted: set[int] = set()
    for fdi, gap in mesial_gaps.items():
        position = get_tooth_position(fdi)
        group = next((group for group in _SIMILAR_POSITIONS if position in group), None)
        if group is None:
            continue
        similar = present & {fdi - position + other for other in group}
        is_consecutive = position == 1 or fdi - 1 in present
        if is_consecutive and gap > _SIMILAR_POSITIONS[group] and fdi - position + group[-1] not in present:
            drifted |= {other for other in similar if other >= fdi}
        # Where the space has closed, only the shape tells the numbers apart. It is reliable for upper incisors alone.
        if len(similar) > 1 or (position < 3 and fdi < 30):
            continue
        if position == 6:
            is_ambiguous = {get_contralateral(fdi), get_contralateral(fdi + 1)} <= present
        else:
            is_ambiguous = (distal_gaps.get(fdi, np.inf) if position == group[0] else gap) < _INTACT_SPACE_MM
        if is_ambiguous:
            drifted.add(fdi)
    return drifted


def report_gaps(teeth: Mapping[int, Mesh], gum: Mesh, occlusal: Array, gaps: Gaps, jaw: Jaw) -> list[Message]:
    """Warn of each space whose surface is as high as the crowns, and list the other numbers that the row skips."""
    messages = []
    absent: list[int] = []
    for (first, second), gap in gaps.items():
        if gap > _MIN_MISSED_GAP_MM and _is_gap_occupied(teeth[first], teeth[second], gum, occlusal):
            messages.append(Message("tooth_missed", first=first, second=second))
        else:
            absent += ROWS[jaw][ROWS[jaw].index(first) + 1 : ROWS[jaw].index(second)]
    return [*messages, Message("teeth_not_found", teeth=absent)] if absent else messages


def _is_gap_occupied(first: Mesh, second: Mesh, gum: Mesh, occlusal: Array) -> bool:
    """Return whether unlabelled surface between two teeth rises above the line between their centroids."""
    chord, offsets = second.centre - first.centre, gum.face_centres - first.centre
    fractions = offsets @ chord / (chord @ chord)
    offsets -= fractions[:, None] * chord
    is_raised = (fractions > 0) & (fractions < 1) & (offsets @ occlusal > 0) & (np.linalg.norm(offsets, axis=1) < 7)
    distances = [_measure_distances(tooth, gum.face_centres[is_raised]) for tooth in (first, second)]
    return bool(gum.areas[is_raised] @ (np.minimum(*distances) > _CLEARANCE_MM) > _MIN_MISSED_AREA_MM2)


def _sample_vertices(tooth: Mesh) -> Array:
    return tooth.points[:: len(tooth.points) // 600 + 1]


def _measure_distances(tooth: Mesh, points: Array) -> Array:
    return KDTree(_sample_vertices(tooth), balanced_tree=False).query(points)[0]
