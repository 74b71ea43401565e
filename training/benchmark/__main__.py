"""Times every feature through the command line, the Python API and the Slicer logic, at two sizes.

Prints the tables of docs/speed.md. Needs Linux, the dental data, and a machine that is doing nothing else.
"""

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory

from orthoteeth.threads import get_cpu_count
from training.benchmark.features import FEATURES
from training.benchmark.interfaces import COLUMNS, BenchmarkCase
from training.benchmark.processes import run_python
from training.benchmark.revisions import export_revision
from training.datasets import DATA_DIRECTORY, REPOSITORY_ROOT

STARTUP_CODE = "import torch, scipy.spatial, vtk"
SIZES = ("usual", "large")


def main() -> int:
    options = _parse_options()
    with TemporaryDirectory() as directory:
        try:
            roots = [REPOSITORY_ROOT]
            if options.revision:
                roots.append(export_revision(options.revision, Path(directory)))
            for root in roots:
                run_python(["-m", "compileall", "-q", "orthoteeth"], root)
            _print_machine(options)
            for interface in options.interface:
                _print_table(interface, roots, options)
        except CalledProcessError as error:
            print(error, error.stderr[-2000:], sep="\n", file=sys.stderr)
            return 1
    return 0


def _parse_options() -> Namespace:
    parser = ArgumentParser("python -m training.benchmark", description=__doc__)
    for option, choices in (("--feature", FEATURES), ("--size", SIZES), ("--interface", COLUMNS)):
        parser.add_argument(option, nargs="+", choices=choices, default=[*choices], help="(default: all)")
    parser.add_argument("--input", nargs="+", type=Path, metavar="PATH", help="your own input, for one --feature")
    parser.add_argument("--revision", help="a git revision to time too, from release 0.2.0 on")
    parser.add_argument("--repeats", type=int, default=1, help="of each timing, whose median is reported")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    if options.input and len(options.feature) > 1:
        parser.error("--input requires exactly one --feature")
    if not options.input and not DATA_DIRECTORY.is_dir():
        parser.error(f"the dental data is not in {DATA_DIRECTORY}")
    return options


def _print_machine(options: Namespace) -> None:
    runs = [run_python(["-c", STARTUP_CODE]) for _ in range(3)][1:]  # the first fills the disk's cache
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = ", ".join([f"{get_cpu_count()} cores", *processors[:1], f"device {options.device}"])
    print(f"Measured on {machine}. Start-up takes {min(run.seconds for run in runs):.1f} s.")
    if options.revision:
        print(f"The figures of {options.revision} are in brackets.")


def _print_table(interface: str, roots: Sequence[Path], options: Namespace) -> None:
    """Print one row for each case. The checkouts take turns, so that a change in load affects both."""
    titles = ["Feature", "Input", *COLUMNS[interface]]
    print("", _format_row(titles), _format_row(["---"] * len(titles)), sep="\n")
    for description, case in _iter_cases(options):
        repeats = [[case.measure_interface(interface, root) for root in roots] for _ in range(options.repeats)]
        current, *others = (
            [_format_median(values) for values in zip(*runs, strict=True)] for runs in zip(*repeats, strict=True)
        )
        for other in others:
            current = [new if old == "-" else f"{new} ({old})" for new, old in zip(current, other, strict=True)]
        print(_format_row([f"`{FEATURES[case.feature].command}`", description, *current]), flush=True)


def _iter_cases(options: Namespace) -> Iterator[tuple[str, BenchmarkCase]]:
    for name in options.feature:
        if options.input:
            yield "--input", BenchmarkCase(name, [path.resolve() for path in options.input], options.device)
            continue
        for is_large in (size == "large" for size in options.size):
            paths = FEATURES[name].get_paths(is_large)
            yield FEATURES[name].sizes[is_large], BenchmarkCase(name, paths, options.device)


def _format_median(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "-"
    value = median(known)
    return f"{value:.2f}" if value < 2 else f"{value:.1f}"


def _format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    sys.exit(main())
