"""Superimposition on a marked part of the gum or palate."""

from itertools import combinations, product

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.comparison.result import Region
from orthoteeth.errors import InputError
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.registration import refine_poses
from orthoteeth.geometry.rigid import Array, make_pose
from orthoteeth.geometry.surface_fit import SurfaceFit, fit_surfaces

_MIN_AREA_MM2 = 30.0
_MAX_POINT_DISTANCE_MM = 3.0
_SEARCH_MM = np.arange(-6, 7, 2.0)  # tangential offsets from the initial pose
_MAX_RESIDUAL_MM = 0.15
_MIN_OVERLAP = 0.7
_MIN_STABILITY = 0.08  # rugae have about 0.2
_REGION_HINT = "Mark a larger area of the rugae that both scans show, or superimpose on teeth."


def marked_patch(scan: Mesh, points: Array, margin_mm: float = 2.0) -> Mesh:
    """Cut out the part of `scan` between `points` (n, 3), such as a closed curve's, and `margin_mm` around it.

    Raises:
        InputError: If there are no points, or one is more than 3 mm from `scan`.
    """
    if not len(points) or not np.isfinite(points).all() or not len(scan.faces):
        raise InputError("No region is marked. Place points or a closed curve on the first scan's palate.")
    if (distance := SurfaceIndex(scan).find_closest(points).distances.max()) > _MAX_POINT_DISTANCE_MM:
        raise InputError(f"A point of the region lies {distance:.0f} mm from the first scan. Place it on that scan.")
    corners = points[:: max(1, len(points) // 40)]
    segments = [np.linspace(a, b, 30) for a, b in combinations([*corners, corners.mean(0)], 2)]
    interior = np.vstack([points, *segments, *(np.linspace(segment[15], corners.mean(0), 15) for segment in segments)])
    # Distances are measured across the region's normal, because the palate's vault may lie well behind the points.
    is_near = np.isfinite(KDTree(interior).query(scan.face_centres, distance_upper_bound=margin_mm + 5)[0])
    normal = scan.area_vectors[is_near].sum(0)
    tangents = np.linalg.svd(normal[None])[2][1:].T
    is_near[is_near] = KDTree(interior @ tangents).query(scan.face_centres[is_near] @ tangents)[0] < margin_mm
    return scan.select_faces(is_near & (scan.area_vectors @ normal > 0))


def fit_region(region: Region, start: Array) -> SurfaceFit:
    """Register the patch to the second scan, from a 4 x 4 `start` that may be several mm off.

    Raises:
        InputError: If the patch is too small or too smooth, or is not found.
    """
    patch = region.patch
    if not (area := patch.areas.sum()) >= _MIN_AREA_MM2:
        raise InputError(f"The region has {area:.0f} mm², and needs at least {_MIN_AREA_MM2:.0f}. {_REGION_HINT}")
    model = PointCloud.sample_mesh(patch, 200)
    moved = model.moved(start)
    is_near = np.isfinite(KDTree(moved.points).query(region.after.face_centres, distance_upper_bound=12.0)[0])
    if not is_near.any():
        raise InputError(
            "The second scan has no surface where the region should be. Give whole scans with their gum and palate, "
            "and a region in the first scan's coordinates."
        )
    surface = SurfaceIndex(region.after.select_faces(is_near))
    scene = PointCloud.from_mesh(surface.mesh, 0.4).downsample(0.4)
    if np.vdot(surface.find_closest(moved.points).normals, moved.normals) < 0:  # the patch is wound the other way
        patch = Mesh(patch.points, patch.faces[:, ::-1])
        model = PointCloud.sample_mesh(patch, 200)
    tangents = np.linalg.svd(model.points - model.centre, full_matrices=False)[2][:2]
    shifts = np.array(list(product(_SEARCH_MM, repeat=2))) @ tangents
    starts = start @ make_pose(np.tile(np.eye(3), (len(shifts), 1, 1)), shifts)
    poses, errors = refine_poses(model, scene, starts, [6, 4, 3, 2, 1.5, 1, 1, 1, 0.7, 0.7])
    best = poses[errors.clip(max=0.3).mean(1).argmin()]
    fit = fit_surfaces([(PointCloud.sample_mesh(patch, 4000), surface)], best, fit_offset=False)
    if np.isfinite(fit.signed_distances[0]).mean() < _MIN_OVERLAP or fit.residuals[0] > _MAX_RESIDUAL_MM:
        raise InputError(
            f"The region is not found in the second scan within {_MAX_RESIDUAL_MM} mm: it has changed, or that scan "
            f"lacks it. {_REGION_HINT}"
        )
    if fit.stability < _MIN_STABILITY:
        raise InputError(f"The region is so smooth that it could slide over the second scan. {_REGION_HINT}")
    return fit
