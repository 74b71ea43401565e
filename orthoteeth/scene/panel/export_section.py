"""The export page."""

from pathlib import Path
from typing import Any

import qt

from orthoteeth.scene.jobs import SceneJob
from orthoteeth.scene.logic import CaseLogic
from orthoteeth.scene.panel.controls import create_button, create_form, create_text_label, set_widget_name
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.panel.option_bindings import OptionBindings
from orthoteeth.scene.tooth_models import ToothModels


class ExportSection:
    """A module can add options to `options_form`, above the button, and further actions to `form`, below it."""

    def __init__(self, form: Any, logic: CaseLogic, runner: JobRunner, options: OptionBindings) -> None:
        self._logic, self.form = logic, form
        self._result: ToothModels | None = None
        self._label = set_widget_name(qt.QLineEdit(), "labelEdit", "Otherwise the report names no one.")
        self._label.placeholderText = "Optional"
        options.bind_widget("report_label", self._label, "")
        self._hint = create_text_label("exportHint", "There is no result to export yet.")
        tooltip = "Write the meshes, the tables and a printable report to a directory."
        self._button = create_button("", "exportButton", tooltip, runner.create_slot(self._start_export))
        form.addRow(self._hint)
        options_widget = qt.QWidget()
        self.options_form = create_form(options_widget)
        self.options_form.addRow("Name on the report:", self._label)
        form.addRow(options_widget)
        form.addRow(self._button)

    def show_result(self, result: ToothModels | None) -> None:
        self._result = result
        self._hint.visible = not result
        self._button.enabled = bool(result)
        self._button.text = f"Export the {result.KIND}…" if result else "Export…"

    def _start_export(self) -> SceneJob | None:
        directory = qt.QFileDialog.getExistingDirectory(self._button, "Export to a directory")
        if not directory:
            return None
        print_models = self._logic.case.get_value("print_models", False)
        return self._logic.export(Path(directory), self._result, self._label.text.strip(), print_models)
