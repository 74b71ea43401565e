"""Predicted teeth against a CBCT's: existing predictions, or the whole study of one patient."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np

from orthoteeth.comparison.reading import read_whole_teeth
from orthoteeth.comparison.result import Comparison
from orthoteeth.errors import InputError
from orthoteeth.inpainting.result import PREDICTED
from orthoteeth.io.output_directory import OutputDirectory
from orthoteeth.io.reading import read_parts
from orthoteeth.jobs.inpaint import CbctReading, RootJob
from orthoteeth.jobs.inputs import read_cbct, read_panoramic, read_teeth
from orthoteeth.jobs.job import Job
from orthoteeth.jobs.settings import Reading
from orthoteeth.options import Option
from orthoteeth.workflows.roots import RootInputs
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.sources import ExclusionError, attribute_notes, exclude_on_error, name_input_in_errors
from orthoteeth.workflows.studies import compare_whole_teeth, score_predicted_roots

_TEETH_HELP = "Whole teeth, such as a result of inpaint; or a CBCT alone, whose roots are then predicted anew."


@dataclass(frozen=True)
class Compare(Job[Comparison]):
    """Compare predicted teeth with a CBCT's."""

    name, table_name, input_fields = "compare", "metrics", ("teeth", "reference")

    teeth: Annotated[Sequence[Path], Option("Teeth", _TEETH_HELP, flag="TEETH")]
    reference: Annotated[Sequence[Path], Option("CBCT", "The same patient's segmented CBCT.", flag="[REFERENCE]")]
    register: Annotated[bool, Option("Align by the crowns", "First align each jaw by its crowns.")] = False
    cbct_reading: CbctReading = field(default_factory=Reading)

    def _run_workflow(self, output: OutputDirectory, runtime: Runtime) -> Comparison:
        with ThreadPoolExecutor(1) as pool, exclude_on_error("the teeth could not be read"):
            cbct_parts = pool.submit(read_parts, self.reference)  # Decompression leaves a core free.
            dentition = read_teeth(self.teeth, self.reading, runtime.create_subtask(0, 0.1))
            teeth = read_whole_teeth(dentition, self.teeth)
        with exclude_on_error("the CBCT could not be read"):
            with name_input_in_errors("the CBCT", "cbct-"):
                segmented = self.cbct_reading.segment_parts(cbct_parts.result(), runtime.create_subtask(0.1, 0.3))
                cbct = self.cbct_reading.build_dentition(segmented)
            reference_teeth = read_whole_teeth(cbct, self.reference).values()
            if any(np.any(tooth.point_data.get(PREDICTED, 0)) for tooth in reference_teeth):
                raise InputError(
                    f"{self.reference[0]} holds predicted roots, which are no reference. Give the prediction first, "
                    "and the CBCT second."
                )
        notes = attribute_notes("the teeth", dentition.notes)
        result = compare_whole_teeth(teeth, notes, cbct, self.register, runtime.create_subtask(0.3, 0.95))
        with self._publish_result(result, dentition, output, runtime):
            return result


@dataclass(frozen=True)
class Study(RootJob[Comparison]):
    """Segment, predict roots, register and compare.

    Without `scans`, the crowns are cut from the CBCT. The prediction never uses the CBCT's roots.
    """

    name, table_name, input_fields = "compare", "metrics", ("scans",)

    scans: Sequence[Path] = ()

    def _run_workflow(self, output: OutputDirectory, runtime: Runtime) -> Comparison:
        if not self.cbct:
            raise ExclusionError(InputError("There is no CBCT to compare with. Give its segmentation."), "no CBCT")
        with exclude_on_error("the CBCT could not be read"):
            cbct = read_cbct([self.cbct], self.cbct_reading, runtime.create_subtask(0, 0.1)).teeth
        with exclude_on_error("the scans could not be read or segmented"):
            files = self._list_tooth_files(self.scans) if self.scans else []
            crowns = read_teeth(files, self.reading, runtime.create_subtask(0.1, 0.3)) if self.scans else None
        with exclude_on_error("the panoramic could not be read or segmented"):
            panoramic = read_panoramic(self.panoramic, self.outlines)
            outlines = self._find_outlines(crowns or cbct, panoramic, runtime.create_subtask(0.3, 0.4))
        inputs = RootInputs(outlines, None, self.root_counts)
        result = score_predicted_roots(crowns, cbct, inputs, True, runtime.create_subtask(0.4, 0.95))
        with self._publish_result(result, crowns or cbct, output, runtime) as draft:
            self._write_outlines(draft, output, inputs)
        return result
