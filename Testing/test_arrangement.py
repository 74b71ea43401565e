"""Setups from `arrange`: the constraints that they meet, and the clinician's choices."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from setup_helpers import compute_translations, get_measures, measure_gap, measure_penetration, select_teeth

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.arrangement.pipeline import arrange
from orthoteeth.arrangement.plan import Plan
from orthoteeth.errors import Cancelled, InputError
from orthoteeth.geometry.rigid import invert_pose, make_pose, rotate_about_pivot, to_rotation_vector, transform_points

PREMOLARS = frozenset({14, 24, 34, 44})


@pytest.fixture(scope="module")
def default_setup(patient):
    return arrange(patient).setups[0]


@pytest.fixture(scope="module")
def lower(patient):
    return select_teeth(patient, lambda fdi: fdi > 30)


@pytest.fixture(scope="module")
def crowded(lower):
    """The lower teeth, each 7% too large."""
    grown = {f: m.moved(make_pose(1.07 * np.eye(3), -0.07 * m.centre)) for f, m in lower.meshes.items()}
    return Dentition.of(grown)


def test_the_default_setup_meets_the_constraints(patient, default_setup):
    before, after = get_measures(default_setup, "before"), get_measures(default_setup)
    assert before["lower_little_index_mm"] > 4
    assert max(after["upper_little_index_mm"], after["lower_little_index_mm"]) <= 1.5
    assert 1 <= after["overjet_mm"] <= 4 and 1 <= after["overbite_mm"] <= 4 and abs(after["midline_mm"]) <= 1
    assert abs(after["lower_canine_width_mm"] - before["lower_canine_width_mm"]) <= 1.5
    assert measure_penetration(patient, default_setup) <= 0.1
    assert max(measure_gap(patient, default_setup, fdi, fdi + 1) for fdi in patient.teeth if fdi % 10 < 7) <= 0.5
    assert max(default_setup.occlusion[fdi].min() for fdi in (16, 26, 36, 46)) <= 0.5
    assert max(abs(after["upper_crowding_mm"]), abs(after["lower_crowding_mm"])) <= 1
    assert after["left_canine_class"] == after["right_canine_class"] == "I"
    assert np.linalg.norm(compute_translations(patient, default_setup, (17, 27, 37, 47)), axis=1).max() < 0.8
    assert not default_setup.findings
    for matrix in default_setup.transforms.values():
        assert matrix @ invert_pose(matrix) == pytest.approx(np.eye(4), abs=1e-9) and np.linalg.det(matrix) > 0


def test_another_pose_and_order_give_the_same_setup(patient, default_setup):
    rotation = rotate_about_pivot(np.zeros(3), [1.9, -0.7, 1.1], [80, -35, 200])
    moved = patient.moved(dict.fromkeys(patient.teeth, rotation))
    again = arrange(replace(moved, teeth=dict(reversed(moved.teeth.items())))).setups[0]
    for fdi, mesh in patient.meshes.items():
        there = transform_points(invert_pose(rotation) @ again.transforms[fdi] @ rotation, mesh.points)
        assert np.linalg.norm(there - transform_points(default_setup.transforms[fdi], mesh.points), axis=1).max() < 0.05


def test_a_finished_dentition_barely_moves(patient, default_setup):
    finished = patient.moved(default_setup.transforms)
    again = arrange(finished).setups[0]
    assert np.linalg.norm(compute_translations(finished, again, finished.teeth), axis=1).mean() < 0.35
    assert np.degrees(np.linalg.norm(to_rotation_vector(np.array([*again.transforms.values()])), axis=1)).mean() < 2


def test_locked_artificial_and_placed_teeth_stay_exactly(lower):
    manual = rotate_about_pivot(lower.meshes[41].centre, [0, 0, 0.15], [0, -0.3, 0])
    setup = arrange(lower.mark_teeth([46], "implant"), Plan(lock=frozenset({35}), placed={41: manual})).setups[0]
    assert all(np.array_equal(setup.transforms[fdi], np.eye(4)) for fdi in (35, 46))
    assert np.array_equal(setup.transforms[41], manual)
    assert measure_penetration(lower, setup) <= 0.1


def test_anchorage_decides_which_teeth_close_an_extraction_space(patient):
    forward = {}
    for anchorage in ("maximum", "minimum"):
        setup = arrange(patient, Plan(extract=PREMOLARS, anchorage=anchorage)).setups[0]
        assert not PREMOLARS & set(setup.transforms)
        assert max(measure_gap(patient, setup, fdi - 1, fdi + 1) for fdi in PREMOLARS) <= 0.5
        assert get_measures(setup)["left_molar_class"] == "I"
        forward[anchorage] = -compute_translations(patient, setup, (16, 26, 36, 46))[:, 1].mean()
    assert forward["maximum"] < 1.5 and forward["minimum"] > 4


def test_upper_extractions_end_in_class_two(patient):
    after = get_measures(arrange(patient, Plan(extract=frozenset({14, 24}), molar_class="II")).setups[0])
    assert after["left_molar_class"] == after["right_molar_class"] == "II"
    assert 1 <= after["overjet_mm"] <= 4


def test_a_missing_tooths_space_is_kept_unless_it_is_closed(lower):
    teeth = select_teeth(lower, lambda fdi: fdi != 36)
    was = KDTree(teeth.meshes[35].points).query(teeth.meshes[37].points)[0].min()
    kept = arrange(teeth)
    assert measure_gap(teeth, kept.setups[0], 35, 37) == pytest.approx(was, abs=0.8)
    assert any("missing 36 is kept" in note for note in kept.notes)
    closed = arrange(teeth, Plan(close=frozenset({36}))).setups[0]
    assert measure_gap(teeth, closed, 35, 37) <= 0.5
    assert abs(compute_translations(teeth, closed, (31, 41))[:, 0].mean()) < 1.5


def test_limits_outrank_alignment_and_the_shortfall_is_reported(crowded):
    setup = arrange(crowded, Plan(max_incisor_advance_mm=0.5, max_molar_distalisation_mm=0)).setups[0]
    assert -compute_translations(crowded, setup, (31, 32, 41, 42))[:, 1].min() <= 0.6
    assert compute_translations(crowded, setup, (36, 37, 46, 47))[:, 1].max() <= 0.15
    assert measure_penetration(crowded, setup) <= 0.12
    assert any("lack about" in text and "extracting" in text for text in setup.findings)


def test_reduction_makes_room_at_few_contacts_in_tenths(crowded):
    setup = arrange(crowded, Plan(ipr=True, no_ipr=frozenset({(31, 41), (42, 43)}))).setups[0]
    contacts = setup.tables["ipr"].records()
    total = sum(contact["reduction_mm"] for contact in contacts)
    assert total > 2 and len(contacts) <= 6
    assert all(0.2 <= c["reduction_mm"] <= (0.5 if c["mesial_tooth"] % 10 <= 3 else 1) for c in contacts)
    assert all(c["reduction_mm"] == round(c["reduction_mm"], 1) for c in contacts)
    assert not {c["mesial_tooth"] + c["distal_tooth"] for c in contacts} & {31 + 41, 42 + 43}
    space = {record["measure"]: record["lower_mm"] for record in setup.tables["space_analysis"].records()}
    assert space["reduction"] == pytest.approx(total)
    assert abs(get_measures(setup)["lower_crowding_mm"]) <= 1


def test_a_spaced_arch_closes_without_reduction(lower):
    shrunk = {fdi: mesh.moved(make_pose(0.92 * np.eye(3), 0.08 * mesh.centre)) for fdi, mesh in lower.meshes.items()}
    result = arrange(Dentition.of(shrunk), Plan(ipr=True))
    assert get_measures(result.setups[0], "before")["lower_crowding_mm"] < -3
    assert abs(get_measures(result.setups[0])["lower_crowding_mm"]) <= 1
    assert not result.setups[0].tables["ipr"].rows
    assert any(note.code == "space_analysis" and "of spacing to" in note for note in result.notes)


def test_arch_width_changes_as_asked(lower):
    setup = arrange(lower, Plan(arch_width_change_mm=3)).setups[0]
    change = get_measures(setup)["lower_molar_width_mm"] - get_measures(setup, "before")["lower_molar_width_mm"]
    assert change == pytest.approx(3, abs=0.2)


def test_candidates_differ(lower):
    widths = [get_measures(setup)["lower_molar_width_mm"] for setup in arrange(lower, Plan(candidates=3)).setups]
    assert widths[1] - 0.7 > widths[0] > widths[2] + 0.7


def test_jaws_that_are_apart_are_arranged_alone(patient, lower):
    separation = patient.moved({fdi: make_pose(np.eye(3), [0, 0, 30 * (fdi < 30)]) for fdi in patient.teeth})
    result, alone = arrange(separation), arrange(lower).setups[0]
    assert any("not in occlusion" in note for note in result.notes)
    assert get_measures(result.setups[0])["overjet_mm"] is None and not result.setups[0].occlusion
    assert result.setups[0].transforms[43] == pytest.approx(alone.transforms[43])


@pytest.mark.parametrize("teeth", [(33, 34, 35, 36), (43, 42, 41, 31, 32, 33), (47, 46, 36, 37), (47, 43, 31, 35)])
def test_a_few_teeth_stay_near_their_input_poses(lower, teeth):
    few = select_teeth(lower, lambda fdi: fdi in teeth)
    assert np.linalg.norm(compute_translations(few, arrange(few).setups[0], teeth), axis=1).max() < 2.5


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        (Plan(lock=frozenset({18})), "not in the input"),
        (Plan(lock=frozenset({14}), extract=frozenset({14})), "both lock and extract"),
        (Plan(close=frozenset({14})), "the tooth is there"),
        (Plan(close=frozenset({18})), "between two teeth"),
        (Plan(placed={11: np.diag([2.0, 1, 1, 1])}), "scales"),
        (Plan(candidates=0), "candidates"),
        (Plan(max_incisor_advance_mm=float("nan")), "max_incisor_advance_mm"),
        (Plan(method="network", ipr=True), "network alone"),
        (Plan(placed={11: make_pose(np.eye(3), [1e6, 0, 0])}), "limit is 50 mm"),
        (Plan(arches="upper", extract=frozenset({34})), "not treated"),
        (Plan(scope="anterior", extract=frozenset({34})), "only incisors and canines"),
        (Plan(space_widths={14: 7}), "the tooth is there"),
        (Plan(extract=frozenset({14}), space_widths={14: -1}), "space_widths"),
        (Plan(no_ipr=frozenset({(11, 13)})), "not neighbours"),
        (Plan(movements={11: {"sideways": 1}}), "unknown"),
        (Plan(movements={11: {"tip": float("nan")}}), "limit is 90"),
        (Plan(movements={11: {"tip": 1}}, lock=frozenset({11})), "both lock and move"),
    ],
)
def test_a_contradictory_plan_is_refused(patient, plan, cause):
    with pytest.raises(InputError, match=cause):
        arrange(patient, plan)


def test_progress_rises_and_cancelling_stops(lower):
    fractions = []
    with pytest.raises(Cancelled):
        arrange(lower, on_progress=lambda done, _: fractions.append(done), is_cancelled=lambda: len(fractions) > 8)
    assert len(fractions) == 9 and fractions == sorted(fractions)
