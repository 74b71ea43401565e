"""Simulated second records of the same teeth: a new scan, or a CBCT segmentation."""

from collections.abc import Collection, Mapping

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from vtkmodules.vtkFiltersCore import vtkClipPolyData, vtkQuadricDecimation
from vtkmodules.vtkFiltersModeling import vtkAdaptiveSubdivisionFilter
from vtkmodules.vtkFiltersSources import vtkSphereSource

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh, to_polydata
from orthoteeth.geometry.rigid import Array, make_pose, normalize_vectors, rotate_about_pivot
from orthoteeth.geometry.voxels import voxelize_in_box
from orthoteeth.inpainting.surfaces import extract_isosurface


def make_sphere(radius: float) -> Mesh:
    source = vtkSphereSource(radius=radius, theta_resolution=96, phi_resolution=48)
    source.Update()
    return to_mesh(source.GetOutput())


def sample_pose(rng: np.random.Generator) -> Array:
    return make_pose(Rotation.random(random_state=rng).as_matrix(), rng.normal(0, 50, 3))


def sample_tooth_motions(
    teeth: Mapping[int, Mesh], fixed: Collection[int], rng: np.random.Generator
) -> dict[int, Array]:
    """Sample a rotation of up to 30° and a translation (SD 1 mm per axis) for each tooth that is not `fixed`."""
    rotations = normalize_vectors(rng.normal(size=(len(teeth), 3))) * np.radians(rng.uniform(0, 30, (len(teeth), 1)))
    return {
        fdi: np.eye(4) if fdi in fixed else rotate_about_pivot(mesh.centre, rotation, rng.normal(size=3))
        for (fdi, mesh), rotation in zip(teeth.items(), rotations, strict=True)
    }


def remesh_surface(mesh: Mesh, rng: np.random.Generator, edge_mm: float = 0.4) -> Mesh:
    """Resample `mesh` on new vertices: subdivide, perturb, and decimate to edges of about `edge_mm`."""
    subdivision, decimation = vtkAdaptiveSubdivisionFilter(), vtkQuadricDecimation()
    subdivision.SetMaximumEdgeLength(edge_mm)
    fine = add_noise(to_mesh(run_filter(subdivision, to_polydata(mesh))), rng, 0.005)
    decimation.SetTargetReduction(1 - mesh.areas.sum() / (0.43 * edge_mm**2) / len(fine.faces))
    return to_mesh(run_filter(decimation, to_polydata(fine)))


def add_noise(mesh: Mesh, rng: np.random.Generator, deviation_mm: float) -> Mesh:
    return Mesh(mesh.points + rng.normal(0, deviation_mm, mesh.points.shape), mesh.faces)


def clip_mesh(mesh: Mesh, direction: Array, depth: float) -> Mesh:
    """Remove the last `depth` mm of `mesh` along `direction`, leaving it open."""
    heights = mesh.points @ normalize_vectors(direction)
    surface = to_polydata(mesh, {"kept": heights.max() - depth - heights})
    surface.GetPointData().SetActiveScalars("kept")
    return to_mesh(run_filter(vtkClipPolyData(), surface))


def raise_gum_line(crown: Mesh, rng: np.random.Generator) -> Mesh:
    """Clip an open crown by 0.5 to 2 mm along a randomly tilted plane."""
    return clip_mesh(crown, rng.normal(0, 0.15, 3) - normalize_vectors(crown.area_vectors.sum(0)), rng.uniform(0.5, 2))


def simulate_segmentation(tooth: Mesh, rng: np.random.Generator, voxel: float = 0.3, floor: float = -np.inf) -> Mesh:
    """Simulate a CBCT label of `tooth`: blurred, dilated, with about 0.1 mm of noise, and empty below z = `floor`."""
    low, high = tooth.points.min(0) - 2, tooth.points.max(0) + 2
    blurred = ndimage.gaussian_filter(voxelize_in_box(tooth, low, high, voxel).astype(float), 0.45 / voxel)
    noise = ndimage.gaussian_filter(rng.normal(size=blurred.shape), 1.0 / voxel)
    mask = blurred > (0.4 + 0.08 * noise / noise.std()).clip(0.1)
    mask &= low[2] + voxel * np.arange(mask.shape[2]) > floor
    return extract_isosurface(0.5 - ndimage.gaussian_filter(mask, 0.8, output="f4"), low, voxel)
