"""A table of results, which becomes a CSV file or a table node."""

from dataclasses import dataclass

from orthoteeth.messages.formatting import Scheme, format_tooth_number

Cell = str | int | float | None

_TOOTH_COLUMNS = ("fdi", "neighbour", "mesial_tooth", "distal_tooth")
_WORDS = {
    **{"mm": "(mm)", "mm2": "(mm²)", "mm3": "(mm³)", "deg": "(°)", "percent": "(%)", "asd": "ASD", "cbct": "CBCT"},
    **{"fdi": "tooth", "little": "Little's", "spee": "curve of Spee", "hausdorff95": "95% Hausdorff"},
    **{"ipr": "interproximal reduction", "sd": "SD", "abo": "ABO-style"},
}


@dataclass(frozen=True)
class Table:
    """An immutable table.

    Attributes:
        columns: Column names, which end with their unit, as in `length_mm`.
        rows: One cell for each column. None is a value that could not be measured.
    """

    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]

    def records(self) -> list[dict[str, Cell]]:
        """Return each row as a dictionary by column name."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def format_teeth(self, scheme: Scheme) -> "Table":
        """Return a copy for display, with the tooth columns formatted in `scheme`."""
        rows = (
            tuple(
                format_tooth_number(cell, scheme) if column in _TOOTH_COLUMNS and isinstance(cell, int) else cell
                for column, cell in record.items()
            )
            for record in self.records()
        )
        return Table(self.columns, tuple(rows))


def format_title(name: str) -> str:
    """Format a table or column name: `lower_crowding_mm` becomes "Lower crowding (mm)"."""
    words = " ".join(_WORDS.get(word, word) for word in name.split("_"))
    return words[:1].upper() + words[1:]


def round_cell(value: float) -> float:
    """Round `value` to two decimals, avoiding negative zero."""
    return round(float(value), 2) + 0.0
