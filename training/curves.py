"""A run's losses and validation scores over its steps, as a table and a plot."""

import csv
from collections.abc import Sequence
from pathlib import Path

type MetricRow = dict[str, float]


def _get_column_names(rows: Sequence[MetricRow]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def write_curves(path: Path, rows: Sequence[MetricRow]) -> None:
    """Write `rows` as a CSV table."""
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, _get_column_names(rows))
        table.writeheader()
        table.writerows(rows)


def plot_curves(path: Path, rows: Sequence[MetricRow]) -> None:
    """Plot each metric against the step, in its own axes."""
    from matplotlib.figure import Figure

    names = [name for name in _get_column_names(rows) if name not in ("step", "seconds")]
    figure = Figure(figsize=(7, 0.6 + 1.8 * len(names)))
    for axes, name in zip(figure.subplots(len(names), sharex=True, squeeze=False)[:, 0], names, strict=True):
        axes.plot(*zip(*((row["step"], row[name]) for row in rows if name in row), strict=True), marker=".")
        axes.set_ylabel(name)
        axes.grid(alpha=0.3)
    axes.set_xlabel("step")
    figure.savefig(path, dpi=90, bbox_inches="tight")
