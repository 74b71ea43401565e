"""Decides which of the crowns found in a scan the user should check."""

from collections.abc import Container, Mapping

import numpy as np

from orthoteeth.anatomy.crown import Crown, Crowns
from orthoteeth.anatomy.dentition import QualityFlag
from orthoteeth.anatomy.numbering import get_jaw, get_tooth_name, get_tooth_position, get_tooth_type
from orthoteeth.messages import Message

_MIN_MARGIN = 2.5
# Permanent crowns have a misfit of about 0.7, and up to 2.7 if crowded or filled. Primary molars have 3 to 7.
_MAX_MISFIT = 2.8
_MAX_NEIGHBOUR_MISFIT = 2.2  # for a first premolar beside a second premolar that does not fit
_MAX_MOLAR_MISFIT = 4.5  # Molars have no primary predecessor, and often have fillings.
# By tooth type: narrower than nearly any permanent tooth.
_MIN_WIDTHS_MM = (7.2, 5.2, 6.7, 6.2, 6.0, 9.5, 8.5, 0, 4.5, 5.0, 5.9, 6.1, 6.3, 10.0, 9.3, 0)
_MAX_PREMOLAR_WIDTHS_MM = {"upper": 8.4, "lower": 8.9}


def flag_crowns(crowns: Crowns, margins: Mapping[int, float], drifted: Container[int] = ()) -> dict[int, QualityFlag]:
    """Return the flags by FDI number.

    Args:
        crowns: The fitted crowns of one jaw.
        margins: The log-odds of each tooth's number against the next best.
        drifted: The teeth that may have drifted into a lost neighbour's position.
    """
    misfits = {fdi for fdi, crown in crowns.items() if _is_misfit(crown)}
    first_premolars = (fdi for fdi in crowns if get_tooth_position(fdi) == 4)
    misfits |= {fdi for fdi in first_premolars if fdi + 1 in misfits and crowns[fdi].misfit > _MAX_NEIGHBOUR_MISFIT}
    # A primary canine resembles the tip of a permanent one, and is rarely shed before the primary molars.
    misfits |= {fdi for fdi in crowns if get_tooth_position(fdi) == 3 and {fdi + 1, fdi + 2} <= misfits}
    flags = {}
    for fdi, crown in crowns.items():
        if fdi in misfits:
            causes = "a primary tooth, broken" if get_tooth_position(fdi) < 7 else "broken"
            flags[fdi] = QualityFlag(Message("crown_misfit", tooth_name=get_tooth_name(fdi), causes=causes), True)
        elif fdi in drifted:
            flags[fdi] = QualityFlag(Message("tooth_drifted"))
        elif margins[fdi] < _MIN_MARGIN:
            flags[fdi] = QualityFlag(Message("number_ambiguous"))
        elif not crown.erupted:
            flags[fdi] = QualityFlag(Message("crown_incomplete"))
    return flags


def _is_misfit(crown: Crown) -> bool:
    position = get_tooth_position(crown.fdi)
    max_width = _MAX_PREMOLAR_WIDTHS_MM[get_jaw(crown.fdi)] if position in (4, 5) else np.inf
    is_wrong_width = crown.erupted and not _MIN_WIDTHS_MM[get_tooth_type(crown.fdi)] < crown.width < max_width
    return is_wrong_width or crown.misfit > (_MAX_MISFIT if position < 6 else _MAX_MOLAR_MISFIT)
