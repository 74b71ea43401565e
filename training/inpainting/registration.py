"""Non-rigid registration of template meshes to whole teeth, which puts the teeth's vertices in correspondence."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.csgraph import laplacian

from orthoteeth.anatomy.jaw_frame import get_occlusal_sign, get_typical_centre
from orthoteeth.anatomy.numbering import get_mesial_sign, get_tooth_position, get_tooth_type
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh, sum_by_group
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import (
    Array,
    fit_rigid,
    invert_pose,
    make_pose,
    normalize_vectors,
    rotate_about_pivot,
    transform_points,
)
from orthoteeth.inpainting.shape_space import CROWN_MM, ROOT_COUNTS
from orthoteeth.inpainting.surfaces import compute_vertex_areas

VERTEX_COUNT = 1300  # of a template, approximately
_BASIS_SIZE = 220
_NORMAL_WEIGHT_MM = 1.5  # of the normals in the distance between oriented points
_MIN_ROOT_AREA_MM2 = 10.0

type Templates = Mapping[tuple[int, int], Mesh]  # by tooth type and root count


@dataclass(frozen=True)
class RegisteredTooth:
    """A real tooth as an instance of each template of its type, in the coordinates of its patient."""

    patient: str
    fdi: int
    root_count: int  # as measured
    shapes: Mapping[int, Array]  # the template's vertices, by the template's root count
    error_mm: float  # mean distance from the tooth to `shapes[root_count]`
    weight: float = 1.0  # in the shape statistics
    outline: Array | None = None  # (n, 3) points that project along `ray` onto the outline in a real panoramic
    ray: Array | None = None


def compute_upright_frame(fdi: int, tooth: Mesh) -> Array:
    """Return an approximate model frame of a tooth in the dental frame. It is a reflection in quadrants 2 and 4."""
    fdi -= get_tooth_position(fdi) == 8  # the arch has the same direction at the second and third molars
    points, occlusal = tooth.sample_points(3000)[0], np.array([0, 0, get_occlusal_sign(fdi)])
    axis = np.linalg.svd(points - points.mean(0), full_matrices=False)[2][0]
    axis = normalize_vectors(axis * np.sign(axis @ occlusal) + occlusal * (get_tooth_position(fdi) > 5))
    mesial = get_typical_centre(fdi - 1) if get_tooth_position(fdi) > 1 else get_typical_centre(fdi) * [-1, 1, 1]
    buccal = normalize_vectors(np.cross(axis, mesial - get_typical_centre(fdi + 1)))
    crown = points[points @ axis > (points @ axis).max() - CROWN_MM]
    return make_pose(np.c_[np.cross(buccal, axis), buccal * get_mesial_sign(fdi), axis], crown.mean(0))


def count_roots(fdi: int, upright: Mesh) -> int:
    """Return the largest number of separate apices below any of four levels, limited to the type's root counts."""
    limit, count = max(ROOT_COUNTS[get_tooth_type(fdi)]), 1
    depths = upright.face_centres[:, 2].max() - upright.face_centres[:, 2]
    for fraction in (0.6, 0.68, 0.76, 0.84) if limit > 1 else ():
        apical = upright.select_faces(depths > fraction * depths.max())
        count = max(count, int((np.bincount(apical.components, apical.areas) > _MIN_ROOT_AREA_MM2).sum()))
    return min(count, limit)


def register_tooth(templates: Templates, patient: str, fdi: int, tooth: Mesh, frame: Array) -> RegisteredTooth:
    """Register every template of a tooth's type to it. `frame` is its approximate model frame."""
    upright, tooth_type = tooth.moved(invert_pose(frame)), get_tooth_type(fdi)
    shapes = {count: register_template(templates[tooth_type, count], upright) for count in ROOT_COUNTS[tooth_type]}
    root_count = count_roots(fdi, upright)
    surface = SurfaceIndex(Mesh(shapes[root_count], templates[tooth_type, root_count].faces))
    error = float(surface.find_closest(upright.sample_points(500)[0]).distances.mean())
    shapes = {count: transform_points(frame, points).astype(np.float32) for count, points in shapes.items()}
    return RegisteredTooth(patient, fdi, root_count, shapes, error)


def register_template(template: Mesh, tooth: Mesh) -> Array:
    """Return the template's vertices on a tooth that is approximately in the template's frame."""
    cloud = PointCloud.from_mesh(tooth, 0.3).downsample(np.sqrt(tooth.areas.sum() / VERTEX_COUNT) * 1.1)
    start = template.points + np.array([0, 0, tooth.points[:, 2].max() - template.points[:, 2].max()])
    depths = np.maximum(start[:, 2].max() - CROWN_MM - start[:, 2], 0)
    start[:, 2] += depths / depths.max() * (tooth.points[:, 2].min() - start[:, 2].min())
    start = transform_points(_align_rigidly(start[::4], template.vertex_normals[::4], cloud.downsample(1.3)), start)
    points, (basis, roughness) = start, _compute_laplacian_basis(template)
    for stiffness in np.geomspace(3000, 0.3, 14):
        offsets, weights, _ = _find_offsets(points, Mesh(points, template.faces).vertex_normals, cloud)
        size, scales = int(np.clip(300 * stiffness**-0.25, 40, len(roughness))), np.sqrt(weights)[:, None]
        weighted = basis[:, :size] * scales.astype(np.float32)
        targets = ((points + 1.3 * offsets - start) * scales).astype(np.float32)  # over-relaxed
        matrix = weighted.T @ weighted + np.diag(stiffness * roughness[:size])
        points = start + basis[:, :size] @ np.linalg.solve(matrix, weighted.T @ targets).astype(np.float32)
    return points


def align_to_template(points: Array, fdi: int, template: Mesh) -> Array:
    """Transform a registered tooth into its template's frame, by a rigid fit that mostly weights the crown."""
    mirrored, heights = points * [1, get_mesial_sign(fdi), 1], template.points[:, 2]
    weights = compute_vertex_areas(template) * np.where(heights > heights.max() - CROWN_MM, 1, 0.15)
    return transform_points(fit_rigid(mirrored, template.points, weights), mirrored)


@cache
def _compute_laplacian_basis(template: Mesh) -> tuple[Array, Array]:
    """Return linear functions and Laplacian eigenvectors, in which each root can move alone, and their roughness."""
    eigenvalues, eigenvectors = eigh(laplacian(template.adjacency).toarray(), subset_by_index=(0, _BASIS_SIZE))
    return np.c_[template.points / 100, eigenvectors].astype(np.float32), np.r_[np.full(3, 1e-4), eigenvalues**2]


def _align_rigidly(points: Array, normals: Array, cloud: PointCloud) -> Array:
    """Return the best ICP result from three initial rotations about the long axis."""
    results = []
    for angle in (0, -0.45, 0.45):
        matrix = rotate_about_pivot(np.zeros(3), [0, 0, angle])
        for _ in range(5):
            moved = transform_points(matrix, points)
            offsets, weights, cost = _find_offsets(moved, normals @ matrix[:3, :3].T, cloud)
            matrix = fit_rigid(moved, moved + 1.6 * offsets, weights) @ matrix
        results.append((cost, matrix))
    return min(results, key=lambda result: result[0])[1]


def _find_nearest(queries: Array, references: Array) -> Array:
    """Return the index of each query's nearest reference. In six dimensions, brute force beats a k-d tree."""
    augmented = np.c_[-2 * references, (references**2).sum(1)].astype(np.float32)
    return (np.c_[queries, np.ones(len(queries))].astype(np.float32) @ augmented.T).argmin(1)


def _find_offsets(points: Array, normals: Array, cloud: PointCloud) -> tuple[Array, Array, float]:
    """Match oriented points in both directions. Return each point's offset and weight, and the mean match distance."""
    source, target = np.c_[points, _NORMAL_WEIGHT_MM * normals], np.c_[cloud.points, _NORMAL_WEIGHT_MM * cloud.normals]
    sources = np.r_[np.arange(len(source)), _find_nearest(target, source)]
    targets = np.r_[_find_nearest(source, target), np.arange(len(target))]
    offsets, target_normals = cloud.points[targets] - points[sources], cloud.normals[targets]
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    # Near the surface only the normal component counts, so that vertices can slide.
    normal_parts = (offsets * target_normals).sum(1, keepdims=True) * target_normals
    offsets = normal_parts + (offsets - normal_parts) * np.clip(lengths - 0.5, 0, 1)
    weights = np.clip((target_normals * normals[sources]).sum(1), 0.02, 1) / (1 + (lengths[:, 0] / 2) ** 2)
    sums = sum_by_group(sources, np.c_[offsets, np.ones(len(sources))] * weights[:, None])
    cost = float(np.linalg.norm(source[sources] - target[targets], axis=1).mean())
    return sums[:, :3] / sums[:, 3:], sums[:, 3], cost
