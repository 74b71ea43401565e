"""Plots a cohort's measures by tooth type and, for a study, the agreement of tooth lengths."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from orthoteeth.cohort.tooth_groups import TYPE_NAMES, ToothGroup, is_signed

_MAX_COLUMNS = 3
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def plot_by_type(groups: Sequence[ToothGroup], titles: Mapping[str, str]) -> Figure:
    """Draw a panel for each measure in `titles`, with a row for each tooth type and a colour for each group."""
    subgroups = [(index, subgroup) for index, group in enumerate(groups) for subgroup in group.split_by_type()]
    types = sorted({subgroup.name for _, subgroup in subgroups}, key=TYPE_NAMES.index)
    columns, rows = min(len(titles), _MAX_COLUMNS), -(-len(titles) // _MAX_COLUMNS)
    panel_height = 0.9 + len(types) * (0.16 + 0.07 * len(groups))
    figure = Figure((3 + 3.6 * columns, 1 + rows * panel_height), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (measure, title) in zip(grid, titles.items(), strict=False):
        for index, subgroup in subgroups:
            y = types.index(subgroup.name) + 0.7 * ((index + 0.5) / len(groups) - 0.5)
            _draw_mean(axes, subgroup, measure, y, _COLOURS[index % len(_COLOURS)])
        if is_signed(measure) or measure == "band_coverage":
            axes.axvline(0 if is_signed(measure) else 0.9, color="grey", linewidth=0.8, zorder=0)
        axes.set(xlabel=title, yticks=range(len(types)), yticklabels=types, ylim=(len(types) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.25)
    for axes in grid[len(titles) :]:
        axes.remove()
    keys = [grid[0].plot([], [], "o", color=_COLOURS[index % len(_COLOURS)])[0] for index in range(len(groups))]
    figure.legend(keys, [group.name for group in groups], loc="outside lower center", ncols=columns, frameon=False)
    figure.suptitle("Teeth (dots), and means with 95% confidence intervals by patient")
    return figure


def _draw_mean(axes: Axes, group: ToothGroup, measure: str, y: float, colour: str) -> None:
    if estimate := group.estimate_mean(measure):
        axes.plot(group.get_values(measure), [y] * estimate.tooth_count, ".", color=colour, alpha=0.25, markersize=4)
        axes.plot(estimate.mean, y, "o", color=colour, markersize=5)
        if estimate.interval:  # An artist does not widen the axis limits, as the interval of two patients would.
            axes.add_artist(Line2D(estimate.interval, [y] * 2, color=colour))


def plot_agreement(groups: Sequence[ToothGroup]) -> Figure:
    """Draw a Bland-Altman plot of tooth length for each group."""
    columns, rows = min(len(groups), 2), -(-len(groups) // 2)
    figure = Figure((6 * columns, 4.4 * rows), layout="constrained")
    for index, group in enumerate(groups):
        axes = figure.add_subplot(rows, columns, index + 1)
        means = np.add(group.get_values("length_mm"), group.get_values("reference_length_mm")) / 2
        axes.plot(means, group.get_values("length_bias_mm"), ".", color=_COLOURS[index % len(_COLOURS)], alpha=0.6)
        if estimate := group.estimate_mean("length_bias_mm"):
            axes.axhline(estimate.mean, color="black", linewidth=1, label=f"bias {estimate.mean:z.2f} mm")
            if estimate.interval:
                axes.axhspan(*estimate.interval, color="grey", alpha=0.2, label="its 95% interval")
            for limit, label in zip(estimate.limits or (), (None, "95% limits of agreement"), strict=False):
                axes.axhline(limit, color="black", linewidth=1, linestyle="--", label=label)
            axes.legend(fontsize="small")
        axes.set(title=group.name, xlabel="Mean of both tooth lengths (mm)", ylabel="Predicted less CBCT length (mm)")
    return figure
