"""Dialogs for information and errors, and for the remedies that an error offers."""

import traceback
from collections.abc import Mapping
from typing import Any

import ctk
import qt
import slicer

from orthoteeth.errors import Cancelled, InputError
from orthoteeth.io.schemes import SCHEME_TITLES
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.case_input import OPTION_KEYS
from orthoteeth.scene.panel.text import format_text
from orthoteeth.scene.steps.teeth import SecondInputError
from orthoteeth.scene.worker import WorkerError

_UNIT_NAMES = {"mm": "millimetres", "cm": "centimetres", "m": "metres", "inch": "inches", "um": "micrometres"}
_PLAIN_TEXT_OPTIONS = {"windowTitle": "OrthoTeeth", "textFormat": qt.Qt.PlainText}


def show_information(text: str) -> None:
    slicer.util.infoDisplay(text, **_PLAIN_TEXT_OPTIONS)


def format_error(error: Exception) -> str:
    """Return the error's text, in the current case's numbering scheme."""
    case = SceneCase.get_current()
    return format_text(error, case.scheme if case else "fdi")


def show_error(error: Exception) -> bool:
    """Show `error`, and return whether the user applied a remedy, so that the action should be retried."""
    if isinstance(error, InputError):
        case = error.case if isinstance(error, SecondInputError) else SceneCase.get_current()
        if case and error.remedies:
            return _offer_remedies(error, case)
        slicer.util.errorDisplay(format_error(error), **_PLAIN_TEXT_OPTIONS)
    elif not isinstance(error, Cancelled):
        details = error.details if isinstance(error, WorkerError) else "".join(traceback.format_exception(error))
        slicer.util.errorDisplay(str(error), detailedText=details, **_PLAIN_TEXT_OPTIONS)
    return False


def _offer_remedies(error: InputError, case: SceneCase) -> bool:
    box = ctk.ctkMessageBox(slicer.util.mainWindow())
    for name, value in {**_PLAIN_TEXT_OPTIONS, "text": format_error(error), "icon": qt.QMessageBox.Warning}.items():
        setattr(box, name, value)
    buttons = [(box.addButton(_format_remedy(remedy), qt.QMessageBox.AcceptRole), remedy) for remedy in error.remedies]
    box.addButton("Cancel", qt.QMessageBox.RejectRole)
    box.exec_()
    selected: Mapping[str, Any] = next((remedy for button, remedy in buttons if box.clickedButton() == button), {})
    box.deleteLater()
    for name, value in selected.items():
        case.set_value(OPTION_KEYS.get(name, name), value)
    return bool(selected)


def _format_remedy(remedy: Mapping[str, Any]) -> str:
    match remedy:
        case {"mirrored": swap}:
            return "Swap left and right" if swap else "Do not swap left and right"
        case {"units": units}:
            return f"Read as {_UNIT_NAMES[units]}"
        case {"numbering": scheme}:
            return f"Read as {SCHEME_TITLES[scheme]}"
        case {"jaw": jaw}:
            return f"Read as the {jaw} jaw"
        case {"register": True}:
            return "Align by the crowns"
    return "Apply the remedy"
