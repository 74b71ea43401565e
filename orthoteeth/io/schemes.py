"""The meaning of a number in each numbering scheme, and in the label maps of the programs that use it."""

from collections.abc import Iterable

from orthoteeth.anatomy.numbering import FROM_UNIVERSAL, PERMANENT

SCHEME_TITLES = {"fdi": "FDI", "universal": "Universal", "totalsegmentator": "TotalSegmentator's label values"}
NUMBERINGS = ("auto", *SCHEME_TITLES)
PRIMARY = "primary tooth"
UNITS = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "inch": 25.4, "um": 0.001}

type Meaning = int | str | None  # a permanent tooth's FDI number, another structure's name, or unknown

_TOOTHFAIRY = dict(enumerate(["bone", "bone", "nerve canal", "nerve canal", "sinus", "sinus", "pharynx"], start=1))
_TOOTHFAIRY |= {8: "bridge", 9: "crown", 10: "implant"}
_PRIMARY_FDI = [10 * quadrant + position for quadrant in (5, 6, 7, 8) for position in range(1, 6)]
_TEETH: dict[str, dict[int, int | str]] = {
    "fdi": {fdi: fdi for fdi in PERMANENT} | dict.fromkeys(_PRIMARY_FDI, PRIMARY),
    "universal": {**FROM_UNIVERSAL},
    "totalsegmentator": dict(enumerate(sorted(PERMANENT), start=11)),
}
_OTHER_LABELS = {
    "fdi": _TOOTHFAIRY | dict.fromkeys((103, 104, 105), "nerve canal") | {100 + fdi: "pulp" for fdi in PERMANENT},
    "universal": dict.fromkeys(range(33, 53), PRIMARY) | {53: "bone", 54: "bone", 55: "nerve canal"},
    "totalsegmentator": _TOOTHFAIRY | dict.fromkeys((43, 44, 45), "nerve canal") | dict.fromkeys(range(46, 78), "pulp"),
}


def get_number_meaning(value: int, scheme: str, is_label: bool = False) -> Meaning:
    """Return what `value` denotes in `scheme`. Structures other than teeth have numbers only if `is_label`."""
    return _TEETH[scheme].get(value) or (_OTHER_LABELS[scheme].get(value) if is_label else None)


def are_teeth_oversized(numbers: Iterable[int | None]) -> bool:
    """Return whether the numbers of the parts that are too large for a tooth are mostly tooth numbers.

    No program uses more than three of the values 11 to 48 for other large structures.
    """
    return len(set(numbers).intersection(range(11, 49))) > 3
