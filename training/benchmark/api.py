"""Times a command's job as a call in Python, once the libraries are imported, and then a second time.

Prints both times in seconds, and the peak of GPU memory in GB, as JSON.
"""

import json
import sys
import time
from argparse import Namespace

import scipy.linalg  # noqa: F401 (loads OpenBLAS with the default threads of an API user)
import torch

from orthoteeth.cli.parser import build_job, build_parser
from orthoteeth.cohort.batch import run_batch
from orthoteeth.cohort.cases import folder_cases


def main() -> None:
    options = build_parser().parse_args(sys.argv[1:])
    seconds = [_time_job(options) for _ in range(1 if options.command == "batch" else 2)]
    gpu_gigabytes = [torch.cuda.max_memory_reserved() / 1e9] if torch.cuda.is_initialized() else []
    print(json.dumps(seconds + gpu_gigabytes))


def _time_job(options: Namespace) -> float:
    start = time.perf_counter()
    if options.command == "batch":
        run_batch(folder_cases(build_job(options.job, options)), options.output)
    else:
        build_job(options.command, options).run(options.output)
    return time.perf_counter() - start


if __name__ == "__main__":
    main()
