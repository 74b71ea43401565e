"""Orthodontic model analysis. docs/measurements.md defines each measure and its sign."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from orthoteeth.anatomy.crown import CONTACT_GAP_MM, OVERBITE_BIAS_MM, Crowns
from orthoteeth.anatomy.grading import INTERARCH_GRADES, grade_arches
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_side, get_tooth_name, get_tooth_position, make_fdi, select_row
from orthoteeth.anatomy.occlusal_plane import ProjectedArch
from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.table import Cell, Table, round_cell

type Measures = dict[str, float | str | None]
type SurfaceGaps = Mapping[frozenset[int], float]

CLASS_I_MM = 2.0  # a cusp within this distance of its Class I position counts as Class I
BOLTON_ANTERIOR_PERCENT, BOLTON_TOLERANCE_PERCENT = 77.2, 2 * 1.65
_SPACING_MM = 1.0
_SIDES = {"right": -1, "left": 1}
_RELATIONS = [f"{side}_{tooth}" for tooth in ("molar", "canine") for side in _SIDES]
_INTERARCH_MEASURES = (
    *("overjet_mm", "overbite_mm", "midline_mm"),
    *(f"{relation}_{what}" for relation in _RELATIONS for what in ("class", "offset_mm")),
)
_NORMAL_RANGES = {
    "overjet_mm": "1 to 4",
    "overbite_mm": "1 to 4",
    "midline_mm": "within 1",
    "crowding_mm": "within 1; mild below 4, severe above 8; negative is spacing",
    "little_index_mm": "0 to 3",
    "ridge_step_mm": "at most 0.5",
    "spee_mm": "at most 1.5",
    "bolton_anterior_percent": "73.9 to 80.5",
    "bolton_overall_percent": "87.5 to 95.1",
    "class": "I",
    "offset_mm": f"within {CLASS_I_MM:g}",
}


def measure_dentition(crowns: Crowns, in_occlusion: bool, gaps: SurfaceGaps | None = None) -> Measures:
    """Return all measures, in any pose. A measure is None if it needs missing teeth, or jaws that are in occlusion.

    `gaps` are the distances between the surfaces of neighbours, by their FDI numbers. They calibrate the crowding.
    """
    jaws = [jaw for jaw in ROWS if select_row(crowns, jaw)]
    arches = {jaw: ProjectedArch.from_crowns(crowns, jaw, opposing=in_occlusion and jaw == "lower") for jaw in jaws}
    measures: Measures = {}
    for jaw in ROWS:
        measures |= {
            f"{jaw}_crowding_mm": _measure_crowding(arches[jaw], gaps or {}) if jaw in arches else None,
            f"{jaw}_little_index_mm": _measure_little_index(arches[jaw]) if jaw in arches else None,
            f"{jaw}_canine_width_mm": _measure_arch_width(crowns, jaw, 3),
            f"{jaw}_molar_width_mm": _measure_arch_width(crowns, jaw, 6),
        }
    measures |= {
        "spee_mm": _measure_spee(crowns),
        "bolton_anterior_percent": _measure_bolton(crowns, 3),
        "bolton_overall_percent": _measure_bolton(crowns, 6),
        **dict.fromkeys(_INTERARCH_MEASURES),
    }
    if in_occlusion and len(arches) == 2:
        measures |= _measure_incisor_relation(arches["lower"].crowns) | _measure_buccal_relations(arches["lower"])
    return measures | grade_arches(arches, in_occlusion)


def build_measurement_table(before: Measures, after: Measures) -> Table:
    """Return one row per measure. An unavailable measure has empty cells and a remark with the cause."""
    not_in_occlusion = all(before[name] is None for name in _INTERARCH_MEASURES)
    rows = []
    for name, first in before.items():
        values = [round_cell(value) if isinstance(value, float) else value for value in (first, after[name])]
        cause = (
            "needs both jaws in occlusion"
            if not_in_occlusion and name in (*_INTERARCH_MEASURES, *INTERARCH_GRADES)
            else "needs teeth that are absent"
        )
        normal_range = next((text for ending, text in _NORMAL_RANGES.items() if name.endswith(ending)), "")
        remark: Cell = f"not measurable: {cause}" if None in values else ""
        if name.endswith("crowding_mm") and not remark:
            spaced = zip(("before", "after"), (first, after[name]), strict=True)
            remark = "; ".join(
                f"{-value:.1f} mm of spacing {when}"
                for when, value in spaced
                if isinstance(value, float) and value < -_SPACING_MM
            )
        rows.append((name, *values, normal_range, remark))
    return Table(("measure", "before", "after", "usual", "remark"), tuple(rows))


def build_width_table(crowns: Crowns) -> Table:
    rows = ((fdi, get_tooth_name(fdi), round_cell(crowns[fdi].width)) for fdi in sorted(crowns))
    return Table(("fdi", "tooth", "width_mm"), tuple(rows))


def _measure_crowding(arch: ProjectedArch, gaps: SurfaceGaps) -> float | None:
    """Return the summed widths of the teeth mesial to the first molars, minus the arch length between those."""
    anterior = [fdi for fdi in arch.teeth if get_tooth_position(fdi) < 6]
    if len(anterior) < 6 or get_side(anterior[0]) == get_side(anterior[-1]):
        return None
    molars = [fdi for fdi in arch.teeth if get_tooth_position(fdi) == 6]
    contacts = np.array([arch.get_contacts(fdi) for fdi in anterior])
    start = arch.get_contacts(molars[0])[1] if molars and get_side(molars[0]) < 0 else contacts[0, 0]
    end = arch.get_contacts(molars[-1])[0] if molars and get_side(molars[-1]) > 0 else contacts[-1, 1]
    # Teeth are chords of the arch line, so sum chords and not arc length.
    line = arch.project_to_line(np.vstack([start, (contacts[:-1, 1] + contacts[1:, 0]) / 2, end]))
    chords = np.diff(line, axis=0) * arch.compute_tangent((line[1:] + line[:-1]) / 2)
    margins = _estimate_contact_margins(arch, [fdi for fdi in arch.teeth if get_tooth_position(fdi) <= 6], gaps)
    return float(sum(arch.crowns[fdi].width for fdi in anterior) + margins.sum() - chords.sum())


def _measure_contact_offsets(arch: ProjectedArch, teeth: Sequence[int]) -> tuple[Array, Array]:
    """Return the offsets along and across the arch line between the facing contact points of consecutive `teeth`."""
    right, left = arch.get_facing_contacts(teeth)
    (x, y), (dx, dy) = arch.compute_tangent((right + left) / 2).T, (left - right).T
    return dx * x + dy * y, np.abs(dy * x - dx * y)


def _estimate_contact_margins(arch: ProjectedArch, teeth: Sequence[int], gaps: SurfaceGaps) -> Array:
    """Return the gaps between contact landmarks at which the surfaces touch: measured where they are in line."""
    along, across = _measure_contact_offsets(arch, teeth)
    distances = np.array([gaps.get(frozenset(pair), np.inf) for pair in pairwise(teeth)])
    confidence = np.interp(across, [1.0, 1.6], [1, 0]) * (distances < 1)
    measured = np.clip(along - distances, np.clip(along, -0.2, CONTACT_GAP_MM), 1)
    return CONTACT_GAP_MM + confidence * (measured - CONTACT_GAP_MM)


def _measure_little_index(arch: ProjectedArch) -> float | None:
    """Return Little's index, in which a space between aligned teeth does not count."""
    anterior = [fdi for fdi in arch.teeth if get_tooth_position(fdi) <= 3]
    if len(anterior) < 5:
        return None
    along, across = _measure_contact_offsets(arch, anterior)
    return float(np.hypot(along.clip(max=0), across).sum())


def _measure_arch_width(crowns: Crowns, jaw: Jaw, position: int) -> float | None:
    tips = _get_landmarks(crowns, [make_fdi(jaw, side, position) for side in (-1, 1)], "tip")
    return float(np.linalg.norm(tips[0] - tips[1])) if len(tips) == 2 else None


def _measure_spee(crowns: Crowns) -> float | None:
    """Return the mean of each side's deepest buccal cusp below the plane of central incisors and second molars."""
    anterior, posterior = _get_landmarks(crowns, (31, 41), "tip"), _get_landmarks(crowns, (37, 47), "tip")
    sides = [_get_landmarks(crowns, range(quadrant + 4, quadrant + 7), "tip") for quadrant in (30, 40)]
    if not len(anterior) or len(posterior) < 2 or not all(map(len, sides)):
        return None
    up = normalize_vectors(np.cross(*(posterior - anterior.mean(0))))
    return float(np.mean([((posterior[0] - tips) @ up).max() for tips in sides]))


def _measure_bolton(crowns: Crowns, last_position: int) -> float | None:
    teeth = {jaw: [fdi for fdi in ROWS[jaw] if get_tooth_position(fdi) <= last_position] for jaw in ROWS}
    if not {*teeth["upper"], *teeth["lower"]} <= set(crowns):
        return None
    return 100 * sum(crowns[fdi].width for fdi in teeth["lower"]) / sum(crowns[fdi].width for fdi in teeth["upper"])


def _measure_incisor_relation(crowns: Crowns) -> Measures:
    """Return overjet, overbite and midline, from `crowns` in the lower jaw's occlusal frame."""
    measures: Measures = {}
    upper, lower = _get_landmarks(crowns, (11, 21), "tip"), _get_landmarks(crowns, (31, 41), "tip")
    if len(upper) and len(lower):
        _, behind, above = lower.mean(0) - upper.mean(0)
        measures |= {"overjet_mm": float(behind), "overbite_mm": float(above) + OVERBITE_BIAS_MM}
    if len(upper) == len(lower) == 2:
        upper, lower = (_get_landmarks(crowns, pair, "mesial_contact").mean(0) for pair in ((11, 21), (31, 41)))
        measures["midline_mm"] = float(lower[0] - upper[0])
    return measures


def _measure_buccal_relations(arch: ProjectedArch) -> Measures:
    """Return the molar and canine classes, and each upper cusp's mesial offset from its Class I position."""
    measures: Measures = {}
    for side_name, side in _SIDES.items():
        for tooth, position, landmark in (("molar", 6, "buccal_groove"), ("canine", 3, "distal_contact")):
            upper, lower = (arch.crowns.get(make_fdi(jaw, side, position)) for jaw in ROWS)
            if upper and lower:
                cusp, class_one_point = upper.landmarks["tip"][:2], lower.landmarks[landmark][:2]
                offset = float(-side * (cusp - class_one_point) @ arch.compute_tangent(class_one_point))
                measures[f"{side_name}_{tooth}_offset_mm"] = offset
                measures[f"{side_name}_{tooth}_class"] = (
                    "I" if abs(offset) <= CLASS_I_MM else "II" if offset > 0 else "III"
                )
    return measures


def _get_landmarks(crowns: Crowns, teeth: Sequence[int], name: str) -> Array:
    return np.array([crowns[fdi].landmarks[name] for fdi in teeth if fdi in crowns])
