"""Serializes the package's values to a directory, for passing between Slicer and its worker. Nothing is pickled."""

import dataclasses
import importlib
import itertools
import json
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLPolyDataWriter

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message

_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


def encode_value(value: Any, encode_data: Callable[[Array | Mesh | vtkPolyData], Any]) -> Any:
    """Convert scalars, messages, collections, paths and our dataclasses to JSON values. `encode_data` does the rest."""

    def encode_item(item: Any) -> Any:
        match item:
            case Message():
                return ["message", item.to_json()]
            case np.generic():
                return item.item()
            case None | bool() | int() | float() | str():
                return item
            case Path():
                return ["path", str(item)]
            case np.ndarray() | Mesh() | vtkPolyData():
                return encode_data(item)
            case Mapping():
                return ["dict", [[encode_item(key), encode_item(entry)] for key, entry in item.items()]]
        if dataclasses.is_dataclass(item):
            fields = {field.name: encode_item(getattr(item, field.name)) for field in dataclasses.fields(item)}
            return ["dataclass", [type(item).__module__, type(item).__name__, fields]]
        if type(item).__name__ in _COLLECTIONS:
            return [type(item).__name__, [encode_item(entry) for entry in item]]
        raise TypeError(f"A value of type {type(item).__name__} cannot be passed to or from the worker.")

    return encode_item(value)


def store_value(
    value: Any, directory: Path, identify_mesh: Callable[[Mesh], str] = lambda _: "", cached: Container[str] = ()
) -> None:
    """Write `value` into a new directory. A mesh whose identifier is in `cached` is stored as that alone."""
    counter = itertools.count()

    def store_data(item: Array | Mesh | vtkPolyData) -> Any:
        if isinstance(item, Mesh):
            identifier = identify_mesh(item)
            return [
                "mesh",
                identifier,
                [] if identifier in cached else [store_data(item.points), store_data(item.faces)],
            ]
        if isinstance(item, np.ndarray):
            name = f"{next(counter)}.npy"
            np.save(directory / name, item, allow_pickle=False)
            return ["array", name]
        name = f"{next(counter)}.vtp"
        _write_surface(item, directory / name)
        return ["surface", name]

    directory.mkdir()
    (directory / "value.json").write_text(json.dumps(encode_value(value, store_data)), encoding="utf-8")


def load_value(directory: Path, intern_mesh: Callable[[str, Mesh | None], Any] = lambda _, mesh: mesh) -> Any:
    """Read the value that `store_value` wrote. `intern_mesh` returns the mesh for an identifier and a stored mesh."""

    def decode_item(item: Any) -> Any:
        match item:
            case ["message", stored]:
                return Message.from_json(stored)
            case ["path", path]:
                return Path(path)
            case ["array", name]:
                return np.load(directory / name, allow_pickle=False)
            case ["mesh", identifier, arrays]:
                return intern_mesh(identifier, Mesh(*map(decode_item, arrays)) if arrays else None)
            case ["surface", name]:
                return _read_surface(directory / name)
            case ["dict", pairs]:
                return {decode_item(key): decode_item(entry) for key, entry in pairs}
            case ["dataclass", [module, name, fields]]:
                return _import_dataclass(module, name)(**{key: decode_item(entry) for key, entry in fields.items()})
            case [collection, entries]:
                return _COLLECTIONS[collection](map(decode_item, entries))
        return item

    return decode_item(json.loads((directory / "value.json").read_text(encoding="utf-8")))


def _import_dataclass(module: str, name: str) -> Any:
    cls = getattr(importlib.import_module(module), name) if module.startswith("orthoteeth.") else None
    if not dataclasses.is_dataclass(cls):
        raise TypeError(f"{module}.{name} is not one of this package's dataclasses.")
    return cls


def _write_surface(surface: vtkPolyData, path: Path) -> None:
    writer = vtkXMLPolyDataWriter()
    writer.SetCompressorTypeToNone()
    writer.EncodeAppendedDataOff()
    writer.SetFileName(str(path))
    writer.SetInputData(surface)
    if not writer.Write():
        raise OSError(f"Could not write {path}.")


def _read_surface(path: Path) -> vtkPolyData:
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()
