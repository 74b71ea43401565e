"""Detection of roots that a CBCT's field of view truncates, from the tooth's surface alone.

The volume's bounds cannot tell: programs pad volumes and crop label maps, and meshes have no volume.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from orthoteeth.anatomy.numbering import get_jaw, get_tooth_type
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.threads import map_in_threads

# Textbook lengths of whole teeth, by tooth type.
_TYPICAL_LENGTHS_MM = (23.5, 22, 27, 22.5, 22.5, 20, 18.5, 17.5, 21.5, 23.5, 27, 22.5, 22.5, 21.5, 20, 18)
_VERY_SHORT_RATIO, _SHORT_RATIO = 0.62, 0.8  # of the typical length
_CAP_MM, _BEHIND_MM = 0.12, 0.7  # depths of the two cross-sections that define flatness
_CANDIDATE_FLATNESS, _CUT_FLATNESS = 0.43, 0.55  # a dome has about _CAP_MM / _BEHIND_MM, and an apex about 0.3
_MIN_CAP_MM2 = 1.0
_SAMPLE_COUNT = 6000


@dataclass(frozen=True)
class _SupportPlane:
    """A plane that touches a tooth. `flatness` is the cross-section's area at _CAP_MM over that at _BEHIND_MM."""

    flatness: float
    point: Array
    normal: Array

    def measure_overshoot(self, tooth: Mesh) -> float:
        """Measure how far `tooth` extends past the plane, in units of the plane's uncertainty there."""
        heights = (tooth.points - self.point) @ self.normal
        return float(heights.max() / (0.15 + 0.005 * np.linalg.norm(tooth.points[heights.argmax()] - self.point)))


def find_truncated_roots(teeth: Mapping[int, Mesh], apical_axes: Mapping[int, Array]) -> set[int]:
    """Return the teeth in `apical_axes` whose roots are too short, are open, or end in a flat face.

    Near the edge of the field a segmentation may fade out instead. If three teeth of a jaw are very short, the jaw's
    other short teeth count as truncated too.
    """
    ratios = {f: np.ptp(teeth[f].points @ a) / _TYPICAL_LENGTHS_MM[get_tooth_type(f)] for f, a in apical_axes.items()}
    very_short_jaws = [get_jaw(fdi) for fdi, ratio in ratios.items() if ratio < _VERY_SHORT_RATIO]
    truncated = _find_flat_ended_roots(teeth, apical_axes)
    for fdi, axis in apical_axes.items():
        min_ratio = _SHORT_RATIO if very_short_jaws.count(get_jaw(fdi)) >= 3 else _VERY_SHORT_RATIO
        opening = -teeth[fdi].total_area_vector
        is_open = np.linalg.norm(opening) > 2 * _MIN_CAP_MM2 and normalize_vectors(opening) @ axis > -0.3
        if is_open or ratios[fdi] < min_ratio:
            truncated.add(fdi)
    return truncated


def _find_flat_ended_roots(teeth: Mapping[int, Mesh], apical_axes: Mapping[int, Array]) -> set[int]:
    """Return the teeth with a flat end, and those whose tips, too thin to look flat, end in the same plane."""
    planes = map_in_threads(lambda fdi: _find_flattest_end(teeth[fdi], apical_axes[fdi]), apical_axes)
    planes = {fdi: plane for fdi, plane in planes.items() if plane.flatness > _CANDIDATE_FLATNESS}
    truncated = {fdi for fdi, plane in planes.items() if plane.flatness > _CUT_FLATNESS}
    for plane in planes.values():
        overshoots = {fdi: plane.measure_overshoot(teeth[fdi]) for fdi in apical_axes}
        touching = {fdi for fdi, overshoot in overshoots.items() if overshoot > -1}
        if max(overshoots.values()) < 1 and (plane.flatness > _CUT_FLATNESS or len(touching & planes.keys()) > 1):
            truncated |= touching
    return truncated


def _find_flattest_end(tooth: Mesh, apical_axis: Array) -> _SupportPlane:
    """Find the flattest support plane of the root. The crown is excluded, because wear and contacts flatten it."""
    points, normals = tooth.sample_points(_SAMPLE_COUNT)
    points, normals = (points - tooth.centre).astype(np.float32), normals.astype(np.float32)
    positions = points @ apical_axis
    is_root = positions > positions.min() + 0.4 * np.ptp(positions)
    seeds = np.flatnonzero(is_root & (normals @ apical_axis > -0.3))[::3]
    is_outermost = (normals[seeds] @ points[::12].T).max(1) < np.vecdot(points[seeds], normals[seeds]) + _CAP_MM
    directions = np.vstack([normals[seeds[is_outermost]], apical_axis], dtype=np.float32)
    # Each direction converges to the mean normal of the cap that it points at.
    for depth, min_cosine, stride in ((0.5, 0.9, 4), (0.25, 0.97, 2), (_CAP_MM, 0.997, 1)):
        directions = directions[np.unique(np.round(directions * 8) @ [1024, 32, 1], return_index=True)[1]]
        is_cap = (_compute_depths(points[::stride], directions) < depth) & (
            directions @ normals[::stride].T > min_cosine
        )
        directions = normalize_vectors(is_cap.astype(np.float32) @ normals[::stride] + 0.01 * directions)
    directions = directions[np.unique(np.round(directions * 500) @ [1 << 20, 1 << 10, 1], return_index=True)[1]]
    depths = _compute_depths(points, directions)
    cosines = directions @ normals.T
    cap, behind = (
        np.vecdot(cosines, mask.astype(np.float32)) for mask in (is_root & (depths < _CAP_MM), depths < _BEHIND_MM)
    )
    is_wide = cap * tooth.areas.sum() / _SAMPLE_COUNT > _MIN_CAP_MM2
    flatness = is_wide * cap / np.maximum(behind, cap).clip(1)
    best = flatness.argmax()
    return _SupportPlane(float(flatness[best]), points[depths[best].argmin()] + tooth.centre, directions[best])


def _compute_depths(points: Array, directions: Array) -> Array:
    """Compute (directions, points) how far each point lies behind the outermost one."""
    heights = directions @ points.T
    return np.subtract(heights.max(1, keepdims=True), heights, out=heights)
