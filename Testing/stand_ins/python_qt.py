"""PySide6 made to behave like Slicer's PythonQt, so that code which only works in PySide6 fails in the tests.

Properties are attributes and cannot be called, other attributes cannot be set, there are no keyword arguments, and
signals connect by their full signature only, which passes the slot exactly that signature's arguments.
"""

import enum
import inspect
from types import ModuleType
from typing import ClassVar

from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

slot_errors = []  # PythonQt only prints them.
_owned = []  # PySide6 forgets a Python subclass's overrides once nothing in Python refers to the object.


def wrap(value):
    if isinstance(value, list):
        return [wrap(item) for item in value]
    if isinstance(value, QtCore.QObject):
        _owned.append(value)
        return Proxy(value)
    return value


def unwrap(value):
    return value.__dict__["target"] if isinstance(value, Proxy) else value


def _reject_keywords(function):
    def call(*arguments, **keywords):
        if keywords:
            raise ValueError(f"PythonQt takes no keyword arguments: {keywords}")
        return wrap(function(*map(unwrap, arguments)))

    return call


class Proxy:
    def __init__(self, target):
        self.__dict__["target"] = target

    def _find_property(self, name):
        meta = self.target.metaObject()
        index = meta.indexOfProperty("objectName" if name == "name" else name)
        return meta.property(index) if index >= 0 else None

    def __getattr__(self, name):
        if meta_property := self._find_property(name):
            return wrap(meta_property.read(self.target))
        member = getattr(self.target, name)
        if isinstance(member, QtCore.SignalInstance):
            raise AttributeError(f"Connect {name} by its signature: PythonQt passes other arguments than PySide6.")
        return _reject_keywords(member) if callable(member) else member

    def __setattr__(self, name, value):
        meta_property = self._find_property(name)
        if not meta_property or not meta_property.isWritable():
            raise AttributeError(f"{self.className()} has no writable property {name}")
        expected = {"bool": bool, "int": int, "double": int | float, "QString": str}.get(
            meta_property.typeName(), object
        )
        if not isinstance(value, expected) or not meta_property.write(self.target, unwrap(value)):
            raise TypeError(f"{value!r} is not a {meta_property.typeName()}, as {self.className()}.{name} must be")

    def __eq__(self, other):
        return self.target is unwrap(other)

    def __hash__(self):
        return id(self.target)

    def className(self):
        return self.target.metaObject().className()

    def connect(self, signature, slot):
        meta = self.target.metaObject()
        index = meta.indexOfSignal(signature)
        if index < 0:
            raise TypeError(f"{self.className()} has no signal {signature}")
        count = meta.method(index).parameterCount()
        inspect.signature(slot).bind(*[None] * count)

        def call(*arguments):
            try:
                slot(*map(wrap, arguments[:count]))
            except Exception as error:
                slot_errors.append(error)

        getattr(self.target, signature.partition("(")[0]).connect(call if count else lambda: call())
        return True


class ClassProxy:
    """A Qt class: its constructor, its static methods, and its enum values, which Qt 5 does not scope."""

    def __init__(self, target):
        self._target = target

    def __call__(self, *arguments, **keywords):
        return _reject_keywords(self._target)(*arguments, **keywords)

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if isinstance(member, enum.EnumType):
            raise AttributeError(f"{name} is a scoped enum, which is Qt 6 only")
        return _reject_keywords(member) if callable(member) else member


class FileDialog:
    """What the user is about to choose, returned as PythonQt returns it: without PySide6's name filter."""

    answers: ClassVar[list] = []

    @classmethod
    def getExistingDirectory(cls, parent, title):
        return str(cls.answers.pop())

    @classmethod
    def getOpenFileNames(cls, parent, title, directory, name_filter):
        return tuple(map(str, cls.answers.pop()))


def create_qt_module(substitutes):
    """The `qt` module. Its QUiLoader builds the given classes in place of CTK's."""

    class Loader(QtUiTools.QUiLoader):
        def createWidget(self, class_name, parent=None, name=""):
            if class_name not in substitutes:
                return super().createWidget(class_name, parent, name)
            widget = wrap(substitutes[class_name](parent))
            widget.objectName = name
            return unwrap(widget)

    module = ModuleType("qt")
    for source in (QtCore, QtGui, QtWidgets):
        for name in dir(source):
            if name.startswith("Q"):
                setattr(module, name, ClassProxy(getattr(source, name)))
    module.QUiLoader, module.QFileDialog = ClassProxy(Loader), ClassProxy(FileDialog)
    return module
