"""The wording of messages, errors and options in the panel."""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any

from orthoteeth.anatomy.numbering import Scheme
from orthoteeth.arrangement.plan import Plan
from orthoteeth.jobs.settings import Reading
from orthoteeth.messages import Message, format_tooth_number
from orthoteeth.options import get_option_fields
from orthoteeth.table import format_title
from orthoteeth.workflows.runtime import Runtime

_NESTED_OPTIONS = {"plan": Plan, "reading": Reading}


def format_text(text: object, scheme: Scheme) -> str:
    """Return a message, an error or a string in the numbering `scheme`, without its hints for the command line."""
    if isinstance(text, Exception) and text.args and isinstance(text.args[0], Message):
        text = text.args[0]
    return text.format_text(scheme, cli_hints=False) if isinstance(text, Message) else str(text)


def iter_option_lines(options: Mapping[str, Any], scheme: Scheme, cls: Any = Runtime) -> Iterator[str]:
    """Yield "Label: value" for each option of a provenance that is set. `cls` declares their labels."""
    fields = {field.name: field for field in get_option_fields(cls)}
    for name, value in options.items():
        field = fields.get(name)
        label = field.option.label if field else format_title(name).replace("Cbct", "CBCT")
        if value is None or value is False or value in ([], {}):
            continue
        if name in _NESTED_OPTIONS or (field and is_dataclass(field.type)):
            yield from iter_option_lines(value, scheme, field.type if field else _NESTED_OPTIONS[name])
        elif name == "placed":
            yield f"Placed by hand: {_format_value([*map(int, value)], scheme)}"
        elif field and isinstance(value, str):
            yield f"{label}: {field.option.choice_labels.get(value, value)}"
        elif field and isinstance(value, int | float) and not isinstance(value, bool):
            yield f"{label}: {value:g} {field.unit}".replace(" °", "°").strip()
        else:
            yield f"{label}: {_format_value(value, 'fdi' if name == 'renumber' else scheme)}"


def _format_value(value: Any, scheme: Scheme) -> str:
    """Format a JSON value. The integers of a list, and the numeric keys of a mapping, are FDI numbers."""
    if isinstance(value, Mapping):
        keys = (format_tooth_number(int(key), scheme) if key.isdigit() else key for key in value)
        return ", ".join(f"{key}: {_format_value(value[name], scheme)}" for key, name in zip(keys, value, strict=True))
    if isinstance(value, list):
        rows = [item if isinstance(item, list) else [item] for item in value]
        if not all(isinstance(number, int) for row in rows for number in row):
            return "given"
        return ", ".join("-".join(format_tooth_number(fdi, scheme) for fdi in row) for row in rows)
    return "yes" if value is True else str(value).replace("_", " ")
