"""Staging: the path from the input to a setup, with its schedule and the movements that aligners achieve poorly."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.movements import compute_movement
from orthoteeth.anatomy.numbering import get_tooth_position
from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.arrangement.plan import StageLimits
from orthoteeth.arrangement.result import Setup, Transforms
from orthoteeth.arrangement.stage_metric import StepMetric, estimate_apices
from orthoteeth.arrangement.stage_path import StagePlanner
from orthoteeth.arrangement.stage_reductions import ReductionSchedule
from orthoteeth.geometry.rigid import Array, transform_points
from orthoteeth.messages import Message
from orthoteeth.progress import SILENT, Progress
from orthoteeth.table import Cell, Table, round_cell

_DEFAULT_LIMITS = StageLimits()
_COLUMNS = ("fdi", "first_stage", "last_stage", "crown_travel_mm", "apex_travel_mm", "difficult_movements")

# Movements that aligners achieve poorly: the index into `compute_movement`'s values, their sign (0 for either), and
# the thresholds for incisors, canines, premolars and molars.
_DIFFICULT_MOVEMENTS = {
    "mesial movement": (0, 1, (np.inf, np.inf, 2.0, 2.0)),
    "distal movement": (0, -1, (np.inf, np.inf, np.inf, 2.5)),
    "extrusion": (2, 1, (1.5, 1.5, 1.0, 1.0)),
    "intrusion": (2, -1, (2.5, 2.5, 1.0, 1.0)),
    "tip": (3, 0, (15.0, 15.0, 15.0, 10.0)),
    "torque": (4, 0, (15.0, 15.0, 15.0, 15.0)),
    "rotation": (5, 0, (30.0, 15.0, 15.0, 15.0)),
}
_TOOTH_GROUPS = (0, 0, 1, 2, 2, 3, 3, 3)  # by tooth position


def stage_setup(
    setup: Setup, crowns: Crowns, collisions: Sequence[CollisionModel], limits: StageLimits, progress: Progress = SILENT
) -> Setup:
    """Add the stages, the `staging` table, each reduction's stage in the `ipr` table, and findings on them.

    Args:
        setup: Teeth whose transform is the identity never move.
        crowns: The fitted crowns before treatment.
        collisions: One for both jaws if they are in occlusion, and otherwise one for each jaw.
        limits: The largest movement in one stage.
        progress: Receives progress reports.
    """
    reductions = setup.tables.get("ipr")
    records = reductions.records() if reductions else []
    contacts = [(int(str(record["mesial_tooth"])), int(str(record["distal_tooth"]))) for record in records]
    paths, findings = [], []
    schedule: dict[tuple[int, int], tuple[int, bool]] = {}
    for collision, subtask in zip(collisions, progress.split_range(len(collisions)), strict=True):
        own_crowns = {fdi: crowns[fdi] for fdi in collision.teeth}
        goal = np.array([setup.transforms[fdi] for fdi in collision.teeth])
        reduction = ReductionSchedule(collision, crowns, contacts, goal)
        metric = StepMetric.from_crowns(own_crowns, _clamp_limits(limits))
        planner = StagePlanner(collision, own_crowns, metric, goal, reduction.find_closed_contacts)
        path, colliding = planner.plan_path(subtask)
        path = _simplify_path(path, replace(metric, limits=limits))
        paths.append([dict(zip(collision.teeth, poses, strict=True)) for poses in path])
        schedule |= reduction.find_stages(path)
        if colliding:
            findings.append(Message("stages_collide", colliding=colliding))
    stages = tuple(
        {fdi: matrix for path in paths for fdi, matrix in path[min(index, len(path) - 1)].items()}
        for index in range(max(map(len, paths)))
    )
    difficulties = {fdi: _list_difficult_movements(crowns, fdi, setup.transforms) for fdi in sorted(stages[0])}
    for name in _DIFFICULT_MOVEMENTS:
        if teeth := [fdi for fdi, names in difficulties.items() if name in names]:
            findings.append(Message("movement_difficult", movement=name, teeth=teeth))
    tables = {**setup.tables, "staging": _build_staging_table(crowns, stages, difficulties)}
    if reductions:
        rows = tuple((*row, schedule[contact][0]) for row, contact in zip(reductions.rows, contacts, strict=True))
        tables["ipr"] = Table((*reductions.columns, "stage"), rows)
    for (first, second), (stage, is_accessible) in schedule.items():
        if not is_accessible:
            findings.append(Message("reduction_inaccessible", first=first, second=second, stage=stage))
    return replace(setup, tables=tables, findings=(*setup.findings, *findings), stages=stages)


def _clamp_limits(limits: StageLimits) -> StageLimits:
    """Steps above the default limits could tunnel through a neighbour, so they are composed of smaller ones."""
    defaults = {name: value for name, value in vars(_DEFAULT_LIMITS).items() if value}
    clamped = {name: min(getattr(limits, name), value) for name, value in defaults.items()}
    return StageLimits(**clamped, apex_mm=limits.apex_mm or limits.horizontal_mm)


def _simplify_path(path: list[Array], metric: StepMetric) -> list[Array]:
    """Remove the poses that can be skipped within the limits."""
    kept = [path[0]]
    for poses, following in pairwise(path[1:]):
        if metric.count_stages(kept[-1], metric.compute_step(kept[-1], following)).max() > 1:
            kept.append(poses)
    return [*kept, path[-1]]


def _list_difficult_movements(crowns: Crowns, fdi: int, transforms: Transforms) -> list[str]:
    values, group = compute_movement(crowns[fdi], transforms[fdi]), _TOOTH_GROUPS[get_tooth_position(fdi) - 1]
    return [
        name
        for name, (index, sign, thresholds) in _DIFFICULT_MOVEMENTS.items()
        if (sign * values[index] if sign else abs(values[index])) > thresholds[group]
    ]


def _build_staging_table(crowns: Crowns, stages: Sequence[Transforms], difficulties: dict[int, list[str]]) -> Table:
    """List the stages in which each tooth moves, and the length of the path of its crown's centre and of its apex."""
    rows: list[tuple[Cell, ...]] = []
    for fdi, names in difficulties.items():
        poses = np.array([stage[fdi] for stage in stages])
        points = transform_points(poses, np.array([crowns[fdi].centre, estimate_apices(crowns[fdi]).mean(0)]))
        travels = np.linalg.norm(np.diff(points, axis=0), axis=2).sum(0)
        active = (np.flatnonzero(np.abs(np.diff(poses, axis=0)).max((1, 2)) > 1e-9) + 1).tolist()
        rows.append(
            (fdi, min(active, default=None), max(active, default=None), *map(round_cell, travels), ", ".join(names))
        )
    return Table(_COLUMNS, tuple(rows))
