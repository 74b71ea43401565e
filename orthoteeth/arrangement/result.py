"""Result types of `arrange`."""

from collections.abc import Mapping
from dataclasses import dataclass

from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message
from orthoteeth.table import Table

Transforms = Mapping[int, Array]


@dataclass(frozen=True)
class Setup:
    """One proposed arrangement.

    Attributes:
        transforms: Rigid 4 x 4 matrix from the input to the setup for each tooth that is not extracted, in LPS mm.
        tables: `movements`, `measurements`, `space_analysis` and `widths`, and `ipr` if the plan allows it.
        findings: The goals that are not met, with remedies.
        occlusion: For each vertex of each input mesh, the distance in mm to the opposing jaw in the setup. Empty
            unless both jaws are in occlusion.
        stages: Transforms from the start (identity) to the setup. Empty unless the plan asks for them.
    """

    transforms: Transforms
    tables: Mapping[str, Table]
    findings: tuple[Message, ...]
    occlusion: Mapping[int, Array]
    stages: tuple[Transforms, ...] = ()


@dataclass(frozen=True)
class Arrangement:
    """The result of `arrange`.

    Attributes:
        setups: The recommended setup first, then any other candidates.
        notes: The assumptions made about the input, and the recommended setup's space analysis.
    """

    setups: tuple[Setup, ...]
    notes: tuple[Message, ...]
