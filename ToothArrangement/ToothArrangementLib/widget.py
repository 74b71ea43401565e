"""The panel of Tooth Arrangement."""

from collections.abc import Sequence
from functools import partial

import qt

from orthoteeth.arrangement.plan import Plan
from orthoteeth.scene import sources
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import SceneJob
from orthoteeth.scene.panel.base import BasePanel
from orthoteeth.scene.panel.controls import ChoiceControl, create_advanced_section, set_widget_name
from orthoteeth.scene.panel.menu import MenuAction
from orthoteeth.scene.tooth_models import ToothModels
from orthoteeth.workflows.treatment import TreatmentOptions
from ToothArrangementLib.adjustment_section import AdjustmentSection
from ToothArrangementLib.attachment_section import AttachmentSection
from ToothArrangementLib.logic import ToothArrangementLogic
from ToothArrangementLib.movement_section import MovementSection
from ToothArrangementLib.progress_section import ProgressSection
from ToothArrangementLib.tooth_selector import ToothSelector

_CHART_FIELDS = ("lock", "extract", "close", "movements")  # The tooth chart and the Adjust page set these.


class ToothArrangementWidget(BasePanel):
    logic_class = ToothArrangementLogic

    def build_module_widgets(self) -> None:
        ui = self.ui
        self.apply_button.toolTip = "Propose a setup, replacing the last one. Adjusted teeth keep their poses."
        plan_form = self.tabs.add_page("Plan", ui.planPage)
        self._adjustment = AdjustmentSection(self.tabs.add_page("Adjust"), self.logic, self.runner)
        stages_form = self.tabs.add_page("Stages")
        export_form = self.add_export_page().options_form
        self.options.add_fields(TreatmentOptions, export_form, export_form, ["gingiva", "attachments"])
        self.tabs.add_page("Progress", ui.movementPage, has_apply_button=False)
        advanced = create_advanced_section("advancedSection")
        self.options.add_fields(Plan, plan_form, advanced.layout(), _CHART_FIELDS, stages_form)
        self._attachments = AttachmentSection(stages_form, self.logic, self.runner)
        tooltip = "Estimated, or from the panoramic or CBCT that is selected in Tooth Inpainting."
        roots = set_widget_name(qt.QCheckBox("Add roots"), "rootsCheckBox", tooltip)
        self.options.bind_widget("with_roots", roots, False)
        plan_form.addRow(roots)
        plan_form.addRow(advanced)
        select_bite = self.runner.create_slot(lambda model: self.logic.case.set_references("Bite", [model]))
        self._bite = ChoiceControl(ui.biteComboBox, select_bite)
        self._progress = ProgressSection(ui.movementPage.layout(), self.logic, self.runner, self.options)
        self._movement = MovementSection(ui, self.logic, self.runner, self.options)

    def start_main_job(self) -> SceneJob:
        case = self.logic.case
        return self.logic.arrange(case.get_options(Plan), self.options.get_value(case, "with_roots"))

    def get_results(self, case: SceneCase) -> Sequence[ToothModels | None]:
        return case.setup, case.movement

    def create_tooth_actions(self, fdi: int) -> Sequence[MenuAction]:
        case, actions = self.logic.case, []
        if case.setup and fdi in case.setup.transform_nodes and fdi in case.kinds and not case.is_artificial(fdi):
            is_placed = fdi in case.get_marked_teeth("placed")
            adjust_tooth = partial(self.logic.adjust_tooth, fdi)
            actions.append(MenuAction("Adjust by hand, and lock it there", adjust_tooth, is_placed))
        if fdi in case.movable_teeth:
            edit_movement = partial(self._edit_tooth, "Adjust", self._adjustment.selector, fdi)
            actions.append(MenuAction("Prescribe its movement…", edit_movement))
        if case.setup and case.setup.browser and fdi in case.setup.transforms:
            edit_attachment = partial(self._edit_tooth, "Stages", self._attachments.selector, fdi)
            actions.append(MenuAction("Edit its attachment…", edit_attachment))
        return [*actions, *self._movement.create_tooth_actions(fdi)]

    def show_case(self, case: SceneCase | None, result: ToothModels | None) -> None:
        scans = sources.list_bite_scans(case.selected_nodes) if case else []
        titles = {None: "None: the jaws are as scanned", **{scan: scan.GetName() for scan in scans}}
        self._bite.show_value(case and case.get_reference("Bite"), titles)
        has_adjustments = case and case.setup and case.get_marked_teeth("placed")
        self.apply_button.text = "Arrange the rest" if has_adjustments else "Arrange"
        for section in (self._adjustment, self._attachments, self._progress, self._movement):
            section.show_case(case)

    def _edit_tooth(self, page: str, selector: ToothSelector, fdi: int) -> None:
        self.tabs.select_page(page)
        selector.select_tooth(fdi)
