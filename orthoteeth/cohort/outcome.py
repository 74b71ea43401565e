"""Runs one case in a worker, and records its outcome."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from orthoteeth.cohort.cases import BatchCase
from orthoteeth.cohort.stored_results import read_fingerprint
from orthoteeth.errors import InputError
from orthoteeth.networks.weights import LOAD_COUNTS
from orthoteeth.progress import SILENT
from orthoteeth.reporting.privacy import redact_input_names
from orthoteeth.workflows.sources import ExclusionError


@dataclass(frozen=True)
class CaseOutcome:
    """The outcome of one case of a batch.

    Attributes:
        reason: Empty if the case is done, and otherwise the category of its failure.
        message: The cause of the failure, and the remedy. It can name input files.
        seconds: The run time, or None if the case was not run.
        worker: The ID of the process that ran the case.
        model_loads: The number of models that this process had loaded by then.
    """

    reason: str = ""
    message: str = ""
    seconds: float | None = None
    worker: int | None = None
    model_loads: int | None = None


def run_case(case: BatchCase, directory: Path, fingerprint: str) -> CaseOutcome:
    """Run a case without raising. This is idempotent, because a cluster may run a task twice."""
    start_time, reason, message = time.monotonic(), "", ""
    try:
        if read_fingerprint(directory) != fingerprint:
            with redact_input_names(case.is_coded):
                case.job.run_with_record(directory, {"fingerprint": fingerprint}, SILENT)
    except InputError as error:
        reason, message = error.reason if isinstance(error, ExclusionError) else "unusable input", error.args[0]
    except Exception as error:
        reason, message = "unexpected error", f"{error!r}. Run this case alone to see where it arises."
    return CaseOutcome(reason, message, round(time.monotonic() - start_time, 1), os.getpid(), LOAD_COUNTS.total())
