"""Incisor inclination, marginal-ridge steps, and a score after the American Board of Orthodontics' model grading.

docs/measurements.md defines each measure.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, pairwise

import numpy as np
from scipy.spatial.distance import cdist

from orthoteeth.anatomy.crown import Crown, Crowns
from orthoteeth.anatomy.jaw_frame import get_occlusal_sign
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw, get_side, get_tooth_position, make_fdi
from orthoteeth.anatomy.occlusal_plane import ProjectedArch
from orthoteeth.geometry.rigid import Array

# A deviation in mm above the first limit costs one point, and above the second two.
_FINE_LIMITS = (0.5, 1.0)
_COARSE_LIMITS = (1.0, 2.0)
# The landmarks lie on fitted crowns, which cannot resolve the Board's contact within 0 mm.
_CONTACT_LIMITS = (0.5, 1.0)
_CUSP_RADIUS_MM, _MAX_CROWN_RADIUS_MM = 1.5, 7.5
_INTRA_ARCH_CRITERIA = ("alignment", "marginal_ridges", "buccolingual_inclination", "interproximal_contacts")
_INTERARCH_CRITERIA = ("occlusal_contacts", "occlusal_relationship", "overjet")

INTERARCH_GRADES = (*(f"abo_{name}_points" for name in _INTERARCH_CRITERIA), "abo_total_points")


def grade_arches(arches: Mapping[Jaw, ProjectedArch], in_occlusion: bool) -> dict[str, float | int | None]:
    """Measure incisor inclinations and ridge steps, and count the points lost on each criterion.

    A measure is None if its teeth are missing. Those in INTERARCH_GRADES need both `arches`, `in_occlusion`.
    """
    measures: dict[str, float | int | None] = {}
    for jaw in ROWS:
        steps = _measure_ridge_steps(arches[jaw]) if jaw in arches else []
        measures[f"{jaw}_incisor_inclination_deg"] = _measure_inclination(arches[jaw]) if jaw in arches else None
        measures[f"{jaw}_ridge_step_mm"] = float(np.mean(steps)) if steps else None
    points = sum(map(_grade_arch, arches.values()), np.zeros(len(_INTRA_ARCH_CRITERIA), int)).tolist()
    measures |= {f"abo_{name}_points": value for name, value in zip(_INTRA_ARCH_CRITERIA, points, strict=True)}
    if not in_occlusion or len(arches) < 2:
        return measures | dict.fromkeys(INTERARCH_GRADES)
    interarch = _grade_occlusion(arches["lower"])
    return measures | dict(zip(INTERARCH_GRADES, [*interarch, sum(points) + sum(interarch)], strict=True))


def _count_points(deviations: Iterable[float], limits: tuple[float, float]) -> int:
    return sum(int(abs(deviation) > limit) for deviation in deviations for limit in limits)


def _measure_inclination(arch: ProjectedArch) -> float | None:
    """Measure the mean angle of the central incisors' long axes from the plane's normal, positive toward the lips."""
    axes = [(fdi, arch.crowns[fdi].occlusal) for fdi in arch.teeth if get_tooth_position(fdi) == 1]
    angles = [np.degrees(np.arctan2(-axis[1], axis[2] * get_occlusal_sign(fdi))) for fdi, axis in axes]
    return float(np.mean(angles)) if angles else None


def _list_contacts(arch: ProjectedArch) -> list[tuple[Crown, Crown]]:
    """List adjacent crowns from the patient's right to the left, without third molars and kept spaces."""
    teeth = [fdi for fdi in arch.teeth if get_tooth_position(fdi) < 8]
    row = ROWS[get_jaw(arch.teeth[0])]
    return [
        (arch.crowns[first], arch.crowns[second])
        for first, second in pairwise(teeth)
        if row.index(second) - row.index(first) == 1
        or np.linalg.norm(arch.get_contacts(first)[1] - arch.get_contacts(second)[0]) < 4
    ]


def _get_facing_landmarks(first: Crown, second: Crown, kind: str) -> tuple[Array, Array]:
    """Return the `ridge` or `contact` landmarks with which two adjacent crowns face each other."""
    return (
        first.landmarks[f"{'mesial' if get_side(first.fdi) < 0 else 'distal'}_{kind}"],
        second.landmarks[f"{'distal' if get_side(second.fdi) < 0 else 'mesial'}_{kind}"],
    )


def _measure_ridge_steps(arch: ProjectedArch) -> list[float]:
    """Measure the vertical step at each posterior contact. A lower first premolar's distal ridge is too variable."""
    first_position = 4 if get_jaw(arch.teeth[0]) == "upper" else 5
    return [
        float(abs(np.subtract(*_get_facing_landmarks(*pair, "ridge"))[2]))
        for pair in _list_contacts(arch)
        if min(get_tooth_position(crown.fdi) for crown in pair) >= first_position
    ]


def _grade_arch(arch: ProjectedArch) -> Array:
    """Count one arch's points on each of _INTRA_ARCH_CRITERIA."""
    contacts = np.reshape([_get_facing_landmarks(*pair, "contact") for pair in _list_contacts(arch)], (-1, 2, 3))[
        ..., :2
    ]
    (x, y), (dx, dy) = arch.compute_tangent(contacts.mean(1)).T, (contacts[:, 1] - contacts[:, 0]).T
    spaces, offsets = (dx * x + dy * y).clip(0), dy * x - dx * y
    first_position = 4 if get_jaw(arch.teeth[0]) == "upper" else 5
    posterior = [arch.crowns[fdi].landmarks for fdi in arch.teeth if first_position <= get_tooth_position(fdi) < 8]
    cusp_steps = [(landmarks["tip"] - landmarks["lingual_cusp"])[2] for landmarks in posterior]
    return np.array(
        [
            _count_points(offsets, _FINE_LIMITS),
            _count_points(_measure_ridge_steps(arch), _FINE_LIMITS),
            _count_points(cusp_steps, _COARSE_LIMITS),
            _count_points(spaces, _FINE_LIMITS),
        ]
    )


def _grade_occlusion(lower: ProjectedArch) -> list[int]:
    """Count the points on each of _INTERARCH_CRITERIA. `lower` holds both jaws' crowns."""
    crowns = {fdi: crown for fdi, crown in lower.crowns.items() if get_tooth_position(fdi) < 8}
    posterior = [crown for fdi, crown in crowns.items() if get_tooth_position(fdi) > 3]
    anterior = [crown for fdi, crown in crowns.items() if get_tooth_position(fdi) <= 3 and get_jaw(fdi) == "lower"]
    # An upper first premolar's lingual cusp is often too short to make contact.
    supporting = [crown for crown in posterior if crown.fdi not in (14, 24)]
    clearances = _measure_clearances([*supporting, *anterior], crowns)
    return [
        _count_points(clearances[: len(supporting)], _CONTACT_LIMITS),
        _count_points(_measure_sagittal_offsets(lower), _COARSE_LIMITS),
        _count_points([*clearances[len(supporting) :], *_measure_buccal_overjets(lower)], _COARSE_LIMITS),
    ]


def _measure_clearances(teeth: Sequence[Crown], crowns: Crowns) -> Array:
    """Measure how far each supporting cusp or lower incisal edge is from the opposing `crowns`, up to the limits."""
    clearances, bound = np.full(len(teeth), np.inf), _COARSE_LIMITS[1] + 0.01
    centres = np.array([crown.centre for crown in crowns.values()])
    for index, crown in enumerate(teeth):
        cusp = crown.landmarks["lingual_cusp" if get_jaw(crown.fdi) == "upper" else "tip"]
        near = compress(
            crowns.values(), np.linalg.norm(centres - cusp, axis=1) < _MAX_CROWN_RADIUS_MM + _CUSP_RADIUS_MM + bound
        )
        if opposing := [other.closed.points for other in near if get_jaw(other.fdi) != get_jaw(crown.fdi)]:
            points = _select_near(np.vstack([cusp, crown.closed.points]), cusp, _CUSP_RADIUS_MM)
            surface = _select_near(np.vstack(opposing), cusp, _CUSP_RADIUS_MM + bound)
            clearances[index] = cdist(points, surface).min(initial=np.inf)
    return clearances


def _select_near(points: Array, centre: Array, radius: float) -> Array:
    return points[cdist(centre[None], points)[0] < radius]


def _measure_sagittal_offsets(lower: ProjectedArch) -> list[float]:
    """Measure along the arch how far each upper buccal cusp, from the canine back, is from its lower seat.

    The seat is a lower embrasure or a molar's buccal groove. A canine's is fixed, and the others take the nearest, so
    that a full Class II or III after extractions in one jaw costs nothing.
    """
    offsets = []
    for side in (-1, 1):
        teeth = [lower.crowns[f] for f in sorted(lower.teeth) if get_side(f) == side and 2 < get_tooth_position(f) < 8]
        seats = [crown.landmarks["distal_contact"] for crown in teeth]
        seats += [crown.landmarks["buccal_groove"] for crown in teeth if get_tooth_position(crown.fdi) > 5]
        for position in range(3, 8):
            if teeth and (upper := lower.crowns.get(make_fdi("upper", side, position))):
                cusp = upper.landmarks["tip"][:2]
                candidates = np.array(seats[:1] if position == 3 else seats)[:, :2]
                offsets.append(float(np.abs((candidates - cusp) @ lower.compute_tangent(cusp)).min()))
    return offsets


def _measure_buccal_overjets(lower: ProjectedArch) -> list[float]:
    """Measure across the arch how far each lower buccal cusp is from the line of the upper central fossae."""
    upper = [c for f, c in lower.crowns.items() if get_jaw(f) == "upper" and 3 < get_tooth_position(f) < 8]
    offsets = []
    for fdi in lower.teeth:
        if upper and 4 < get_tooth_position(fdi) < 8:
            cusp = lower.crowns[fdi].landmarks["tip"][:2]
            to_fossa = min((crown.landmarks["fossa"][:2] - cusp for crown in upper), key=np.linalg.norm)
            x, y = lower.compute_tangent(cusp + to_fossa / 2)
            if abs(to_fossa @ [x, y]) < 6:  # otherwise the tooth has no antagonist
                offsets.append(float(to_fossa @ [-y, x]))
    return offsets
