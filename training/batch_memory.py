"""Segment all public scans in one batch, and print the outcomes, the model loads and the resident memory."""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import psutil

from orthoteeth.cohort.batch import run_batch
from orthoteeth.cohort.cases import BatchCase, folder_cases
from orthoteeth.cohort.outcome import CaseOutcome
from orthoteeth.jobs.segment import Segment
from training.datasets import DATA_DIRECTORY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new directory")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    cases, megabytes = folder_cases(Segment([DATA_DIRECTORY / "scans"])), defaultdict[str, list[int]](list)

    def record_memory(_: BatchCase, outcome: CaseOutcome) -> None:
        for name, process in (("main process", None), (f"worker {outcome.worker}", outcome.worker)):
            megabytes[name].append(psutil.Process(process).memory_info().rss >> 20)

    outcomes = run_batch(cases, args.output, workers=args.workers, on_case=record_memory).values()
    print(f"{len(cases)} scans:", dict(Counter(outcome.reason or "done" for outcome in outcomes)))
    print("Models loaded by each worker:", {outcome.worker: outcome.model_loads for outcome in outcomes})
    for name, sizes in megabytes.items():
        quarters = [max(sizes[index * len(sizes) // 4 : (index + 1) * len(sizes) // 4]) for index in range(4)]
        print(f"Peak MB in each quarter of {len(sizes)} cases, {name}:", *quarters)


if __name__ == "__main__":
    main()
