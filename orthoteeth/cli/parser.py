"""The commands, and the job that each one runs."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from orthoteeth import DISCLAIMER, __version__
from orthoteeth.cli.arguments import add_arguments, build_options
from orthoteeth.errors import InputError
from orthoteeth.jobs.arrange import Arrange, Demo
from orthoteeth.jobs.compare import Compare, Study
from orthoteeth.jobs.inpaint import Inpaint
from orthoteeth.jobs.job import Job
from orthoteeth.jobs.movement import Move
from orthoteeth.jobs.progress import CheckProgress
from orthoteeth.jobs.segment import Segment
from orthoteeth.options import Option, get_option_fields

_ARTIFICIAL_TEETH = ("reading.implant", "reading.pontic")
_PREDICTION = ("panoramic", "outlines", "root_counts")
_ALWAYS_OMITTED = [f"{name}_{path}" for name in ("cbct", "after") for path in _ARTIFICIAL_TEETH]

# Each command's job, and the paths of the job's fields that the command does not offer.
_COMMANDS: dict[str, tuple[type[Job], tuple[str, ...]]] = {
    "demo": (Demo, ("reading",)),
    "segment": (Segment, (*_ARTIFICIAL_TEETH, "report", "report_label")),
    "arrange": (Arrange, ()),
    "inpaint": (Inpaint, ()),
    "compare": (Compare, _ARTIFICIAL_TEETH),
    "movement": (Move, _ARTIFICIAL_TEETH),
    "progress": (CheckProgress, (*_ARTIFICIAL_TEETH, "gingiva")),
    "study": (Study, (*_ARTIFICIAL_TEETH, *_PREDICTION, "cbct")),
}
_INHERITED_READING = {"cbct": ("numbering",), "after": ("numbering", "units", "jaw")}


@dataclass(frozen=True)
class BatchOptions:
    workers: Annotated[
        int | None, Option("Workers", "The number of processes; by default one per core, and at most 4.", (1, 256))
    ] = None
    scheduler: Annotated[
        str | None, Option("Scheduler", "A Dask cluster whose workers see the same files.", metavar="ADDRESS")
    ] = None


def build_parser() -> ArgumentParser:
    description = "Segment and arrange teeth, reconstruct their roots, and measure them."
    parser = ArgumentParser("orthoteeth", description=description, epilog=DISCLAIMER)
    parser.add_argument("--version", action="version", version=f"orthoteeth {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        if name != "study":
            _add_command(commands, name, is_batch=False)
    summary = "Run a job over a directory of cases, or the whole study over a manifest."
    batch = commands.add_parser("batch", help=summary, description=summary, epilog=DISCLAIMER)
    batch_jobs = batch.add_subparsers(dest="job", metavar="JOB", required=True)
    for name in _COMMANDS:
        if name not in ("demo", "progress"):
            command = _add_command(batch_jobs, name, is_batch=True)
            group = command.add_argument_group("Workers").add_mutually_exclusive_group()
            add_arguments(command, group, BatchOptions, ())
    return parser


def build_job(name: str, arguments: Namespace) -> Job:
    """Create the job of the command `name` from the parsed arguments."""
    values = dict(vars(arguments))
    is_cbct_alone = name == "compare" and not values["reference"]
    for key, value in vars(arguments).items():
        owner, _, field = key.partition(".")
        for prefix, inherited in _INHERITED_READING.items():
            if owner == "reading" and (field in inherited or is_cbct_alone):
                values.setdefault(f"{prefix}_{key}", value)
    if is_cbct_alone:
        return replace(build_options(Study, values), cbct=values["teeth"])
    if name == "compare" and values.keys() & _PREDICTION:
        raise InputError("Those options are for predicting roots. Give them to inpaint, or compare a CBCT alone.")
    return build_options(_COMMANDS[name][0], values)


def _add_command(commands: Any, name: str, is_batch: bool) -> ArgumentParser:
    job, omitted = _COMMANDS[name]
    summary = description = str(job.__doc__).splitlines()[0]
    inputs = [field.flag for field in get_option_fields(job) if not field.flag.startswith("--")]
    if is_batch and inputs:
        description += " Every path is a directory with a file or subdirectory for each case, matched by name."
    epilog = f"Teeth in options are FDI numbers, as in 14,24, however the input is numbered. {DISCLAIMER}"
    parser = commands.add_parser(name, help=summary, description=description, epilog=epilog)
    if job is Study:
        inputs = ["MANIFEST"]
        help_text = "A CSV file with the columns patient, scans, panoramic and cbct."
        parser.add_argument("manifest", type=Path, metavar="MANIFEST", help=help_text)
    parser.usage = " ".join([parser.prog, *inputs, "-o DIR [options]"])
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="The output directory.")
    add_arguments(parser, parser, job, [*omitted, *_ALWAYS_OMITTED])
    if job is Compare:  # A CBCT alone runs as a Study.
        other_fields = [field.name for field in get_option_fields(Study) if field.name not in _PREDICTION]
        add_arguments(parser, parser.add_argument_group("Roots, for a CBCT alone"), Study, other_fields)
    return parser
