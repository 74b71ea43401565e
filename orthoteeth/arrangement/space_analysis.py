"""The space analysis: how a setup resolves each jaw's crowding or spacing."""

from collections.abc import Mapping

import numpy as np

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.measurements import Measures
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw, get_tooth_position, select_row
from orthoteeth.anatomy.occlusal_plane import ProjectedArch, fit_occlusal_frame
from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.messages import Message
from orthoteeth.table import Table, round_cell

SOURCES = ("expansion", "proclination", "distalisation", "reduction", "extraction")
_OPPOSITES = {"expansion": "constriction", "proclination": "retraction", "distalisation": "mesialisation"}
_ROWS = ("crowding_before", *SOURCES, "crowding_after")


def analyse_space(
    before: Crowns, after: Crowns, measures: tuple[Measures, Measures], reductions: Mapping[tuple[int, int], float]
) -> dict[Jaw, dict[str, float]]:
    """Return each jaw's crowding before and after, and the space in mm that each of `SOURCES` gains.

    The sources sum to the change in crowding. A negative one uses space: constriction, retraction of the incisors,
    or mesial movement of the molars. Jaws whose crowding is not measurable are left out.
    """
    analysis = {}
    for jaw in ROWS:
        initial, final = (values[f"{jaw}_crowding_mm"] for values in measures)
        if not (isinstance(initial, float) and isinstance(final, float)):
            continue
        teeth = select_row(before, jaw)
        molars = [fdi for fdi in teeth if get_tooth_position(fdi) == 6 and fdi in after]
        posterior = fit_occlusal_frame(before, jaw)[:3, 1]
        old, new = (np.diff(_sample_arch_line(crowns, jaw), axis=0) for crowns in (before, after))
        gains = {
            "expansion": (normalize_vectors(old + new) * (new - old))[:, 0].sum(),
            "distalisation": sum((after[fdi].centre - before[fdi].centre) @ posterior for fdi in molars),
            "reduction": sum(amount for pair, amount in reductions.items() if get_jaw(pair[0]) == jaw),
            "extraction": sum(before[fdi].width for fdi in teeth if fdi not in after and get_tooth_position(fdi) < 6),
        }
        gains["proclination"] = initial - final - sum(gains.values())
        analysis[jaw] = {"crowding_before": initial, **gains, "crowding_after": final}
    return analysis


def build_space_table(analysis: Mapping[Jaw, Mapping[str, float]]) -> Table:
    rows = ((name, *(round_cell(analysis[jaw][name]) if jaw in analysis else None for jaw in ROWS)) for name in _ROWS)
    return Table(("measure", "upper_mm", "lower_mm"), tuple(rows))


def describe_space(jaw: Jaw, values: Mapping[str, float]) -> Message:
    """Summarise one jaw's analysis."""
    before, after = (
        Message("crowding_amount" if values[name] >= 0 else "spacing_amount", amount_mm=abs(values[name]))
        for name in ("crowding_before", "crowding_after")
    )
    sources = [
        Message("space_source", name=name if values[name] > 0 else _OPPOSITES[name], amount_mm=values[name])
        for name in SOURCES
        if abs(values[name]) >= 0.05
    ]
    return Message("space_analysis", jaw=jaw, before=before, after=after, sources=sources or ["no change"])


def _sample_arch_line(crowns: Crowns, jaw: Jaw) -> Array:
    """Return 21 points at equal arc lengths along the arch line between the first molars."""
    arch = ProjectedArch.from_crowns(crowns, jaw)
    line = arch.project_to_line(
        np.vstack([arch.get_contacts(fdi) for fdi in arch.teeth if get_tooth_position(fdi) < 6])
    )
    line = line[np.argsort(np.arctan2(line[:, 0], line[:, 1].max() + 5 - line[:, 1]))]
    lengths = np.r_[0, np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1))]
    return np.stack([np.interp(np.linspace(0, lengths[-1], 21), lengths, column) for column in line.T], axis=1)
