"""Reads a patient's files as a `Dentition`, segmenting them where necessary and applying the user's corrections."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import PERMANENT, ROWS, Jaw, format_tooth_numbers, get_contralateral, get_jaw
from orthoteeth.blas import limit_blas_threads
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.io.assembly import assemble_dentition
from orthoteeth.io.parts import Part
from orthoteeth.io.reading import read_parts
from orthoteeth.io.schemes import UNITS
from orthoteeth.io.solids import unite_solids
from orthoteeth.messages import Message
from orthoteeth.progress import IsCancelled, OnProgress
from orthoteeth.segmentation.pipeline import segment_parts
from orthoteeth.segmentation.result import SegmentedInput

type NumberMap = Mapping[int, int]


@limit_blas_threads()
def read_case(
    paths: Sequence[Path],
    *,
    numbering: str = "auto",
    mirrored: bool = False,
    renumber: NumberMap | None = None,
    merge: NumberMap | None = None,
    confirm: Collection[int] = (),
    units: str = "mm",
    jaw: Jaw | None = None,
    models: Iterable[Path] = (),
    device: str = "auto",
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> Dentition:
    """Read one patient's teeth, and segment any raw scans and merged CBCT labels among the files.

    Args:
        paths: Any mix of files and directories.
        numbering: The scheme of numbered input: "fdi", "universal", "totalsegmentator", or "auto" to detect it.
        mirrored: Whether to swap left and right in numbered input, after `renumber`.
        renumber: Replacements for input or detected numbers. A new number of 0 omits the tooth.
        merge: For each detected tooth to remove, the detected tooth that it becomes part of.
        confirm: The final FDI numbers of the teeth whose quality flags the user has checked.
        units: The unit of the input's coordinates: "mm", "cm", "m", "inch" or "um".
        jaw: The jaw of a single raw scan or merged label, to override detection.
        models: Model files that replace the bundled ones.
        device: The PyTorch device, or "auto".
        on_progress: Called with the completed fraction and a description.
        is_cancelled: Polled during segmentation.

    Returns:
        The teeth in LPS millimetres, with their quality flags, including those of a stored result.

    Raises:
        InputError: A file is unusable, or the numbers or the anatomy are impossible.
        Cancelled: `is_cancelled` returned true.
    """
    parts = read_parts(paths)
    segmented = segment_parts(
        parts, jaw=jaw, units=units, models=models, device=device, on_progress=on_progress, is_cancelled=is_cancelled
    )
    return build_dentition(
        segmented, numbering, mirrored=mirrored, renumber=renumber, merge=merge, confirm=confirm, units=units
    )


def build_dentition(
    segmented: SegmentedInput,
    numbering: str = "auto",
    *,
    mirrored: bool = False,
    renumber: NumberMap | None = None,
    merge: NumberMap | None = None,
    confirm: Collection[int] = (),
    units: str = "mm",
) -> Dentition:
    """Combine the detected teeth with those that were numbered in the input. `read_case` documents the options."""
    detected_changes = {old: new for old, new in (renumber or {}).items() if old in segmented.teeth}
    input_changes = {old: new for old, new in (renumber or {}).items() if old not in segmented.teeth}
    corrected = apply_corrections(segmented, renumber=detected_changes, merge=merge)
    # `assemble_dentition` converts the units and sides of every part, so detected teeth get the inverse conversion.
    parts, scale = [], 1 / UNITS.get(units, 1)
    for fdi, mesh in corrected.teeth.items():
        name = f"FDI {get_contralateral(fdi) if mirrored else fdi}"
        parts.append(Part(name, Mesh(mesh.points * scale, mesh.faces), quality_flag=corrected.quality_flags.get(fdi)))
    parts += corrected.remaining_parts
    dentition = assemble_dentition(
        parts, numbering, mirrored=mirrored, renumber=input_changes, confirm=confirm, units=units
    )
    # The first note names the input's numbering scheme, which does not apply to detected teeth.
    notes = dentition.notes[1:] if dentition.teeth.keys() <= corrected.teeth.keys() else dentition.notes
    gums = {**dentition.gums, **{scan.jaw: scan.gum for scan in corrected.scans if not scan.labels.all()}}
    return replace(dentition, notes=(*corrected.notes, *notes), gums=gums)


def apply_corrections(
    segmented: SegmentedInput,
    *,
    renumber: NumberMap | None = None,
    merge: NumberMap | None = None,
    confirm: Collection[int] = (),
) -> SegmentedInput:
    """Merge teeth, and then renumber them. A new number of 0 relabels a tooth as gum.

    `merge` and `renumber` take the detected numbers, and `confirm` the final ones. Merging and confirming clear a
    tooth's quality flag. Renumbering clears it unless it concerns the tooth's shape.
    """
    renumber, merge = renumber or {}, merge or {}
    _check_corrections(segmented.teeth, renumber, merge)
    lookup = np.arange(max(PERMANENT) + 1)
    pieces: dict[int, list[Mesh]] = {}
    flags, changes = {}, []
    for old, mesh in segmented.teeth.items():
        lookup[old] = new = renumber.get(merge.get(old, old), merge.get(old, old))
        pieces.setdefault(new, []).append(mesh)
        if new != old:
            changes.append(Message("tooth_renumbered", old=old, new=new) if new else Message("tooth_dropped", old=old))
        flag = segmented.quality_flags.get(old)
        if flag and (flag.misfit or new == old) and new not in (0, *confirm) and old not in (*merge, *merge.values()):
            flags[new] = flag
    scans = []
    for scan in segmented.scans:
        scan_flags = {fdi: flag for fdi, flag in flags.items() if get_jaw(fdi) == scan.jaw}
        scans.append(replace(scan, labels=lookup[scan.labels], quality_flags=scan_flags))
    teeth = {fdi: _unite_pieces(pieces[fdi]) for fdi in sorted(pieces) if fdi}
    notes = (*segmented.notes, Message("numbers_changed", changes=changes)) if changes else segmented.notes
    return SegmentedInput(teeth, flags, tuple(scans), segmented.remaining_parts, notes)


def _check_corrections(teeth: Collection[int], renumber: NumberMap, merge: NumberMap) -> None:
    if absent := format_tooth_numbers({*renumber, *merge, *merge.values()} - set(teeth)):
        detected = format_tooth_numbers(teeth) or "none"
        raise InputError(f"Cannot correct {absent}: not among the teeth that segmentation found ({detected}).")
    changes = (*renumber.items(), *merge.items())
    if invalid := format_tooth_numbers(old for old, new in changes if new and new not in ROWS[get_jaw(old)]):
        raise InputError(f"Give {invalid} the FDI number of a permanent tooth in the same jaw, or 0 to drop it.")
    if chained := format_tooth_numbers(set(merge) & {*merge.values(), *renumber}):
        raise InputError(f"{chained} would be merged away, and so cannot also be merged into or renumbered.")
    counts = Counter(renumber.get(fdi, fdi) for fdi in teeth if fdi not in merge)
    if repeated := format_tooth_numbers(fdi for fdi in counts if fdi and counts[fdi] > 1):
        raise InputError(f"Two teeth would be numbered {repeated}. Renumber both, or merge them.")


def _unite_pieces(meshes: Sequence[Mesh]) -> Mesh:
    """Concatenate open pieces of a scan, which share their edges. Closed pieces are remeshed as one solid."""
    merged = merge_meshes(meshes)
    return merged if len(meshes) == 1 or len(merged.boundary) else unite_solids(meshes, merged.points)
