"""Substitutes for the three CTK widgets that the panels use, with the properties and signals of CTK's headers."""

from typing import ClassVar

from PySide6.QtCore import Property, Qt, Signal
from PySide6.QtWidgets import (
    QHBoxLayout,
    QLineEdit,
    QMessageBox,
    QStyle,
    QStyleOptionButton,
    QStylePainter,
    QToolButton,
    QWidget,
)

_HEADER = 24


def _create_property(kind, name, default):
    return Property(
        kind, lambda self: self.__dict__.get(name, default), lambda self, value: self.store_property(name, value)
    )


class ctkCollapsibleButton(QWidget):
    text = _create_property(str, "_text", "")
    collapsed = _create_property(bool, "_collapsed", False)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.setContentsMargins(0, _HEADER, 0, 0)

    def store_property(self, name, value):
        self.__dict__[name] = value
        self.setMinimumHeight(_HEADER * self.collapsed)
        self.setMaximumHeight(_HEADER if self.collapsed else 100_000)

    def paintEvent(self, event):
        option, painter = QStyleOptionButton(), QStylePainter(self)
        option.initFrom(self)
        option.rect.setHeight(_HEADER)
        painter.drawControl(QStyle.CE_PushButtonBevel, option)
        painter.drawText(8, 0, self.width(), _HEADER, Qt.AlignVCenter, f"{'▸' if self.collapsed else '▾'} {self.text}")


class ctkPathLineEdit(QWidget):
    currentPathChanged = Signal(str)
    currentPath = Property(str, lambda self: self.line.text(), lambda self, path: self.line.setText(path))

    def __init__(self, parent=None):
        super().__init__(parent)
        self.line, layout = QLineEdit(), QHBoxLayout(self)
        self.line.textChanged.connect(self.currentPathChanged)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.line)
        layout.addWidget(QToolButton(text="..."))


class ctkMessageBox(QMessageBox):
    shown: ClassVar[list] = []
    answers: ClassVar[list] = []  # the buttons that the user is about to click, by their text

    def exec_(self):
        self.shown.append((self.text(), self.detailedText(), self.textFormat()))
        if not self.answers:
            return QMessageBox.Ok
        answer = self.answers.pop(0)
        (button,) = (button for button in self.buttons() if button.text().replace("&", "") == answer)
        button.click()
        return self.standardButton(button)


WIDGETS = {widget.__name__: widget for widget in (ctkCollapsibleButton, ctkPathLineEdit, ctkMessageBox)}
