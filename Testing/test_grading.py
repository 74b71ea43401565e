"""Incisor inclination, ridge steps and the ABO-style score."""

import numpy as np
import pytest
from shared_data import needs_data

from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.grading import INTERARCH_GRADES, grade_arches
from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.anatomy.occlusal_plane import ProjectedArch, fit_occlusal_frame
from orthoteeth.geometry.rigid import invert_pose, make_pose, rotate_about_pivot
from orthoteeth.io.reading import read_dentition
from training.datasets import DATA_DIRECTORY


@pytest.fixture(scope="module")
def crowns(patient):
    """The synthetic patient's crowns in the upper occlusal frame."""
    fitted = fit_crowns(patient)
    to_plane = invert_pose(fit_occlusal_frame(fitted, "upper"))
    return {fdi: crown.moved(to_plane) for fdi, crown in fitted.items()}


def grade_crowns(crowns, motions=None, in_occlusion=True):
    moved = {fdi: crown.moved((motions or {}).get(fdi, np.eye(4))) for fdi, crown in crowns.items()}
    arches = {jaw: ProjectedArch.from_crowns(moved, jaw, opposing=True) for jaw in ROWS if select_row(moved, jaw)}
    return grade_arches(arches, in_occlusion)


def measure_changes(crowns, motions):
    before, after = grade_crowns(crowns), grade_crowns(crowns, motions)
    return {name: after[name] - before[name] for name in before}


def test_grades_do_not_depend_on_pose(crowns):
    changes = measure_changes(crowns, dict.fromkeys(crowns, rotate_about_pivot(np.ones(3), [1, 2, -0.5], 30.0)))
    assert max(map(abs, changes.values())) < 1e-6


@pytest.mark.parametrize(("jaw", "teeth", "sign"), [("upper", (11, 21), -1), ("lower", (31, 41), 1)])
def test_proclination_adds_to_inclination(crowns, jaw, teeth, sign):
    motions = {fdi: rotate_about_pivot(crowns[fdi].landmarks["tip"], [sign * np.radians(10), 0, 0]) for fdi in teeth}
    assert measure_changes(crowns, motions)[f"{jaw}_incisor_inclination_deg"] == pytest.approx(10, abs=0.3)


def test_intruded_tooth_has_ridge_steps_and_no_contact(crowns):
    changes = measure_changes(crowns, {15: make_pose(np.eye(3), [0, 0, 4])})
    assert changes["upper_ridge_step_mm"] > 0.8 and changes["lower_ridge_step_mm"] == 0
    assert changes["abo_marginal_ridges_points"] > 0 and changes["abo_occlusal_contacts_points"] > 0


def test_open_crossbite_loses_interarch_points_only(crowns):
    changes = measure_changes(crowns, dict.fromkeys(ROWS["lower"], make_pose(np.eye(3), [4, 0, -3])))
    assert changes["abo_occlusal_contacts_points"] > 8 and changes["abo_overjet_points"] > 5
    assert changes["abo_alignment_points"] == changes["abo_marginal_ridges_points"] == 0


def test_sagittal_shift_of_a_cusp_width_costs_the_canines_relationship_points(crowns):
    canines = {fdi: crown for fdi, crown in crowns.items() if fdi % 10 <= 3}
    seats = {13: crowns[43], 23: crowns[33]}
    for shift, expected in ((0, 0), (5, 4)):
        offsets = {f: seat.landmarks["distal_contact"] - crowns[f].landmarks["tip"] for f, seat in seats.items()}
        motions = {
            fdi: make_pose(np.eye(3), [*(offset[:2] + np.array([0, shift])), 0]) for fdi, offset in offsets.items()
        }
        assert grade_crowns(canines, motions)["abo_occlusal_relationship_points"] == expected


def test_single_jaw_has_no_total(crowns):
    grades = grade_crowns({fdi: crowns[fdi] for fdi in (43, 42, 41, 31)}, in_occlusion=False)
    expected = {"lower_incisor_inclination_deg", *(n for n in grades if "abo" in n and n not in INTERARCH_GRADES)}
    assert {name for name, value in grades.items() if value is not None} == expected


@needs_data
def test_real_treatment_lowers_the_score():
    directory = DATA_DIRECTORY / "pairs" / "pair-9"
    before, after = (grade_crowns(fit_crowns(read_dentition([directory / name]))) for name in ("before", "after"))
    assert after["abo_total_points"] < 0.75 * before["abo_total_points"]
