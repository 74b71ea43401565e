"""Topology of open surfaces: connected patches, boundary loops, stitching and hole filling."""

from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array


def _pair_edges(mesh: Mesh) -> tuple[Array, Array]:
    """Return the (n, 2) pairs of faces with opposite directed edges, and the faces that repeat a directed edge."""
    starts, ends = mesh.edges.T
    keys = 2 * (np.minimum(starts, ends) * np.int64(len(mesh.points)) + np.maximum(starts, ends)) + (starts > ends)
    order = np.argsort(keys)
    keys, faces = keys[order], order // 3
    differences = keys[1:] ^ keys[:-1]
    opposite, repeated = np.flatnonzero(differences == 1), np.flatnonzero(differences == 0)
    return np.stack([faces[opposite], faces[opposite + 1]], 1), faces[np.r_[repeated, repeated + 1]]


def find_adjacent_faces(mesh: Mesh) -> Array:
    """Return the (n, 2) pairs of consistently wound faces that share an edge of a manifold mesh."""
    return _pair_edges(mesh)[0]


def select_largest_component(graph: sparse.csr_array, mask: Array, weights: Array | float = 1.0) -> Array:
    """Return the mask of the heaviest connected component of `graph` among the nodes in `mask`."""
    # An edge between the nodes in `mask` and the others becomes a self-loop, which keeps the rows' lengths.
    rows = np.repeat(np.arange(len(mask), dtype=graph.indices.dtype), np.diff(graph.indptr))
    indices = np.where(mask.take(rows) == mask.take(graph.indices), graph.indices, rows)
    labels = connected_components(sparse.csr_array((graph.data, indices, graph.indptr), graph.shape), directed=False)[1]
    return mask & (labels == np.bincount(labels, weights * mask).argmax())


def extract_manifold_surface(mesh: Mesh) -> Mesh:
    """Return the largest patch of `mesh` that remains without the faces that repeat a directed edge."""
    pairs, repeated = _pair_edges(mesh)
    is_kept = np.ones(len(mesh.faces), bool)
    is_kept[repeated] = False
    graph = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(is_kept),) * 2)
    is_kept = select_largest_component(graph, is_kept, mesh.areas)
    is_unchanged = is_kept.all() and np.bincount(mesh.faces.ravel(), minlength=len(mesh.points)).all()
    return mesh if is_unchanged else mesh.select_faces(is_kept)


def clip_mesh(mesh: Mesh, is_kept: Array, values: Array) -> Mesh:
    """Return the part of a closed mesh around the vertices `is_kept`, cut where the vertices' `values` cross zero.

    Each cut stays clear of its edge's ends, so the boundary loops are simple and no face is degenerate.
    """
    kept_corners = is_kept[mesh.faces]
    counts = kept_corners @ np.ones(3, int)
    is_cut = (counts == 1) | (counts == 2)
    is_single = counts[is_cut] == 1
    # `a` is the corner that is alone on its side of the cut.
    first = (kept_corners[is_cut] == is_single[:, None]).argmax(1)
    a, b, c = np.take_along_axis(mesh.faces[is_cut], (first[:, None] + np.arange(3)) % 3, 1).T
    size = len(mesh.points)
    keys, indices = np.unique(np.minimum(a, [b, c]) * size + np.maximum(a, [b, c]), return_inverse=True)
    (starts, ends), (ab, ac) = np.divmod(keys, size), size + indices.reshape(2, -1)
    fractions = (np.abs(values[starts]) / (np.abs(values[starts]) + np.abs(values[ends]) + 1e-12)).clip(0.2, 0.8)
    cuts = mesh.points[starts] + fractions[:, None] * (mesh.points[ends] - mesh.points[starts])
    parts = np.c_[a, ab, ac][is_single], np.c_[ab, b, c][~is_single], np.c_[ab, c, ac][~is_single]
    clipped = Mesh(np.vstack([mesh.points, cuts]), np.vstack([mesh.faces[counts == 3], *parts]))
    return clipped.select_faces(np.arange(len(clipped.faces)))


def find_boundary_loops(mesh: Mesh) -> list[Array]:
    """Return the vertex indices of each boundary loop in the direction of its faces' edges, longest loop first."""
    successors: dict[int, list[int]] = {}
    for start, end in mesh.boundary.tolist():
        successors.setdefault(start, []).append(end)
    loops = []
    for start in filter(successors.get, successors):
        path, positions = [start], {start: 0}
        while candidates := successors[path[-1]]:
            vertex = candidates.pop()
            if vertex in positions:  # Loops that touch at a vertex are split here.
                loop, path = path[positions[vertex] :], path[: positions[vertex] + 1]
                loops.append(np.array(loop))
                positions = {kept: position for position, kept in enumerate(path)}
            else:
                positions[vertex] = len(path)
                path.append(vertex)
    return sorted(loops, key=lambda loop: -compute_arc_lengths(mesh.points[loop])[-1])


def compute_arc_lengths(polygon: Array) -> Array:
    """Return the arc length at each corner of a closed polygon, followed by its perimeter."""
    sides = np.diff(polygon, axis=0, prepend=polygon[:1], append=polygon[:1])
    return np.sqrt(np.vecdot(sides, sides)).cumsum()


def interpolate_loop(polygon: Array, positions: Array) -> Array:
    """Return the points at the arc lengths `positions` along a closed polygon."""
    lengths = compute_arc_lengths(polygon)
    return np.stack([np.interp(positions % lengths[-1], lengths, np.r_[axis, axis[0]]) for axis in polygon.T], axis=1)


def resample_loop(polygon: Array, spacing: float) -> Array:
    """Return at least three equidistant points along a closed polygon, about `spacing` apart."""
    perimeter = compute_arc_lengths(polygon)[-1]
    return interpolate_loop(polygon, np.linspace(0, perimeter, max(3, int(perimeter / spacing)), endpoint=False))


def stitch_loops(points: Array, boundary: Array, loop: Array) -> Array:
    """Return the triangle strip between a boundary loop and a loop of the same direction.

    Dynamic programming minimises the sum of the squared lengths of the edges between the loops.
    """
    costs = cdist(points[boundary], points[loop], "sqeuclidean")
    starts = np.unravel_index(costs.argmin(), costs.shape)
    rows, columns = (np.r_[start:count, : start + 1] for start, count in zip(starts, costs.shape, strict=True))
    boundary, loop, costs = boundary[rows].tolist(), loop[columns].tolist(), costs.T[columns][:, rows]
    # `minima` holds the total costs minus each row's cumulative costs, so the recurrence is a running minimum.
    cumulative = costs.cumsum(1)
    minima = costs - cumulative
    minima[1:] += cumulative[:-1]
    minima[0] = 0
    for previous, row in pairwise(minima):
        np.minimum.accumulate(row + previous, out=row)
    totals = minima + cumulative
    faces, i, j = [], len(boundary) - 1, len(loop) - 1
    while i or j:
        if not j or (i and totals.item(j, i - 1) < totals.item(j - 1, i)):
            faces.append((boundary[i], boundary[i - 1], loop[j]))
            i -= 1
        else:
            faces.append((boundary[i], loop[j - 1], loop[j]))
            j -= 1
    return np.array(faces)


def fill_hole(mesh: Mesh, boundary: Array, spacing: float) -> Mesh:
    """Close the loop `boundary` with concentric rings of new vertices, about `spacing` apart."""
    points, faces, polygon = mesh.points, [mesh.faces], mesh.points[boundary]
    centre = polygon.mean(0)
    ring_count = int(np.linalg.norm(polygon - centre, axis=1).mean() / spacing)
    for scale in np.arange(ring_count - 1, 0, -1) / ring_count:
        ring = resample_loop(centre + scale * (polygon - centre), spacing)
        inner, points = len(points) + np.arange(len(ring)), np.vstack([points, ring])
        faces.append(stitch_loops(points, boundary, inner))
        boundary = inner
    faces.append(np.c_[np.roll(boundary, -1), boundary, np.full(len(boundary), len(points))])
    return Mesh(np.vstack([points, centre]), np.vstack(faces))
