"""Checks of the roots in a setup: collisions and parallelism."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.polynomial import polynomial
from scipy.spatial import KDTree

from orthoteeth.anatomy.jaw_frame import estimate_occlusal_direction
from orthoteeth.anatomy.numbering import ROWS, get_tooth_position, select_row
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, invert_pose, normalize_vectors, transform_points
from orthoteeth.inpainting.mesh_topology import compute_arc_lengths
from orthoteeth.inpainting.result import ROOT_CAVEAT
from orthoteeth.inpainting.separation import list_neighbour_pairs
from orthoteeth.inpainting.shape_space import CROWN_MM
from orthoteeth.inpainting.surfaces import compute_signed_distances
from orthoteeth.memoization import memoize_by_identity
from orthoteeth.messages import Message
from orthoteeth.table import Table
from orthoteeth.threads import map_in_threads

_MAX_OVERLAP_MM = 0.2
_CONTACT_MM = 0.5  # two sampled surfaces that intersect have samples this close
_MAX_DEPTH_MM = 3.0  # of an overlap that is measured
_SAMPLE_STRIDE = 32
_MAX_DIVERGENCE_DEGREES = 10.0
_GAP_COLUMNS = ("estimated_root_gap_before_mm", "estimated_root_gap_after_mm")
_COLUMNS = ("fdi", "neighbour", *_GAP_COLUMNS, "root_divergence_before_deg", "root_divergence_after_deg")


@dataclass(frozen=True)
class RootGeometry:
    """A whole tooth, divided into crown and root by its shape alone."""

    surface: PointCloud  # of the whole tooth
    tree: KDTree  # of `surface`
    points: Array  # of the root
    crown_centre: Array
    axis: Array  # unit vector toward the apex

    @classmethod
    def from_mesh(cls, mesh: Mesh, occlusal: Array) -> Self:
        """Divide `mesh`. `occlusal` is the jaw's approximate occlusal direction."""
        cloud = PointCloud.from_mesh(mesh, 0.4).downsample(0.4)
        # The ends are cut parallel to the occlusal plane. Cuts across the tooth's own axis are unstable for molars.
        depths = (cloud.points @ occlusal).max() - cloud.points @ occlusal
        crown_centre = cloud.select_points(depths < 0.4 * depths.max()).centre
        axis = normalize_vectors(cloud.select_points(depths > 0.6 * depths.max()).centre - crown_centre)
        depths = cloud.points @ axis - (cloud.points @ axis).min()
        root_points = cloud.points[depths > min(CROWN_MM, 0.45 * depths.max()) + 1]
        return cls(cloud, KDTree(cloud.points, balanced_tree=False), root_points, crown_centre, axis)


def check_roots(
    teeth: Mapping[int, Mesh], transforms: Mapping[int, Array], measured: Collection[int] = ()
) -> tuple[Table, tuple[Message, ...]]:
    """Measure the gap and the divergence between neighbouring roots, before and after a setup.

    Args:
        teeth: Closed whole teeth in their initial positions, by FDI number.
        transforms: The setup's (4, 4) matrices by FDI number. A tooth without one is extracted.
        measured: The teeth whose roots came from a CBCT.

    Returns:
        A table with a row for each pair of neighbours, and the findings. A negative gap is an overlap, and a negative
        divergence means that the roots converge.
    """
    roots = {fdi: root for fdi, root in find_roots(teeth).items() if fdi in transforms}
    adjacent = {pair for jaw in ROWS for pair in pairwise(select_row(roots, jaw))}
    divergences = _measure_divergences(roots, dict.fromkeys(roots, np.eye(4))), _measure_divergences(roots, transforms)

    def measure_gaps(pair: tuple[int, int]) -> tuple[float, float] | None:
        geometries, matrix = [roots[fdi] for fdi in pair], invert_pose(transforms[pair[0]]) @ transforms[pair[1]]
        gap = _measure_gap(geometries, matrix, np.inf if pair in adjacent else _CONTACT_MM)
        return (_measure_initial_gap(geometries), gap) if pair in adjacent or gap < -_MAX_OVERLAP_MM else None

    rows, findings = [], []
    for (first, second), gaps in map_in_threads(measure_gaps, list_neighbour_pairs(roots)).items():
        if gaps is None:
            continue
        initial_gap, gap = gaps
        source = "CBCT" if {first, second} <= set(measured) else "estimated"
        values = {"source": source, "first": first, "second": second}
        if gap < -_MAX_OVERLAP_MM:
            findings.append(Message("roots_overlap", depth=-gap, **values))
        before, after = (angles[first, second] for angles in divergences)
        rows.append((first, second, round(initial_gap, 2), round(gap, 2), round(before, 1), round(after, 1)))
        if (first, second) in adjacent and abs(after) > _MAX_DIVERGENCE_DEGREES:
            findings.append(Message("roots_diverge" if after > 0 else "roots_converge", angle=abs(after), **values))
    if roots.keys() - set(measured):
        findings.append(ROOT_CAVEAT)
    return Table(_COLUMNS, tuple(rows)), tuple(findings)


def find_roots(teeth: Mapping[int, Mesh]) -> dict[int, RootGeometry]:
    """Divide each whole tooth into crown and root."""
    roots: dict[int, RootGeometry] = {}
    for row in filter(None, (select_row(teeth, jaw) for jaw in ROWS)):
        roots |= dict(zip(row, _find_row_roots([teeth[fdi] for fdi in row]), strict=True))
    return {fdi: roots[fdi] for fdi in teeth}


@memoize_by_identity
def _find_row_roots(meshes: Sequence[Mesh]) -> list[RootGeometry]:
    occlusal = normalize_vectors(np.sum([estimate_occlusal_direction(mesh) for mesh in meshes], axis=0))
    indices = range(len(meshes))
    return list(map_in_threads(lambda index: RootGeometry.from_mesh(meshes[index], occlusal), indices).values())


@memoize_by_identity
def _measure_initial_gap(pair: Sequence[RootGeometry]) -> float:
    return _measure_gap(pair, np.eye(4), np.inf)


def _measure_gap(pair: Sequence[RootGeometry], second_to_first: Array, limit_mm: float) -> float:
    """Return the minimum signed distance from either root to the other tooth, or infinity if it exceeds `limit_mm`."""
    gap = np.inf
    for (tooth, root), matrix in ((pair, second_to_first), (pair[::-1], invert_pose(second_to_first))):
        points = transform_points(matrix, root.points)
        # A sample of the points gives an upper bound, which makes the query of all points fast.
        bound = min(limit_mm, tooth.tree.query(points[::_SAMPLE_STRIDE], distance_upper_bound=limit_mm)[0].min())
        direction = normalize_vectors(points[::_SAMPLE_STRIDE].mean(0) - tooth.points[::_SAMPLE_STRIDE].mean(0))
        points = points[points @ direction <= (tooth.surface.points @ direction).max() + bound + _CONTACT_MM]
        distances = tooth.tree.query(points, distance_upper_bound=bound + _CONTACT_MM)[0]
        if (nearest := distances.min(initial=np.inf)) > limit_mm:
            continue
        if nearest < _CONTACT_MM:
            points = points[np.isfinite(tooth.tree.query(points, distance_upper_bound=_MAX_DEPTH_MM)[0])]
        else:
            points = points[distances < nearest + _CONTACT_MM / 2]
        signed = compute_signed_distances(points, tooth.surface.points, tooth.surface.normals, tooth.tree)
        # A root that nowhere reaches the surface is outside. Far from a sharp edge, the normals give a wrong sign.
        gap = min(gap, signed.min() if nearest < _CONTACT_MM else np.abs(signed).min())
    return float(gap)


def _measure_divergences(
    roots: Mapping[int, RootGeometry], transforms: Mapping[int, Array]
) -> dict[tuple[int, int], float]:
    """Return the mesiodistal angle in degrees between the axes of each pair of neighbours.

    It is measured in the plane through both crowns. Between anterior teeth, whose inclination makes the roots converge
    around the arch's curve, each axis is measured against its own tangent of the arch, as a panoramic shows it.
    """
    centres = {fdi: transform_points(transforms[fdi], root.crown_centre) for fdi, root in roots.items()}
    axes = {fdi: transforms[fdi][:3, :3] @ root.axis for fdi, root in roots.items()}
    tangents: dict[int, Array] = {}
    angles = {}
    for row in (select_row(roots, jaw) for jaw in ROWS if len(select_row(roots, jaw)) > 1):
        points = np.array([centres[fdi] for fdi in row])
        lengths = compute_arc_lengths(points)[:-1]
        arch = polynomial.polyfit(lengths, points, min(4, (len(row) + 1) // 2))
        tangents |= dict(
            zip(row, normalize_vectors(polynomial.polyval(lengths, polynomial.polyder(arch)).T), strict=True)
        )
    for first, second in list_neighbour_pairs(roots):
        apical, offset = normalize_vectors(axes[first] + axes[second]), centres[second] - centres[first]
        mesiodistal = normalize_vectors(offset - apical * (offset @ apical))
        if max(get_tooth_position(first), get_tooth_position(second)) <= 3:
            tilts = [np.arcsin(axes[fdi] @ tangents[fdi]) for fdi in (first, second)]
        else:
            tilts = [np.arctan2(axes[fdi] @ mesiodistal, axes[fdi] @ apical) for fdi in (first, second)]
        angles[first, second] = float(np.degrees(tilts[1] - tilts[0]))
    return angles
