"""The time and memory of a Python process with all its children, on Linux."""

import re
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from training.datasets import REPOSITORY_ROOT

_SAMPLE_S = 0.1


@dataclass(frozen=True)
class ProcessMeasurement:
    """`gigabytes` is the sum of each process's own peak."""

    seconds: float
    gigabytes: float
    output: str


def run_python(arguments: Sequence[str], root: Path = REPOSITORY_ROOT) -> ProcessMeasurement:
    """Run Python with `arguments` in the checkout `root`, and measure it. Raise CalledProcessError on failure."""
    start, peaks = time.perf_counter(), dict[int, int]()
    process = psutil.Popen(
        [sys.executable, *arguments], cwd=root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    with ThreadPoolExecutor() as pool:
        future = pool.submit(process.communicate)
        while not wait([future], _SAMPLE_S).done:
            with suppress(psutil.Error, OSError):
                for member in (process, *process.children(recursive=True)):
                    if match := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{member.pid}/status").read_text()):
                        peaks[member.pid] = int(match[1]) * 1024
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments, *future.result())
    return ProcessMeasurement(time.perf_counter() - start, sum(peaks.values()) / 1e9, future.result()[0])
