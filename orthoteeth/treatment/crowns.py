"""Crowns as watertight solids: the scanned surface, the crown model where nothing was scanned, and a stub of root."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.crown import Crown
from orthoteeth.geometry.cloud import PointCloud, group_by_voxel, merge_clouds
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.poisson import reconstruct_field
from orthoteeth.geometry.rigid import Array, invert_pose, normalize_vectors, transform_points
from orthoteeth.inpainting.surfaces import extract_isosurface
from orthoteeth.treatment.contacts import ImplicitCrown, subtract_overlaps

_STUB_MM = 2.5
_TRANSITION_MM = 0.8  # between the scanned surface and the model's, which the reconstruction spans
_EXPOSED_MM = 0.35
_RIM_SPACING_MM = 0.25
_RIM_WIDTH_MM = 0.8
_FLAP_HEIGHT_MM = 0.6
_FLAP_WIDTH_MM = 1.0


@dataclass(frozen=True)
class ClosedCrown:
    """A crown as one solid without self-intersections.

    Attributes:
        mesh: The solid.
        exposed: For each vertex, whether it lies on the scanned surface.
        clear: For each vertex, whether it is exposed and far enough from `rim` that no gum may cover it.
        rim: Points (n, 3) on the edge of the scanned surface.
        gum_line: The same points, lowered where they are higher than a papilla reaches.
        frame: The crown's 4 x 4 anatomical frame.
    """

    mesh: Mesh
    exposed: Array
    clear: Array
    rim: Array
    gum_line: Array
    frame: Array

    def moved(self, matrix: Array) -> "ClosedCrown":
        rim, gum_line = transform_points(matrix, self.rim), transform_points(matrix, self.gum_line)
        return ClosedCrown(self.mesh.moved(matrix), self.exposed, self.clear, rim, gum_line, matrix @ self.frame)


def close_crown(crown: ImplicitCrown, neighbours: Iterable[tuple[ImplicitCrown, Array]]) -> ClosedCrown:
    """Mesh `crown`, with its hidden surfaces kept out of `neighbours`, which are as in `subtract_overlaps`."""
    mesh = extract_isosurface(subtract_overlaps(crown, neighbours), crown.origin, crown.voxel)
    exposed = np.isfinite(crown.scan_tree.query(mesh.points, distance_upper_bound=_EXPOSED_MM)[0])
    gum_line = np.minimum(crown.rim, [np.inf, np.inf, crown.papilla_height])
    clear = exposed & np.isinf(KDTree(crown.rim).query(mesh.points, distance_upper_bound=_RIM_WIDTH_MM)[0])
    return ClosedCrown(mesh, exposed, clear, crown.rim, gum_line, np.eye(4)).moved(crown.frame)


def reconstruct_crown(surface: Mesh, crown: Crown, voxel: float) -> ImplicitCrown:
    """Complete the open `surface` of a crown with the fitted model `crown`, on a grid of `voxel` mm."""
    crown_frame = crown.frame
    surface = surface.moved(invert_pose(crown_frame))
    crown = crown.moved(invert_pose(crown_frame))
    boundary = surface.points[surface.boundary]
    edge = np.linspace(boundary[:, 0], boundary[:, 1], 4, endpoint=False).reshape(-1, 3)
    edge = edge[np.unique(group_by_voxel(edge, _RIM_SPACING_MM), return_index=True)[1]]
    model = PointCloud.from_mesh(crown.closed, voxel)
    is_base = (model.normals[:, 2] < -0.75) & (model.points[:, 2] < 0)
    scan = _remove_flaps(PointCloud.from_mesh(surface, voxel / 1.5).downsample(voxel / 2), model, edge)
    coarse = scan.downsample(_EXPOSED_MM)
    sides = _select_hidden_sides(model.select_points(~is_base).downsample(voxel), coarse)
    stub = _build_stub(model.select_points(is_base), coarse, voxel)
    hidden = merge_clouds([sides, stub])
    # The model is too wide for a ground or partly erupted tooth, and would reach into its neighbours.
    hidden.points[:, 0] = hidden.points[:, 0].clip(scan.points[:, 0].min() - 0.1, scan.points[:, 0].max() + 0.1)
    field, origin = reconstruct_field(merge_clouds([scan, hidden]), voxel, 1.0)
    contact_height = min(crown.landmarks[name][2] for name in ("mesial_contact", "distal_contact"))
    return ImplicitCrown(field, origin, voxel, scan, edge, contact_height - 1, crown_frame)


def _remove_flaps(scan: PointCloud, model: PointCloud, edge: Array) -> PointCloud:
    """Drop the points near the scan's `edge` that stand off the model and face another way than it does."""
    near_edge = np.flatnonzero(np.isfinite(KDTree(edge).query(scan.points, distance_upper_bound=_FLAP_WIDTH_MM)[0]))
    nearest = KDTree(model.points).query(scan.points[near_edge])[1]
    heights = np.vecdot(scan.points[near_edge] - model.points[nearest], model.normals[nearest])
    alignment = np.vecdot(scan.normals[near_edge], model.normals[nearest])
    is_kept = np.ones(len(scan.points), bool)
    is_kept[near_edge] = (heights < _FLAP_HEIGHT_MM) | (alignment > 0.5)
    return scan.select_points(is_kept)


def _select_hidden_sides(model: PointCloud, scan: PointCloud) -> PointCloud:
    """Return the points of `model` that `scan` does not cover."""
    distances, nearest = KDTree(scan.points).query(model.points)
    heights = np.vecdot(model.points - scan.points[nearest], model.normals)
    is_covered = (distances**2 - heights**2 < _TRANSITION_MM**2) & (np.vecdot(scan.normals[nearest], model.normals) > 0)
    return model.select_points(~is_covered & (distances > _TRANSITION_MM / 2))


def _build_stub(base: PointCloud, scan: PointCloud, spacing: float) -> PointCloud:
    """Sample a half ellipsoid that hangs from the model's `base` and ends below `scan`, in the crown's frame."""
    floor = min(base.centre[2], np.quantile(scan.points[:, 2], 0.01)) - _STUB_MM
    radii = np.r_[np.ptp(base.points[:, :2], axis=0) / 2, base.centre[2] - floor]
    count = int(2 * np.pi * radii.max() ** 2 / spacing**2)
    polar = np.arccos(-(np.arange(count) + 0.5) / count)
    azimuth = np.arange(count) * np.pi * (3 - np.sqrt(5))  # the golden angle spreads points evenly
    sphere = np.c_[np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    area_vectors = sphere / radii * radii.prod() * 2 * np.pi / count
    stub = PointCloud(
        base.centre + sphere * radii, normalize_vectors(area_vectors), np.linalg.norm(area_vectors, axis=1)
    )
    return stub.select_points(np.isinf(KDTree(scan.points).query(stub.points, distance_upper_bound=_TRANSITION_MM)[0]))
