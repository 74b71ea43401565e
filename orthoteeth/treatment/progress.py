"""Progress checks: how far a later scan has come along a stored plan. docs/staging.md defines the tables."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.crown import Crown, Crowns
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.movements import COLUMNS, build_movement_table, compute_movement
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw, select_row
from orthoteeth.arrangement.result import Setup, Transforms
from orthoteeth.blas import limit_blas_threads
from orthoteeth.comparison.movement import movement
from orthoteeth.comparison.result import Movement
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import (
    Array,
    fit_rigid,
    invert_pose,
    normalize_vectors,
    rotate_about_pivot,
    to_rotation_vector,
    transform_points,
)
from orthoteeth.messages import Message
from orthoteeth.progress import IsCancelled, OnProgress, Progress
from orthoteeth.table import Cell, Table, round_cell

# Smaller differences are not clinically relevant (Grünheid et al., Angle Orthod 2017;87:809).
_TOLERANCE_MM = 0.5
_TOLERANCE_DEG = 2.0
_UNSTAGED_STEPS = 100  # the resolution with which a plan without stages is searched
_MAX_RESIDUAL_MM = 0.75  # of the best stage, above which the treatment is not following the plan
_SUMMARY_COLUMNS = ("fdi", "status", "planned_mm", "achieved_percent", "deviation_mm", "deviation_deg")


@dataclass(frozen=True)
class ProgressCheck(Movement):
    """A `Movement` from the plan's start to a later scan, with the tables `progress` and `stages_reached`.

    Attributes:
        stage: The stage that fits the scan best, or None if the plan has no stages.
        jaw_stages: The same for each jaw.
    """

    stage: int | None
    jaw_stages: Mapping[Jaw, int]


@limit_blas_threads()
def check_progress(
    start: Dentition,
    setup: Setup,
    scan: Dentition,
    *,
    stage: int | None = None,
    reference: Collection[int] = (),
    models: Iterable[Path] = (),
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> ProgressCheck:
    """Compare each tooth's achieved movement with its planned one, and find the stage that the patient has reached.

    Args:
        start: The teeth from which `setup` was planned, in LPS mm.
        setup: The plan, with or without stages.
        scan: The teeth at a later visit, in any pose.
        stage: The stage that the patient has worn. Teeth are judged against it, or else against the stage reached.
        reference: FDI numbers of teeth that did not move. Other jaws are superimposed on their best-fitting stage.
        models: Paths of the user's model files.
        on_progress: Called with the fraction done and the name of the step.
        is_cancelled: Polled between steps.

    Returns:
        Transforms and tables in the coordinates of `start`.

    Raises:
        InputError: The scan is another patient's, or `stage` is not one of the plan's.
        Cancelled: `is_cancelled` returned true.
    """
    progress, models = Progress(on_progress, is_cancelled), tuple(models)
    if stage is not None and not 0 <= stage < len(setup.stages):
        raise InputError(Message("stage_not_in_plan", stage=stage, count=max(len(setup.stages) - 1, 0)))
    start = start.moved(dict.fromkeys(setup.transforms, np.eye(4)))
    measured = movement(start, scan, reference or None, models=models, on_progress=progress.select_range(0, 0.8))
    progress(0.8, "Finding the stage")
    crowns = fit_crowns(start, models)
    stages = setup.stages or _interpolate_setup(crowns, setup.transforms)
    matrices, distances = {}, {}
    for jaw in ROWS:
        if teeth := select_row(measured.transforms, jaw):
            is_fixed = bool(select_row(reference, jaw))
            matrices[jaw], distances[jaw] = _fit_stages(crowns, teeth, measured.transforms, stages, is_fixed)
    # The square root keeps a few teeth that lag far behind from outweighing those that follow the plan.
    costs = {jaw: np.sqrt(values).sum(1) for jaw, values in distances.items()}
    residuals = {jaw: values.mean(1) for jaw, values in distances.items()}
    overall = int(np.sum([*costs.values()], axis=0).argmin())
    # A jaw that rests for some stages fits them all, so take the one nearest to the other jaw's.
    offsets = 1e-4 * np.abs(np.arange(len(stages)) - overall)
    reached = {jaw: int((values + offsets).argmin()) for jaw, values in costs.items()}
    corrections = {jaw: matrices[jaw][index] for jaw, index in reached.items()}
    achieved = {fdi: corrections[get_jaw(fdi)] @ matrix for fdi, matrix in measured.transforms.items()}
    expected = {fdi: stages[reached[get_jaw(fdi)] if stage is None else stage][fdi] for fdi in achieved}
    rows = [_build_row(crowns[fdi], setup.transforms[fdi], expected[fdi], achieved[fdi]) for fdi in achieved]
    columns = [f"{kind}_{column}" for column in COLUMNS for kind in ("planned", "achieved")]
    last = len(stages) - 1
    jaw_rows = (
        (jaw, index if setup.stages else None, round(100 * index / last), round_cell(residuals[jaw][index]))
        for jaw, index in reached.items()
    )
    tables = {
        "stages_reached": Table(("jaw", "stage", "plan_percent", "residual_mm"), tuple(jaw_rows)),
        "progress": Table((*_SUMMARY_COLUMNS, *columns), tuple(rows)),
        "movements": build_movement_table(crowns, achieved),
        "fits": measured.tables["fits"],
    }
    findings = list(measured.findings)
    for status in ("behind", "ahead", "off track"):
        if teeth := [fdi for fdi, row in zip(achieved, rows, strict=True) if row[1] == status]:
            findings.append(Message("teeth_not_tracking", status=status, teeth=teeth))
    notes = [Message("stage_reached", stage=overall, count=last) if setup.stages else Message("plan_has_no_stages")]
    for jaw, index in reached.items():
        is_on_track = [row[1] == "on track" for fdi, row in zip(achieved, rows, strict=True) if get_jaw(fdi) == jaw]
        is_scattered = bool(setup.stages) and stage is None and np.mean(is_on_track) < 0.5
        if residuals[jaw][index] > _MAX_RESIDUAL_MM or is_scattered:
            findings.append(Message("no_stage_fits", jaw=jaw, residual_mm=residuals[jaw][index]))
        teeth = select_row(reference, jaw)
        notes.append(Message("superimposed_on_teeth" if teeth else "superimposed_on_stage", jaw=jaw, teeth=teeth))
    superimposition = {fdi: corrections[get_jaw(fdi)] @ matrix for fdi, matrix in measured.superimposition.items()}
    reached = reached if setup.stages else {}
    return ProgressCheck(
        achieved, superimposition, tables, tuple(findings), tuple(notes), overall if setup.stages else None, reached
    )


def _interpolate_setup(crowns: Crowns, transforms: Transforms) -> tuple[Transforms, ...]:
    """Return evenly spaced poses from the start to the setup."""
    fractions, paths = np.linspace(0, 1, _UNSTAGED_STEPS + 1)[:, None], {}
    for fdi, matrix in transforms.items():
        centre = crowns[fdi].centre
        shift = transform_points(matrix, centre) - centre
        paths[fdi] = rotate_about_pivot(centre, fractions * to_rotation_vector(matrix), fractions * shift)
    return tuple(dict(zip(paths, poses, strict=True)) for poses in zip(*paths.values(), strict=True))


def _fit_stages(
    crowns: Crowns, teeth: list[int], achieved: Transforms, stages: tuple[Transforms, ...], is_fixed: bool
) -> tuple[Array, Array]:
    """Superimpose one jaw's achieved poses on every stage, minimizing the teeth's summed distances.

    Returns:
        The (stages, 4, 4) superimpositions, which are the identity if `is_fixed`, and (stages, teeth) distances in mm.
    """
    points = np.array([crowns[fdi].closed.points[::60] for fdi in teeth])
    source = transform_points(np.array([achieved[fdi] for fdi in teeth]), points).reshape(-1, 3)
    targets = transform_points(np.array([[stage[fdi] for fdi in teeth] for stage in stages]), points)
    targets = targets.reshape(len(stages), -1, 3)
    matrices, weights = np.tile(np.eye(4), (len(stages), 1, 1)), np.ones(targets.shape[:2])
    for _ in range(1 if is_fixed else 25):
        if not is_fixed:
            matrices = fit_rigid(np.broadcast_to(source, targets.shape), targets, weights)
        squares = ((transform_points(matrices, source) - targets) ** 2).sum(2)
        distances = np.sqrt(squares.reshape(len(stages), len(teeth), -1).mean(2))
        weights = np.repeat(1 / np.hypot(distances, 0.02), points.shape[1], axis=1)
    return matrices, distances


def _build_row(crown: Crown, planned: Array, expected: Array, achieved: Array) -> tuple[Cell, ...]:
    """Judge a tooth against its `expected` pose, and measure its progress along its `planned` movement."""
    points = crown.closed.points
    to_planned, to_expected, to_achieved = (
        (transform_points(matrix, points) - points).ravel() for matrix in (planned, expected, achieved)
    )
    planned_mm = np.linalg.norm(to_planned) / np.sqrt(len(points))
    percent = round(100 * (to_achieved @ to_planned) / (to_planned @ to_planned)) if planned_mm > 0.25 else None
    offset_mm = np.linalg.norm(transform_points(achieved, crown.centre) - transform_points(expected, crown.centre))
    angle = np.degrees(np.linalg.norm(to_rotation_vector(achieved @ invert_pose(expected))))
    status = "on track"
    if offset_mm > _TOLERANCE_MM or angle > _TOLERANCE_DEG:
        deviation = to_achieved - to_expected
        cosine = normalize_vectors(deviation) @ normalize_vectors(to_planned)
        status = "off track" if abs(cosine) < 0.5 else "ahead" if cosine > 0 else "behind"
    values = np.c_[compute_movement(crown, planned), compute_movement(crown, achieved)].ravel()
    return crown.fdi, status, round_cell(planned_mm), percent, *map(round_cell, np.r_[offset_mm, angle, values])
