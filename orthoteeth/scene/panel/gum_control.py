"""The check box that shows a setup's gum, which is built in the background and follows the displayed teeth."""

from functools import partial
from typing import Any

import qt
import slicer

from orthoteeth.errors import Cancelled
from orthoteeth.scene import views
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import SceneJob
from orthoteeth.scene.logic import CaseLogic
from orthoteeth.scene.panel import dialogs
from orthoteeth.scene.panel.controls import ValueControl, create_timer, set_widget_name
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.steps.treatment import add_gum
from orthoteeth.scene.treatment import SceneTreatment


class GumControl:
    def __init__(self, logic: CaseLogic, runner: JobRunner) -> None:
        self._logic, self._runner = logic, runner
        self._treatment: SceneTreatment | None = None
        self._observers = slicer.util.VTKObservationMixin()
        self._timer = create_timer(0, self._update_gum)  # A stage changes every tooth, and the gum is deformed once.
        tooltip = "Show closed crowns in the scanned gum, or in a generated one if the input has none."
        self.widget = set_widget_name(qt.QCheckBox("Gum"), "gumCheckBox", tooltip)
        self._control = ValueControl(self.widget, runner.create_slot(self._set_enabled))

    def show_case(self, case: SceneCase, view: views.ViewName) -> None:
        self.widget.visible = view == "setup"
        self._control.show_value(case.shows_gum)
        self.stop_observing()
        if not (view == "setup" and case.shows_gum and (setup := case.setup)):
            return
        self._treatment = SceneTreatment(setup.node)
        for node in setup.transform_nodes.values():
            self._observers.addObserver(node, node.TransformModifiedEvent, self._schedule_update)
        if self._treatment.gum_models:
            self._update_gum()
        elif self._runner.idle and setup.is_complete:
            start_job = partial(SceneJob, add_gum(case, setup), [setup.node], is_preemptible=True)
            self._runner.run_action(start_job, partial(self._handle_error, case))

    def describe_gum(self) -> str:
        """Return what the user should know about the displayed gum, if anything."""
        if not self._treatment:
            return ""
        if not self._treatment.gum_models:
            return "" if self._runner.idle else "Building the gum…"
        return "The gum is generated, not the patient's." if self._treatment.get_value("generated_gums") else ""

    def stop_observing(self) -> None:
        self._treatment = None
        self._observers.removeObservers()

    def _set_enabled(self, is_enabled: bool) -> None:
        self._logic.case.set_value("gum", is_enabled)
        views.show_case(self._logic.case)

    def _handle_error(self, case: SceneCase, error: Exception) -> None:
        if not isinstance(error, Cancelled) and self._treatment and self._treatment.node.GetScene():
            case.set_value("gum", False)
            dialogs.show_error(error)

    def _schedule_update(self, *_event: Any) -> None:
        self._timer.start()

    def _update_gum(self) -> None:
        if self._treatment and self._treatment.node.GetScene():
            self._treatment.update_gum()
