"""Slicer's markups files (.mrk.json)."""

from pathlib import Path

import numpy as np

from orthoteeth.geometry.rigid import Array, transform_points
from orthoteeth.io.file_errors import convert_parse_errors, make_file_error
from orthoteeth.io.json_files import read_json
from orthoteeth.io.parts import LPS_TO_RAS

_UNPLACED = ("undefined", "preview", "missing")


def read_markups(path: Path) -> Array:
    """Return the placed control points (n, 3) of the file's first curve or point list, in LPS."""
    with convert_parse_errors(path, "is not a markups file with points. Save them in Slicer as .mrk.json."):
        markup = read_json(path)["markups"][0]
        placed = [p for p in markup["controlPoints"] if str(p.get("positionStatus")).strip().lower() not in _UNPLACED]
        points = np.array([point["position"] for point in placed], float).reshape(len(placed), 3)
        to_lps = {"LPS": np.eye(4), "RAS": LPS_TO_RAS}[markup.get("coordinateSystem", "LPS").strip().upper()]
    if not points.size or not np.isfinite(points).all():
        raise make_file_error(path, "has no placed points, or some without a position. Place them, and save it again.")
    return transform_points(to_lps, points)
