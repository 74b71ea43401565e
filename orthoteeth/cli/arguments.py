"""Derives command-line arguments from option declarations, and dataclasses from the parsed values.

An argument's destination is the dotted path of its field, such as `plan.stages.vertical_mm`. Arguments that are not
given stay absent, so the dataclasses' own defaults apply.
"""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Collection, Mapping
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args, get_origin

from orthoteeth.anatomy.numbering import PERMANENT
from orthoteeth.options import OptionField, get_option_fields
from orthoteeth.treatment.attachments import AttachmentSpec, parse_attachment_spec


def add_arguments(
    parser: ArgumentParser, group: Any, cls: Any, omitted: Collection[str], path: str = "", flag_prefix: str = "--"
) -> None:
    """Add an argument for each option of the dataclass `cls`, and a group for each nested dataclass.

    Args:
        parser: The command's parser.
        group: The parser or argument group that takes the options of `cls` itself.
        cls: A dataclass with option declarations.
        omitted: Dotted paths of fields to leave out.
        path: Dotted path of `cls` within the job, with a trailing dot.
        flag_prefix: Replaces the dashes of each flag, as `--cbct-` does for the CBCT's reading options.
    """
    for field in get_option_fields(cls):
        destination, option = path + field.name, field.option
        if destination in omitted:
            continue
        if is_dataclass(field.type):
            nested_group = parser.add_argument_group(option.label, None if field.optional else option.help or None)
            if field.optional:
                help_text = f"{option.help} The options below imply it."
                nested_group.add_argument(
                    field.flag, dest=destination, action="store_true", default=SUPPRESS, help=help_text
                )
            add_arguments(parser, nested_group, field.type, omitted, f"{destination}.", option.flag or "--")
        elif field.flag.startswith("--"):
            flag = flag_prefix + field.flag.removeprefix("--")
            group.add_argument(flag, dest=destination, default=SUPPRESS, **_describe_argument(field))
        else:  # A positional argument, written as in a usage line: NAME, NAME... or [NAME].
            count = {".": "+", "]": "?"}.get(field.flag[-1])
            group.add_argument(destination, type=Path, nargs=count, metavar=field.flag.strip("[.]"), help=option.help)


def build_options(cls: Any, values: Mapping[str, Any], path: str = "") -> Any:
    """Create the dataclass `cls` from the parsed `values` whose keys start with `path`."""
    keywords = {}
    for field in get_option_fields(cls):
        destination = path + field.name
        if is_dataclass(field.type):
            if any(key == destination or key.startswith(f"{destination}.") for key in values):
                keywords[field.name] = build_options(field.type, values, f"{destination}.")
        elif destination in values:
            container = _CONTAINERS.get(get_origin(field.type))
            keywords[field.name] = container(values[destination]) if container else values[destination]
    return cls(**keywords)


def _merge_pairs(pairs: list[tuple[int, Any]]) -> dict[int, Any]:
    """Build a dictionary in which the named values of a repeated key are combined."""
    merged: dict[int, Any] = {}
    for key, value in pairs:
        merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
    return merged


def _describe_argument(field: OptionField) -> dict[str, Any]:
    """Return the keywords of `add_argument` for a field's type."""
    help_text, metavar = field.option.help.replace("%", "%%"), field.option.metavar
    if field.type is bool:
        return {"action": "store_true", "help": help_text}
    if parse := _LIST_PARSERS.get(get_args(field.type)):
        return {
            "type": parse,
            "action": "extend",
            "metavar": f"{metavar.removesuffix(',...')},..." if metavar else "TEETH",
            "help": help_text,
        }
    if get_args(field.type) == (Path,):
        return {"type": Path, "action": "append", "metavar": "PATH", "help": f"{help_text} Repeatable."}
    if field.option.limits:
        help_text += " From {:g} to {:g}.".format(*field.option.limits)
    if field.default not in (None, ""):
        help_text += f" Default: {field.default}."
    if field.choices:
        return {"choices": field.choices, "help": help_text}
    metavars = {"mm": "MM", "°": "DEGREES", Path: "FILE", str: "TEXT"}
    return {"type": field.type, "metavar": metavar or metavars.get(field.unit or field.type, "N"), "help": help_text}


def _parse_teeth(text: str) -> list[int]:
    words = _split_list(text)
    for word in words:
        if not word.isdecimal() or int(word) not in PERMANENT:
            raise ArgumentTypeError(f"{word!r} is not a permanent tooth's FDI number. Give numbers as in 14,24")
    return [int(word) for word in words]


def _parse_pairs(parse_value: Callable[[str], Any], example: str, text: str) -> list[tuple[int, Any]]:
    try:
        pairs = [re.split(r"[:=/-]", word, maxsplit=1) for word in _split_list(text)]
        return [(int(key), parse_value(value)) for key, value in pairs]
    except ValueError as error:
        raise ArgumentTypeError(f"{text!r} is not a list of pairs. Give them as in {example}") from error


def _parse_named_values(text: str) -> list[tuple[int, dict[str, float]]]:
    """Parse `11:buccal=0.5,torque=3,21:torque=2`. A value without a tooth belongs to the tooth before it."""
    values: list[tuple[int, dict[str, float]]] = []
    for word in _split_list(text):
        match = re.fullmatch(r"(?:(\d+):)?(\w+)=([-+]?\d*\.?\d+)", word)
        if not match or not (match[1] or values):
            raise ArgumentTypeError(f"{word!r} is not a tooth's named value. Give them as in 11:buccal=0.5,torque=3")
        if match[1]:
            values.append((int(match[1]), {}))
        values[-1][1][match[2]] = float(match[3])
    return values


def _split_list(text: str) -> list[str]:
    return re.split(r"[,;\s]+", text.strip(", "))


_CONTAINERS: dict[Any, Callable[[Any], Any]] = {Mapping: _merge_pairs, frozenset: frozenset}

# By the type arguments of a field's collection or mapping.
_LIST_PARSERS: dict[tuple[Any, ...], Callable[[str], list[Any]]] = {
    (int,): _parse_teeth,
    (tuple[int, int],): partial(_parse_pairs, int, "11-21,31-41"),
    (int, int): partial(_parse_pairs, int, "14:15,24:25"),
    (int, float): partial(_parse_pairs, float, "36:10.5"),
    (int, AttachmentSpec): partial(_parse_pairs, parse_attachment_spec, "13:vertical,14:none"),
    (int, Mapping[str, float]): _parse_named_values,
}
