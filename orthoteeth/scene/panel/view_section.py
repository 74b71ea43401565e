"""The view section: which result is shown, of which jaws, and from which direction."""

from functools import partial
from typing import Any

import qt

from orthoteeth.anatomy.numbering import ROWS
from orthoteeth.reporting.dental_views import DENTAL_VIEWS
from orthoteeth.scene import views
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.logic import CaseLogic
from orthoteeth.scene.panel import controls
from orthoteeth.scene.panel.gum_control import GumControl
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.panel.option_bindings import OptionBindings
from orthoteeth.scene.panel.sliders import StageSliders
from orthoteeth.scene.transformed_teeth import TransformedTeeth

_VIEWS: dict[views.ViewName, str] = {
    "input": "Input",
    "setup": "Setup",
    "occlusion": "Setup: distance to the other jaw",
    "setup_with_roots": "Setup with roots",
    "bone": "Setup: roots out of bone",
    "roots": "Roots, before treatment",
    "uncertainty": "Roots: uncertainty",
    "comparison": "Comparison with CBCT",
    "movement": "Movement between scans",
}
_LEGENDS = {
    "comparison": "In the slices, the CBCT's teeth are green and those compared are pink.",
    "movement": "The first scan is blue, and the later one orange.",
}
_INTERSECTING = "The jaws are not in occlusion, so they are shown one at a time."
_JAWS = {"both": "Both jaws", "upper": "Upper jaw", "lower": "Lower jaw"}
_OVERLAYS = {"overlay": "the start", "overlay_cbct": "the CBCT", "overlay_later": "the later scan"}


class ViewSection:
    def __init__(self, form: Any, logic: CaseLogic, runner: JobRunner) -> None:
        slot = runner.create_slot
        self._options = OptionBindings(runner, lambda: views.show_case(logic.case))
        view = controls.create_combo_box("view", "What the views show.")
        candidate = controls.create_combo_box("candidate", "The first is the recommended one.")
        jaw = controls.create_combo_box("jaw", "Hide one jaw to see the biting surfaces of the other.")
        self._view = controls.ChoiceControl(view, slot(lambda name: views.show_case(logic.case, name)))
        self._candidate = controls.ChoiceControl(candidate, slot(logic.choose_setup))
        self._jaw = controls.ChoiceControl(jaw, slot(lambda name: _select_jaw(logic.case, name)))
        self._were_jaws_intersecting = False
        self._overlays = {key: qt.QCheckBox(f"Overlay {subject}") for key, subject in _OVERLAYS.items()}
        for key, check_box in self._overlays.items():
            controls.set_widget_name(check_box, f"{key}CheckBox", "In another colour, in the 3D view.")
            self._options.bind_widget(key, check_box, views.OVERLAY_DEFAULTS[key])
        self._buttons, directions = {}, qt.QHBoxLayout()
        for name in DENTAL_VIEWS:
            tooltip = f"The {name} jaw alone, from the bite." if name in ROWS else f"From the patient's {name}."
            on_click = slot(partial(logic.set_view_direction, name))
            self._buttons[name] = controls.create_button(name.capitalize(), f"{name}Button", tooltip, on_click)
            self._buttons[name].setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
            directions.addWidget(self._buttons[name])
        self.gum = GumControl(logic, runner)
        self._legend = controls.create_text_label("keyLabel")
        self._rows = controls.FormRows(form)
        self._rows.add_row("view", "Show:", view, self.gum.widget)
        self._rows.add_row("candidate", "Candidate:", candidate)
        self._rows.add_row("jaw", "Jaws:", jaw, *self._overlays.values())
        form.addRow("Look at:", directions)
        form.addRow(self._legend)
        self.sliders = StageSliders(form)

    def show_case(self, case: SceneCase) -> None:
        view, available, setups = views.get_current_view(case), views.list_available_views(case), case.setups
        self._view.show_value(view, {name: _VIEWS[name] for name in available})
        self._candidate.show_value(case.setup, {setup: setup.title.capitalize() for setup in setups})
        self._rows.set_visibility(view=len(available) > 1, candidate=len(setups) > 1)
        self._options.show_case(case)
        is_intersecting = views.are_jaws_intersecting(case)
        if is_intersecting != self._were_jaws_intersecting:
            self._were_jaws_intersecting = is_intersecting
            views.show_case(case)
        jaws = views.get_visible_jaws(case)
        titles = {name: title for name, title in _JAWS.items() if name != "both" or not is_intersecting}
        self._jaw.show_value(jaws[0] if len(jaws) == 1 else "both", titles)
        self.gum.show_case(case, view)
        legends = (_LEGENDS.get(view), is_intersecting and _INTERSECTING, self.gum.describe_gum())
        self._legend.text = " ".join(legend for legend in legends if legend)
        self._legend.visible = bool(self._legend.text)
        for key, check_box in self._overlays.items():
            check_box.visible = key == views.OVERLAY_OPTIONS.get(view)
        for jaw in ROWS:
            self._buttons[jaw].enabled = jaw in views.get_all_frames(case)
        result = views.get_displayed_result(case)
        self.sliders.show_result(result if isinstance(result, TransformedTeeth) and view != "bone" else None)


def _select_jaw(case: SceneCase, name: str) -> None:
    case.set_value("jaw", name)
    views.show_case(case)
