"""Exports a git revision, so that its code can be timed beside the working tree's."""

import io
import subprocess
import tarfile
from pathlib import Path

from training.datasets import DATA_DIRECTORY, REPOSITORY_ROOT


def export_revision(revision: str, directory: Path) -> Path:
    """Write the files of `revision` under `directory` and return their root. Raise CalledProcessError if git fails."""
    command = ["git", "-C", str(REPOSITORY_ROOT), "archive", "--end-of-options", revision]
    archive = subprocess.run(command, capture_output=True, check=True).stdout
    root = directory / "checkout"
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(root, filter="data")
    (directory / "shared").symlink_to(DATA_DIRECTORY.parent)  # where release 0.2.0 expects the data
    return root
