"""Attributes notes and errors to their input, for workflows that have two."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from orthoteeth.errors import InputError
from orthoteeth.messages import Message


class ExclusionError(InputError):
    """An InputError with a short `reason`, by which a cohort counts the patients that it could not score."""

    def __init__(self, error: InputError, reason: str) -> None:
        super().__init__(error.args[0], *error.remedies)
        self.reason = reason


def attribute_notes(source: str, notes: Iterable[Message]) -> list[Message]:
    """Prefix each note with the name of its input, such as "the CBCT"."""
    return [Message("in_input", source=source, message=note) for note in notes]


@contextmanager
def name_input_in_errors(source: str, option_prefix: str) -> Iterator[None]:
    """Prefix an InputError with the name of its input, and the reading options that it names with `option_prefix`."""
    try:
        yield
    except InputError as error:
        message = Message("in_input", source=source, message=error.args[0], option_prefix=option_prefix)
        raise InputError(message, *error.remedies) from error


@contextmanager
def exclude_on_error(reason: str) -> Iterator[None]:
    """Convert an InputError to an ExclusionError with this reason."""
    try:
        yield
    except InputError as error:
        raise ExclusionError(error, reason) from error
