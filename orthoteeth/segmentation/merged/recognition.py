"""Distinguishes a row of whole teeth in one surface from a cast, a bone or a canal, by its roots."""

import re
from functools import lru_cache

import numpy as np
from scipy import ndimage

from orthoteeth.anatomy.numbering import Jaw
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.names import parse_names
from orthoteeth.io.parts import Part

JAW_BY_VALUE: dict[int | None, Jaw] = {3: "upper", 4: "lower"}  # in DentalSegmentator's label maps

_VOLUME_MM3 = (900, 28_000)
_SPAN_MM = (29, 120)
_VOLUME_TO_AREA_MM = (0.75, 2.2)
_APICAL_FRACTIONS = (0.25, 0.12)  # of the surface area; the second is for roots that are fused almost to the apex
_MAX_JAW_AREA_MM2 = 8500
_MIN_ROOT_COUNT = 2.7


def is_merged(part: Part) -> bool:
    """Return whether a part is a closed surface of several teeth with their roots, in millimetres."""
    mesh, is_named = part.mesh, part.value is None and re.search(r"(?i)(upper|lower)[ _]teeth", part.name)
    if not len(mesh.faces) or not np.isfinite(mesh.points).all():
        return False
    area, volume = mesh.areas.sum(), abs(np.vdot(mesh.face_centres - mesh.points[0], mesh.area_vectors)) / 3
    if not (
        _VOLUME_MM3[0] < volume < _VOLUME_MM3[1]
        and _VOLUME_TO_AREA_MM[0] < volume / area < _VOLUME_TO_AREA_MM[1]
        and np.linalg.norm(mesh.total_area_vector) < 0.03 * area
        and _SPAN_MM[0] < np.ptp(np.percentile(mesh.points @ find_principal_axes(mesh)[:, 2], (1, 99))) < _SPAN_MM[1]
        and (part.value is not None or is_named or not parse_names([part.name])[0].structure)
    ):
        return False
    if part.value in JAW_BY_VALUE or (is_named and area < _MAX_JAW_AREA_MM2):
        return True  # even if the field of view cuts the roots off
    # A larger surface is both jaws, with roots in two directions, or a hollow cast, with crowns in one.
    return rank_apical_directions(mesh)[int(area > _MAX_JAW_AREA_MM2)][0] >= _MIN_ROOT_COUNT


def find_principal_axes(mesh: Mesh) -> Array:
    """Return a rotation matrix whose columns are the surface's principal axes, by ascending extent."""
    offsets = mesh.face_centres - mesh.centre
    axes = np.linalg.eigh((mesh.areas * offsets.T) @ offsets)[1]
    return axes * np.linalg.det(axes)


@lru_cache(maxsize=2)
def rank_apical_directions(mesh: Mesh) -> list[tuple[float, Array]]:
    """Return the approximate root count and the unit vector of four candidate directions, by descending count."""
    axes = find_principal_axes(mesh).T[:2]
    counts = [(max(_count_roots(mesh, axis, own) for own in _APICAL_FRACTIONS), axis) for axis in (*axes, *-axes)]
    return sorted(counts, key=lambda candidate: -candidate[0])


def _count_roots(mesh: Mesh, direction: Array, fraction: float) -> float:
    """Count the long, narrow components in the last `fraction` of the area along `direction`, if they dominate it."""
    heights = mesh.face_centres @ direction
    order = np.argsort(heights)
    cut = heights[order[np.searchsorted(np.cumsum(mesh.areas[order]), (1 - fraction) * mesh.areas.sum())]]
    ends = mesh.select_faces(heights >= cut)
    components, areas = ends.components, np.bincount(ends.components, ends.areas)
    large = np.flatnonzero(areas > 15)
    if not len(large):
        return 0
    lengths = ndimage.maximum(ends.face_centres @ direction, components, large) - cut
    centres = np.transpose([ndimage.mean(column, components, np.arange(len(areas))) for column in ends.face_centres.T])
    radii = ndimage.maximum(np.linalg.norm(ends.face_centres - centres[components], axis=1), components, large)
    is_root = (lengths > 3.5) & (radii < 15)
    return float(lengths[is_root].clip(0, 7).sum() / 7) if areas[large[is_root]].sum() > 0.5 * areas.sum() else 0
