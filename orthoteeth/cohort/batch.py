"""Runs the cases of a batch that have no current result, and then summarises all cases."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from orthoteeth.cohort.cases import BatchCase
from orthoteeth.cohort.outcome import CaseOutcome, run_case
from orthoteeth.cohort.process_pool import run_in_processes, run_on_cluster
from orthoteeth.cohort.stored_results import CASES_DIRECTORY, archive_results, read_fingerprint, restore_result
from orthoteeth.cohort.summary import write_cohort_summary
from orthoteeth.errors import InputError
from orthoteeth.io.output_directory import OutputDirectory
from orthoteeth.networks.weights import check_model_kinds
from orthoteeth.progress import IsCancelled, OnProgress, Progress
from orthoteeth.provenance import build_provenance

_WORKER_DIED = CaseOutcome("the worker died", "Its worker died twice, perhaps out of memory. Try fewer --workers.")
_NO_RESULT = CaseOutcome("the result is missing", "The worker's result is not here. All must see the same directories.")


def run_batch(
    cases: Sequence[BatchCase],
    output: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    on_case: Callable[[BatchCase, CaseOutcome], None] | None = None,
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> dict[str, CaseOutcome]:
    """Run a job for each case and write the cohort's tables. A call with the same `output` resumes an earlier one.

    Args:
        cases: From `folder_cases` or `manifest_cases`.
        output: The output directory. Each case's result is in `cases/<name>`.
        workers: The number of local processes; by default one for each core, and at most four.
        scheduler: The address of a Dask scheduler to use instead of local processes.
        on_case: Called with each case and its outcome as it completes.
        on_progress: Receives the fraction of the cases that is done, and a description.
        is_cancelled: Polled twice a second.

    Returns:
        Each case's outcome by name. A case that fails does not raise.

    Raises:
        InputError: The output directory, the models or the cluster cannot be used.
        Cancelled: `is_cancelled` returned true.
    """
    progress, directory = Progress(on_progress, is_cancelled), _create_output_directory(cases, Path(output).absolute())
    outcomes: dict[str, CaseOutcome] = {}

    def report_progress() -> None:
        progress(len(outcomes) / len(cases), f"{len(outcomes)} of {len(cases)} cases")

    with directory.stage_files(complete=False):  # This removes the earlier summary, which is about to be outdated.
        pass
    archive_results(directory.path, {case.name for case in cases})
    with closing(
        _iter_outcomes(cases, directory.path / CASES_DIRECTORY, workers, scheduler, report_progress)
    ) as results:
        for case, outcome in results:
            outcomes[case.name] = outcome
            if on_case:
                on_case(case, outcome)
    report_progress()
    with directory.stage_files() as draft:
        archive_results(directory.path, {name for name, outcome in outcomes.items() if not outcome.reason})
        write_cohort_summary(draft, directory.path / CASES_DIRECTORY, [(case, outcomes[case.name]) for case in cases])
    return {case.name: outcomes[case.name] for case in cases}


def _create_output_directory(cases: Sequence[BatchCase], path: Path) -> OutputDirectory:
    job, kinds = cases[0].job, sorted({kind for case in cases for kind in case.job.model_kinds})
    check_model_kinds(job.models, kinds)
    inputs = [own for case in cases for own in case.job.paths]
    if any(own.resolve().is_relative_to(path.resolve() / CASES_DIRECTORY) for own in inputs):
        raise InputError(f"{path} holds the cases, so it cannot take their results. Choose another output directory.")
    path_fields = job.input_fields + job.optional_fields
    options = {name: value for name, value in job.provenance["options"].items() if name not in path_fields}
    return OutputDirectory(path, f"batch {job.name}", inputs, build_provenance(kinds, job.models, options))


def _iter_outcomes(
    cases: Sequence[BatchCase], directory: Path, workers: int | None, scheduler: str | None, poll: Callable[[], None]
) -> Generator[tuple[BatchCase, CaseOutcome]]:
    pending = []
    for case in cases:
        try:
            fingerprint, fault = case.fingerprint, case.fault
        except OSError as error:
            fingerprint, fault = "", f"Cannot read {error.filename}: {error.strerror}. Check the path."
        if fault:
            yield case, CaseOutcome("incomplete entry", fault)
        elif restore_result(directory / case.name, fingerprint):
            yield case, CaseOutcome()
        else:
            pending.append((case, directory / case.name, fingerprint))
    if not pending:
        return
    tasks = [partial(run_case, *arguments) for arguments in pending]
    results = run_on_cluster(tasks, scheduler, poll) if scheduler else run_in_processes(tasks, workers, poll)
    for index, outcome in results:
        case, case_directory, fingerprint = pending[index]
        is_missing = outcome and not outcome.reason and read_fingerprint(case_directory) != fingerprint
        yield case, _NO_RESULT if is_missing else outcome or _WORKER_DIED
