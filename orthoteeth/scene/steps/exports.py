"""Exports any result to a directory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Thread

from orthoteeth.anatomy.numbering import format_tooth_numbers
from orthoteeth.arrangement.result import Arrangement
from orthoteeth.errors import InputError
from orthoteeth.io.output_directory import OutputDirectory, encode_quality_flags, remove_drafts
from orthoteeth.jobs.outputs import OutputOptions
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import Steps, run_in_worker
from orthoteeth.scene.roots import SceneRoots
from orthoteeth.scene.setups import SceneSetup
from orthoteeth.scene.steps.silhouettes import get_stored_outlines
from orthoteeth.scene.steps.treatment import load_gums
from orthoteeth.scene.studies import SceneComparison, SceneMovement
from orthoteeth.scene.tasks import exports as tasks
from orthoteeth.scene.tooth_models import ToothModels
from orthoteeth.scene.treatment import SceneTreatment
from orthoteeth.workflows.roots import RootedCase
from orthoteeth.workflows.treatment import TreatmentOptions

_JOB_NAMES = {"setup": "arrange", "roots": "inpaint", "comparison": "compare", "movement": "movement"}
_CLEANUP_TIMEOUT_S = 3


def export_result(
    case: SceneCase, result: ToothModels, directory: Path, options: OutputOptions, print_models: bool
) -> Steps[Path]:
    case.update_result_flags()
    output = OutputDirectory(directory.absolute(), _JOB_NAMES[result.KIND], (), result.provenance)
    record = encode_quality_flags(result.quality_flags)
    runtime, destination = case.runtime, tasks.Destination(output, options, record)
    new_directories = [path for path in (output.path, *output.path.parents) if not path.exists()]
    try:
        match result:
            case SceneSetup():
                yield from _export_setups(case, result, destination, print_models)
            case SceneRoots():
                roots = result.get_reconstruction(case.get_rooted_models())
                rooted_case = RootedCase(result.get_dentition(), roots, get_stored_outlines(result))
                yield from run_in_worker(tasks.export_result, runtime, destination, rooted_case)
            case SceneComparison():
                yield from run_in_worker(tasks.export_result, runtime, destination, result.get_comparison())
            case SceneMovement():
                arguments = result.get_dentition(), result.get_layers("Later"), result.get_movement()
                yield from run_in_worker(tasks.export_movement, runtime, destination, *arguments)
    except GeneratorExit:  # The worker was killed. The drive may be unresponsive, so Slicer waits only briefly.
        cleanup = Thread(target=_remove_leftovers, args=(output.path, new_directories), daemon=True)
        cleanup.start()
        cleanup.join(_CLEANUP_TIMEOUT_S)
        raise
    return directory


def _export_setups(
    case: SceneCase, chosen: SceneSetup, destination: tasks.Destination, print_models: bool
) -> Steps[None]:
    """Export all candidates, `chosen` first, with the roots that follow them."""
    if adjusted := chosen.find_adjusted_teeth():
        teeth = format_tooth_numbers(adjusted)
        raise InputError(f"The setup no longer holds: {teeth} moved by hand. Arrange again, then export.")
    dentition, start = chosen.get_dentition(), case.setups[0].get_layers("Start")
    candidates = [chosen, *(setup for setup in case.setups if setup != chosen)]
    arrangement = Arrangement(tuple(setup.get_setup() for setup in candidates), tuple(chosen.notes))
    roots = None
    if case.roots and (root_models := case.get_setup_root_models()):
        roots = case.roots.get_reconstruction(root_models)
        models = {**case.roots.provenance.get("models", {}), **chosen.provenance.get("models", {})}
        provenance = chosen.provenance and {**chosen.provenance, "models": models}
        destination = replace(destination, output=replace(destination.output, provenance=provenance))
    edits = {fdi: spec for fdi, spec in case.attachment_edits.items() if fdi in chosen.transforms}
    has_gum = case.shows_gum and bool(SceneTreatment(chosen.node).gum_models)
    options = TreatmentOptions(gingiva=has_gum, print_models=print_models, attachments=edits)
    if options != TreatmentOptions() or chosen.browser:
        dentition = replace(dentition, gums=(yield from load_gums(case, chosen)))
    arguments = dentition, arrangement, chosen.registration, start, roots, get_stored_outlines(case.roots), options
    yield from run_in_worker(tasks.export_setups, case.runtime, destination, *arguments)


def _remove_leftovers(output_directory: Path, new_directories: Sequence[Path]) -> None:
    """Remove the export's draft, and the directories that it created if they are empty."""
    with suppress(OSError):
        remove_drafts(output_directory)
        for directory in new_directories:
            directory.rmdir()
