"""Widget factories, and controls: wrappers that display a value and report only the user's changes to it."""

from collections.abc import Callable, Mapping
from typing import Any

import ctk
import qt

# The value property and its change signal, by widget class.
_PROPERTIES = {
    "QCheckBox": ("checked", "toggled(bool)"),
    "QDoubleSpinBox": ("value", "valueChanged(double)"),
    "QLineEdit": ("text", "textChanged(QString)"),
    "QSlider": ("value", "valueChanged(int)"),
    "ctkPathLineEdit": ("currentPath", "currentPathChanged(QString)"),
}


class ValueControl:
    """A check box, spin box, slider, line edit or path edit."""

    def __init__(self, widget: Any, on_change: Callable[[Any], None]) -> None:
        self.widget = widget
        self._property, signal = _PROPERTIES[widget.className()]
        widget.connect(signal, lambda value: on_change(value))

    def show_value(self, value: Any, **properties: Any) -> None:
        """Set other `properties` of the widget and then its value, without emitting signals."""
        self.widget.blockSignals(True)
        for name, new_value in {**properties, self._property: value}.items():
            if getattr(self.widget, name) != new_value:  # Setting it again would move the text cursor.
                setattr(self.widget, name, new_value)
        self.widget.blockSignals(False)


class ChoiceControl:
    """A combo box of values with titles. Unlike a node selector, it never selects another value when one is removed."""

    def __init__(self, widget: Any, on_change: Callable[[Any], None], titles: Mapping[Any, str] | None = None) -> None:
        self.widget = widget
        self._items: list[tuple[Any, str]] = []
        self.set_choices(titles or {})
        widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)  # A long name must not widen the panel.
        widget.connect("activated(int)", lambda index: on_change(self._items[index][0]))

    def set_choices(self, titles: Mapping[Any, str]) -> None:
        if list(titles.items()) != self._items:
            self._items = list(titles.items())
            self.widget.clear()
            self.widget.addItems(list(titles.values()))

    def show_value(self, value: Any, titles: Mapping[Any, str] | None = None) -> None:
        """Select `value`, after replacing the choices if `titles` is given."""
        if titles is not None:
            self.set_choices(titles)
        self.widget.currentIndex = next((index for index, item in enumerate(self._items) if item[0] == value), -1)


class FormRows:
    """Rows of a form layout that can be hidden together with their labels, which Qt 5 does not support."""

    def __init__(self, form: Any) -> None:
        self._form = form
        self._widgets: dict[str, list[Any]] = {}

    def add_row(self, key: str, title: str, *widgets: Any) -> None:
        label = qt.QLabel(title)
        self._widgets[key] = [label, *widgets]
        self._form.addRow(label, create_row(*widgets))

    def set_visibility(self, **visibility: Any) -> None:
        for key, is_visible in visibility.items():
            for widget in self._widgets[key]:
                widget.visible = bool(is_visible)


def set_widget_name(widget: Any, name: str, tooltip: str = "") -> Any:
    widget.objectName = name
    widget.toolTip = tooltip
    return widget


def create_combo_box(name: str, tooltip: str) -> Any:
    return set_widget_name(qt.QComboBox(), f"{name}ComboBox", tooltip)


def create_text_label(name: str, text: str = "") -> Any:
    """Create a wrapping label. It shows plain text, because the names of users' nodes appear in it."""
    label = set_widget_name(qt.QLabel(), name)
    label.textFormat = qt.Qt.PlainText
    label.wordWrap = True
    label.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.MinimumExpanding)  # Otherwise a form truncates it.
    label.text = text
    return label


def create_button(text: str, name: str, tooltip: str, on_click: Callable[[], Any]) -> Any:
    button = set_widget_name(qt.QPushButton(text), name, tooltip)
    button.connect("clicked()", on_click)
    return button


def create_spin_box(minimum: float, maximum: float, step: float, suffix: str) -> Any:
    """Create a spin box for real numbers, with enough decimals for `step`. It reports a value once it is complete."""
    spin_box = qt.QDoubleSpinBox()
    spin_box.decimals = max(1, len(f"{step:g}".partition(".")[2]))
    spin_box.setRange(minimum, maximum)
    spin_box.singleStep = step
    spin_box.suffix = suffix
    spin_box.keyboardTracking = False
    return spin_box


def create_timer(interval_ms: int, on_timeout: Callable[[], Any], is_single_shot: bool = True) -> Any:
    timer = qt.QTimer()
    timer.setSingleShot(is_single_shot)
    timer.setInterval(interval_ms)
    timer.connect("timeout()", on_timeout)
    return timer


def create_row(*widgets: Any) -> Any:
    """Create a horizontal layout in which the first widget takes the spare width."""
    layout = qt.QHBoxLayout()
    layout.setSpacing(6)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == 0))
    return layout


def create_form(widget: Any) -> Any:
    """Give `widget` a compact form layout, and return it."""
    form = qt.QFormLayout(widget)
    form.setFieldGrowthPolicy(qt.QFormLayout.AllNonFixedFieldsGrow)
    form.setContentsMargins(0, 0, 0, 0)
    form.setVerticalSpacing(3)
    return form


def create_advanced_section(name: str) -> Any:
    """Create a collapsed section that has a form layout."""
    section = set_widget_name(ctk.ctkCollapsibleButton(), name)
    create_form(section).setContentsMargins(4, 4, 4, 4)
    section.text = "Advanced"
    section.collapsed = True
    return section
