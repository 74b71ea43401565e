"""Named groups of faces in one mesh file: OBJ's objects, groups and materials, and the solids of a text STL."""

import re
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT
from orthoteeth.anatomy.numbering import ROWS
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.io.cleaning import is_larger_than_tooth
from orthoteeth.io.names import parse_jaw, parse_names
from orthoteeth.io.parts import MAX_LABELS, Part
from orthoteeth.io.vtk_files import read_mesh_bytes

_GENERATED_NAME = re.compile(r"(mm)?(group|mat(erial)?|texture)[\W_]*\d+", re.IGNORECASE)


def split_named_groups(path: Path, mesh: Mesh) -> list[Part]:
    """Return a part for each group of the file if the groups are numbered teeth or the two jaws, and otherwise none.

    `mesh` is the file's triangulated surface, with its faces in file order.
    """
    is_obj = path.suffix.lower() == ".obj"
    if not is_obj and (path.suffix.lower() != ".stl" or _is_binary_stl(path)):
        return []
    content = b"\n" + (read_mesh_bytes(path) if is_obj else path.read_bytes())
    for keyword in (b"o", b"g", b"usemtl") if is_obj else (b"solid",):
        sections = re.split(rb"\n%b[ \t]+([^\r\n]*)" % keyword, content, maxsplit=100 * MAX_LABELS)
        names = [path.name, *(name.decode(errors="replace").strip() for name in sections[1::2])]
        unique = [name for name in dict.fromkeys(names) if not _GENERATED_NAME.fullmatch(name)]
        if not 2 < len(unique) <= MAX_LABELS:
            continue
        counts = [_count_obj_triangles(text) if is_obj else text.count(b"endloop") for text in sections[::2]]
        indices = np.repeat([names.index(name) for name in names], counts)
        if len(indices) == len(mesh.faces):
            parts = [Part(names[index], mesh.select_faces(indices == index)) for index in np.unique(indices)]
            parsed = parse_names([part.name for part in parts])
            teeth = [part for part, name in zip(parts, parsed, strict=True) if name.number or name.fdi]
            tooth_count = sum(part.name in unique and not is_larger_than_tooth(part.mesh) for part in teeth)
            if tooth_count >= MIN_TOOTH_COUNT or {parse_jaw(part.name) for part in parts} >= set(ROWS):
                return parts
    return []


def _is_binary_stl(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(84).endswith(b"\0")  # the high byte of the face count


def _count_obj_triangles(text: bytes) -> int:
    return sum(len(face.split()) - 2 for face in re.findall(rb"\nf[ \t]([^\r\n#]*)", text))
