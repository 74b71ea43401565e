"""Crowns or raw scans to whole teeth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, ClassVar

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.arrangement.bite import is_in_occlusion
from orthoteeth.inpainting.result import Reconstruction
from orthoteeth.io.output_directory import OutputDirectory
from orthoteeth.io.reading import list_input_files
from orthoteeth.jobs.inputs import outline_file, read_cbct, read_panoramic, read_teeth
from orthoteeth.jobs.job import DrawPicture, Job
from orthoteeth.jobs.outputs import PICTURE_FILE
from orthoteeth.jobs.settings import Reading
from orthoteeth.options import Option
from orthoteeth.provenance import INPAINTING_MODELS
from orthoteeth.reporting.picture import draw_case
from orthoteeth.reporting.segmentation_files import write_detected_outlines
from orthoteeth.workflows.outlines import Outlines, Panoramic, list_natural_teeth
from orthoteeth.workflows.roots import RootedCase, RootInputs, reconstruct_roots
from orthoteeth.workflows.runtime import Runtime

_TEETH_HELP = "One patient's raw scans, numbered tooth meshes or a directory of them, labelled arches, or a label map."

TeethPaths = Annotated[Sequence[Path], Option("Teeth", _TEETH_HELP, flag="INPUT...")]
CbctReading = Annotated[Reading, Option("Reading the CBCT", "It follows --numbering by default.", flag="--cbct-")]


@dataclass(frozen=True, kw_only=True)
class RootJob[Result](Job[Result]):
    """A job that can give crowns their roots."""

    optional_fields: ClassVar[tuple[str, ...]] = ("panoramic", "outlines", "cbct")

    panoramic: Annotated[Path | None, Option("Panoramic", "A panoramic X-ray, whose outlines guide the roots.")] = None
    outlines: Annotated[Path | None, Option("Outlines", "Numbered labelme outlines, in place of those found.")] = None
    cbct: Annotated[Path | None, Option("CBCT", "The patient's segmented CBCT, whose roots and bone are used.")] = None
    cbct_reading: CbctReading = field(default_factory=Reading)
    root_counts: Annotated[
        Mapping[int, int],
        Option("Roots", "The number of roots, where it is not the usual one.", flag="--root-count", metavar="TOOTH:N"),
    ] = field(default_factory=dict)

    @property
    def model_kinds(self) -> Sequence[str]:
        return [kind for kind in INPAINTING_MODELS if kind != "panoramics" or (self.panoramic and not self.outlines)]

    def _list_tooth_files(self, inputs: Sequence[Path]) -> list[Path]:
        """List the files of `inputs`, without those of other options that lie in the same directory."""
        other_files = {path.resolve() for name in self.optional_fields if (path := getattr(self, name))}
        files = list_input_files(inputs)
        return [file for file in files if file.resolve() not in other_files] or files

    def _read_root_inputs(self, dentition: Dentition, panoramic: Panoramic, runtime: Runtime) -> RootInputs:
        cbct = read_cbct([self.cbct], self.cbct_reading, runtime.create_subtask(0, 0.5)) if self.cbct else None
        return RootInputs(
            self._find_outlines(dentition, panoramic, runtime.create_subtask(0.5, 1)), cbct, self.root_counts
        )

    def _find_outlines(self, dentition: Dentition, panoramic: Panoramic, runtime: Runtime) -> Outlines:
        """Outline the teeth. A tooth that the user has confirmed is never taken for an implant or a pontic."""
        outlines = outline_file(self.panoramic, panoramic, list_natural_teeth(dentition), runtime)
        artificial = {fdi: kind for fdi, kind in outlines.artificial_teeth.items() if fdi not in self.reading.confirm}
        return replace(outlines, artificial_teeth=artificial)

    def _write_outlines(self, draft: Path, output: OutputDirectory, inputs: RootInputs | None) -> None:
        if inputs and inputs.outlines.detection and self.panoramic:
            write_detected_outlines(draft, inputs.outlines.detection, self.panoramic, output.path)


@dataclass(frozen=True)
class Inpaint(RootJob[Reconstruction]):
    """Reconstruct whole teeth from crowns."""

    name, table_name, input_fields = "inpaint", "roots", ("inputs",)

    inputs: TeethPaths
    picture: DrawPicture = False

    def _run_workflow(self, output: OutputDirectory, runtime: Runtime) -> Reconstruction:
        panoramic = read_panoramic(self.panoramic, self.outlines)
        dentition = read_teeth(self._list_tooth_files(self.inputs), self.reading, runtime.create_subtask(0, 0.25))
        inputs = self._read_root_inputs(dentition, panoramic, runtime.create_subtask(0.25, 0.4))
        roots = reconstruct_roots(dentition, inputs, runtime.create_subtask(0.4, 0.95))
        with self._publish_result(RootedCase(dentition, roots, inputs.outlines), dentition, output, runtime) as draft:
            self._write_outlines(draft, output, inputs)
            if self.picture:
                in_occlusion = is_in_occlusion(fit_crowns(dentition, self.models))
                picture = draw_case(dentition.meshes, None, roots, "Reconstruction", in_occlusion=in_occlusion)
                picture.save(draft / PICTURE_FILE)
        return roots
