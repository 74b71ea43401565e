"""Errors about input files. They mark the path as private, because file names often identify the patient."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orthoteeth.errors import InputError
from orthoteeth.messages import Message


def make_file_error(source: object, problem: str) -> InputError:
    """Return an error whose text is `source`, which is a path or a part, followed by `problem`."""
    return InputError(Message("file_unusable", path=str(source), problem=problem))


@contextmanager
def convert_os_errors(path: Path) -> Iterator[None]:
    """Raise an `InputError` that names `path` for any `OSError` in the block."""
    try:
        yield
    except OSError as error:
        raise InputError(Message("file_unreadable", path=str(path), cause=error.strerror)) from error


@contextmanager
def convert_parse_errors(path: Path, problem: str, *error_types: type[Exception]) -> Iterator[None]:
    """Raise `make_file_error(path, problem)` for `error_types` and for the errors that malformed content causes."""
    error_types += (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise make_file_error(path, "needs more memory than is available. Crop or decimate it.") from error
    except error_types as error:
        raise make_file_error(path, problem) from error


def check_file_size(path: Path, max_bytes: int, size: int | None = None) -> None:
    """Raise an `InputError` if the file, or its decompressed `size`, exceeds `max_bytes`."""
    if (size or path.stat().st_size) > max_bytes:
        raise make_file_error(path, f"is larger than {max_bytes >> 20:,} MB, which is the limit. Crop or decimate it.")
