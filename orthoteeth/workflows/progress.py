"""A stored plan and a later scan to a progress check, and to new stages from that scan to the plan's target."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.measurements import build_measurement_table, measure_dentition
from orthoteeth.anatomy.movements import build_movement_table
from orthoteeth.anatomy.numbering import ROWS, get_jaw, select_row
from orthoteeth.anatomy.occlusion import compute_occlusion_field
from orthoteeth.arrangement.bite import is_in_occlusion
from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.arrangement.plan import Plan, StageLimits
from orthoteeth.arrangement.result import Arrangement, Setup
from orthoteeth.arrangement.staging import stage_setup
from orthoteeth.geometry.rigid import invert_pose
from orthoteeth.messages import Message
from orthoteeth.options import Option
from orthoteeth.table import Table
from orthoteeth.treatment.progress import ProgressCheck, check_progress
from orthoteeth.treatment.reduction import read_reductions
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.setups import ArrangedCase, SetupCheck, register_dentition
from orthoteeth.workflows.sources import attribute_notes
from orthoteeth.workflows.studies import MovedCase


@dataclass(frozen=True)
class StoredPlan:
    """A setup, with the teeth that it starts from and the choices that it was made with."""

    start: Dentition
    setup: Setup
    choices: Plan


@dataclass(frozen=True)
class ProgressCase:
    moved: MovedCase
    check: ProgressCheck
    restaged: ArrangedCase | None


@dataclass(frozen=True, kw_only=True)
class ProgressOptions:
    """How a later scan is judged."""

    stage: Annotated[
        int | None,
        Option("Stage worn", "Judge the teeth against this stage, and not against the one reached.", (0, 999)),
    ] = None
    reference: Annotated[Collection[int], Option("Reference teeth", "Superimpose on these teeth.")] = ()
    restage: Annotated[bool, Option("Restage", "Also plan new stages from the scan to the stored target.")] = False

    def check_scan(self, plan: StoredPlan, scan: Dentition, runtime: Runtime) -> ProgressCase:
        """Check the progress of `scan` along `plan`, and restage it if that is asked for."""
        check = check_progress(
            plan.start,
            plan.setup,
            scan,
            stage=self.stage,
            reference=self.reference,
            models=runtime.models,
            on_progress=runtime.progress.select_range(0, 0.5 if self.restage else 1),
        )
        check = replace(check, notes=(*check.notes, *attribute_notes("the later scan", scan.notes)))
        restaged = self._restage_scan(plan, scan, check, runtime.create_subtask(0.5, 1)) if self.restage else None
        return ProgressCase(MovedCase(plan.start, scan, check), check, restaged)

    def _restage_scan(self, plan: StoredPlan, scan: Dentition, check: ProgressCheck, runtime: Runtime) -> ArrangedCase:
        """Stage the scan's teeth, superimposed on the plan, to the plan's target. Unmeasured teeth stay."""
        runtime.progress(0, "Finding the crowns")
        dentition = register_dentition(scan, check.superimposition)
        transforms = {fdi: np.eye(4) for fdi in dentition.teeth if fdi not in plan.choices.extract}
        planned = {fdi for fdi, matrix in plan.setup.transforms.items() if not np.allclose(matrix, np.eye(4))}
        for fdi in planned & check.transforms.keys():
            transforms[fdi] = plan.setup.transforms[fdi] @ invert_pose(check.transforms[fdi])
        crowns = fit_crowns(dentition, runtime.models)
        in_occlusion = is_in_occlusion(crowns)
        after = measure_dentition({fdi: crowns[fdi].moved(matrix) for fdi, matrix in transforms.items()}, in_occlusion)
        tables = {
            "movements": build_movement_table(crowns, transforms),
            "measurements": build_measurement_table(measure_dentition(crowns, in_occlusion), after),
        }
        findings, notes = [], [Message("restaged")]
        if unmeasured := planned & transforms.keys() - check.transforms.keys():
            findings.append(Message("restaged_without_teeth", teeth=unmeasured))
        if reductions := plan.setup.tables.get("ipr"):
            tables["ipr"], done = self._split_reductions(reductions, plan, check, transforms.keys(), runtime)
            notes += [Message("reductions_done", contacts=done)] if done else []
        occlusion = compute_occlusion_field(dentition.moved(transforms).meshes) if in_occlusion else {}
        groups = [[*transforms]] if in_occlusion else [select_row(transforms, jaw) for jaw in ROWS]
        collisions = [
            CollisionModel({fdi: crowns[fdi] for fdi in teeth}, dentition.meshes) for teeth in groups if teeth
        ]
        limits = plan.choices.stages or StageLimits()
        setup = Setup(transforms, tables, tuple(findings), occlusion)
        setup = stage_setup(setup, crowns, collisions, limits, runtime.progress.select_range(0.3, 1))
        arrangement = Arrangement((setup,), tuple(notes))
        choices = replace(plan.choices, stages=limits)
        return ArrangedCase(dentition, check.superimposition, arrangement, None, [SetupCheck()], choices)

    def _split_reductions(
        self, table: Table, plan: StoredPlan, check: ProgressCheck, teeth: Collection[int], runtime: Runtime
    ) -> tuple[Table, list[Message]]:
        """Return the reductions that remain, and the contacts that are reduced already.

        A reduction is done if its stage was reached or worn. If the plan has no stage for it, it is done if the
        original crowns would overlap by half of it in their achieved poses.
        """
        columns = tuple(column for column in table.columns if column != "stage")
        overlaps = {} if "stage" in table.columns else _measure_overlaps(plan.start, check, runtime)
        remaining, done = [], []
        for reduction, record in zip(read_reductions(table), table.records(), strict=True):
            first, second = reduction.teeth
            if "stage" in record:
                is_done = reduction.stage <= max(check.jaw_stages.get(get_jaw(first), 0), self.stage or 0)
            else:
                is_done = overlaps.get(reduction.teeth, 0) > reduction.amount_mm / 2
            if is_done:
                done.append(Message("contact", first=first, second=second))
            elif first in teeth and second in teeth:
                remaining.append(tuple(record[column] for column in columns))
        return Table(columns, tuple(remaining)), done


def _measure_overlaps(start: Dentition, check: ProgressCheck, runtime: Runtime) -> dict[tuple[int, int], float]:
    """Return by how much the overlap of each pair of the plan's crowns has grown in their achieved poses, in mm."""
    crowns = fit_crowns(start, runtime.models)
    teeth = list(check.transforms)
    collision = CollisionModel({fdi: crowns[fdi] for fdi in teeth}, start.meshes)
    before, after = (
        collision.find_contacts(np.array(poses)).compute_gaps(len(teeth)).clip(max=0)
        for poses in ([np.eye(4)] * len(teeth), [*check.transforms.values()])
    )
    return {(teeth[i], teeth[j]): float(growth) for (i, j), growth in np.ndenumerate(before - after)}
