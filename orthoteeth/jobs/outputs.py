"""Writes a workflow's result to a directory, for the command line and for Slicer's export."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from orthoteeth.anatomy.numbering import Scheme
from orthoteeth.comparison.result import Comparison
from orthoteeth.io.output_directory import OutputDirectory
from orthoteeth.options import Option
from orthoteeth.progress import Progress
from orthoteeth.reporting import report
from orthoteeth.reporting.comparison_files import write_bone_check, write_comparison, write_movement
from orthoteeth.reporting.html_report import Report
from orthoteeth.reporting.overlay import RootOverlay
from orthoteeth.reporting.result_files import get_setup_directory, write_arrangement, write_reconstruction
from orthoteeth.reporting.stage_files import write_stages
from orthoteeth.reporting.treatment_files import write_crowns, write_gingiva, write_print_models
from orthoteeth.workflows.outlines import Outlines
from orthoteeth.workflows.roots import RootedCase
from orthoteeth.workflows.setups import ArrangedCase
from orthoteeth.workflows.studies import MovedCase

type WorkflowResult = ArrangedCase | RootedCase | Comparison | MovedCase

PICTURE_FILE, REPORT_FILE = "picture.png", "report.html"


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """Options that change which files are written, but not the result."""

    report: Annotated[bool, Option("Report", "Also write report.html, which names no patient.")] = False
    report_label: Annotated[
        str, Option("Name on the report", "Write a report with this heading, such as the patient's name.")
    ] = ""
    universal: Annotated[
        bool, Option("Universal numbers", "Show teeth as Universal numbers, such as #3, in messages and reports.")
    ] = False

    @property
    def scheme(self) -> Scheme:
        return "universal" if self.universal else "fdi"

    @contextmanager
    def write_result(
        self,
        result: WorkflowResult,
        output: OutputDirectory,
        record: Mapping[str, Any],
        progress: Progress,
        subdirectory: str = "",
    ) -> Iterator[Path]:
        """Write `result` and its report to a draft directory, yield that for further files, and then publish it.

        Args:
            result: What to write.
            output: The destination.
            record: Further entries for orthoteeth.json, such as the quality flags.
            progress: Reaches 1 when cancelling is no longer possible.
            subdirectory: Where in the destination the result's files go. The report stays at the top.
        """
        with output.stage_files(**record) as draft:
            self.write_files(draft / subdirectory, result, progress.select_range(0.1, 0.8))
            progress(0.8, "Writing the report")
            self.write_report(draft, result, output)
            yield draft
            for _ in range(2):  # The second call catches a cancellation that came before the first was reported.
                progress(1, "Moving the files into place")

    def write_files(self, directory: Path, result: WorkflowResult, progress: Progress) -> None:
        progress(0, "Writing the files")
        match result:
            case ArrangedCase():
                _write_setups(directory, result, self.scheme, progress)
            case RootedCase(_, roots):
                write_reconstruction(directory, roots, scheme=self.scheme)
            case Comparison():
                write_comparison(directory, result, scheme=self.scheme)
            case MovedCase(_, after, movement):
                write_movement(directory, movement, after, scheme=self.scheme)

    def write_report(self, directory: Path, result: WorkflowResult, output: OutputDirectory) -> None:
        if self.report or self.report_label:
            _build_report(result).write(directory / REPORT_FILE, self.report_label, output.provenance, self.scheme)


def _write_setups(directory: Path, case: ArrangedCase, scheme: Scheme, progress: Progress) -> None:
    arrangement, roots, registration = case.checked_arrangement, case.roots, case.registration
    write_arrangement(directory, case.dentition, arrangement, roots=roots, registration=registration, scheme=scheme)
    subtasks = progress.split_range(len(arrangement.setups))
    for index, (setup, check, subtask) in enumerate(zip(arrangement.setups, case.checks, subtasks, strict=True)):
        setup_directory = get_setup_directory(directory, index + 1)
        if roots and check.bone:
            write_bone_check(setup_directory, roots, setup.transforms, check.bone)
        if not case.treatments:
            continue
        treatment = case.treatments[index]
        write_gingiva(setup_directory, treatment.model)
        write_crowns(setup_directory, treatment.model)
        split = 0.1 if treatment.is_printed else 1
        if setup.stages:
            stage_progress = subtask.select_range(0, split)
            write_stages(setup_directory, case.dentition.meshes, roots, registration, treatment.model, stage_progress)
        if treatment.is_printed:
            write_print_models(setup_directory, treatment.model, treatment.attachments, subtask.select_range(split, 1))


def _build_report(result: WorkflowResult) -> Report:
    match result:
        case ArrangedCase():
            return report.build_setup_report(
                result.dentition,
                result.checked_arrangement,
                result.roots,
                plan=result.plan,
                treatment=result.treatments[0].model if result.treatments else None,
                attachments=result.treatments[0].attachments if result.treatments else {},
                panoramic=_build_overlay(result.outlines),
            )
        case RootedCase():
            return report.build_roots_report(result.dentition, result.roots, panoramic=_build_overlay(result.outlines))
        case Comparison():
            return report.build_comparison_report(result)
        case MovedCase():
            page = report.build_movement_report(result.before, result.after, result.movement)
            return replace(page, title="Progress check") if "progress" in result.movement.tables else page


def _build_overlay(outlines: Outlines) -> RootOverlay | None:
    return RootOverlay(outlines.image, outlines.polygons) if outlines.polygons else None
