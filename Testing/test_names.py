"""Tooth numbers in names, and numbered outlines."""

import json

import numpy as np
import pytest
from shared_data import needs_data

from orthoteeth.anatomy.numbering import FROM_UNIVERSAL, ROWS
from orthoteeth.errors import InputError
from orthoteeth.io.names import parse_jaw, parse_names, parse_tooth_number
from orthoteeth.io.outlines import number_outlines, read_outlines, trace_mask_outline
from training.datasets import DATA_DIRECTORY


@pytest.mark.parametrize(
    ("name", "fdi"),
    [
        ("26.stl", 26),
        ("Case 0012 upper 26.PLY", 26),
        ("2024-11-03 tooth26 v2", 26),
        ("Zähne_２６", 26),  # noqa: RUF001
        ("Tooth_11_1", 11),
        ("11 (1).stl", 11),
        ("mandible_36", 36),
        ("13 with attachments", 13),
        ("upper_left_central_incisor_fdi21", 21),
        ("Upper-right third molar", 18),
        ("MandibularLeft2ndBicuspid", 35),
        ("UR3.stl", 13),
        ("upper right 6.stl", 16),
        ("Case 3 lower left 7", 37),
        ("6 upper left", 26),
        ("lower right first permanent molar", 46),
        ("upper left six", 26),
        ("Max R central", 11),
        ("LL wisdom tooth", 38),
        ("UR 2nd premolar", 15),
        ("Q4 5", 45),
        ("6┘", 16),
        ("dente 2.6.stl", 26),
        ("LL_26", 26),
        ("upper right 16", 16),
        ("upper right E", None),
        ("Upper-right canine (baby)", None),
        ("upper_right_canine_pulp_fdi113", None),
        ("left_mandibular_incisive_canal_fdi103", None),
        ("Case 12 gingiva", None),
        ("55", None),
        ("Upper Teeth", None),
    ],
)
def test_tooth_number_is_parsed(name, fdi):
    assert parse_tooth_number(name) == fdi


@pytest.mark.parametrize(
    ("name", "jaw"),
    [
        ("UpperJawScan.stl", "upper"),
        ("7_LOWERJAW", "lower"),
        ("Maxillar", "upper"),
        ("upper and lower", None),
        ("1_shell_occlusion_l.stl", "lower"),
        ("LL upper", "upper"),
    ],
)
def test_jaw_is_parsed(name, jaw):
    assert parse_jaw(name) == jaw


def test_unconfirmed_kind_is_parsed():
    assert [(parsed.number, parsed.kind) for parsed in parse_names(["15 (unconfirmed)"])] == [(15, "unconfirmed")]


def test_universal_numbers_after_a_quadrant_are_not_palmer_positions():
    assert [parsed.number for parsed in parse_names(["upper right 3", "upper left 9"])] == [3, 9]


def test_universal_number_is_parsed():
    assert parse_tooth_number("Tooth_19", "universal") == 36


@pytest.mark.parametrize(
    "pattern", ["Case 12 {n}", "{n} case 12", "{i}_{n}", "{n}_{i}", "{n} 2024-11-23", "s21_{n}_v2"]
)
def test_shared_numbers_and_indices_are_not_tooth_numbers(pattern):
    names = [pattern.format(n=fdi, i=index) for index, fdi in enumerate(ROWS["upper"])]
    assert [parsed.number for parsed in parse_names(names)] == list(ROWS["upper"])


def make_box(fdi):
    jaw = "upper" if fdi < 30 else "lower"
    return np.array([[0, 0], [30, 0], [30, 90], [0, 90.0]]) + [35 * ROWS[jaw].index(fdi), 100 * (fdi > 30)]  # noqa: RUF005


@pytest.mark.parametrize("teeth", [ROWS["upper"] + ROWS["lower"], ROWS["upper"], (43, 42, 41, 31, 32, 33)])
def test_outlines_are_read_in_either_scheme(teeth):
    universal = {fdi: number for number, fdi in FROM_UNIVERSAL.items()}
    for label in (int, universal.get):
        outlines = number_outlines([(str(label(fdi)), make_box(fdi)) for fdi in teeth], "x.json")
        assert {fdi: points.tolist() for fdi, points in outlines.items()} == {
            fdi: make_box(fdi).tolist() for fdi in teeth
        }


def test_utf16_labelme_file_is_read(tmp_path):
    shapes = [
        {"label": label, "points": make_box(36).tolist(), "shape_type": "polygon"} for label in (" 36", "Füllung")
    ]
    shapes.append({"label": "37", "points": [[1, 1]], "shape_type": "point"})
    (tmp_path / "x.json").write_text(json.dumps({"shapes": shapes}, ensure_ascii=False), "utf-16")
    assert list(read_outlines(tmp_path / "x.json")) == [36]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"shapes": [', "not valid JSON"),
        pytest.param('{"shapes":' + "[" * 200_000 + "]" * 200_000 + "}", "nested too deeply", id="nested"),
        (json.dumps({"shapes": [{"label": "36", "points": (1e9 * make_box(36)).tolist()}]}), "not a polygon"),
        ('{"annotations": []}', "not a labelme file"),
        ('{"shapes": []}', "no polygon with a tooth's number"),
        (json.dumps({"shapes": [{"label": "36", "points": [[0, 0], [1, 1]]}]}), "not a polygon"),
        (
            json.dumps({"shapes": [{"label": "36", "points": make_box(36).tolist()}] * 2}),
            "more than one outline for 36",
        ),
    ],
)
def test_unusable_outlines_name_the_cause(tmp_path, content, cause):
    (tmp_path / "x.json").write_text(content)
    with pytest.raises(InputError, match=f"(?=.*x.json).*{cause}"):
        read_outlines(tmp_path / "x.json")


def test_mask_outline_is_the_outer_boundary_of_the_largest_island():
    y, x = np.mgrid[:60, :100]
    mask = (np.hypot(x - 70, y - 25) < 20) & (np.hypot(x - 70, y - 25) > 3)
    mask[0, 0] = True
    assert np.linalg.norm(trace_mask_outline(mask) - [70, 25], axis=1) == pytest.approx(20, abs=0.6)


@needs_data
@pytest.mark.parametrize("case", ["cate1-00020", "cate2-00020", "cate4-00100", "cate7-00110", "cate8-00440"])
def test_real_outlines_keep_their_numbers(case):
    path = DATA_DIRECTORY / "panoramics" / f"{case}.json"
    assert set(read_outlines(path)) == {int(shape["label"]) for shape in json.loads(path.read_text())["shapes"]}
