"""A result's messages and tables as pages of Qt rich text, by title."""

from collections.abc import Mapping, Sequence
from html import escape
from string import ascii_lowercase

from orthoteeth.anatomy.movements import COLUMNS
from orthoteeth.anatomy.numbering import Scheme
from orthoteeth.inpainting.result import ROOT_CAVEAT
from orthoteeth.messages import Message
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.panel.stage_chart import render_stage_chart
from orthoteeth.scene.panel.text import format_text, iter_option_lines
from orthoteeth.scene.roots import SceneRoots
from orthoteeth.scene.setups import CHECK_TABLES, SceneSetup
from orthoteeth.scene.studies import SceneComparison
from orthoteeth.scene.tooth_models import ToothModels
from orthoteeth.table import Cell, Table, format_title

type HtmlPages = dict[str, str]

_OMITTED_COLUMNS = ("tooth", "axis_x", "axis_y", "axis_z")  # The table nodes and the exported files have them.
_FOOTNOTE_COLUMNS = ("basis", "remark", "excluded")
_DIGITS = {"ipr": 2}  # A prescription is never rounded.
_METRICS = {
    "Whole teeth": ("chamfer_mm", "asd_mm", "hausdorff_mm", "hausdorff95_mm", "dice"),
    "Roots alone": ("root_asd_mm", "root_bias_mm", "apex_error_mm", "length_bias_mm", "axis_error_deg"),
}
_TABLE_STYLE = 'width="99%" border="1" cellpadding="1" style="border-collapse: collapse; border-color: gray"'


class PageRenderer:
    """Renders the results of one case, in its numbering scheme."""

    def __init__(self, case: SceneCase) -> None:
        self._case = case
        self._scheme: Scheme = case.scheme

    def render_pages(self, result: ToothModels) -> HtmlPages:
        """Return the pages of `result`. The first one has the findings."""
        if isinstance(result, SceneSetup):
            pages = self._render_setup(result)
        elif isinstance(result, SceneRoots):
            pages = self._render_tables(result.tables)
            pages["Roots"] = self._render_list("", self._collect_notes(result)) + pages["Roots"]
            pages |= self._render_checks(setup) if (setup := self._case.setup) else {}
        else:
            if isinstance(result, SceneComparison):
                pages = self._render_comparison(result)
            else:
                pages = self._render_progress(result) if "progress" in result.tables else self._render_movement(result)
            pages["Notes"] = self._render_list("", result.notes)
        return pages | {"Made with": self._render_provenance(result)}

    def _render_setup(self, setup: SceneSetup) -> HtmlPages:
        notes = [note for note in self._collect_notes(setup) if note != ROOT_CAVEAT]
        findings: Sequence[str] = setup.findings or ["Every rule that could be checked is met."]
        sections = {"Findings": findings, "Roots": setup.root_findings, "Notes": notes}
        pages = {"Findings": "".join(self._render_list(title, lines) for title, lines in sections.items())}
        if len(setups := self._case.setups) > 1:
            pages["Candidates side by side"] = self._render_table(_tabulate_candidates(setups))
        if "staging" in setup.tables:
            pages["Stage chart"] = render_stage_chart(setup.tables, self._scheme)
        return pages | self._render_tables(setup.tables) | self._render_checks(setup)

    def _render_comparison(self, comparison: ToothModels) -> HtmlPages:
        tables = comparison.tables
        means, metrics = tables.pop("means"), tables.pop("metrics")
        pages = {"Means": self._render_list("Findings", comparison.findings) + self._render_table(means, 2)}
        for title, names in _METRICS.items():
            pages[title] = self._render_table(_select_columns(metrics, ("fdi", *names, "excluded")), 2)
        return pages | self._render_tables(tables, 2)

    def _render_movement(self, movement: ToothModels) -> HtmlPages:
        """Start with the basis of the superimposition, which determines the meaning of the movements."""
        tables = movement.tables
        rows = tables["superimposition"].records()
        lines = [*(f"The {row['jaw']} jaw is superimposed on: {row['basis']}." for row in rows), *movement.findings]
        pages = {"Movements": self._render_list("", lines) + self._render_table(tables.pop("movements"))}
        return pages | self._render_tables(tables, 2)

    def _render_progress(self, check: ToothModels) -> HtmlPages:
        """Split the wide `progress` table into a summary and a page for each kind of movement."""
        tables = check.tables
        progress = tables.pop("progress")
        lines = [*(note for note in check.notes if note.code == "stage_reached"), *check.findings]
        detailed = [name for name in progress.columns if name.endswith(COLUMNS)]
        summary = _select_columns(progress, [name for name in progress.columns if name not in detailed])
        pages = {"Progress": self._render_list("", lines) + self._render_table(summary)}
        for title, unit in {
            "Planned and achieved translations": "_mm",
            "Planned and achieved rotations": "_deg",
        }.items():
            pages[title] = self._render_table(
                _select_columns(progress, ["fdi", *(n for n in detailed if n.endswith(unit))])
            )
        return pages | self._render_tables(tables)

    def _render_checks(self, setup: SceneSetup) -> HtmlPages:
        pages = self._render_tables({name: table for name, table in setup.tables.items() if name in CHECK_TABLES})
        if "Root check" in pages:
            pages["Root check"] = self._render_list(setup.title.capitalize(), setup.root_findings) + pages["Root check"]
        return pages

    def _collect_notes(self, result: ToothModels) -> list[Message]:
        """Return the notes that the input section does not already show."""
        case = self._case
        displayed = [note for source in (case.input_summary, case.segmented) if source for note in source.notes]
        notes = [note for note in result.notes if note not in displayed]
        rooted = case.get_rooted_models().keys() & setup.models.keys() if (setup := case.setup) else set()
        if detached := rooted - case.get_setup_root_models().keys():
            notes.append(Message("roots_detached", teeth=detached))
        return notes

    def _render_provenance(self, result: ToothModels) -> str:
        provenance = result.provenance
        if not provenance:
            return "The release that made this result did not record its models."
        models = [
            f"{kind}: {'bundled' if model['bundled'] else 'your own'}, SHA-256 {model['sha256'][:16]}…"
            for kind, model in provenance["models"].items()
        ]
        options = list(iter_option_lines(provenance["options"], self._scheme))
        return self._render_list(f"OrthoTeeth {provenance['version']}", models) + self._render_list("Options", options)

    def _render_list(self, title: str, lines: Sequence[str]) -> str:
        paragraphs = "".join(
            f'<p style="margin: 4px 0">{escape(format_text(line, self._scheme))}</p>' for line in lines
        )
        return f"<b>{escape(title)}</b>{paragraphs}" if lines else ""

    def _render_tables(self, tables: Mapping[str, Table], digits: int = 1) -> HtmlPages:
        return {format_title(name): self._render_table(tables[name], _DIGITS.get(name, digits)) for name in tables}

    def _render_table(self, table: Table, digits: int = 1) -> str:
        """Render numbers with `digits` decimals. Columns that hold sentences become footnotes."""
        if not table.rows:
            return "There is nothing to report."
        columns = [column for column in table.columns if column not in _OMITTED_COLUMNS + _FOOTNOTE_COLUMNS]
        lines = ["".join(f'<td align="center"><small>{escape(format_title(name))}</small></td>' for name in columns)]
        markers: dict[str, str] = {}
        for row in table.format_teeth(self._scheme).records():
            texts = [format_text(row[column], self._scheme) for column in _FOOTNOTE_COLUMNS if row.get(column)]
            marker = "".join(markers.setdefault(text, f"<sup>{ascii_lowercase[len(markers)]}</sup>") for text in texts)
            row = {name: format_text(v, self._scheme) if isinstance(v, Message) else v for name, v in row.items()}
            cells = (_render_cell(row[c], digits, marker if c == columns[0] else "", c == "measure") for c in columns)
            lines.append("".join(cells))
        footnotes = "<br>".join(f"{marker} {escape(format_title(text))}." for text, marker in markers.items())
        return f"{footnotes}<table {_TABLE_STYLE}>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _tabulate_candidates(setups: Sequence[SceneSetup]) -> Table:
    """Tabulate the measurements before treatment and after each candidate."""
    tables = [setup.tables["measurements"] for setup in setups]
    after = tables[0].columns.index("after")
    rows: list[tuple[Cell, ...]] = [("unmet_rules", *[""] * (after - 1), *(len(setup.findings) for setup in setups))]
    for candidates in zip(*(table.rows for table in tables), strict=True):
        rows.append((*candidates[0][:after], *(row[after] for row in candidates)))
    return Table((*tables[0].columns[:after], *(setup.title for setup in setups)), tuple(rows))


def _select_columns(table: Table, names: Sequence[str]) -> Table:
    return Table(tuple(names), tuple(tuple(record[name] for name in names) for record in table.records()))


def _render_cell(cell: Cell, digits: int, marker: str, is_measure: bool) -> str:
    if isinstance(cell, str) and len(cell) > 3:
        text = escape(format_title(cell)) if "_" in cell or is_measure else f"<small>{escape(cell)}</small>"
        return f"<td>{text}{marker}</td>"
    text = f"{cell:z.{digits}f}" if isinstance(cell, float) else escape(str(cell))
    return f'<td align="center">{"&ndash;" if cell is None else text}{marker}</td>'
