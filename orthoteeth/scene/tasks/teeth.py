"""Converts a snapshot of the input to numbered teeth, segmenting it if necessary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from orthoteeth.anatomy.dentition import Dentition, QualityFlags, Tooth, ToothKind
from orthoteeth.anatomy.numbering import ROWS, Jaw, Scheme, get_jaw
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.rigid import Array, invert_pose, normalize_vectors, transform_points
from orthoteeth.jobs.settings import Reading
from orthoteeth.messages import Message
from orthoteeth.reporting.coloured_teeth import Frames, compute_view_frames
from orthoteeth.scene.snapshots import InputSnapshot, Signatures, compute_signatures
from orthoteeth.segmentation.intake import apply_corrections
from orthoteeth.segmentation.pipeline import needs_segmenting
from orthoteeth.segmentation.result import SegmentedInput
from orthoteeth.workflows.runtime import Runtime

_LABEL_GAP_MM = 1.0
_CROWN_HEIGHT_MM = 8.0


@dataclass(frozen=True)
class InputSummary:
    """What the input holds. It is `raw` if a scan or merged labels still have to be segmented."""

    scheme: Scheme = "fdi"
    notes: Sequence[Message] = ()
    kinds: Mapping[int, ToothKind] = field(default_factory=dict)
    signatures: Signatures = field(default_factory=dict)
    frames: Frames = field(default_factory=dict)
    raw: bool = False

    @classmethod
    def from_dentition(cls, dentition: Dentition) -> "InputSummary":
        kinds, meshes = {fdi: tooth.kind for fdi, tooth in dentition.teeth.items()}, dentition.meshes
        return cls(dentition.scheme, dentition.notes, kinds, compute_signatures(meshes), compute_view_frames(meshes))


@dataclass(frozen=True)
class LoadedInput:
    """Teeth that a workflow can start from, and the bone that came with them."""

    dentition: Dentition
    summary: InputSummary
    bone: Sequence[Mesh]


@dataclass(frozen=True)
class DetectedTeeth:
    """Segmented teeth for the user to check. `label_positions` are where their numbers are shown."""

    teeth: Mapping[int, Tooth]
    quality_flags: QualityFlags
    gums: Mapping[Jaw, Mesh]
    bone: Mesh | None
    frames: Frames
    label_positions: Mapping[int, Array]
    notes: Sequence[Message]


def generate_sample(runtime: Runtime, raw: bool) -> dict[int, Mesh] | dict[Jaw, Mesh]:
    from orthoteeth.anatomy.synthetic import synthetic_patient
    from orthoteeth.anatomy.synthetic_scan import build_synthetic_scan

    runtime.progress(0.1, "Generating the synthetic patient")
    patient = synthetic_patient()
    return {jaw: build_synthetic_scan(patient, jaw) for jaw in ROWS} if raw else patient.meshes


def summarize_input(runtime: Runtime, snapshot: InputSnapshot) -> InputSummary:
    """Read the numbered teeth. This runs no network, so it is fast enough to run in the background."""
    runtime.progress(0, "Reading the teeth")
    parts = tuple(snapshot.extract_parts())
    is_raw = needs_segmenting(parts)
    try:
        dentition = snapshot.reading.build_dentition(SegmentedInput({}, {}, remaining_parts=parts))
        summary = InputSummary.from_dentition(dentition)
    except InputError:
        if is_raw:
            return InputSummary(raw=True)
        raise
    return replace(summary, raw=is_raw and len(summary.frames) < len(ROWS))


def load_dentition(runtime: Runtime, snapshot: InputSnapshot) -> LoadedInput | DetectedTeeth:
    """Return the numbered teeth, or DetectedTeeth if the input had to be segmented."""
    segmented = _segment_snapshot(runtime, snapshot)
    if segmented.teeth:
        return _collect_teeth(segmented, snapshot.reading)
    dentition = snapshot.reading.build_dentition(segmented)
    dentition = replace(dentition, notes=(*snapshot.notes, *dentition.notes))
    bone = snapshot.reading.select_bone(segmented, dentition)
    return LoadedInput(dentition, InputSummary.from_dentition(dentition), bone)


def detect_teeth(runtime: Runtime, snapshot: InputSnapshot) -> DetectedTeeth:
    """Segment the input. Teeth that are numbered already are included, so that they can be corrected too."""
    return _collect_teeth(_segment_snapshot(runtime, snapshot), snapshot.reading)


def merge_teeth(_runtime: Runtime, meshes: Mapping[int, Mesh], fdi: int, into: int) -> Mesh:
    return apply_corrections(SegmentedInput(meshes, {}), merge={fdi: into}).teeth[into]


def _segment_snapshot(runtime: Runtime, snapshot: InputSnapshot) -> SegmentedInput:
    runtime.progress(0, "Reading the teeth")
    return snapshot.reading.segment_parts(snapshot.extract_parts(), runtime)


def _collect_teeth(segmented: SegmentedInput, reading: Reading) -> DetectedTeeth:
    """Combine segmented and numbered teeth, without a plausibility check: the user has yet to correct them."""
    try:
        numbered = reading.build_dentition(SegmentedInput({}, {}, remaining_parts=segmented.remaining_parts))
    except InputError:
        if not segmented.teeth:
            raise
        numbered = Dentition({})
    teeth, flags = dict(numbered.teeth), segmented.quality_flags
    for fdi, mesh in segmented.teeth.items():
        teeth[fdi] = Tooth(mesh, "unconfirmed" if fdi in flags and flags[fdi].misfit else "natural")
    meshes = {fdi: tooth.mesh for fdi, tooth in teeth.items()}
    frames, bone = compute_view_frames(meshes), reading.select_bone(segmented, numbered)
    return DetectedTeeth(
        dict(sorted(teeth.items())),
        flags,
        {scan.jaw: scan.gum for scan in segmented.scans},
        merge_meshes(bone) if bone else None,
        frames,
        {fdi: _locate_label(fdi, mesh, frames[get_jaw(fdi)]) for fdi, mesh in meshes.items() if get_jaw(fdi) in frames},
        segmented.notes,
    )


def _locate_label(fdi: int, mesh: Mesh, frame: Array) -> Array:
    """Return a point just outside the crown's facial surface, which is visible in both side and occlusal views."""
    points = transform_points(invert_pose(frame), mesh.points)
    heights = points[:, 2] * (1 if get_jaw(fdi) == "lower" else -1)
    crown = points[heights > heights.max() - _CROWN_HEIGHT_MM]
    centre = crown.mean(0)
    outward = normalize_vectors(np.array([centre[0], min(centre[1], 0), 0]))
    return transform_points(frame, centre + outward * (((crown - centre) @ outward).max() + _LABEL_GAP_MM))
