"""Setups, roots, and the check of the roots in each setup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.result import Arrangement, Transforms
from orthoteeth.comparison.result import OUTSIDE_BONE
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.inpainting.result import Reconstruction
from orthoteeth.messages import Message
from orthoteeth.scene.layers import Layer, Layers, build_layers
from orthoteeth.table import Table
from orthoteeth.workflows import setups
from orthoteeth.workflows.roots import RootInputs, reconstruct_roots
from orthoteeth.workflows.runtime import Runtime


@dataclass(frozen=True)
class RootCheck:
    """The check of one setup. With a CBCT's bone, it has that bone and the teeth with their depth outside it."""

    tables: Mapping[str, Table] = field(default_factory=dict)
    findings: Sequence[Message] = ()
    estimated: bool = True
    bone: Layers = field(default_factory=dict)
    teeth: Layers = field(default_factory=dict)


@dataclass(frozen=True)
class ArrangeResponse:
    """Setups whose transforms start from the teeth in the scene, and so include the `registration` to a bite scan.

    Attributes:
        new_roots: The roots, in the scene's coordinates, if they were reconstructed for these setups.
    """

    arrangement: Arrangement
    registration: Transforms
    checks: Sequence[RootCheck]
    new_roots: Reconstruction | None


def arrange_teeth(
    runtime: Runtime,
    dentition: Dentition,
    plan: Plan,
    bite: Mesh | None,
    roots: RootInputs | Reconstruction | None,
    bone: Sequence[Mesh],
) -> ArrangeResponse:
    case = setups.arrange_teeth(dentition, plan, bite, roots, runtime, bone)
    return convert_to_scene(case, isinstance(roots, RootInputs))


def convert_to_scene(case: setups.ArrangedCase, has_new_roots: bool) -> ArrangeResponse:
    arrangement = setups.prepend_transforms(case.arrangement, case.registration)
    arrangement = replace(arrangement, notes=(*case.dentition.notes, *arrangement.notes))
    pairs = zip(case.checks, case.arrangement.setups, strict=True)
    checks = [_add_layers(check, case.roots, setup.transforms) for check, setup in pairs]
    new_roots = None
    if case.roots and has_new_roots:
        new_roots = setups.move_with_bone(case.roots, setups.invert_transforms(case.registration))
    return ArrangeResponse(arrangement, case.registration, checks, new_roots)


def inpaint_teeth(runtime: Runtime, dentition: Dentition, inputs: RootInputs) -> Reconstruction:
    return reconstruct_roots(dentition, inputs, runtime)


def check_setups(
    runtime: Runtime, roots: Reconstruction, candidates: Sequence[Transforms], registration: Transforms
) -> list[RootCheck]:
    """Check new roots in existing setups. `roots` and `candidates` start from the teeth in the scene."""
    runtime.progress(0, "Checking the roots in the setup")
    roots, to_scene = setups.move_with_bone(roots, registration), setups.invert_transforms(registration)
    candidates = [setups.compose_transforms(transforms, to_scene) for transforms in candidates]
    return [_add_layers(setups.check_setup(roots, transforms), roots, transforms) for transforms in candidates]


def _add_layers(check: setups.SetupCheck, roots: Reconstruction | None, transforms: Transforms) -> RootCheck:
    if not roots:
        return RootCheck()
    result = RootCheck(check.tables, check.findings, not all(tooth.has_cbct_root for tooth in roots.teeth.values()))
    if not check.bone:
        return result
    teeth = {fdi: roots.teeth[fdi].mesh.moved(transforms[fdi]) for fdi in check.bone.outside}
    bone = {jaw: Layer(mesh) for jaw, mesh in roots.bone.items()}
    return replace(result, bone=bone, teeth=build_layers(teeth, {OUTSIDE_BONE: check.bone.outside}))
