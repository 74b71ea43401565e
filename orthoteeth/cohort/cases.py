"""Lists the cases of a batch, from directories or from a manifest."""

import hashlib
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orthoteeth.cohort.manifest import read_manifest
from orthoteeth.cohort.stored_results import CASES_DIRECTORY, is_batch_output, list_done_cases
from orthoteeth.errors import InputError
from orthoteeth.io.case_directories import get_case_name, get_file_states, get_patient_name, list_cases
from orthoteeth.io.images import is_image
from orthoteeth.io.output_directory import RECORD_FILENAME
from orthoteeth.io.reading import is_readable
from orthoteeth.jobs.compare import Study
from orthoteeth.jobs.job import Job

type PathFilter = Callable[[Path], bool]

_OPTIONAL_FIELDS = ("panoramic", "outlines", "cbct", "bite", "place")
_MAX_NAME_LENGTH = 60


@dataclass(frozen=True)
class BatchCase:
    """One job of a batch.

    Attributes:
        name: The name of the case's output directory.
        patient: Cases with the same value count as one patient.
        fault: Why the case cannot run, or empty.
        note: Which optional inputs it lacks, or empty.
        is_coded: Whether `name` stands in for the input files' own names, which the results then omit.
        ignored_columns: The titles of the manifest columns that have an unused value for this case.
    """

    name: str
    patient: str
    job: Job
    fault: str = ""
    note: str = ""
    is_coded: bool = True
    ignored_columns: tuple[str, ...] = ()

    @property
    def fingerprint(self) -> str:
        """A hash of everything that affects the result."""
        state = [self.job.provenance, self.job.report_label, [*map(str, self.job.paths)]]
        return hashlib.sha256(json.dumps([*state, get_file_states(self.job.paths)]).encode()).hexdigest()


def folder_cases(job: Job) -> list[BatchCase]:
    """List the cases in the directories that a job's paths name.

    Args:
        job: Each path is a directory with a file or subdirectory for each case. The entries of different
            directories are matched by name, or else by patient.

    Raises:
        InputError: An input has several directories, or there is no case.
    """
    job = replace(job, models=[path.absolute() for path in job.models])
    if any(len(getattr(job, field)) > 1 for field in job.input_fields):
        raise InputError("Give one directory for each of the job's inputs, with a file or subdirectory for each case.")
    directories = {field: paths[0] for field in job.input_fields if (paths := getattr(job, field))}
    directories |= {field: path for field in job.optional_fields if (path := getattr(job, field))}
    entries = {field: _list_entries(path, _get_path_filter(job, field)) for field, path in directories.items()}
    first, *others = sorted(entries, key=lambda field: field not in (*job.input_fields, "cbct"))
    if not entries[first]:
        raise InputError(f"{directories[first]} holds no case. Give a directory with an entry for each case.")
    cases = []
    for name, paths in entries[first].items():
        inputs: dict[str, Any] = {first: paths if first in job.input_fields else paths[0]}
        faults, notes = list[str](), list[str]()
        for field in others:
            matches = entries[field].get(name) or entries[field].get(get_patient_name(name), [])
            if field in ("panoramic", "outlines", "place"):
                matches = [file for path in matches for file in _list_files(path, _get_path_filter(job, field))]
            inputs[field] = matches if field in job.input_fields else next(iter(matches), None)
            if not matches:
                (notes if field in _OPTIONAL_FIELDS else faults).append(f"{directories[field]} has nothing for {name}.")
            elif len(matches) > 1 and field in job.optional_fields:
                faults.append(f"{directories[field]} has {len(matches)} files for {name}. Keep one.")
        own_job, patient = replace(job, **inputs), get_patient_name(name)
        is_coded = any(path.is_dir() or get_case_name(path) not in (name, patient) for path in own_job.paths)
        cases.append(BatchCase(name, patient, own_job, " ".join(faults), " ".join(notes), is_coded))
    known = {*entries[first], *map(get_patient_name, entries[first])}
    for name in (name for field in job.input_fields[1:] for name in entries[field] if name not in known):
        cases.append(BatchCase(name, get_patient_name(name), job, f"{directories[first]} has nothing for {name}."))
    return list(_assign_unique_names(cases))


def manifest_cases(manifest: str | Path, study: Study | None = None) -> list[BatchCase]:
    """List a study's cases, one for each row of a CSV manifest.

    Args:
        manifest: The CSV file.
        study: The options for every row.

    Raises:
        InputError: The file is not a manifest. An unusable row becomes a case with a `fault` instead.
    """
    study = replace(study, models=[path.absolute() for path in study.models]) if study else Study()
    cases = []
    for entry in read_manifest(Path(manifest)):
        job = replace(study, scans=entry.scans, panoramic=entry.panoramic, outlines=entry.outlines, cbct=entry.cbct)
        name = entry.patient or f"line {entry.line}"
        cases.append(BatchCase(name, entry.patient, job, entry.fault, ignored_columns=entry.ignored_columns))
    return list(_assign_unique_names(cases))


def _list_entries(directory: Path, path_filter: PathFilter) -> dict[str, list[Path]]:
    """List the paths by case name. An earlier batch's output directory stands for its cases, and is no case itself."""
    if is_batch_output(directory):
        return {name: [directory.absolute() / CASES_DIRECTORY / name] for name in list_done_cases(directory)}
    entries = list_cases(directory.absolute(), path_filter)
    return {name: paths for name, paths in entries.items() if not any(map(is_batch_output, paths))}


def _list_files(path: Path, path_filter: PathFilter) -> list[Path]:
    """List a file, or the files in a case's subdirectory that pass the filter."""
    entries = [entry for own in list_cases(path, path_filter).values() for entry in own] if path.is_dir() else [path]
    return [entry for entry in entries if entry.is_file() and entry.name != RECORD_FILENAME]


def _get_path_filter(job: Job, field: str) -> PathFilter:
    if field in ("outlines", "place"):
        return lambda path: path.suffix.lower() == ".json"
    if field in ("region", "transform"):
        return Path.is_file
    if job.name == "segment":
        return lambda path: is_readable(path) or is_image(path)
    return is_image if field == "panoramic" else is_readable


def _assign_unique_names(cases: Iterable[BatchCase]) -> Iterator[BatchCase]:
    """Yield the cases with names that are valid and distinct directory names on any file system."""
    counts: Counter[str] = Counter()
    for case in cases:
        name = os.fsdecode(case.name.encode(sys.getfilesystemencoding(), "replace"))
        name = re.sub(r"[^\w. +-]", "_", name)[:_MAX_NAME_LENGTH].strip(". ") or "_"
        counts[name.casefold()] += 1
        yield replace(case, name=f"{name} ({counts[name.casefold()]})" if counts[name.casefold()] > 1 else name)
