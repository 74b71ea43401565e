"""Keeps the names of input files, which often identify the patient, out of results that are stored under a code."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

REDACT_INPUT_NAMES = ContextVar("REDACT_INPUT_NAMES", default=False)


@contextmanager
def redact_input_names(enabled: bool = True) -> Iterator[None]:
    """Make the result writers omit the private values of messages, and the path of the panoramic, in this block."""
    token = REDACT_INPUT_NAMES.set(enabled)
    try:
        yield
    finally:
        REDACT_INPUT_NAMES.reset(token)
