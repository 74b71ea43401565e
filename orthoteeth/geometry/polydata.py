"""Conversions between meshes and VTK's polydata."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkTriangleFilter

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array


def to_polydata(mesh: Mesh, point_data: Mapping[str, Array] | None = None) -> vtkPolyData:
    """Copy `mesh` and its named per-vertex arrays into a new polydata."""
    points, cells, surface = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(mesh.points, deep=True))
    cells.SetData(3, numpy_to_vtkIdTypeArray(np.asarray(mesh.faces, np.int64).ravel(), deep=True))
    surface.SetPoints(points)
    surface.SetPolys(cells)
    for name, values in (point_data or {}).items():
        array = numpy_to_vtk(values, deep=True)
        array.SetName(name)
        surface.GetPointData().AddArray(array)
    return surface


def run_filter(algorithm: Any, data: Any) -> Any:
    """Run one VTK filter on `data` and return its output."""
    algorithm.SetInputData(data)
    algorithm.Update()
    return algorithm.GetOutput()


def triangulate_polydata(surface: vtkPolyData) -> vtkPolyData:
    """Triangulate polygons and strips, keeping point and cell data and dropping lines and vertices."""
    if surface.GetNumberOfCells() == surface.GetNumberOfPolys() and surface.GetPolys().IsHomogeneous() == 3:
        return surface
    return run_filter(vtkTriangleFilter(pass_lines=False, pass_verts=False), surface)


def to_mesh(surface: vtkPolyData) -> Mesh:
    """Return a triangulated copy of `surface`."""
    surface = triangulate_polydata(surface)
    if not surface.GetNumberOfPolys():
        return Mesh(np.empty((0, 3)), np.empty((0, 3), np.int64))
    faces = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return Mesh(vtk_to_numpy(surface.GetPoints().GetData()).astype(float), faces.astype(np.int64))
