"""Level sets of scalar values on images and meshes."""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkDataSet, vtkImageData
from vtkmodules.vtkFiltersCore import vtkClipPolyData, vtkContourFilter, vtkStripper

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh, to_polydata
from orthoteeth.geometry.rigid import Array


def clip_by_values(mesh: Mesh, values: Array) -> Mesh:
    """Return the part of `mesh` where the linear interpolation of `values` (vertices,) is positive."""
    return to_mesh(run_filter(vtkClipPolyData(), _set_scalars(to_polydata(mesh), values)))


def trace_mesh_contours(mesh: Mesh, values: Array) -> list[Array]:
    """Trace the closed curves (n, 3) on a closed `mesh` where `values` (vertices,) are zero."""
    return _trace_contours(_set_scalars(to_polydata(mesh), values))


def trace_image_contours(values: Array) -> list[Array]:
    """Trace the closed curves (n, 2), in pixels, where `values`, indexed (x, y), are zero."""
    image = _set_scalars(vtkImageData(dimensions=(*values.shape, 1)), values.ravel(order="F"))
    return [curve[:, :2] for curve in _trace_contours(image)]


def _set_scalars[T: vtkDataSet](data: T, values: Array) -> T:
    data.GetPointData().SetScalars(numpy_to_vtk(values.astype(float), deep=True))
    return data


def _trace_contours(data: vtkDataSet) -> list[Array]:
    contour = vtkContourFilter()
    contour.SetValue(0, 0.0)
    curves = run_filter(vtkStripper(maximum_length=100_000, join_contiguous_segments=True), run_filter(contour, data))
    lines = curves.GetLines()
    points = vtk_to_numpy(curves.GetPoints().GetData()).astype(float)[vtk_to_numpy(lines.GetConnectivityArray())]
    return [curve[:-1] for curve in np.split(points, vtk_to_numpy(lines.GetOffsetsArray())[1:-1])]
