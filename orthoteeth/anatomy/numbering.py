"""Permanent teeth by FDI number, which identifies a tooth throughout the package."""

from collections.abc import Container, Iterable
from typing import Literal

Jaw = Literal["upper", "lower"]
Scheme = Literal["fdi", "universal"]

# Each row runs from the patient's right to the left.
ROWS: dict[Jaw, tuple[int, ...]] = {
    "upper": (*range(18, 10, -1), *range(21, 29)),
    "lower": (*range(48, 40, -1), *range(31, 39)),
}
PERMANENT = ROWS["upper"] + ROWS["lower"]
FROM_UNIVERSAL = dict(enumerate(ROWS["upper"] + ROWS["lower"][::-1], start=1))
POSITION_NAMES = (
    *("central incisor", "lateral incisor", "canine"),
    *("first premolar", "second premolar"),
    *("first molar", "second molar", "third molar"),
)


def get_jaw(fdi: int) -> Jaw:
    """Return the jaw of a tooth."""
    return "upper" if fdi < 30 else "lower"


def get_tooth_position(fdi: int) -> int:
    """Return the position in the quadrant, from 1 for a central incisor to 8 for a third molar."""
    return fdi % 10


def get_side(fdi: int) -> int:
    """Return +1 for the patient's left and -1 for the right."""
    return 1 if fdi // 10 in (2, 3) else -1


def make_fdi(jaw: Jaw, side: int, position: int) -> int:
    """Return the FDI number for a `side` as in `get_side` and a `position` as in `get_tooth_position`."""
    return ROWS[jaw][7 + position if side > 0 else 8 - position]


def get_contralateral(fdi: int) -> int:
    """Return the same tooth on the other side of its jaw."""
    return make_fdi(get_jaw(fdi), -get_side(fdi), get_tooth_position(fdi))


def get_tooth_type(fdi: int) -> int:
    """Return the index of the tooth type, which left and right share: 0-7 upper, 8-15 lower."""
    return get_tooth_position(fdi) - 1 + (8 if get_jaw(fdi) == "lower" else 0)


def get_mesial_sign(fdi: int) -> int:
    """Return +1 if the x axis of the tooth's frame points mesially (quadrants 1 and 3), and -1 if distally."""
    return 1 if fdi // 10 in (1, 3) else -1


def select_row(teeth: Container[int], jaw: Jaw) -> list[int]:
    """Return the members of `teeth` that are in `jaw`, ordered from the patient's right to the left."""
    return [fdi for fdi in ROWS[jaw] if fdi in teeth]


def get_tooth_name(fdi: int) -> str:
    """Return a name such as "upper left canine"."""
    return f"{get_jaw(fdi)} {'left' if get_side(fdi) > 0 else 'right'} {POSITION_NAMES[get_tooth_position(fdi) - 1]}"


def format_tooth_numbers(teeth: Iterable[int]) -> str:
    """Return the numbers sorted and separated by commas."""
    return ", ".join(map(str, sorted(teeth)))
