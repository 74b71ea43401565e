"""The clinician's choices for a setup."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from orthoteeth.geometry.rigid import Array
from orthoteeth.options import Option

Arches = Literal["both", "upper", "lower"]
Scope = Literal["auto", "all", "anterior"]
Anchorage = Literal["auto", "maximum", "moderate", "minimum"]
MolarClass = Literal["auto", "I", "II", "III"]
Method = Literal["both", "network", "refinement"]

MAX_CANDIDATES = 10
MOVEMENT_NAMES = ("mesial", "buccal", "extrusion", "tip", "torque", "rotation")  # in the order of movements.csv
_ARCH_LABELS = {"both": "Both arches", "upper": "Upper arch only", "lower": "Lower arch only"}
_SCOPE_LABELS = {"auto": "Automatic", "all": "All teeth", "anterior": "Incisors and canines only"}
_ANCHORAGE_LABELS = {
    "auto": "Automatic: for Class I canines",
    "maximum": "Maximum: back teeth stay",
    "moderate": "Moderate: both sides move",
    "minimum": "Minimum: back teeth come forward",
}
_CLASS_LABELS = {"auto": "Automatic", "I": "Class I", "II": "Class II", "III": "Class III"}
_METHOD_LABELS = {"both": "Network, then refinement", "network": "Network alone", "refinement": "Refinement alone"}


@dataclass(frozen=True)
class StageLimits:
    """The largest movement of one tooth in one stage."""

    horizontal_mm: Annotated[
        float,
        Option(
            "Per stage, horizontal", "Sideways movement.", (0.05, 5), 0.05, flag="--stage-horizontal", advanced=True
        ),
    ] = 0.25
    vertical_mm: Annotated[
        float,
        Option(
            "Per stage, vertical", "Intrusion or extrusion.", (0.05, 5), 0.05, flag="--stage-vertical", advanced=True
        ),
    ] = 0.15
    rotation_deg: Annotated[
        float,
        Option(
            "Per stage, rotation", "Total turn of the crown.", (0.25, 30), 0.25, flag="--stage-rotation", advanced=True
        ),
    ] = 2.0
    apex_mm: Annotated[
        float | None,
        Option(
            "Per stage, apex",
            "Travel of the root's apex. By default it is the horizontal limit.",
            (0.05, 5),
            0.05,
            flag="--stage-apex",
            advanced=True,
        ),
    ] = None


@dataclass(frozen=True)
class Plan:
    """A treatment plan. Teeth are FDI numbers.

    `placed` locks teeth at rigid 4 x 4 transforms from their input poses. The other fields describe themselves.
    """

    lock: Annotated[frozenset[int], Option("Locked teeth", "Teeth that stay where they are.")] = frozenset()
    placed: Mapping[int, Array] = field(default_factory=dict)
    extract: Annotated[frozenset[int], Option("Extractions", "Teeth to remove; their spaces are closed.")] = frozenset()
    close: Annotated[frozenset[int], Option("Closed spaces", "Missing teeth whose spaces are closed.")] = frozenset()
    anchorage: Annotated[
        Anchorage,
        Option("Anchorage", "How firmly the back teeth stay while a space closes.", choice_labels=_ANCHORAGE_LABELS),
    ] = "auto"
    molar_class: Annotated[
        MolarClass, Option("Molar class", "The first molars' target relation.", choice_labels=_CLASS_LABELS)
    ] = "auto"
    ipr: Annotated[bool, Option("Allow interproximal reduction", "Reduce contacts within the usual limits.")] = False
    arch_width_change_mm: Annotated[
        float, Option("Arch width change", "Widen the arches, or narrow them if negative.", (-8, 8), 0.5, advanced=True)
    ] = 0.0
    max_incisor_advance_mm: Annotated[
        float, Option("Incisor advance limit", "The most that lower incisors may advance.", (0, 20), 0.5, advanced=True)
    ] = 2.0
    max_molar_distalisation_mm: Annotated[
        float, Option("Distalisation limit", "The most that molars may move back.", (0, 20), 0.5, advanced=True)
    ] = 1.0
    candidates: Annotated[
        int, Option("Candidates", "How many setups to propose.", (1, MAX_CANDIDATES), advanced=True)
    ] = 1
    stages: Annotated[StageLimits | None, Option("Plan the stages", "Add a path from the start to the setup.")] = None
    method: Annotated[
        Method, Option("Method", "TANet, refinement, or both.", choice_labels=_METHOD_LABELS, advanced=True)
    ] = "both"
    arches: Annotated[
        Arches, Option("Treat", "The arches to treat; the other one is locked.", choice_labels=_ARCH_LABELS)
    ] = "both"
    overjet_mm: Annotated[float | None, Option("Target overjet", "Without a target, 1.4 to 3.6 mm.", (-3, 10), 0.5)] = (
        None
    )
    overbite_mm: Annotated[
        float | None, Option("Target overbite", "Without a target, 1.2 to 3.6 mm.", (-3, 8), 0.5)
    ] = None
    midline_mm: Annotated[
        float | None, Option("Target midline", "The lower midline's offset to the left of the upper.", (-8, 8), 0.5)
    ] = None
    no_ipr: Annotated[
        frozenset[tuple[int, int]], Option("Unreduced contacts", "Contacts to exclude from reduction.", metavar="A-B")
    ] = frozenset()
    space_widths: Annotated[
        Mapping[int, float],
        Option(
            "Kept spaces", "Width in mm to keep for a missing or extracted tooth.", flag="--space", metavar="TOOTH:MM"
        ),
    ] = field(default_factory=dict)
    movements: Annotated[
        Mapping[int, Mapping[str, float]],
        Option(
            "Prescribed movements",
            "A tooth's total mesial, buccal and extrusion in mm, and tip, torque and rotation in degrees. "
            "Those left out are chosen automatically.",
            flag="--move",
            metavar="TOOTH:NAME=VALUE,...",
        ),
    ] = field(default_factory=dict)
    scope: Annotated[
        Scope,
        Option(
            "Scope",
            "The teeth to treat. Automatic treats all, but keeps the posterior occlusion of a setup with three lower "
            "incisors.",
            choice_labels=_SCOPE_LABELS,
        ),
    ] = "auto"

    @property
    def closed_spaces(self) -> frozenset[int]:
        """The missing and extracted teeth whose spaces are closed."""
        return (self.extract | self.close) - set(self.space_widths)
