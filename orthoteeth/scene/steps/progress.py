"""Checks a later scan against the case's setup, and restages it."""

from orthoteeth.arrangement.plan import Plan
from orthoteeth.errors import InputError
from orthoteeth.options import restore_options
from orthoteeth.provenance import READING_MODELS
from orthoteeth.scene import views
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import Steps, run_in_worker
from orthoteeth.scene.steps import planning
from orthoteeth.scene.steps.teeth import load_second_dentition
from orthoteeth.scene.studies import SceneMovement
from orthoteeth.scene.tasks import progress as tasks
from orthoteeth.workflows.progress import ProgressOptions, StoredPlan


def check_case_progress(case: SceneCase, later: SceneCase, options: ProgressOptions) -> Steps[SceneMovement]:
    """Replace the case's movement result with a progress check. New stages replace the setups of `later`."""
    setup, runtime = case.setup, case.runtime
    if not setup:
        raise InputError("There is no setup to check the scan against. Arrange the first scan, or open its scene.")
    plan = restore_options(Plan, setup.provenance.get("options", {}).get("plan", {}))
    stored = StoredPlan(setup.get_dentition(), setup.get_setup(), plan)
    setup_values = {name: setup.get_value(name) for name in ("signatures", "registration", "frames")}
    registration = setup.registration
    provenance = planning.build_case_provenance(case, READING_MODELS, plan=plan, **vars(options))
    loaded = yield from load_second_dentition(later, runtime.create_subtask(0, 0.3))
    arguments = stored, registration, loaded.dentition, options
    check, layers, restaged = yield from run_in_worker(tasks.check_scan, runtime.create_subtask(0.3, 1), *arguments)
    case.remove_results("Movement")
    with SceneMovement.build_atomically("start of the plan", check.notes, provenance) as result:
        for name, value in (setup_values | {"quality_flags": loaded.dentition.quality_flags}).items():
            result.set_value(name, value or {})
        folder_item = result.add_folder(f"{case.name} - progress", case.parent_item)
        yield from result.create_nodes(stored.start, check, layers, folder_item)
    case.set_references("Movement", [result.node])
    if restaged:
        yield from planning.add_setups(later, loaded, restaged, provenance)
        views.hide_case(later)
    planning.show_view(case, "movement")
    return result
