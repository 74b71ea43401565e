"""Manages the case results in a batch's output directory, so that `cases/` holds only those of the latest run."""

import csv
import shutil
from collections.abc import Container
from pathlib import Path

from orthoteeth.errors import InputError
from orthoteeth.io.json_files import read_json
from orthoteeth.io.output_directory import RECORD_FILENAME, read_complete_record

CASES_DIRECTORY = "cases"
_ARCHIVE_DIRECTORY = "superseded"


def read_table(path: Path) -> list[dict[str, str]]:
    """Read a CSV file of a result, or no rows if there is none."""
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines(keepends=True))) if path.exists() else []


def read_fingerprint(case_directory: Path) -> str | None:
    """Return the fingerprint of the case whose complete result is in `case_directory`, if there is one."""
    return (read_complete_record(case_directory) or {}).get("fingerprint")


def is_batch_output(directory: Path) -> bool:
    """Return whether a batch wrote `directory`."""
    record = directory / RECORD_FILENAME
    return record.is_file() and str(read_json(record).get("job")).startswith("batch")


def list_done_cases(batch_directory: Path) -> list[str]:
    """Return the names of the cases that the latest run of a batch completed."""
    if not read_complete_record(batch_directory):
        raise InputError(
            f"{batch_directory} holds a batch that is unfinished, or whose tables were changed. Run that batch again, "
            f"or give {batch_directory / CASES_DIRECTORY} to use whatever results it has."
        )
    return [row["case"].lstrip("'") for row in read_table(batch_directory / "cases.csv") if row["status"] == "done"]


def archive_results(batch_directory: Path, kept_names: Container[str]) -> None:
    """Move the results of all other cases out of `cases/`. Nothing is deleted."""
    for record in list((batch_directory / CASES_DIRECTORY).glob(f"*/{RECORD_FILENAME}")):
        if record.parent.name not in kept_names:
            target = _get_archive_path(record.parent, read_fingerprint(record.parent) or "modified")
            target.parent.mkdir(exist_ok=True)
            while target.exists():
                target = target.with_name(f"{target.name}+")
            shutil.move(record.parent, target)


def restore_result(case_directory: Path, fingerprint: str) -> bool:
    """Return whether `case_directory` has the result with this fingerprint, after moving it back if it is archived."""
    archived = _get_archive_path(case_directory, fingerprint)
    if archived.exists() and not case_directory.exists():
        shutil.move(archived, case_directory)
    return read_fingerprint(case_directory) == fingerprint


def _get_archive_path(case_directory: Path, fingerprint: str) -> Path:
    return case_directory.parents[1] / _ARCHIVE_DIRECTORY / f"{case_directory.name}-{fingerprint[:8]}"
