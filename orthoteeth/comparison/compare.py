"""Predicted teeth against a CBCT's, matched by number."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import ROWS, format_tooth_numbers, get_jaw, select_row
from orthoteeth.blas import limit_blas_threads
from orthoteeth.comparison import result
from orthoteeth.comparison.crowns import extract_crowns, get_marked_sources, require_roots
from orthoteeth.comparison.field_of_view import find_truncated_roots
from orthoteeth.comparison.jaw_fit import build_registration_table, describe_registration, register_jaws
from orthoteeth.comparison.metrics import ToothPartition, compute_tooth_metrics
from orthoteeth.comparison.result import CBCT, DISTANCE, MEASURES, METRICS, Comparison
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.result import PREDICTED, WholeTooth
from orthoteeth.messages import Message
from orthoteeth.progress import IsCancelled, OnProgress, Progress
from orthoteeth.table import Cell, Table
from orthoteeth.threads import map_in_threads

_MAX_CROWN_DISTANCE_MM = 3.0  # crowns that are further from the reference's are in other coordinates
_MISALIGNMENT_MM = 0.5
_SAME_CROWN_MM = 0.02  # no scan agrees this well with a CBCT
_SAME_ROOT_MM = 0.05  # no prediction agrees this well with a CBCT


@dataclass(frozen=True)
class _ScoredTooth:
    """A tooth in the reference's coordinates, with its metrics. `apical_axis` is None if it has no root."""

    tooth: WholeTooth
    values: Mapping[str, float]
    apical_axis: Array | None

    @property
    def has_same_root(self) -> bool:
        return self.values.get("tip_distance_mm", np.inf) < _SAME_ROOT_MM


@limit_blas_threads()
def compare(
    teeth: Mapping[int, WholeTooth],
    reference: Dentition,
    *,
    register: bool = False,
    models: Iterable[Path] = (),
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> Comparison:
    """Measure whole teeth against the same patient's CBCT.

    Args:
        teeth: A reconstruction's teeth, or any whole teeth, by FDI number, in LPS mm.
        reference: The CBCT's whole teeth.
        register: Whether to align each jaw with `reference` first, by its crowns alone and from any pose.
        models: Paths of the user's model files.
        on_progress: Called with the fraction done and the name of the step.
        is_cancelled: Polled between steps.

    Raises:
        InputError: If the inputs share no tooth, lack roots, are not aligned, or do not fit each other.
        Cancelled: If `is_cancelled` returns true.
    """
    progress = Progress(on_progress, is_cancelled)
    progress(0, "Finding the crowns")
    excluded = _find_unmatched_teeth(teeth, reference)
    require_roots(reference)
    crowns = extract_crowns(teeth, models)
    surfaces = {fdi: SurfaceIndex(reference.teeth[fdi].mesh) for fdi in crowns if fdi not in excluded}
    fits = register_jaws(crowns, surfaces, progress.select_range(0.2, 0.4)) if register else {}
    jaws = {jaw: jaw_fit.fit.matrix for jaw, jaw_fit in fits.items()} if register else dict.fromkeys(ROWS, np.eye(4))
    transforms = {fdi: jaws[get_jaw(fdi)] for fdi in surfaces if get_jaw(fdi) in jaws}
    excluded |= dict.fromkeys(surfaces.keys() - transforms.keys(), result.NOT_REGISTERED)
    crowns = {fdi: crowns[fdi].moved(matrix) for fdi, matrix in transforms.items()}
    findings = _check_alignment(crowns, surfaces)
    scores = map_in_threads(
        lambda fdi: _score_tooth(teeth[fdi].moved(transforms[fdi]), crowns[fdi], surfaces.pop(fdi)),
        transforms,
        progress.select_range(0.4, 0.95),
        "Measuring the teeth",
    )
    axes = {fdi: score.apical_axis for fdi, score in scores.items() if score.apical_axis is not None}
    if not axes:
        raise InputError("The teeth to compare are crowns without roots. Reconstruct them, and compare that result.")
    truncated = find_truncated_roots(reference.meshes, axes)
    metrics = Table(METRICS, tuple(_build_metrics_row(fdi, scores, fdi in truncated) for fdi in scores))
    records = dict(zip(scores, metrics.records(), strict=True))
    excluded |= {fdi: str(record["excluded"]) for fdi, record in records.items() if record["excluded"]}
    exclusions = Table(("fdi", "reason"), tuple(sorted(excluded.items())))
    tables = {"metrics": metrics, "means": _build_means_table(metrics), "exclusions": exclusions}
    if fits:
        tables["registration"] = build_registration_table(fits)
    notes = [*describe_registration(fits), Message("comparison_coordinates")]
    if cbct_crowns := [fdi for fdi, record in records.items() if record["crown_source"] == CBCT]:
        notes.append(Message("crowns_from_cbct", teeth=cbct_crowns))
    progress(1, "Done")
    compared = {fdi: score.tooth for fdi, score in scores.items()}
    return Comparison(compared, transforms, tables, (*findings, *_describe_exclusions(excluded)), tuple(notes))


def _find_unmatched_teeth(teeth: Mapping[int, WholeTooth], reference: Dentition) -> dict[int, str]:
    """Return the exclusion reason of each tooth that has no natural counterpart."""
    reasons = dict.fromkeys(teeth.keys() - reference.teeth.keys(), result.NOT_IN_REFERENCE)
    reasons |= dict.fromkeys(reference.teeth.keys() - teeth.keys(), result.ONLY_IN_REFERENCE)
    reasons |= {fdi: result.NO_ROOT for fdi, tooth in reference.teeth.items() if tooth.is_artificial}
    if not teeth.keys() - reasons.keys():
        raise InputError(
            f"The teeth ({format_tooth_numbers(teeth)}) and the reference ({format_tooth_numbers(reference.teeth)}) "
            "share no natural tooth. Check that both show the same jaw, and are numbered alike."
        )
    return reasons


def _check_alignment(crowns: Mapping[int, Mesh], reference: Mapping[int, SurfaceIndex]) -> list[Message]:
    """Return a finding for each jaw that is slightly misaligned. Raise InputError for one in other coordinates."""
    findings = []
    for jaw in ROWS:
        closest = [reference[fdi].find_closest(crowns[fdi].sample_points(100)[0]) for fdi in select_row(crowns, jaw)]
        distance = np.median([points.distances.mean() for points in closest] or 0)
        if distance > _MAX_CROWN_DISTANCE_MM:
            raise InputError(Message("crowns_not_registered", jaw=jaw, distance_mm=distance), {"register": True})
        if distance > _MISALIGNMENT_MM:
            findings.append(Message("crowns_misaligned", jaw=jaw, distance_mm=distance))
    return findings


def _score_tooth(tooth: WholeTooth, crown: Mesh, reference: SurfaceIndex) -> _ScoredTooth:
    partition = ToothPartition.from_meshes(tooth.mesh, crown)
    values, distances = compute_tooth_metrics(tooth, partition, reference)
    tooth = WholeTooth(tooth.mesh, {**tooth.point_data, DISTANCE: distances.astype(np.float32)})
    return _ScoredTooth(tooth, values, partition.axis if partition.has_root else None)


def _build_metrics_row(fdi: int, scores: Mapping[int, _ScoredTooth], is_truncated: bool) -> tuple[Cell, ...]:
    """Build one row of METRICS. A surface that coincides with the reference's came from it, marked or not."""
    score = scores[fdi]
    jaw_scores = [scores[other] for other in select_row(scores, get_jaw(fdi))]
    crown_distance = score.values["crown_distance_mm"]
    crown_source, root_source = get_marked_sources(score.tooth)
    if crown_distance < _SAME_CROWN_MM:
        crown_source = CBCT
    is_jaw_copied = np.mean([other.has_same_root for other in jaw_scores]) > 0.5
    if score.has_same_root or (is_jaw_copied and PREDICTED not in score.tooth.point_data):
        root_source = CBCT
    crown_limit = max(_MISALIGNMENT_MM, 3 * np.median([other.values["crown_distance_mm"] for other in jaw_scores]))
    reasons = {
        result.ROOT_FROM_CBCT: root_source == CBCT,
        result.NO_ROOT: score.apical_axis is None,
        result.ROOT_CUT: is_truncated,
        result.CROWN_DIFFERS: "root_asd_mm" not in score.values or crown_distance > crown_limit,
    }
    values = {} if score.tooth.has_cbct_root else score.values
    cells = (round(values[name], 3) + 0.0 if name in values else None for name in MEASURES)
    return fdi, *cells, crown_source, root_source, next((reason for reason, holds in reasons.items() if holds), "")


def _build_means_table(metrics: Table) -> Table:
    included = [record for record in metrics.records() if not record["excluded"]]
    rows: list[tuple[Cell, ...]] = []
    for name in MEASURES:
        values = np.array([record[name] for record in included if record[name] is not None], float)
        mean = round(float(values.mean()), 3) + 0.0 if len(values) else None
        rows.append((name, len(values), mean, round(float(values.std(ddof=1)), 3) if len(values) > 1 else None))
    return Table(("measure", "teeth", "mean", "sd"), tuple(rows))


def _describe_exclusions(excluded: Mapping[int, str]) -> list[Message]:
    by_reason = defaultdict(list)
    for fdi, reason in sorted(excluded.items()):
        by_reason[reason].append(fdi)
    return [Message("teeth_excluded", reason=reason, teeth=teeth) for reason, teeth in by_reason.items()]
