"""A crown as a solid: the scanned surface, completed by the crown model."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from orthoteeth.anatomy.crown import Crown
from orthoteeth.geometry.cloud import PointCloud, group_by_voxel
from orthoteeth.geometry.columns import compute_dot, compute_vertex_normals, normalize_columns
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.nearest import NearestGrids, query_by_voxel
from orthoteeth.geometry.rigid import Array, invert_pose
from orthoteeth.memoization import memoize_by_identity

_VOXEL_MM = 0.3
_BORDER_MM = 0.6
_PATCH_MM = 1.3
_SPACING_MM = 0.22
_SMOOTHING_ITERATIONS = 12
_UNSEEN_WIDTH_MM = 0.2
_FLAP_MM, _FLAP_WIDTH_MM = 0.07, 0.3
_RECESS_MM = 0.13  # calibrated so that teeth in contact have a distance near zero
_MAX_OFFSET_MM = 0.7  # flaps of gum and attachments stand out further, and count as probes alone


@dataclass(frozen=True)
class Shell:
    """A solid in its crown's frame. Arrays of vectors have the shape (3, n) and single precision.

    Attributes:
        points: Samples of the surface.
        normals: Their unit normals.
        smoothed_normals: The same for the solver, which noisy normals destabilise.
        grid: The nearest of `points`.
        probes: The points to test against other solids, ordered by surface patch.
        probe_counts: The number of probes in each patch.
        is_scanned: Mask of the probes that lie on the input.
        scan: (6, n) samples of the input's faces, above their normals.
        is_closed: Whether the input has no boundary.
    """

    points: Array
    normals: Array
    smoothed_normals: Array
    grid: NearestGrids
    probes: Array
    probe_counts: Array
    is_scanned: Array
    scan: Array
    is_closed: bool

    @cached_property
    def scanned_probes(self) -> Array:
        return self.probes.compress(self.is_scanned, axis=1)


@dataclass(frozen=True)
class _Subdivision:
    """The topology of a mesh whose faces are each split into four. `averaging` takes the mean of adjacent vertices."""

    edges: Array
    faces: Array
    adjacency: sparse.csr_array
    averaging: sparse.csr_array
    two_rings: sparse.csr_array


def build_shell(crown: Crown, mesh: Mesh) -> Shell:
    """Return the solid of `crown`, which was fitted to `mesh`. It is cached for as long as both objects exist."""
    return _build_shell((crown, mesh))


@memoize_by_identity
def _build_shell(tooth: tuple[Crown, Mesh]) -> Shell:
    crown, mesh = tooth
    to_crown = invert_pose(crown.frame)
    topology = _subdivide_topology(crown.closed.faces.astype(np.int64).tobytes())
    model = _transform_to_columns(to_crown, crown.closed.points)
    model, model_normals = _subdivide_surface(model, crown.closed.faces, topology.edges)
    cloud, corners = (
        PointCloud.from_mesh(mesh, _SPACING_MM).moved(to_crown),
        _transform_to_columns(to_crown, mesh.points),
    )
    if crown.rooted:  # a whole tooth ends where its crown does
        floor = model[2].min()
        cloud, corners = cloud.select_points(cloud.points[:, 2] > floor), corners[:, corners[2] > floor]
    outermost = _find_outermost(cloud.points.T)
    scan = np.vstack([values.T.take(outermost, axis=1) for values in (cloud.points, cloud.normals)], dtype=np.float32)
    scanned = np.hstack([scan[:3], corners])
    scanned = scanned.take(_find_outermost(scanned), axis=1)
    tree = KDTree(model.T, balanced_tree=False, compact_nodes=False)
    points, unseen = _project_onto_scan(model, model_normals, topology, tree, cloud.downsample(1.5 * _SPACING_MM))
    if crown.erupted:  # the model overestimates the width of a stripped tooth
        within = points[0].clip(scanned[0].min() - _UNSEEN_WIDTH_MM, scanned[0].max() + _UNSEEN_WIDTH_MM)
        points[0] += 0.8 * (within - points[0]).clip(-1, 1)
    normals = compute_vertex_normals(points, topology.faces)
    smoothed = normals.T
    for _ in range(6):
        smoothed = topology.adjacency @ smoothed
    surface = points + _compute_flap_offsets(points, normals, topology, tree, scanned) * normals
    grid = NearestGrids.from_points(surface, _VOXEL_MM, _BORDER_MM)
    probes = np.hstack([scanned, points[:, unseen]])
    patches = group_by_voxel(probes.T, _PATCH_MM)
    order = np.argsort(patches.astype(np.uint16), kind="stable")
    is_closed = bool(np.linalg.norm(mesh.total_area_vector) < 1e-6)
    vectors = surface, normals, normalize_columns(smoothed.T)
    return Shell(
        *vectors, grid, probes.take(order, axis=1), np.bincount(patches), order < scanned.shape[1], scan, is_closed
    )


def _transform_to_columns(matrix: Array, points: Array) -> Array:
    return (matrix[:3, :3] @ points.T + matrix[:3, 3:]).astype(np.float32)


def _compute_flap_offsets(points: Array, normals: Array, topology: _Subdivision, tree: KDTree, probes: Array) -> Array:
    """Return the normal offsets that enclose the thin flaps where a scan bridged two teeth."""
    nearest = query_by_voxel(tree, probes, 2 * _SPACING_MM)[1]
    is_flap = compute_dot(probes - points.take(nearest, axis=1), normals.take(nearest, axis=1)) > _FLAP_MM
    flap, around = topology.two_rings[nearest[is_flap]].tocoo().coords
    offsets = probes[:, is_flap].take(flap, axis=1) - points.take(around, axis=1)
    heights = compute_dot(offsets, normals.take(around, axis=1))
    lateral = np.sqrt(np.abs(compute_dot(offsets, offsets) - heights**2))
    rise = np.zeros(points.shape[1], np.float32)
    np.maximum.at(
        rise, around, (heights - _FLAP_MM - (lateral - _FLAP_WIDTH_MM).clip(0)) * (lateral < 2 * _FLAP_WIDTH_MM)
    )
    return rise.clip(max=_MAX_OFFSET_MM)


def _project_onto_scan(
    model: Array, model_normals: Array, topology: _Subdivision, tree: KDTree, scan: PointCloud
) -> tuple[Array, Array]:
    """Return the points `model` moved onto the scan, and the mask of those that the scan does not cover."""
    nearest = tree.query(scan.points)[1]
    normals = model_normals.take(nearest, axis=1)
    heights = compute_dot(scan.points.T - model.take(nearest, axis=1), normals)
    weights = scan.areas * (compute_dot(scan.normals.T, normals) > 0.3) * (np.abs(heights) < 2 * _MAX_OFFSET_MM)
    known = np.bincount(nearest, weights, model.shape[1])
    offsets = np.bincount(nearest, weights * heights, len(known)) / known.clip(1e-9)
    offsets = offsets.clip(-_MAX_OFFSET_MM, _MAX_OFFSET_MM).astype(np.float32)
    unseen = known + topology.averaging @ known == 0
    for _ in range(8):
        around = topology.averaging @ offsets
        offsets = np.where(known > 0, offsets, np.where(unseen, 0.7 * around - 0.3 * _RECESS_MM, around))
    points, indices = (model + offsets * model_normals).T.copy(), np.flatnonzero(unseen)
    averaging = topology.averaging[indices]
    for _ in range(_SMOOTHING_ITERATIONS):  # proximal surfaces are worn flatter than the model's
        points[indices] = averaging @ points
    return points.T.copy(), unseen


def _find_outermost(points: Array) -> Array:
    """Return the index of the point furthest from the crown's centre in each voxel."""
    groups, radii = group_by_voxel(points.T, _SPACING_MM), compute_dot(points, points)
    maxima = np.zeros(groups.max() + 1, radii.dtype)
    np.maximum.at(maxima, groups, radii)
    candidates, selected = np.flatnonzero(radii == maxima.take(groups)), np.empty(len(maxima), int)
    selected[groups.take(candidates)] = candidates
    return selected


@lru_cache(4)  # all crowns have the model's faces, or their mirror image
def _subdivide_topology(face_bytes: bytes) -> _Subdivision:
    faces = np.frombuffer(face_bytes, np.int64).reshape(-1, 3)
    mesh = Mesh(np.zeros((faces.max() + 1, 3)), faces)
    first, second = sparse.triu(mesh.adjacency).coords
    middle = sparse.csr_array((len(mesh.points) + np.arange(len(first)), (first, second)), shape=mesh.adjacency.shape)
    (a, b, c), (ab, bc, ca) = faces.T, (middle + middle.T)[*mesh.edges.T].reshape(-1, 3).T
    faces = np.c_[a, ab, ca, b, bc, ab, c, ca, bc, ab, bc, ca].reshape(-1, 3)
    adjacency = Mesh(np.zeros((faces.max() + 1, 3)), faces).adjacency.astype(np.float32)
    averaging = sparse.csr_array(sparse.diags_array(1 / adjacency.sum(1)) @ adjacency)
    return _Subdivision(np.array([first, second]), faces, adjacency, averaging, adjacency @ adjacency)


def _subdivide_surface(points: Array, faces: Array, edges: Array) -> tuple[Array, Array]:
    """Return the points and normals with one more for each of the (2, n) `edges`, displaced to follow the normals."""
    normals = compute_vertex_normals(points, faces)
    ends, end_normals = points.take(edges, axis=1), normals.take(edges, axis=1)
    chord = ends[:, 1] - ends[:, 0]
    bows = compute_dot(chord[:, None], end_normals) * end_normals
    middles = ends[:, 0] + chord / 2 + (bows[:, 1] - bows[:, 0]) / 8
    return np.hstack([points, middles]), np.hstack([normals, normalize_columns(end_normals.sum(1))])
