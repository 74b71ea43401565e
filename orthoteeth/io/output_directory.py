"""An output directory that receives a complete result or nothing, and never loses a file of the user's."""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orthoteeth import __version__
from orthoteeth.anatomy.dentition import UNCONFIRMED_FLAG, QualityFlag, QualityFlags
from orthoteeth.errors import InputError
from orthoteeth.io.file_errors import convert_parse_errors, make_file_error
from orthoteeth.io.json_files import read_json
from orthoteeth.messages import Message
from orthoteeth.threads import map_in_threads

RECORD_FILENAME = "orthoteeth.json"  # the provenance, the quality flags and a checksum of each file of the result
_FORMAT = 1
_DRAFT_PREFIX = ".incomplete-"
_MAX_DEPTH = 5  # of a file below its record, as in candidates/2/stages/01/teeth/11.stl
_REMEDY = "Choose another output directory."


@dataclass(frozen=True)
class OutputDirectory:
    """The destination of one job. It replaces an unchanged earlier result of the same job, and no other file.

    Attributes:
        path: The directory, which need not exist.
        job: The name of the command.
        inputs: The job's input files, which are never replaced.
        provenance: JSON values for the record.
    """

    path: Path
    job: str
    inputs: Sequence[Path] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def check_writable(self) -> None:
        """Raise any `InputError` that can be detected before the job runs."""
        existing = next(filter(os.path.exists, (self.path, *self.path.absolute().parents)))
        if not existing.is_dir():
            raise InputError(f"{existing} is a file, so it cannot hold the results. {_REMEDY}")
        if not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write to {existing}: Permission denied. {_REMEDY}")
        self._verify_previous_files()

    @contextmanager
    def stage_files(self, **record_fields: Any) -> Iterator[Path]:
        """Yield a hidden directory to write into, and move its files to `path` when the block succeeds."""
        self.check_writable()
        created = [directory for directory in (self.path, *self.path.parents) if not directory.exists()]
        # Not tempfile: on Windows it retries a denied mkdir indefinitely, and its files get owner-only permissions.
        draft = self.path / f"{_DRAFT_PREFIX}{uuid.uuid4().hex[:8]}"
        try:
            remove_drafts(self.path)
            (draft / "files").mkdir(parents=True)
            (draft / "claim").touch()
            yield draft / "files"
            if not (draft / "claim").exists():
                raise InputError(f"Another run began to write to {self.path}. {_REMEDY}")
            self._publish_files(draft / "files", record_fields)
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}. {_REMEDY}") from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            _remove_empty_directories(created)

    def _verify_previous_files(self) -> dict[str, int]:
        """Return the checksums of an earlier result's files, or raise an `InputError` if they must be kept."""
        if not (self.path / RECORD_FILENAME).exists():
            return {}
        record = read_json(self.path / RECORD_FILENAME)
        if record.get("format") != _FORMAT or not isinstance(record.get("files"), dict):
            raise InputError(f"{self.path / RECORD_FILENAME} was not written by this release of OrthoTeeth. {_REMEDY}")
        files = {name: (self.path / name).resolve() for name in record["files"] if (self.path / name).is_file()}
        if inputs := {path.resolve() for path in self.inputs}.intersection(files.values()):
            raise InputError(f"The input {min(inputs)} is part of the result in {self.path}. {_REMEDY}")
        if files and record.get("job") != self.job:
            raise InputError(f"{self.path} holds a result of `{record.get('job')}`, which would be lost. {_REMEDY}")
        for name, file in files.items():
            if not file.is_relative_to(self.path.resolve()) or _compute_checksum(file) != record["files"][name]:
                raise InputError(f"{self.path / name} was changed after it was written, so it is kept. {_REMEDY}")
        return {name: record["files"][name] for name in files}

    def _publish_files(self, draft: Path, record_fields: Mapping[str, Any]) -> None:
        previous = self._verify_previous_files()
        # Deepest first, so that the top-level files, which a reader opens first, arrive last.
        files = sorted(filter(Path.is_file, draft.rglob("*")), key=lambda file: -len(file.parts))
        checksums = {
            f.relative_to(draft).as_posix(): crc for f, crc in map_in_threads(_compute_checksum, files).items()
        }
        for name in checksums:
            target = self.path / name
            conflict = target if name not in previous and target.exists() else None
            if conflict := next(filter(Path.is_file, target.parents), conflict):
                raise InputError(f"{conflict} would be overwritten, and is not an earlier result. {_REMEDY}")
        self._write_record(draft, previous, complete=False)
        for name in reversed(previous):
            (self.path / name).unlink()
        directories = {self.path / parent for name in previous for parent in Path(name).parents[:-1]}
        _remove_empty_directories(sorted(directories, reverse=True))
        self._write_record(draft, checksums, complete=False)
        for name in checksums:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(self.path / name)
        self._write_record(draft, checksums, **{"complete": True, **record_fields})

    def _write_record(self, draft: Path, checksums: Mapping[str, int], **fields: Any) -> None:
        record = {"format": _FORMAT, "version": __version__, "job": self.job, **fields, **self.provenance}
        (draft / RECORD_FILENAME).write_text(json.dumps(record | {"files": checksums}, indent=1))
        (draft / RECORD_FILENAME).replace(self.path / RECORD_FILENAME)


def remove_drafts(directory: Path) -> None:
    """Delete the staging directories of killed runs. Renaming first makes a run that is still alive fail."""
    for draft in list(directory.glob(f"{_DRAFT_PREFIX}*")):
        shutil.rmtree(draft.rename(f"{draft}-"), ignore_errors=True)


def read_complete_record(directory: Path) -> dict[str, Any] | None:
    """Return the record in `directory` if the result is complete, its files exist and its tables are unchanged."""
    with suppress(InputError, OSError):
        record = read_json(directory / RECORD_FILENAME)
        files = {directory / name: checksum for name, checksum in record.get("files", {}).items()}
        are_tables_intact = all(_compute_checksum(file) == files[file] for file in files if file.suffix == ".csv")
        if record.get("complete") and are_tables_intact and all(map(Path.is_file, files)):
            return record
    return None


def encode_quality_flags(flags: QualityFlags) -> dict[str, Any]:
    """Return the record fields that store the flags of a result's teeth, for `OutputDirectory.stage_files`."""
    return {
        "unconfirmed": [fdi for fdi, flag in flags.items() if flag.misfit],
        "quality_flags": {fdi: flag.reason.to_json() for fdi, flag in flags.items()},
    }


def read_quality_flags(file: Path) -> QualityFlags:
    """Return the flags of the stored result that `file` belongs to, if any.

    Raises:
        InputError: The result's run was killed while it published its files.
    """
    for directory in file.absolute().parents[:_MAX_DEPTH]:
        path = directory / RECORD_FILENAME
        if not path.is_file():
            continue
        record = read_json(path)
        with convert_parse_errors(path, "is damaged. Run its job again."):
            if file.absolute().relative_to(directory).as_posix() not in record.get("files", ()):
                continue
            if not record.get("complete"):
                raise make_file_error(directory, f"holds an unfinished result of `{record['job']}`. Run it again.")
            # Release 0.2.0 stored only the numbers of the unconfirmed teeth.
            flags = dict.fromkeys(record.get("unconfirmed", ()), UNCONFIRMED_FLAG)
            for fdi, reason in record.get("quality_flags", {}).items():
                flags[int(fdi)] = QualityFlag(Message.from_json(reason), misfit=int(fdi) in flags)
            return flags
    return {}


def _compute_checksum(file: Path) -> int:
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 18):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _remove_empty_directories(directories: Iterable[Path]) -> None:
    for directory in directories:
        with suppress(OSError):
            directory.rmdir()
