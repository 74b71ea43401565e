"""Measurements on a constructed dentition, whose contact points lie on an ellipse and whose measures are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq

from orthoteeth.anatomy.crown import CONTACT_GAP_MM, LANDMARKS, Crown
from orthoteeth.anatomy.measurements import build_measurement_table, build_width_table, measure_dentition
from orthoteeth.anatomy.movements import build_movement_table, compute_movement
from orthoteeth.anatomy.numbering import get_mesial_sign, make_fdi
from orthoteeth.anatomy.occlusion import compute_occlusion_field
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import make_pose, normalize_vectors, rotate_about_pivot

WIDTHS = {"upper": (8.5, 6.5, 7.5, 7, 7, 10, 9), "lower": (5, 5.5, 7, 7, 7, 11, 10.5)}
SEMI_AXES = {"upper": (29, 48), "lower": (25.5, 45)}
ANY_POSE = rotate_about_pivot(np.zeros(3), [2.0, -1.1, 0.7], [40, -90, 12])


def build_jaw(jaw, gap=0.0):
    """Lower cusps lie at z = 0 and upper ones at z = -2. Neighbours' contact points are `gap` apart."""
    across, deep = SEMI_AXES[jaw]
    bite = np.array([0, 0, 1.0 if jaw == "lower" else -1.0])

    def get_point(angle):
        return np.array([across * np.sin(angle), -deep * np.cos(angle), 0.0 if jaw == "lower" else -2.0])

    def find_next_angle(angle, distance):
        return brentq(
            lambda a: np.linalg.norm(get_point(a) - get_point(angle)) - abs(distance), angle, angle + np.sign(distance)
        )

    crowns = {}
    for side in (-1, 1):
        start = find_next_angle(0, gap / 2) if gap else 0
        for position, width in enumerate(WIDTHS[jaw], start=1):
            fdi, end = make_fdi(jaw, side, position), find_next_angle(start, width)
            mesial, distal = get_point(start) * [side, 1, 1], get_point(end) * [side, 1, 1]
            along, middle = normalize_vectors(mesial - distal) * get_mesial_sign(fdi), (mesial + distal) / 2
            landmarks = {"mesial_contact": mesial - bite, "distal_contact": distal - bite}
            frame = make_pose(np.c_[along, np.cross(bite, along), bite], middle - 3 * bite)
            crowns[fdi] = Crown(fdi, frame, build_square(0, 1), None, dict.fromkeys(LANDMARKS, middle) | landmarks)
            start = find_next_angle(end, gap) if gap else end
    return crowns


def build_square(height, cells):
    x, y = np.mgrid[: cells + 1, : cells + 1].reshape(2, -1)
    corner = np.flatnonzero((x < cells) & (y < cells))[:, None]
    faces = np.vstack([corner + [0, cells + 1, 1], corner + [1, cells + 1, cells + 2]])  # noqa: RUF005
    return Mesh(np.c_[x * 10 / cells, y * 10 / cells, np.full(len(x), height)], faces)


def translate_crowns(crowns, teeth, translation):
    return crowns | {fdi: crowns[fdi].moved(make_pose(np.eye(3), translation)) for fdi in teeth}


def replace_tip(crown, tip):
    return replace(crown, landmarks={**crown.landmarks, "tip": tip})


@pytest.fixture
def crowns_by_fdi():
    return build_jaw("upper") | build_jaw("lower")


@pytest.mark.parametrize("fdi", [11, 26, 33, 44])
def test_each_movement_has_its_own_column_and_the_same_sign_in_every_quadrant(crowns_by_fdi, fdi):
    crown = crowns_by_fdi[fdi].moved(ANY_POSE)
    mesial, buccal, occlusal = crown.mesial, crown.buccal, crown.occlusal
    translations = [rotate_about_pivot(crown.centre, np.zeros(3), 1.5 * axis) for axis in (mesial, buccal, occlusal)]
    leaning = ((occlusal, mesial), (occlusal, buccal), (mesial, buccal))
    rotations = [rotate_about_pivot(crown.centre, np.radians(7) * np.cross(part, toward)) for part, toward in leaning]
    for matrix, (part, toward) in zip(rotations, leaning, strict=True):
        assert (matrix[:3, :3] @ part) @ toward > 0
    measured = [compute_movement(crown, matrix) for matrix in translations + rotations]
    assert np.allclose(measured, np.diag([1.5] * 3 + [7] * 3))


def test_buccal_is_outward_and_extrusion_is_toward_the_other_jaw(crowns_by_fdi):
    forward_and_down = dict.fromkeys((11, 41), make_pose(np.eye(3), [0, -1, -0.5]))
    upper, lower = build_movement_table(crowns_by_fdi, forward_and_down).records()
    assert upper["buccal_mm"] > 0.95 < lower["buccal_mm"]
    assert (upper["fdi"], upper["extrusion_mm"], lower["extrusion_mm"]) == (11, 0.5, -0.5)


def test_widths_and_bolton_ratios(crowns_by_fdi):
    assert {row[0]: row[2] for row in build_width_table(crowns_by_fdi).rows}[36] == 11
    measures = measure_dentition(crowns_by_fdi, True)
    assert measures["bolton_anterior_percent"] == pytest.approx(100 * 17.5 / 22.5)
    assert measures["bolton_overall_percent"] == pytest.approx(100 * 42.5 / 46.5)


@pytest.mark.parametrize("jaw", ["upper", "lower"])
@pytest.mark.parametrize("gap", [0, 0.4, -0.3])
def test_crowding_is_the_sum_of_the_overlaps_and_spaces_are_no_irregularity(jaw, gap):
    measures = measure_dentition(build_jaw(jaw, gap) if gap >= 0 else widen_crowns(build_jaw(jaw), -gap), False)
    assert measures[f"{jaw}_crowding_mm"] == pytest.approx(11 * (CONTACT_GAP_MM - gap), abs=0.25)
    assert measures[f"{jaw}_little_index_mm"] == pytest.approx(max(-5 * gap, 0), abs=0.15)


def test_touching_surfaces_calibrate_the_crowding_and_spacing_is_named():
    crowns = build_jaw("lower", 0.4)
    spaced = measure_dentition(crowns, False)
    touching = measure_dentition(crowns, False, {frozenset((a, b)): 0.0 for a in crowns for b in crowns})
    assert touching["lower_crowding_mm"] == pytest.approx(0, abs=0.25)
    remarks = {row["measure"]: row["remark"] for row in build_measurement_table(spaced, touching).records()}
    assert remarks["lower_crowding_mm"] == f"{-spaced['lower_crowding_mm']:.1f} mm of spacing before"


def widen_crowns(crowns, extra):
    wide = {}
    for fdi, crown in crowns.items():
        landmarks = dict(crown.landmarks)
        landmarks["mesial_contact"] = landmarks["mesial_contact"] + extra / 2 * crown.mesial
        landmarks["distal_contact"] = landmarks["distal_contact"] - extra / 2 * crown.mesial
        wide[fdi] = replace(crown, landmarks=landmarks)
    return wide


def test_littles_index_counts_horizontal_offsets_alone(crowns_by_fdi):
    assert measure_dentition(translate_crowns(crowns_by_fdi, [32], -1.5 * crowns_by_fdi[32].buccal), True)[
        "lower_little_index_mm"
    ] == pytest.approx(3, abs=0.1)
    assert measure_dentition(translate_crowns(crowns_by_fdi, [32], [0, 0, 1.5]), True)[
        "lower_little_index_mm"
    ] == pytest.approx(0, abs=0.1)


def test_arch_widths_run_from_tip_to_tip(crowns_by_fdi):
    measures = measure_dentition(crowns_by_fdi, True)
    assert measures["lower_canine_width_mm"] == pytest.approx(2 * crowns_by_fdi[33].landmarks["tip"][0])
    assert measures["upper_molar_width_mm"] == pytest.approx(2 * crowns_by_fdi[26].landmarks["tip"][0])


def test_curve_of_spee_is_the_mean_of_each_sides_deepest_cusp(crowns_by_fdi):
    assert measure_dentition(crowns_by_fdi, True)["spee_mm"] == pytest.approx(0)
    assert measure_dentition(
        translate_crowns(translate_crowns(crowns_by_fdi, [35], [0, 0, -2]), [44], [0, 0, -1]), True
    )["spee_mm"] == pytest.approx(1.5)


def test_overjet_overbite_and_midline(crowns_by_fdi):
    lead = crowns_by_fdi[31].landmarks["tip"][1] - crowns_by_fdi[21].landmarks["tip"][1]
    upper = [fdi for fdi in crowns_by_fdi if fdi < 30]
    for translation, expected in (([0, 0, 0], (lead, 2.3, 0)), ([1.2, 4, 3], (lead - 4, -0.7, -1.2))):
        measures = measure_dentition(translate_crowns(crowns_by_fdi, upper, translation), True)
        assert [measures[f"{name}_mm"] for name in ("overjet", "overbite", "midline")] == pytest.approx(
            expected, abs=0.01
        )


@pytest.mark.parametrize(("ahead", "name"), [(0, "I"), (1.5, "I"), (4, "II"), (-4, "III")])
def test_molar_and_canine_class_follow_the_upper_cusp_along_the_arch(crowns_by_fdi, ahead, name):
    for upper, lower in ((16, 46), (26, 36)):
        below = crowns_by_fdi[lower]
        crowns_by_fdi[upper] = replace_tip(
            crowns_by_fdi[upper], below.landmarks["buccal_groove"] + 2 * below.buccal + ahead * below.mesial
        )
    mesial, buccal = (
        normalize_vectors(crowns_by_fdi[33].mesial + crowns_by_fdi[34].mesial),
        normalize_vectors(crowns_by_fdi[33].buccal + crowns_by_fdi[34].buccal),
    )
    crowns_by_fdi[23] = replace_tip(
        crowns_by_fdi[23], crowns_by_fdi[33].landmarks["distal_contact"] + 2 * buccal + ahead * mesial
    )
    measures = measure_dentition(crowns_by_fdi, True)
    for relation in ("right_molar", "left_molar", "left_canine"):
        assert measures[f"{relation}_class"] == name
        assert measures[f"{relation}_offset_mm"] == pytest.approx(ahead, abs=0.15)


def test_the_pose_changes_nothing(crowns_by_fdi):
    crowns_by_fdi = translate_crowns(crowns_by_fdi, [12, 32, 45], [0.5, 1, -0.7])
    assert measure_dentition({fdi: c.moved(ANY_POSE) for fdi, c in crowns_by_fdi.items()}, True) == pytest.approx(
        measure_dentition(crowns_by_fdi, True)
    )


def test_the_table_says_why_something_is_not_measurable(crowns_by_fdi):
    without_16 = {fdi: crown for fdi, crown in crowns_by_fdi.items() if fdi != 16}
    rows = {
        row["measure"]: row
        for row in build_measurement_table(
            measure_dentition(crowns_by_fdi, False), measure_dentition(without_16, False)
        ).records()
    }
    assert rows["overjet_mm"]["before"] is None
    assert "in occlusion" in rows["overjet_mm"]["remark"]
    assert (rows["bolton_overall_percent"]["before"], rows["bolton_overall_percent"]["after"]) == (91.4, None)
    assert "absent" in rows["bolton_overall_percent"]["remark"]
    assert rows["spee_mm"]["remark"] == ""


@pytest.mark.parametrize(
    "teeth", [(14, 15, 16, 17), (32, 31, 41, 42), (17, 16, 26, 27), (11, 12, 13, 14, 34, 35, 36, 37)]
)
def test_a_few_teeth_give_no_measure_that_needs_more(crowns_by_fdi, teeth):
    measures = measure_dentition({fdi: crowns_by_fdi[fdi] for fdi in teeth}, True)
    local = ("_points", "_ridge_step_mm", "_inclination_deg")  # defined for single teeth or contacts
    measured = {name for name, value in measures.items() if value is not None and not name.endswith(local)}
    assert measured <= {"upper_molar_width_mm"}


def test_the_occlusion_field_is_the_distance_to_the_other_jaw():
    slope = build_square(0.0, 40)
    slope = Mesh(slope.points + np.outer(0.05 + 0.3 * slope.points[:, 0], [0, 0, 1]), slope.faces)
    meshes = {16: slope, 46: build_square(0.0, 1)}
    field = compute_occlusion_field({fdi: mesh.moved(ANY_POSE) for fdi, mesh in meshes.items()})
    assert np.abs(field[16] - slope.points[:, 2]).mean() < 0.02
    assert field[16] == pytest.approx(slope.points[:, 2], abs=0.3)
    assert compute_occlusion_field({16: slope}) == {}
