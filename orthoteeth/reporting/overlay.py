"""Reconstructed teeth drawn over the panoramic X-ray that guided them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.mesh_topology import resample_loop
from orthoteeth.reporting.colours import GIVEN_OUTLINE, PROJECTED_OUTLINE

_WIDTH = 1500  # pixels
_MARGIN = 0.02  # of the teeth's total width: how much of the X-ray around each tooth is shown
_OVERSAMPLING = 2


@dataclass(frozen=True)
class RootOverlay:
    """A panoramic `image` (rows, columns), if there is one, and the numbered `outlines` (n, 2) in its pixels."""

    image: Array | None
    outlines: Mapping[int, Array]

    def draw_silhouettes(self, silhouettes: Mapping[int, Array]) -> Image.Image:
        """Draw the outlines and the teeth's `silhouettes`, which are polygons in the same pixels.

        Only the X-ray within a small margin of an outline is shown, because a patient's name may be burnt in elsewhere.
        """
        points = np.vstack([*self.outlines.values(), *silhouettes.values()])
        margin = _MARGIN * np.ptp(points[:, 0])
        origin = points.min(0) - 1.5 * margin
        extent = np.ptp(points, axis=0) + 3 * margin
        scale = _OVERSAMPLING * _WIDTH / extent.max()
        size = tuple(np.ceil(scale * extent).astype(int).tolist())

        def to_pixels(polygon: Array) -> list[float]:
            return ((np.vstack([polygon, polygon[:2]]) - origin) * scale).ravel().tolist()

        picture = Image.new("RGBA", size, "black")
        if self.image is not None:
            mask = Image.new("L", size)
            draw = ImageDraw.Draw(mask)
            for outline in self.outlines.values():
                draw.polygon(to_pixels(outline), 255)
                for point in resample_loop((outline - origin) * scale, margin * scale / 4):
                    draw.circle(point.tolist(), margin * scale, 255)
            box = (*(origin + 0.5), *(origin + 0.5 + np.divide(size, scale)))
            picture.paste(to_grey_image(self.image).transform(size, Image.Transform.EXTENT, box, 2), mask=mask)
        for polygons, colour in ((self.outlines, GIVEN_OUTLINE), (silhouettes, PROJECTED_OUTLINE)):
            fill = tuple(round(255 * channel) for channel in colour)
            for polygon in polygons.values():
                ImageDraw.Draw(picture).line(to_pixels(polygon), fill, 2 * _OVERSAMPLING, "curve")
        picture = picture.reduce(_OVERSAMPLING)
        picture.info["teeth"] = {fdi: (polygon.mean(0) - origin) / extent for fdi, polygon in silhouettes.items()}
        return picture


def to_grey_image(image: Array) -> Image.Image:
    """Convert an X-ray of any bit depth to 8 bits, with the darkest and brightest 0.5% of its pixels clipped."""
    return Image.fromarray(np.interp(image, np.percentile(image[::4, ::4], [0.5, 99.5]), [0, 255]).astype(np.uint8))
