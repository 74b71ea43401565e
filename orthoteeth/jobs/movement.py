"""Two scans of a patient to each tooth's movement."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np

from orthoteeth.comparison.region import marked_patch
from orthoteeth.comparison.result import Movement, Region
from orthoteeth.comparison.superimposition import Reference
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.io.markups import read_markups
from orthoteeth.io.output_directory import OutputDirectory
from orthoteeth.io.reading import read_parts
from orthoteeth.io.transforms import read_transform
from orthoteeth.jobs.inputs import read_teeth
from orthoteeth.jobs.job import Job
from orthoteeth.jobs.settings import Reading
from orthoteeth.options import Option
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.sources import name_input_in_errors
from orthoteeth.workflows.studies import measure_movement


@dataclass(frozen=True)
class Move(Job[Movement]):
    """Measure how each tooth moved between two scans.

    One of `reference`, `region`, `transform` and `superimposed` says what did not move. Without any, movements are
    relative to the best fit of each jaw.
    """

    name, table_name, input_fields = "movement", "movements", ("before", "after")
    optional_fields = ("region", "transform")

    before: Annotated[Sequence[Path], Option("First scan", "A scan, or a directory of jaws or teeth.", flag="BEFORE")]
    after: Annotated[Sequence[Path], Option("Later scan", "The second scan, likewise.", flag="AFTER")]
    reference: Annotated[Collection[int], Option("Reference teeth", "Superimpose on these teeth.")] = ()
    region: Annotated[
        Path | None, Option("Region", "Superimpose on a patch cut from BEFORE, or a curve around it (.mrk.json).")
    ] = None
    transform: Annotated[Path | None, Option("Transform", "Your transform, which carries AFTER onto BEFORE.")] = None
    superimposed: Annotated[bool, Option("Superimposed", "The scans are superimposed already.")] = False
    after_reading: Annotated[
        Reading, Option("Reading AFTER", "It follows --numbering, --units and --jaw by default.", flag="--after-")
    ] = field(default_factory=Reading)

    def _run_workflow(self, output: OutputDirectory, runtime: Runtime) -> Movement:
        reference = self._read_reference()
        before = read_teeth(self.before, self.reading, runtime.create_subtask(0, 0.25))
        with name_input_in_errors("the second scan", "after-"):
            after = read_teeth(self.after, self.after_reading, runtime.create_subtask(0.25, 0.5))
        case = measure_movement(before, after, reference, runtime.create_subtask(0.5, 0.95))
        with self._publish_result(case, after, output, runtime):
            return case.movement

    def _read_reference(self) -> Reference:
        if sum(map(bool, (self.reference, self.region, self.transform, self.superimposed))) > 1:
            raise InputError("Choose one way to superimpose: reference teeth, a region, a transform, or none.")
        if self.region:
            if self.region.suffix.lower() == ".json":
                patch = marked_patch(_read_surface(self.before, self.reading), read_markups(self.region))
            else:
                patch = _read_surface([self.region], self.reading)
            return Region(patch, _read_surface(self.after, self.after_reading))
        if self.transform:
            return read_transform(self.transform)
        return np.eye(4) if self.superimposed else self.reference or None


def _read_surface(paths: Sequence[Path], reading: Reading) -> Mesh:
    """Read the files as one mesh in millimetres, including the gum."""
    return reading.convert_to_millimetres(merge_meshes(part.mesh for part in read_parts(paths, labels=False)))
