"""Stages keep to their limits and to the clinical order, and keep the teeth apart."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from shared_data import needs_data

from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.arrangement.pipeline import arrange
from orthoteeth.arrangement.plan import Plan, StageLimits
from orthoteeth.arrangement.result import Setup
from orthoteeth.arrangement.sequencing import schedule_movements
from orthoteeth.arrangement.staging import stage_setup
from orthoteeth.errors import Cancelled
from orthoteeth.geometry.rigid import invert_pose, make_pose, rotate_about_pivot, to_rotation_vector, transform_points
from orthoteeth.io.reading import read_dentition
from orthoteeth.progress import Progress
from orthoteeth.table import Table
from training.datasets import DATA_DIRECTORY
from training.evaluation.metrics import score_overlap

IDENTITY = np.eye(4)


@pytest.fixture(scope="module")
def crowns(patient):
    return fit_crowns(patient)


@pytest.fixture(scope="module")
def collision(patient, crowns):
    return CollisionModel(crowns, patient.meshes)


@pytest.fixture(scope="module")
def setup(patient):
    return Setup(arrange(patient, Plan(lock=frozenset({16}))).setups[0].transforms, {}, (), {})


def measure_penetrations(collision, stages):
    poses = (np.array([stage[fdi] for fdi in collision.teeth]) for stage in stages)
    return [-collision.find_contacts(matrices).distances.min() for matrices in poses]


def displace_teeth(patient, crowns, transforms, displacements):
    """Return the finished teeth with `displacements` applied, and the setup that undoes them."""
    displacements = {fdi: displacements.get(fdi, IDENTITY) for fdi in transforms}
    start = {fdi: displacements[fdi] @ matrix for fdi, matrix in transforms.items()}
    moved = {fdi: crowns[fdi].moved(matrix) for fdi, matrix in start.items()}
    restoring = Setup({fdi: invert_pose(matrix) for fdi, matrix in displacements.items()}, {}, (), {})
    return CollisionModel(moved, patient.moved(start).meshes), moved, restoring


def list_codes(setup):
    return [finding.code for finding in setup.findings]


@pytest.mark.parametrize("limits", [StageLimits(), StageLimits(1.0, 0.5, 8.0)])
def test_stages_run_from_the_start_to_the_setup_within_the_limits(
    patient, whole_teeth, crowns, collision, setup, limits
):
    staged = stage_setup(setup, crowns, [collision], limits)
    stages, teeth = staged.stages, list(setup.transforms)
    assert "stages_collide" not in list_codes(staged)
    assert all(np.allclose(stages[0][fdi], IDENTITY) for fdi in teeth)
    assert all(np.allclose(stages[-1][fdi], setup.transforms[fdi]) for fdi in teeth)
    assert all(np.allclose(stage[16], IDENTITY) for stage in stages)
    centres = np.array([patient.meshes[fdi].centre for fdi in teeth])[:, None]
    apices = [whole_teeth[fdi].points[(whole_teeth[fdi].points @ crowns[fdi].occlusal).argmin()] for fdi in teeth]
    points, usage = np.concatenate([centres, np.array(apices)[:, None]], axis=1), []
    for before, after in pairwise(np.array([stage[fdi] for fdi in teeth]) for stage in stages):
        shifts = transform_points(after, points) - transform_points(before, points)
        angles = np.degrees(np.linalg.norm(to_rotation_vector(after @ invert_pose(before)), axis=1))
        fractions = (
            np.linalg.norm(shifts[:, 0, :2], axis=1) / limits.horizontal_mm,
            np.abs(shifts[:, 0, 2]) / limits.vertical_mm,
            np.linalg.norm(shifts[:, 1], axis=1) / limits.horizontal_mm,
            angles / limits.rotation_deg,
        )
        usage.append(np.max(fractions))
    assert max(usage) <= 1
    assert np.median(usage) > 0.6
    depths = measure_penetrations(collision, stages)
    assert max(depths) < max(depths[0], depths[-1], 0) + 0.1
    for row in staged.tables["staging"].records():
        path = np.array([stage[row["fdi"]] for stage in stages])
        first, last = row["first_stage"] or 1, row["last_stage"] or 0
        assert np.allclose(path[:first], path[0]) and np.allclose(path[last:], path[-1])


def schedule_quadrant(distal_mm, blocks=()):
    """Return the (start, end) of each tooth, if each takes ten stages."""
    teeth = list(distal_mm)
    table = np.array([[(leader, follower) in blocks for follower in teeth] for leader in teeth])
    intervals = schedule_movements(np.array(teeth), np.full(len(teeth), 10), np.array([*distal_mm.values()]), table)
    return dict(zip(teeth, zip(*intervals, strict=True), strict=True))


def test_an_extraction_space_closes_with_the_canine_first_against_still_anchors():
    stages = schedule_quadrant({11: 0, 12: 1.5, 13: 4, 15: -3, 16: -3, 17: -3})
    assert stages[13] == (0, 10)
    assert stages[11] == stages[12] == (5, 15)
    assert stages[13][1] <= stages[15][0] < stages[16][0] < stages[17][0]


def test_molars_distalise_one_after_another_while_the_front_teeth_wait():
    stages = schedule_quadrant({11: 0, 13: 0.5, 15: 2, 16: 2, 17: 2, 31: 0})
    assert [stages[fdi][0] for fdi in (17, 16, 15, 13, 11, 31)] == [0, 5, 10, 15, 15, 0]


def test_a_crowded_tooth_starts_after_the_neighbour_that_makes_space_for_it():
    stages = schedule_quadrant({11: 0, 12: 0, 13: 0.5, 21: 0}, blocks=[(13, 12), (11, 21), (21, 11)])
    assert stages[13][0] < stages[12][0]
    assert stages[11] == stages[21]


def test_a_reduction_waits_until_its_contact_is_aligned(patient, crowns, setup):
    transforms = {fdi: setup.transforms[fdi] for fdi in (43, 42, 41, 31, 32, 33)}
    crown = crowns[32].moved(transforms[32])
    displacement = rotate_about_pivot(crown.centre, np.radians(35) * crown.occlusal, -3 * crown.buccal)
    collision, moved, restoring = displace_teeth(patient, crowns, transforms, {32: displacement})
    reductions = Table(("mesial_tooth", "distal_tooth", "reduction_mm"), ((31, 32, 0.3),))
    overlapping = restoring.transforms | {32: make_pose(np.eye(3), 0.3 * crown.mesial) @ restoring.transforms[32]}
    staged = stage_setup(Setup(overlapping, {"ipr": reductions}, (), {}), moved, [collision], StageLimits())
    stage = staged.tables["ipr"].records()[0]["stage"]
    assert np.degrees(np.linalg.norm(to_rotation_vector(staged.stages[stage - 1][32] @ displacement))) <= 12
    depths = measure_penetrations(collision, staged.stages)
    assert max(depths[:stage]) <= max(depths[0], 0) + 0.11 < depths[-1]
    assert [(finding.values["movement"], finding.teeth) for finding in staged.findings] == [("rotation", (32,))]


def test_an_incisor_in_crossbite_goes_over_the_lower_teeth_and_not_through_them(patient, crowns, setup):
    displacement = make_pose(np.eye(3), [0.5, 6.5, -0.5])
    collision, moved, restoring = displace_teeth(patient, crowns, setup.transforms, {11: displacement})
    shifts = np.outer(np.linspace(0, 1, 9), -displacement[:3, 3])
    straight = [restoring.transforms | {11: make_pose(np.eye(3), shift)} for shift in shifts]
    assert max(measure_penetrations(collision, straight)) > 0.6
    staged = stage_setup(restoring, moved, [collision], StageLimits())
    assert "stages_collide" not in list_codes(staged)
    depths = measure_penetrations(collision, staged.stages)
    assert max(depths) < max(depths[0], 0) + 0.2


def test_a_tooth_that_must_pass_fixed_teeth_arrives_and_any_overlap_is_reported(patient, crowns, setup):
    transforms = {fdi: setup.transforms[fdi] for fdi in (34, 35, 36, 37)}
    collision, moved, still = displace_teeth(patient, crowns, transforms, {})
    through_36 = make_pose(np.eye(3), 3 * (moved[36].centre - moved[35].centre))
    staged = stage_setup(
        replace(still, transforms=still.transforms | {35: through_36}), moved, [collision], StageLimits()
    )
    assert np.allclose(staged.stages[-1][35], through_36)
    assert ("stages_collide" in list_codes(staged)) == (max(measure_penetrations(collision, staged.stages)) > 0.25)


def test_a_setup_without_movement_has_one_stage(crowns, collision):
    staged = stage_setup(Setup(dict.fromkeys(crowns, IDENTITY), {}, (), {}), crowns, [collision], StageLimits())
    assert len(staged.stages) == 2
    assert {row["first_stage"] for row in staged.tables["staging"].records()} == {None}


def test_staging_can_be_cancelled(crowns, collision, setup):
    with pytest.raises(Cancelled):
        stage_setup(setup, crowns, [collision], StageLimits(), Progress(is_cancelled=lambda: True))


@needs_data
def test_no_stage_of_a_real_extraction_case_is_deeper_than_the_start():
    dentition = read_dentition([DATA_DIRECTORY / "scans" / "012-lower.vtp"])
    stages = arrange(dentition, Plan(extract=frozenset({34, 44}), stages=StageLimits())).setups[0].stages
    assert all(34 not in stage for stage in stages)
    depths = [score_overlap(dentition.moved(stage).meshes)["penetration"] for stage in stages[:: len(stages) // 3]]
    assert max(depths) <= depths[0] + 0.1
