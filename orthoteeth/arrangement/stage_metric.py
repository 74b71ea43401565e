"""Measures tooth movements in units of the per-stage limits."""

from dataclasses import dataclass

import numpy as np

from orthoteeth.anatomy.crown import Crown, Crowns
from orthoteeth.anatomy.jaw_frame import get_occlusal_sign
from orthoteeth.anatomy.numbering import ROWS, get_jaw, get_tooth_position, select_row
from orthoteeth.anatomy.occlusal_plane import fit_occlusal_frame
from orthoteeth.arrangement.plan import StageLimits
from orthoteeth.geometry.rigid import Array, invert_pose, rotate_about_pivot, to_rotation_vector, transform_points

_LIMIT_FRACTION = 0.93  # of each limit, which leaves room for other ways of measuring a step
# By tooth position: the distances from the crown's centre to the apices, and from the long axis to them, with a margin.
_APEX_DEPTHS_MM = (20.5, 20.5, 24.0, 20.0, 20.0, 18.5, 18.0, 16.5)
_APEX_RADII_MM = (2.5, 2.5, 3.0, 3.5, 3.5, 6.0, 6.0, 5.0)


@dataclass(frozen=True)
class StepMetric:
    """Arrays have one entry per tooth. A step is (teeth, 6): a rotation vector about the crown's centre, and a shift.

    Attributes:
        reference_points: (teeth, 2, 3) centres of the crown and of its scanned part.
        apices: (teeth, 4, 3) points that enclose the apices of a root of the usual size.
        axes: (teeth, 3) long axes.
        vertical_axes: (teeth, 3) directions from each tooth's jaw toward the other jaw.
    """

    reference_points: Array
    apices: Array
    axes: Array
    vertical_axes: Array
    limits: StageLimits

    @classmethod
    def from_crowns(cls, crowns: Crowns, limits: StageLimits) -> "StepMetric":
        normals = {jaw: fit_occlusal_frame(crowns, jaw)[:3, 2] for jaw in ROWS if select_row(crowns, jaw)}
        return cls(
            np.array([(crown.centre, crown.closed.points[crown.seen].mean(0)) for crown in crowns.values()]),
            np.array([estimate_apices(crown) for crown in crowns.values()]),
            np.array([crown.occlusal for crown in crowns.values()]),
            np.array([normals[get_jaw(fdi)] * get_occlusal_sign(fdi) for fdi in crowns]),
            limits,
        )

    @property
    def apex_limit_mm(self) -> float:
        return self.limits.apex_mm or self.limits.horizontal_mm

    def get_centres(self, poses: Array) -> Array:
        return transform_points(poses, self.reference_points)[:, 0]

    def compute_step(self, poses: Array, targets: Array) -> Array:
        translations = self.get_centres(targets) - self.get_centres(poses)
        return np.c_[to_rotation_vector(targets @ invert_pose(poses)), translations]

    def apply_step(self, poses: Array, step: Array) -> Array:
        return rotate_about_pivot(self.get_centres(poses), step[:, :3], step[:, 3:]) @ poses

    def count_stages(self, poses: Array, step: Array) -> Array:
        """Return the stages that each tooth needs for `step`, for the worse of two definitions of vertical."""
        limits = self.limits
        points = transform_points(poses, np.concatenate([self.reference_points, self.apices], axis=1))
        translations = step[:, None, 3:] + np.cross(step[:, None, :3], points - points[:, :1])
        distances = np.linalg.norm(translations, axis=2, keepdims=True)
        verticals = np.stack([self.vertical_axes, (poses[:, :3, :3] @ self.axes[..., None])[..., 0]], axis=2)
        vertical = np.abs(translations[:, :2] @ verticals)
        horizontal = np.sqrt((distances[:, :2] ** 2 - vertical**2).clip(0))
        counts = (
            vertical.max((1, 2)) / limits.vertical_mm,
            horizontal.max((1, 2)) / limits.horizontal_mm,
            distances[:, 2:].max((1, 2)) / self.apex_limit_mm,
            np.degrees(np.linalg.norm(step[:, :3], axis=1)) / limits.rotation_deg,
        )
        return np.max(counts, axis=0) / _LIMIT_FRACTION

    def project_vertical(self, translations: Array) -> Array:
        return self.vertical_axes * (translations * self.vertical_axes).sum(1, keepdims=True)

    def clamp_step(self, poses: Array, step: Array) -> Array:
        """Shorten each tooth's step to the limits. Its vertical part is clamped first, so as not to delay the rest."""
        vertical = np.c_[0 * self.vertical_axes, self.project_vertical(step[:, 3:])]
        parts = (vertical, step - vertical)
        step = np.sum([part / self.count_stages(poses, part).clip(1)[:, None] for part in parts], axis=0)
        return step / self.count_stages(poses, step).clip(1)[:, None]

    def build_matrices(self, poses: Array) -> Array:
        """Return the (teeth, 6, 6) quadratic forms that give a step's squared size in units of the limits."""
        limits, vertical = self.limits, self.vertical_axes[:, :, None] * self.vertical_axes[:, None]
        matrices = np.zeros((len(vertical), 6, 6))
        matrices[:, :3, :3] = np.eye(3) / np.radians(limits.rotation_deg) ** 2
        matrices[:, 3:, 3:] = vertical / limits.vertical_mm**2 + (np.eye(3) - vertical) / limits.horizontal_mm**2
        arms = transform_points(poses, self.apices).mean(1) - self.get_centres(poses)
        jacobians = np.concatenate([np.cross(np.eye(3), arms[:, None]), np.broadcast_to(np.eye(3), vertical.shape)], 1)
        return matrices + jacobians @ jacobians.swapaxes(1, 2) / self.apex_limit_mm**2


def estimate_apices(crown: Crown) -> Array:
    """Return (4, 3) points around the long axis, at the depth of the apices of a root of the usual size."""
    index = get_tooth_position(crown.fdi) - 1
    offsets = np.array([crown.mesial, crown.buccal, -crown.mesial, -crown.buccal])
    return crown.centre - _APEX_DEPTHS_MM[index] * crown.occlusal + _APEX_RADII_MM[index] * offsets
