"""Writes a batch's tables, plots and summary, from the files that its cases wrote."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

from orthoteeth import DISCLAIMER
from orthoteeth.cohort import tooth_groups
from orthoteeth.cohort.cases import BatchCase
from orthoteeth.cohort.outcome import CaseOutcome
from orthoteeth.cohort.stored_results import read_table
from orthoteeth.cohort.tooth_groups import ROOT_MEASURE_TITLES, ToothGroup, is_signed
from orthoteeth.io.writing import write_tables
from orthoteeth.messages import Message
from orthoteeth.messages.formatting import REDACTED
from orthoteeth.reporting.result_files import SUMMARY_FILENAME
from orthoteeth.table import Cell, Table, format_title

type CaseResults = Sequence[tuple[BatchCase, CaseOutcome]]

_METHOD = "Each mean is that of the patients' own means, with its 95% confidence interval over patients in brackets."
_CASE_COLUMNS = ("case", "patient", "status", "reason", "message", "seconds", "worker", "model_loads")
_ESTIMATE_COLUMNS = ("patients", "teeth", "mean", "ci_low", "ci_high", "sd", "agreement_low", "agreement_high")


def write_cohort_summary(output_directory: Path, cases_directory: Path, results: CaseResults) -> None:
    """Summarise the results in `cases_directory`, which has a subdirectory for each case that is done."""
    from orthoteeth.cohort.plots import plot_agreement, plot_by_type

    done = [case for case, outcome in results if not outcome.reason]
    rows, duplicates = tooth_groups.read_cohort_rows(done, cases_directory)
    columns = tuple(rows[0]) if rows else ("case", "patient", "fdi")
    groups, measures = tooth_groups.group_rows(rows), tooth_groups.list_measures(columns)
    escaped = [row | {name: _escape_cell(row[name]) for name in ("case", "patient")} for row in rows]
    tables = {
        "cases": Table(_CASE_COLUMNS, tuple(_build_case_row(*result) for result in results)),
        "summary": Table(("group", "measure", "tooth_type", *_ESTIMATE_COLUMNS), (*_iter_estimates(groups, measures),)),
        "exclusions": _build_exclusion_table(cases_directory, results),
        "results": Table(columns, tuple(tuple(row[name] for name in columns) for row in escaped)),
    }
    write_tables(output_directory, tables)

    is_study = results[0][0].job.table_name == "metrics"
    titles = ROOT_MEASURE_TITLES if is_study else {name: format_title(name) for name in measures}
    titles = {name: title for name, title in titles.items() if any(group.get_values(name) for group in groups)}
    blocks = [_format_group(group, titles) for group in groups if any(map(group.get_values, titles))]
    if titles:
        (output_directory / "plots").mkdir()
        plot_by_type(groups, titles).savefig(output_directory / "plots/by-tooth-type.png", dpi=110)
        if is_study:
            plot_agreement(groups).savefig(output_directory / "plots/bland-altman.png", dpi=110)
        blocks.append([_METHOD, "summary.csv has every measure by tooth type."])
    elif is_study:
        blocks.append(["No tooth has a figure."])
    if statuses := Counter(row["status"] for row in rows if "status" in row):
        blocks.append([f"Teeth: {', '.join(f'{count} {status}' for status, count in statuses.most_common())}"])
    if exclusions := tables["exclusions"].rows:
        blocks.append(["Excluded", *("- {1} ({0}: {2}, patients: {3})".format(*row) for row in exclusions)])
    if duplicates:
        lines = [f"- {patient} has the same results as {first}" for patient, first in duplicates.items()]
        blocks.append(["Duplicate inputs, counted as one patient", *lines])
    if ignored := dict.fromkeys(title for case, _ in results for title in case.ignored_columns):
        blocks.append([f"Manifest columns that were ignored: {', '.join(map(repr, ignored))}"])
    text = "\n\n".join(map("\n".join, [*blocks, _format_cases(results), [DISCLAIMER]]))
    (output_directory / SUMMARY_FILENAME).write_text(f"{text}\n", "utf-8", "backslashreplace")


def _escape_cell(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    text = text.encode(errors="backslashreplace").decode()
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _build_case_row(case: BatchCase, outcome: CaseOutcome) -> tuple[Cell, ...]:
    status = "failed" if outcome.reason else "done"
    texts = case.name, case.patient, status, outcome.reason, _format_failure(case, outcome) or case.note
    return *map(_escape_cell, texts), outcome.seconds, outcome.worker, outcome.model_loads


def _format_failure(case: BatchCase, outcome: CaseOutcome) -> str:
    """Return the outcome's message in the job's tooth numbering and, for a coded case, without its inputs' names."""
    text = outcome.message
    if isinstance(text, Message):
        text = text.format_text(case.job.scheme, redact=case.is_coded)
    # Plain text, such as that of an unexpected error, can quote a path in full or by its file name.
    files = [file for path in case.job.paths for file in (path, *path.glob("*"))] if text and case.is_coded else []
    names = {name for file in files for name in (str(file), repr(str(file))[1:-1], file.name if file.suffix else "")}
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = text.replace(name, REDACTED)
    return text


def _build_exclusion_table(cases_directory: Path, results: CaseResults) -> Table:
    """Count the excluded cases, and then the excluded teeth, by reason."""
    patients = defaultdict(list)
    for case, outcome in results:
        if outcome.reason:
            patients["cases", outcome.reason].append(case.patient)
        elif case.job.table_name == "metrics":
            for row in read_table(cases_directory / case.name / "exclusions.csv"):
                patients["teeth", row["reason"]].append(case.patient)
    rows = [(unit, reason, len(names), len(set(names))) for (unit, reason), names in patients.items()]
    return Table(("excluded", "reason", "count", "patients"), tuple(sorted(rows, key=lambda row: (row[0], -row[2]))))


def _iter_estimates(groups: Sequence[ToothGroup], measures: Sequence[str]) -> Iterator[tuple[Cell, ...]]:
    for group in groups:
        for measure, subgroup in product(measures, [ToothGroup("all", group.rows), *group.split_by_type()]):
            if estimate := subgroup.estimate_mean(measure):
                limits = estimate.limits if is_signed(measure) else None
                values = (estimate.mean, *(estimate.interval or (None, None)), estimate.sd, *(limits or (None, None)))
                cells = (None if value is None else round(value, 3) + 0.0 for value in values)
                yield group.name, measure, subgroup.name, estimate.patient_count, estimate.tooth_count, *cells


def _format_group(group: ToothGroup, titles: Mapping[str, str]) -> list[str]:
    count = len({row["patient"] for row in group.rows})
    lines = [f"{group.name[0].upper()}{group.name[1:]}: {len(group.rows)} teeth of {_format_count(count, 'patient')}"]
    for measure, title in titles.items():
        if estimate := group.estimate_mean(measure):
            lines.append(f"- {title}: {estimate.mean:z.2f}")
            if estimate.interval:
                lines[-1] += " ({:z.2f} to {:z.2f})".format(*estimate.interval)
            if estimate.limits and is_signed(measure):
                lines[-1] += "; Bland-Altman limits {:z.2f} to {:z.2f}".format(*estimate.limits)
    return [*lines, "- One patient gives no interval and no limits."] if count == 1 else lines


def _format_cases(results: CaseResults) -> list[str]:
    failures = [f"- {case.name}: {_format_failure(case, outcome)}" for case, outcome in results if outcome.reason]
    headline = f"{len(results) - len(failures)} of {_format_count(len(results), 'case')} done"
    if count := sum(bool(case.note) for case, outcome in results if not outcome.reason):
        headline += f", {count} without one of the optional inputs (see cases.csv)"
    return [headline, *failures]


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
