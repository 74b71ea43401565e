"""The HTML report: self-contained, with the result's numbers and pictures, and without the patient's name."""

import base64
import io
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.result import Arrangement, Setup
from orthoteeth.comparison.result import DISTANCE, METRICS, Comparison, Movement
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import make_pose, normalize_vectors, rotate_about_pivot
from orthoteeth.inpainting.result import FROM_CBCT, PREDICTED, UNCERTAINTY, Reconstruction, WholeTooth
from orthoteeth.io.assembly import assemble_dentition
from orthoteeth.io.parts import Part
from orthoteeth.messages import Message
from orthoteeth.provenance import build_provenance
from orthoteeth.reporting.colour_maps import DISTANCE_MAP
from orthoteeth.reporting.coloured_teeth import ColouredTeeth, compute_view_frames, draw_view
from orthoteeth.reporting.colours import (
    CBCT_ROOT,
    FIRST_SCAN,
    GIVEN_OUTLINE,
    PREDICTED_ROOT,
    PROJECTED_OUTLINE,
    SECOND_SCAN,
)
from orthoteeth.reporting.html_report import Report
from orthoteeth.reporting.overlay import RootOverlay
from orthoteeth.reporting.report import (
    build_comparison_report,
    build_movement_report,
    build_roots_report,
    build_setup_report,
)
from orthoteeth.reporting.result_files import write_summary
from orthoteeth.table import Table

FRONT = (13, 12, 11, 21, 22, 23)
MOVEMENTS = Table(("fdi", "mesial_mm", "remark"), ((11, -0.001, ""), (21, 1.25, ""), (22, None, "")))
FINDING = Message("only_in_first_scan", teeth=[11, 21])
NOTE = Message("bone_caveat")
MARKUP = '<script>alert("Zoë & co")</script>'


class ParsedReport(HTMLParser):
    """What a browser would find in a report."""

    def __init__(self, report, directory, *arguments, **options):
        super().__init__()
        self.tags, self.texts, self.rows, self.pictures = set(), [], [], {}
        report.write(directory / "report.html", *arguments, **options)
        self.source = (directory / "report.html").read_text("utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.rows += [[]] * (tag == "tr")
        if tag == "img":
            content = base64.b64decode(dict(attributes)["src"].removeprefix("data:image/jpeg;base64,"), validate=True)
            self.pictures[dict(attributes)["alt"]] = np.array(Image.open(io.BytesIO(content)))

    def handle_data(self, text):
        self.texts.append(text)
        if self.lasttag in ("td", "th") and text.strip():
            self.rows[-1].append(text)


def measure_hue_fraction(picture, colour):
    """Return the fraction of pixels that have the hue of `colour`, at any brightness."""
    return np.mean(normalize_vectors(np.array(picture, float)[..., :3]) @ normalize_vectors(np.array(colour)) > 0.998)


@pytest.fixture(scope="module")
def front(patient):
    return patient.moved(dict.fromkeys(FRONT, np.eye(4)))


def make_whole_teeth(front, **values):
    return {
        fdi: WholeTooth(mesh, {name: np.full(len(mesh.points), value) for name, value in values.items()})
        for fdi, mesh in front.meshes.items()
    }


def test_setup_report_is_self_contained_and_redacted(tmp_path, patient):
    parts = [Part(f"Müller {fdi}.stl", mesh) for fdi, mesh in patient.meshes.items() if fdi != 15]
    extras = {"Müller 55.stl": 15, "Müller: gum\nscan.stl": 16, "19650312": 17}
    dentition = assemble_dentition([*parts, *(Part(name, patient.meshes[fdi]) for name, fdi in extras.items())])
    assert sum("Müller" in note or "19650312" in note for note in dentition.notes) == 3
    contacts = {fdi: np.zeros(len(mesh.points)) for fdi, mesh in dentition.meshes.items()}
    extracted = {fdi: np.eye(4) for fdi in dentition.teeth if fdi != 26}
    setup = Setup(extracted, {"movements": MOVEMENTS}, (FINDING,), contacts)
    record = build_provenance(["tanet"], options={"label": "Müller"})
    page = ParsedReport(build_setup_report(dentition, Arrangement((setup,), (NOTE,))), tmp_path, provenance=record)
    assert not any(word in page.source for word in ("Müller", "19650312", "scan.stl", "http", "url(", "href"))
    assert not page.tags & {"script", "link", "iframe", "object"}
    assert {FINDING, NOTE, "Left out, as primary tooth: part of the input."} <= set(page.texts)
    assert record["models"]["tanet"]["sha256"][:12] in page.source
    assert page.rows[-4:] == [["Tooth", "Mesial (mm)"], ["11", "0.00"], ["21", "1.25"], ["22", "\N{EN DASH}"]]
    changed = np.abs(page.pictures["Before, upper"].astype(int) - page.pictures["Setup, upper"]).max(2) > 40
    assert changed[:, 280:].sum() > 500 and not changed[:, :280].any()
    assert measure_hue_fraction(page.pictures["Contacts, lower"], (0.8, 0.1, 0.1)) > 0.05


def test_user_text_is_escaped(tmp_path):
    table = Table(("fdi", MARKUP, "basis"), ((16, MARKUP, MARKUP), (36, "", MARKUP)))
    report = Report(MARKUP, [FINDING], [], {MARKUP: table}, [Message("stored_text", text=f"{MARKUP}!")])
    page = ParsedReport(report, tmp_path, f"Name: {MARKUP}\udce4", scheme="universal")
    assert "script" not in page.tags
    assert {f"Name: {MARKUP}?", f"{MARKUP}!", f"Basis: {MARKUP}."} <= set(page.texts)
    assert "Not measured, as only in the first scan: #8, #9." in page.texts
    assert page.rows[1:] == [["#3", MARKUP], ["#19"]]


@pytest.mark.parametrize(
    ("values", "colour", "legend"),
    [
        ({PREDICTED: 1, UNCERTAINTY: 2.0}, PREDICTED_ROOT, "Estimated root"),
        ({PREDICTED: 0, UNCERTAINTY: 0.0, FROM_CBCT: 1}, CBCT_ROOT, "Root from the CBCT"),
    ],
)
def test_root_colours_show_their_source(tmp_path, front, values, colour, legend):
    report = build_roots_report(front, Reconstruction(make_whole_teeth(front, **values), {}, ()))
    assert measure_hue_fraction(report.figures[0].pictures["Upper, front"], colour) > 0.1
    page = ParsedReport(report, tmp_path)
    assert legend in page.texts
    assert ("Uncertainty" in page.texts) == (legend == "Estimated root")


def test_wide_table_is_split_for_printing(tmp_path, front):
    metrics = Table(METRICS, ((11, *np.arange(len(METRICS) - 1.0).tolist()),))
    page = ParsedReport(
        build_comparison_report(Comparison(make_whole_teeth(front, **{DISTANCE: 9}), {}, {"metrics": metrics}, (), ())),
        tmp_path,
    )
    assert max(map(len, page.rows)) <= 9
    assert [float(cell) for row in page.rows[1::2] for cell in row[1:]] == list(metrics.rows[0][1:])
    assert measure_hue_fraction(page.pictures["Upper, front"], DISTANCE_MAP.colours[-1]) > 0.1


def test_a_movement_shows_the_second_scan_superimposed(tmp_path, front):
    displacement, outward = rotate_about_pivot(np.zeros(3), [1, 2, 0], [40, 0, 0]), make_pose(np.eye(3), [0, -1, 0])
    movement = Movement(
        {}, dict.fromkeys(FRONT, outward @ np.linalg.inv(displacement)), {"movements": MOVEMENTS}, (), ()
    )
    page = ParsedReport(
        build_movement_report(front, front.moved(dict.fromkeys(FRONT, displacement)), movement), tmp_path
    )
    assert measure_hue_fraction(page.pictures["Upper, front"], SECOND_SCAN) > 5 * measure_hue_fraction(
        page.pictures["Upper, front"], FIRST_SCAN
    )
    assert min(measure_hue_fraction(page.pictures["Upper"], colour) for colour in (FIRST_SCAN, SECOND_SCAN)) > 0.01


def test_decimation_preserves_the_picture(front):
    soup = {fdi: mesh.points[mesh.faces].reshape(-1, 3) for fdi, mesh in front.meshes.items()}
    fine = {fdi: Mesh(points, np.arange(len(points)).reshape(-1, 3)) for fdi, points in soup.items()}
    coloured = [ColouredTeeth.from_meshes(meshes) for meshes in (front.meshes, fine)]
    assert len(coloured[1].teeth[11][0].points) < len(fine[11].points) / 2
    first, second = (
        np.array(draw_view([teeth], "front", ["upper"], compute_view_frames(front.meshes))) for teeth in coloured
    )
    assert np.abs(first[..., 3].mean() - second[..., 3].mean()) < 1


def test_summary_is_written_as_text_and_json(tmp_path):
    write_summary(tmp_path, [NOTE, FINDING, NOTE], [FINDING], "universal")
    text = "Not measured, as only in the first scan: #8, #9."
    assert (tmp_path / "summary.txt").read_text().startswith(f"Findings\n- {text}\n\nNotes\n- {NOTE}\n\n")
    document = json.loads((tmp_path / "messages.json").read_text())
    assert (document["format"], document["numbering"]) == (1, "universal")
    assert [(record["text"], record["teeth"]) for record in document["findings"]] == [(text, [11, 21])]
    assert [Message.from_json(record).code for record in document["notes"]] == ["bone_caveat"]


def test_prescription_lists_extractions_stages_reduction_and_attachments(tmp_path, front):
    start = {fdi: np.eye(4) for fdi in FRONT if fdi != 12}
    moved = start | {13: make_pose(np.eye(3), [1, 0, 0])}
    tables = {
        "ipr": Table(("mesial_tooth", "distal_tooth", "reduction_mm", "stage"), ((11, 21, 0.3, 2), (21, 22, 0.4, 1))),
        "attachments": Table(("fdi", "shape"), ((13, "vertical"),)),
    }
    arrangement = Arrangement((Setup(moved, tables, (), {}, (start, start, moved, moved)),), ())
    report = build_setup_report(front, arrangement, plan=Plan(lock=frozenset({23}), anchorage="maximum"))
    assert report.prescription.arches["upper"].active_stages == {13: [2], 11: [], 21: [], 22: [], 23: []}
    page = ParsedReport(report, tmp_path, scheme="universal")
    for row in (
        ["Extract, before stage 1", "#7"],
        ["Do not move", "#11"],
        ["Anchorage (maximum)", "no first molar"],
        ["Active stages", "2"],
        ["Interproximal reduction", "0.7 mm at 2 contacts"],
        ["Attachments", "#6"],
        ["#8", "#9", "0.3", "2"],
    ):
        assert page.rows.count(row) == 1
    assert {"0.3", "stage 2"} <= set(page.texts)
    positions = report.prescription_figure.pictures["Upper"].info["teeth"]
    assert sorted(positions, key=lambda fdi: positions[fdi][0]) == list(FRONT)


def test_overlay_shows_the_xray_only_around_the_teeth():
    image = np.zeros((400, 800))
    image[100:300, 80:180] = image[100:300, 620:720] = 0.5
    image[190:210, 300:500] = image[:40] = 1  # burnt-in text, between the teeth and above them
    square = np.array([[0.0, 0], [60, 0], [60, 160], [0, 160]])
    outlines = {13: square + np.array([100, 120]), 23: square + np.array([640, 120])}
    picture = RootOverlay(image, outlines).draw_silhouettes({13: outlines[13] + [8, 8]})
    pixels = np.array(picture)[..., :3]
    assert pixels.min(2).max() < 200
    x, y = (picture.info["teeth"][13] * picture.size).astype(int)
    assert tuple(pixels[y, x]) == (127, 127, 127)
    halves = np.array_split(pixels, 2, axis=1)
    assert [measure_hue_fraction(half, PROJECTED_OUTLINE) > 0 for half in halves] == [True, False]
    assert all(measure_hue_fraction(half, GIVEN_OUTLINE) > 0 for half in halves)
