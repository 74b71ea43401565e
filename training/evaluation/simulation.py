"""Simulated scans, panoramic outlines and malocclusions. Whole teeth must be in the dental LPS frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from skimage import measure
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkFiltersCore import vtkClipPolyData

from orthoteeth.anatomy.numbering import get_jaw, get_tooth_position, select_row
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh
from orthoteeth.geometry.rigid import Array, normalize_vectors
from training.evaluation.geometry import build_transform, sample_surface
from training.evaluation.tooth_files import to_float32_polydata

# Crown height that a scanner sees above the gum, from the central incisor to the third molar.
VISIBLE_HEIGHTS_MM = {
    "upper": (9.5, 8.0, 9.0, 7.5, 6.5, 6.0, 5.5, 5.0),
    "lower": (8.0, 8.0, 9.0, 7.5, 7.0, 6.0, 5.5, 5.0),
}
_IMAGE_SHAPE = (1400, 2800)
_PIXEL_MM = 0.1


def cut_crowns(teeth: Mapping[int, Mesh], rng: np.random.Generator) -> dict[int, Mesh]:
    """Cut whole teeth at a tilted, scalloped gum line. The open crowns stay in the dental frame."""
    crowns = {}
    for fdi, tooth in teeth.items():
        jaw, position = get_jaw(fdi), get_tooth_position(fdi)
        occlusal = np.array([0, 0, -1.0 if jaw == "upper" else 1.0])
        axis = _compute_long_axis(tooth, occlusal) + (occlusal if position > 5 else 0)
        axis = normalize_vectors(normalize_vectors(axis) + rng.normal(0, 0.13, 3))
        depth = (tooth.points @ axis).max() - tooth.points @ axis
        height = VISIBLE_HEIGHTS_MM[jaw][position - 1] * rng.uniform(0.85, 1.1)
        outward = tooth.points - tooth.points[depth < height].mean(0)
        outward = normalize_vectors(outward - np.outer(outward @ axis, axis))
        papilla = (outward @ _compute_arch_direction(teeth, fdi)) ** 2
        surface = to_float32_polydata(tooth)
        surface.GetPointData().SetScalars(numpy_to_vtk(height * (1 - 0.4 * papilla) - depth, deep=True))
        crowns[fdi] = to_mesh(run_filter(vtkClipPolyData(), surface))
    return crowns


def simulate_outlines(teeth: Mapping[int, Mesh], rng: np.random.Generator) -> dict[str, Any]:
    """Return labelme data for a panoramic with uneven magnification, head tilt, open jaws and coarse outlines."""
    centres = np.array([tooth.points.mean(0) for tooth in teeth.values()])
    x = np.linspace(-1.6, 1.6, 4000) * np.abs(centres[:, 0]).max()
    quartic = np.polyfit(centres[:, 0] ** 4, centres[:, 1] - centres[:, 0] ** 2 / 40, 1)
    trough = np.c_[x, x**2 / 40 + np.polyval(quartic, x**4)]
    tangents = np.gradient(trough, axis=0)
    inward = normalize_vectors(tangents)[:, ::-1] * [-1, 1]

    horizontal_scale = rng.uniform(0.9, 1.3)
    beam_angle = np.radians(rng.uniform(4, 9))
    dilation_pixels = rng.uniform(-1, 2)
    vertical_scale = rng.uniform(1.05, 1.4) * (1 + rng.uniform(-0.08, 0.08) * np.cos(np.pi * x / x.max()))
    arc = np.cumsum(np.linalg.norm(tangents, axis=1) * horizontal_scale * (1 + rng.uniform(-0.1, 0.1) * x / x.max()))
    head_pitch = Rotation.from_euler("x", rng.uniform(0, 12), degrees=True)
    bite_block_mm = rng.uniform(2, 5)

    tree = KDTree(trough)
    shapes = []
    for fdi, tooth in teeth.items():
        points = sample_surface(tooth, 60_000)[0]
        nearest = tree.query(points[:, :2])[1]
        depth = np.einsum("nx,nx->n", points[:, :2] - trough[nearest], inward[nearest])
        height = head_pitch.apply(points)[:, 2] + np.tan(beam_angle) * depth
        if get_jaw(fdi) == "lower":
            height -= bite_block_mm
        millimetres = np.c_[-height * vertical_scale[nearest], arc[nearest] - arc[2000]]
        contour = _trace_silhouette(millimetres / _PIXEL_MM + np.divide(_IMAGE_SHAPE, 2), dilation_pixels)
        contour = contour + rng.normal(0, 2.0, contour.shape)
        shapes.append({"label": str(fdi), "shape_type": "polygon", "points": contour.round(1).tolist()})
    return {"imageHeight": _IMAGE_SHAPE[0], "imageWidth": _IMAGE_SHAPE[1], "shapes": shapes}


def scramble_teeth(teeth: Mapping[int, Mesh], rng: np.random.Generator) -> dict[int, Mesh]:
    """Apply TANet's augmentation: up to 30 degrees about any axis, and 1 mm of noise along each axis."""
    scrambled = {}
    for fdi, tooth in teeth.items():
        rotation = Rotation.from_rotvec(normalize_vectors(rng.normal(size=3)) * rng.uniform(-30, 30), degrees=True)
        centre = sample_surface(tooth, 400)[0].mean(0)
        scrambled[fdi] = tooth.moved(build_transform(rotation, centre, rng.normal(size=3)))
    return scrambled


def _compute_long_axis(tooth: Mesh, direction: Array) -> Array:
    """Return the first principal axis, signed to agree with `direction`."""
    points = sample_surface(tooth, 5000)[0]
    axis = np.linalg.svd(points - points.mean(0), full_matrices=False)[2][0]
    return axis * np.sign(axis @ direction)


def _compute_arch_direction(teeth: Mapping[int, Mesh], fdi: int) -> Array:
    """Return the arch's horizontal tangent at a tooth, from the patient's right to the left."""
    row = select_row(teeth, get_jaw(fdi))
    index = row.index(fdi)
    previous, following = row[max(index - 1, 0)], row[min(index + 1, len(row) - 1)]
    return normalize_vectors((teeth[following].points.mean(0) - teeth[previous].points.mean(0)) * [1, 1, 0])


def _trace_silhouette(pixels: Array, dilation: float) -> Array:
    """Return a coarse (x, y) polygon `dilation` pixels outside the dense (row, column) points `pixels`."""
    corner = pixels.min(0).astype(int) - 8
    mask = np.zeros(pixels.max(0).astype(int) - corner + 9, bool)
    mask[tuple((pixels.astype(int) - corner).T)] = True
    mask = ndimage.binary_fill_holes(ndimage.binary_closing(mask, iterations=2))
    signed_distance = ndimage.distance_transform_edt(~mask) - ndimage.distance_transform_edt(mask)
    contour = max(measure.find_contours(signed_distance, dilation), key=len)
    return measure.approximate_polygon(contour, 2.5)[:-1, ::-1] + corner[::-1]
