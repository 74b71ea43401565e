"""Console output: the progress bar, tables and the summary."""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock

from tqdm import tqdm

from orthoteeth.anatomy.numbering import Scheme
from orthoteeth.arrangement.result import Setup
from orthoteeth.progress import OnProgress
from orthoteeth.reporting.result_files import SUMMARY_FILENAME
from orthoteeth.table import Cell, Table


@contextmanager
def show_progress() -> Iterator[OnProgress]:
    """Yield a callback that updates a progress bar, which appears only in a terminal."""
    tqdm.set_lock(RLock())  # Its default lock starts multiprocessing's resource tracker, which is another process.
    with tqdm(total=1, bar_format="{percentage:3.0f}%|{bar:20}| {desc}", leave=False, disable=None) as bar:

        def update_bar(fraction: float, message: str) -> None:
            bar.n = fraction
            bar.set_description_str(message)

        yield update_bar


def print_measurements(setup: Setup) -> None:
    """Print the measurements that could be taken."""
    records = setup.tables["measurements"].records()
    width = max(len(str(record["measure"])) for record in records)
    print(f"{'':{width}}{'before':>8}{'after':>8}   usual")
    for record in records:
        name, before, after = str(record["measure"]), record["before"], record["after"]
        if (before, after) != (None, None) and not name.endswith("offset_mm"):
            cells = f"{_format_cell(before):>8}{_format_cell(after):>8}"
            print(f"{name.replace('_', ' '):{width}}{cells}   {record['usual']}".rstrip())
    print()


def print_table(table: Table, scheme: Scheme) -> None:
    rows = [table.columns, *([_format_cell(value, 2) for value in row] for row in table.format_teeth(scheme).rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *cells in rows:
        print(first.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    print()


def print_summary(directory: Path) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for line in (directory / SUMMARY_FILENAME).read_text("utf-8").splitlines():
        print(textwrap.fill(line, width, subsequent_indent="  " if line.startswith("- ") else ""))


def _format_cell(value: Cell, decimals: int = 1) -> str:
    if isinstance(value, float):
        return f"{value:z.{decimals}f}"
    return "-" if value is None else str(value)
