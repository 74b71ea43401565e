"""The application object, the four base classes of scripted modules, and loading a module as Slicer does."""

import importlib.util
import os
import sys
import unittest
from functools import cache
from pathlib import Path
from types import ModuleType

import slicer
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QApplication, QMainWindow

from stand_ins import ctk_widgets, mrml, python_qt


class DesktopApplication(QApplication):
    startupCompleted = Signal()

    def testingEnabled(self):
        return False

    def applicationLogic(self):
        return mrml.MrmlApplication.logic

    def layoutManager(self):
        """As when Slicer has no main window."""


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()
        self.moduleName = type(self).__name__.removesuffix("Widget")

    def setup(self):
        pass

    def resourcePath(self, name):
        return str(Path(sys.modules[self.moduleName].__file__).parent / "Resources" / name)


class ScriptedLoadableModuleLogic:
    pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    pass


@cache
def start_application():
    """Provides `qt`, `ctk`, `slicer.app` and `slicer.ScriptedLoadableModule`."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    application, window = DesktopApplication([]), QMainWindow(objectName="qSlicerMainWindow")
    ctk, bases = ModuleType("ctk"), ModuleType("slicer.ScriptedLoadableModule")
    vars(ctk).update({name: python_qt.ClassProxy(widget) for name, widget in ctk_widgets.WIDGETS.items()})
    vars(bases).update({name: value for name, value in globals().items() if name.startswith("ScriptedLoadable")})
    sys.modules.update({"qt": python_qt.create_qt_module(ctk_widgets.WIDGETS), "ctk": ctk, bases.__name__: bases})
    slicer.app = python_qt.wrap(application)
    return application, window


@cache
def load_module(path):
    start_application()
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
