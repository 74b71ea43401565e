"""The base of both modules' Logic classes. Methods that compute return a SceneJob; a script calls its `wait`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from orthoteeth.anatomy.numbering import ROWS
from orthoteeth.errors import InputError
from orthoteeth.jobs.outputs import OutputOptions
from orthoteeth.scene import cameras, views
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import SceneJob, Steps
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.segmentations import SceneSegmentation
from orthoteeth.scene.setups import SceneSetup
from orthoteeth.scene.sources import InputSource, resolve_source
from orthoteeth.scene.steps import exports, teeth
from orthoteeth.scene.tooth_models import ToothModels

type SceneInput = Node | int | InputSource  # a node, or the subject hierarchy item of a folder of models


class CaseLogic:
    @property
    def case(self) -> SceneCase:
        if case := SceneCase.get_current():
            return case
        raise InputError("No teeth are chosen. Load scans or teeth and choose them, or load a sample.")

    def select(self, teeth: SceneInput, other_jaw: SceneInput | None = None) -> SceneCase:
        """Select the input for both modules, and hide the previous input's results."""
        previous, case = SceneCase.get_current(), SceneCase.get_or_create(resolve_source(teeth))
        case.make_current()
        if other_jaw:
            case.set_references("OtherJaw", resolve_source(other_jaw).nodes)
        if previous and previous != case:
            if previous.has_results:
                views.hide_case(previous)
            views.show_case(case)
        return case

    def load_sample(self, raw: bool = False) -> SceneJob:
        """Add and select the synthetic patient's numbered teeth, or its two `raw` scans. The result is its case."""

        def run_steps() -> Steps[SceneCase]:
            case = self.select((yield from teeth.load_sample(raw)))
            cameras.set_dental_view({"upper": np.eye(4)}, "front")
            return case

        return SceneJob(run_steps())

    def summarize_input(self) -> SceneJob:
        """Read which teeth the input holds into `case.input_summary`, in the background."""
        return SceneJob(teeth.summarize_input(self.case), self.case.inputs, is_preemptible=True)

    def segment(self) -> SceneJob:
        """Find and number the teeth of raw scans or merged CBCT labels. Other jobs do this first if necessary."""
        return self.start_job(teeth.segment_case(self.case, self.case.runtime))

    def renumber(self, changes: Mapping[int, int], segmentation: SceneSegmentation | None = None) -> SceneJob:
        """Change FDI numbers. Like `drop`, `merge` and `confirm`, it corrects `segmentation` or the case's teeth."""
        return self._apply_correction(segmentation, changes, lambda target: target.renumber_teeth(changes))

    def drop(self, fdi: int, segmentation: SceneSegmentation | None = None) -> SceneJob:
        return self._apply_correction(segmentation, {fdi: None}, lambda target: target.drop_tooth(fdi))

    def merge(self, fdi: int, into: int, segmentation: SceneSegmentation | None = None) -> SceneJob:
        return self._apply_correction(segmentation, {fdi: None}, lambda target: teeth.merge_teeth(target, fdi, into))

    def confirm(self, fdi: int, segmentation: SceneSegmentation | None = None) -> SceneJob:
        def confirm_tooth(target: SceneSegmentation) -> None:
            target.confirm_tooth(fdi)
            if target == self.case.segmented:
                self.case.update_result_flags(fdi)

        return self._apply_correction(segmentation, {}, confirm_tooth)

    def choose_setup(self, setup: SceneSetup) -> None:
        """Show another candidate, and make the reconstructed teeth follow it."""
        case = self.case
        case.set_references("Chosen", [setup.node])
        views.show_case(case, None if views.get_displayed_result(case) == setup else "setup")

    def set_view_direction(self, direction: str) -> None:
        """View from the "front", "right" or "left", or the occlusal surface of the "upper" or "lower" jaw alone."""
        case = self.case
        if direction in ROWS or case.get_value("occlusal_view"):
            case.set_value("jaw", direction if direction in ROWS else "both")
            views.show_case(case)
        case.set_value("occlusal_view", direction in ROWS)
        cameras.set_dental_view(views.get_visible_frames(case), direction)

    def export(
        self, folder: Path, result: ToothModels | None = None, label: str = "", print_models: bool = False
    ) -> SceneJob:
        """Write the command line's files to the directory `folder`, with a report whose only name is `label`."""
        options = OutputOptions(report=True, report_label=label, universal=self.case.scheme == "universal")
        result = result or self.get_main_result()
        return SceneJob(exports.export_result(self.case, result, folder, options, print_models))

    def get_main_result(self) -> ToothModels:
        raise NotImplementedError

    def start_job(self, steps: Steps[Any], *others: SceneCase | None) -> SceneJob:
        """Start a job that fails if the input of the current case, or of one of `others`, is deleted."""
        cases = [self.case, *filter(None, others)]
        return SceneJob(steps, [node for case in cases for node in (*case.inputs, case.node)])

    def link_case(self, role: str, other: SceneInput | SceneCase | None) -> SceneCase | None:
        """Link a CBCT or a later scan to the current case. It becomes a case with its own options and chart."""
        case = other if isinstance(other, SceneCase) else None
        if other and not isinstance(other, SceneCase):
            source = resolve_source(other)
            if role == "Cbct" and set(source.nodes) == set(self.case.inputs):  # for its bone, without a scan
                case = self.case
            elif set(source.nodes).isdisjoint(self.case.inputs):
                case = SceneCase.get_or_create(source)
            else:
                raise InputError(f"{source.name} is among the teeth that it would be compared with. Choose another.")
        self.case.set_references(role, [case and case.node])
        return case

    def _apply_correction(
        self,
        segmentation: SceneSegmentation | None,
        changes: Mapping[int, int | None],
        correction: Callable[[SceneSegmentation], Steps[None] | None],
    ) -> SceneJob:
        case = self.case

        def run_steps() -> Steps[SceneSegmentation]:
            # The input is never changed: numbered teeth are first copied into a segmentation.
            target = segmentation or case.segmented or (yield from teeth.segment_case(case, case.runtime))
            yield from correction(target) or ()
            if target == case.segmented:
                teeth.renumber_marks(case, changes)
                case.set_value("view", "input")
            views.show_case(case)
            return target

        return self.start_job(run_steps())
