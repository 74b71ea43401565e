"""Annotated panoramics at the standard scale, as the trainer keeps them in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from orthoteeth.anatomy.numbering import PERMANENT
from orthoteeth.geometry.rigid import Array
from orthoteeth.segmentation.panoramics.network import DETAIL_ZOOM
from orthoteeth.segmentation.panoramics.preprocessing import compute_network_scale, normalize_intensity, resize_image

CROP_SHAPE = (192, 480)  # of one training sample, in network pixels
UNNUMBERED = "tooth"  # label of a tooth whose number is ambiguous


class LabelledPolygon(NamedTuple):
    label: int | str  # an FDI number, UNNUMBERED, or one of PROSTHESES
    points: Array  # (n, 2): x and y, with the first pixel's centre at (0, 0)


@dataclass(frozen=True)
class AnnotatedImage:
    """A grey image (rows, columns) with its polygons.

    Attributes:
        has_prosthesis_labels: Whether the data set outlines implants and bridges. If not, the image may show some.
    """

    image: Array
    polygons: Sequence[LabelledPolygon] = ()
    has_prosthesis_labels: bool = True

    @property
    def outlines(self) -> dict[int, Array]:
        """The numbered teeth."""
        return {int(label): points for label, points in self.polygons if label in PERMANENT}

    def to_standard_scale(self) -> Self:
        """Return an 8-bit copy in which the teeth have their typical size at the detail branch's resolution."""
        old_size = np.array(self.image.shape[::-1])
        size = np.rint(old_size * compute_network_scale(self.outlines.items()) * DETAIL_ZOOM).astype(int)
        image = quantize_image(resize_image(normalize_intensity(self.image), (size[0], size[1])))
        polygons = [LabelledPolygon(label, (points + 0.5) * size / old_size - 0.5) for label, points in self.polygons]
        return type(self)(image, polygons, self.has_prosthesis_labels)


def quantize_image(image: Array) -> Array:
    """Convert intensities from 0 to 1 to 8 bits."""
    return np.rint(image.clip(0, 1) * 255).astype(np.uint8)
