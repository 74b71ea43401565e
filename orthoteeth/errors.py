"""Exceptions for unusable input and for cancellation."""

from collections.abc import Mapping
from typing import Any


class InputError(ValueError):
    """Input that cannot be used.

    Args:
        message: Names the file or tooth, the cause and the remedy.
        *remedies: Option values that would make the input usable, such as `{"units": "m"}`, for a dialog to offer.
    """

    def __init__(self, message: str, *remedies: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.remedies = remedies


class Cancelled(Exception):
    """The `is_cancelled` callback returned True."""
