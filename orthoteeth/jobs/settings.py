"""Options for reading an input, and their application to the parts of files or nodes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import Jaw
from orthoteeth.comparison.bone import select_bone_meshes
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.io.parts import Part
from orthoteeth.io.schemes import SCHEME_TITLES, UNITS
from orthoteeth.options import Option
from orthoteeth.segmentation.intake import build_dentition
from orthoteeth.segmentation.pipeline import segment_parts
from orthoteeth.segmentation.result import SegmentedInput
from orthoteeth.workflows.runtime import Runtime

_NUMBERING_LABELS = {"auto": "Detect", **SCHEME_TITLES}
_UNIT_LABELS = {"mm": "Millimetres", "cm": "Centimetres", "m": "Metres", "inch": "Inches", "um": "Micrometres"}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read one input. Each field is the command-line option of that name, and teeth are FDI numbers."""

    numbering: Annotated[
        Literal["auto", "fdi", "universal", "totalsegmentator"],
        Option("Input numbering", "How the input's teeth are numbered.", choice_labels=_NUMBERING_LABELS),
    ] = "auto"
    mirrored: Annotated[bool, Option("Swap sides", "Swap the numbers of left and right.")] = False
    renumber: Annotated[
        Mapping[int, int],
        Option("Renumber input", "Correct tooth numbers. A new number of 0 leaves the tooth out.", metavar="OLD:NEW"),
    ] = field(default_factory=dict)
    merge: Annotated[
        Mapping[int, int], Option("Merge", "Join the parts of a tooth that segmentation split.", metavar="TOOTH:INTO")
    ] = field(default_factory=dict)
    confirm: Annotated[Collection[int], Option("Confirm", "Flagged teeth that are correct, and may get roots.")] = ()
    units: Annotated[
        Literal["mm", "cm", "m", "inch", "um"],
        Option("Input units", "The unit of the coordinates. Results are in millimetres.", choice_labels=_UNIT_LABELS),
    ] = "mm"
    jaw: Annotated[Jaw | None, Option("Scanned jaw", "Which jaw a raw scan shows, if not found from its shape.")] = None
    implant: Annotated[Collection[int], Option("Implants", "Implants, which stay locked and get no root.")] = ()
    pontic: Annotated[Collection[int], Option("Pontics", "Pontics, which stay locked and get no root.")] = ()

    def segment_parts(self, parts: Sequence[Part], runtime: Runtime) -> SegmentedInput:
        """Segment the raw scans and merged CBCT labels among `parts`."""
        return segment_parts(parts, jaw=self.jaw, units=self.units, **runtime.keywords)

    def build_dentition(self, segmented: SegmentedInput) -> Dentition:
        """Assemble the teeth, with the corrections, implants and pontics applied."""
        if both := set(self.implant) & set(self.pontic):
            raise InputError(f"{min(both)} cannot be both an implant and a pontic. Choose one.")
        corrections = {name: getattr(self, name) for name in ("mirrored", "renumber", "merge", "confirm", "units")}
        dentition = build_dentition(segmented, self.numbering, **corrections)
        return dentition.mark_teeth(self.implant, "implant").mark_teeth(self.pontic, "pontic")

    def select_bone(self, segmented: SegmentedInput, dentition: Dentition) -> list[Mesh]:
        """Return the input's bone meshes in millimetres."""
        return list(map(self.convert_to_millimetres, select_bone_meshes(segmented.remaining_parts, dentition.scheme)))

    def convert_to_millimetres(self, mesh: Mesh) -> Mesh:
        return Mesh(mesh.points * UNITS[self.units], mesh.faces)
