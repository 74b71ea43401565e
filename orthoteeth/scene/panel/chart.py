"""A chart of 32 teeth, laid out as seen from in front of the patient. Clicking a tooth opens its menu."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import qt

from orthoteeth.anatomy.dentition import QualityFlags
from orthoteeth.anatomy.numbering import ROWS, Scheme, get_tooth_name
from orthoteeth.messages import format_tooth_number
from orthoteeth.scene.panel.controls import create_text_label, set_widget_name
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.panel.menu import ActionGroups, PopupMenu

PRESENT_COLOUR = "#faf5e3"
FLAGGED_COLOUR = "#ffc266"


@dataclass(frozen=True)
class ChartCell:
    """The appearance of one tooth. A tooth that is not `present` has a dotted border."""

    present: bool = False
    letters: str = ""
    colour: str | None = None
    tooltip: str = ""


class ChartWidget:
    def __init__(self, form: Any, name: str, runner: JobRunner, create_menu: Callable[[int], ActionGroups]) -> None:
        self._buttons, self._create_menu = {}, create_menu
        self.widget = set_widget_name(qt.QWidget(), f"{name}Chart")
        grid = qt.QGridLayout(self.widget)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(1)
        grid.setColumnMinimumWidth(8, 6)  # the midline
        for row, teeth in enumerate(ROWS.values()):
            for index, fdi in enumerate(teeth):
                button = self._buttons[fdi] = set_widget_name(qt.QToolButton(), f"{name}{fdi}")
                button.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
                button.minimumWidth = 20
                button.connect("clicked()", partial(self._open_menu, fdi))
                grid.addWidget(button, row, index + index // 8)
                grid.setColumnStretch(index + index // 8, 1)
        self.summary = create_text_label(f"{name}Summary")
        self._menu = PopupMenu(self.widget, f"{name}Menu", runner)
        form.addRow(self.widget)
        form.addRow(self.summary)

    def show_cells(self, cells: Mapping[int, ChartCell], scheme: Scheme, summary: str) -> None:
        self.widget.enabled = bool(cells)
        self.summary.text = summary
        for fdi, button in self._buttons.items():
            cell = cells.get(fdi, ChartCell())
            button.text = f"{format_tooth_number(fdi, scheme).lstrip('#')}\n{cell.letters}"
            state = cell.tooltip or ("present" if cell.present else "missing")
            button.toolTip = f"FDI {fdi}, {get_tooth_name(fdi)}: {state}"
            colours = f"color: #202020; background: {cell.colour}" if cell.colour else "color: gray"
            border = "solid" if cell.present else "dotted"
            style = f"QToolButton {{{colours}; border: 1px {border} gray; border-radius: 4px}}"
            if button.styleSheet != style:
                button.styleSheet = style

    def _open_menu(self, fdi: int) -> None:
        self._menu.open_below(self._buttons[fdi], self._create_menu(fdi))


def format_quality_flags(flags: QualityFlags, scheme: Scheme) -> list[str]:
    """Return one sentence for each distinct reason."""
    sentences = []
    for reason in dict.fromkeys(flag.reason for flag in flags.values()):
        teeth = [fdi for fdi, flag in flags.items() if flag.reason == reason]
        predicate = f"{'each' if len(teeth) > 1 else 'it'} {reason.format_text(scheme).rstrip('.')}"
        sentences.append(f"Check {_format_teeth(teeth, scheme)}: {predicate}.")
    return sentences


def format_tooth_groups(groups: Mapping[str, Collection[int]], scheme: Scheme) -> str:
    """Format the groups that are not empty, as in "Locked: 16, 26. Implant: 36."."""
    return " ".join(f"{title}: {_format_teeth(teeth, scheme)}." for title, teeth in groups.items() if teeth)


def _format_teeth(teeth: Collection[int], scheme: Scheme) -> str:
    return ", ".join(format_tooth_number(fdi, scheme) for fdi in sorted(teeth))
