"""Whole teeth with the point data that an earlier result stored beside them."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import vtk_to_numpy

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import to_mesh
from orthoteeth.geometry.repair import find_first_duplicates
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.result import FROM_CBCT, PREDICTED, UNCERTAINTY, WholeTooth
from orthoteeth.io.reading import list_input_files
from orthoteeth.io.vtk_files import read_vtk_data

_VERTEX_TOLERANCE_MM = 0.001


def read_whole_teeth(dentition: Dentition, paths: Sequence[Path] = ()) -> dict[int, WholeTooth]:
    """Return the teeth of `dentition`, each with the point data of the .vtp file in `paths` that has its vertices.

    Files are matched by position and not by name, so renumbering and reordered vertices have no effect.
    """
    meshes = dentition.meshes
    files = [file for file in list_input_files(paths) if file.suffix.lower() == ".vtp"]
    point_data = dict(match for file in files if (match := _read_point_data(file, meshes)))
    return {fdi: WholeTooth(mesh, point_data.get(fdi, {})) for fdi, mesh in meshes.items()}


def _read_point_data(file: Path, meshes: Mapping[int, Mesh]) -> tuple[int, dict[str, Array]] | None:
    """Return the tooth whose vertices are all in `file` and its point data, or None if `file` is no reconstruction."""
    arrays = (surface := read_vtk_data(file)).GetPointData()
    if not arrays.HasArray(PREDICTED):
        return None
    stored = to_mesh(surface)
    fdi = min(meshes, key=lambda fdi: math.dist(meshes[fdi].centre, stored.centre))
    points = meshes[fdi].points
    indices = find_first_duplicates(np.vstack([stored.points, points]))[len(stored.points) :]
    if indices.max() >= len(stored.points):  # another format has rounded the coordinates
        tree = KDTree(stored.points, balanced_tree=False)
        indices = tree.query(points, distance_upper_bound=_VERTEX_TOLERANCE_MM)[1]
    if indices.max() >= len(stored.points):
        return None
    names = filter(arrays.HasArray, (PREDICTED, FROM_CBCT, UNCERTAINTY))
    return fdi, {name: vtk_to_numpy(arrays.GetArray(name))[indices] for name in names}
