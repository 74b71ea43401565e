"""The panel of Tooth Inpainting."""

from collections.abc import Sequence
from functools import partial

from orthoteeth.anatomy.numbering import get_tooth_type
from orthoteeth.inpainting.shape_space import ROOT_COUNTS
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import SceneJob
from orthoteeth.scene.panel.base import BasePanel
from orthoteeth.scene.panel.controls import create_button
from orthoteeth.scene.panel.input_section import SourceSelector
from orthoteeth.scene.panel.menu import MenuAction
from orthoteeth.scene.roots import SceneRoots
from orthoteeth.scene.steps import panoramics
from orthoteeth.scene.tooth_models import ToothModels
from ToothInpaintingLib.logic import ToothInpaintingLogic
from ToothInpaintingLib.panoramic_section import PanoramicSection

_COUNT_TITLES = {None: "Automatic number of roots", 1: "One root", 2: "Two roots", 3: "Three roots"}
_COMPARED_TITLES = {False: "Estimated roots", True: "The input's whole teeth, as they are"}


class ToothInpaintingWidget(BasePanel):
    logic_class = ToothInpaintingLogic

    def build_module_widgets(self) -> None:
        logic = self.logic
        ui, slot = self.ui, self.runner.create_slot
        self.apply_button.toolTip = "Give each natural tooth a root, replacing the last result."
        self.tabs.add_page("Roots", ui.sourcesPage)
        self.tabs.add_page("Compare", ui.comparePage, has_apply_button=False)
        self._panoramic = PanoramicSection(ui, logic, self.runner, self.options)
        self._cbct = SourceSelector(ui.cbctComboBox, slot(partial(logic.link_case, "Cbct")), "None: estimate the roots")
        self._reference = SourceSelector(
            ui.referenceComboBox, slot(partial(logic.link_case, "Reference")), "The input itself"
        )
        self.options.bind_widget("as_given", ui.comparedComboBox, False, _COMPARED_TITLES)
        self.options.bind_widget("register", ui.registerCheckBox, True)
        ui.compareButton.connect("clicked()", slot(self._start_comparison))
        tooltip = "A segment for each whole tooth, at its displayed pose."
        self._segmentation = create_button(
            "Create a segmentation", "segmentationButton", tooltip, slot(logic.create_segmentation)
        )
        self.add_export_page().form.addRow(self._segmentation)

    def start_main_job(self) -> SceneJob:
        case = self.logic.case
        return self.logic.inpaint(panoramics.get_selected_panoramic(case), case.get_linked_case("Cbct"))

    def get_results(self, case: SceneCase) -> Sequence[ToothModels | None]:
        return case.roots, case.comparison

    def create_tooth_actions(self, fdi: int) -> Sequence[MenuAction]:
        case = self.logic.case
        current, counts = case.root_counts.get(fdi), sorted(ROOT_COUNTS[get_tooth_type(fdi)])
        if not current and (len(counts) == 1 or case.kinds.get(fdi) != "natural" or case.is_artificial(fdi)):
            return []
        return [
            MenuAction(_COUNT_TITLES[count], partial(case.set_root_count, fdi, count), count == current)
            for count in (None, *counts)
        ]

    def show_case(self, case: SceneCase | None, result: ToothModels | None) -> None:
        ui, is_self_check = self.ui, not (case and case.get_linked_case("Reference"))
        self._panoramic.show_case(case)
        self._cbct.show_linked_case(case, "Cbct", or_itself=True)
        self._reference.show_linked_case(case, "Reference")
        has_cbct = case and case.get_linked_case("Cbct")
        self.apply_button.text = "Join the CBCT's roots" if has_cbct else "Reconstruct roots"
        ui.comparedLabel.visible = ui.comparedComboBox.visible = ui.registerCheckBox.visible = not is_self_check
        ui.compareButton.text = "Cut its crowns, reconstruct and compare" if is_self_check else "Compare"
        self._segmentation.visible = isinstance(result, SceneRoots)

    def _start_comparison(self) -> SceneJob:
        case = self.logic.case
        cbct, register = case.get_linked_case("Reference"), self.options.get_value(case, "register")
        as_given = bool(cbct) and self.options.get_value(case, "as_given")
        return self.logic.compare(cbct, panoramics.get_selected_panoramic(case), register=register, as_given=as_given)
