"""Setups of real patients."""

import pytest
from setup_helpers import get_measures, get_movements
from shared_data import needs_data

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.arrangement.pipeline import arrange
from orthoteeth.arrangement.plan import Plan
from training.arches import read_meshes
from training.arrangement.scores import build_scrambled_pairs, score_method
from training.arrangement.soundness import check_setup
from training.arrangement.treatments import score_visit
from training.datasets import DATA_DIRECTORY, list_cases

pytestmark = needs_data


def test_a_setup_is_closer_to_the_real_treatment_than_the_input():
    unmoved, arranged = (score_visit(DATA_DIRECTORY / "pairs/pair-8", "before", plan, []) for plan in (None, Plan()))
    assert arranged["pa_add"] < 0.55 * unmoved["pa_add"] and arranged["rotation"] < 0.65 * unmoved["rotation"]


def test_scrambled_finished_arches_are_restored():
    pairs = build_scrambled_pairs(list_cases("finished", held_out=True), 1)
    assert score_method(pairs, "both")["pa_add"]["mean"] < 0.55 * score_method(pairs, None)["pa_add"]["mean"]


@pytest.mark.parametrize(("name", "jaw"), [("003", "upper"), ("013", "upper"), ("013", "lower")])
def test_crowded_and_spaced_scans_end_in_contact(name, jaw):
    results = check_setup(read_meshes(DATA_DIRECTORY / f"scans/{name}-{jaw}.vtp"), Plan())
    assert results["penetration"] <= 0.1 and results["median_gap"] <= 0.2 and results["widest_gap"] <= 0.8
    assert abs(results[f"{jaw}_crowding_mm"]) <= 1


def test_severe_crowding_is_reported_and_extractions_give_class_one():
    dentition = Dentition.of(read_meshes(DATA_DIRECTORY / "bites/bite-7"))
    result = arrange(dentition)
    assert min(row["mesial_mm"] for fdi, row in get_movements(result.setups[0]).items() if fdi % 10 >= 6) >= -1.05
    codes = {message.code for message in (*result.setups[0].findings, *result.notes)}
    assert {"alignment_incomplete", "space_analysis", "limit_reached"} <= codes
    after = get_measures(result.setups[0])
    assert ("class_not_reached" in codes) == any(
        value != "I" for name, value in after.items() if name.endswith("class")
    )
    after = get_measures(arrange(dentition, Plan(extract=frozenset({14, 24, 34, 44}))).setups[0])
    assert {after[f"{side}_{tooth}_class"] for side in ("left", "right") for tooth in ("molar", "canine")} == {"I"}


def test_blocked_out_premolars_stay_and_are_reported():
    result = arrange(Dentition.of(read_meshes(DATA_DIRECTORY / "scans/023-upper.vtp")))
    movements = get_movements(result.setups[0])
    assert [note.teeth for note in result.notes if note.code == "teeth_blocked_out"] == [(15, 25)]
    assert movements[15]["buccal_mm"] == 0 and max(abs(row["buccal_mm"]) for row in movements.values()) < 2.5
    assert any("extracting two upper premolars" in finding for finding in result.setups[0].findings)


@pytest.mark.parametrize("jaw", ["upper", "lower"])
def test_a_root_stump_or_a_missing_molar_is_no_reason_for_reduction(jaw):
    setup = arrange(Dentition.of(read_meshes(DATA_DIRECTORY / f"scans/027-{jaw}.vtp")), Plan(ipr=True)).setups[0]
    assert not setup.tables["ipr"].rows
    is_reported = any(finding.code == "alignment_incomplete" for finding in setup.findings)
    assert is_reported == (get_measures(setup)[f"{jaw}_crowding_mm"] > 1)
