"""The plausibility check of an assembled dentition: positions, shapes and sizes must agree with the numbers."""

from collections.abc import Mapping
from itertools import combinations, pairwise

import numpy as np

from orthoteeth.anatomy.jaw_frame import (
    MIN_TOOTH_COUNT,
    estimate_occlusal_direction,
    get_occlusal_sign,
    get_typical_centre,
)
from orthoteeth.anatomy.numbering import ROWS, get_jaw, select_row
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array, invert_pose, normalize_vectors, transform_points
from orthoteeth.io.arch_fit import ArchFit
from orthoteeth.io.parts import Part, format_parts
from orthoteeth.messages import Message

# Medians in mm of the results of `ArchFit.measure_teeth`, by tooth type. The lengths are those of whole teeth.
_THICKNESSES = np.array([1.2, 1.25, 1.4, 1.85, 1.9, 2.7, 2.35, 1.95, 0.95, 0.95, 1.15, 1.75, 2, 2.85, 2.65, 2.2])
_WIDTHS = np.array([2.5, 2.05, 2, 2.6, 2.65, 3.2, 3.05, 2.7, 1.6, 1.75, 1.85, 1.95, 2.3, 3.15, 3, 2.85])
_LENGTHS = np.array([21, 20, 23, 20, 19.5, 19.5, 19, 16.5, 18.5, 20, 23, 21, 21, 20, 19, 16])

_MAX_OFFSET_MM = 16.0  # from a tooth's typical position; twice this vertically, to allow for impacted teeth
_MAX_HEIGHT_MM = 8.0  # occlusal to the jaw's other teeth
_MIN_JAW_SEPARATION_MM = 3.5  # between the centres of opposing crowns
_MIN_LENGTH_RATIO, _MAX_LENGTH_RATIO = 0.66, 1.3
_MAX_LOG_SCALE = 0.22  # plus a margin for few teeth
_MAX_APEX_TAPER = 0.42  # crowns and cut roots are blunter
_MAX_COST_MARGIN = 22.0  # by which another numbering may fit better than the given one
_MAX_INDEX_COST_MARGIN = 3.0  # the same, if the numbers may be list indices
_OTHER_JAW_COST = 0.7  # for each tooth; narrow upper arches resemble lower ones
_MAX_TOOTH_COST = 12.0  # real jaws have a median of 2.3, and reach 10


def check_dentition(teeth: Mapping[int, Part], *, mirrored: bool, may_be_indices: bool) -> list[Message]:
    """Raise an `InputError` if the teeth cannot have these numbers, and return messages on transposed teeth.

    Args:
        teeth: The cleaned parts by FDI number, in millimetres.
        mirrored: Whether the user has already swapped the numbers of left and right.
        may_be_indices: Whether the input counts its parts from 1, as default names do.
    """
    meshes = {fdi: part.mesh for fdi, part in teeth.items()}
    for first, second in combinations(meshes, 2):
        # Jaws that were scanned separately may intersect.
        min_distance = 1.0 if get_jaw(first) == get_jaw(second) else 0.01
        if np.linalg.norm(meshes[first].centre - meshes[second].centre) < min_distance:
            raise InputError(Message("tooth_repeated", names=f"{teeth[first]} and {teeth[second]}"))
    arches = [ArchFit(meshes, jaw) for jaw in ROWS if len(select_row(meshes, jaw)) >= MIN_TOOTH_COUNT]
    for arch in arches:
        _check_gaps(arch, teeth)
    for arch in arches:
        measures = arch.measure_teeth()
        if measures is not None:
            _check_length(arch, measures, is_label_map=teeth[arch.teeth[0]].is_from_label_map)
        _check_positions(arch, teeth)
        _check_numbering(arch, measures, _MAX_INDEX_COST_MARGIN if may_be_indices else _MAX_COST_MARGIN)
    curved = [arch for arch in arches if arch.is_curved]
    _check_sides(curved, mirrored)
    for arch in curved:
        _check_heights(arch, teeth)
    return [message for arch in arches for message in _find_transpositions(arch)]


def _check_length(arch: ArchFit, measures: Array, is_label_map: bool) -> None:
    """Detect a wrong slice spacing. Short teeth are implausible only if they end in an apex, unlike cut roots."""
    _, _, lengths, tapers = measures.T
    ratio = np.median(lengths / _LENGTHS[arch.types])
    is_compressed = is_label_map and ratio < _MIN_LENGTH_RATIO and np.median(tapers) < _MAX_APEX_TAPER
    margin = 0.015 * max(12 - len(arch.teeth), 0)  # the median of few teeth varies more between patients
    if ratio > _MAX_LENGTH_RATIO + margin or is_compressed:
        raise InputError(Message("size_implausible", jaw=arch.jaw, ratio=ratio, dimension="length"))


def _check_positions(arch: ArchFit, teeth: Mapping[int, Part]) -> None:
    distances = np.linalg.norm((arch.centres - arch.typical) * [1, 1, 0.5], axis=1)
    if misplaced := [arch.teeth[index] for index in np.flatnonzero(distances > _MAX_OFFSET_MM)]:
        names = format_parts(teeth[fdi] for fdi in misplaced)
        raise InputError(Message("teeth_misplaced", names=names, distance_mm=distances.max(), teeth=misplaced))


def _check_numbering(arch: ArchFit, measures: Array | None, max_margin: float) -> None:
    """Compare the numbering with every shift of it along either jaw, and then check the crowns' scale."""

    def compute_cost(fit: ArchFit) -> float:
        cost = fit.compute_cost() + (0 if fit.jaw == arch.jaw else _OTHER_JAW_COST * len(fit.teeth))
        if measures is None:
            return cost
        ratios = measures[:, :2] / fit.scale / np.c_[_THICKNESSES, _WIDTHS][fit.types]
        return cost + 2 * np.log1p((np.log(ratios) / [0.2, 0.12]) ** 2).sum()

    indices = np.array([ROWS[arch.jaw].index(fdi) for fdi in arch.teeth])
    alternatives = [
        ArchFit(dict(zip(np.take(row, indices + shift).tolist(), arch.meshes, strict=True)), jaw)
        for jaw, row in ROWS.items()
        for shift in range(-indices[0], len(row) - indices[-1])
    ]
    best = min(alternatives, key=compute_cost)
    if compute_cost(best) < compute_cost(arch) - max_margin:
        raise InputError(Message("numbering_shifted", teeth=arch.teeth, jaw=best.jaw, likely=best.teeth))
    width_ratio = 1 if measures is None else np.median(measures[:, 1] / _WIDTHS[arch.types])
    scale = np.sqrt(width_ratio * np.median(arch.steps / arch.typical_steps))
    if abs(np.log(scale)) > _MAX_LOG_SCALE + 0.5 / len(arch.teeth):
        raise InputError(Message("size_implausible", jaw=arch.jaw, ratio=scale, dimension="width"))
    if compute_cost(arch) > _MAX_TOOTH_COST * len(arch.teeth):
        raise InputError(Message("numbering_implausible", teeth=arch.teeth))


def _check_sides(arches: list[ArchFit], mirrored: bool) -> None:
    """Detect mirrored numbers, which invert a jaw's fitted frame and so give it a negative orientation score."""
    scores = {arch.jaw: arch.score_orientation() for arch in arches}
    inverted = [jaw for jaw, score in scores.items() if score < -0.3]
    if inverted and max(scores.values()) > 0.3:
        raise InputError(Message("jaw_mirrored", jaw=inverted[0]))
    if inverted:
        raise InputError(Message("sides_not_mirrored" if mirrored else "sides_mirrored"), {"mirrored": not mirrored})


def _check_gaps(arch: ArchFit, teeth: Mapping[int, Part]) -> None:
    """Detect that the teeth with the other jaw's numbers fill the gaps of this row."""
    gaps = arch.scale * np.reshape([get_typical_centre(fdi) for fdi in ROWS[arch.jaw] if fdi not in teeth], (-1, 3))
    in_gaps = []
    for fdi in sorted(teeth.keys() - set(arch.teeth)):
        centre = transform_points(invert_pose(arch.frame), teeth[fdi].mesh.centre)
        if (np.linalg.norm(gaps - centre, axis=1) < _MAX_HEIGHT_MM).any():
            alignment = estimate_occlusal_direction(teeth[fdi].mesh) @ arch.occlusal  # 0 for a closed crown
            if alignment > 0.5 or (alignment > -0.3 and abs(centre[2]) < _MIN_JAW_SEPARATION_MM):
                in_gaps.append(fdi)
    if len(in_gaps) > 0.6 * (len(teeth) - len(arch.teeth)):
        names = format_parts(teeth[fdi] for fdi in in_gaps)
        raise InputError(Message("teeth_in_other_jaw", names=names, jaw=get_jaw(in_gaps[0])))


def _check_heights(arch: ArchFit, teeth: Mapping[int, Part]) -> None:
    """Detect a tooth with a number of this row that lies in the opposing jaw."""
    for fdi, height in zip(arch.teeth, arch.centres[:, 2] * get_occlusal_sign(arch.teeth[0]), strict=True):
        mean_normal = teeth[fdi].mesh.total_area_vector / teeth[fdi].mesh.areas.sum()  # occlusal in an open crown
        is_opposed = height > 1.0 and mean_normal @ arch.occlusal < -0.2
        if is_opposed or height > _MAX_HEIGHT_MM:
            raise InputError(Message("teeth_in_other_jaw", names=str(teeth[fdi]), jaw=arch.jaw))


def _find_transpositions(arch: ArchFit) -> list[Message]:
    steps = (np.diff(arch.centres, axis=0) * normalize_vectors(np.diff(arch.typical, axis=0))).sum(1)
    pairs = [pair for pair, step in zip(pairwise(arch.teeth), steps, strict=True) if step < -2.0]
    return [Message("teeth_transposed", first=first, second=second) for first, second in pairs]
