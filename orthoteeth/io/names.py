"""Parses tooth numbers, jaws and structures from the names of files, nodes, segments and outlines."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from orthoteeth.anatomy.dentition import ToothKind
from orthoteeth.anatomy.numbering import PERMANENT, POSITION_NAMES, Jaw, Scheme, make_fdi
from orthoteeth.io.schemes import PRIMARY, Meaning, get_number_meaning

_STRUCTURES = {
    "gum": r"gums?|gingiva",
    "pulp": r"pulp[aes]?|root canals?",
    "nerve canal": r"canal",
    "sinus": r"sinus",
    "pharynx": r"pharynx",
    "bone": r"bone|jawbone|skull",
    "appliance": r"attachments?|brackets?",
    PRIMARY: r"baby|milk|primary|deciduous",
}
# These words also occur in the names of teeth, so they apply only to a name without a tooth number.
_UNNUMBERED_STRUCTURES = {
    PRIMARY: r"tooth [a-t]|(upper|lower) (left|right) [a-e]",  # Universal and Palmer letters
    "bone": r"mandible|maxilla",
    "implant": r"implants?",
    "bridge": r"bridge",
}
_JAWS: dict[Jaw, str] = {
    "upper": r"upper(jaw\w*|arch|scan)?|maxill\w*|oberkiefer|(occlusion|teethup) u",
    "lower": r"lower(jaw\w*|arch|scan)?|mandib\w*|unterkiefer|(occlusion|teethup) l",
}
_KINDS: dict[ToothKind, str] = {"implant": "implant", "pontic": "pontic", "unconfirmed": "unconfirmed"}
_SCHEMES: dict[Scheme, str] = {"fdi": "fdi", "universal": "universal"}
_SIDES = {1: "left", -1: "right"}
# Quadrant abbreviations count only before a position, because they may also be a patient's initials.
_BEFORE_POSITION = r"(?:([a-e])|(?= (?:[1-8a-e]|first|second|third|central|lateral|canine)\b))"
# Substitutions that rewrite dentists' notations as "upper left canine" or "upper left 3", applied in this order.
_SYNONYMS = {
    "1 st": "first",
    "2 nd": "second",
    "3 rd": "third",
    "permanent|adult": "",
    "bicuspid|pre molar": "premolar",
    "cuspid|eye ?tooth": "canine",
    "wisdom": "third molar",
    "central( incisor)?|first incisor": "central incisor",
    "lateral( incisor)?|second incisor": "lateral incisor",
    r"max(?= (left|right|[lr]t?)\b)": "upper",
    r"mand(?= (left|right|[lr]t?)\b)": "lower",
    rf"(?:ur|upper rt?){_BEFORE_POSITION}|(?:q|quadrant) 1(?= [1-8]\b)": r"upper right \1",
    rf"(?:ul|upper lt?){_BEFORE_POSITION}|(?:q|quadrant) 2(?= [1-8]\b)": r"upper left \1",
    rf"(?:ll|lower lt?){_BEFORE_POSITION}|(?:q|quadrant) 3(?= [1-8]\b)": r"lower left \1",
    rf"(?:lr|lower rt?){_BEFORE_POSITION}|(?:q|quadrant) 4(?= [1-8]\b)": r"lower right \1",
}
_PALMER_SYMBOLS = str.maketrans({"┘": " upper right ", "└": " upper left ", "┌": " lower left ", "┐": " lower right "})
_DIGIT_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight")
_MAX_LABEL_VALUE = 148  # the pulp of tooth 48 in ToothFairy


@dataclass(frozen=True)
class ParsedName:
    """The information in one name.

    Attributes:
        number: A tooth number whose meaning depends on the numbering scheme.
        fdi: An FDI number that the name states unambiguously.
        structure: What the name denotes, if that is not a permanent tooth.
        is_label: Whether `number` is a label value, for which programs have their own conventions.
    """

    number: int | None = None
    fdi: int | None = None
    structure: str | None = None
    jaw: Jaw | None = None
    scheme: Scheme | None = None
    kind: ToothKind = "natural"
    is_label: bool = False

    @property
    def is_informative(self) -> bool:
        """Whether the name identifies a tooth or another structure."""
        return self.number is not None or self.fdi is not None or self.structure is not None

    def get_meaning(self, scheme: str) -> Meaning:
        """Return the FDI number or the structure that the name denotes in `scheme`."""
        if self.number is None:
            return self.fdi or self.structure
        return get_number_meaning(self.number, scheme, self.is_label)


def parse_tooth_number(name: str, scheme: Scheme = "fdi") -> int | None:
    """Return the FDI number of the permanent tooth that `name` denotes, if any."""
    meaning = parse_names([name])[0].get_meaning(scheme)
    return meaning if isinstance(meaning, int) else None


def parse_names(names: Sequence[str]) -> list[ParsedName]:
    """Parse the names of one case together, so that a case number or a date that they share is ignored."""
    texts = [_normalize_name(name) for name in names]
    # "upper right 3" is a canine in Palmer notation, unless other names go on to "upper left 9" as Universal does.
    is_palmer = not any(re.search(r"\b(left|right) (9|10|19|20|29|30)\b|universal", text) for text in texts)
    numbers = _select_tooth_numbers(texts)
    return [_parse_name(text, number, is_palmer) for text, number in zip(texts, numbers, strict=True)]


def parse_jaw(name: str) -> Jaw | None:
    """Return the jaw in `name`, or None if it names neither or both."""
    jaws = [jaw for jaw, pattern in _JAWS.items() if _find_key({jaw: pattern}, _normalize_name(name))]
    return jaws[0] if len(jaws) == 1 else None


def parse_label(value: int, source: str, array: str) -> ParsedName:
    """Describe a label value. An array called Universal_ID may hold FDI numbers, so only the name FDI is trusted."""
    scheme: Scheme | None = "fdi" if "fdi" in _normalize_name(array).split() else None
    return (
        ParsedName(value, jaw=parse_jaw(source), scheme=scheme, is_label=True) if value else ParsedName(structure="gum")
    )


@lru_cache(maxsize=1024)
def _normalize_name(name: str) -> str:
    """Return lower-case words and numbers, separated by single spaces."""
    text = unicodedata.normalize("NFKC", name).translate(_PALMER_SYMBOLS)
    text = re.sub(r"(?<![\dv.])([1-8])\.([1-8])(?!\.?\d)", r"\1\2", text)  # FDI written as 1.6
    text = " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))
    for pattern, replacement in _SYNONYMS.items():
        text = re.sub(rf"\b(?:{pattern})\b", replacement, text)
    return " ".join(text.split())


def _find_key[Key](patterns: Mapping[Key, str], text: str) -> Key | None:
    """Return the key of the first pattern that matches whole words of `text`."""
    return next((key for key, pattern in patterns.items() if re.search(rf"\b({pattern})\b", text)), None)


@lru_cache(maxsize=1024)
def _parse_name(text: str, number: int | None, is_palmer: bool) -> ParsedName:
    if structure := _find_key(_STRUCTURES, re.sub(r"\b(with|without|no) \w+", "", text)):
        return ParsedName(structure=structure)
    jaw = _find_key(_JAWS, text)
    parsed = ParsedName(jaw=jaw, scheme=_find_key(_SCHEMES, text), kind=_find_key(_KINDS, text) or "natural")
    if fdi := _parse_explicit_tooth(text, jaw, number, is_palmer):
        return replace(parsed, fdi=fdi)
    if number is None:
        return ParsedName(structure=_find_key(_UNNUMBERED_STRUCTURES, text))
    is_label = number > 100 or bool(re.search(r"\b(segment|label|model) \d", text))
    return replace(parsed, number=number, is_label=is_label)


def _parse_explicit_tooth(text: str, jaw: Jaw | None, number: int | None, is_palmer: bool) -> int | None:
    """Return the FDI number in "tooth fdi 13", "upper right canine" or, if `is_palmer`, "upper right 3"."""
    if (tagged := re.search(r"\bfdi (\d\d)\b", text)) and int(tagged[1]) in PERMANENT:
        return int(tagged[1])
    side = _find_key(_SIDES, text)
    position = _find_key(dict(enumerate(POSITION_NAMES, start=1)), text)
    if not position and is_palmer:
        palmer = re.search(r"\b(?:left|right) ([1-8])\b", text)
        position = int(palmer[1]) if palmer else _find_key(dict(enumerate(_DIGIT_WORDS, start=1)), text) or number
    return make_fdi(jaw, side, position) if jaw and side and position and position <= 8 else None


def _select_tooth_numbers(texts: Sequence[str]) -> list[int | None]:
    """Select the most likely tooth number in each name: preferably one that varies among names of the same form."""
    values: dict[tuple[str, int], set[int]] = defaultdict(set)
    for text in texts:
        for index, digits in enumerate(re.findall(r"\d+", text)):
            values[re.sub(r"\d+", "#", text), index].add(int(digits))
    name_counts = Counter(digits for text in texts for digits in set(re.findall(r"\d+", text)))

    def select_number(text: str) -> int | None:
        candidates = []
        for index, (prefix, digits) in enumerate(re.findall(r"(\b(?:tooth|fdi|universal) )?(\d+)", text)):
            seen = values[re.sub(r"\d+", "#", text), index]
            is_shared = len(seen) == 1 and name_counts[digits] > max(2, len(texts) / 2)
            if int(digits) <= _MAX_LABEL_VALUE and not is_shared:
                rank = (len(seen), bool(prefix), seen <= set(PERMANENT), len(digits) <= 2, index)
                candidates.append((rank, int(digits)))
        return max(candidates)[1] if candidates else None

    return list(map(select_number, texts))
