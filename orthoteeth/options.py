"""Option declarations. The command line, the panels and validation all derive from them.

An option is a dataclass field, which gives its name, type and default, annotated with an `Option`::

    candidates: Annotated[int, Option("Candidates", "How many setups to propose.", limits=(1, 10))] = 1
"""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from orthoteeth.errors import InputError

_UNITS = {"_mm": "mm", "_deg": "°"}


@dataclass(frozen=True)
class Option:
    """How users see a field.

    Attributes:
        label: Short title, for a panel and for error messages.
        help: One or two sentences, for `--help` and tooltips.
        limits: Inclusive range of a number.
        step: Increment of a spin box.
        choice_labels: A panel's text for each value of a `Literal` type.
        flag: Command-line flag, where it is not the field's name without the unit.
        metavar: Placeholder for the value in `--help`, such as OLD:NEW.
        advanced: Whether a panel shows the option under Advanced.
    """

    label: str
    help: str
    limits: tuple[float, float] | None = None
    step: float = 1
    choice_labels: Mapping[str, str] = field(default_factory=dict)
    flag: str = ""
    metavar: str = ""
    advanced: bool = False


@dataclass(frozen=True)
class OptionField:
    """A field with its `Option`. `type` excludes None, and `optional` says whether None is allowed."""

    name: str
    type: Any
    optional: bool
    default: Any
    option: Option

    @property
    def unit(self) -> str:
        return next((unit for suffix, unit in _UNITS.items() if self.name.endswith(suffix)), "")

    @property
    def flag(self) -> str:
        stem = self.name.rpartition("_")[0] if self.unit else self.name
        return self.option.flag or f"--{stem.replace('_', '-')}"

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.type) if get_origin(self.type) is Literal else ()


_get_cached_hints = cache(get_type_hints)


def get_option_fields(cls: Any) -> list[OptionField]:
    """Return the fields of the dataclass `cls` that are annotated with an `Option`, in declaration order."""
    hints = _get_cached_hints(cls, include_extras=True)
    declared = []
    for member in fields(cls):
        if metadata := getattr(hints[member.name], "__metadata__", None):
            annotation = hints[member.name].__origin__
            alternatives = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
            value_type = getattr(alternatives[0], "__value__", alternatives[0])  # resolves a `type` alias
            default = member.default if member.default_factory is MISSING else member.default_factory()
            declared.append(OptionField(member.name, value_type, NoneType in alternatives, default, metadata[0]))
    return declared


def validate_options(options: Any) -> None:
    """Raise InputError if a field of the dataclass instance `options` is outside its declared limits or choices."""
    for declared in get_option_fields(type(options)):
        value = getattr(options, declared.name)
        title = f"{declared.option.label} ({declared.name})"
        if value is None and declared.optional:
            continue
        if is_dataclass(value):
            validate_options(value)
        elif declared.choices and value not in declared.choices:
            raise InputError(f"{title} is {value!r}. Choose {', '.join(declared.choices)}.")
        elif (limits := declared.option.limits) and not limits[0] <= value <= limits[1]:
            raise InputError(f"{title} is {value:g}. Choose a value from {limits[0]:g} to {limits[1]:g}.")


def restore_options[T](cls: type[T], stored: Mapping[str, Any]) -> T:
    """Create the dataclass `cls` from the JSON values that a result's provenance holds for its options."""
    values = {}
    for declared in get_option_fields(cls):
        value = stored.get(declared.name)
        if isinstance(value, list):
            value = frozenset(tuple(item) if isinstance(item, list) else item for item in value)
        elif isinstance(value, Mapping) and isinstance(declared.type, type):
            value = restore_options(declared.type, value)
        elif isinstance(value, Mapping):
            value = {int(fdi): item for fdi, item in value.items()}
        if value is not None:
            values[declared.name] = value
    return cls(**values)
