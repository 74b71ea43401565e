"""Raw scans, a panoramic or merged CBCT labels to numbered teeth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from orthoteeth.anatomy.dentition import list_quality_messages
from orthoteeth.errors import InputError
from orthoteeth.io.images import is_image, read_image
from orthoteeth.io.output_directory import OutputDirectory, encode_quality_flags
from orthoteeth.io.reading import contains_teeth, list_images, read_parts
from orthoteeth.io.writing import write_tables
from orthoteeth.jobs.inputs import outline_file
from orthoteeth.jobs.job import DrawPicture, Job
from orthoteeth.jobs.outputs import PICTURE_FILE
from orthoteeth.messages import Message
from orthoteeth.options import Option
from orthoteeth.provenance import READING_MODELS
from orthoteeth.reporting import segmentation_files
from orthoteeth.reporting.picture import draw_case
from orthoteeth.reporting.result_files import write_summary
from orthoteeth.segmentation.intake import apply_corrections
from orthoteeth.segmentation.result import SegmentedInput, SegmentedPanoramic
from orthoteeth.workflows.outlines import describe_outline_flags, describe_outlines
from orthoteeth.workflows.runtime import Runtime

_INPUT_HELP = "A scan of one jaw, a panoramic or a label map; or one patient's scans and panoramic together."


@dataclass(frozen=True)
class SegmentOutput:
    """The teeth in the 3D input (`solid`), and in the panoramic."""

    solid: SegmentedInput
    panoramic: SegmentedPanoramic | None


@dataclass(frozen=True)
class Segment(Job[SegmentOutput]):
    """Find and number the teeth in raw scans, a panoramic or merged CBCT labels."""

    name, table_name, input_fields = "segment", "teeth", ("inputs",)

    inputs: Annotated[Sequence[Path], Option("Input", _INPUT_HELP, flag="INPUT...")]
    picture: DrawPicture = False

    @property
    def model_kinds(self) -> Sequence[str]:
        kinds = [] if all(map(is_image, self.inputs)) else [*READING_MODELS]
        if any(is_image(path) or path.is_dir() for path in self.inputs):
            kinds.append("panoramics")
        return kinds

    def _run_workflow(self, output: OutputDirectory, runtime: Runtime) -> SegmentOutput:
        images = [path for path in self.inputs if is_image(path)]
        if len(images) > 1:
            raise InputError(f"{len(images)} images were given. Give one patient's panoramic, or use `batch segment`.")
        image = read_image(images[0]) if images else None
        directory_images = [file for path in self.inputs if path.is_dir() for file in list_images(path)]
        if not images and len(directory_images) == 1:
            images = directory_images
        solid_paths = [path for path in self.inputs if not set(self._list_files(path)) <= set(images)]
        solid = self._segment_solids(solid_paths, runtime.create_subtask(0, 0.7))
        detection = None
        try:
            if images:
                image = read_image(images[0]) if image is None else image
                misfits = {fdi for fdi, flag in solid.quality_flags.items() if flag.misfit}
                teeth = solid.teeth.keys() - misfits
                detection = outline_file(images[0], image, teeth, runtime.create_subtask(0.7, 0.95)).detection
        except InputError:
            if not solid_paths or images[0] in self.inputs:  # Otherwise it may be a photograph beside the scans.
                raise

        notes, findings = list(solid.notes), list_quality_messages(solid.quality_flags)
        if detection:
            notes += describe_outlines(detection)
            findings += describe_outline_flags(detection.quality_flags)
        elif directory_images:
            notes.append(Message("images_skipped"))
        if findings:
            notes.append(Message("correction_options"))
        with output.stage_files(**encode_quality_flags(solid.quality_flags)) as draft:
            segmentation_files.write_segmented(draft, solid)
            write_tables(draft, {self.table_name: segmentation_files.build_tooth_table(solid, detection)})
            write_summary(draft, notes, findings, self.scheme)
            if detection:
                segmentation_files.write_detected_outlines(draft, detection, images[0], output.path)
            if self.picture and solid.teeth:
                draw_case(solid.teeth, None, None, "Segmented teeth", in_occlusion=False).save(draft / PICTURE_FILE)
            if self.picture and detection and image is not None:
                segmentation_files.draw_outlines(image, detection).save(draft / "outlines.png")
        return SegmentOutput(solid, detection)

    def _list_files(self, path: Path) -> list[Path]:
        images = list_images(path) if path.is_dir() and not contains_teeth(path) else []
        return images if len(images) == 1 else super()._list_files(path)

    def _segment_solids(self, paths: Sequence[Path], runtime: Runtime) -> SegmentedInput:
        """Segment the 3D input. A scan's teeth are not checked for plausibility, so that the user can correct them."""
        reading = self.reading
        if not paths:
            if reading.renumber or reading.merge or reading.mirrored:
                raise InputError(
                    "Those corrections are for 3D input. Correct outlines.json in labelme, or flip the image."
                )
            return SegmentedInput({}, {})
        segmented = reading.segment_parts(read_parts(paths, labels=False), runtime)
        renumber = {
            old: new for old, new in reading.renumber.items() if old in segmented.teeth or not segmented.remaining_parts
        }
        corrected = apply_corrections(segmented, renumber=renumber, merge=reading.merge, confirm=reading.confirm)
        if segmented.scans and not segmented.remaining_parts:
            return corrected
        dentition = reading.build_dentition(segmented)
        return replace(corrected, teeth=dentition.meshes, quality_flags=dentition.quality_flags, notes=dentition.notes)
