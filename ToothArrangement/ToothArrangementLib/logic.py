"""The scripting interface of Tooth Arrangement."""

from collections.abc import Mapping

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from orthoteeth.anatomy.numbering import get_jaw
from orthoteeth.arrangement.plan import Plan
from orthoteeth.errors import InputError
from orthoteeth.scene import views
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import SceneJob
from orthoteeth.scene.logic import CaseLogic, SceneInput
from orthoteeth.scene.setups import SceneSetup
from orthoteeth.scene.steps import panoramics, planning, progress, studies, treatment
from orthoteeth.scene.steps.silhouettes import run_and_draw_silhouettes
from orthoteeth.treatment.attachments import AttachmentSpec
from orthoteeth.workflows.progress import ProgressOptions


class ToothArrangementLogic(ScriptedLoadableModuleLogic, CaseLogic):
    def arrange(self, plan: Plan = Plan(), roots: bool = False) -> SceneJob:  # noqa: B008 (a Plan is immutable)
        """Replace the case's setups. The job's result is the list of candidates.

        Args:
            plan: The treatment plan, to which the chart's marks and the manual adjustments are added.
            roots: Whether to add roots, from any panoramic or CBCT that is selected in Tooth Inpainting.
        """
        case = self.case
        cbct = case.get_linked_case("Cbct") if roots else None
        panoramic = panoramics.get_selected_panoramic(case) if roots else None
        steps = planning.arrange_case(case, plan, planning.RootSources(panoramic, cbct) if roots else None)
        return self.start_job(run_and_draw_silhouettes(steps, case, panoramic), cbct)

    def adjust_tooth(self, fdi: int) -> None:
        """Show interaction handles on a tooth of the setup. The next `arrange` locks it at its adjusted pose."""
        case, setup = self.case, self.get_main_result()
        setup.detach_from_stages(fdi)
        case.mark(fdi, "placed")
        case.set_value("adjusting", fdi)
        if case.get_value("jaw") != get_jaw(fdi):
            case.set_value("jaw", "both")
        if case.get_value("view") == "bone":  # The teeth of that view have no transforms.
            case.set_value("view", "setup_with_roots")
        self.choose_setup(setup)

    def prescribe_movement(self, fdi: int, **values: float | None) -> None:
        """Set a tooth's total movements for the panel's next Arrange. This replaces its mark in the chart.

        Args:
            fdi: The tooth.
            **values: mm for `mesial`, `buccal` and `extrusion`, and degrees for `tip`, `torque` and `rotation`. None
                leaves that movement to the arrangement again.
        """
        case = self.case
        merged = case.get_tooth_values("movements").get(fdi, {}) | values
        case.mark(fdi, None)
        case.set_entry("movements", fdi, {name: value for name, value in merged.items() if value is not None} or None)
        if case.setup:
            views.show_case(case)

    def add_gum(self) -> SceneJob:
        """Show the selected setup with closed crowns and a gum. The result's `update_gum` deforms it after a move."""
        self.case.set_value("gum", True)
        self.case.set_value("view", "setup")
        return self.start_job(treatment.add_gum(self.case, self.get_main_result()))

    def edit_attachments(self, edits: Mapping[int, AttachmentSpec] = {}) -> SceneJob:
        """Place the selected setup's proposed attachments, with `edits` in place of the case's earlier edits."""
        self.case.set_value("attachments", edits)
        return self.start_job(treatment.update_attachments(self.case, self.get_main_result()))

    def measure_movement(
        self, later: SceneInput | SceneCase | None, reference: studies.SceneReference = None
    ) -> SceneJob:
        """Measure the movement from the case's teeth to a later scan's, replacing the case's last movement.

        Args:
            later: The later scan.
            reference: What did not move: FDI numbers, or markups around a region of the first scan. Alternatively a
                transform node or LPS matrix from the later scan to the first, or None for the best fit.
        """
        later_case = self._link_later_case(later)
        return self.start_job(studies.measure_movement(self.case, later_case, reference), later_case)

    def check_progress(self, later: SceneInput | SceneCase | None, options: ProgressOptions | None = None) -> SceneJob:
        """Check a later scan against the selected setup. The result replaces the case's last movement.

        With `options.restage`, the stages from that scan to the setup replace the setups of the later scan's case.
        """
        later_case = self._link_later_case(later)
        steps = progress.check_case_progress(self.case, later_case, options or ProgressOptions())
        return self.start_job(steps, later_case)

    def _link_later_case(self, later: SceneInput | SceneCase | None) -> SceneCase:
        if later_case := self.link_case("Later", later):
            return later_case
        raise InputError("No later scan is chosen. Load it, and choose the first scan as Teeth and it as Later scan.")

    def get_main_result(self) -> SceneSetup:
        if setup := self.case.setup:
            return setup
        raise InputError("There is no setup yet. Arrange the teeth first.")
