"""Mesh files, including meshes with a label for each face or vertex."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPolyData

from orthoteeth.geometry.polydata import to_mesh, triangulate_polydata
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.file_errors import convert_parse_errors, make_file_error
from orthoteeth.io.json_files import read_json
from orthoteeth.io.mesh_groups import split_named_groups
from orthoteeth.io.parts import LPS_TO_RAS, MAX_LABELS, Part, check_face_count
from orthoteeth.io.vtk_files import read_vtk_data

LABEL_ARRAYS = ("FDI", "Universal_ID", "UniversalID", "PredictedID", "Labels", "Label")


def read_surface(path: Path, *, labels: bool = True) -> list[Part]:
    """Read a single mesh, a labelled arch, named groups, a Teeth3DS OBJ with its JSON sidecar, or Slicer's .seg.vtm.

    If `labels` is false, a labelled arch is one part with its faces in file order.
    """
    data = read_vtk_data(path)
    if not isinstance(data, vtkPolyData):
        blocks = map(data.GetBlock, range(data.GetNumberOfBlocks()))
        return [_read_segment(block, path) for block in blocks if isinstance(block, vtkPolyData)]
    if not data.GetNumberOfPolys() + data.GetNumberOfStrips():
        raise make_file_error(path, "holds no surface: it is empty, damaged or a point cloud. Export it as a mesh.")
    if labels and path.suffix.lower() == ".obj":
        _add_teeth3ds_labels(data, path)
    with path.open("rb") as file:
        is_ras = b"SPACE=RAS" in file.read(1024) or _get_field(data, "SPACE") == "RAS"
    parts = split_labelled_surface(data, path.name, LABEL_ARRAYS if labels else ())
    if len(parts) == 1:
        parts = split_named_groups(path, parts[0].mesh) or parts
    return [replace(part, mesh=part.mesh.moved(LPS_TO_RAS)) for part in parts] if is_ras else parts


def split_labelled_surface(surface: vtkPolyData, name: str, arrays: Sequence[str] = LABEL_ARRAYS) -> list[Part]:
    """Return a part per value of the first of `arrays` that holds labels (0 is gum), or else a single part."""
    check_face_count(surface.GetNumberOfPolys(), name)
    surface = triangulate_polydata(surface)
    mesh = to_mesh(surface)
    for array in arrays:
        labels = _find_array(surface.GetCellData(), array)
        point_labels = _find_array(surface.GetPointData(), array)
        if labels is None and point_labels is not None:
            labels = np.sort(point_labels[mesh.faces])[:, 1]
        if labels is None:
            continue
        if not np.isfinite(labels).all() or np.abs(labels - np.round(labels)).max(initial=0) > 0.01:
            raise make_file_error(name, f"has non-integer values in the array {array}. Give each tooth its number.")
        labels = np.round(labels).astype(np.int64)
        values = np.unique(labels[labels > 0])
        if len(values) > MAX_LABELS:
            raise make_file_error(name, f"has {len(values)} values in the array {array}, too many for tooth numbers.")
        if len(values) > 1 or (array == "FDI" and len(values)):
            return [
                Part(name, mesh.select_faces(labels == value), int(value), array)
                for value in np.unique(labels[labels >= 0])
            ]
    return [Part(name, mesh)]


def _find_array(data: Any, name: str) -> Array | None:
    """Return the scalar array `name` of point or cell data, ignoring case."""
    for array in map(data.GetArray, range(data.GetNumberOfArrays())):
        if array and (array.GetName() or "").lower() == name.lower() and array.GetNumberOfComponents() == 1:
            return vtk_to_numpy(array)
    return None


def _get_field(surface: vtkPolyData, name: str) -> str:
    array = surface.GetFieldData().GetAbstractArray(name)
    return str(array.GetValue(0)) if array and array.GetNumberOfValues() else ""


def _read_segment(block: vtkPolyData, path: Path) -> Part:
    """Convert a block of a .seg.vtm, which Slicer saves in RAS."""
    mesh = to_mesh(block) if _get_field(block, "SPACE") == "LPS" else to_mesh(block).moved(LPS_TO_RAS)
    return Part(_get_field(block, "Segment_Name") or path.name, mesh, identifier=_get_field(block, "Segment_ID"))


def _add_teeth3ds_labels(surface: vtkPolyData, path: Path) -> None:
    sidecars = [file for file in map(path.with_suffix, (".json", ".JSON")) if file.is_file()]
    content = read_json(sidecars[0]) if sidecars else {}
    if "labels" in content:
        problem = f"does not list one number for each of the mesh's {surface.GetNumberOfPoints():,} vertices."
        with convert_parse_errors(sidecars[0], f"{problem} Give the mesh that was labelled, unchanged."):
            array = numpy_to_vtk(np.array(content["labels"], float).reshape(surface.GetNumberOfPoints()), deep=True)
        array.SetName("Labels")
        surface.GetPointData().AddArray(array)
