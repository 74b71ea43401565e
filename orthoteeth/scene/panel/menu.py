"""A pop-up menu that is rebuilt each time it opens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import qt

from orthoteeth.scene.panel.controls import set_widget_name
from orthoteeth.scene.panel.job_runner import JobRunner


@dataclass(frozen=True)
class MenuAction:
    """A menu entry, which has either a `callback` or a `submenu`. It is checkable unless `checked` is None."""

    text: str
    callback: Callable[[], Any] | None = None
    checked: bool | None = None
    submenu: Sequence["MenuAction"] = ()


type ActionGroups = Sequence[Sequence[MenuAction]]


class PopupMenu:
    def __init__(self, parent: Any, name: str, runner: JobRunner) -> None:
        self._menu, self._runner = set_widget_name(qt.QMenu(parent), name), runner
        self._submenus: list[Any] = []

    def open_below(self, button: Any, groups: ActionGroups) -> None:
        self._menu.clear()
        while self._submenus:
            self._submenus.pop().deleteLater()
        for group in filter(None, groups):
            self._menu.addSeparator()
            self._add_actions(self._menu, group)
        self._menu.popup(button.mapToGlobal(qt.QPoint(0, button.height)))

    def _add_actions(self, menu: Any, actions: Sequence[MenuAction]) -> None:
        for action in actions:
            if action.callback:
                entry = menu.addAction(action.text)
                entry.checkable = action.checked is not None
                entry.checked = bool(action.checked)
                entry.connect("triggered()", self._runner.create_slot(action.callback))
            else:
                self._submenus.append(menu.addMenu(action.text))
                self._add_actions(self._submenus[-1], action.submenu)
