"""The page on which a tooth's six movements are prescribed numerically."""

from functools import partial
from typing import Any

import qt

from orthoteeth.anatomy.movements import COLUMNS
from orthoteeth.arrangement.plan import MOVEMENT_NAMES
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.panel.controls import ValueControl, create_spin_box, create_text_label, set_widget_name
from orthoteeth.scene.panel.job_runner import JobRunner
from ToothArrangementLib.logic import ToothArrangementLogic
from ToothArrangementLib.tooth_selector import ToothSelector

_LABELS = ("Mesial", "Buccal", "Extrusion", "Mesial tip", "Buccal torque", "Mesial-out rotation")
_MAX_TRANSLATION_MM, _MAX_ROTATION_DEG = 15, 90
_HINT = "Total movement from the start. Arrange keeps the ticked values, and chooses the rest."


class AdjustmentSection:
    def __init__(self, form: Any, logic: ToothArrangementLogic, runner: JobRunner) -> None:
        self._logic = logic
        self.selector = ToothSelector("adjustedTooth", runner.create_slot(lambda: None))
        self._controls: dict[str, tuple[ValueControl, ValueControl]] = {}
        grid = qt.QGridLayout()
        grid.setHorizontalSpacing(6)
        grid.setVerticalSpacing(3)
        for index, (name, label) in enumerate(zip(MOVEMENT_NAMES, _LABELS, strict=True)):
            column, row = divmod(index, 3)
            limit, step, suffix = (_MAX_ROTATION_DEG, 1, "°") if column else (_MAX_TRANSLATION_MM, 0.1, " mm")
            spin_box = set_widget_name(create_spin_box(-limit, limit, step, suffix), f"{name}SpinBox")
            check_box = set_widget_name(qt.QCheckBox(label), f"{name}CheckBox", "Prescribe this movement.")
            self._controls[name] = (
                ValueControl(check_box, runner.create_slot(partial(self._toggle_movement, name))),
                ValueControl(spin_box, runner.create_slot(partial(self._set_movement, name))),
            )
            grid.addWidget(check_box, row, 2 * column)
            grid.addWidget(spin_box, row, 2 * column + 1)
        form.addRow("Tooth:", self.selector.widget)
        form.addRow(grid)
        form.addRow(create_text_label("adjustmentHint", _HINT))

    def show_case(self, case: SceneCase | None) -> None:
        """Show the prescribed movements of the selected tooth, and for the others their values in the setup."""
        self.selector.show_teeth(case.movable_teeth if case else (), case.scheme if case else "fdi")
        fdi = self.selector.fdi
        prescribed = case.get_tooth_values("movements").get(fdi, {}) if case else {}
        table = case.setup.tables.get("movements") if case and case.setup else None
        planned = next((row for row in table.records() if row["fdi"] == fdi), {}) if table else {}
        for (name, (check_box, spin_box)), column in zip(self._controls.items(), COLUMNS, strict=True):
            check_box.show_value(name in prescribed, enabled=bool(fdi))
            spin_box.show_value(prescribed.get(name, planned.get(column, 0.0)), enabled=bool(fdi))

    def _toggle_movement(self, name: str, is_prescribed: bool) -> None:
        self._set_movement(name, self._controls[name][1].widget.value if is_prescribed else None)

    def _set_movement(self, name: str, value: float | None) -> None:
        self._logic.prescribe_movement(self.selector.fdi, **{name: value})
