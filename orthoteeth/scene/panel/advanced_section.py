"""The advanced options of both modules: how to read the input, and which models and device to use."""

from pathlib import Path
from typing import Any

import qt

from orthoteeth.jobs.settings import Reading
from orthoteeth.networks.weights import choose_model_file, read_model_file
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.logic import CaseLogic
from orthoteeth.scene.panel.controls import ChoiceControl, create_combo_box
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.panel.option_bindings import OptionBindings
from orthoteeth.workflows.runtime import Runtime

_CHART_FIELDS = ("merge", "confirm", "implant", "pontic")  # The tooth chart sets these.


class AdvancedSection:
    def __init__(self, form: Any, logic: CaseLogic, runner: JobRunner, options: OptionBindings) -> None:
        self._logic = logic
        options.add_fields(Reading, form, form, _CHART_FIELDS)
        options.add_fields(Runtime, form, form, ["models"])
        models = create_combo_box("models", "Your own trained models, which replace the bundled ones of their kinds.")
        self._models = ChoiceControl(models, runner.create_slot(self._choose_models))
        form.addRow("Models:", models)

    def show_case(self, case: SceneCase | None) -> None:
        names = ", ".join(path.name for path in case.runtime.models) if case else ""
        titles = {"bundled": "Bundled", **({"own": names} if names else {}), "choose": "Choose my own…"}
        self._models.show_value("own" if names else "bundled", titles)

    def _choose_models(self, choice: str) -> None:
        if choice == "bundled":
            self._logic.case.set_value("models", [])
        elif choice == "choose":
            names = qt.QFileDialog.getOpenFileNames(self._models.widget, "Choose models", "", "Models (*.npz)")
            if paths := [Path(name) for name in names]:
                for path in paths:  # Raises InputError if the file is unusable, or its kind occurs twice.
                    choose_model_file(read_model_file(path).kind, paths)
                self._logic.case.set_value("models", list(map(str, paths)))
