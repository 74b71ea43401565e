"""Widgets that are bound to the options which the current case stores, and their creation from declarations."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import is_dataclass
from functools import partial
from typing import Any

import qt

from orthoteeth.options import OptionField, get_option_fields
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.case_input import OPTION_KEYS
from orthoteeth.scene.panel.controls import ChoiceControl, ValueControl, create_row, create_spin_box, set_widget_name
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.panel.list_control import ListControl

_WIDGET_ORDER = ("QComboBox", "QDoubleSpinBox", "QLineEdit", "QCheckBox")
_NARROW_WIDTH_PX = 140


class OptionBindings:
    """Displays stored options in widgets, and stores the user's edits, which are then saved with the scene."""

    def __init__(self, runner: JobRunner, on_change: Callable[[], Any] = lambda: None) -> None:
        self._runner, self._on_change = runner, on_change
        self._controls: dict[str, tuple[ValueControl | ChoiceControl | ListControl, Any]] = {}

    def bind_widget(self, key: str, widget: Any, default: Any, titles: Mapping[Any, str] | None = None) -> None:
        """Bind `widget` to the stored option `key`. A combo box needs the `titles` of its values."""
        store = self._runner.create_slot(partial(self._store_value, key))
        self._controls[key] = ChoiceControl(widget, store, titles) if titles else ValueControl(widget, store), default

    def add_fields(
        self, cls: Any, form: Any, advanced_form: Any, excluded: Collection[str] = (), nested_form: Any = None
    ) -> None:
        """Add a widget for each declared option of the dataclass `cls`, grouped by type and two to a row if narrow.

        Each widget is named by its option's storage key. `SceneCase.get_options` reads the values back.

        Args:
            form: The form layout for the options.
            advanced_form: The form layout for those that are declared as advanced.
            excluded: Names of fields to skip.
            nested_form: The form layout for a field that is a dataclass, and for its options. Defaults to `form`.
        """
        rows: dict[bool, list[tuple[str, Any]]] = {False: [], True: []}
        for field in get_option_fields(cls):
            if field.name in excluded:
                continue
            key, option = OPTION_KEYS.get(field.name, field.name), field.option
            widget = set_widget_name(self._create_widget(key, field), key, option.help)
            if is_dataclass(field.type):
                target = nested_form or form
                target.addRow(widget)
                self.add_fields(field.type, target, target)
            else:
                rows[option.advanced].append((option.label, widget))
        _add_rows(form, rows[False])
        _add_rows(advanced_form, rows[True])

    def get_value(self, case: SceneCase | None, key: str) -> Any:
        default = self._controls[key][1]
        value = case.get_value(key) if case else None
        return default if value is None else value

    def show_case(self, case: SceneCase | None) -> None:
        for key, (control, _) in self._controls.items():
            control.show_value(self.get_value(case, key))
            control.widget.enabled = bool(case)

    def _store_value(self, key: str, value: Any) -> None:
        if case := SceneCase.get_current():
            case.set_value(key, value)
            self._on_change()

    def _create_widget(self, key: str, field: OptionField) -> Any:
        store, option = partial(self._store_value, key), field.option
        if field.type is bool or is_dataclass(field.type):
            self.bind_widget(key, qt.QCheckBox(option.label), bool(field.default))
        elif field.choices:
            titles = {choice: option.choice_labels.get(choice, choice.capitalize()) for choice in field.choices}
            self.bind_widget(
                key, qt.QComboBox(), field.default, {None: "Automatic"} | titles if field.optional else titles
            )
        elif field.type in (int, float):
            # An optional number is None at the spin box's minimum, which is one step below the lower limit.
            low, high = option.limits or (-100, 100)
            unit = " mm" if field.unit == "mm" else field.unit
            widget = create_spin_box(low - option.step if field.optional else low, high, option.step, unit)
            if field.type is int:
                widget.decimals = 0
            widget.specialValueText = "Automatic" if field.optional else ""
            control = ValueControl(
                widget, self._runner.create_slot(lambda value: store(field.type(value) if value >= low else None))
            )
            self._controls[key] = control, widget.minimum if field.default is None else field.default
        else:
            self._controls[key] = ListControl(field, self._runner, store), field.default
        return self._controls[key][0].widget


def _add_rows(form: Any, rows: list[tuple[str, Any]]) -> None:
    """Add labelled widgets to `form`. Adjacent narrow widgets of one type share a row."""
    open_row, open_type = None, ""
    for label, widget in sorted(rows, key=lambda row: _WIDGET_ORDER.index(row[1].className())):
        widget_type = widget.className()
        is_narrow = widget_type != "QComboBox" or widget.sizeHint.width() < _NARROW_WIDTH_PX
        if widget_type == "QCheckBox":
            form.addRow(widget)
            continue
        widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        if is_narrow and open_row is not None and widget_type == open_type:
            open_row.addWidget(qt.QLabel(f"{label}:"))
            open_row.addWidget(widget, 1)
            open_row = None
        else:
            row = create_row(widget)
            form.addRow(f"{label}:", row)
            open_row, open_type = row if is_narrow else None, widget_type
