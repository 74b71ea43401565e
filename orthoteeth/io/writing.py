"""Writers for meshes in LPS and for tables."""

import csv
import errno
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from orthoteeth.geometry.columns import compute_cross, normalize_columns
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.parallel import map_by_face_count
from orthoteeth.geometry.polydata import to_polydata
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.stl import STL_FACE
from orthoteeth.table import Table

_STL_BATCH_SIZE = 16_384  # faces whose rows fit in the processor's cache


def write_teeth(directory: Path, meshes: Mapping[int, Mesh]) -> None:
    """Write each tooth as a binary STL file named `<FDI number>.stl`.

    Args:
        directory: The destination, which is created if necessary.
        meshes: The teeth by FDI number, in LPS millimetres.

    Raises:
        OSError: A file cannot be written.
    """
    directory.mkdir(parents=True, exist_ok=True)
    face_counts = {fdi: len(mesh.faces) for fdi, mesh in meshes.items()}
    map_by_face_count(lambda fdi: write_stl(directory / f"{fdi}.stl", meshes[fdi]), face_counts)


def write_stl(path: Path, mesh: Mesh) -> None:
    """Write a binary STL file. VTK's writer is several times slower, and does not report a full disk."""
    points = mesh.points.astype(np.float32)
    with path.open("wb") as file:
        file.write(b"OrthoTeeth output. SPACE=LPS".ljust(80) + len(mesh.faces).to_bytes(4, "little"))
        for start in range(0, len(mesh.faces), _STL_BATCH_SIZE):
            corners = points.take(mesh.faces[start : start + _STL_BATCH_SIZE], axis=0)
            a, b, c = np.ascontiguousarray(corners.transpose(1, 2, 0))
            rows = np.zeros(len(corners), STL_FACE)
            rows["normal"], rows["corners"] = normalize_columns(compute_cross(b - a, c - a)).T, corners
            file.write(rows.data)


def write_labelled_mesh(path: Path, mesh: Mesh, labels: Array, point_data: Mapping[str, Array] = {}) -> None:
    """Write a .vtp file with `labels`, one per face, as the cell array FDI."""
    surface, numbers = create_lps_polydata(mesh, point_data), numpy_to_vtk(labels.astype(np.uint8), deep=True)
    numbers.SetName("FDI")
    surface.GetCellData().AddArray(numbers)
    if point_data:
        surface.GetPointData().SetActiveScalars(next(iter(point_data)))
    else:
        surface.GetCellData().SetActiveScalars("FDI")
    write_vtp(path, surface)


def create_lps_polydata(mesh: Mesh, point_data: Mapping[str, Array]) -> vtkPolyData:
    """Convert `mesh` to single precision, with the field that tells Slicer its coordinate system."""
    surface, space = to_polydata(Mesh(mesh.points.astype(np.float32), mesh.faces), point_data), vtkStringArray()
    surface.GetPolys().ConvertTo32BitStorage()
    space.SetName("SPACE")
    space.InsertNextValue("LPS")
    surface.GetFieldData().AddArray(space)
    return surface


def write_vtp(path: Path, surface: vtkPolyData) -> None:
    """Write an uncompressed .vtp file, and raise an `OSError` on failure."""
    writer = vtkXMLPolyDataWriter()
    writer.SetInputData(surface)
    writer.SetCompressorTypeToNone()
    writer.EncodeAppendedDataOff()
    writer.SetFileName(os.fsencode(path))
    if not writer.Write() or writer.GetErrorCode():
        raise OSError(errno.EIO, f"{path.name} could not be written; is the disk full?")


def write_tables(directory: Path, tables: Mapping[str, Table]) -> None:
    """Write each table as `<name>.csv`."""
    for name, table in tables.items():
        with (directory / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([table.columns, *table.rows])
