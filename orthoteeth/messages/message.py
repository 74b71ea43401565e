"""The `Message` type and its JSON form."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from string import Formatter
from typing import Any, Literal, Self

from orthoteeth.messages import (
    arrangement,
    attachments,
    comparison,
    inpainting,
    panoramics,
    reading,
    scene,
    segmentation,
    workflows,
)
from orthoteeth.messages.formatting import REDACTED, MessageFormatter, Scheme

type Severity = Literal["warning", "info"]

SUBJECTS = (reading, segmentation, panoramics, arrangement, inpainting, comparison, workflows, scene, attachments)
_WARNINGS = {code: template for subject in SUBJECTS for code, template in subject.WARNINGS.items()}
TEMPLATES = _WARNINGS | {code: template for subject in SUBJECTS for code, template in subject.NOTES.items()}

# Releases up to 0.2.0 stored plain text, in which only this note held file names, and only this parenthesis flags.
_STORED_FILE_NAMES = re.compile(r"(Left out, .*?): (?!\d\d(?:, \d\d)*\.$)(.*?)\.?", re.DOTALL)
_STORED_HINT = re.compile(r"(.*?)( \((?:or, )?on the command line, [^)]*\))(.*)", re.DOTALL)


class Message(str):
    """A finding or note. It is also a string: its English text, with FDI numbers.

    Args:
        code: Stable identifier of the kind of message; a key of a template in `orthoteeth.messages`.
        **values: The template's fields: numbers, strings, messages, or collections of those.
    """

    code: str
    values: Mapping[str, Any]

    def __new__(cls, code: str, /, **values: Any) -> Self:
        values = {name: _normalize_value(value) for name, value in values.items()}
        message = super().__new__(cls, MessageFormatter().render_template(TEMPLATES[code], values))
        message.code = code
        message.values = values
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.code,), dict(self.values)

    @property
    def severity(self) -> Severity:
        """`warning` if this or a nested message needs the user's attention, and otherwise `info`."""
        return "warning" if any(message.code in _WARNINGS for message in self._iter_messages()) else "info"

    @property
    def teeth(self) -> tuple[int, ...]:
        """Sorted FDI numbers of the teeth that the text names."""
        teeth = set()
        for message in self._iter_messages():
            for _, name, spec, _ in Formatter().parse(TEMPLATES[message.code]):
                if name and spec in ("tooth", "teeth"):
                    teeth.update(_wrap_in_list(message.values[name]))
        return tuple(sorted(teeth))

    def format_text(
        self, scheme: Scheme = "fdi", *, redact: bool = False, option_prefix: str = "", cli_hints: bool = True
    ) -> str:
        """Return the text with teeth numbered in `scheme`.

        `redact` omits values that can identify the patient. Without `cli_hints`, the text names no command-line flag.
        """
        formatter = MessageFormatter(scheme, redact, option_prefix, cli_hints)
        return formatter.render_template(TEMPLATES[self.code], self.values)

    def to_json(self, scheme: Scheme = "fdi", *, redact: bool = False) -> dict[str, Any]:
        """Return `code`, `severity`, `teeth`, `values` and `text` as JSON values. `scheme` applies to `text` only."""

        def encode(value: Any) -> Any:
            if isinstance(value, list):
                return [encode(item) for item in value]
            return value.to_json(scheme, redact=redact) if isinstance(value, Message) else value

        values = {name: encode(value) for name, value in self.values.items()}
        if redact:
            values |= {name: REDACTED for name in values if f"{{{name}:private}}" in TEMPLATES[self.code]}
        text = self.format_text(scheme, redact=redact)
        return {"code": self.code, "severity": self.severity, "teeth": [*self.teeth], "values": values, "text": text}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | str) -> "Message":
        """Restore the result of `to_json`, or the plain text that releases up to 0.2.0 stored.

        A message whose template no longer exists, or has other fields, keeps its stored text.
        """

        def decode(value: Any) -> Any:
            if isinstance(value, list):
                return [decode(item) for item in value]
            return cls.from_json(value) if isinstance(value, Mapping) else value

        if isinstance(stored, Mapping):
            with suppress(KeyError):
                return cls(stored["code"], **{name: decode(value) for name, value in stored["values"].items()})
            stored = stored["text"]
        if match := _STORED_FILE_NAMES.fullmatch(stored):
            return cls("stored_text_with_names", text=match[1], names=match[2])
        if match := _STORED_HINT.fullmatch(stored):
            return cls("stored_text_with_hint", text=match[1], hint=match[2], remainder=cls.from_json(match[3]))
        return cls("stored_text", text=str(stored))

    def _iter_messages(self) -> Iterator["Message"]:
        yield self
        for value in self.values.values():
            for item in _wrap_in_list(value):
                if isinstance(item, Message):
                    yield from item._iter_messages()


def _normalize_value(value: Any) -> Any:
    """Convert NumPy values to Python's, and collections to lists."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Collection) and not isinstance(value, str):
        return [_normalize_value(item) for item in value]
    return value


def _wrap_in_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
