"""A patient's teeth: the output of every reader and the input of every algorithm."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from orthoteeth.anatomy.numbering import Jaw, Scheme
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message

ToothKind = Literal["natural", "implant", "pontic", "unconfirmed"]


@dataclass(frozen=True)
class QualityFlag:
    """A reason to check a tooth. It stays with the tooth, in stored results too, until the user confirms it.

    Attributes:
        reason: The predicate of a sentence whose subject is the tooth, such as "may have another number".
        misfit: Whether the crown fits no permanent tooth. It may then be a primary tooth, and gets no root.
    """

    reason: Message
    misfit: bool = False


type QualityFlags = Mapping[int, QualityFlag]

UNCONFIRMED_FLAG = QualityFlag(Message("tooth_unconfirmed"), misfit=True)


@dataclass(frozen=True)
class Tooth:
    """An open crown, a closed crown or a whole tooth.

    Attributes:
        mesh: The surface, in LPS millimetres.
        kind: Only a natural tooth gets a predicted root. An unconfirmed one fits no permanent tooth.
        quality_flag: The reason to check this tooth, if there is one.
    """

    mesh: Mesh
    kind: ToothKind = "natural"
    quality_flag: QualityFlag | None = None

    @property
    def is_artificial(self) -> bool:
        """Whether this is an implant or a pontic, which never moves."""
        return self.kind in ("implant", "pontic")


@dataclass(frozen=True)
class Dentition:
    """One patient's teeth, in LPS millimetres and in any pose.

    Attributes:
        teeth: The teeth by FDI number.
        scheme: The numbering scheme of the input.
        notes: Messages on what reading detected, converted, omitted and flagged.
        gums: The gum of each jaw whose input has one, uncleaned. `moved` leaves it in the input's pose.
    """

    teeth: Mapping[int, Tooth]
    scheme: Scheme = "fdi"
    notes: tuple[Message, ...] = ()
    gums: Mapping[Jaw, Mesh] = field(default_factory=dict)

    @classmethod
    def of(cls, meshes: Mapping[int, Mesh]) -> "Dentition":
        """Create natural teeth from meshes by FDI number, without cleaning or checking them."""
        return cls({fdi: Tooth(meshes[fdi]) for fdi in sorted(meshes)})

    @property
    def meshes(self) -> dict[int, Mesh]:
        """The surfaces by FDI number."""
        return {fdi: tooth.mesh for fdi, tooth in self.teeth.items()}

    @property
    def quality_flags(self) -> QualityFlags:
        """The flags by FDI number. Every unconfirmed tooth has one."""
        flags = {fdi: UNCONFIRMED_FLAG for fdi, tooth in self.teeth.items() if tooth.kind == "unconfirmed"}
        return flags | {fdi: tooth.quality_flag for fdi, tooth in self.teeth.items() if tooth.quality_flag}

    def moved(self, transforms: Mapping[int, Array]) -> "Dentition":
        """Apply a (4, 4) matrix to each tooth. A tooth without one is omitted, as after an extraction."""
        kept = {fdi: tooth for fdi, tooth in self.teeth.items() if fdi in transforms}
        teeth = {fdi: replace(tooth, mesh=tooth.mesh.moved(transforms[fdi])) for fdi, tooth in kept.items()}
        return replace(self, teeth=teeth)

    def mark_teeth(self, numbers: Collection[int], kind: ToothKind) -> "Dentition":
        """Return a copy in which the teeth `numbers` have the given `kind` and no quality flag."""
        self.require_teeth(numbers, f"mark as {kind}")
        return replace(self, teeth={**self.teeth, **{fdi: Tooth(self.teeth[fdi].mesh, kind) for fdi in numbers}})

    def require_teeth(self, numbers: Iterable[int], action: str) -> None:
        """Raise an `InputError` that starts with "Cannot `action`" if any of `numbers` is absent."""
        if absent := set(numbers) - set(self.teeth):
            raise InputError(Message("teeth_absent", action=action, absent=absent, present=self.teeth))


def list_quality_messages(flags: QualityFlags) -> list[Message]:
    """Return a message for each flagged tooth, in the order of the FDI numbers."""
    return [Message("tooth_flagged", fdi=fdi, reason=flags[fdi].reason) for fdi in sorted(flags)]
