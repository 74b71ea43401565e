"""Splits labels that hold all of a jaw's teeth into single numbered teeth."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_side, get_tooth_position
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.names import parse_jaw
from orthoteeth.io.parts import Part, format_parts
from orthoteeth.io.volumes import mesh_label_map
from orthoteeth.messages import Message
from orthoteeth.progress import IsCancelled, OnProgress, Progress
from orthoteeth.segmentation.merged.borders import refine_borders
from orthoteeth.segmentation.merged.numbering import MIN_TOOTH_LOG_LIKELIHOOD, RowNumbering, number_pieces
from orthoteeth.segmentation.merged.profiles import ProfileCatalogue
from orthoteeth.segmentation.merged.recognition import JAW_BY_VALUE, is_merged, rank_apical_directions
from orthoteeth.segmentation.merged.rows import PieceRow, build_rows
from orthoteeth.segmentation.merged.splitting import VOXEL_MM, VoxelSolid
from orthoteeth.segmentation.result import SegmentedInput
from orthoteeth.threads import map_in_threads

_NAME_BY_VALUE = {1: "Maxilla and upper skull", 2: "Mandible", 5: "Mandibular canal"}  # DentalSegmentator's labels
_NAME_WEIGHT = 30.0  # log-odds in favour of the jaw that a name or a label value indicates
_CERTAIN_LOG_LIKELIHOOD = -11.0  # With a higher median, no other apical direction is tried.
_MAX_FRAGMENT_MM3 = 200.0
_MAX_TOOTH_LENGTH_MM = 32.0


class _SplitLabel(NamedTuple):
    part: Part
    solid: VoxelSolid
    pieces: Array
    rows: Sequence[PieceRow]


def split_teeth(
    parts: Sequence[Part],
    *,
    jaw: Jaw | None = None,
    models: Iterable[Path] = (),
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> SegmentedInput:
    """Split and number the merged labels among `parts`, in any pose. `jaw` sets the jaw of a single row of teeth.

    Raises:
        InputError: No part is a row of teeth, or the rows cannot be numbered.
    """
    progress, merged = Progress(on_progress, is_cancelled), [part for part in parts if is_merged(part)]
    catalogue = ProfileCatalogue.load_from_models(models)
    progress(0, description := "Splitting the merged teeth")
    step = progress.select_range(0, 0.6)
    splits = map_in_threads(lambda i: _split_label(merged[i], catalogue), range(len(merged)), step, description)
    labels = [label for label in splits.values() if label]
    if not labels and len(parts) - len(merged) >= MIN_TOOTH_COUNT:  # single teeth, and a bone that resembled a row
        return SegmentedInput({}, {}, remaining_parts=tuple(parts))
    if not labels:
        raise InputError(Message("label_not_teeth", names=format_parts(merged or parts)))
    numberings = _number_rows(labels, jaw, catalogue)
    flags = {fdi: flag for numbering in numberings for fdi, flag in numbering.quality_flags.items()}
    numbers = [{piece: fdi for _ in label.rows for piece, fdi in numberings.pop(0).numbers.items()} for label in labels]
    progress(0.6, description := "Drawing the borders between the teeth")
    step = progress.select_range(0.6, 1)
    results = map_in_threads(
        lambda i: _extract_teeth(labels[i], numbers[i], catalogue), range(len(labels)), step, description
    )
    teeth = {fdi: mesh for own_teeth, _ in results.values() for fdi, mesh in own_teeth.items()}
    omitted_mm3 = sum(own_omitted_mm3 for _, own_omitted_mm3 in results.values())
    notes = [Message("merged_labels_split")]
    if omitted_mm3 > 50:
        notes.append(Message("pieces_omitted", volume=omitted_mm3))
    progress(1, "Done")
    quality_flags = {fdi: flag for fdi, flag in flags.items() if flag and fdi in teeth}
    return SegmentedInput(
        dict(sorted(teeth.items())), quality_flags, (), _collect_other_parts(parts, labels), tuple(notes)
    )


def _split_label(part: Part, catalogue: ProfileCatalogue) -> _SplitLabel | None:
    """Split a part into pieces, or return None if no apical direction gives pieces that resemble teeth."""
    solid = VoxelSolid.from_mesh(part.mesh)
    basins, best, best_score = solid.compute_watershed(), None, MIN_TOOTH_LOG_LIKELIHOOD
    for _, apical in rank_apical_directions(part.mesh):
        pieces, rows = build_rows(solid, solid.merge_basins(basins, apical), apical, catalogue)
        scores = [catalogue.compute_log_likelihoods(profile).max() for row in rows for profile in row.profiles.values()]
        if len(scores) >= MIN_TOOTH_COUNT - 1 and np.median(scores) > best_score:
            best, best_score = _SplitLabel(part, solid, pieces, rows), float(np.median(scores))
        if best_score > _CERTAIN_LOG_LIKELIHOOD:
            break
    if best and best.rows[1:] and any(p.length > _MAX_TOOTH_LENGTH_MM for r in best.rows for p in r.profiles.values()):
        raise InputError(Message("jaws_fused", names=str(part)))
    return best


def _number_rows(labels: Sequence[_SplitLabel], jaw: Jaw | None, catalogue: ProfileCatalogue) -> list[RowNumbering]:
    """Return a numbering for each row, each for a different jaw."""
    rows, names = [row for label in labels for row in label.rows], format_parts(label.part for label in labels)
    if len(rows) > len(ROWS) or (len(rows) > 1 and rows[0].arch.occlusal @ rows[1].arch.occlusal > 0.5):
        raise InputError(Message("jaw_labelled_twice", names=names))
    named_jaws = [JAW_BY_VALUE.get(label.part.value) or parse_jaw(label.part.name) for label in labels]
    candidates = {(index, own): number_pieces(row, own, catalogue) for index, row in enumerate(rows) for own in ROWS}

    def score_jaws(jaws: Sequence[Jaw]) -> float:
        match_count = sum(jaws[i] == named for i, named in enumerate(named_jaws)) if len(rows) == len(labels) else 0
        return sum(candidates[key].total for key in enumerate(jaws)) + _NAME_WEIGHT * match_count

    jaws = (jaw,) if jaw and len(rows) == 1 else max(permutations(ROWS, len(rows)), key=score_jaws)
    numberings = [candidates[key] for key in enumerate(jaws)]
    numbers = [fdi for numbering in numberings for fdi in numbering.numbers.values()]
    if len(set(map(get_side, numbers))) < 2 and all(get_tooth_position(fdi) > 2 for fdi in numbers):
        raise InputError(Message("row_side_unknown", names=names))
    return numberings


def _extract_teeth(
    label: _SplitLabel, numbers: dict[int, int], catalogue: ProfileCatalogue
) -> tuple[dict[int, Mesh], float]:
    """Return the label's teeth by FDI number, and the volume in mm³ that belongs to none. `numbers` is by piece."""
    profiles = {piece: profile for row in label.rows for piece, profile in row.profiles.items()}
    volumes = np.bincount(label.pieces) * VOXEL_MM**3
    fragments = [piece for piece in profiles if piece not in numbers and volumes[piece] < _MAX_FRAGMENT_MM3]
    lookup = np.array([numbers.get(piece, 0) for piece in range(len(volumes))], np.uint8)
    voxels = lookup[label.solid.merge_fragments(label.pieces, fragments)]
    omitted_mm3 = (voxels == 0).sum() * VOXEL_MM**3
    voxels = refine_borders(label.solid, voxels, {fdi: profiles[piece] for piece, fdi in numbers.items()}, catalogue)
    parts = mesh_label_map(label.solid.to_volume(voxels), label.solid.ijk_to_lps, "")
    tree = KDTree(label.part.mesh.points, balanced_tree=False)
    return {p.value: _project_onto_surface(p.mesh, label.part.mesh, tree) for p in parts if p.value}, omitted_mm3


def _project_onto_surface(tooth: Mesh, surface: Mesh, tree: KDTree) -> Mesh:
    """Move a tooth's outer vertices back onto the label's surface, because remeshing rounds off cusps and apices."""
    distances, nearest = tree.query(tooth.points)
    normals = surface.vertex_normals[nearest]
    heights = np.einsum("nx,nx->n", surface.points[nearest] - tooth.points, normals)
    cosines = np.abs(np.einsum("nx,nx->n", tooth.vertex_normals, normals))
    weights = np.clip(4 * (cosines - 0.6), 0, 1) * np.clip(2 - distances / VOXEL_MM, 0, 1)
    return Mesh(tooth.points + (weights * heights)[:, None] * normals, tooth.faces)


def _collect_other_parts(parts: Sequence[Part], labels: Sequence[_SplitLabel]) -> tuple[Part, ...]:
    """Return the parts that were not split. DentalSegmentator's get names, or they would be teeth 1, 2 and 5."""
    sources = {label.part.name for label in labels if label.part.value in JAW_BY_VALUE}
    others = [part for part in parts if all(part is not label.part for label in labels)]
    for index, part in enumerate(others):
        if part.name in sources and part.value in _NAME_BY_VALUE:
            others[index] = replace(part, name=_NAME_BY_VALUE[part.value], value=None)
    return tuple(others)
