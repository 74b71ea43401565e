"""Compares the teeth on a panoramic with the list of scanned teeth."""

from collections.abc import Collection

import numpy as np

from orthoteeth.anatomy.dentition import ToothKind
from orthoteeth.anatomy.numbering import get_contralateral, get_jaw, get_side, get_tooth_position, select_row
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message
from orthoteeth.segmentation.panoramics.numbering import NumberedTeeth
from orthoteeth.segmentation.panoramics.prostheses import match_artificial_teeth
from orthoteeth.segmentation.panoramics.search import SearchResult

# Typical centres of outlines in network pixels: from the midline by tooth position, and below the occlusal curve.
_TYPICAL_XS = {"upper": (13, 36, 59, 79, 101, 129, 162, 187), "lower": (9, 26, 47, 69, 93, 127, 164, 197)}
_TYPICAL_YS = {"upper": -32, "lower": 32}
_MAX_ABSENT_COUNT = 1  # a single scanned tooth without an outline is more often a miss than another patient's


def check_not_mirrored(detected: Collection[int], scanned: Collection[int]) -> None:
    """Refuse an image whose missing teeth differ from the scan's, and would all agree if it were mirrored."""
    in_image = {fdi for fdi in detected if get_tooth_position(fdi) < 8 and get_jaw(fdi) in map(get_jaw, scanned)}
    in_scan = {fdi for fdi in scanned if get_tooth_position(fdi) < 8}
    if in_image != in_scan and set(map(get_contralateral, in_image)) == in_scan:
        raise InputError(Message("panoramic_mirrored", teeth=sorted(in_image ^ in_scan)))


def explain_undetected_teeth(
    search: SearchResult, teeth: NumberedTeeth, scanned: Collection[int]
) -> tuple[dict[int, ToothKind], list[Message]]:
    """Classify the scanned teeth that have no outline.

    Teeth that only the image shows are no contradiction: they may be unerupted, or have been extracted since.

    Returns:
        The implants and pontics among them, and messages on all of them.

    Raises:
        InputError: If several lie inside the image and are no prostheses, so that it shows another patient.
    """
    positions = {fdi: _estimate_position(fdi, teeth, search.pixel_size) for fdi in scanned if fdi not in teeth}
    kinds = match_artificial_teeth(search.prostheses, positions, search.pixel_size[0])
    low, high = search.content_box + np.outer([1, -1], 15 * search.pixel_size)
    outside = {fdi for fdi, point in positions.items() if (point < low).any() or (point > high).any()} - kinds.keys()
    absent = positions.keys() - kinds.keys() - outside
    if search.detects_prostheses and len(absent) > _MAX_ABSENT_COUNT:
        raise InputError(Message("panoramic_lacks_teeth", teeth=sorted(absent)))
    groups = {
        "panoramic_shows_implants": [fdi for fdi in kinds if kinds[fdi] == "implant"],
        "panoramic_shows_pontics": [fdi for fdi in kinds if kinds[fdi] == "pontic"],
        "teeth_outside_panoramic": outside,
        "scan_only_teeth": absent,
    }
    return kinds, [Message(code, teeth=sorted(numbers)) for code, numbers in groups.items() if numbers]


def _estimate_position(fdi: int, teeth: NumberedTeeth, pixel_size: Array) -> Array:
    """Return the expected centre (x, y) of a tooth, from its neighbours or else from the other jaw."""

    def get_typical_centre(number: int) -> Array:
        x = get_side(number) * _TYPICAL_XS[get_jaw(number)][get_tooth_position(number) - 1]
        return np.array([x, _TYPICAL_YS[get_jaw(number)]]) * pixel_size

    if not teeth:
        return np.full(2, np.nan)
    row = select_row(teeth, get_jaw(fdi)) or select_row(teeth, get_jaw(next(iter(teeth))))
    typical = np.array([get_typical_centre(number) for number in row])
    offsets = np.array([teeth[number].detection.centre for number in row]) - typical
    centre = get_typical_centre(fdi)
    return centre + np.array([np.interp(centre[0], typical[:, 0], column) for column in offsets.T])
