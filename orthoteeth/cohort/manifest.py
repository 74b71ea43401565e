"""Reads a study's manifest: a CSV file with a row for each patient, or for each visit."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orthoteeth.cohort.manifest_columns import assign_columns, is_header
from orthoteeth.errors import InputError

MAX_MANIFEST_BYTES = 20 << 20
_EMPTY_CELLS = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null")
_MAX_PROBED_ROWS = 1000  # in which the cells of unknown columns are looked up as paths
_DELIMITERS = ",;\t|"
_EXAMPLE_HEADER = "patient,scans,panoramic,cbct"


@dataclass(frozen=True)
class ManifestEntry:
    """One row. `fault` says why it cannot be used, so that one bad row does not stop the others.

    `ignored_columns` are the titles of the columns that are not used and have a value in this row.
    """

    line: int
    patient: str
    scans: tuple[Path, ...] = ()
    panoramic: Path | None = None
    outlines: Path | None = None
    cbct: Path | None = None
    fault: str = ""
    ignored_columns: tuple[str, ...] = ()

    @property
    def paths(self) -> list[Path]:
        """All of the row's inputs."""
        return [*self.scans, *filter(None, (self.panoramic, self.outlines, self.cbct))]


def read_manifest(path: Path) -> list[ManifestEntry]:
    """Read a manifest's rows. Relative paths start from its directory.

    Raises:
        InputError: The file has no header or no rows, or a column with an unknown title lists existing files.
    """
    titles, rows = _read_table(path)
    columns, directory = assign_columns(path, titles), path.absolute().parent
    entries: list[ManifestEntry] = []
    owners: dict[str | tuple[str, ...], ManifestEntry] = {}
    for line, cells in rows:
        if not any(cells) or cells == titles or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        entry = _parse_entry(line, cells, columns, directory)
        ignored = {
            title or f"column {index + 1}": cell
            for index, (title, column, cell) in enumerate(zip(titles, columns, cells, strict=False))
            if cell and not column
        }
        for title, cell in ignored.items() if len(entries) < _MAX_PROBED_ROWS else ():
            if not title.startswith("#") and _lists_other_inputs(cell, entry, directory):
                raise InputError(
                    f"In {path}, the column {title!r} lists files, but its title is not known. Title it scans, upper, "
                    "lower, panoramic, outlines or cbct, or begin its title with # to ignore it."
                )
        fault = entry.fault or _find_duplicate(entry, owners)
        entries.append(replace(entry, fault=fault and f"Line {line}: {fault}", ignored_columns=tuple(ignored)))
    if not entries:
        raise InputError(f"{path} has no row below its header. Add a row for each patient.")
    return entries


def _lists_other_inputs(cell: str, entry: ManifestEntry, directory: Path) -> bool:
    """Return whether a cell names an existing path, other than a patient's directory or one above the row's inputs."""
    if cell.isdigit():  # An age, for example, can equal the name of another patient's directory.
        return False
    paths = set(_parse_paths("scans", cell, directory)) - {directory, directory / entry.patient}
    return any(os.path.lexists(path) and not any(own.is_relative_to(path) for own in entry.paths) for path in paths)


def _find_duplicate(entry: ManifestEntry, owners: dict[str | tuple[str, ...], ManifestEntry]) -> str:
    """Return a fault if `entry` repeats a row or has another patient's file. Otherwise, add its files to `owners`."""
    files = tuple(sorted({os.path.normcase(os.path.realpath(path)) for path in entry.paths}))
    for owner in filter(None, map(owners.get, files)):
        if owner.patient != entry.patient:
            return f"It has the same file as line {owner.line}, which is another patient's. Correct one of them."
    if files and files in owners:
        return f"It repeats line {owners[files].line}. Remove one of them."
    owners.update(dict.fromkeys([files, *files], entry))
    return ""


def _read_table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Return the column titles, and the line number and cells of each row below them."""
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise InputError(f"{path} is larger than {MAX_MANIFEST_BYTES >> 20} MB, which is the limit for a manifest.")
        lines = io.StringIO(path.read_text("utf-8-sig")).readlines()
        if any("\0" in line for line in lines):
            raise UnicodeError
        # Only the header shows the delimiter reliably, because a cell can list files with `;` between them.
        start, probe = 0, csv.reader(re.sub(f"[{_DELIMITERS}]", ",", line) for line in lines[:20])
        for cells in probe:
            if is_header(cells):
                header, sniffer = "".join(lines[start : probe.line_num])[:2000], csv.Sniffer()
                sniffer.preferred = sorted(_DELIMITERS, key=header.count, reverse=True)
                delimiter = sniffer.sniff(header, _DELIMITERS).delimiter
                reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
                rows = [(start + reader.line_num, [cell.strip() for cell in row]) for row in reader]
                return rows[0][1], rows[1:]
            start = probe.line_num
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a CSV file headed {_EXAMPLE_HEADER}.") from error
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} is not CSV text in UTF-8. In a spreadsheet, save it as 'CSV UTF-8'.") from error
    raise InputError(f"{path} has no header that names the patient and the files. Begin it with {_EXAMPLE_HEADER}.")


def _parse_entry(line: int, cells: Sequence[str], columns: Sequence[str], directory: Path) -> ManifestEntry:
    values = [(name, cell) for name, cell in zip(columns, cells, strict=False) if name and cell]
    patient = unicodedata.normalize("NFC", " ".join(dict(values).get("patient", "").split()))
    paths = [(name, path) for name, cell in values if name != "patient" for path in _parse_paths(name, cell, directory)]
    single = {name: path for name, path in paths if name != "scans"}
    if "outlines" not in single and single.get("panoramic", Path()).suffix.lower() == ".json":
        single["outlines"] = single.pop("panoramic")
    fault = ""
    if any(cells[len(columns) :]):
        fault = "It has more cells than the header. Put quotes around a cell that holds the separator."
    elif any("\n" in cell for name, cell in values if name != "scans"):
        fault = "A cell runs over several lines. Check its quotes."
    elif not patient:
        fault = "It names no patient. Give each row the patient's name or number."
    scans = tuple(path for name, path in paths if name == "scans")
    return ManifestEntry(
        line, patient, scans, single.get("panoramic"), single.get("outlines"), single.get("cbct"), fault
    )


def _parse_paths(column: str, cell: str, directory: Path) -> list[Path]:
    names = (name.strip().strip('"') for name in (re.split(r"[;|\n]", cell) if column == "scans" else [cell]))
    # File names are UTF-8 like the manifest, whatever the locale.
    return [directory / os.fsdecode(n.replace("\\", "/").encode()) for n in names if n.lower() not in _EMPTY_CELLS]
