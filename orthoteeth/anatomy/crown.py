"""A fitted crown: anatomical frame, landmarks and closed surface."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orthoteeth.anatomy.numbering import get_mesial_sign
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, transform_points

# Every crown has every landmark. Where a tooth lacks the feature, the nearest equivalent is used.
LANDMARKS = (
    "mesial_contact",
    "distal_contact",
    "mesial_ridge",  # marginal ridge, or an incisor's corner
    "distal_ridge",
    "tip",  # middle of the incisal edge, canine tip, premolar's buccal cusp or molar's mesiobuccal cusp
    "lingual_cusp",  # mesiolingual on molars; the cingulum on front teeth
    "buccal_groove",  # molars; the tip elsewhere
    "fossa",  # middle of the biting surface; the tip on front teeth
    "facial",  # middle of the facial surface
    "lingual",  # middle of the lingual surface
)
OVERBITE_BIAS_MM = 0.3  # by which the two jaws' incisal edges together extend beyond their landmarks
CONTACT_GAP_MM = 0.13  # mean distance between the contact landmarks of teeth whose surfaces touch


@dataclass(frozen=True)
class Crown:
    """A crown model fitted to one tooth, in the coordinates of the input.

    Attributes:
        fdi: FDI number.
        frame: 4 x 4 pose. Its columns are the direction along the arch (mesial in quadrants 1 and 3 and distal in 2
            and 4, so that it is right-handed), the buccal direction, the occlusal direction, and the crown's centre.
        closed: Watertight mesh, whose vertices correspond between all crowns of one tooth type.
        seen: Mask of the vertices of `closed` that lie on the input's surface.
        landmarks: A point for each name in `LANDMARKS`.
        rooted: Whether the input includes the root.
        misfit: Fit residual outside the bracket area, plus the shape prior's cost.
    """

    fdi: int
    frame: Array
    closed: Mesh
    seen: Array
    landmarks: Mapping[str, Array]
    rooted: bool = False
    misfit: float = 0.0

    @property
    def centre(self) -> Array:
        return self.frame[:3, 3]

    @property
    def mesial(self) -> Array:
        return self.frame[:3, 0] * get_mesial_sign(self.fdi)

    @property
    def buccal(self) -> Array:
        return self.frame[:3, 1]

    @property
    def occlusal(self) -> Array:
        return self.frame[:3, 2]

    @property
    def width(self) -> float:
        """Distance between the contact points, in mm."""
        return float(np.linalg.norm(self.landmarks["mesial_contact"] - self.landmarks["distal_contact"]))

    @cached_property
    def erupted(self) -> bool:
        """Whether the input reaches down to the contact points, so that it shows the tooth's width."""
        heights = self.closed.points[self.seen] @ self.occlusal
        contacts = (self.landmarks["mesial_contact"] + self.landmarks["distal_contact"]) / 2
        return bool(heights.size and np.quantile(heights, 0.05) < contacts @ self.occlusal)

    def moved(self, matrix: Array) -> "Crown":
        points = transform_points(matrix, np.array(list(self.landmarks.values())))
        landmarks = dict(zip(self.landmarks, points, strict=True))
        return replace(self, frame=matrix @ self.frame, closed=self.closed.moved(matrix), landmarks=landmarks)


Crowns = Mapping[int, Crown]
