"""Teeth against a CBCT: the measures, registration, exclusions, true roots and bone."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from root_helpers import is_one_closed_surface
from scipy import ndimage
from shared_data import needs_data
from vtkmodules.vtkFiltersCore import vtkImplicitPolyDataDistance

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.comparison import result
from orthoteeth.comparison.bone import check_bone, select_bone_meshes
from orthoteeth.comparison.compare import compare
from orthoteeth.comparison.field_of_view import find_truncated_roots
from orthoteeth.comparison.jaw_fit import register_jaws
from orthoteeth.comparison.metrics import ToothPartition, compute_tooth_metrics
from orthoteeth.comparison.movement import movement
from orthoteeth.comparison.reading import read_whole_teeth
from orthoteeth.comparison.self_check import self_check
from orthoteeth.comparison.true_roots import join_roots
from orthoteeth.errors import Cancelled, InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.polydata import to_polydata
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import make_pose, normalize_vectors, rotate_about_pivot, transform_points
from orthoteeth.geometry.voxels import voxelize_in_box
from orthoteeth.inpainting.pipeline import inpaint
from orthoteeth.inpainting.result import FROM_CBCT, PREDICTED, ROOT_CAVEAT, UNCERTAINTY, WholeTooth
from orthoteeth.inpainting.setup_check import check_roots
from orthoteeth.inpainting.surfaces import extract_isosurface
from orthoteeth.io.parts import Part
from orthoteeth.io.reading import read_dentition
from orthoteeth.io.vtk_files import read_vtk_data
from orthoteeth.io.writing import write_teeth
from orthoteeth.reporting.comparison_files import write_bone_check, write_comparison
from orthoteeth.reporting.result_files import write_reconstruction
from training.comparison import evaluate, simulation
from training.datasets import DATA_DIRECTORY
from training.evaluation.simulation import cut_crowns
from training.evaluation.tooth_files import read_teeth

TEETH = (42, 43, 44, 45, 46)
DOWN = np.array([0, 0, -1.0])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def scan(patient):
    return Dentition.of({fdi: patient.meshes[fdi] for fdi in TEETH})


@pytest.fixture(scope="module")
def roots(scan):
    return inpaint(scan)


@pytest.fixture(scope="module")
def truth(roots):
    """Whole teeth whose roots are 2 mm longer than the predicted ones."""
    return {fdi: stretch_root(tooth.mesh, 2.0) for fdi, tooth in roots.teeth.items()}


@pytest.fixture(scope="module")
def cbct(truth):
    rng = np.random.default_rng(0)
    return Dentition.of({fdi: simulation.simulate_segmentation(tooth, rng) for fdi, tooth in truth.items()})


@pytest.fixture(scope="module")
def bone(cbct):
    """A sheath 1.5 mm thick around the roots, with empty sockets."""
    teeth = merge_meshes(cbct.meshes.values())
    low, high = teeth.points.min(0) - 4, teeth.points.max(0) + 4
    gaps = ndimage.distance_transform_edt(
        ~np.any([voxelize_in_box(m, low, high, 0.4) for m in cbct.meshes.values()], 0), 0.4
    )
    below = low[2] + 0.4 * np.arange(gaps.shape[2]) < high[2] - 13
    return extract_isosurface(0.5 - ((gaps > 0.3) & (gaps < 1.8) & below), low, 0.4)


@pytest.fixture(scope="module")
def true_roots(scan, cbct, bone):
    motion = simulation.sample_pose(np.random.default_rng(1))
    return join_roots(scan, cbct.moved(dict.fromkeys(TEETH, motion)), bone=[bone.moved(motion)])


def stretch_root(mesh, length_mm):
    heights = mesh.points[:, 2]
    fraction = np.clip((heights.max() - 11 - heights) / (np.ptp(heights) - 11), 0, None)
    return Mesh(mesh.points + np.outer(length_mm * fraction, DOWN), mesh.faces)


def get_metrics(comparison):
    return {record["fdi"]: record for record in comparison.tables["metrics"].records()}


def get_exclusions(comparison):
    return dict(comparison.tables["exclusions"].rows)


def measure_tooth(mesh, crown, reference, point_data=None):
    return compute_tooth_metrics(
        WholeTooth(mesh, point_data or {}), ToothPartition.from_meshes(mesh, crown), SurfaceIndex(reference)
    )


def test_distances_agree_with_vtk(truth, rng):
    exact = vtkImplicitPolyDataDistance()
    exact.SetInput(to_polydata(truth[46]))
    points = truth[46].sample_points(400)[0] + rng.normal(0, 0.6, (400, 3))
    errors = np.abs(
        SurfaceIndex(truth[46]).find_closest(points).signed_distances - [exact.EvaluateFunction(p) for p in points]
    )
    assert errors.mean() < 0.001 and errors.max() < 0.05


def test_sphere_metrics_match_closed_forms(rng):
    asd, hausdorff, dice = (max(errors) for _, errors in evaluate.evaluate_known_shapes(rng))
    assert asd < 0.01 and hausdorff < 0.01 and dice < 0.005


def test_a_thicker_tooth_has_positive_distances_and_bias(scan, truth):
    thicker = Mesh(truth[44].points + 0.2 * truth[44].vertex_normals, truth[44].faces)
    values, signed = measure_tooth(thicker, scan.meshes[44], truth[44])
    assert np.median(signed) == pytest.approx(0.2, abs=0.01)
    assert values["root_bias_mm"] == pytest.approx(0.2, abs=0.01) == values["hausdorff95_mm"]
    assert values["length_bias_mm"] == pytest.approx(0.4, abs=0.05)


def test_a_tilted_tooth_has_that_axis_error_and_no_length_error(scan, truth):
    crown, axis = scan.meshes[44], ToothPartition.from_meshes(truth[44], scan.meshes[44]).axis
    tilt = rotate_about_pivot(crown.centre, np.radians(5) * normalize_vectors(np.cross(axis, [1, 0, 0])))
    values = measure_tooth(truth[44].moved(tilt), crown.moved(tilt), truth[44])[0]
    apex = truth[44].points[(truth[44].points @ axis).argmax()]
    assert values["axis_error_deg"] == pytest.approx(5, abs=0.5)
    assert values["length_error_mm"] < 0.05
    assert values["apex_error_mm"] == pytest.approx(np.linalg.norm(transform_points(tilt, apex) - apex), abs=0.1)


def test_coverage_is_fraction_of_true_root_within_band(scan, truth):
    thicker = Mesh(truth[44].points + 0.2 * truth[44].vertex_normals, truth[44].faces)
    for band, covered in ((0.1, 0), (0.3, 1)):
        bands = {UNCERTAINTY: np.full(len(thicker.points), band)}
        assert measure_tooth(thicker, scan.meshes[44], truth[44], bands)[0]["band_coverage"] == pytest.approx(
            covered, abs=0.02
        )


def test_short_roots_are_scored_and_written(roots, cbct, tmp_path):
    comparison = compare(roots.teeth, cbct)
    write_comparison(tmp_path, comparison)
    with (tmp_path / "metrics.csv").open() as file:
        records = list(csv.DictReader(file))
    assert list(records[0])[:4] == ["fdi", "chamfer_mm", "hausdorff_mm", "asd_mm"]
    assert [int(record["fdi"]) for record in records] == list(TEETH)
    for record in records:
        assert (record["crown_source"], record["root_source"], record["excluded"]) == ("scan", "predicted", "")
        # The simulated CBCT's blur removes up to 0.7 mm of a thin root tip.
        assert -2.6 < float(record["length_bias_mm"]) < -1.1 and 1.3 < float(record["apex_error_mm"]) < 2.6
        assert float(record["root_asd_mm"]) > float(record["crown_distance_mm"])
    assert len(comparison.teeth[46].point_data[result.DISTANCE]) == len(roots.teeth[46].mesh.points)
    assert read_vtk_data(tmp_path / "teeth" / "46.vtp").GetPointData().HasArray(result.DISTANCE)


def test_length_bias_is_the_true_difference(roots, truth):
    metrics = get_metrics(compare(roots.teeth, Dentition.of(truth)))
    assert [record["length_bias_mm"] for record in metrics.values()] == pytest.approx([-2] * len(TEETH), abs=0.15)


def test_metrics_do_not_depend_on_pose_or_point_data(roots, truth, rng):
    motion, reference = simulation.sample_pose(rng), Dentition.of(truth)
    plain = {fdi: WholeTooth(tooth.mesh.moved(motion), {}) for fdi, tooth in roots.teeth.items()}
    with pytest.raises(InputError, match="--register") as error:
        compare(plain, reference)
    assert error.value.remedies == ({"register": True},)
    actual, expected = compare(plain, reference, register=True), get_metrics(compare(roots.teeth, reference))
    np.testing.assert_allclose(actual.transforms[44] @ motion, np.eye(4), atol=0.01)  # the longer roots have no effect
    for fdi, record in get_metrics(actual).items():
        assert record["asd_mm"] == pytest.approx(expected[fdi]["asd_mm"], abs=0.005)
        assert record["root_asd_mm"] == pytest.approx(expected[fdi]["root_asd_mm"], abs=0.03)
        assert (record["root_source"], record["band_coverage"]) == ("unknown", None)


def test_noisy_crowns_register_from_any_pose(scan, truth, rng):
    surfaces, points = {fdi: SurfaceIndex(mesh) for fdi, mesh in truth.items()}, merge_meshes(truth.values()).points
    crowns = {
        fdi: simulation.add_noise(simulation.remesh_surface(mesh, rng), rng, 0.03) for fdi, mesh in scan.meshes.items()
    }
    for motion in (simulation.sample_pose(rng) for _ in range(4)):
        fit = register_jaws({fdi: mesh.moved(motion) for fdi, mesh in crowns.items()}, surfaces)["lower"]
        assert np.linalg.norm(transform_points(fit.fit.matrix @ motion, points) - points, axis=1).max() < 0.1
        assert 0.005 < fit.residual < 0.05


def test_uniform_offset_does_not_bias_registration(scan, truth):
    inflated = {fdi: SurfaceIndex(Mesh(m.points + 0.2 * m.vertex_normals, m.faces)) for fdi, m in truth.items()}
    fit = register_jaws(scan.meshes, inflated)["lower"].fit
    assert fit.offset == pytest.approx(0.2, abs=0.02)
    assert np.linalg.norm(transform_points(fit.matrix, truth[44].centre) - truth[44].centre) < 0.03


def test_teeth_that_moved_or_are_misnumbered_are_refused(roots, cbct, rng):
    shifted = Dentition.of({fdi + 1: mesh for fdi, mesh in cbct.meshes.items()})
    for other in (shifted, cbct.moved(simulation.sample_tooth_motions(cbct.meshes, (), rng))):
        with pytest.raises(InputError, match="do not fit the CBCT"):
            compare(roots.teeth, other, register=True)


def test_unusable_pairs_are_refused(scan, roots, cbct, patient):
    upper = Dentition.of({fdi: patient.meshes[fdi] for fdi in (11, 12, 13, 14)})
    with pytest.raises(InputError, match="share no natural tooth"):
        compare(roots.teeth, upper)
    with pytest.raises(InputError, match="too few teeth to be registered"):
        compare({fdi: roots.teeth[fdi] for fdi in TEETH[:3]}, cbct, register=True)
    with pytest.raises(InputError, match="crowns without roots"):
        compare(read_whole_teeth(scan), cbct)
    with pytest.raises(InputError, match="order of the inputs"):
        compare(roots.teeth, scan)
    with pytest.raises(InputError, match="open crowns"):
        self_check(scan)
    with pytest.raises(Cancelled):
        compare(roots.teeth, cbct, is_cancelled=lambda: True)


def test_means_omit_excluded_teeth(roots, truth, cbct, rng):
    short = simulation.simulate_segmentation(truth[43], rng, floor=truth[43].points[:, 2].min() + 5)
    displaced = cbct.meshes[45].moved(make_pose(np.eye(3), [2, 0, 0]))
    reference = Dentition.of(cbct.meshes | {43: short, 45: displaced, 47: displaced}).mark_teeth([46], "implant")
    comparison = compare(roots.teeth, reference)
    assert get_exclusions(comparison) == {
        43: result.ROOT_CUT,
        45: result.CROWN_DIFFERS,
        46: result.NO_ROOT,
        47: result.ONLY_IN_REFERENCE,
    }
    means = {record["measure"]: record for record in comparison.tables["means"].records()}
    assert means["asd_mm"]["teeth"] == 2
    assert means["asd_mm"]["mean"] == pytest.approx(
        np.mean([get_metrics(comparison)[f]["asd_mm"] for f in (42, 44)]), abs=1e-3
    )
    assert any("field of view" in finding and "43" in finding for finding in comparison.findings)


def test_open_root_counts_as_truncated(truth):
    teeth = truth | {44: simulation.clip_mesh(truth[44], DOWN, 2)}
    assert find_truncated_roots(teeth, dict.fromkeys(teeth, DOWN)) == {44}


def test_a_cbct_alone_is_cut_reconstructed_and_compared(cbct):
    for record in get_metrics(self_check(cbct)).values():
        assert (record["crown_source"], record["root_source"], record["excluded"]) == ("cbct", "predicted", "")
        assert record["crown_distance_mm"] < 0.01 and 0.05 < record["root_asd_mm"] < 1


def test_cbct_roots_are_joined_to_scanned_crowns(scan, cbct, true_roots):
    assert ROOT_CAVEAT not in true_roots.notes
    assert [record["roots"] for record in true_roots.tables["roots"].records()] == [1, 1, 1, 1, 2]
    for fdi, tooth in true_roots.teeth.items():
        is_scanned = tooth.point_data[FROM_CBCT] == 0
        assert is_one_closed_surface(tooth.mesh) and tooth.has_cbct_root
        assert SurfaceIndex(scan.meshes[fdi]).find_closest(tooth.mesh.points[is_scanned]).distances.max() < 0.05
        assert SurfaceIndex(cbct.meshes[fdi]).find_closest(tooth.mesh.points[~is_scanned]).distances.mean() < 0.15
    teeth = {fdi: tooth.mesh for fdi, tooth in true_roots.teeth.items()}
    collision = dict.fromkeys(TEETH, np.eye(4)) | {
        44: make_pose(np.eye(3), 0.6 * (teeth[45].centre - teeth[44].centre))
    }
    findings = check_roots(teeth, collision, TEETH)[1]
    assert any("CBCT roots of 45 and 44 overlap" in finding for finding in findings) and ROOT_CAVEAT not in findings


def test_a_root_follows_a_crown_that_moved_and_is_predicted_where_the_cbct_lacks_it(patient, scan, truth):
    tip = rotate_about_pivot(truth[44].centre, [0.15, 0.1, 0])
    later = Dentition.of(scan.meshes | {44: scan.meshes[44].moved(tip), 47: patient.meshes[47]})
    actual = join_roots(later, Dentition.of(truth))
    assert SurfaceIndex(truth[44].moved(tip)).find_closest(actual.teeth[44].mesh.points).distances.mean() < 0.05
    assert any("have moved" in note and note.endswith(": 44.") for note in actual.notes)
    assert actual.teeth[47].point_data[PREDICTED].any() and ROOT_CAVEAT in actual.notes
    assert [cells[-1] for cells in actual.tables["roots"].rows] == ["CBCT"] * 5 + ["estimated from crown"]


def test_roots_from_the_cbct_are_never_scored(true_roots, cbct, tmp_path):
    write_reconstruction(tmp_path / "result", true_roots)
    write_teeth(tmp_path / "bare", {fdi: tooth.mesh for fdi, tooth in true_roots.teeth.items()})
    for name in ("result", "bare"):
        teeth = read_whole_teeth(read_dentition([tmp_path / name]), [tmp_path / name])
        comparison = compare(teeth, cbct, register=True)
        assert get_exclusions(comparison) == dict.fromkeys(TEETH, result.ROOT_FROM_CBCT)
        assert {record["mean"] for record in comparison.tables["means"].records()} == {None}
        assert (get_metrics(comparison)[44]["root_asd_mm"] is None) == (name == "result")


def test_movement_from_cbct_is_reported_as_imprecise(cbct, scan, rng):
    actual = movement(cbct, scan.moved(dict.fromkeys(TEETH, simulation.sample_pose(rng))))
    values = np.abs(np.array(actual.tables["movements"].rows)[:, 1:])
    assert len(values) == len(TEETH) and values[:, :3].max() < 0.5 and values[:, 3:].max() < 5
    assert any("differ in detail" in finding for finding in actual.findings)


def test_root_moved_out_of_bone_is_reported(true_roots, tmp_path):
    outward = normalize_vectors(np.array([-1, -0.4, 0]))
    motions = {42: np.eye(4), 43: make_pose(np.eye(3), [0, 0, 1]), 44: make_pose(np.eye(3), 3 * outward)}
    motions[46] = make_pose(np.eye(3), [3, 0, 0])
    check = check_bone(true_roots, motions)
    actual = {record["fdi"]: record for record in check.table.records()}
    assert {fdi: record["side"] for fdi, record in actual.items()} == {42: "", 43: "", 44: "buccal", 46: "lingual"}
    assert actual[44]["outside_bone_before_mm"] == 0 and 0.9 < actual[44]["outside_bone_after_mm"] < 1.7
    assert check.outside[44].max() == pytest.approx(actual[44]["outside_bone_after_mm"], abs=0.01)
    assert [fdi for fdi in TEETH if any(f"root of {fdi} " in finding for finding in check.findings)] == [44, 46]
    write_bone_check(tmp_path, true_roots, motions, check)
    assert read_vtk_data(tmp_path / "bone" / "44.vtp").GetPointData().HasArray(result.OUTSIDE_BONE)
    assert not check_bone(replace(true_roots, bone={}), motions).table.rows


def test_bone_is_selected_by_name_or_label(bone):
    parts = [Part("Mandible", bone), Part("labels", bone, 1), Part("labels", bone, 53), Part("Mandibular canal", bone)]
    assert [[len(select_bone_meshes([part], scheme)) for part in parts] for scheme in ("fdi", "universal")] == [
        [1, 1, 0, 0],
        [1, 0, 1, 0],
    ]


@needs_data
def test_another_patients_cbct_is_refused():
    first, other = (read_teeth(DATA_DIRECTORY / "whole-teeth" / name) for name in ("openjaw-2", "openjaw-3"))
    crowns = cut_crowns(first, np.random.default_rng(0))
    with pytest.raises(InputError, match="this patient's"):
        register_jaws(crowns, {fdi: SurfaceIndex(tooth) for fdi, tooth in other.items()})


@needs_data
def test_real_truncated_roots_are_detected():
    teeth = read_dentition([DATA_DIRECTORY / "as-published" / "fdi-labels-cut-roots.nii.gz"], mirrored=True).meshes
    assert find_truncated_roots(teeth, {fdi: DOWN if fdi > 30 else -DOWN for fdi in teeth}) == {
        fdi for fdi in teeth if fdi > 30
    }
