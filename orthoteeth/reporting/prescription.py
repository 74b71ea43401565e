"""What a laboratory needs from a setup: extractions, anchorage, stages, reduction and attachments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw, get_tooth_position, select_row
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.result import Setup
from orthoteeth.treatment.reduction import ContactReduction, read_reductions

_STILL_TOLERANCE = 1e-4  # of any element of a transform, between two stages


@dataclass(frozen=True)
class ArchPrescription:
    """One jaw's part of the prescription.

    Attributes:
        states: By FDI number, from the patient's right to the left: `missing`, `extracted`, `implant`, `pontic`,
            `locked` or `moved`. An absent third molar is left out.
        reductions: The contacts that are reduced.
        attachments: The shape of each tooth's attachment.
        active_stages: For each tooth, the stages in which it moves. It is empty for a setup without stages.
        difficulties: The movements of each tooth that aligners achieve poorly.
        molar_shifts: The mesial movement in mm of each first molar, which is the anchorage that is spent.
    """

    states: Mapping[int, str]
    reductions: Sequence[ContactReduction]
    attachments: Mapping[int, str]
    active_stages: Mapping[int, Sequence[int]]
    difficulties: Mapping[int, str]
    molar_shifts: Mapping[int, float]

    @property
    def stage_count(self) -> int:
        """The last stage in which a tooth of this jaw moves."""
        return max((stage for stages in self.active_stages.values() for stage in stages), default=0)

    def select_teeth(self, state: str) -> list[int]:
        return sorted(fdi for fdi in self.states if self.states[fdi] == state)


@dataclass(frozen=True)
class Prescription:
    """`plan` is None for a stored setup whose plan is unknown."""

    arches: Mapping[Jaw, ArchPrescription]
    plan: Plan | None

    def has_state(self, state: str) -> bool:
        return any(arch.select_teeth(state) for arch in self.arches.values())


def build_prescription(dentition: Dentition, setup: Setup, plan: Plan | None) -> Prescription:
    """Collect the prescription of `setup`, which `plan` produced from `dentition`."""
    reductions = read_reductions(setup.tables["ipr"]) if "ipr" in setup.tables else []
    shapes = {fdi: shape for fdi, shape in _read_column(setup, "attachments", "shape").items() if shape != "none"}
    difficulties = {fdi: text for fdi, text in _read_column(setup, "staging", "difficult_movements").items() if text}
    shifts = _read_column(setup, "movements", "mesial_mm")
    arches = {}
    for jaw, row in ROWS.items():
        if select_row(dentition.teeth, jaw):
            teeth = [fdi for fdi in row if fdi in dentition.teeth or fdi not in (row[0], row[-1])]
            arches[jaw] = ArchPrescription(
                {fdi: _get_state(fdi, dentition, setup, plan) for fdi in teeth},
                [reduction for reduction in reductions if get_jaw(reduction.teeth[0]) == jaw],
                {fdi: shapes[fdi] for fdi in select_row(shapes, jaw)},
                {fdi: _list_active_stages(fdi, setup) for fdi in select_row(setup.transforms, jaw) if setup.stages},
                {fdi: difficulties[fdi] for fdi in select_row(difficulties, jaw)},
                {fdi: shifts[fdi] for fdi in select_row(shifts, jaw) if get_tooth_position(fdi) == 6},
            )
    return Prescription(arches, plan)


def _read_column(setup: Setup, table: str, column: str) -> dict[int, Any]:
    """Return a column of one of the setup's tables by FDI number, or nothing if it lacks that table."""
    records = setup.tables[table].records() if table in setup.tables else []
    return {int(str(record["fdi"])): record[column] for record in records}


def _get_state(fdi: int, dentition: Dentition, setup: Setup, plan: Plan | None) -> str:
    if fdi not in dentition.teeth:
        return "missing"
    if fdi not in setup.transforms:
        return "extracted"
    if dentition.teeth[fdi].is_artificial:
        return dentition.teeth[fdi].kind
    return "locked" if plan and fdi in plan.lock else "moved"


def _list_active_stages(fdi: int, setup: Setup) -> list[int]:
    changes = np.abs(np.diff([stage[fdi] for stage in setup.stages], axis=0)).max((1, 2), initial=0)
    return (1 + np.flatnonzero(changes > _STILL_TOLERANCE)).tolist()
