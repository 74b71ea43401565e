"""The results of segmentation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from orthoteeth.anatomy.dentition import QualityFlags, ToothKind
from orthoteeth.anatomy.numbering import Jaw
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.parts import Part
from orthoteeth.messages import Message


@dataclass(frozen=True)
class SegmentedScan:
    """A scan in millimetres with its faces in input order. `labels` has an FDI number per face, or 0 for gum."""

    mesh: Mesh
    labels: Array
    jaw: Jaw
    quality_flags: QualityFlags
    notes: tuple[Message, ...] = ()

    @cached_property
    def teeth(self) -> dict[int, Mesh]:
        """The open crowns by FDI number."""
        numbers = np.flatnonzero(np.bincount(self.labels)).tolist()
        return {fdi: self.mesh.select_faces(self.labels == fdi) for fdi in numbers if fdi}

    @cached_property
    def gum(self) -> Mesh:
        """The faces that belong to no tooth."""
        return self.mesh.select_faces(self.labels == 0)


@dataclass(frozen=True)
class SegmentedInput:
    """One patient's input. `teeth` come from raw scans or merged labels; `remaining_parts` were not segmented."""

    teeth: Mapping[int, Mesh]
    quality_flags: QualityFlags
    scans: tuple[SegmentedScan, ...] = ()
    remaining_parts: tuple[Part, ...] = ()
    notes: tuple[Message, ...] = ()


@dataclass(frozen=True)
class SegmentedPanoramic:
    """The structures on a panoramic, as polygons (n, 2) in pixels with x to the right and y down.

    Attributes:
        outlines: The teeth by FDI number.
        unerupted: The outlined teeth that the scan lacks.
        prostheses: "implant" or "bridge", with its polygon.
        artificial_teeth: The scanned teeth that are implants or pontics.
    """

    outlines: Mapping[int, Array]
    width: int
    height: int
    quality_flags: QualityFlags
    unerupted: tuple[int, ...] = ()
    notes: tuple[Message, ...] = ()
    prostheses: tuple[tuple[str, Array], ...] = ()
    artificial_teeth: Mapping[int, ToothKind] = field(default_factory=dict)
