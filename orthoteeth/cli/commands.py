"""Runs a parsed command and prints its result."""

import sys
from argparse import Namespace
from itertools import count
from typing import Any

from orthoteeth.cli.arguments import build_options
from orthoteeth.cli.console import print_measurements, print_summary, print_table, show_progress
from orthoteeth.cli.parser import BatchOptions, build_job
from orthoteeth.errors import InputError
from orthoteeth.jobs.job import Job
from orthoteeth.jobs.outputs import PICTURE_FILE
from orthoteeth.options import validate_options
from orthoteeth.table import Table


def run_command(arguments: Namespace) -> None:
    if arguments.command == "batch":
        _run_batch(arguments)
        return
    job, output = build_job(arguments.command, arguments), arguments.output
    with show_progress() as on_progress:
        result = job.run(output, on_progress=on_progress)
    headline = _print_result(job, result)
    print_summary(output)
    location = f"Start with {output / PICTURE_FILE}" if job.name == "demo" else f"Results are in {output}"
    print(f"\n{headline}. {location}")


def _print_result(job: Job, result: Any) -> str:
    """Print the result's main table, and return its headline."""
    match job.name:
        case "segment":
            counts = [f"{len(result.solid.teeth)} teeth"] if result.solid.teeth else []
            if result.panoramic:
                counts.append(f"{len(result.panoramic.outlines)} teeth on the panoramic")
            return f"Found {' and '.join(counts)}"
        case "inpaint":
            return f"Reconstructed {len(result.teeth)} teeth"
        case "compare":
            print_table(result.tables["means"], job.scheme)
            return f"Compared {len(result.teeth)} teeth"
        case "movement":
            print_table(result.tables["movements"], job.scheme)
            return f"Measured the movement of {len(result.transforms)} teeth"
        case "progress":
            table = result.tables["progress"]
            print_table(Table(table.columns[:6], tuple(row[:6] for row in table.rows)), job.scheme)
            return f"Checked {len(result.transforms)} teeth against the plan"
    setup = result.setups[0]
    print_measurements(setup)
    if job.name == "demo":
        return "Synthetic patient, arranged and given roots"
    headline = f"Arranged {len(setup.transforms)} teeth"
    if setup.stages:
        headline += f" in {len(setup.stages) - 1} stages"
    if len(result.setups) > 1:
        headline += f", with {len(result.setups)} candidates"
    return headline


def _run_batch(arguments: Namespace) -> None:
    from orthoteeth.cohort.batch import run_batch
    from orthoteeth.cohort.cases import BatchCase, folder_cases, manifest_cases
    from orthoteeth.cohort.outcome import CaseOutcome

    job: Any = build_job(arguments.job, arguments)
    options = build_options(BatchOptions, vars(arguments))
    validate_options(job)
    validate_options(options)
    cases = manifest_cases(arguments.manifest, job) if arguments.job == "study" else folder_cases(job)
    counter = count(1)

    def print_outcome(case: BatchCase, outcome: CaseOutcome) -> None:
        status = "done before" if outcome.seconds is None else f"done in {outcome.seconds} s"
        if outcome.reason:
            status = f"FAILED: {outcome.message}"
        print(f"[{next(counter)}/{len(cases)}] {case.name}: {status}", file=sys.stderr, flush=True)

    print(f"Cases: {len(cases)}. After an interruption, the same command goes on.", file=sys.stderr, flush=True)
    outcomes = run_batch(cases, arguments.output, **vars(options), on_case=print_outcome)
    if all(outcome.reason for outcome in outcomes.values()):
        raise InputError(f"No case could be done. {arguments.output / 'cases.csv'} gives the reasons.")
    print_summary(arguments.output)
    print(f"\nResults are in {arguments.output}")
