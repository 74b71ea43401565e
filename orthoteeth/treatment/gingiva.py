"""A jaw's gum as one sheet that passes through its teeth, and follows them by linear blend skinning."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.poisson import reconstruct_field
from orthoteeth.geometry.rigid import Array, invert_pose
from orthoteeth.inpainting.mesh_topology import extract_manifold_surface
from orthoteeth.inpainting.surfaces import extract_isosurface
from orthoteeth.progress import Progress
from orthoteeth.treatment.crowns import ClosedCrown
from orthoteeth.treatment.gum_fitting import fit_surface, remove_folds

_VOXEL_MM = 0.5
_MAX_EXTENT_MM = 24.0  # of the gum that is kept, from the gum lines
_INFLUENCE_MM = 9.0  # gum that is further than this from every gum line stays still
_OVERHANG_MM = 0.7  # of the reconstructed surface beyond the edge of the given gum
_ATTACHED_MM = 0.3
_HEALING_ITERATIONS = 40
_RIM_TOLERANCE_MM = 0.4  # within which the edge of a crown counts as touching the gum
_MAX_SLIP_MM = 0.02  # of an anchor from its tooth, below which the blend needs no correction
_BAND_MM = 2.5  # around the gum lines, in which the blended gum is corrected


@dataclass(frozen=True)
class Gingiva:
    """The gum before treatment, and how much each tooth carries each of its vertices.

    Attributes:
        mesh: An open surface without sockets, in the input's coordinates.
        teeth: FDI numbers of the columns of `weights`.
        weights: (vertices, teeth). A row sums to 1 at a gum line, and to 0 where the gum stays still.
        anchors: For each vertex, the FDI number of the tooth on whose gum line it lies, or 0.
    """

    mesh: Mesh
    teeth: tuple[int, ...]
    weights: Array
    anchors: Array

    def deform(self, transforms: Mapping[int, Array]) -> Mesh:
        """Return the gum, with the same faces, around teeth that 4 x 4 `transforms` have moved."""
        changes = np.array([transforms.get(fdi, np.eye(4)) - np.eye(4) for fdi in self.teeth], np.float32)[:, :3]
        rest = self.mesh.points
        blended = _apply_changes((self.weights @ changes.reshape(-1, 12)).reshape(-1, 3, 4), rest)
        points = rest + remove_folds(self.mesh, blended)
        # Between two teeth that move differently, the blend follows neither, so it is fitted to both gum lines.
        anchors, columns = self._anchor_indices
        targets = rest[anchors] + _apply_changes(changes[columns], rest[anchors])
        if np.abs(targets - points[anchors]).max(initial=0) > _MAX_SLIP_MM:
            indices, band = self._band
            points[indices] = fit_surface(band, points[indices], targets, 0, (3, 2, 1, 1))
        return Mesh(points, self.mesh.faces)

    @cached_property
    def _anchor_indices(self) -> tuple[Array, ...]:
        """The vertex of each anchor, and the index of its tooth."""
        return np.nonzero(self.anchors[:, None] == self.teeth)

    @cached_property
    def _band(self) -> tuple[Array, Mesh]:
        """The part of the gum around the anchors: the indices of its vertices, and its mesh."""
        distances = KDTree(self.mesh.points[self.anchors > 0]).query(self.mesh.points, distance_upper_bound=_BAND_MM)[0]
        is_selected = np.isfinite(distances)[self.mesh.faces].any(1)
        return np.unique(self.mesh.faces[is_selected]), self.mesh.select_faces(is_selected)


def build_gingiva(
    gum: Mesh, crowns: Mapping[int, ClosedCrown], extracted: Collection[int], frame: Array, progress: Progress
) -> Gingiva:
    """Remesh one jaw's `gum` with its sockets closed, and bind it to the `crowns` that are not `extracted`.

    `gum` may be open or closed, wound either way and in pieces. `frame` is a jaw frame with z toward the bite.
    """
    progress(0, "Building the gum")
    to_frame = invert_pose(frame)
    crowns = {fdi: crown.moved(to_frame) for fdi, crown in crowns.items()}
    mesh = _remesh_gum(gum.moved(to_frame), crowns, progress)
    progress(0.6, "Building the gum")
    to_extracted = _measure_socket_distances(mesh.points, [crowns[fdi] for fdi in extracted])
    mesh = _relax_mesh(mesh, np.interp(to_extracted, [1.1, 1.8], [1, 0]))
    kept = {fdi: crown for fdi, crown in crowns.items() if fdi not in extracted}
    mesh = _fit_gum_lines(mesh, kept.values())
    progress(0.8, "Building the gum")
    gum_lines = np.vstack([crown.gum_line for crown in crowns.values()])
    is_still = np.isinf(KDTree(gum_lines[::4]).query(mesh.points, distance_upper_bound=_INFLUENCE_MM)[0])
    return Gingiva(mesh.moved(frame), tuple(kept), _compute_weights(mesh, kept, is_still), _find_anchors(mesh, kept))


def _apply_changes(changes: Array, points: Array) -> Array:
    """Multiply each of `points` (n, 3) by its affine (3, 4) matrix."""
    return np.einsum("nij,nj->ni", changes[..., :3], points) + changes[..., 3]


def _fit_gum_lines(mesh: Mesh, crowns: Collection[ClosedCrown]) -> Mesh:
    """Raise the gum to the gum lines where it falls short of them, and lower it where it covers scanned enamel."""
    below = np.vstack([crown.gum_line for crown in crowns])
    enamel = [c.mesh.points[c.clear & (c.mesh.points[:, 2] < c.gum_line[:, 2].max() + 2)][::3] for c in crowns]
    above = np.vstack([*(crown.rim for crown in crowns), np.vstack(enamel) - [0, 0, _ATTACHED_MM]])
    targets, sides = np.vstack([below, above]), np.repeat([-1, 1], [len(below), len(above)])
    for passes in ((8, 4, 2), (2, 1, 1)):
        mesh = Mesh(fit_surface(mesh, mesh.points, targets, sides, passes), mesh.faces)
    return mesh


def _find_anchors(mesh: Mesh, crowns: Mapping[int, ClosedCrown]) -> Array:
    """Return `Gingiva.anchors`: the vertices nearest to the edges of the scanned `crowns`."""
    rims = np.vstack([crown.rim for crown in crowns.values()])
    teeth = np.repeat([*crowns], [len(crown.rim) for crown in crowns.values()]).astype(np.uint8)
    distances, nearest = KDTree(rims).query(mesh.points, distance_upper_bound=_RIM_TOLERANCE_MM)
    return np.where(np.isfinite(distances), teeth.take(nearest, mode="clip"), 0)


def _remesh_gum(gum: Mesh, crowns: Mapping[int, ClosedCrown], progress: Progress) -> Mesh:
    cloud = PointCloud.from_mesh(gum, _VOXEL_MM / 1.5).downsample(_VOXEL_MM / 1.5)
    gum_lines = np.vstack([crown.gum_line for crown in crowns.values()])
    distances = KDTree(gum_lines[::16]).query(cloud.points)[0]
    if (cloud.areas * cloud.normals[:, 2])[distances < 3].sum() < 0:
        cloud = PointCloud(cloud.points, -cloud.normals, cloud.areas)
    cloud = cloud.select_points(distances < _MAX_EXTENT_MM)
    progress(0.2, "Building the gum")
    surface = extract_isosurface(*reconstruct_field(cloud, _VOXEL_MM, 3.0), _VOXEL_MM)
    # Keep what lies on the gum or spans a socket.
    to_gum = KDTree(cloud.points, balanced_tree=False).query(surface.points, distance_upper_bound=_OVERHANG_MM)[0]
    is_kept = np.isfinite(to_gum) | (_measure_socket_distances(surface.points, crowns.values()) < 1.5)
    surface = surface.select_faces(is_kept[surface.faces].all(1))
    return extract_manifold_surface(surface)


def _measure_socket_distances(points: Array, crowns: Iterable[ClosedCrown]) -> Array:
    """Measure the distance of `points` from the nearest centre of a gum line, in units of that line's mean radius."""
    distances = np.full(len(points), np.inf)
    for crown in crowns:
        centre = crown.gum_line.mean(0)
        radius = np.linalg.norm(crown.gum_line - centre, axis=1).mean()
        distances = np.minimum(distances, np.linalg.norm(points - centre, axis=1) / radius)
    return distances


def _relax_mesh(mesh: Mesh, healing: Array) -> Mesh:
    """Even out the triangles tangentially, and smooth the surface where `healing` (vertices,) is near 1."""
    averaging = sparse.diags_array(1 / mesh.adjacency.sum(1)) @ mesh.adjacency
    starts, ends = mesh.boundary.T
    points = mesh.points
    for _ in range(4):
        steps = averaging @ points - points
        steps[starts] = (points[ends] - points[starts]) / 2  # a boundary vertex follows its two boundary neighbours
        steps[ends] += (points[starts] - points[ends]) / 2
        points = points + 0.7 * (steps - 0.9 * np.vecdot(steps, mesh.vertex_normals)[:, None] * mesh.vertex_normals)
    for _ in range(_HEALING_ITERATIONS if healing.any() else 0):
        points = points + 0.9 * healing[:, None] * (averaging @ points - points)
    relaxed = Mesh(points, mesh.faces)
    is_collapsed = np.vecdot(relaxed.area_vectors, mesh.area_vectors) < 0.01 * mesh.areas
    return relaxed.select_faces(~(is_collapsed & np.isin(mesh.faces, starts).all(1)))  # straightening flattens ears


def _compute_weights(mesh: Mesh, crowns: Mapping[int, ClosedCrown], is_still: Array) -> Array:
    """Solve for harmonic weights: 1 where the gum meets a crown, and 0 at the other crowns and where `is_still`."""
    distances = np.full((len(mesh.points), len(crowns)), 3.0)
    for column, crown in zip(distances.T, crowns.values(), strict=True):
        solid = crown.mesh
        near = np.flatnonzero(np.linalg.norm(mesh.points - crown.gum_line.mean(0), axis=1) < 9)
        gaps, nearest = KDTree(solid.points[::3]).query(mesh.points[near])
        sides = np.vecdot(mesh.points[near] - solid.points[::3][nearest], solid.vertex_normals[::3][nearest])
        column[near] = np.copysign(gaps, sides).clip(max=3)
    ordered = np.sort(np.c_[distances, np.full(len(distances), 3.0)], axis=1)
    # Gum that is close to two teeth is free, so that it can shear between them.
    is_attached = (ordered[:, 0] < _ATTACHED_MM) & (ordered[:, 1] - ordered[:, 0] > 1.0)
    weights = ((distances == ordered[:, :1]) & is_attached[:, None]).astype(float)
    is_free = ~is_attached & ~is_still
    laplacian = (sparse.diags_array(mesh.adjacency.sum(1) + 1e-6) - mesh.adjacency).tocsr()[is_free]
    weights[is_free] = splu(laplacian[:, is_free].tocsc()).solve(-(laplacian @ weights))
    total = weights.sum(1, keepdims=True).clip(0, 1)
    return (weights * total * (3 - 2 * total)).astype(np.float32)  # smoothstep of the total: no crease at either end
