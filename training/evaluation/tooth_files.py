"""Directories of `<FDI>.ply` or `<FDI>.stl` files, read vertex for vertex and without any cleaning."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkIOGeometry import vtkSTLReader, vtkSTLWriter
from vtkmodules.vtkIOPLY import vtkPLYReader, vtkPLYWriter

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import to_mesh, to_polydata


def to_float32_polydata(mesh: Mesh) -> vtkPolyData:
    """Convert a mesh with its points rounded to single precision, as a file stores them."""
    return to_polydata(Mesh(mesh.points.astype(np.float32), mesh.faces))


def read_teeth(directory: Path) -> dict[int, Mesh]:
    """Read every tooth file in `directory`, by FDI number."""
    teeth = {}
    for path in sorted(Path(directory).glob("[1-4][1-8].[ps][lt][yl]")):
        reader = {".ply": vtkPLYReader, ".stl": vtkSTLReader}[path.suffix]()
        reader.SetFileName(str(path))
        reader.Update()
        teeth[int(path.stem)] = to_mesh(reader.GetOutput())
    return teeth


def write_teeth(directory: Path, teeth: Mapping[int, Mesh], suffix: str = ".ply") -> None:
    """Write one binary file for each tooth. `suffix` is `.ply` or `.stl`."""
    directory.mkdir(parents=True, exist_ok=True)
    for fdi, tooth in teeth.items():
        writer = {".ply": vtkPLYWriter, ".stl": vtkSTLWriter}[suffix]()
        writer.SetFileName(str(directory / f"{fdi}{suffix}"))
        writer.SetInputData(to_float32_polydata(tooth))
        writer.SetFileTypeToBinary()
        writer.Write()
