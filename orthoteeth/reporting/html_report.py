"""A report as one HTML file that needs no other file, no script and no network."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
from PIL import Image

from orthoteeth import DISCLAIMER, __version__
from orthoteeth.anatomy.numbering import ROWS, Scheme
from orthoteeth.messages import Message, format_tooth_number
from orthoteeth.provenance import Provenance
from orthoteeth.reporting.colour_maps import ColourMap
from orthoteeth.reporting.colours import Colour
from orthoteeth.reporting.prescription import Prescription
from orthoteeth.table import Cell, Table, format_title

_CSV_ONLY_COLUMNS = ("tooth", "axis_x", "axis_y", "axis_z")
_MAX_COLUMNS = 8
_BACKGROUND = "#e9ecf1"  # of the pictures: enamel is invisible on white


@dataclass(frozen=True)
class FigureGrid:
    """RGBA pictures by caption, in `columns` columns. `legend` is a colour scale, or a colour for each name.

    A picture's `info["teeth"]`, if present, maps FDI numbers to label positions, as fractions (x, y) of its size.
    """

    title: str
    pictures: Mapping[str, Image.Image]
    columns: int
    legend: ColourMap | Mapping[str, Colour] | None = None


@dataclass(frozen=True)
class Report:
    """The content of a report. A `prescription` gets its own page, with `prescription_figure`."""

    title: str
    findings: Sequence[Message]
    figures: Sequence[FigureGrid]
    tables: Mapping[str, Table]
    notes: Sequence[Message]
    prescription: Prescription | None = None
    prescription_figure: FigureGrid | None = None

    def write(self, path: Path, label: str = "", provenance: Provenance | None = None, scheme: Scheme = "fdi") -> None:
        """Write the report to `path`, with teeth numbered in `scheme` and the private values of messages redacted.

        `label` is the user's own text, and the only part that can name the patient.
        """
        import jinja2  # Slicer's main process imports this module, and may lack Jinja2.

        loader = jinja2.FileSystemLoader(Path(__file__).parent)
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        environment.filters["format_message"] = lambda message: message.format_text(scheme, redact=True)
        environment.filters["format_tooth"] = lambda fdi: format_tooth_number(fdi, scheme)
        environment.filters["lay_out_table"] = lambda table: _lay_out_table(table.format_teeth(scheme))
        environment.filters |= {"encode_image": _encode_image, "format_title": format_title}
        environment.globals.update(version=__version__, disclaimer=DISCLAIMER, background=_BACKGROUND, rows=ROWS)
        template = environment.get_template("report.html.jinja")
        models = (provenance or {}).get("models")
        html = template.render(report=self, label=label, models=models, scheme=scheme, date=date.today())
        path.write_text(html, "utf-8", "replace")


@dataclass(frozen=True)
class _Column:
    title: str
    alignment: str
    texts: Sequence[str]


def _encode_image(image: Image.Image) -> str:
    """Return `image`, over the background colour, as a JPEG data URL."""
    flattened = Image.new("RGB", image.size, _BACKGROUND)
    flattened.paste(image, mask=image)
    file = io.BytesIO()
    flattened.save(file, "JPEG", quality=90, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _lay_out_table(table: Table) -> tuple[list[list[_Column]], list[str]]:
    """Split `table` into parts that fit a page, and turn each column with the same text in every row into a remark."""
    cells = dict(zip(table.columns, zip(*table.rows, strict=True), strict=True))
    names = [name for name in table.columns[1:] if name not in _CSV_ONLY_COLUMNS]
    constant = [n for n in names if len(set(cells[n])) == 1 < len(table.rows) and isinstance(cells[n][0], str)]
    remarks = [f"{format_title(name)}: {cells[name][0]}." for name in constant if cells[name][0]]
    names = [name for name in names if name not in constant]
    parts = np.array_split(names, math.ceil(len(names) / _MAX_COLUMNS) or 1)
    return [[_format_column(name, cells[name]) for name in (table.columns[0], *part)] for part in parts], remarks


def _format_column(name: str, cells: Sequence[Cell]) -> _Column:
    """Format floats with two decimals, or with one if none has more, and names of measures as titles."""
    decimals = 1 if all(round(cell, 1) == cell for cell in cells if isinstance(cell, float)) else 2
    texts = ["\N{EN DASH}" if c is None else f"{c:z.{decimals}f}" if isinstance(c, float) else str(c) for c in cells]
    if any("_" in text for text in texts):
        texts = list(map(format_title, texts))
    is_text = any(isinstance(cell, str) and len(cell) > 3 for cell in cells)
    return _Column(format_title(name), "left" if is_text else "right", texts)
