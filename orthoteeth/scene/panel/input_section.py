"""The input section: which nodes hold the teeth, and what was read from them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.errors import Cancelled
from orthoteeth.scene.case import LINKED_CASE_ROLES, SceneCase
from orthoteeth.scene.logic import CaseLogic
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.panel.controls import ChoiceControl, FormRows, create_button, create_combo_box, create_text_label
from orthoteeth.scene.panel.dialogs import format_error
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.panel.menu import MenuAction, PopupMenu
from orthoteeth.scene.panel.text import format_text
from orthoteeth.scene.sources import InputSource, find_closest_source, list_sources

_SAMPLES = {"Raw scans of both jaws": True, "Numbered teeth": False}
# Of a segmentation that this extension named, these notes say nothing new.
_NAMING_CODES = ("numbering_fdi", "kind_from_name", "tooth_flagged")


class SourceSelector:
    """A combo box of the scene's input sources. The selected source stays listed even if its folder changes."""

    def __init__(self, widget: Any, on_change: Callable[[InputSource | None], None], none_title: str = "") -> None:
        self._control = ChoiceControl(widget, on_change)
        self._none_choice = {None: none_title} if none_title else {}

    def show_sources(self, sources: Sequence[InputSource], name: str, selected_nodes: Sequence[Node]) -> None:
        unlisted = InputSource(name, tuple(selected_nodes)) if selected_nodes else None
        selected = next((source for source in sources if set(source.nodes) == set(selected_nodes)), unlisted)
        titles = {source: _format_source_title(source) for source in (*sources, selected) if source}
        self._control.show_value(selected, self._none_choice | titles)

    def show_linked_case(self, case: SceneCase | None, role: str, or_itself: bool = False) -> None:
        """Show a case's CBCT or later scan. If `or_itself`, the case's own input is a choice too."""
        linked = case.get_linked_case(role) if case else None
        sources = list_sources(case.selected_nodes + case.get_references("Bite")) if case else []
        if or_itself and case and case.inputs:
            sources.append(InputSource("The input itself", tuple(case.inputs)))
        self.show_sources(sources, linked.name if linked else "", linked.inputs if linked else ())


class InputSection:
    def __init__(self, form: Any, logic: CaseLogic, runner: JobRunner) -> None:
        self._logic, self._runner, slot = logic, runner, runner.create_slot
        self._modification_key: tuple[Any, ...] = ()
        self._read_error = ""
        teeth = create_combo_box("teeth", "Raw scans, a CBCT's segmentation, or numbered teeth.")
        other_jaw = create_combo_box("otherJaw", "For jaws that are in separate nodes or folders.")
        self._teeth = SourceSelector(teeth, slot(logic.select))
        self._other_jaw = SourceSelector(other_jaw, slot(self._select_other_jaw), "None")
        self._sample = create_button("Load sample", "sampleButton", "A synthetic patient.", self._open_sample_menu)
        self._sample_menu = PopupMenu(self._sample, "sampleMenu", runner)
        self._status = create_text_label("inputStatus")
        self._segment = create_button("", "segmentButton", "Find and number each tooth.", slot(logic.segment))
        self._rows = FormRows(form)
        self._rows.add_row("teeth", "Teeth:", teeth, self._sample)
        self._rows.add_row("other_jaw", "Other jaw:", other_jaw)
        form.addRow(self._status)
        form.addRow(self._segment)

    def synchronize_case(self) -> SceneCase | None:
        """Select the first source if there is no case, read an input that has changed, and return the current case."""
        sources, case = list_sources(), SceneCase.get_current()
        if self._runner.busy:
            self._read_error = ""  # The error may have been the worker's, so the input is read again afterwards.
        else:
            if sources and not (case and (case.inputs or case.has_results)):
                case = self._logic.select(sources[0])
            if case:
                self._track_input_changes(case, sources)
        selected = case.get_references("Teeth") if case else []
        other_jaw = case.get_references("OtherJaw") if case else []
        summary, segmented = (case.input_summary, case.segmented) if case else (None, None)
        segmentation = [segmented.segmentation] if segmented else []
        self._teeth.show_sources(sources, case.name if case else "", selected or segmentation)
        other_sources = list_sources(selected)
        self._other_jaw.show_sources(other_sources, "Other jaw", other_jaw)
        has_both_jaws = summary and len(summary.frames) == len(ROWS)
        self._rows.set_visibility(other_jaw=selected and (other_jaw or (other_sources and not has_both_jaws)))
        self._status.text = self._describe_input(case)
        self._segment.visible = bool((segmented and selected) or (summary and summary.raw))
        self._segment.text = "Find the teeth again" if segmented else "Find the teeth"
        return case

    def _open_sample_menu(self) -> None:
        actions = [MenuAction(text, partial(self._logic.load_sample, raw)) for text, raw in _SAMPLES.items()]
        self._sample_menu.open_below(self._sample, [actions])

    def _select_other_jaw(self, source: InputSource | None) -> None:
        self._logic.case.set_references("OtherJaw", source.nodes if source else ())

    def _track_input_changes(self, case: SceneCase, sources: Sequence[InputSource]) -> None:
        """Follow models that join or leave the input's folder, until the case is segmented or linked to another."""
        if not (case.get_value("alone") or any(map(case.get_reference, ("Found", *LINKED_CASE_ROLES)))):
            groups = [source for source in sources if not source.alone]
            for role in ("Teeth", "OtherJaw"):
                if source := find_closest_source(groups, case.get_references(role)):
                    case.set_references(role, source.nodes)
                    if role == "Teeth":
                        case.set_value("name", source.name)
        key = case.get_modification_key()
        is_unread = key != self._modification_key or not (case.input_summary or self._read_error)
        if is_unread and self._runner.idle and case.has_teeth:
            self._modification_key, self._read_error = key, ""
            self._runner.run_action(self._logic.summarize_input, partial(self._record_read_error, case))

    def _record_read_error(self, case: SceneCase, error: Exception) -> None:
        if isinstance(error, Cancelled):
            self._modification_key = ()
        else:
            self._read_error = format_error(error)
            case.set_input_summary(None)

    def _describe_input(self, case: SceneCase | None) -> str:
        if not (case and case.has_teeth):
            return "Drag scans (STL, PLY, OBJ), a CBCT's segmentation or numbered teeth into Slicer, or load a sample."
        summary, error = case.input_summary, self._read_error
        if not summary:
            return f"This input cannot be used as it is. {error}" if error else "Reading the teeth…"
        if summary.raw and not summary.kinds:
            if case.last_segmented:
                return "The input has changed since its teeth were found."
            return "The teeth are not numbered yet. Find them now to check them, or just run."
        counts = " and ".join(f"{len(teeth)} {jaw}" for jaw in ROWS if (teeth := select_row(summary.kinds, jaw)))
        notes = summary.notes
        if segmented := case.segmented:
            notes = [*segmented.notes, *(note for note in notes if note.code not in _NAMING_CODES)]
        return " ".join([f"Found {counts} teeth.", *(format_text(note, case.scheme) for note in dict.fromkeys(notes))])


def _format_source_title(source: InputSource) -> str:
    return f"{source.name} ({len(source.nodes)} models)" if len(source.nodes) > 2 else source.name
