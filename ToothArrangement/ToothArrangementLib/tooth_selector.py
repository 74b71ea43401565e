"""A combo box that selects the tooth which a page edits."""

from collections.abc import Callable, Collection
from typing import Any

from orthoteeth.anatomy.numbering import Scheme, get_tooth_name
from orthoteeth.messages import format_tooth_number
from orthoteeth.scene.panel.controls import ChoiceControl, create_combo_box


class ToothSelector:
    """`fdi` is the selected tooth, or 0 if there is none to select."""

    def __init__(self, name: str, on_change: Callable[[], Any]) -> None:
        self.fdi = 0
        self._on_change = on_change
        self.widget = create_combo_box(name, "Also in each tooth's menu in the chart.")
        self._control = ChoiceControl(self.widget, self.select_tooth)

    def select_tooth(self, fdi: int) -> None:
        self.fdi = fdi
        self._on_change()

    def show_teeth(self, teeth: Collection[int], scheme: Scheme) -> None:
        if self.fdi not in teeth:
            self.fdi = min(teeth, default=0)
        titles = {fdi: f"{format_tooth_number(fdi, scheme)} {get_tooth_name(fdi)}" for fdi in sorted(teeth)}
        self._control.show_value(self.fdi, titles)
