"""Reads the teeth of all cases as one table, and divides them into the groups that are summarised separately."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.numbering import POSITION_NAMES, ROWS, get_tooth_type
from orthoteeth.cohort.cases import BatchCase
from orthoteeth.cohort.statistics import MeanEstimate
from orthoteeth.cohort.stored_results import read_table
from orthoteeth.comparison.result import CBCT, MEASURES, SCAN

type ToothRow = dict[str, str]

TYPE_NAMES = tuple(f"{jaw} {name}" for jaw in ROWS for name in POSITION_NAMES)
ROOT_MEASURE_TITLES = {
    "root_asd_mm": "Root surface distance (mm)",
    "apex_error_mm": "Apex error (mm)",
    "length_error_mm": "Length error (mm)",
    "root_bias_mm": "Root surface bias (mm, + is too thick)",
    "length_bias_mm": "Length bias (mm, + is too long)",
    "band_coverage": "Share of the root within the 90% band",
}
_CROWN_SOURCES = {SCAN: "scanned crowns", CBCT: "crowns cut from CBCT"}
_FRACTION_MEASURES = ("band_coverage", "dice")


@dataclass(frozen=True)
class ToothGroup:
    """Teeth that may be pooled."""

    name: str
    rows: Sequence[ToothRow]

    def get_values(self, measure: str) -> list[float]:
        """Return the values of the teeth that have this measure."""
        return [float(row[measure]) for row in self.rows if row.get(measure)]

    def estimate_mean(self, measure: str) -> MeanEstimate | None:
        """Return the estimate, with its interval clipped to the measure's range, or None if no tooth has a value."""
        patients = [row["patient"] for row in self.rows if row.get(measure)]
        estimate = MeanEstimate.from_values(self.get_values(measure), patients) if patients else None
        if not estimate or not estimate.interval or measure not in MEASURES or is_signed(measure):
            return estimate
        low, high = np.clip(estimate.interval, 0, 1 if measure in _FRACTION_MEASURES else None).tolist()
        return replace(estimate, interval=(low, high))

    def split_by_type(self) -> list["ToothGroup"]:
        """Return a group for each tooth type, with left and right together."""
        rows = sorted(self.rows, key=_get_type)
        return [ToothGroup(TYPE_NAMES[tooth_type], list(own)) for tooth_type, own in groupby(rows, _get_type)]


def is_signed(measure: str) -> bool:
    """Return whether a measure is a signed difference from the CBCT, which has limits of agreement."""
    return "_bias_" in measure


def read_cohort_rows(cases: Iterable[BatchCase], directory: Path) -> tuple[list[ToothRow], dict[str, str]]:
    """Read the teeth of all cases from their subdirectories.

    Returns:
        The rows, and a mapping from each duplicate patient to the first one, whose name it has in the rows. Two
        patients' comparisons are equal to the last digit only if their inputs are copies.
    """
    rows: list[ToothRow] = []
    first_patients, duplicates = dict[str, str](), dict[str, str]()
    for case in cases:
        table = read_table(directory / case.name / f"{case.job.table_name}.csv")
        if case.job.table_name == "metrics":
            if (first := first_patients.setdefault(repr(table), case.patient)) != case.patient:
                duplicates[case.patient] = first
            bases = {row["fdi"]: row["basis"] for row in read_table(directory / case.name / "roots.csv")}
            for row in table:
                row["basis"] = bases.get(row["fdi"], "")
                if row["root_source"] == CBCT:  # A root from the CBCT itself is no prediction.
                    row.update(dict.fromkeys(MEASURES, ""))
        rows += [{"case": case.name, "patient": case.patient, **row} for row in table]
    return [row | {"patient": duplicates.get(row["patient"], row["patient"])} for row in rows], duplicates


def group_rows(rows: Iterable[ToothRow]) -> list[ToothGroup]:
    """Group the teeth that are not excluded. Scanned crowns come first."""
    included = sorted((row for row in rows if not row.get("excluded")), key=_get_group_name)
    groups = [ToothGroup(name, list(own)) for name, own in groupby(included, _get_group_name)]
    return sorted(groups, key=lambda group: not group.name.startswith("scan"))


def list_measures(columns: Sequence[str]) -> list[str]:
    """List the columns that are measures. Those of the roots alone come first."""
    names = [name for name in columns if name.endswith(("_mm", "_mm2", "_deg")) or name in _FRACTION_MEASURES]
    return list(dict.fromkeys([*(name for name in ROOT_MEASURE_TITLES if name in names), *names]))


def _get_type(row: ToothRow) -> int:
    return get_tooth_type(int(row["fdi"]))


def _get_group_name(row: ToothRow) -> str:
    if "crown_source" not in row:
        return row.get("basis") or row.get("found_in") or "all cases"
    name = _CROWN_SOURCES.get(row["crown_source"], "crowns of unknown source")
    return f"{name}, with outlines" if "outline" in row["basis"] else name
