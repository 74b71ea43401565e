"""Setups, reconstructions and summaries as files, in LPS. docs/command-line.md lists them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from orthoteeth import DISCLAIMER
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import Scheme
from orthoteeth.anatomy.occlusion import OCCLUSION
from orthoteeth.arrangement.result import Arrangement, Setup, Transforms
from orthoteeth.geometry.mesh import merge_meshes
from orthoteeth.inpainting.result import Reconstruction, WholeTooth
from orthoteeth.io.transforms import write_transforms
from orthoteeth.io.writing import create_lps_polydata, write_labelled_mesh, write_tables, write_teeth, write_vtp
from orthoteeth.messages import Message
from orthoteeth.reporting.privacy import REDACT_INPUT_NAMES

SUMMARY_FILENAME = "summary.txt"
_MESSAGES_FORMAT = 1


def write_arrangement(
    directory: Path,
    dentition: Dentition,
    arrangement: Arrangement,
    *,
    roots: Reconstruction | None = None,
    registration: Transforms | None = None,
    scheme: Scheme = "fdi",
) -> None:
    """Write the recommended setup into `directory`, and each other candidate into `candidates/<number>`.

    Args:
        roots: Whole teeth, which follow every setup.
        registration: The matrices that mapped the input's teeth to those of `dentition`.
        scheme: The numbering of teeth in the text of messages.
    """
    notes = [*dentition.notes, *arrangement.notes, *(roots.notes if roots else ())]
    for number, setup in enumerate(arrangement.setups, start=1):
        setup_directory = get_setup_directory(directory, number)
        _write_transformed_teeth(setup_directory, dentition, setup.transforms, registration)
        write_tables(setup_directory, setup.tables)
        _write_occlusion(setup_directory / "occlusion.vtp", dentition, setup)
        if roots:
            write_whole_teeth(setup_directory / "roots", roots.moved(setup.transforms).teeth)
            write_tables(setup_directory, roots.tables)
        write_summary(setup_directory, notes, setup.findings, scheme)


def get_setup_directory(directory: Path, number: int) -> Path:
    """Return the directory of the candidate with this 1-based `number`."""
    return directory if number == 1 else directory / "candidates" / str(number)


def write_reconstruction(
    directory: Path, reconstruction: Reconstruction, notes: Iterable[Message] = (), scheme: Scheme = "fdi"
) -> None:
    write_whole_teeth(directory / "teeth", reconstruction.teeth)
    write_tables(directory, reconstruction.tables)
    write_summary(directory, [*notes, *reconstruction.notes], scheme=scheme)


def write_summary(
    directory: Path, notes: Iterable[Message], findings: Sequence[Message] = (), scheme: Scheme = "fdi"
) -> None:
    """Write summary.txt and messages.json, with the teeth in their text numbered in `scheme`."""
    sections = {"findings": findings, "notes": [note for note in dict.fromkeys(notes) if note not in findings]}
    redact = REDACT_INPUT_NAMES.get()
    records = {name: [m.to_json(scheme, redact=redact) for m in messages] for name, messages in sections.items()}
    document = {"format": _MESSAGES_FORMAT, "numbering": scheme, **records}
    (directory / "messages.json").write_text(json.dumps(document, indent=1) + "\n", "utf-8")
    lists = {name.title(): "".join(f"- {record['text']}\n" for record in records[name]) for name in records}
    blocks = [f"{title}\n{text}" for title, text in lists.items() if text]
    (directory / SUMMARY_FILENAME).write_text("\n".join([*blocks, f"{DISCLAIMER}\n"]), "utf-8", "backslashreplace")


def _write_transformed_teeth(
    directory: Path, dentition: Dentition, transforms: Transforms, registration: Transforms | None
) -> None:
    write_teeth(directory / "teeth", dentition.moved(transforms).meshes)
    from_input = {fdi: matrix @ registration[fdi] for fdi, matrix in transforms.items()} if registration else transforms
    write_transforms(directory / "transforms.json", from_input)


def write_whole_teeth(directory: Path, teeth: Mapping[int, WholeTooth]) -> None:
    """Write each tooth as an STL file, and as a VTP file with its point data."""
    write_teeth(directory, {fdi: tooth.mesh for fdi, tooth in teeth.items()})
    for fdi, tooth in teeth.items():
        write_vtp(directory / f"{fdi}.vtp", create_lps_polydata(tooth.mesh, tooth.point_data))


def _write_occlusion(path: Path, dentition: Dentition, setup: Setup) -> None:
    """Write the setup as one labelled mesh with the occlusion field, if it has one."""
    if meshes := dentition.moved({fdi: m for fdi, m in setup.transforms.items() if fdi in setup.occlusion}).meshes:
        labels = np.repeat([*meshes], [len(mesh.faces) for mesh in meshes.values()])
        field = np.concatenate([setup.occlusion[fdi] for fdi in meshes])
        write_labelled_mesh(path, merge_meshes(meshes.values()), labels, {OCCLUSION: field})
