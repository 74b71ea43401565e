"""Renders message templates for one reader: a numbering scheme, with or without private values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from string import Formatter
from typing import Any, Literal

type Scheme = Literal["fdi", "universal"]

UNIVERSAL_ORDER = (*range(18, 10, -1), *range(21, 29), *range(38, 30, -1), *range(41, 49))
REDACTED = "part of the input"
_CLI_FIELD = object()


def format_tooth_number(fdi: int, scheme: Scheme) -> str:
    """Format an FDI number in `scheme`. Universal numbers get a # prefix, because many are also FDI numbers."""
    if scheme == "universal" and fdi in UNIVERSAL_ORDER:
        return f"#{UNIVERSAL_ORDER.index(fdi) + 1}"
    return str(fdi)


@dataclass(frozen=True)
class MessageFormatter(Formatter):
    """Implements the template fields that `orthoteeth.messages` documents."""

    scheme: Scheme = "fdi"
    redact: bool = False
    option_prefix: str = ""
    cli_hints: bool = True

    def render_template(self, template: str, values: Mapping[str, Any]) -> str:
        formatter = replace(self, option_prefix=values.get("option_prefix", self.option_prefix))
        return formatter.vformat(template, (), values)

    def get_value(self, key: int | str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if isinstance(key, str) and key.startswith("--"):
            return f"--{self.option_prefix}{key[2:]}"
        return _CLI_FIELD if key == "cli" else super().get_value(key, args, kwargs)

    def format_field(self, value: Any, format_spec: str) -> str:
        if value is _CLI_FIELD:
            return format_spec if self.cli_hints else ""
        if format_spec == "tooth":
            return format_tooth_number(value, self.scheme)
        if format_spec == "teeth":
            return ", ".join(format_tooth_number(fdi, self.scheme) for fdi in sorted(value))
        if format_spec == "private":
            return REDACTED if self.redact else self.format_field(value, "")
        if format_spec.startswith("join:"):
            return format_spec.removeprefix("join:").join(self.format_field(item, "") for item in value)
        if hasattr(value, "format_text"):
            return value.format_text(**vars(self))
        return format(value, format_spec)
