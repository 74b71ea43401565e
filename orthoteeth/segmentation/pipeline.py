"""Finds the raw scans and merged CBCT labels in a patient's input, and segments them into numbered teeth."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw
from orthoteeth.errors import InputError
from orthoteeth.geometry.parallel import map_by_face_count
from orthoteeth.io.assembly import assemble_dentition
from orthoteeth.io.cleaning import check_not_normalized, is_larger_than_tooth
from orthoteeth.io.file_errors import make_file_error
from orthoteeth.io.names import parse_jaw, parse_names
from orthoteeth.io.parts import Part
from orthoteeth.io.schemes import PRIMARY, are_teeth_oversized
from orthoteeth.messages import Message
from orthoteeth.progress import IsCancelled, OnProgress, Progress
from orthoteeth.segmentation.merged.recognition import is_merged
from orthoteeth.segmentation.result import SegmentedInput, SegmentedScan

_MAX_TEETH = 22  # more tooth-sized parts imply that both jaws have separate teeth
_MAX_CROWN_FLATNESS = 0.62


def needs_segmenting(parts: Sequence[Part]) -> bool:
    """Return whether `parts` include a possible raw scan or merged label."""
    candidates, merged, _ = _classify_parts(parts)
    return bool(candidates or merged)


def segment_parts(
    parts: Sequence[Part],
    *,
    jaw: Jaw | None = None,
    units: str = "mm",
    models: Iterable[Path] = (),
    device: str = "auto",
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> SegmentedInput:
    """Segment raw scans and merged labels, and pass other parts through. `read_case` documents the options."""
    candidates, merged, has_teeth = _classify_parts(parts)
    models, progress = tuple(models), Progress(on_progress, is_cancelled)
    if jaw not in (None, *ROWS):
        raise InputError(f"Unknown jaw {jaw!r}. Choose upper or lower.")
    if jaw and sum(not _is_named_auxiliary(part) for part in candidates) > 1:
        raise InputError("A jaw can be chosen for one scan only. Put upper and lower in the scans' names instead.")
    check_not_normalized([part.mesh for part in candidates])
    result = SegmentedInput({}, {}, remaining_parts=tuple(parts))
    if merged:
        from orthoteeth.segmentation.merged.pipeline import split_teeth

        result = split_teeth(parts, jaw=None if candidates else jaw, models=models, on_progress=progress)
    numbered_jaws = _find_numbered_jaws(result, units) if candidates and has_teeth else set()
    if len(numbered_jaws) == len(ROWS) or not candidates:
        return result
    from orthoteeth.segmentation.scans.pipeline import segment_scan

    segment = partial(segment_scan, jaw=jaw, units=units, models=models, device=device)
    scans = _select_scans(candidates, numbered_jaws, segment, progress)
    for part, scan in (scans[each] for each in ROWS if each in scans):
        result = SegmentedInput(
            {**result.teeth, **scan.teeth},
            {**result.quality_flags, **scan.quality_flags},
            (*result.scans, scan),
            tuple(other for other in result.remaining_parts if other is not part),
            (*result.notes, Message("scan_model_labelled", jaw=scan.jaw), *scan.notes),
        )
    return result


def _select_scans(
    candidates: Sequence[Part], numbered_jaws: set[Jaw], segment: Callable[..., SegmentedScan], progress: Progress
) -> dict[Jaw, tuple[Part, SegmentedScan]]:
    """Segment the candidates in order, and return the scan of each jaw that has no numbered teeth.

    A candidate that is no jaw scan is an error only if a jaw is then missing, and it could have been that jaw's.
    """
    scans: dict[Jaw, tuple[Part, SegmentedScan]] = {}
    failures = []
    for part, step in zip(candidates, progress.split_range(len(candidates)), strict=True):
        is_complete = len(numbered_jaws) + len(scans) == len(ROWS)
        if is_complete and (_is_named_auxiliary(part) or _is_fragment(part, scans)):
            continue
        try:
            scan = segment(part.mesh, name=part.name, named_jaw=parse_jaw(part.name), on_progress=step)
        except InputError as error:
            failures.append((part, error, _is_named_auxiliary(part)))
            continue
        if _is_one_sided(scan):
            problem = "shows the teeth from one side only, as a bite scan does. Give a scan of each jaw."
            failures.append((part, make_file_error(part, problem), True))
        elif scan.jaw in scans and not _is_named_auxiliary(part):
            raise InputError(Message("jaw_scanned_twice", names=f"{scans[scan.jaw][0]} and {part}", jaw=scan.jaw))
        elif scan.jaw not in numbered_jaws:
            scans.setdefault(scan.jaw, (part, scan))
    missing_jaws = set(ROWS) - numbered_jaws - set(scans)
    for part, failure, is_auxiliary in failures if missing_jaws else ():
        is_named_missing = parse_jaw(part.name) in missing_jaws and not _is_named_auxiliary(part)
        if is_named_missing or not (numbered_jaws or (scans and (is_auxiliary or _is_fragment(part, scans)))):
            raise failure
    return scans


def _is_fragment(part: Part, scans: Mapping[Jaw, tuple[Part, SegmentedScan]]) -> bool:
    """Return whether `part` has less than half the area of each jaw scan."""
    return all(2 * _get_area(part) < _get_area(jaw_part) for jaw_part, _ in scans.values())


def _get_area(part: Part) -> float:
    return part.mesh.areas.sum()


def _is_named_auxiliary(part: Part) -> bool:
    """Return whether the name suggests a bite scan, gum or an appliance. Scanners call jaws maxilla or primary too."""
    is_bite = re.search(r"(?i)bite|buccal|occlusion", part.name) and not parse_jaw(part.name)
    return bool(is_bite) or parse_names([part.name])[0].structure not in (None, "bone", PRIMARY)


def _is_one_sided(scan: SegmentedScan) -> bool:
    """Return whether most crowns are nearly flat patches, rather than surfaces that enclose the tooth."""
    flatness = [np.linalg.norm(tooth.total_area_vector) / tooth.areas.sum() for tooth in scan.teeth.values()]
    return bool(np.median(flatness) > _MAX_CROWN_FLATNESS)


def _classify_parts(parts: Sequence[Part]) -> tuple[list[Part], list[Part], bool]:
    """Return the possible raw scans, the merged labels, and whether there are teeth apart from those scans.

    The scans are ordered with the likeliest jaws first, and exclude copies of one surface in other formats or poses.
    """
    is_large_by_mesh = map_by_face_count(is_larger_than_tooth, {part.mesh: len(part.mesh.faces) for part in parts})
    are_large = [is_large_by_mesh[part.mesh] for part in parts]
    names = parse_names([part.name if part.value is None else "" for part in parts])
    numbers = [part.value or name.number or name.fdi for part, name in zip(parts, names, strict=True)]
    if are_teeth_oversized(compress(numbers, are_large)):
        return [], [], True
    merged = [part for part in compress(parts, are_large) if is_merged(part)]
    has_teeth = bool(merged) or are_large.count(False) >= MIN_TOOTH_COUNT
    scans: list[Part] = []
    for part, name, is_large in zip(parts, names, are_large, strict=True):
        # A lone mesh of any size may be part of an arch, or in other units.
        is_lone = len(parts) <= 2 and (parse_jaw(part.name) or not name.is_informative or not _is_tooth_sized(part))
        if part.value is None and (is_large or is_lone) and not any(part is other for other in merged):
            is_copy = is_large and any(_is_copy(part, other) for other in scans)
            if not is_copy and not (has_teeth and name.structure) and are_large.count(False) <= _MAX_TEETH:
                scans.append(part)
    scans.sort(key=lambda part: (_is_named_auxiliary(part), not parse_jaw(part.name), -_get_area(part)))
    return scans, merged, has_teeth


def _is_copy(part: Part, other: Part) -> bool:
    """Return whether two parts have the same area and moment of inertia, which do not depend on the pose."""
    if {parse_jaw(part.name), parse_jaw(other.name)} == set(ROWS) or not other.mesh.areas.any():
        return False
    invariants = [
        (mesh.areas.sum(), mesh.areas @ ((mesh.face_centres - mesh.centre) ** 2).sum(1))
        for mesh in (part.mesh, other.mesh)
    ]
    return np.allclose(invariants[0], invariants[1], rtol=1e-4, atol=0)


def _is_tooth_sized(part: Part) -> bool:
    return bool(20 < _get_area(part) < 900 and np.ptp(part.mesh.points, axis=0).max() > 3)


def _find_numbered_jaws(result: SegmentedInput, units: str) -> set[Jaw]:
    """Return the jaws that have teeth. If the numbered parts are invalid, return both so that their error is raised."""
    try:
        return set(map(get_jaw, result.teeth or assemble_dentition(result.remaining_parts, units=units).teeth))
    except InputError:
        return set(ROWS)
