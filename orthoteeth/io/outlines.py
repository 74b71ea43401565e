"""Numbered tooth outlines on a panoramic: (n, 2) polygons in pixels, with x to the right and y down."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from orthoteeth.anatomy.numbering import ROWS, format_tooth_numbers, get_jaw, select_row
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.file_errors import convert_parse_errors, make_file_error
from orthoteeth.io.json_files import read_json
from orthoteeth.io.names import parse_names

_MAX_COORDINATE = 1e5
_STEPS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


def read_outlines(path: Path, numbering: str = "auto") -> dict[int, Array]:
    """Read the polygons of a labelme file. Shapes whose label is not a permanent tooth are ignored.

    Args:
        path: The JSON file.
        numbering: The scheme of the labels: "fdi", "universal", or "auto" to detect it from their positions.

    Returns:
        Polygons (n, 2) in pixels, by FDI number.

    Raises:
        InputError: The file is malformed, numbers no tooth, or has an invalid or repeated outline.
    """
    with convert_parse_errors(path, "is not a labelme file: it needs `shapes`, each with a `label` and x, y `points`."):
        shapes = [
            (str(shape["label"]), np.array(shape["points"], float).reshape(-1, 2))
            for shape in read_json(path)["shapes"]
            if str(shape.get("shape_type")).lower() not in ("point", "points", "line")
        ]
    return number_outlines(shapes, str(path), numbering)


def number_outlines(shapes: Sequence[tuple[str, Array]], source: str, numbering: str = "auto") -> dict[int, Array]:
    """Convert (label, polygon) pairs to polygons by FDI number. `source` names their origin in errors."""
    candidates: dict[str, list[tuple[int, Array]]] = {"fdi": [], "universal": []}
    for name, (label, points) in zip(parse_names([label for label, _ in shapes]), shapes, strict=True):
        is_polygon = len(points) > 2 and (np.abs(points) < _MAX_COORDINATE).all() and np.ptp(points, axis=0).all()
        if (name.number or name.fdi) and not is_polygon:
            problem = f"has an outline {label!r} that is not a polygon of 3 or more points in the image."
            raise make_file_error(source, f"{problem} Redraw it: rectangles, circles and masks cannot be used.")
        for scheme, outlines in candidates.items():
            if isinstance(fdi := name.get_meaning(scheme), int):
                outlines.append((fdi, points))
    if numbering not in candidates:
        numbering = max(candidates, key=lambda scheme: _score_layout(dict(candidates[scheme])))
    counts = Counter(fdi for fdi, _ in candidates[numbering])
    if not counts:
        raise make_file_error(source, "has no polygon with a tooth's number. Label each outline, as in 36.")
    if repeated := format_tooth_numbers(fdi for fdi in counts if counts[fdi] > 1):
        raise make_file_error(source, f"has more than one outline for {repeated} (FDI). Keep one for each tooth.")
    return dict(sorted(candidates[numbering], key=lambda item: item[0]))


def trace_mask_outline(mask: Array) -> Array:
    """Return the outer boundary (n, 2) of the largest island in a (rows, columns) mask. Pixel centres are integers."""
    islands, count = ndimage.label(mask)
    if not count:
        raise InputError("An outline is empty. Paint the tooth, or remove its segment.")
    inside = np.pad(islands == 1 + np.bincount(islands.ravel())[1:].argmax(), 1).T
    # Follow the pixel edges with the island on the right, and record the midpoint of each edge.
    start = (np.argwhere(inside.T)[0][::-1].tolist(), 0)
    pixel, heading = start
    points: list[Array] = []
    while not points or (pixel, heading) != start:
        ahead, outward = pixel + _STEPS[heading], _STEPS[heading - 1]
        points.append(pixel + outward / 2 - 1)
        if not inside[tuple(ahead)]:
            heading = (heading + 1) % 4
        elif inside[tuple(ahead + outward)]:
            pixel, heading = (ahead + outward).tolist(), (heading - 1) % 4
        else:
            pixel = ahead.tolist()
    return np.array(points)


def _score_layout(outlines: dict[int, Array]) -> float:
    """Return the tooth count, minus the teeth that are out of order or level with a tooth of the other jaw."""
    centres = {fdi: points.mean(0) for fdi, points in outlines.items()}
    penalty = 0.0
    for jaw in ROWS:
        steps = np.diff([centres[fdi][0] for fdi in select_row(centres, jaw)])
        penalty += min((steps < 0).sum(), (steps > 0).sum() + 0.5)  # a mirrored row has a small penalty
    for fdi, centre in centres.items():
        half_height = np.ptp(outlines[fdi][:, 1]) / 2
        level = [other for other in centres if other != fdi and abs(centres[other][1] - centre[1]) < half_height]
        if level:
            penalty += get_jaw(min(level, key=lambda other: abs(centres[other][0] - centre[0]))) != get_jaw(fdi)
    return len(outlines) - penalty
