"""The rows of the Progress page that check a later scan against the setup, and restage it."""

from dataclasses import replace
from typing import Any

import qt

from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import SceneJob
from orthoteeth.scene.panel.controls import create_button, create_form, create_row
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.panel.option_bindings import OptionBindings
from orthoteeth.scene.sources import InputSource
from orthoteeth.workflows.progress import ProgressOptions
from ToothArrangementLib.logic import ToothArrangementLogic


class ProgressSection:
    """Inserts itself below the later scan's selector, which is the first row of `form`."""

    def __init__(self, form: Any, logic: ToothArrangementLogic, runner: JobRunner, options: OptionBindings) -> None:
        self._logic, self._widget = logic, qt.QWidget()
        rows = create_form(self._widget)
        options.add_fields(ProgressOptions, rows, rows, ["reference"])
        tooltip = "Planned against achieved movement for each tooth, and the stage that the patient has reached."
        check = create_button(
            "Check against the plan", "progressButton", tooltip, runner.create_slot(self._start_check)
        )
        tooltip = "The new stages belong to the later scan, which becomes the input."
        self._open = create_button("Open its stages", "restagedButton", tooltip, runner.create_slot(self._open_later))
        rows.addRow(create_row(check, self._open))
        form.insertRow(1, self._widget)

    def show_case(self, case: SceneCase | None) -> None:
        later = case.get_linked_case("Later") if case else None
        self._widget.visible = bool(case and case.setup)
        self._open.visible = bool(later and later.inputs and later.setup)

    def _start_check(self) -> SceneJob:
        case = self._logic.case
        reference = [*case.get_tooth_values("reference")] if case.get_value("basis") == "teeth" else []
        options = replace(case.get_options(ProgressOptions), reference=reference)
        return self._logic.check_progress(case.get_linked_case("Later"), options)

    def _open_later(self) -> None:
        if later := self._logic.case.get_linked_case("Later"):
            self._logic.select(InputSource(later.name, tuple(later.get_references("Teeth")), later.get_value("alone")))
