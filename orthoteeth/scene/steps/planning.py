"""Arranges a case and gives it roots. Nothing is replaced until all is computed, so cancelling loses no result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from orthoteeth.anatomy.numbering import format_tooth_numbers, get_jaw
from orthoteeth.arrangement.plan import Plan
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import to_mesh
from orthoteeth.inpainting.result import Reconstruction
from orthoteeth.provenance import ARRANGEMENT_MODELS, INPAINTING_MODELS, Provenance, build_provenance
from orthoteeth.scene import cameras, views
from orthoteeth.scene.case import ARTIFICIAL_KINDS, SceneCase
from orthoteeth.scene.digests import compute_digest
from orthoteeth.scene.jobs import Steps, run_in_worker
from orthoteeth.scene.layers import build_layers
from orthoteeth.scene.node_data import take_surface_snapshot
from orthoteeth.scene.roots import SceneRoots
from orthoteeth.scene.setups import SceneSetup
from orthoteeth.scene.snapshots import Signatures, find_unchanged_teeth
from orthoteeth.scene.steps.panoramics import PanoramicSource, is_image_source, resolve_outlines
from orthoteeth.scene.steps.teeth import load_dentition, load_second_dentition
from orthoteeth.scene.tasks import planning as tasks
from orthoteeth.scene.tasks.teeth import LoadedInput
from orthoteeth.scene.tooth_models import ToothModels
from orthoteeth.workflows.outlines import list_natural_teeth
from orthoteeth.workflows.roots import Cbct, RootInputs
from orthoteeth.workflows.runtime import Runtime


@dataclass(frozen=True)
class RootSources:
    """The scene's sources of roots, besides the crowns."""

    panoramic: PanoramicSource = None
    cbct: SceneCase | None = None


def arrange_case(case: SceneCase, plan: Plan, sources: RootSources | None) -> Steps[list[SceneSetup]]:
    """Replace the case's setups. The tooth chart's marks and the manual adjustments are added to `plan`."""
    runtime, previous, get_marked = case.runtime, case.setup, case.get_marked_teeth
    placed = previous.get_placements(get_marked("placed"), get_marked("extract", *ARTIFICIAL_KINDS)) if previous else {}
    plan = replace(
        plan,
        lock=plan.lock | (get_marked("lock") - placed.keys()),
        placed={**placed, **plan.placed},
        extract=plan.extract | get_marked("extract"),
        close=plan.close | get_marked("close"),
    )
    bite_model, previous_signatures = case.get_reference("Bite"), previous.signatures if previous else {}
    bite = bite_model and case.reading.convert_to_millimetres(to_mesh(take_surface_snapshot(bite_model).surface))
    provenance = build_case_provenance(case, ARRANGEMENT_MODELS, plan=plan, bite=bool(bite))
    loaded = yield from load_dentition(case, runtime.create_subtask(0, 0.2))
    if changed := placed.keys() - find_unchanged_teeth(previous_signatures, loaded.summary.signatures):
        raise InputError(
            f"The input has changed since {format_tooth_numbers(changed)} was placed by hand. "
            "Clear that mark in the tooth chart."
        )
    dentition, inputs = loaded.dentition, None
    if sources:
        inputs = yield from load_root_inputs(case, runtime.create_subtask(0.2, 0.3), loaded, sources)
    roots: RootInputs | Reconstruction | None = inputs
    if (existing := case.roots) and not (sources and inputs):
        roots = existing.get_reconstruction(case.get_rooted_models())
        roots = _select_unchanged_roots(roots, existing.signatures, loaded.summary.signatures)
    elif existing and sources and inputs:
        digest = _compute_root_digest(existing, loaded, inputs, bite, _build_source_provenance(case, sources))
        if digest == existing.get_value("input_digest"):
            roots = existing.get_reconstruction(existing.whole_tooth_models)
            dentition = inputs.outlines.mark_artificial_teeth(dentition)
    subtask = runtime.create_subtask(0.3, 1)
    response = yield from run_in_worker(tasks.arrange_teeth, subtask, dentition, plan, bite, roots, loaded.bone)

    other_marks = {fdi: mark for fdi, mark in case.marks.items() if mark != "placed"}
    case.set_value("marks", other_marks | dict.fromkeys(placed, "placed"))
    case.set_value("adjusting", None)
    yield from add_setups(case, loaded, response, provenance)
    if sources and inputs and response.new_roots:
        yield from _add_roots(case, loaded, response.new_roots, sources, inputs, bite)
    show_view(case, "setup_with_roots" if case.get_setup_root_models() else "setup")
    return case.setups


def inpaint_case(case: SceneCase, sources: RootSources) -> Steps[SceneRoots]:
    """Replace the case's roots, and check them in its setups."""
    runtime, setups, checks = case.runtime, case.setups, []
    loaded = yield from load_dentition(case, runtime.create_subtask(0, 0.25))
    inputs = yield from load_root_inputs(case, runtime.create_subtask(0.25, 0.4), loaded, sources)
    roots = yield from run_in_worker(tasks.inpaint_teeth, runtime.create_subtask(0.4, 0.95), loaded.dentition, inputs)
    if setups:
        unchanged = _select_unchanged_roots(roots, setups[0].signatures, loaded.summary.signatures)
        arguments = unchanged, [setup.transforms for setup in setups], setups[0].registration
        checks = yield from run_in_worker(tasks.check_setups, runtime.create_subtask(0.95, 1), *arguments)
    result = yield from _add_roots(case, loaded, roots, sources, inputs, None)
    for setup, check in zip(setups, checks, strict=True):
        if setup in case.setups:
            setup.set_root_check(check)
    show_view(case, "setup_with_roots" if case.get_setup_root_models() else "roots")
    return result


def load_root_inputs(case: SceneCase, runtime: Runtime, loaded: LoadedInput, sources: RootSources) -> Steps[RootInputs]:
    cbct = None
    if sources.cbct:
        second = yield from load_second_dentition(sources.cbct, runtime.create_subtask(0, 0.5))
        cbct = Cbct(second.dentition, second.bone)
    subtask = runtime.create_subtask(0.5, 1)
    outlines = yield from resolve_outlines(case, subtask, sources.panoramic, list_natural_teeth(loaded.dentition))
    return RootInputs(outlines, cbct, _get_root_counts(case))


def build_case_provenance(case: SceneCase, kinds: Sequence[str], **options: Any) -> Provenance:
    """Record the case's models and options. Raises InputError for a model file that cannot be used."""
    reading = case.apply_marks(case.reading)
    return build_provenance(kinds, case.runtime.models, {"reading": reading, "device": case.runtime.device, **options})


def build_root_provenance(case: SceneCase, panoramic: PanoramicSource, **options: Any) -> Provenance:
    kinds = [kind for kind in INPAINTING_MODELS if kind != "panoramics" or is_image_source(panoramic)]
    return build_case_provenance(case, kinds, panoramic=bool(panoramic), root_counts=_get_root_counts(case), **options)


def record_input(result: ToothModels, loaded: LoadedInput) -> None:
    """Store the signatures, frames and quality flags of the teeth from which `result` is made."""
    result.set_value("signatures", loaded.summary.signatures)
    result.set_value("frames", loaded.summary.frames)
    result.set_value("quality_flags", loaded.dentition.quality_flags)


def show_view(case: SceneCase, view: views.ViewName) -> None:
    views.show_case(case, view)
    cameras.focus_cameras(views.get_visible_frames(case))


def _get_root_counts(case: SceneCase) -> dict[int, int]:
    artificial = case.get_marked_teeth(*ARTIFICIAL_KINDS)
    return {fdi: count for fdi, count in case.root_counts.items() if fdi not in artificial}


def _select_unchanged_roots(roots: Reconstruction, first: Signatures, second: Signatures) -> Reconstruction:
    """Keep the roots of teeth that are the same in two readings of the input, and the bone if all are."""
    unchanged = find_unchanged_teeth(first, second)
    teeth = {fdi: tooth for fdi, tooth in roots.teeth.items() if fdi in unchanged}
    return replace(roots, teeth=teeth, bone=roots.bone if teeth.keys() == roots.teeth.keys() else {})


def add_setups(
    case: SceneCase, loaded: LoadedInput, response: tasks.ArrangeResponse, provenance: Provenance
) -> Steps[None]:
    """Replace the case's setups. Those of the same input pass their tooth nodes on to the new ones."""
    setups, digest = response.arrangement.setups, compute_digest((loaded.dentition, response.registration))
    titles = [f"setup {index + 1}" for index in range(len(setups))] if len(setups) > 1 else ["setup"]
    released = {
        previous.title: previous.release_nodes(loaded.dentition, setups[0].transforms.keys())
        for previous in case.setups
        if previous.title in titles and previous.get_value("input_digest") == digest
    }
    case.remove_results("Setups")
    jaw_transforms = {get_jaw(fdi): matrix for fdi, matrix in response.registration.items()}
    for title, setup, check in zip(titles, setups, response.checks, strict=True):
        with SceneSetup.build_atomically(title, response.arrangement.notes, provenance) as result:
            record_input(result, loaded)
            result.set_value("input_digest", digest)
            result.set_value("registration", response.registration)
            frames = {jaw: jaw_transforms[jaw] @ frame for jaw, frame in result.frames.items() if jaw in jaw_transforms}
            result.set_value("frames", frames)
            if nodes := released.get(title):
                yield from result.adopt_nodes(nodes, setup)
            else:
                folder_item = result.add_folder(f"{case.name} - {title}", case.parent_item)
                yield from result.create_nodes(loaded.dentition, setup, folder_item)
            result.set_root_check(check)
            yield None
            if title == titles[0] and result.get_layer_models("Start").keys() != jaw_transforms.keys():
                result.set_start_layers(build_layers(loaded.dentition.moved(response.registration).meshes))
        case.node.AddNodeReferenceID("Setups", result.node.GetID())


def _add_roots(
    case: SceneCase,
    loaded: LoadedInput,
    roots: Reconstruction,
    sources: RootSources,
    inputs: RootInputs,
    bite: Mesh | None,
) -> Steps[SceneRoots]:
    provenance = _build_source_provenance(case, sources)
    case.remove_results("Roots")
    with SceneRoots.build_atomically("with root", roots.notes, provenance) as result:
        record_input(result, loaded)
        result.set_value("outlines", inputs.outlines.polygons)
        yield from result.create_nodes(loaded.dentition, roots, case.name, case.parent_item)
        result.set_value("input_digest", _compute_root_digest(result, loaded, inputs, bite, provenance))
    case.set_references("Roots", [result.node])
    return result


def _build_source_provenance(case: SceneCase, sources: RootSources) -> Provenance:
    return build_root_provenance(case, sources.panoramic, cbct=bool(sources.cbct))


def _compute_root_digest(
    roots: SceneRoots, loaded: LoadedInput, inputs: RootInputs, bite: Mesh | None, provenance: Provenance
) -> str:
    """Return a digest of all that `roots` are computed from, and of which of their nodes are intact."""
    return compute_digest(
        (loaded.dentition, inputs, bite, provenance, [*roots.models, *roots.get_layer_models("Bone")])
    )
