"""The scripting interface of Tooth Inpainting."""

from pathlib import Path

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from orthoteeth.errors import InputError
from orthoteeth.scene import views
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import SceneJob
from orthoteeth.scene.logic import CaseLogic, SceneInput
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.roots import SceneRoots
from orthoteeth.scene.steps import panoramics, planning, studies
from orthoteeth.scene.steps.panoramics import PanoramicSource
from orthoteeth.scene.steps.silhouettes import run_and_draw_silhouettes


class ToothInpaintingLogic(ScriptedLoadableModuleLogic, CaseLogic):
    def outline(self, image: Path | Node) -> SceneJob:
        """Outline the teeth on a panoramic, as a segmentation that can be corrected and that `inpaint` then uses."""
        case = self.case
        return self.start_job(panoramics.outline_teeth(case, case.runtime, image, case.kinds))

    def inpaint(self, outlines: PanoramicSource = None, cbct: SceneInput | SceneCase | None = None) -> SceneJob:
        """Replace the case's roots, which are the job's result.

        Args:
            outlines: A panoramic, as an image file or a volume, or its outlines, as a labelme file or a segmentation.
            cbct: A CBCT segmentation whose roots are used. Teeth that it lacks get estimated roots.
        """
        cbct_case = self.link_case("Cbct", cbct)
        steps = planning.inpaint_case(self.case, planning.RootSources(outlines, cbct_case))
        return self.start_job(run_and_draw_silhouettes(steps, self.case, outlines), cbct_case)

    def compare(
        self,
        cbct: SceneInput | SceneCase | None = None,
        outlines: PanoramicSource = None,
        *,
        register: bool = True,
        as_given: bool = False,
    ) -> SceneJob:
        """Estimate roots and compare them with a CBCT's, replacing the case's last comparison.

        Args:
            cbct: The CBCT segmentation. If None, the input is the CBCT, and its crowns are cut from it.
            outlines: As for `inpaint`.
            register: Whether to align each jaw with the CBCT by its crowns.
            as_given: Whether to compare the input's own roots instead of estimates.
        """
        cbct_case = self.link_case("Reference", cbct)
        return self.start_job(studies.compare_case(self.case, cbct_case, outlines, register, as_given), cbct_case)

    def create_segmentation(self) -> Node:
        """Create a segmentation of the whole teeth at their displayed poses: as scanned, or in the setup."""
        roots, case = self.get_main_result(), self.case
        setup_models = case.get_setup_root_models() if views.get_displayed_result(case) == case.setup else {}
        return roots.add_segmentation(setup_models or case.get_rooted_models(), bool(setup_models))

    def get_main_result(self) -> SceneRoots:
        if roots := self.case.roots:
            return roots
        raise InputError("There are no roots yet. Reconstruct them first.")
