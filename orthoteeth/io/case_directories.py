"""A directory of cases, in which each file or subdirectory is one case."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from orthoteeth.io.file_errors import convert_os_errors

_JAW_PATTERN = re.compile(r"(?<![a-z])(upper|lower|maxilla(ry)?|mandib(le|ular))(jaw)?(?![a-z])", re.IGNORECASE)
_SUFFIX_PATTERN = re.compile(r"(\.(nii|seg|mrk))?\.[^.]+$", re.IGNORECASE)
_SYSTEM_PREFIXES = (".", "~$", "__MACOSX", "$RECYCLE", "Thumbs.db", "desktop.ini")


def list_cases(directory: Path, is_case: Callable[[Path], bool]) -> dict[str, list[Path]]:
    """Return the subdirectories, and the files that `is_case` accepts, grouped by their name without a suffix."""
    with convert_os_errors(directory):
        entries = sorted(entry for entry in directory.iterdir() if not entry.name.startswith(_SYSTEM_PREFIXES))
    block_directories = {entry.stem for entry in entries if entry.suffix.lower() == ".vtm"}
    cases = defaultdict(list)
    for entry in entries:
        if entry.name not in block_directories if entry.is_dir() else is_case(entry):
            cases[unicodedata.normalize("NFC", get_case_name(entry))].append(entry)
    return dict(cases)


def get_case_name(path: Path) -> str:
    """Return a directory's name, or a file's name without its suffix."""
    return path.name if path.is_dir() else _SUFFIX_PATTERN.sub("", path.name)


def get_patient_name(case_name: str) -> str:
    """Remove the jaw from a case's name, so that both jaws of a patient have the same name."""
    return re.sub(r"([-_ .])[-_ .]+", r"\1", _JAW_PATTERN.sub("", case_name)).strip("-_ .") or case_name


def get_file_states(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Return the name, size and modification time of the files at `paths`, including their sidecar files."""
    files = []
    for path in paths:
        files += sorted(path.rglob("*")) if path.is_dir() else [path, *map(path.with_suffix, (".json", ".raw"))]
    files = [file for file in files if file.is_file() and not file.name.startswith(_SYSTEM_PREFIXES)]
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
