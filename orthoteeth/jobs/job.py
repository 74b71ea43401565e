"""The base class of jobs: input files, models, and an output directory that records them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.blas import limit_blas_threads
from orthoteeth.io.output_directory import OutputDirectory, encode_quality_flags
from orthoteeth.io.reading import list_input_files
from orthoteeth.jobs.outputs import OutputOptions, WorkflowResult
from orthoteeth.jobs.settings import Reading
from orthoteeth.networks.weights import check_model_kinds
from orthoteeth.options import Option, validate_options
from orthoteeth.progress import IsCancelled, OnProgress, Progress
from orthoteeth.provenance import READING_MODELS, Provenance, build_provenance
from orthoteeth.workflows.runtime import Device, ModelFiles, Runtime

DrawPicture = Annotated[bool, Option("Picture", "Also draw the result.")]


@dataclass(frozen=True, kw_only=True)
class Job[Result](OutputOptions, ABC):
    """A command with its options. The command line is derived from the fields that are annotated with an `Option`."""

    name: ClassVar[str]
    table_name: ClassVar[str]  # the table with one row per tooth
    input_fields: ClassVar[tuple[str, ...]]  # fields that hold any number of paths
    optional_fields: ClassVar[tuple[str, ...]] = ()  # fields that hold one path or None

    reading: Annotated[Reading, Option("Reading the input", "")] = field(default_factory=Reading)
    models: ModelFiles = ()
    device: Device = "auto"

    def __post_init__(self) -> None:
        for name in (*self.input_fields, "models"):
            value = getattr(self, name)
            object.__setattr__(self, name, tuple(map(Path, [value] if isinstance(value, str | PathLike) else value)))
        for name in self.optional_fields:
            object.__setattr__(self, name, getattr(self, name) and Path(getattr(self, name)))

    @property
    def model_kinds(self) -> Sequence[str]:
        """The kinds of model that the job can run."""
        return READING_MODELS

    @property
    def paths(self) -> list[Path]:
        """All input paths."""
        optional_paths = (getattr(self, name) for name in self.optional_fields)
        return [*(path for name in self.input_fields for path in getattr(self, name)), *filter(None, optional_paths)]

    @property
    def provenance(self) -> Provenance:
        """The version, model hashes and options, without paths or the report's label, which can name the patient."""
        options = {member.name: getattr(self, member.name) for member in fields(self) if member.name != "models"}
        return build_provenance(self.model_kinds, self.models, options | {"report_label": bool(self.report_label)})

    def run(
        self, output: str | Path, *, on_progress: OnProgress | None = None, is_cancelled: IsCancelled | None = None
    ) -> Result:
        """Run the job, and write either its whole result or nothing.

        Args:
            output: The output directory. An earlier result of the same command in it is replaced.
            on_progress: Called with the fraction done, from 0 to 1, and a description of the current step.
            is_cancelled: Polled during the job, which stops when it returns True.

        Returns:
            The result that was written.

        Raises:
            InputError: If an input, an option or the output directory cannot be used.
            Cancelled: If `is_cancelled` returned True.
        """
        validate_options(self)
        check_model_kinds(self.models, self.model_kinds)
        return self.run_with_record(Path(output), {}, Progress(on_progress, is_cancelled))

    @limit_blas_threads()
    def run_with_record(self, output: Path, record: Mapping[str, Any], progress: Progress) -> Result:
        """Run the job, and add the entries of `record` to its orthoteeth.json."""
        files = [file for path in self.paths for file in self._list_files(path)]
        directory = OutputDirectory(output, self.name, files, {**self.provenance, **record})
        directory.check_writable()
        return self._run_workflow(directory, Runtime(self.models, self.device, progress))

    def _list_files(self, path: Path) -> list[Path]:
        return list_input_files([path]) if path.is_dir() else [path]

    def _publish_result(
        self, result: WorkflowResult, teeth: Dentition, output: OutputDirectory, runtime: Runtime, start: float = 0.95
    ) -> AbstractContextManager[Path]:
        """Call `write_result` with the quality flags of `teeth`, from the fraction `start` of the progress."""
        record = encode_quality_flags(teeth.quality_flags)
        return self.write_result(result, output, record, runtime.progress.select_range(start, 1))

    @abstractmethod
    def _run_workflow(self, output: OutputDirectory, runtime: Runtime) -> Result: ...
