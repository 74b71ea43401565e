"""Missed and drifted teeth in a scan's row."""

from itertools import pairwise

import numpy as np
import pytest

from orthoteeth.anatomy.numbering import select_row
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.segmentation.scans.row_checks import find_drifted_teeth, measure_gaps, report_gaps

UPPER, LOWER = {*range(11, 18), *range(21, 28)}, {*range(31, 38), *range(41, 48)}


@pytest.mark.parametrize(
    ("teeth", "spaces", "expected"),
    [
        (UPPER, {}, set()),
        (UPPER, {(11, 21): 3, (14, 13): 3}, set()),
        (UPPER - {17, 27}, {}, set()),
        (UPPER - {16}, {(17, 15): 9}, set()),
        (UPPER - {14}, {(15, 13): 7}, set()),
        (UPPER - {12, 22}, {}, set()),
        (UPPER, {(16, 15): 4}, {16, 17}),
        (UPPER - {17}, {}, {16}),
        (UPPER - {15}, {(14, 13): 3, (16, 14): 5}, {14}),
        (UPPER - {24}, {}, {25}),
        (UPPER - {22}, {(11, 21): 4}, {21}),
        (LOWER - {42}, {}, {41}),
    ],
)
def test_teeth_beside_a_partly_closed_space_are_flagged(teeth, spaces, expected):
    row = select_row(teeth, "upper") or select_row(teeth, "lower")
    assert find_drifted_teeth({pair: spaces.get(pair, 0.0) for pair in pairwise(row)}) == expected


@pytest.mark.parametrize("fdi", [32, 35, 46])
@pytest.mark.parametrize(("height_mm", "code"), [(0, "tooth_missed"), (-6, "teeth_not_found")])
def test_an_unnumbered_crown_in_the_row_is_reported(patient, fdi, height_mm, code):
    teeth = {number: patient.meshes[number] for number in LOWER - {fdi}}
    gum = Mesh(patient.meshes[fdi].points + np.array([0, 0, height_mm]), patient.meshes[fdi].faces)
    (message,) = report_gaps(teeth, gum, np.array([0, 0, 1.0]), measure_gaps(teeth, "lower"), "lower")
    assert message.code == code
    assert message.teeth == ((fdi - 1, fdi + 1) if code == "tooth_missed" else (fdi,))
