"""Reads a job's input files."""

from collections.abc import Collection, Sequence
from pathlib import Path

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.io.images import read_image
from orthoteeth.io.outlines import read_outlines
from orthoteeth.io.reading import read_parts
from orthoteeth.jobs.settings import Reading
from orthoteeth.messages import Message
from orthoteeth.workflows.outlines import Outlines, Panoramic, find_outlines
from orthoteeth.workflows.roots import Cbct
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.sources import name_input_in_errors


def read_teeth(paths: Sequence[Path], reading: Reading, runtime: Runtime) -> Dentition:
    return read_teeth_and_bone(paths, reading, runtime)[0]


def read_teeth_and_bone(paths: Sequence[Path], reading: Reading, runtime: Runtime) -> tuple[Dentition, list[Mesh]]:
    segmented = reading.segment_parts(read_parts(paths), runtime)
    teeth = reading.build_dentition(segmented)
    return teeth, reading.select_bone(segmented, teeth)


def read_cbct(paths: Sequence[Path], reading: Reading, runtime: Runtime, option_prefix: str = "cbct-") -> Cbct:
    with name_input_in_errors("the CBCT", option_prefix):
        return Cbct(*read_teeth_and_bone(paths, reading, runtime))


def read_panoramic(image: Path | None, outlines: Path | None) -> Panoramic:
    """Read the labelme file `outlines` if it is given, and otherwise `image`."""
    if not outlines:
        return read_image(image) if image else None
    if image and not image.is_file():
        raise InputError(f"{image} does not exist. Check the path, or give the outlines alone.")
    return read_outlines(outlines)


def outline_file(path: Path | None, panoramic: Panoramic, scanned_teeth: Collection[int], runtime: Runtime) -> Outlines:
    """Call `find_outlines`, with errors that name the file from which `panoramic` was read."""
    try:
        return find_outlines(panoramic, scanned_teeth, runtime)
    except InputError as error:
        raise InputError(Message("in_file", path=str(path), message=error.args[0]), *error.remedies) from error
