"""Crowns to whole teeth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.inpainting.result import Reconstruction
from orthoteeth.messages import Message
from orthoteeth.workflows.outlines import Outlines
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.sources import attribute_notes


@dataclass(frozen=True)
class Cbct:
    teeth: Dentition
    bone: Sequence[Mesh] = ()


@dataclass(frozen=True)
class RootInputs:
    """What roots are made from, besides the crowns. `root_counts` overrides the usual counts, by FDI number."""

    outlines: Outlines = field(default_factory=Outlines)
    cbct: Cbct | None = None
    root_counts: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class RootedCase:
    dentition: Dentition
    roots: Reconstruction
    outlines: Outlines = field(default_factory=Outlines)


def reconstruct_roots(dentition: Dentition, inputs: RootInputs, runtime: Runtime) -> Reconstruction:
    """Join the CBCT's roots to the crowns, and predict the others. The result's notes include those of all inputs."""
    runtime.progress(0, "Loading the root model")
    dentition = inputs.outlines.mark_artificial_teeth(dentition)
    options: dict[str, Any] = {"root_counts": inputs.root_counts, **runtime.keywords}
    cbct_notes = []
    if cbct := inputs.cbct:
        from orthoteeth.comparison.true_roots import join_roots

        roots = join_roots(dentition, cbct.teeth, inputs.outlines.polygons, bone=cbct.bone, **options)
        cbct_notes = [note for note in cbct.teeth.notes if not (roots.bone and _is_bone_omission(note))]
    else:
        from orthoteeth.inpainting.pipeline import inpaint

        roots = inpaint(dentition, inputs.outlines.polygons, **options)
    notes = (*dentition.notes, *roots.notes, *inputs.outlines.notes, *attribute_notes("the CBCT", cbct_notes))
    return replace(roots, notes=notes)


def _is_bone_omission(note: Message) -> bool:
    return note.code == "parts_omitted" and note.values["reason"].values.get("structure") == "bone"
