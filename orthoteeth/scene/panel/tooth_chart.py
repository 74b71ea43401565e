"""The tooth chart of a case: the teeth that are present, their quality flags, and the user's marks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from orthoteeth.anatomy.numbering import PERMANENT
from orthoteeth.scene import views
from orthoteeth.scene.case import SceneCase, ToothMark
from orthoteeth.scene.logic import CaseLogic
from orthoteeth.scene.panel import chart
from orthoteeth.scene.panel.corrections import create_correction_actions
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.panel.menu import ActionGroups, MenuAction

# The letter, colour and summary title of each mark.
_MARK_STYLES = {
    "lock": ("L", "#9cc3f0", "Locked"),
    "placed": ("H", "#c9b3f0", "Placed by hand"),
    "implant": ("I", "#b4bcc8", "Implant"),
    "pontic": ("P", "#d9c9a8", "Pontic"),
    "extract": ("X", "#f2a09a", "Extracted"),
    "close": ("C", "#a5dbb0", "Space closed"),
}
_PRESENT_TOOTH_MARKS: dict[ToothMark | None, str] = {
    None: "Free to move",
    "lock": "Lock where it was scanned",
    "implant": "Implant: locked, and no root",
    "pontic": "Pontic: locked, and no root",
    "extract": "Extract, and close its space",
}
_MISSING_TOOTH_MARKS: dict[ToothMark | None, str] = {None: "Keep its space", "close": "Close its space"}

type ActionFactory = Callable[[int], Sequence[MenuAction]]


class ToothChart:
    """The chart that both modules share. `create_actions` returns a module's own entries for a tooth's menu."""

    def __init__(self, form: Any, logic: CaseLogic, runner: JobRunner, create_actions: ActionFactory) -> None:
        self._logic, self._create_actions = logic, create_actions
        self._chart = chart.ChartWidget(form, "tooth", runner, self._create_menu)

    def show_case(self, case: SceneCase | None) -> None:
        if not (case and (kinds := case.kinds)):
            self._chart.show_cells({}, case.scheme if case else "fdi", "")
            return
        marks = {fdi: mark for fdi, mark in {**kinds, **case.marks}.items() if mark in _MARK_STYLES}
        counts, flags, references = case.root_counts, case.quality_flags, case.get_tooth_values("reference")
        prescribed = case.get_tooth_values("movements")
        cells = {}
        for fdi in PERMANENT:
            default_style = ("", chart.PRESENT_COLOUR if fdi in kinds else None, "")
            letters, colour, tooltip = _MARK_STYLES.get(marks.get(fdi, ""), default_style)
            if fdi in flags:
                letters, colour, tooltip = f"?{letters}", chart.FLAGGED_COLOUR, str(flags[fdi].reason)
            letters += f"{'M' if fdi in prescribed else ''}{'R' if fdi in references else ''}{counts.get(fdi, '')}"
            cells[fdi] = chart.ChartCell(fdi in kinds, letters, colour, tooltip)
        groups = {title: [fdi for fdi in marks if marks[fdi] == mark] for mark, (*_, title) in _MARK_STYLES.items()}
        groups["Movement prescribed"] = [*prescribed]
        for count, title in enumerate(("1 root", "2 roots", "3 roots"), start=1):
            groups[title] = [fdi for fdi in counts if counts[fdi] == count]
        groups |= {"Reference": [*references], "No root until confirmed": [fdi for fdi in flags if flags[fdi].misfit]}
        summary = chart.format_tooth_groups(groups, case.scheme)
        if flags:
            summary = f"{summary} Click a tooth to confirm or correct it.".strip()
        lines = [*chart.format_quality_flags(flags, case.scheme), summary or "Click a tooth to mark or correct it."]
        self._chart.show_cells(cells, case.scheme, "\n".join(lines))

    def _create_menu(self, fdi: int) -> ActionGroups:
        case = self._logic.case
        kinds, is_flagged, current = case.kinds, fdi in case.quality_flags, case.marks.get(fdi)
        titles = _PRESENT_TOOTH_MARKS if fdi in kinds else _MISSING_TOOTH_MARKS
        if kinds.get(fdi) in _MARK_STYLES:
            titles = {None: f"As named in the input: {kinds[fdi]}"}
        marks = [MenuAction(text, partial(_apply_mark, case, fdi, key), key == current) for key, text in titles.items()]
        corrections = create_correction_actions(self._logic, None, fdi, kinds, is_flagged)
        groups = [marks, self._create_actions(fdi), corrections]
        return groups[::-1] if is_flagged else groups


def _apply_mark(case: SceneCase, fdi: int, mark: ToothMark | None) -> None:
    case.mark(fdi, mark)
    if case.setups or case.roots:
        views.show_case(case)
