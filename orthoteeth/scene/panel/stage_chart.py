"""The tooth-by-stage chart of a setup, as Qt rich text."""

from collections.abc import Mapping

from orthoteeth.anatomy.numbering import PERMANENT, Scheme
from orthoteeth.messages import format_tooth_number
from orthoteeth.table import Table

_MOVING_COLOUR, _DIFFICULT_COLOUR, _REDUCTION_COLOUR = "#7fb2e8", "#ffb04d", "#d03030"


def render_stage_chart(tables: Mapping[str, Table], scheme: Scheme) -> str:
    """Draw a bar over the stages in which each tooth moves, from a setup's `staging` and `ipr` tables."""
    rows = {row[0]: row for row in tables["staging"].rows}
    count = max(int(row[2] or 1) for row in rows.values())
    reductions = set()
    for record in tables["ipr"].records() if "ipr" in tables else ():
        reductions |= {(record[column], record.get("stage")) for column in ("mesial_tooth", "distal_tooth")}
    lines = []
    for fdi in (fdi for fdi in PERMANENT if fdi in rows):
        _, first, last, *_, difficulty = rows[fdi]
        cells = []
        for stage in range(1, count + 1):
            colour = "transparent"
            if (fdi, stage) in reductions:
                colour = _REDUCTION_COLOUR
            elif first and last and int(first) <= stage <= int(last):
                colour = _DIFFICULT_COLOUR if difficulty else _MOVING_COLOUR
            cells.append(f'<td width="{80 / count:.2f}%" bgcolor="{colour}"></td>')
        interval = f"&nbsp;{first}&ndash;{last}" if first else ""
        lines.append(f"<tr><td>{format_tooth_number(fdi, scheme)}</td>{''.join(cells)}<td>{interval}</td></tr>")
    keys = {_MOVING_COLOUR: "moves", _DIFFICULT_COLOUR: "is difficult for aligners", _REDUCTION_COLOUR: "is reduced"}
    legend = " ".join(f'<font color="{colour}">&#9632;</font> {text}' for colour, text in keys.items())
    style = 'width="99%" cellspacing="0" cellpadding="0" style="font-size: 10px"'
    return f"Stages 1 to {count}: {legend}<table {style}>{''.join(lines)}</table>"
