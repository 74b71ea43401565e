"""Isosurface extraction, smoothing and signed distances for closed surfaces."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh
from orthoteeth.geometry.rigid import Array


def extract_isosurface(distances: Array, origin: Array, voxel_mm: float) -> Mesh:
    """Return the largest component of the zero level set of an (x, y, z) grid, closed at the grid's faces."""
    # A value of zero would produce coincident vertices. VTK's arrays have x as their last axis.
    values = np.full(np.add(distances.shape[::-1], 2), -voxel_mm, np.float32)
    magnitudes = np.maximum(np.abs(distances), 0.02 * voxel_mm)
    values[1:-1, 1:-1, 1:-1] = np.where(distances < 0, magnitudes, -magnitudes).T
    image, contour = vtkImageData(), vtkFlyingEdges3D()
    image.SetDimensions(*values.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(values.ravel()))
    contour.SetValue(0, 0.0)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    mesh = to_mesh(run_filter(contour, image))
    is_kept = mesh.components == np.bincount(mesh.components).argmax()
    mesh = mesh if is_kept.all() else mesh.select_faces(is_kept)
    return Mesh((mesh.points - 1) * voxel_mm + origin, mesh.faces)


def build_grid(points: Array, voxel_mm: float, margin_mm: float) -> Array:
    """Return (x, y, z, 3) nodes at multiples of `voxel_mm` that cover the bounding box of `points` plus a margin."""
    low, high = np.floor((points.min(0) - margin_mm) / voxel_mm), np.ceil((points.max(0) + margin_mm) / voxel_mm)
    return np.stack(np.meshgrid(*map(np.arange, low, high + 1), indexing="ij"), axis=-1) * voxel_mm


def build_averaging_matrix(mesh: Mesh) -> sparse.csr_array:
    """Return the matrix that averages over each vertex's neighbours in a closed mesh."""
    starts, ends = np.ascontiguousarray(mesh.edges.T, np.int32)
    return sparse.csr_array((1 / np.bincount(starts)[starts], (starts, ends)), shape=(len(mesh.points),) * 2)


def compute_vertex_areas(mesh: Mesh) -> Array:
    """Return a third of the area of the faces at each vertex."""
    return np.bincount(mesh.faces.ravel(), np.repeat(mesh.areas, 3), len(mesh.points)) / 3


def smooth_mesh(mesh: Mesh, iterations: int, averaging: sparse.csr_array | None = None) -> Mesh:
    """Apply Taubin smoothing, which does not shrink the surface. `averaging` is the mesh's matrix, if already built."""
    points, averaging = mesh.points, build_averaging_matrix(mesh) if averaging is None else averaging
    for step in (0.6, -0.62) * iterations:
        points = points + step * (averaging @ points - points)
    return Mesh(points, mesh.faces)


def compute_signed_distances(points: Array, surface: Array, normals: Array, tree: KDTree | None = None) -> Array:
    """Return distances, negative inside, to a closed surface whose samples `surface` are at most 0.6 mm apart."""
    distances, nearest = (tree or KDTree(surface, balanced_tree=False)).query(points, 3)
    weights = 1 / (distances**2 + 0.01) ** 2
    heights = (((points[:, None] - surface[nearest]) * normals[nearest]).sum(-1) * weights).sum(1) / weights.sum(1)
    return np.sign(heights) * np.maximum(np.abs(heights), np.sqrt(np.maximum(distances[:, 0] ** 2 - 0.4**2, 0)))
