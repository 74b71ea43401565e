"""VTK's readers, with checks for damaged files, which they would otherwise read in part or crash on."""

import json
import os
import re
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkIOCore import vtkMemoryResourceStream

from orthoteeth.geometry.polydata import to_polydata
from orthoteeth.io.file_errors import convert_parse_errors, make_file_error
from orthoteeth.io.parts import MAX_FACES
from orthoteeth.io.stl import read_stl

_READERS = {
    ".obj": ("vtkIOGeometry", "vtkOBJReader"),
    ".ply": ("vtkIOPLY", "vtkPLYReader"),
    ".vtp": ("vtkIOXML", "vtkXMLPolyDataReader"),
    ".vtk": ("vtkIOLegacy", "vtkPolyDataReader"),
    ".vtm": ("vtkIOXML", "vtkXMLMultiBlockDataReader"),
}
MESH_SUFFIXES = (".stl", *_READERS)
_PLY_TYPE_BYTES = {b"char": 1, b"short": 2, b"int": 4, b"float": 4, b"double": 8}
_LOG_LOCK = Lock()  # VTK has one output window for all threads.


def read_vtk_data(path: Path) -> Any:
    """Return a vtkPolyData, or a vtkMultiBlockDataSet for a .vtm file. Raise an `InputError` if it is damaged."""
    suffix = path.suffix.lower()
    with convert_parse_errors(path, f"is truncated, damaged or not a {suffix} surface. Copy or export it again."):
        if suffix == ".stl":
            return to_polydata(read_stl(path))
        module, class_name = _READERS[suffix]
        reader = getattr(import_module(f"vtkmodules.{module}"), class_name)()
        reader.SetFileName(os.fsencode(path))
        if suffix in (".obj", ".ply"):
            _set_input_stream(reader, path)
        else:
            _check_declared_counts(path)
        if suffix == ".vtk":
            reader.ReadAllScalarsOn()
        log = _run_reader(reader)
        if "error" in log.lower() or not _has_valid_faces(reader.GetOutput()):
            raise ValueError(log)
        return reader.GetOutput()


def read_mesh_bytes(path: Path) -> bytes:
    """Return an OBJ or PLY file. Text loses the byte-order mark and decimal commas that VTK's readers misread."""
    content = path.read_bytes()
    if b"format binary" in content[:100]:
        return content
    return content.decode(json.detect_encoding(content), "replace").replace(",", ".").encode()


def _set_input_stream(reader: Any, path: Path) -> None:
    content, stream = read_mesh_bytes(path), vtkMemoryResourceStream()
    stream.SetBuffer(content, len(content), True)
    reader.SetStream(stream)
    if path.suffix.lower() == ".ply":
        reader.ReadFromInputStreamOn()
        if not _is_complete_ply(content):
            raise ValueError("the file is shorter than its header declares")


def _check_declared_counts(path: Path) -> None:
    """Reject a VTK file that declares more elements than the limits allow, because VTK allocates them first."""
    content = path.read_bytes()
    counts = re.findall(rb'NumberOf\w+ *= *["\'] *(\d+)', content)
    if path.suffix.lower() == ".vtk":
        counts = re.findall(rb"\n(?:POINTS|POLYGONS|TRIANGLE_STRIPS|LINES|VERTICES|\w+_DATA) +(\d+)", content)
    if max(map(int, counts), default=0) > 3 * MAX_FACES:
        raise make_file_error(path, f"declares more than {3 * MAX_FACES:,} elements, which is the limit. Decimate it.")
    if path.suffix.lower() == ".vtm":
        for block in re.findall(rb'file="([^"]+\.vtp)"', content):
            if (block_path := path.parent / os.fsdecode(block)).is_file():
                _check_declared_counts(block_path)


def _run_reader(reader: Any) -> str:
    """Update `reader`, and return its log instead of printing it."""
    log = vtkStringOutputWindow()
    with _LOG_LOCK:
        previous_log, verbosity = vtkOutputWindow.GetInstance(), vtkLogger.GetCurrentVerbosityCutoff()
        vtkOutputWindow.SetInstance(log)
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
        try:
            reader.Update()
        finally:
            vtkOutputWindow.SetInstance(previous_log)
            vtkLogger.SetStderrVerbosity(verbosity)
    return str(log.GetOutput())


def _has_valid_faces(data: Any) -> bool:
    if not isinstance(data, vtkPolyData) or not data.GetNumberOfPolys():
        return True
    indices = vtk_to_numpy(data.GetPolys().GetConnectivityArray())
    return bool(len(indices) and indices.min() >= 0 and indices.max() < data.GetNumberOfPoints())


def _is_complete_ply(content: bytes) -> bool:
    """Return whether the file is as long as its header requires, assuming that every face is a triangle."""
    header, _, body = content.partition(b"end_header")
    row_count = byte_count = count = 0
    for keyword, *words in filter(None, map(bytes.split, header.splitlines())):
        if keyword == b"element" and words and words[-1].isdigit():
            count = int(words[-1])
            row_count += count
        elif keyword == b"property" and len(words) in (2, 4):
            byte_count += count * _get_type_size(words[0] if len(words) == 2 else words[1])
            if words[-1].startswith(b"vertex_ind"):
                byte_count += count * 3 * _get_type_size(words[-2])
    if b"format ascii" in header:
        return body.strip().count(b"\n") + 1 >= row_count
    return len(body) > byte_count


def _get_type_size(ply_type: bytes) -> int:
    bits = re.search(rb"\d+", ply_type)
    return int(bits[0]) // 8 if bits else _PLY_TYPE_BYTES.get(ply_type.removeprefix(b"u"), 0)
