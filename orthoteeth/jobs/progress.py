"""A stored plan and a later scan to a progress check, with or without new stages."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.result import Setup
from orthoteeth.errors import InputError
from orthoteeth.io.file_errors import convert_parse_errors, make_file_error
from orthoteeth.io.json_files import read_json
from orthoteeth.io.output_directory import RECORD_FILENAME, OutputDirectory, encode_quality_flags
from orthoteeth.io.reading import read_dentition
from orthoteeth.io.transforms import read_transforms
from orthoteeth.jobs.inputs import read_teeth
from orthoteeth.jobs.job import Job
from orthoteeth.options import Option, restore_options, validate_options
from orthoteeth.provenance import build_provenance
from orthoteeth.table import Table
from orthoteeth.treatment.progress import ProgressCheck
from orthoteeth.workflows.progress import ProgressOptions, StoredPlan
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.setups import compose_transforms, invert_transforms
from orthoteeth.workflows.treatment import TreatmentOptions

_RESTAGED_DIRECTORY = "restaged"


@dataclass(frozen=True)
class CheckProgress(Job[ProgressCheck], ProgressOptions, TreatmentOptions):
    """Compare a later scan with a stored plan, and restage it."""

    name, table_name, input_fields = "progress", "progress", ("stored_plan", "scans")

    stored_plan: Annotated[Sequence[Path], Option("Plan", "A result directory of arrange.", flag="PLAN")]
    scans: Annotated[Sequence[Path], Option("Later scan", "The patient's scans at a later visit.", flag="SCAN...")]

    def _run_workflow(self, output: OutputDirectory, runtime: Runtime) -> ProgressCheck:
        if not self.restage and (self.print_models or self.attachments):
            raise InputError("Printable models and attachments belong to new stages. Add --restage.")
        plan = read_stored_plan(self.stored_plan[0])
        scan = read_teeth(self.scans, self.reading, runtime.create_subtask(0, 0.2))
        case = self.check_scan(plan, scan, runtime.create_subtask(0.2, 0.6 if self.restage else 0.95))
        restaged = case.restaged and self.add_treatments(case.restaged, runtime.create_subtask(0.6, 0.7))
        record = encode_quality_flags(scan.quality_flags)
        record |= build_provenance((), options={"plan": plan.choices})["options"]
        progress = runtime.progress.select_range(0.7 if restaged else 0.95, 1)
        with self.write_result(case.moved, output, record, progress.select_range(0, 0.1)) as draft:
            if restaged:
                self.write_files(draft / _RESTAGED_DIRECTORY, restaged, progress)
                self.write_report(draft / _RESTAGED_DIRECTORY, restaged, output)
        return case.check


def read_stored_plan(directory: Path) -> StoredPlan:
    """Read a result of `arrange`, one of its candidates, or the new stages of a progress check."""
    records = [path / RECORD_FILENAME for path in (directory, *directory.absolute().parents[:2])]
    record_path = next(filter(Path.is_file, records), None)
    if not (record_path and (directory / "measurements.csv").is_file() and (directory / "transforms.json").is_file()):
        raise make_file_error(directory, "holds no setup. Give the output directory of `orthoteeth arrange` first.")
    record = read_json(record_path)
    stages = [read_transforms(path) for path in sorted(directory.glob("stages/*/transforms.json"))]
    final = read_transforms(directory / "transforms.json")
    with convert_parse_errors(directory, "holds a damaged setup. Arrange the teeth again."):
        options: dict[str, Any] = record.get("options", {})
        if options.get("bite") and not stages:
            raise make_file_error(directory, "does not record the bite registration. Arrange again with --stages.")
        to_input = invert_transforms(stages[0] if stages else dict.fromkeys(final, np.eye(4)))
        transforms = compose_transforms(final, to_input)
        teeth = read_dentition([directory / "teeth"], numbering="fdi")
        tables = {"ipr": _read_reductions(directory / "ipr.csv")} if (directory / "ipr.csv").is_file() else {}
        setup = Setup(transforms, tables, (), {}, tuple(compose_transforms(stage, to_input) for stage in stages))
        choices = restore_options(Plan, record.get("plan") or options.get("plan") or {})
        validate_options(choices.stages or choices)
        return StoredPlan(teeth.moved(invert_transforms(transforms)), setup, choices)


def _read_reductions(path: Path) -> Table:
    with path.open(encoding="utf-8-sig", newline="") as file:
        columns, *rows = csv.reader(file)
    types = [float if column.endswith("_mm") else int for column in columns]
    return Table(tuple(columns), tuple(tuple(t(cell) for t, cell in zip(types, row, strict=True)) for row in rows))
