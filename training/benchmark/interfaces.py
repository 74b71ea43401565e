"""Measures one feature through one interface, in a new process."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

from training.benchmark.features import FEATURES
from training.benchmark.processes import run_python

# The first column is the interface's time, and the last its peak of resident memory.
COLUMNS = {
    "command": ("Command, s", "GB"),
    "api": ("API, s", "Warm, s", "GPU, GB", "GB"),
    "slicer": ("Slicer, s", "Again, s", "Longest pause, s", "After a change, s", "GB"),
}


@dataclass(frozen=True)
class BenchmarkCase:
    feature: str  # a key of FEATURES
    paths: Sequence[Path]
    device: str

    def measure_interface(self, interface: str, root: Path) -> list[float | None]:
        """Return the values of the interface's COLUMNS for the checkout at `root`, with None where there is none."""
        paths, columns = [str(path) for path in self.paths], COLUMNS[interface]
        if interface == "slicer" and self.feature == "batch":
            return [None] * len(columns)
        with TemporaryDirectory() as directory:
            options = [f"--output={directory}", f"--device={self.device}"]
            command = [*FEATURES[self.feature].command.split(), *paths, *options]
            arguments = {
                "command": ["orthoteeth", *command],
                "api": ["training.benchmark.api", *command],
                "slicer": ["training.benchmark.scene", self.feature, self.device, *paths],
            }
            run = run_python(["-m", *arguments[interface]], root)
        values = [run.seconds] if interface == "command" else json.loads(run.output.splitlines()[-1])
        return [*(value for _, value in zip_longest(columns[:-1], values)), run.gigabytes]
