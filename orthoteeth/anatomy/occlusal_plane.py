"""A jaw's occlusal plane, and the smooth arch line in that plane."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.jaw_frame import get_occlusal_sign, get_typical_centre
from orthoteeth.anatomy.numbering import Jaw, get_tooth_position, select_row
from orthoteeth.geometry.rigid import Array, fit_rigid, invert_pose, normalize_vectors, transform_points

_POLAR_ORIGIN = np.array([0.0, 14.0])  # between the first molars


def fit_occlusal_frame(crowns: Crowns, jaw: Jaw) -> Array:
    """Fit the plane through a jaw's cusp tips: x to the patient's left, y posterior, z superior.

    Third molars and teeth far from the plane are down-weighted.
    """
    teeth = select_row(crowns, jaw)
    tips, typical = (
        np.array([crowns[fdi].landmarks["tip"] for fdi in teeth]),
        np.array([*map(get_typical_centre, teeth)]),
    )
    weights = base_weights = np.array([0.01 if get_tooth_position(fdi) == 8 else 1.0 for fdi in teeth])
    # Collinear teeth leave the roll undetermined, so add two points along the crowns' mean axis.
    up = normalize_vectors(np.sum([crowns[fdi].occlusal * get_occlusal_sign(fdi) for fdi in teeth], axis=0))
    ends = np.array([[1.0], [-1.0]])
    for _ in range(5):
        source = np.vstack([typical, np.average(typical, 0, weights) + ends * [0, 0, 1]])
        frame = fit_rigid(source, np.vstack([tips, np.average(tips, 0, weights) + ends * up]), np.r_[weights, 1, 1])
        weights = base_weights / (1 + (transform_points(invert_pose(frame), tips)[:, 2] / 2.0) ** 4)
    return frame


@dataclass(frozen=True)
class ProjectedArch:
    """Crowns in one jaw's occlusal frame. `teeth` lists those of that jaw."""

    crowns: Crowns
    teeth: list[int]

    @classmethod
    def from_crowns(cls, crowns: Crowns, jaw: Jaw, *, opposing: bool = False) -> "ProjectedArch":
        """Transform the `crowns` of `jaw`, and with `opposing` the others too, into the occlusal frame of `jaw`."""
        to_plane, teeth = invert_pose(fit_occlusal_frame(crowns, jaw)), select_row(crowns, jaw)
        return cls({fdi: crowns[fdi].moved(to_plane) for fdi in (crowns if opposing else teeth)}, teeth)

    def get_contacts(self, fdi: int) -> Array:
        """Return a tooth's two contact points in the plane, ordered from the patient's right to the left."""
        landmarks = self.crowns[fdi].landmarks
        both = np.array([landmarks["distal_contact"][:2], landmarks["mesial_contact"][:2]])
        return both if fdi // 10 in (1, 4) else both[::-1]

    def get_facing_contacts(self, teeth: Sequence[int]) -> tuple[Array, Array]:
        """Return the (pairs, 2) contact points to the right and to the left of each gap between consecutive `teeth`."""
        contacts = np.array([self.get_contacts(fdi) for fdi in teeth])
        return contacts[:-1, 1], contacts[1:, 0]

    def project_to_line(self, points: Array) -> Array:
        """Project `points` radially onto the arch line."""
        return self._evaluate_line(_compute_bearings(points))

    def compute_tangent(self, points: Array) -> Array:
        """Return the arch line's unit tangents near the (..., 2) `points`, from the patient's right to the left."""
        before, after = self._evaluate_line(np.add.outer([-0.01, 0.01], _compute_bearings(points)))
        return normalize_vectors(after - before)

    def _evaluate_line(self, bearings: Array) -> Array:
        directions = np.stack([np.sin(bearings), -np.cos(bearings)], axis=-1)
        return _POLAR_ORIGIN + np.polyval(self._radius, bearings)[..., None] * directions

    @cached_property
    def _radius(self) -> Array:
        """The polynomial of radius by bearing, fitted robustly to the contact points to ignore a blocked-out tooth."""
        teeth = [fdi for fdi in self.teeth if get_tooth_position(fdi) < 7]
        points = np.vstack([self.get_contacts(fdi) for fdi in (teeth if len(teeth) > 2 else self.teeth)])
        bearings, radii = _compute_bearings(points), np.linalg.norm(points - _POLAR_ORIGIN, axis=1)
        weights, powers = np.ones(len(points)), np.vander(bearings, 5 if len(teeth) >= 8 else 3)
        for _ in range(5):
            fit = np.linalg.lstsq(powers * weights[:, None], radii * weights, rcond=None)[0]
            weights = 1 / np.hypot(1, powers @ fit - radii)
        return fit


def _compute_bearings(points: Array) -> Array:
    return np.arctan2(points[..., 0] - _POLAR_ORIGIN[0], _POLAR_ORIGIN[1] - points[..., 1])
