"""Laplacian deformation of a closed tooth onto its scanned crown."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import solveh_banded
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.crown_scan import CrownScan
from orthoteeth.inpainting.surfaces import build_averaging_matrix

_RANGE_MM = 3.5  # from the gum line
_REFERENCE_AREA_MM2 = 0.087  # of a vertex, for which the weights are given
_HANDLE_STRIDE = 2  # in the points of the crown's cloud
_FILLET_MM = 1.8


@dataclass(frozen=True)
class DeformedTooth:
    """A closed tooth whose surface meets its crown's gum line.

    Attributes:
        mesh: The surface in patient coordinates.
        averaging: The result of `build_averaging_matrix` for `mesh`.
        gum_distances: Of each vertex from the gum line in mm, clipped at 3.5, and negative where the scan covers it.
    """

    mesh: Mesh
    averaging: sparse.csr_array
    gum_distances: Array


def deform_to_scan(tooth: Mesh, crown: CrownScan) -> DeformedTooth:
    """Deform a closed tooth by Laplacian surface editing, with the scan's points near the gum line as handles.

    Only a band on both sides of the gum line moves, because the scan replaces the surface above it.
    """
    distances, averaging = _compute_gum_distances(tooth.points, crown), build_averaging_matrix(tooth)
    free = np.flatnonzero((distances > -_FILLET_MM) & (distances < _RANGE_MM))
    points, normals = tooth.points.take(free, 0), tooth.vertex_normals.take(free, 0)
    weights, weighted_heights = _collect_handles(points, normals, crown)
    scale = tooth.areas.sum() / len(tooth.points) / _REFERENCE_AREA_MM2
    laplacian = (averaging - sparse.eye_array(len(distances), format="csr"))[distances > -1.4][:, free]
    diagonal = weights + scale * (0.004 + 0.01 * distances[free].clip(0))
    offsets = _solve_banded(laplacian.T @ laplacian * (12 / scale), diagonal, weighted_heights)
    deformed = tooth.points.copy()
    deformed[free] += offsets[:, None] * normals
    normals = Mesh(deformed, tooth.faces).vertex_normals.take(free, 0)
    deformed[free] += _compute_fillet_offsets(deformed[free], normals, distances[free], crown)[:, None] * normals
    fillet = free[distances[free] < _FILLET_MM]
    distances[fillet] = _compute_gum_distances(deformed[fillet], crown)
    return DeformedTooth(Mesh(deformed, tooth.faces), averaging, distances)


def _compute_gum_distances(points: Array, crown: CrownScan) -> Array:
    to_line = np.minimum(crown.gum_line.query(points, distance_upper_bound=_RANGE_MM)[0], _RANGE_MM)
    to_scan = crown.tree.query(points, distance_upper_bound=0.5 + 0.35 * _RANGE_MM)[0]
    # An unscanned wall can be close to the inside of the occlusal surface without being covered by it.
    return np.where(to_scan < np.minimum(to_line - 0.05, 0.5 + 0.35 * to_line), -to_line, to_line)


def _collect_handles(points: Array, normals: Array, crown: CrownScan) -> tuple[Array, Array]:
    """Return, for each vertex, the total weight of the handles nearest to it, and their weighted sum of heights."""
    handles = crown.cloud.select_points(np.arange(0, len(crown.cloud.points), _HANDLE_STRIDE))
    handles = handles.select_points(np.isfinite(crown.gum_line.query(handles.points, distance_upper_bound=1.5)[0]))
    nearest = KDTree(points, balanced_tree=False, compact_nodes=False).query(handles.points)[1]
    normals = normals.take(nearest, 0)
    heights = np.vecdot(handles.points - points.take(nearest, 0), normals)
    # Fragments of gum or of an adjacent tooth have deviating normals, and get little weight.
    cosines = np.vecdot(handles.normals, normals).clip(0, 1)
    weights = 60 * _HANDLE_STRIDE * handles.areas * cosines**6 / (1 + (heights / 0.6) ** 2)
    return np.bincount(nearest, weights, len(points)), np.bincount(nearest, weights * heights, len(points))


def _solve_banded(matrix: sparse.csc_array, diagonal: Array, vector: Array) -> Array:
    """Solve `(matrix + diag(diagonal)) x = vector`. On a narrow strip of mesh this is faster than a sparse LU."""
    order, entries = reverse_cuthill_mckee(matrix, symmetric_mode=True), matrix.tocoo()
    ranks = np.argsort(order)
    columns = ranks.take(entries.col)
    offsets = ranks.take(entries.row) - columns
    is_lower = offsets >= 0
    bands = np.zeros((offsets.max(initial=0) + 1, len(order)), order="F")
    bands[offsets[is_lower], columns[is_lower]] = entries.data[is_lower]
    bands[0] += diagonal[order]
    return solveh_banded(bands, vector[order], overwrite_ab=True, lower=True, check_finite=False)[ranks]


def _compute_fillet_offsets(points: Array, normals: Array, distances: Array, crown: CrownScan) -> Array:
    """Return the offsets along `normals` that meet the scan's boundary, which often curls outward, without a step."""
    line = crown.gum_line.data
    nearest = KDTree(points, balanced_tree=False, compact_nodes=False).query(line)[1]
    heights = np.vecdot(line - points[nearest], normals[nearest]).clip(-1, 1)
    # The gum line's points are summed at their nearest vertices.
    counts, sums = np.bincount(nearest), np.bincount(nearest, heights)
    sources, targets = np.flatnonzero(counts), np.flatnonzero(distances < _FILLET_MM)
    squares, distances = cdist(points[sources], points[targets], "sqeuclidean"), distances[targets]
    exponents = (squares.min(0) - squares) / (0.25 + 0.8 * distances.clip(0)) ** 2
    weights = np.exp(np.maximum(exponents, -30), dtype=np.float32)  # underflow is many times slower
    means = sums[sources] @ weights / (counts[sources] @ weights)
    return np.bincount(targets, means * (1 - np.abs(distances) / _FILLET_MM) ** 1.5, len(points))
