"""Digests of values by their content, which are the keys of the caches that make a repeated job fast."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPolyData

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.memoization import memoize_by_identity
from orthoteeth.scene.archive import encode_value


def compute_digest(value: Any) -> str:
    """Return the SHA-256 digest of any value that `archive.store_value` accepts."""
    if isinstance(value, Mesh):
        return _compute_mesh_digest([value])
    if isinstance(value, np.ndarray):
        digest = hashlib.sha256(f"{value.dtype}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value))
        return digest.hexdigest()
    if isinstance(value, vtkPolyData):
        value = list(_iter_surface_contents(value))
    return hashlib.sha256(json.dumps(encode_value(value, compute_digest)).encode()).hexdigest()


@memoize_by_identity
def _compute_mesh_digest(meshes: Sequence[Mesh]) -> str:
    return compute_digest([meshes[0].points, meshes[0].faces])


def _iter_surface_contents(surface: vtkPolyData) -> Iterator[Array | list[str] | str | int]:
    if surface.GetNumberOfPoints():
        yield vtk_to_numpy(surface.GetPoints().GetData())
    for cells in (surface.GetVerts(), surface.GetLines(), surface.GetPolys(), surface.GetStrips()):
        cell_size = cells.IsHomogeneous()
        yield cell_size if cell_size >= 0 else vtk_to_numpy(cells.GetOffsetsArray())
        yield vtk_to_numpy(cells.GetConnectivityArray())
    for data in (surface.GetPointData(), surface.GetCellData(), surface.GetFieldData()):
        yield data.GetNumberOfArrays()
        for array in map(data.GetAbstractArray, range(data.GetNumberOfArrays())):
            yield array.GetName()
            if array.IsNumeric() and not array.IsA("vtkBitArray"):
                yield vtk_to_numpy(array)
            else:
                yield [array.GetVariantValue(index).ToString() for index in range(array.GetNumberOfValues())]
