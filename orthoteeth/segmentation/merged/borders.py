"""Estimates the borders between teeth, which a merged label lacks, from shape models fitted to its outer surface."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.numbering import get_mesial_sign, get_tooth_type
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, invert_pose, rotate_about_pivot, transform_points
from orthoteeth.segmentation.merged.profiles import ProfileCatalogue, ToothProfile
from orthoteeth.segmentation.merged.splitting import SURFACE_DEPTH_MM, VoxelSolid

_POINT_COUNT = 500
_TOLERANCES_MM = ((2.0, 1.2, 0.8, 0.5), (0.5, 0.35, 0.3))  # for each iteration of each round
_MAX_SHIFTS_MM = (3.0, 2.0)  # of a border, in each round
_WEB_MM = 0.3  # A voxel near a border that lies this far outside both teeth belongs to neither.


class _BorderShapeFit:
    """The pose and shape code of one tooth's shape model. `to_model` maps from LPS, and mirrors quadrants 2 and 4."""

    def __init__(self, fdi: int, profile: ToothProfile, catalogue: ProfileCatalogue) -> None:
        self.model = catalogue.models[get_tooth_type(fdi)]
        axis_signs = np.diag([-get_mesial_sign(fdi), -1, 1, 1])
        self.to_model = catalogue.profiles[get_tooth_type(fdi)].frame @ axis_signs @ invert_pose(profile.frame)
        self.code = np.zeros(self.model.modes.shape[2])

    def compute_signed_distances(self, points: Array) -> Array:
        """Return the approximate distances from the fitted surface, positive outside."""
        mesh, local, nearest, heights = self._match_points(points)
        return np.sign(heights) * np.maximum(abs(heights), np.linalg.norm(local - mesh.points[nearest], axis=1) - 0.5)

    def update_fit(self, surface_points: Array, tolerance: float) -> None:
        """Take one robust Gauss-Newton step in the pose and the shape code."""
        mesh, local, nearest, heights = self._match_points(surface_points)
        normals, residuals = mesh.vertex_normals[nearest], heights + SURFACE_DEPTH_MM
        normal_modes = np.einsum("nx,nxm->nm", normals, self.model.modes[nearest])
        jacobian = np.c_[np.cross(local - mesh.centre, normals), normals, -normal_modes]
        weights = 0.15 / (tolerance * (1 + (residuals / tolerance) ** 2)) ** 2
        damping = np.diag(np.r_[[10.0] * 3, [0.1] * 3, np.ones(len(self.code))])
        gradient = jacobian.T @ (weights * residuals) + np.r_[np.zeros(6), self.code]
        step = -np.linalg.solve((jacobian.T * weights) @ jacobian + damping, gradient)
        self.to_model = rotate_about_pivot(mesh.centre, step[:3], step[3:6]) @ self.to_model
        self.code = self.code + step[6:]

    def _match_points(self, points: Array) -> tuple[Mesh, Array, Array, Array]:
        """Return the fitted mesh, the points in its frame, their nearest vertices, and their heights above those."""
        mesh, local = self.model.build_mesh(self.code), transform_points(self.to_model, points)
        nearest = KDTree(mesh.points, balanced_tree=False).query(local)[1]
        return mesh, local, nearest, np.einsum("nx,nx->n", local - mesh.points[nearest], mesh.vertex_normals[nearest])


def refine_borders(
    solid: VoxelSolid, labels: Array, profiles: Mapping[int, ToothProfile], catalogue: ProfileCatalogue
) -> Array:
    """Relabel the voxels near the borders. `labels` has each voxel's FDI number, or 0, and is modified in place."""
    fits = {fdi: _BorderShapeFit(fdi, profile, catalogue) for fdi, profile in profiles.items()}
    for tolerances, max_shift in zip(_TOLERANCES_MM, _MAX_SHIFTS_MM, strict=True):
        borders = solid.find_borders(labels)
        tooth_voxels = {fdi: np.flatnonzero(labels == fdi) for fdi in fits}
        for fdi in {fdi for pair in borders for fdi in pair}:
            points = solid.points[tooth_voxels[fdi][solid.is_outer[tooth_voxels[fdi]]]]
            for tolerance in tolerances:
                fits[fdi].update_fit(points[:: len(points) // _POINT_COUNT + 1], tolerance)
        is_web = np.zeros(len(labels), bool)
        for pair, links in borders.items():
            voxels = np.concatenate([tooth_voxels[fdi] for fdi in pair])
            border = solid.points[links[::4, 0]]
            limit = min(max_shift, 2 * solid.depth[links].max())  # A small contact is already an accurate border.
            voxels = voxels[(np.abs(solid.points[voxels] - border.mean(0)) < np.ptp(border, axis=0) + limit).all(1)]
            voxels = voxels[np.isfinite(KDTree(border).query(solid.points[voxels], distance_upper_bound=limit)[0])]
            distances = np.array([fits[fdi].compute_signed_distances(solid.points[voxels]) for fdi in pair])
            labels[voxels] = np.array(pair)[distances.argmin(0)]
            is_web[voxels] = (distances.min(0) > _WEB_MM) & (distances.max(0) < 2)
    return np.where(is_web, 0, labels)
