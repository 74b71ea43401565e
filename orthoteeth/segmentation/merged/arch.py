"""Fits a dental arch to teeth that have no numbers yet."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from orthoteeth.anatomy.jaw_frame import get_typical_centre
from orthoteeth.anatomy.numbering import ROWS
from orthoteeth.geometry import rigid
from orthoteeth.geometry.rigid import Array, normalize_vectors, transform_points

_WIDTH_SCALES = (0.88, 1.0, 1.12)
_START_COUNT = 18


@dataclass(frozen=True)
class ArchCurve:
    """A polyline that runs anticlockwise in the occlusal view."""

    points: Array
    arc_lengths: Array  # from the midline, in mm
    occlusal: Array

    @classmethod
    def fit_to_centres(cls, centres: Array, occlusal: Array) -> "ArchCurve":
        """Position and widen the typical arch to pass near the (n, 3) crown centres."""
        typical = np.mean([[get_typical_centre(fdi) for fdi in row] for row in ROWS.values()], 0)
        curve = CubicSpline(np.arange(16), typical, bc_type="natural")(np.linspace(-0.7, 15.7, 400))
        lateral = normalize_vectors(np.cross(occlusal, np.eye(3)[np.abs(occlusal).argmin()]))
        plane = rigid.make_pose(np.c_[lateral, np.cross(occlusal, lateral), occlusal], centres.mean(0))
        projected = transform_points(rigid.invert_pose(plane), centres) * [1, 1, 0]
        fits = [(*_register_to_curve(curve * [scale, 1, 1], projected), scale) for scale in _WIDTH_SCALES]
        _, transform, scale = min(fits, key=lambda fit: fit[0] + (fit[2] - 1) ** 2 * 20)
        points = transform_points(plane @ rigid.invert_pose(transform), curve * [scale, 1, 1])
        lengths = np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]
        return cls(points, lengths - lengths[-1] / 2, occlusal)

    def project_point(self, point: Array) -> tuple[float, Array]:
        """Return the arc length and the unit tangent at the curve's nearest point."""
        index = int(np.linalg.norm(self.points - point, axis=1).argmin().clip(1, len(self.points) - 2))
        tangent = normalize_vectors(self.points[index + 1] - self.points[index - 1])
        return float(self.arc_lengths[index] + (point - self.points[index]) @ tangent), tangent


def _register_to_curve(curve: Array, points: Array) -> tuple[float, Array]:
    """Register points in the xy plane to a curve by multi-start ICP. Return the lowest cost and its transform."""
    tree, poles = KDTree(curve), np.array([[0, 0, 30.0], [0, 0, -30.0]])  # The poles keep the plane from flipping.
    angles = np.arange(_START_COUNT) * 2 * np.pi / _START_COUNT
    transforms = rigid.make_pose(rigid.to_rotation_matrix(np.outer(angles, [0, 0, 1])), (0, 3, 0))
    for _ in range(25):
        distances, nearest = tree.query(transform_points(transforms, points))
        targets = np.concatenate([curve[nearest], curve[nearest].mean(1, keepdims=True) + poles], 1)
        transforms = rigid.fit_rigid(np.broadcast_to(np.r_[points, poles], targets.shape), targets)
    costs = np.log1p((distances / 2) ** 2).sum(1)
    return float(costs.min()), transforms[costs.argmin()]
