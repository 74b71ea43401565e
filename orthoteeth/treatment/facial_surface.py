"""The facial surface of a scanned crown, on which attachments are bonded."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.crown import Crown
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, normalize_vectors, transform_points

_THICKNESS_MM = 1.0
_EMBEDDING_MM = 0.5  # below the lowest enamel under the attachment, so that a union has no gap
_DRAFT_MM = 0.15  # by which the top is inset, so that the bonding template lifts off
_BEVEL_MM = 1.2
_SAMPLE_SPACING_MM = 0.15
_UNIT_GRID = np.array(list(product((-0.5, 0, 0.5), repeat=2)))
_BONDED_HEIGHT_MM, _BONDED_AREA_MM2 = 0.45, 2.5  # a bump above both is an attachment or a bracket


class FacialSurface:
    """A crown's scanned facial surface, as a height field over (mesial, occlusal) offsets from its middle."""

    def __init__(self, mesh: Mesh, crown: Crown) -> None:
        self.fdi, self._crown = crown.fdi, crown
        # The axes are left-handed in two quadrants.
        self._to_input = make_pose(np.c_[crown.mesial, crown.occlusal, crown.buccal], crown.landmarks["facial"])
        points, normals = mesh.sample_points(int(mesh.areas.sum() / _SAMPLE_SPACING_MM**2))
        points = transform_points(invert_pose(self._to_input), points)
        self._points = points[(normals @ crown.buccal > 0.3) & (points[:, 2] > -3)]
        self._tree = KDTree(self._points[:, :2])

    def has_attachment(self) -> bool:
        """Check whether the scan shows an attachment or a bracket: a bump above the fitted crown model."""
        points = self._points[::3]
        closest = SurfaceIndex(self._crown.closed).find_closest(transform_points(self._to_input, points))
        is_facial = (closest.normals @ self._crown.buccal > 0.6) & (points[:, 2] > -2)
        design, heights = np.c_[points[:, :2], np.ones(len(points))][is_facial], closest.signed_distances[is_facial]
        residuals = np.zeros(len(heights))
        for _ in range(6):  # A plane that ignores the bump absorbs the model's misfit.
            weights = 1 / (1 + (residuals.clip(0) / 0.2) ** 2)
            residuals = heights - design @ np.linalg.lstsq(design * weights[:, None], heights * weights, rcond=None)[0]
        return bool((residuals > _BONDED_HEIGHT_MM).sum() * 3 * _SAMPLE_SPACING_MM**2 > _BONDED_AREA_MM2)

    def covers_rectangle(self, offset: Array, size: Array) -> bool:
        return bool(self._tree.query(offset + _UNIT_GRID * size)[0].max() < 2 * _SAMPLE_SPACING_MM)

    def compute_corners(self, offset: Array, size: Array, is_bevelled: bool) -> Array:
        """Return the (12, 3) corners of the attachment: of its base, its waist at the enamel and its top."""
        enamel = self._points[self._tree.query(offset + _UNIT_GRID * size)[1]]
        centre = enamel[len(enamel) // 2]
        slopes = np.linalg.lstsq(np.c_[enamel[:, :2], np.ones(len(enamel))], enamel[:, 2], rcond=None)[0][:2]
        normal = normalize_vectors(np.r_[-slopes, 1])
        across = normalize_vectors(np.cross([0, 1, 0], normal))
        to_surface = make_pose(np.c_[across, np.cross(normal, across), normal], np.r_[offset, centre[2]])
        depth = ((centre - enamel) @ normal).max() + _EMBEDDING_MM
        signs = np.array(list(product((-0.5, 0.5), repeat=2)))
        top = signs * (size - 2 * _DRAFT_MM)
        if is_bevelled:
            top[signs[:, 1] < 0, 1] += _BEVEL_MM
        rings = ((signs * size, -depth), (signs * size, 0), (top, _THICKNESS_MM))
        corners = np.vstack([np.c_[ring, np.full(4, height)] for ring, height in rings])
        return transform_points(self._to_input @ to_surface, corners)
