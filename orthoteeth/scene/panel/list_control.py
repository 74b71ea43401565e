"""A line edit for an option that is a set of teeth, a set of tooth pairs, or a mapping from teeth to numbers."""

import re
from collections.abc import Callable, Mapping
from typing import Any, get_args, get_origin

import qt

from orthoteeth.anatomy.numbering import PERMANENT
from orthoteeth.errors import InputError
from orthoteeth.messages import format_tooth_number
from orthoteeth.options import OptionField
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.panel.job_runner import JobRunner


class ListControl:
    """Teeth are displayed and entered in the case's numbering scheme, and stored as FDI numbers."""

    def __init__(self, field: OptionField, runner: JobRunner, on_change: Callable[[Any], None]) -> None:
        self._label, self._on_change = field.option.label, on_change
        self._item_type = item_type = get_args(field.type)[-1]
        self._value_type = item_type if get_origin(field.type) is Mapping else None
        if self._value_type:
            self._example: Any = {46: 16, 16: 17} if item_type is int else {22: 6.5}
        else:
            self._example = [14, 24] if item_type is int else [(12, 13), (22, 23)]
        self.widget = qt.QLineEdit()
        self.widget.connect("editingFinished()", runner.create_slot(self._store_text))

    def show_value(self, value: Any) -> None:
        self.widget.placeholderText = f"such as {self._format_value(self._example)}"
        if not self.widget.modified:
            self.widget.text = self._format_value(value or ())

    def _format_tooth(self, fdi: int | str) -> str:
        """Format a tooth number. A mapping to integers renumbers the input, so it uses the input's own numbers."""
        case = SceneCase.get_current()
        return format_tooth_number(int(fdi), case.scheme if case and self._value_type is not int else "fdi")

    def _format_value(self, value: Any) -> str:
        if isinstance(value, Mapping):
            return ", ".join(f"{self._format_tooth(fdi)}:{number:g}" for fdi, number in value.items())
        groups = ([item] if isinstance(item, int) else item for item in sorted(value))
        return ", ".join("-".join(map(self._format_tooth, group)) for group in groups)

    def _store_text(self) -> None:
        if not self.widget.modified:  # Qt also emits the signal on each loss of focus, such as to an error dialog.
            return
        self.widget.modified = False
        text = self.widget.text
        items = re.findall(r"[^\s,;]+", re.sub(r"\s*([:-])\s*", r"\1", text.replace("#", "")))
        try:
            parsed = [self._parse_item(item) for item in items]
        except (KeyError, ValueError) as error:
            example = self._format_value(self._example)
            raise InputError(f"{self._label}: {text!r} is not valid. Write a list such as {example}.") from error
        self._on_change(dict(parsed) if self._value_type else parsed)

    def _parse_item(self, item: str) -> Any:
        teeth = {self._format_tooth(fdi).lstrip("#"): fdi for fdi in PERMANENT}
        if self._value_type:
            tooth, number = item.split(":")
            return int(tooth) if self._value_type is int else teeth[tooth], self._value_type(number)
        if self._item_type is int:
            return teeth[item]
        first, second = item.split("-")
        return teeth[first], teeth[second]
