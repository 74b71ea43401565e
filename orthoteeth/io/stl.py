"""STL files. VTK's reader drops degenerate faces, parses a trailer as faces, and rejects many text files."""

import re
from pathlib import Path

import numpy as np

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.repair import find_first_duplicates
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.parts import check_face_count

STL_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_HEADER_BYTES = 84


def read_stl(path: Path) -> Mesh:
    """Read every face in file order, and merge equal vertices.

    Raises:
        ValueError: The file is truncated or is not an STL file.
    """
    content = path.read_bytes()
    declared_count = int.from_bytes(content[80:84], "little")
    capacity, remainder = divmod(len(content) - _HEADER_BYTES, STL_FACE.itemsize)
    # In a text file, the four bytes of the count decode to a number above the capacity.
    if 0 < declared_count <= capacity or not (declared_count or remainder):
        check_face_count(declared_count or capacity, str(path))
        corners = np.frombuffer(content, STL_FACE, declared_count or capacity, _HEADER_BYTES)["corners"].reshape(-1, 3)
        del content
    else:
        corners = _parse_text_corners(content.lower(), path)
    first = find_first_duplicates(corners)
    unique, new_indices = np.flatnonzero(first == np.arange(len(first))), np.empty(len(first), np.int64)
    new_indices[unique] = np.arange(len(unique))
    return Mesh(corners.take(unique, axis=0).astype(float), new_indices.take(first).reshape(-1, 3))


def _parse_text_corners(text: bytes, path: Path) -> Array:
    """Return the corners (3 * face count, 3) in a lower-case text file, where a comma is a decimal separator."""
    face_count = text.count(b"endloop")
    check_face_count(face_count, str(path))
    rows = re.findall(rb"vertex[ \t]+([-+.,\dni]\S*[ \t]+\S+[ \t]+\S+)", text.replace(b",", b"."))
    if b"endsolid" not in text[-1024:] or len(rows) != 3 * face_count:
        raise ValueError("incomplete STL file")
    return np.loadtxt(rows, np.float32) if rows else np.empty((0, 3))
