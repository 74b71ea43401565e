"""A user's CBCT segmentations, with any scans and panoramics of the same patients, as training data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.jaw_frame import estimate_jaw_frame
from orthoteeth.anatomy.numbering import ROWS, get_jaw, get_tooth_position, select_row
from orthoteeth.cohort.manifest import ManifestEntry, read_manifest
from orthoteeth.comparison.field_of_view import find_truncated_roots
from orthoteeth.comparison.jaw_fit import register_jaws
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import Array, invert_pose, transform_points
from orthoteeth.inpainting.estimation import DentitionEstimate
from orthoteeth.inpainting.outline_checks import check_outlines
from orthoteeth.inpainting.shape_space import ShapeSpace
from orthoteeth.io.case_directories import get_patient_name, list_cases
from orthoteeth.io.reading import is_readable
from orthoteeth.jobs.inputs import read_cbct, read_panoramic, read_teeth
from orthoteeth.jobs.settings import Reading
from orthoteeth.workflows.outlines import find_outlines
from orthoteeth.workflows.runtime import Runtime
from training.inpainting.evaluation_case import EvaluationCase
from training.inpainting.registration import RegisteredTooth, Templates, compute_upright_frame, register_tooth
from training.inpainting.shape_space import get_templates

_MAX_ERROR_MM = 0.3  # of a registered template


def list_entries(paths: Sequence[Path]) -> dict[str, ManifestEntry]:
    """Read manifests, and list directories that have a label map or a subdirectory of whole teeth for each patient."""
    entries: dict[str, ManifestEntry] = {}
    for path in paths:
        if not path.is_dir():
            entries |= {f"{entry.patient} (line {entry.line} of {path})": entry for entry in read_manifest(path)}
            continue
        directory = path / "labelsTr" if (path / "labelsTr").is_dir() else path  # the layout of ToothFairy and nnU-Net
        for name, files in list_cases(directory, is_readable).items():
            entries |= {str(file): ManifestEntry(0, get_patient_name(name), cbct=file) for file in files}
    return entries


@dataclass(frozen=True)
class UserDataReader:
    """Reads and registers a user's cases. `space` supplies the templates, and the projection of real outlines."""

    space: ShapeSpace
    cbct_reading: Reading
    runtime: Runtime

    @cached_property
    def templates(self) -> Templates:
        return get_templates(self.space)

    def read_case(self, entry: ManifestEntry) -> EvaluationCase:
        """Read a case in the CBCT's coordinates. Without a scan, the crowns are cut from the CBCT's teeth."""
        if entry.fault or not entry.cbct:
            raise InputError(entry.fault or "It has no CBCT to learn roots from. Give one in the column cbct.")
        cbct = read_cbct([entry.cbct], self.cbct_reading, self.runtime, option_prefix="").teeth
        crowns = cbct.meshes
        if entry.scans:
            scan = read_teeth(entry.scans, Reading(), self.runtime).meshes
            fits = register_jaws(scan, {fdi: SurfaceIndex(mesh) for fdi, mesh in cbct.meshes.items()})
            crowns = {fdi: scan[fdi].moved(fits[get_jaw(fdi)].fit.matrix) for fdi in scan if get_jaw(fdi) in fits}
        outlines = find_outlines(read_panoramic(entry.panoramic, entry.outlines), crowns, self.runtime).polygons
        if outlines:
            check_outlines(outlines, crowns)
        truth = _select_whole_teeth(cbct)
        if not truth:
            raise InputError("No tooth in it has its whole root. Give a CBCT whose field of view holds the roots.")
        return EvaluationCase(truth, crowns, outlines)

    def register_teeth(self, entry: ManifestEntry) -> list[RegisteredTooth]:
        """Register a case's teeth, and omit those that no template fits, such as teeth distorted by metal."""
        case, teeth = self.read_case(entry), []
        fit = case.fit_shapes(self.space, "outline") if case.outlines else None
        for fdi, frame in _compute_upright_frames(case.truth, case.crowns).items():
            tooth = register_tooth(self.templates, entry.patient, fdi, case.truth[fdi], frame)
            if tooth.error_mm <= _MAX_ERROR_MM:
                teeth.append(_attach_outline(tooth, fit) if fit else tooth)
        if not teeth:
            raise InputError("None of its teeth has the shape that its number asks for. Check the numbers.")
        return teeth


def _attach_outline(tooth: RegisteredTooth, fit: DentitionEstimate) -> RegisteredTooth:
    """Add the tooth's back-projected outline, if it has one that the decoder can use."""
    if fit.outlines is None or not fit.has_outline(tooth.fdi):
        return tooth
    estimate = fit.estimates[tooth.fdi]
    rows, view = fit.outlines.project_outline(tooth.fdi, estimate)
    if len(rows) < 3:
        return tooth
    outline = transform_points(estimate.pose, np.insert(rows[:, :2], 1, 0, axis=1))
    return replace(tooth, outline=outline, ray=estimate.pose[:3, :3] @ np.insert(view, 1, 1))


def _select_whole_teeth(cbct: Dentition) -> dict[int, Mesh]:
    """Omit truncated roots, and third molars, many of which are unerupted and have incomplete roots."""
    natural = {fdi: tooth.mesh for fdi, tooth in cbct.teeth.items() if tooth.kind == "natural"}
    teeth = {fdi: mesh for fdi, mesh in natural.items() if get_tooth_position(fdi) < 8}
    frames = _compute_upright_frames(teeth, cbct.meshes)
    truncated = find_truncated_roots(teeth, {fdi: -frame[:3, 2] for fdi, frame in frames.items()})
    return {fdi: mesh for fdi, mesh in teeth.items() if fdi not in truncated}


def _compute_upright_frames(teeth: Mapping[int, Mesh], reference: Mapping[int, Mesh]) -> dict[int, Array]:
    """Return the frames of the `teeth` in the jaws that the `reference` teeth can orient."""
    frames = {}
    for jaw in ROWS:
        if row := select_row(reference, jaw):
            jaw_frame = estimate_jaw_frame({fdi: reference[fdi] for fdi in row})
            for fdi in select_row(teeth, jaw):
                frames[fdi] = jaw_frame @ compute_upright_frame(fdi, teeth[fdi].moved(invert_pose(jaw_frame)))
    return frames
