"""The selection of a panoramic, and the chart of the outlines that were found on it."""

from pathlib import Path
from typing import Any

from orthoteeth.anatomy.numbering import get_jaw
from orthoteeth.scene import sources
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.outline_segmentation import SceneOutlines
from orthoteeth.scene.panel import chart
from orthoteeth.scene.panel.controls import ChoiceControl
from orthoteeth.scene.panel.corrections import create_correction_actions
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.panel.menu import ActionGroups
from orthoteeth.scene.panel.option_bindings import OptionBindings
from orthoteeth.scene.steps.panoramics import get_selected_panoramic, is_image_source, select_panoramic
from ToothInpaintingLib.logic import ToothInpaintingLogic

_FROM_FILE = "file"
_UNERUPTED_COLOUR = "#cfe0f5"


class PanoramicSection:
    def __init__(self, ui: Any, logic: ToothInpaintingLogic, runner: JobRunner, options: OptionBindings) -> None:
        self._ui, self._logic = ui, logic
        self._selector = ChoiceControl(ui.outlinesComboBox, runner.create_slot(self._choose_panoramic))
        self._chart = chart.ChartWidget(ui.sourcesPage.layout(), "outline", runner, self._create_menu)
        options.bind_widget("outlines_path", ui.outlinesPath, "")
        start_outlining = runner.create_slot(lambda: logic.outline(get_selected_panoramic(logic.case)))
        ui.outlineButton.connect("clicked()", start_outlining)

    def show_case(self, case: SceneCase | None) -> None:
        ui, is_file = self._ui, bool(case and case.get_value("outlines_from_file"))
        panoramic = None
        if case:
            panoramic = Path(case.get_value("outlines_path", "")) if is_file else case.get_reference("Outlines")
        titles: dict[Any, str] = {None: "None: use the crowns alone"}
        for node in sources.list_panoramics():
            titles[node] = f"{'Image' if is_image_source(node) else 'Segmentation'}: {node.GetName()}"
        self._selector.show_value(
            _FROM_FILE if is_file else panoramic, titles | {_FROM_FILE: "An image or labelme file"}
        )
        ui.outlinesPathLabel.visible = ui.outlinesPath.visible = is_file
        outlines = case.outlines if case else None
        if outlines and outlines.get_reference("Image") != panoramic:
            outlines = None
        ui.outlineButton.visible = is_image_source(panoramic)
        ui.outlineButton.text = "Find the outlines again" if outlines else "Find the outlines"
        self._chart.widget.visible = self._chart.summary.visible = bool(outlines)
        if case and outlines:
            self._show_outlines(case, outlines)

    def _show_outlines(self, case: SceneCase, outlines: SceneOutlines) -> None:
        flags, scanned, outlined, scheme = outlines.quality_flags, case.kinds, outlines.segments, case.scheme
        unerupted = [fdi for fdi in outlined if fdi not in scanned and get_jaw(fdi) in map(get_jaw, scanned)]
        cells = dict.fromkeys(outlined, chart.ChartCell(True, "", chart.PRESENT_COLOUR))
        cells |= dict.fromkeys(unerupted, chart.ChartCell(True, "U", _UNERUPTED_COLOUR, "possibly unerupted"))
        cells |= {fdi: chart.ChartCell(True, "?", chart.FLAGGED_COLOUR, flag.reason) for fdi, flag in flags.items()}
        groups = {"Possibly unerupted": unerupted, "Scanned, but not outlined": scanned.keys() - outlined.keys()}
        lines = [f"{len(outlined)} outlines, model-labelled. {chart.format_tooth_groups(groups, scheme)}"]
        if flags:
            lines += chart.format_quality_flags(flags, scheme)
            lines.append("A flagged outline is used once you confirm or renumber it.")
        if case.roots and case.roots.get_layer_models("Silhouettes"):
            lines.append("The orange lines in the slice view are the reconstructed teeth. Check that they fit.")
        lines += [note.format_text(scheme) for note in outlines.notes if note.severity == "warning"]
        self._chart.show_cells(cells, scheme, "\n".join(lines))

    def _choose_panoramic(self, choice: Node | str | None) -> None:
        select_panoramic(self._logic.case, None if choice == _FROM_FILE else choice, choice == _FROM_FILE)

    def _create_menu(self, fdi: int) -> ActionGroups:
        outlines = self._logic.case.outlines
        if not outlines:
            return []
        return [create_correction_actions(self._logic, outlines, fdi, outlines.segments, fdi in outlines.quality_flags)]
