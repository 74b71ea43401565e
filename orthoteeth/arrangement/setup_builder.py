"""From a proposal to a `Setup`: refinement, measurements, findings and stages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.measurements import Measures, build_measurement_table, build_width_table, measure_dentition
from orthoteeth.anatomy.movements import build_movement_table
from orthoteeth.anatomy.occlusion import compute_occlusion_field
from orthoteeth.arrangement.collision import TOUCHING_MM, CollisionModel
from orthoteeth.arrangement.findings import collect_findings, find_reached_limits
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.reduction import list_planned_reductions, reduce_crowns
from orthoteeth.arrangement.refinement import RefinedSetup, refine_setup
from orthoteeth.arrangement.result import Setup, Transforms
from orthoteeth.arrangement.root_constraints import RootConstraints
from orthoteeth.arrangement.space_analysis import analyse_space, build_space_table, describe_space
from orthoteeth.arrangement.staging import stage_setup
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message
from orthoteeth.progress import Progress
from orthoteeth.table import Table


@dataclass(frozen=True)
class JawGroup:
    """Teeth that are arranged together: both jaws in occlusion, or one jaw."""

    problem: ArrangementProblem
    crowns: Crowns
    collision: CollisionModel
    roots: RootConstraints


@dataclass(frozen=True)
class SetupBuilder:
    """Builds the setups of one dentition."""

    dentition: Dentition
    crowns: Crowns
    groups: Sequence[JawGroup]
    in_occlusion: bool

    def build_setup(self, proposals: Sequence[Array], progress: Progress) -> tuple[Setup, list[Message]]:
        """Return the setup for one proposal per group, and the notes of its space analysis."""
        plan = self.groups[0].problem.plan
        transforms = {fdi: np.eye(4) for fdi in sorted(self.crowns) if fdi not in plan.extract}
        solved: list[tuple[ArrangementProblem, RefinedSetup]] = []
        parts = progress.select_range(0, 0.6).split_range(len(self.groups))
        for group, proposal, part in zip(self.groups, proposals, parts, strict=True):
            if plan.method != "network" and not group.problem.untreated.all():
                solved.append(
                    (group.problem, refine_setup(group.problem, proposal, group.collision, group.roots, part))
                )
                proposal = solved[-1][1].state.poses[0]
            transforms |= zip(group.crowns, group.problem.compute_transforms(proposal), strict=True)
        progress(0.6, "Measuring")
        tables, findings, notes = self._describe_setup(transforms, solved)
        occlusion = compute_occlusion_field(self.dentition.meshes, transforms) if self.in_occlusion else {}
        setup = Setup(transforms, tables, findings, occlusion)
        if plan.stages:
            collisions = [group.collision for group in self.groups]
            setup = stage_setup(setup, self.crowns, collisions, plan.stages, progress.select_range(0.7, 1))
        return setup, notes

    def _describe_setup(
        self, transforms: Transforms, solved: Sequence[tuple[ArrangementProblem, RefinedSetup]]
    ) -> tuple[dict[str, Table], tuple[Message, ...], list[Message]]:
        """Return the tables, the findings and the notes of a setup."""
        plan = self.groups[0].problem.plan
        contacts: list[tuple[Any, ...]] = [
            (
                *problem.teeth[problem.pairs[:, i]].tolist(),
                float(refined.reductions[i]),
                float(problem.max_reductions[i]),
            )
            for problem, refined in solved
            for i in np.flatnonzero(refined.reductions)
        ]
        reductions = {
            pair: amount
            for group in self.groups
            for pair, amount in list_planned_reductions(group.problem, group.collision).items()
        }
        for mesial, distal, amount, _ in contacts:
            reductions[mesial, distal] = reductions.get((mesial, distal), 0) + amount
        moved = {fdi: self.crowns[fdi].moved(matrix) for fdi, matrix in transforms.items()}
        after = self._measure_crowns(reduce_crowns(moved, reductions), transforms, reductions)
        space = analyse_space(self.crowns, moved, (self._before, after), reductions)
        tables = {
            "movements": build_movement_table(self.crowns, transforms),
            "measurements": build_measurement_table(self._before, after),
            "space_analysis": build_space_table(space),
            "widths": build_width_table(self.crowns),
        }
        if plan.ipr:
            tables["ipr"] = Table(("mesial_tooth", "distal_tooth", "reduction_mm", "limit_mm"), tuple(contacts))
        findings = [message for problem, refined in solved for message in collect_findings(problem, refined, after)]
        notes = [describe_space(jaw, values) for jaw, values in space.items() if plan.arches in ("both", jaw)]
        notes += [message for problem, refined in solved for message in find_reached_limits(problem, refined)]
        return tables, tuple(dict.fromkeys(findings)), notes

    @cached_property
    def _before(self) -> Measures:
        return self._measure_crowns(self.crowns, {}, {})

    def _measure_crowns(
        self, crowns: Crowns, transforms: Transforms, reductions: Mapping[tuple[int, int], float]
    ) -> Measures:
        gaps = {}
        for group in self.groups:
            problem, collision = group.problem, group.collision
            distances = collision.input_gaps
            if transforms:
                contacts = collision.find_contacts(np.array([transforms[fdi] for fdi in collision.teeth]))
                distances = contacts.compute_gaps(len(collision.teeth))
            for pair, distance in zip(problem.teeth[problem.pairs.T].tolist(), distances[*problem.pairs], strict=True):
                gaps[frozenset(pair)] = distance - TOUCHING_MM + reductions.get((pair[0], pair[1]), 0)
        return measure_dentition(crowns, self.in_occlusion, gaps)
