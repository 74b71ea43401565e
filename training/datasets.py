"""The location of the public dental data, and its split by patient."""

import os
import re
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
DATA_DIRECTORY = Path(os.environ.get("ORTHOTEETH_DATA") or REPOSITORY_ROOT.parent / "shared" / "data").absolute()
RUNS_DIRECTORY = REPOSITORY_ROOT / "runs"  # caches and checkpoints, which git ignores

# The held-out cases of each data set: a regular expression for the start of a file or directory name.
_HELD_OUT_PATTERNS = {
    "bites": r"bite-[05]$",
    "cbct-labels": r".*[37]\.nii",
    "finished": r"arch-2-upper$|arch-3-lower$",
    "panoramics": r".*[37]\.",
    "panoramics-akudental": r".*[37]\.",
    "raw-scans": r".",
    "scans": r"\d+[37]-",
    "whole-teeth": r"(fulljaw|openjaw-1|ofj-06|tf3-F009)$",
}


def is_held_out(path: Path) -> bool:
    """Return whether a case directly inside a data set's directory is reserved for the reported figures."""
    pattern = _HELD_OUT_PATTERNS.get(path.parent.name)
    return bool(pattern and re.match(pattern, path.name))


def list_cases(dataset: str, *, held_out: bool = False, pattern: str = "*") -> list[Path]:
    """List the cases of one data set: those for training and tuning, or with `held_out` those for the figures."""
    return [path for path in sorted((DATA_DIRECTORY / dataset).glob(pattern)) if is_held_out(path) == held_out]
