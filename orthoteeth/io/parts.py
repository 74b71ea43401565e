"""The surfaces in a file or a scene, before they are classified as teeth or other structures."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from orthoteeth.anatomy.dentition import QualityFlag
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.io.file_errors import make_file_error

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # its own inverse
MAX_LABELS = 255
MAX_FACES = 5_000_000


@dataclass(frozen=True)
class Part:
    """One input surface.

    Attributes:
        name: The name of the file, node or segment.
        mesh: The surface in LPS, in the input's units.
        value: The label value, if the surface is one label of the label map or labelled mesh `name`.
        identifier: The name of the label array if there is a `value`, and otherwise the segment's ID.
        quality_flag: The flag that segmentation gave this tooth, in this run or in an earlier one.
        is_from_label_map: Whether the surface was extracted from voxels.
    """

    name: str
    mesh: Mesh
    value: int | None = None
    identifier: str = ""
    quality_flag: QualityFlag | None = None
    is_from_label_map: bool = False

    def __str__(self) -> str:
        return format_parts([self])


def check_face_count(count: int, name: str) -> None:
    """Raise an `InputError` if the mesh `name` has more than `MAX_FACES` faces."""
    if count > MAX_FACES:
        raise make_file_error(name, f"has more than {MAX_FACES:,} faces, which is the limit. Decimate it.")


def format_parts(parts: Iterable[Part]) -> str:
    """List parts for a message, grouping the labels of one source."""
    values: dict[str, list[str]] = defaultdict(list)
    for part in parts:
        values[part.name] += [] if part.value is None else [str(part.value)]
    return ", ".join(
        f"{'labels' if len(labels) > 1 else 'label'} {', '.join(labels)} of {name}" if labels else name
        for name, labels in values.items()
    )
