"""The inputs and results of comparisons. docs/comparison.md defines every column."""

from collections.abc import Mapping
from dataclasses import dataclass

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.result import WholeTooth
from orthoteeth.messages import Message
from orthoteeth.table import Table

# Names of point data.
DISTANCE = "SignedDistance_mm"  # to the reference tooth: positive outside it, negative inside
OUTSIDE_BONE = "OutsideBone_mm"  # 0 inside the bone, and on the crown and neck

# The columns of `metrics` that are averaged, and all of its columns.
MEASURES = (
    "chamfer_mm",
    "hausdorff_mm",
    "asd_mm",
    "hausdorff95_mm",
    "dice",
    "root_asd_mm",
    "root_bias_mm",
    "apex_error_mm",
    "length_error_mm",
    "length_bias_mm",
    "length_mm",
    "reference_length_mm",
    "axis_error_deg",
    "band_coverage",
    "crown_distance_mm",
)
METRICS = ("fdi", *MEASURES, "crown_source", "root_source", "excluded")

# Where a crown or a root came from. Meshes from other programs do not say.
SCAN, CBCT, PREDICTION, UNKNOWN = "scan", "cbct", "predicted", "unknown"

# Why a tooth is excluded from the means.
ROOT_FROM_CBCT = "root came from the CBCT"
ROOT_CUT = "root cut by the field of view"
CROWN_DIFFERS = "crown does not match"
NO_ROOT = "no root"
NOT_IN_REFERENCE = "not in the reference"
ONLY_IN_REFERENCE = "only in the reference"
NOT_REGISTERED = "too few teeth to register the jaw"


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`.

    Attributes:
        teeth: The teeth in the reference's coordinates, with the point data DISTANCE.
        transforms: The 4 x 4 matrices that mapped them there.
        tables: `metrics` (a row per tooth that both inputs have), `means` (over the rows that are not excluded),
            `exclusions` (every other tooth of either input) and, after registration, `registration` (a row per jaw).
    """

    teeth: Mapping[int, WholeTooth]
    transforms: Mapping[int, Array]
    tables: Mapping[str, Table]
    findings: tuple[Message, ...]
    notes: tuple[Message, ...]


@dataclass(frozen=True)
class BoneCheck:
    """`outside` holds OUTSIDE_BONE in the setup, for each vertex of each tooth whose jaw has bone."""

    outside: Mapping[int, Array]
    table: Table
    findings: tuple[Message, ...]


@dataclass(frozen=True)
class Region:
    """A `patch` of the first scan that did not change, such as the palatal rugae, and the second scan's surface."""

    patch: Mesh
    after: Mesh


@dataclass(frozen=True)
class Movement:
    """The result of `movement`.

    Attributes:
        transforms: 4 x 4 matrices from each tooth of the first scan to its later pose, in that scan's coordinates.
        superimposition: 4 x 4 matrices from each tooth of the second scan to those coordinates.
        tables: `movements` and `fits` (a row per tooth), and `superimposition` (a row per jaw).
    """

    transforms: Mapping[int, Array]
    superimposition: Mapping[int, Array]
    tables: Mapping[str, Table]
    findings: tuple[Message, ...]
    notes: tuple[Message, ...]
