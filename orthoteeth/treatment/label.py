"""Text in relief on the wall of a printed model's base."""

import numpy as np
from manifold3d import CrossSection, Manifold
from PIL import Image, ImageDraw, ImageFont

from orthoteeth.geometry.contours import trace_image_contours
from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.inpainting.mesh_topology import compute_arc_lengths, interpolate_loop

_RELIEF_MM = 0.6
_MARGIN_MM = 0.5


def emboss_label(text: str, outline: Array, wall_height: float) -> Manifold:
    """Return the letters of `text`, sunk into the front wall above the anticlockwise polygon `outline` (n, 2)."""
    font = ImageFont.load_default(60)
    image = Image.new("L", (int(font.getlength(text)) + 20, 80))
    ImageDraw.Draw(image).text((10, 5), text, 255, font, stroke_width=1.5)
    letters = CrossSection.even_odd(trace_image_contours(np.array(image)[::-1].T - 127.3)).simplify(0.3)
    left, bottom, right, top = letters.bounds()
    scale = (wall_height - 2 * _MARGIN_MM) / (top - bottom)
    letters = letters.translate((-(left + right) / 2, -bottom)).scale((scale, scale))
    front = compute_arc_lengths(outline)[np.argmin(outline[:, 1] + 0.5 * np.abs(outline[:, 0]))]

    def wrap_around_wall(points: Array) -> Array:
        before, wall, after = (interpolate_loop(outline, front + points[:, 0] + step) for step in (-2, 0, 2))
        outward = normalize_vectors(after - before)[:, ::-1] * [1, -1]
        return np.c_[wall + outward * (points[:, 2:] - _RELIEF_MM), points[:, 1] + _MARGIN_MM]

    return Manifold.extrude(letters, 2 * _RELIEF_MM).warp_batch(wrap_around_wall)
