"""Teeth or raw scans to a setup, with or without roots."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from orthoteeth.arrangement.plan import Plan, StageLimits
from orthoteeth.arrangement.result import Arrangement
from orthoteeth.io.output_directory import OutputDirectory
from orthoteeth.io.reading import read_surface_mesh
from orthoteeth.io.transforms import read_transforms
from orthoteeth.io.writing import write_teeth
from orthoteeth.jobs.inpaint import RootJob, TeethPaths
from orthoteeth.jobs.inputs import read_panoramic, read_teeth_and_bone
from orthoteeth.jobs.job import DrawPicture, Job
from orthoteeth.jobs.outputs import PICTURE_FILE
from orthoteeth.messages import Message
from orthoteeth.networks.weights import choose_weights
from orthoteeth.options import Option
from orthoteeth.provenance import ARRANGEMENT_MODELS
from orthoteeth.reporting.picture import draw_case
from orthoteeth.reporting.result_files import write_summary
from orthoteeth.workflows.roots import RootInputs
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.setups import ArrangedCase, arrange_teeth
from orthoteeth.workflows.treatment import TreatmentOptions


@dataclass(frozen=True)
class Arrange(RootJob[Arrangement], TreatmentOptions):
    """Propose a setup, with movements and measurements."""

    name, table_name, input_fields = "arrange", "movements", ("inputs",)
    optional_fields = (*RootJob.optional_fields, "bite", "place")

    inputs: TeethPaths
    plan: Annotated[Plan, Option("Treatment plan", "")] = field(default_factory=Plan)
    bite: Annotated[Path | None, Option("Bite scan", "A bite scan, for jaws that are not in occlusion.")] = None
    place: Annotated[Path | None, Option("Place", "Lock the teeth of this transforms file where it puts them.")] = None
    roots: Annotated[
        bool, Option("With roots", "Also reconstruct roots, move them with the crowns and check them in the setup.")
    ] = False
    picture: DrawPicture = False

    @property
    def has_roots(self) -> bool:
        return bool(self.roots or self.panoramic or self.outlines or self.cbct or self.root_counts)

    @property
    def model_kinds(self) -> Sequence[str]:
        return sorted({*ARRANGEMENT_MODELS, *(super().model_kinds if self.has_roots else ())})

    def _run_workflow(self, output: OutputDirectory, runtime: Runtime) -> Arrangement:
        panoramic = read_panoramic(self.panoramic, self.outlines)
        plan = replace(self.plan, placed={**self.plan.placed, **(read_transforms(self.place) if self.place else {})})
        if self.print_models and not plan.stages:
            plan = replace(plan, stages=StageLimits())
        files = self._list_tooth_files(self.inputs)
        with ThreadPoolExecutor(1) as pool:  # Decompress the models meanwhile. An error recurs where they are used.
            for kind in ("crowns", "tanet"):
                pool.submit(choose_weights, kind, runtime.models)
            dentition, bone = read_teeth_and_bone(files, self.reading, runtime.create_subtask(0, 0.2))
        bite = self.reading.convert_to_millimetres(read_surface_mesh(self.bite)) if self.bite else None
        root_inputs = None
        if self.has_roots:
            root_inputs = self._read_root_inputs(dentition, panoramic, runtime.create_subtask(0.2, 0.25))
        writing_start = 0.4 if self.print_models else 0.9
        subtask = runtime.create_subtask(0.25, writing_start)
        case = arrange_teeth(dentition, plan, bite, root_inputs, subtask.create_subtask(0, 0.9), bone)
        shows_gum = bool(dentition.gums and (self.picture or self.report or self.report_label))
        case = replace(self, gingiva=self.gingiva or shows_gum).add_treatments(case, subtask.create_subtask(0.9, 1))
        with self._publish_result(case, case.dentition, output, runtime, writing_start) as draft:
            self._write_outlines(draft, output, root_inputs)
            if self.picture:
                _draw_setup(draft, case, "Setup")
        return case.checked_arrangement


@dataclass(frozen=True)
class Demo(Job[Arrangement]):
    """Make a synthetic patient, arrange it, give it roots and draw it."""

    name, table_name, input_fields = "demo", "setup/movements", ()

    @property
    def model_kinds(self) -> Sequence[str]:
        return ("crowns", "norms", "tanet", "toothinpaintor")

    def _run_workflow(self, output: OutputDirectory, runtime: Runtime) -> Arrangement:
        from orthoteeth.anatomy.synthetic import synthetic_patient

        dentition = replace(synthetic_patient(), notes=(Message("synthetic_patient"),))
        case = arrange_teeth(dentition, Plan(), None, RootInputs(), runtime.create_subtask(0.1, 0.95))
        arrangement = case.checked_arrangement
        with self.write_result(case, output, {}, runtime.progress.select_range(0.95, 1), "setup") as draft:
            write_teeth(draft / "teeth", dentition.meshes)
            write_summary(draft, [*dentition.notes, *arrangement.notes], arrangement.setups[0].findings, self.scheme)
            _draw_setup(draft, case, "Synthetic patient")
        return arrangement


def _draw_setup(directory: Path, case: ArrangedCase, title: str) -> None:
    setup = case.arrangement.setups[0]
    model = case.treatments[0].model if case.treatments else None
    meshes, in_occlusion = case.dentition.meshes, bool(setup.occlusion)
    picture = draw_case(meshes, setup.transforms, case.roots, title, in_occlusion=in_occlusion, treatment=model)
    picture.save(directory / PICTURE_FILE)
