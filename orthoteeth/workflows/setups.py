"""Teeth to setups: registration to a bite scan, roots, arrangement and the check of the roots in each setup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw, get_tooth_name, select_row
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.result import Arrangement, Transforms
from orthoteeth.comparison.bone import build_bone_envelope, check_bone
from orthoteeth.comparison.result import BoneCheck
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import invert_pose
from orthoteeth.inpainting.result import Reconstruction
from orthoteeth.memoization import memoize_by_identity
from orthoteeth.messages import Message
from orthoteeth.table import Table
from orthoteeth.treatment.model import TreatmentModel
from orthoteeth.workflows.outlines import Outlines
from orthoteeth.workflows.roots import RootInputs, reconstruct_roots
from orthoteeth.workflows.runtime import Runtime


@dataclass(frozen=True)
class SetupCheck:
    """Tables and findings on the roots of one setup, and on the bone if there is any."""

    tables: Mapping[str, Table] = field(default_factory=dict)
    findings: tuple[Message, ...] = ()
    bone: BoneCheck | None = None


@dataclass(frozen=True)
class Treatment:
    """The gum and closed crowns of one setup, its attachments' meshes, and whether its models are to be printed."""

    model: TreatmentModel
    attachments: Mapping[int, Mesh]
    is_printed: bool


@dataclass(frozen=True)
class ArrangedCase:
    """The result of `arrange_teeth`. Teeth, roots and transforms all start from the registered position.

    Attributes:
        dentition: The teeth before treatment.
        registration: From each input tooth to `dentition`; the identity unless there was a bite scan.
        arrangement: The setups, without the checks' tables and findings.
        roots: The whole teeth, if there are any.
        checks: One for each setup.
        plan: The choices that the setups were made with.
        outlines: The outlines that guided `roots`.
        treatments: One for each setup, or none.
    """

    dentition: Dentition
    registration: Transforms
    arrangement: Arrangement
    roots: Reconstruction | None
    checks: Sequence[SetupCheck]
    plan: Plan | None = None
    outlines: Outlines = field(default_factory=Outlines)
    treatments: Sequence[Treatment] = ()

    @property
    def checked_arrangement(self) -> Arrangement:
        """The setups with the checks' tables and findings."""
        setups = (
            replace(setup, tables={**setup.tables, **check.tables}, findings=(*setup.findings, *check.findings))
            for setup, check in zip(self.arrangement.setups, self.checks, strict=True)
        )
        return replace(self.arrangement, setups=tuple(setups))


def arrange_teeth(
    dentition: Dentition,
    plan: Plan,
    bite: Mesh | None,
    roots: RootInputs | Reconstruction | None,
    runtime: Runtime,
    bone: Sequence[Mesh] = (),
) -> ArrangedCase:
    """Propose setups.

    Args:
        dentition: The teeth in the input's coordinates, from which `plan.placed` starts too.
        plan: The clinician's choices.
        bite: A bite scan in millimetres, to which the jaws are registered first.
        roots: The inputs for reconstructing roots, or an earlier reconstruction in the input's coordinates.
        runtime: Models, device and progress.
        bone: The bone that came with `dentition`, if that is a CBCT. Bone that comes with `roots` takes its place.
    """
    for teeth, purpose in ((plan.lock, "lock"), (plan.extract, "extract"), (plan.placed, "place")):
        dentition.require_teeth(teeth, purpose)
    outlines = roots.outlines if isinstance(roots, RootInputs) else Outlines()
    dentition = _add_numbering_note(outlines.mark_artificial_teeth(dentition), plan)
    has_cbct = isinstance(roots, RootInputs) and roots.cbct and roots.cbct.bone
    input_envelopes = _build_envelopes(dentition, () if has_cbct else bone)
    registration = dict.fromkeys(dentition.teeth, np.eye(4))
    if bite:
        from orthoteeth.arrangement.bite import register_to_bite

        runtime.progress(0, "Registering the jaws to the bite scan")
        dentition, registration = register_to_bite(dentition, bite)
        dentition = replace(dentition, gums=_move_jaws(dentition.gums, registration))
        plan = replace(plan, placed=compose_transforms(plan.placed, invert_transforms(registration)))
    if isinstance(roots, RootInputs):
        roots = reconstruct_roots(dentition, roots, runtime.create_subtask(0.05, 0.5))
        runtime = runtime.create_subtask(0.5, 1)
    elif roots:
        roots = move_with_bone(roots, registration)
    runtime.progress(0.05, "Loading PyTorch")
    from orthoteeth.arrangement.pipeline import arrange

    if roots and roots.bone:
        whole_teeth, envelopes = {fdi: tooth.mesh for fdi, tooth in roots.teeth.items()}, roots.bone
    else:
        whole_teeth, envelopes = dentition.meshes, _move_jaws(input_envelopes, registration)
    constraints: dict[str, Any] = {"roots": whole_teeth, "bone": envelopes} if envelopes else {}
    arrangement = arrange(dentition, plan, **constraints | runtime.create_subtask(0.1, 0.95).keywords)
    checks = [check_setup(roots, setup.transforms) for setup in arrangement.setups]
    return ArrangedCase(dentition, registration, arrangement, roots, checks, plan, outlines)


def check_setup(roots: Reconstruction | None, transforms: Transforms) -> SetupCheck:
    """Check the roots for collisions, parallelism and bone under a setup's transforms."""
    if not roots or roots.teeth.keys().isdisjoint(transforms):
        return SetupCheck()
    from orthoteeth.inpainting.setup_check import check_roots

    teeth = {fdi: tooth.mesh for fdi, tooth in roots.teeth.items() if fdi in transforms}
    table, findings = check_roots(teeth, transforms, [fdi for fdi in teeth if roots.teeth[fdi].has_cbct_root])
    if not roots.bone:
        return SetupCheck({"root_check": table}, findings)
    bone = check_bone(roots, transforms)
    return SetupCheck({"root_check": table, "bone_check": bone.table}, (*findings, *bone.findings), bone)


def compose_transforms(second: Transforms, first: Transforms) -> Transforms:
    """Apply `first` and then `second`, for each tooth of `second`."""
    return {fdi: matrix @ first[fdi] for fdi, matrix in second.items()}


def invert_transforms(transforms: Transforms) -> Transforms:
    return {fdi: invert_pose(matrix) for fdi, matrix in transforms.items()}


def prepend_transforms(arrangement: Arrangement, first: Transforms) -> Arrangement:
    """Make every setup and stage apply `first` before its own transforms."""
    setups = []
    for setup in arrangement.setups:
        stages = tuple(compose_transforms(stage, first) for stage in setup.stages)
        setups.append(replace(setup, transforms=compose_transforms(setup.transforms, first), stages=stages))
    return replace(arrangement, setups=tuple(setups))


def move_with_bone(roots: Reconstruction, registration: Transforms) -> Reconstruction:
    """Move whole jaws: `registration` has the same matrix for all teeth of a jaw."""
    return replace(roots.moved(registration), bone=_move_jaws(roots.bone, registration))


def register_dentition(dentition: Dentition, registration: Transforms) -> Dentition:
    """Move whole jaws, with their gums."""
    return replace(dentition.moved(registration), gums=_move_jaws(dentition.gums, registration))


def _build_envelopes(dentition: Dentition, bone: Sequence[Mesh]) -> dict[Jaw, Mesh]:
    return _build_jaw_envelopes([*dentition.meshes.values(), *bone], tuple(dentition.teeth)) if bone else {}


@memoize_by_identity
def _build_jaw_envelopes(surfaces: Sequence[Mesh], teeth: Sequence[int]) -> dict[Jaw, Mesh]:
    """`surfaces` are the meshes of `teeth`, and then the bone."""
    meshes, bone = dict(zip(teeth, surfaces, strict=False)), surfaces[len(teeth) :]
    jaws = {jaw: {fdi: meshes[fdi] for fdi in select_row(meshes, jaw)} for jaw in ROWS}
    return {jaw: mesh for jaw, row in jaws.items() if row and (mesh := build_bone_envelope(row, bone))}


def _move_jaws(meshes: Mapping[Jaw, Mesh], registration: Transforms) -> dict[Jaw, Mesh]:
    matrices = {get_jaw(fdi): matrix for fdi, matrix in registration.items()}
    return {jaw: mesh.moved(matrices[jaw]) for jaw, mesh in meshes.items() if jaw in matrices}


def _add_numbering_note(dentition: Dentition, plan: Plan) -> Dentition:
    """Name the teeth in the options if the input has another numbering scheme, which the user may have assumed."""
    artificial = {fdi for fdi, tooth in dentition.teeth.items() if tooth.is_artificial}
    chosen = sorted({*plan.lock, *plan.extract, *plan.close, *artificial})
    if not chosen or dentition.scheme == "fdi":
        return dentition
    names = [Message("fdi_number_meaning", fdi=fdi, name=get_tooth_name(fdi)) for fdi in chosen]
    return replace(dentition, notes=(*dentition.notes, Message("options_are_fdi", names=names)))
