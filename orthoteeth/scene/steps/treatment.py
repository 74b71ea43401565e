"""Adds the gum and the attachments to a setup. The panel runs these steps in the background, after arranging."""

from collections.abc import Mapping
from dataclasses import replace

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import Jaw
from orthoteeth.arrangement.result import Setup
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.scene import views
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import Steps, run_in_worker
from orthoteeth.scene.layers import split_layers
from orthoteeth.scene.setups import SceneSetup
from orthoteeth.scene.tasks import treatment as tasks
from orthoteeth.scene.treatment import SceneTreatment
from orthoteeth.workflows.setups import invert_transforms


def add_gum(case: SceneCase, setup: SceneSetup) -> Steps[SceneTreatment]:
    """Add closed crowns and a gum to `setup`. The gum is generated where `load_gums` has none."""
    gums = yield from load_gums(case, setup)
    reductions = {name: table for name, table in setup.tables.items() if name == "ipr"}
    planned = Setup(setup.transforms, reductions, (), {}, setup.stages)
    response = yield from run_in_worker(tasks.build_gum, case.runtime, _get_teeth(case, setup), planned, gums)
    treatment = SceneTreatment(setup.node)
    if setup in case.setups:
        yield from treatment.set_gum(response, generated=response.gingiva.keys() - gums.keys())
        views.show_case(case)
    return treatment


def load_gums(case: SceneCase, setup: SceneSetup) -> Steps[Mapping[Jaw, Mesh]]:
    """Return the scanned gum of each jaw, unless the input was deleted or has changed since `setup` was made."""
    if not case.has_teeth or case.is_outdated(setup) or not (case.segmented or case.input_summary):
        return {}
    if case.segmented and (gums := case.get_gums()):
        return gums
    return (yield from run_in_worker(tasks.read_gums, case.runtime, case.take_input_snapshot())) if case.inputs else {}


def update_attachments(case: SceneCase, setup: SceneSetup) -> Steps[SceneTreatment]:
    """Replace the setup's attachments with the proposed ones, as edited in `case`."""
    stored_edits = case.get_value("attachments", {})
    edits = {fdi: spec for fdi, spec in case.attachment_edits.items() if fdi in setup.transforms}
    arguments = _get_teeth(case, setup), setup.transforms, setup.registration, edits
    attachments = yield from run_in_worker(tasks.place_attachments, case.runtime, *arguments)
    treatment = SceneTreatment(setup.node)
    if setup in case.setups:
        treatment.set_attachments(attachments, stored_edits)
        views.show_case(case)
    return treatment


def _get_teeth(case: SceneCase, setup: SceneSetup) -> Dentition:
    """Return the teeth before treatment in the scene's coordinates, including those that are to be extracted."""
    start = Dentition.of(split_layers(case.setups[0].get_layers("Start"))).moved(invert_transforms(setup.registration))
    teeth = {**start.teeth, **setup.get_dentition().teeth}
    return Dentition({fdi: replace(t, kind="implant") if case.is_artificial(fdi) else t for fdi, t in teeth.items()})
