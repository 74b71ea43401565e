"""Transfers point probabilities to a scan's faces, with smooth label boundaries that follow its creases."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh, compute_bounds, compute_lengths
from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.networks.tensors import to_array, to_tensor
from orthoteeth.segmentation.scans.graph import build_sparse_matrix, compute_neighbour_cosines, normalize_rows
from orthoteeth.segmentation.scans.inputs import LinearMap
from orthoteeth.threads import map_in_threads

_NEIGHBOUR_COUNT = 10
_BLUR_MM = 0.35
_VOXEL_MM = 0.35
_BATCH_SIZE = 10_000  # faces
_FIXED_PROBABILITY = 0.995  # Faces with a more probable label are not refined.
_SMOOTHNESS_MM = 1.2
_CREASE_RADIANS = 0.3
_ITERATIONS = 10
_MAX_ISLAND_FRACTION = 0.2  # of the area of a tooth's largest component
_MAX_HOLE_MM2 = 15.0


def compute_face_labels(mesh: Mesh, cloud: PointCloud, probabilities: Array) -> Array:
    """Return a label for each face of a welded mesh, from (cloud points, labels) `probabilities`. Label 0 is gum."""
    with ThreadPoolExecutor(1) as pool:
        topology = pool.submit(mesh.find_face_neighbours)
        tree = KDTree(cloud.points, balanced_tree=False, compact_nodes=False)
        labels, band = _label_interior_faces(mesh, cloud.points, probabilities.argmax(1))
    neighbours = topology.result()

    def interpolate_batch(start: int) -> tuple[Array, Array, Array]:
        """Label a batch of `band`. Return its uncertain faces, their probabilities and their edges' costs."""
        faces = band[start : start + _BATCH_SIZE]
        interpolated = _interpolate_probabilities(mesh, faces, cloud, tree, probabilities)
        labels[faces] = best = interpolated.argmax(1)
        is_free = interpolated[np.arange(len(faces)), best] < _FIXED_PROBABILITY
        return faces[is_free], interpolated[is_free], _compute_edge_costs(mesh, faces[is_free], neighbours)

    batches = map_in_threads(interpolate_batch, range(0, len(band) or 1, _BATCH_SIZE)).values()
    free_faces, free_probabilities, costs = map(np.concatenate, zip(*batches, strict=True))
    if len(free_faces):
        labels[free_faces] = _refine_boundaries(neighbours, labels, free_faces, free_probabilities, costs)
    return _remove_islands(mesh, neighbours, labels)


def _label_interior_faces(mesh: Mesh, points: Array, point_labels: Array) -> tuple[Array, Array]:
    """Label each face by the `points` in the 27 voxels around it, or as gum if there are none.

    Returns:
        The labels, and the indices of the faces at which the points disagree.
    """
    axes = np.linalg.eigh(np.cov(points.T))[1].T / _VOXEL_MM  # Principal axes give the smallest grid.
    low, high = compute_bounds(points @ axes.T)
    shape = tuple((high - low).astype(int) + 7)

    def find_voxels(positions: Array) -> Array:
        cells = axes @ positions.T
        cells -= low[:, None] - 3
        return np.ravel_multi_index(tuple(cells.astype(np.int64)), shape, mode="clip")

    label_bits = np.zeros(np.prod(shape), np.uint32)
    np.bitwise_or.at(label_bits, find_voxels(points), (1 << point_labels).astype(np.uint32))
    for stride in (1, shape[2], shape[1] * shape[2]):
        pairs = label_bits[:-stride] | label_bits[stride:]
        np.bitwise_or(pairs[:-stride], pairs[stride:], out=label_bits[stride:-stride])
    batches = np.array_split(mesh.face_centres, len(mesh.faces) // _BATCH_SIZE + 1)
    face_bits = np.concatenate([label_bits.take(find_voxels(centres)) for centres in batches])
    mantissas, exponents = np.frexp(np.maximum(face_bits, 1).astype(np.float32))  # 0.5 for a single bit
    return exponents.astype(np.int64) - 1, np.flatnonzero(mantissas != 0.5)


def _interpolate_probabilities(
    mesh: Mesh, faces: Array, cloud: PointCloud, tree: KDTree, probabilities: Array
) -> Array:
    """Interpolate the `probabilities` of the points of `cloud`, which `tree` indexes, at `faces`."""
    distances, near = tree.query(mesh.face_centres.take(faces, axis=0), _NEIGHBOUR_COUNT)
    # Points with a similar normal get more weight, because they lie on the face's side of a crease.
    cosines = compute_neighbour_cosines(normalize_vectors(mesh.area_vectors.take(faces, axis=0)), cloud.normals, near)
    exponents = 4 * cosines - (distances**2 - distances[:, :1] ** 2) / (2 * _BLUR_MM**2)
    weights = normalize_rows(np.sqrt(cloud.areas.take(near)) * np.exp(exponents))
    return build_sparse_matrix(near, weights, len(cloud.areas)) @ probabilities


def _compute_edge_costs(mesh: Mesh, faces: Array, neighbours: Array) -> Array:
    """Return the cost (faces, 3) of a boundary along each edge: its length by area, discounted in concave creases."""
    own, other = pairs = np.array([np.repeat(faces, 3), neighbours.take(faces, axis=0).ravel()])
    normal_changes = np.diff(normalize_vectors(mesh.area_vectors.take(pairs, axis=0)), axis=0)[0]
    is_concave = np.einsum("nx,nx->n", normal_changes, np.diff(mesh.face_centres.take(pairs, axis=0), axis=0)[0]) < 0
    corners = mesh.points.take(mesh.faces.take(faces, axis=0), axis=0)
    lengths = compute_lengths(np.roll(corners, -1, axis=1) - corners).ravel() * (own != other)
    costs = lengths * np.exp(-compute_lengths(normal_changes) * is_concave / _CREASE_RADIANS)
    return (_SMOOTHNESS_MM * costs / (mesh.areas[own] + 1e-6)).astype(np.float32).reshape(-1, 3)


def _refine_boundaries(neighbours: Array, labels: Array, faces: Array, probabilities: Array, costs: Array) -> Array:
    """Label `faces` by mean-field inference from their `probabilities` and `costs`. Other faces keep their `labels`."""
    rows = np.full(len(labels), -1, np.int32)
    rows[faces] = np.arange(len(faces))
    columns = rows.take(others := neighbours.take(faces, axis=0))
    is_fixed, current = columns < 0, to_tensor(probabilities)
    unary = np.log(probabilities.clip(1e-4))
    np.add.at(unary, (np.nonzero(is_fixed)[0], labels[others[is_fixed]]), costs[is_fixed])
    unary_scores = to_tensor(unary)
    pairwise = LinearMap(to_tensor(columns.clip(0)), to_tensor(costs * ~is_fixed), len(faces))
    for _ in range(_ITERATIONS):
        current.lerp_(pairwise(current).add_(unary_scores).softmax(1), 0.5)
    return to_array(current.argmax(1))


def _remove_islands(mesh: Mesh, neighbours: Array, labels: Array) -> Array:
    """Give small components of a tooth or of the gum the label with which they share most edges."""
    small_labels = labels.astype(np.uint8)
    own, corners = np.nonzero(small_labels.take(neighbours) != small_labels[:, None])
    connected = neighbours.copy()
    connected[own, corners] = own
    adjacency = build_sparse_matrix(connected, np.ones(connected.size), len(labels))
    count, components = connected_components(adjacency, connection="strong")  # needs no transpose
    areas = np.bincount(components, mesh.areas)
    own_labels, max_areas = np.zeros(count, int), np.zeros(labels.max() + 1)
    own_labels[components] = labels
    np.maximum.at(max_areas, own_labels, areas)
    is_island = areas < np.where(own_labels > 0, _MAX_ISLAND_FRACTION * max_areas[own_labels], _MAX_HOLE_MM2)
    first, second = components[own], components[neighbours[own, corners]]
    votes = sparse.csr_array((1.0 * ~is_island[second], (first, own_labels[second])), shape=(count, len(max_areas)))
    # Gum that touches two teeth is a papilla, however small.
    total_votes, max_votes = votes.sum(1), votes.max(1).toarray().ravel()
    is_merged = is_island & (total_votes > 0) & ((own_labels > 0) | (max_votes == total_votes))
    return np.where(is_merged, np.ravel(votes.argmax(1)), own_labels)[components]
