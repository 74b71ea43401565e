"""Simulated plaster casts and digital bases around a labelled scan."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from skimage.measure import marching_cubes

from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, normalize_vectors, to_rotation_matrix
from training.scans.labelled_jaw import GUM, LabelledJaw

_VOXEL_MM = 0.6
_MARGIN_MM = 15.0


def add_base(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Close a scan with walls from its rim to a flat bottom, as scanner software does. Half of the bases flare out."""
    points, (start, end) = jaw.mesh.points, jaw.mesh.boundary.T
    floor, count = points[:, 2].min() - rng.uniform(0.5, 12), len(points)
    flare = rng.uniform(1, 1.3) if rng.random() < 0.5 else 1.0
    shelf = np.c_[points[:, :2] * flare, np.minimum(points[:, 2], np.quantile(points[start, 2], 0.2)) - 0.3]
    bottom = np.c_[shelf[:, :2], np.full(count, floor)]
    walls = np.vstack([np.c_[end, start, start + count], np.c_[end, start + count, end + count]])
    faces = np.vstack([walls, walls + count, np.c_[end, start, np.full(len(start), count)] + 2 * count])
    mesh = Mesh(np.vstack([points, shelf, bottom, bottom.mean(0)]), np.vstack([jaw.mesh.faces, faces]))
    return LabelledJaw(mesh, np.r_[jaw.slots, np.full(len(faces), GUM)], jaw.jaw)


def embed_in_cast(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Surround a scan with plaster that has heels, a vestibular rim, lumps, nodules and trimmed faces.

    The plaster is a height field, cut by planes. Its surface replaces the gum that it covers, and is labelled as gum.
    """
    tooth_points = jaw.mesh.face_centres[jaw.slots != GUM]
    floor = min(tooth_points[:, 2].min() - 7, np.quantile(jaw.mesh.points[:, 2], 0.005)) - rng.uniform(1, 8)
    origin = np.r_[tooth_points.min(0)[:2] - _MARGIN_MM, floor - 1]
    limits = tooth_points.max(0) + np.array([_MARGIN_MM, _MARGIN_MM, 5])
    axes = [np.arange(low, high, _VOXEL_MM, dtype=np.float32) for low, high in zip(origin, limits, strict=True)]
    grid = np.stack(np.meshgrid(*axes[:2], indexing="ij"), axis=-1)
    scan_heights = _rasterise_heights(jaw.mesh.select_faces(jaw.slots == GUM), origin, grid.shape[:2])
    is_tooth = np.isfinite(_rasterise_heights(jaw.mesh.select_faces(jaw.slots != GUM), origin, grid.shape[:2]))
    tooth_distances = ndimage.distance_transform_edt(~is_tooth) * _VOXEL_MM
    is_scanned = ndimage.binary_closing(np.isfinite(scan_heights) | is_tooth)
    ground = _extend_ground(scan_heights, is_scanned, rng)
    relief = _build_relief(jaw, grid, ground, tooth_distances, rng)
    heights = ground + relief - 0.6 * ndimage.gaussian_filter(1.0 * is_scanned, 0.7)

    # The solid is where `field` is positive. Dividing by the slope makes it approximate a signed distance.
    slopes = np.sqrt(1 + sum(gradient**2 for gradient in np.gradient(heights, _VOXEL_MM)))
    field = (heights.astype(np.float32)[..., None] - axes[2]) / slopes.astype(np.float32)[..., None]
    _add_nodules(field, axes, np.dstack([grid, heights])[(tooth_distances > 2) & (tooth_distances < 12)], rng)
    normals, offsets = _draw_trimming_planes(tooth_points, floor, rng)
    for normal, offset in zip(normals.tolist(), offsets.tolist(), strict=True):
        x, y, z = (component * axis for component, axis in zip(normal, axes, strict=True))
        np.minimum(field, (offset - x[:, None] - y)[..., None] - z, out=field)
    plaster = extract_surface(field, origin, _VOXEL_MM)

    def sample_grid(values: Array, mesh: Mesh) -> Array:
        coordinates = ((mesh.face_centres - origin) / _VOXEL_MM).T[: values.ndim]
        return ndimage.map_coordinates(values, coordinates, order=1, mode="nearest")

    # The scan's own surface is kept where no plaster was added, and the plaster's surface elsewhere.
    is_exposed = 1.0 * (is_scanned & (relief < 0.5))
    is_buried = (sample_grid(field, jaw.mesh) > 0.2) & (sample_grid(is_exposed, jaw.mesh) < 0.3)
    is_trimmed = (jaw.mesh.face_centres @ normals.T - offsets).max(1) > 0
    is_cut_face = (plaster.face_centres @ normals.T - offsets).max(1) > -0.1
    plaster = plaster.select_faces(is_cut_face | (sample_grid(is_exposed, plaster) < 0.9))
    return jaw.select_faces((jaw.slots != GUM) | ~(is_buried | is_trimmed)).append_mesh(plaster)


def extract_surface(field: Array, origin: Array, voxel_size: float) -> Mesh:
    """Return the closed surface of the positive voxels of an (x, y, z) field whose first voxel is at `origin`."""
    points, faces, _, _ = marching_cubes(np.pad(field, 1, constant_values=-1), 0, gradient_direction="ascent")
    return Mesh((points - 1) * voxel_size + origin, faces.astype(np.int64))


def draw_noise(shape: tuple[int, ...], sigma: float, rng: Generator) -> Array:
    """Draw smooth noise with unit variance and a correlation length of `sigma` cells."""
    noise = ndimage.gaussian_filter(rng.normal(size=shape), sigma, mode="wrap", truncate=3)
    return (noise - noise.mean()) / noise.std()


def _rasterise_heights(mesh: Mesh, origin: Array, shape: tuple[int, ...]) -> Array:
    """Return the largest z of the mesh in each grid cell, or -inf."""
    points = PointCloud.from_mesh(mesh, _VOXEL_MM / 2).points
    cells = np.rint((points - origin)[:, :2] / _VOXEL_MM).astype(int)
    is_inside = ((cells >= 0) & (cells < shape)).all(1)
    heights = np.full(shape, -np.inf)
    np.maximum.at(heights, tuple(cells[is_inside].T), points[is_inside, 2])
    return heights


def _extend_ground(scan_heights: Array, is_scanned: Array, rng: Generator) -> Array:
    """Continue the gum's height field beyond the scan, where it blends into the top of the base."""
    is_known = np.isfinite(scan_heights)
    nearest = ndimage.distance_transform_edt(~is_known, return_distances=False, return_indices=True)
    heights = scan_heights[tuple(nearest)]
    distances = ndimage.distance_transform_edt(~is_scanned) * _VOXEL_MM
    heights += (ndimage.gaussian_filter(heights, 3) - heights) * (distances / 2).clip(0, 1)
    base_level = np.quantile(scan_heights[is_known], 0.8) - rng.uniform(2, 9)
    base_top = base_level + rng.uniform(0, 1.2) * draw_noise(heights.shape, 7, rng)
    blend = 1 - np.exp(-((distances / rng.uniform(2, 8)) ** 1.5))
    return ndimage.gaussian_filter(heights + (base_top - heights) * blend, 0.6)


def _build_relief(jaw: LabelledJaw, grid: Array, ground: Array, tooth_distances: Array, rng: Generator) -> Array:
    """Return the height in mm of the plaster above `ground`. It is zero at the teeth."""
    shape, centres = ground.shape, jaw.centres[jaw.present_slots]
    warped = grid + rng.uniform(0.2, 1.2) * np.dstack([draw_noise(shape, rng.uniform(2, 5), rng) for _ in range(2)])

    def draw_mound(centre: Array, radii: Array) -> Array:
        offsets = (warped - centre[:2]) @ to_rotation_matrix([0, 0, rng.uniform(0, np.pi)])[:2, :2] / radii
        return (1 - (offsets**2).sum(2) ** rng.uniform(1, 2)).clip(0) ** rng.uniform(0.5, 1.5)

    rim_distance, rim_width = rng.uniform(5, 11), rng.uniform(1.5, 4)
    rim_heights = (rng.uniform(-2, 4) + 2 * draw_noise(shape, 8, rng)).clip(0)
    relief = rim_heights * np.exp(-(((tooth_distances - rim_distance) / rim_width) ** 2))
    for last, previous in (centres[[0, 1]], centres[[-1, -2]]):
        distal = normalize_vectors((last - previous) * [1, 1, 0])
        # Tuberosities, retromolar pads and the heels of the impression reach up to the occlusal plane and beyond.
        for _ in range(rng.integers(1, 5)):
            centre = last + distal * rng.uniform(6, 14) + rng.normal(0, [4.5, 2, 0])
            top = last[2] + rng.uniform(-3.5, 4)
            relief = np.maximum(relief, draw_mound(centre, rng.uniform(2.5, 9, 2)) * (top - ground).clip(1))
    candidates = grid[(tooth_distances > 2) & (tooth_distances < 12)]
    for centre in rng.choice(candidates, rng.integers(0, 12)):
        radii = rng.uniform(1.5, 6, 2)
        relief = np.maximum(relief, draw_mound(centre, radii) * rng.uniform(0.4, 1.2) * radii.min())
    # The absolute value of smooth noise has creases, which resemble fissures.
    creases = np.abs(draw_noise(shape, rng.uniform(1.5, 4), rng)) - 0.8
    roughness = rng.choice([-1, 1, 1]) * rng.uniform(0, 0.7) * creases * (relief / 2).clip(0, 1)
    relief += roughness + rng.uniform(0, 0.1) * draw_noise(shape, 1, rng)
    return np.minimum(relief, rng.uniform(1, 4) * (tooth_distances - rng.uniform(0.2, 1)).clip(0))


def _add_nodules(field: Array, axes: list[Array], candidates: Array, rng: Generator) -> None:
    """Add spheres to `field`, like the air bubbles of an impression, at some of the (n, 3) `candidates`."""
    for centre in rng.choice(candidates, rng.integers(0, 10)):
        radius = rng.uniform(0.7, 2.2)
        near = [np.flatnonzero(np.abs(axis - value) < radius + 1) for axis, value in zip(axes, centre, strict=True)]
        box = np.ix_(*near)
        squares = sum((axis[index] - value) ** 2 for axis, index, value in zip(axes, box, centre, strict=True))
        field[box] = np.maximum(field[box], radius - np.sqrt(squares))


def _draw_trimming_planes(tooth_points: Array, floor: float, rng: Generator) -> tuple[Array, Array]:
    """Return the outward normals and offsets of the sides, some oblique cuts and the bottom. None cuts a tooth."""
    heel, side, front = rng.uniform(35, 55), rng.uniform(105, 120), rng.uniform(145, 160)
    cuts = [(0.0, 0.0, rng.uniform(0.5, 10))]
    cuts += [(azimuth, 0, rng.uniform(3, 11)) for azimuth in (heel, -heel, side, -side, front, -front)]
    cuts += [(rng.normal(0, 50), rng.uniform(15, 85), rng.uniform(0.3, 3)) for _ in range(rng.integers(0, 5))]
    azimuths, elevations = np.radians(cuts).T[:2]
    margins = np.array(cuts)[:, 2]
    normals = np.c_[np.sin(azimuths) * np.cos(elevations), np.cos(azimuths) * np.cos(elevations), np.sin(elevations)]
    return np.vstack([normals, [0, 0, -1]]), np.r_[(tooth_points @ normals.T).max(0) + margins, -floor]
