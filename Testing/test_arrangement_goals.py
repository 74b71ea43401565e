"""The clinician's goals, and the constraints on roots."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull, KDTree
from setup_helpers import compute_translations, get_measures, get_movements, measure_penetration, select_teeth

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.arrangement.pipeline import arrange
from orthoteeth.arrangement.plan import Plan
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.rigid import make_pose, transform_points


@pytest.fixture(scope="module")
def lower(patient):
    return select_teeth(patient, lambda fdi: fdi > 30)


def test_incisor_targets_are_met_by_one_arch(patient):
    setup = arrange(patient, Plan(arches="upper", overjet_mm=3.5, overbite_mm=2.5, midline_mm=1)).setups[0]
    after = get_measures(setup)
    assert [after["overjet_mm"], after["overbite_mm"], after["midline_mm"]] == pytest.approx([3.5, 2.5, 1], abs=0.3)
    assert all(np.array_equal(matrix, np.eye(4)) for fdi, matrix in setup.transforms.items() if fdi > 30)


def test_three_lower_incisors_keep_the_posterior_occlusion_unless_the_scope_is_all(patient):
    posterior = [fdi for fdi in patient.teeth if fdi % 10 > 3]
    kept, treated = (arrange(patient, Plan(extract=frozenset({41}), scope=scope)) for scope in ("auto", "all"))
    distances = [
        np.linalg.norm(compute_translations(patient, result.setups[0], posterior), axis=1).mean()
        for result in (kept, treated)
    ]
    assert distances[0] < 0.2 and distances[1] > 0.5
    assert [any(n.code == "posterior_occlusion_kept" for n in result.notes) for result in (kept, treated)] == [
        True,
        False,
    ]
    assert measure_penetration(patient, kept.setups[0]) <= 0.1


def test_the_anterior_scope_locks_premolars_and_molars(lower):
    setup = arrange(lower, Plan(scope="anterior")).setups[0]
    assert {fdi % 10 for fdi, matrix in setup.transforms.items() if np.array_equal(matrix, np.eye(4))} == {4, 5, 6, 7}
    assert get_measures(setup)["lower_little_index_mm"] < get_measures(setup, "before")["lower_little_index_mm"] / 2


def test_a_remaining_crossbite_and_class_are_reported(patient):
    narrowed = {16: make_pose(np.eye(3), [3, 0, 0.3]), 46: make_pose(np.eye(3), [-2, 0, -0.3])}
    narrowed |= {26: make_pose(np.eye(3), [0, -2, 0.3]), 36: make_pose(np.eye(3), [0, 2, -0.3])}
    findings = arrange(patient, Plan(placed=narrowed)).setups[0].findings
    assert any("left molars stay" in finding and "Class II direction" in finding for finding in findings)
    assert [finding.teeth for finding in findings if finding.code == "crossbite_remains"] == [(16,)]


def test_an_incisor_target_needs_both_jaws(lower):
    with pytest.raises(InputError, match="both jaws in occlusion"):
        arrange(lower, Plan(overjet_mm=2))


def test_a_kept_space_has_the_given_width(lower):
    setup = arrange(lower, Plan(extract=frozenset({35}), space_widths={35: 5.5})).setups[0]
    meshes = lower.moved(setup.transforms).meshes
    assert KDTree(meshes[34].points).query(meshes[36].points)[0].min() == pytest.approx(5.5, abs=0.5)


def test_prescribed_movements_appear_in_the_table(lower):
    plan = Plan(
        movements={32: {"buccal": 1.0, "torque": 6, "rotation": 10}, 44: {"mesial": -0.2, "extrusion": 0.4, "tip": -3}}
    )
    movements = get_movements(arrange(lower, plan).setups[0])
    actual = [movements[32][name] for name in ("buccal_mm", "buccal_torque_deg", "mesial_out_rotation_deg")]
    actual += [movements[44][name] for name in ("mesial_mm", "extrusion_mm", "mesial_tip_deg")]
    assert actual == pytest.approx([1, 6, 10, -0.2, 0.4, -3], abs=0.03)


def test_an_unerupted_second_molar_stays(lower):
    sunken = lower.meshes | {37: lower.meshes[37].moved(make_pose(np.eye(3), [0, 0.5, -4.5]))}
    result = arrange(Dentition.of(sunken))
    assert np.array_equal(result.setups[0].transforms[37], np.eye(4))
    assert [note.teeth for note in result.notes if note.code == "teeth_impacted"] == [(37,)]


def test_roots_stay_in_bone(lower, whole_teeth):
    roots = {fdi: whole_teeth[fdi] for fdi in lower.teeth}
    points = merge_meshes(roots.values()).points
    hull = ConvexHull(points)
    is_inverted = (Mesh(points, hull.simplices).area_vectors * hull.equations[:, :3]).sum(1) < 0
    bone = Mesh(points, np.where(is_inverted[:, None], hull.simplices[:, ::-1], hull.simplices))

    def measure_protrusion(setup):
        apical = [
            transform_points(setup.transforms[fdi], root.points[root.points[:, 2] < root.points[:, 2].min() + 9][::5])
            for fdi, root in roots.items()
        ]
        return (np.vstack(apical) @ hull.equations[:, :3].T + hull.equations[:, 3]).max()

    plan = Plan(arch_width_change_mm=3)
    assert measure_protrusion(arrange(lower, plan).setups[0]) > 1
    result = arrange(lower, plan, roots=roots, bone={"lower": bone})
    assert measure_protrusion(result.setups[0]) < 0.5
    assert any(note.code == "bone_limit_reached" for note in result.notes)
