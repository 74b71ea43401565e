"""Root reconstruction: properties on the synthetic patient, and accuracy on real teeth."""

from dataclasses import replace

import numpy as np
import pytest
from root_helpers import get_column, is_one_closed_surface, read_held_out_teeth
from scipy.spatial import KDTree
from shared_data import needs_data

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.errors import Cancelled, InputError
from orthoteeth.geometry.rigid import make_pose, normalize_vectors, rotate_about_pivot, to_rotation_matrix
from orthoteeth.inpainting.mesh_topology import find_adjacent_faces
from orthoteeth.inpainting.model import load_root_model
from orthoteeth.inpainting.pipeline import inpaint
from orthoteeth.inpainting.result import PREDICTED, ROOT_CAVEAT, UNCERTAINTY
from orthoteeth.inpainting.setup_check import check_roots
from training.arches import read_meshes
from training.datasets import DATA_DIRECTORY
from training.evaluation.metrics import score_roots
from training.inpainting.simulation import measure_max_intersection, simulate_case

QUADRANT = (11, 12, 13, 14, 15, 16)


@pytest.fixture(scope="module")
def crowns(patient):
    return Dentition.of({fdi: patient.meshes[fdi] for fdi in QUADRANT})


@pytest.fixture(scope="module")
def roots(crowns):
    return inpaint(crowns, device="cpu")


def get_meshes(reconstruction):
    return {fdi: tooth.mesh for fdi, tooth in reconstruction.teeth.items()}


def count_apices(reconstruction, fdi):
    """Count the connected components in the apical fifth of a root."""
    mesh = reconstruction.teeth[fdi].mesh
    depths = mesh.face_centres @ [get_column(reconstruction, f"axis_{name}")[fdi] for name in "xyz"]
    is_apical = depths > depths.max() - get_column(reconstruction, "root_length_mm")[fdi] / 5
    return len(set(mesh.select_faces(is_apical).components))


def find_teeth(messages, code):
    return [message.teeth for message in messages if message.code == code]


def test_each_tooth_is_one_closed_surface_that_starts_with_its_crown(crowns, roots):
    assert tuple(roots.teeth) == QUADRANT
    for fdi, crown in crowns.meshes.items():
        tooth, crown_size = roots.teeth[fdi], len(crown.points)
        assert is_one_closed_surface(tooth.mesh)
        assert np.array_equal(tooth.mesh.points[:crown_size], crown.points)
        assert np.array_equal(tooth.mesh.faces[: len(crown.faces)], crown.faces)
        assert np.array_equal(np.flatnonzero(tooth.point_data[PREDICTED] == 0), np.arange(crown_size))


def test_seam_at_the_gum_line_is_smooth(crowns, roots):
    for fdi, crown in crowns.meshes.items():
        mesh = roots.teeth[fdi].mesh
        pairs = find_adjacent_faces(mesh)
        normals = normalize_vectors(mesh.area_vectors)[pairs[(pairs < len(crown.faces)).sum(1) == 1]]
        assert np.degrees(np.arccos(np.median((normals[:, 0] * normals[:, 1]).sum(1)))) < 18


def test_root_table_is_anatomically_plausible(roots):
    assert list(get_column(roots, "roots").values()) == [1, 1, 1, 2, 1, 3]
    assert all(10 < length < 20 for length in get_column(roots, "root_length_mm").values())
    assert min(get_column(roots, "axis_z").values()) > 0.7
    lengths, tilts = get_column(roots, "tooth_length_mm"), get_column(roots, "apex_lingual_deg")
    assert max(lengths, key=lengths.get) == 13
    assert tilts[11] > tilts[15] + 10
    assert ROOT_CAVEAT in roots.notes


def test_uncertainty_is_zero_on_the_scan_and_increases_toward_the_apex(roots):
    tooth = roots.teeth[13]
    predicted, band = tooth.point_data[PREDICTED] == 1, tooth.point_data[UNCERTAINTY]
    order = np.argsort(tooth.mesh.points[predicted, 2])
    assert not band[~predicted].any()
    assert 0 < 3 * band[predicted][order[:100]].mean() < band[predicted][order[-20:]].mean()


def test_result_is_equivariant_under_rigid_motion(crowns, roots):
    pose = make_pose(to_rotation_matrix([1.0, 2.0, -0.7]), [40, -100, 30])
    for fdi, tooth in inpaint(crowns.moved(dict.fromkeys(QUADRANT, pose))).teeth.items():
        assert KDTree(roots.teeth[fdi].mesh.moved(pose).points).query(tooth.mesh.points)[0].max() < 0.05


def test_root_counts_apply_and_only_natural_teeth_get_roots(crowns, roots):
    root_counts = {14: 1, 15: 2, 16: 1}
    result = inpaint(crowns.mark_teeth([12], "implant").mark_teeth([13], "unconfirmed"), root_counts=root_counts)
    assert {fdi: count_apices(result, fdi) for fdi in root_counts} == root_counts
    assert count_apices(roots, 14) == 2
    assert not {12, 13} & result.teeth.keys()
    assert any("may be primary" in note and "--confirm 13" in note for note in result.notes)
    assert "Implants and pontics get no root: 12." in result.notes


def test_crowns_with_holes_and_irregular_boundaries_are_closed(crowns):
    rng, damaged = np.random.default_rng(0), {}
    for fdi, crown in list(crowns.meshes.items())[:4]:
        hole = np.linalg.norm(crown.face_centres - crown.face_centres[crown.face_centres[:, 2].argmin()], axis=1) < 1.2
        damaged[fdi] = crown.select_faces(~hole & (rng.random(len(crown.faces)) > 0.08))
    assert all(is_one_closed_surface(tooth.mesh) for tooth in inpaint(Dentition.of(damaged)).teeth.values())


def test_crown_without_a_reliable_axis_gets_a_finding_and_no_root(crowns):
    overturned = rotate_about_pivot(crowns.meshes[13].centre, [np.radians(150), 0, 0])
    result = inpaint(crowns.moved(dict.fromkeys(QUADRANT[:5], np.eye(4)) | {13: overturned}))
    assert tuple(result.teeth) == tuple(get_column(result, "fdi")) == (11, 12, 14, 15)
    assert find_teeth(result.notes, "no_reliable_axis") == [(13,)]


@needs_data
def test_real_stump_gets_no_root():
    crowns = read_meshes(DATA_DIRECTORY / "scans" / "027-upper.vtp")
    result = inpaint(Dentition.of({fdi: mesh for fdi, mesh in crowns.items() if 13 <= fdi <= 17}))
    assert 16 not in result.teeth
    assert find_teeth(result.notes, "no_reliable_axis") == [(16,)]


def test_converging_roots_are_separated_without_distortion(crowns, roots):
    first, second = crowns.meshes[11].centre, crowns.meshes[12].centre
    rotation = np.radians(18) * normalize_vectors(np.cross([0, 0.5, 1], first - second))
    identities = dict.fromkeys(QUADRANT[:4], np.eye(4))
    tipped = identities | {11: rotate_about_pivot(first, -rotation), 12: rotate_about_pivot(second, rotation)}
    assert (11, 12) in find_teeth(check_roots(get_meshes(roots), tipped)[1], "roots_overlap")
    teeth = get_meshes(inpaint(crowns.moved(tipped)))
    assert not find_teeth(check_roots(teeth, identities)[1], "roots_overlap")
    for fdi, mesh in teeth.items():
        assert mesh.areas.sum() == pytest.approx(roots.teeth[fdi].mesh.areas.sum(), rel=0.12)


def test_decoder_weights_determine_the_surface(crowns, roots, tmp_path):
    model = load_root_model()
    weights = model.to_weights()
    name = f"branch_3d.{len(model.network.branch_3d) - 1}.bias"
    # Without the conditioner's weights, the code cannot compensate for the offset.
    changes = {name: weights.arrays[name] - 1, "conditioner.2.weight": 0 * weights.arrays["conditioner.2.weight"]}
    replace(weights, arrays={**weights.arrays, **changes}).save(tmp_path / "dilated.npz")
    dilated = inpaint(crowns, models=[tmp_path / "dilated.npz"])
    assert dilated.teeth[13].mesh.areas.sum() > 1.05 * roots.teeth[13].mesh.areas.sum()


@pytest.mark.parametrize(
    ("counts", "message"), [({11: 2}, "cannot be given 2 roots. Choose 1"), ({36: 1}, "36: not in the input")]
)
def test_invalid_root_counts_are_refused(crowns, counts, message):
    with pytest.raises(InputError, match=message):
        inpaint(crowns, root_counts=counts)


def test_dentition_without_natural_teeth_is_refused(crowns):
    with pytest.raises(InputError, match="no natural tooth"):
        inpaint(crowns.mark_teeth(QUADRANT, "pontic"))


def test_progress_increases_until_cancellation(crowns):
    fractions = []
    with pytest.raises(Cancelled):
        inpaint(crowns, on_progress=lambda done, _: fractions.append(done), is_cancelled=lambda: len(fractions) > 8)
    assert fractions == sorted(fractions)
    assert 0 < fractions[-1] < 1


def test_root_tipped_into_its_neighbour_is_reported(roots):
    teeth, transforms = get_meshes(roots), dict.fromkeys(QUADRANT, np.eye(4))
    table, findings = check_roots(teeth, transforms)
    assert len(table.rows) == 5
    assert all(row["estimated_root_gap_after_mm"] > -0.2 for row in table.records())
    assert not find_teeth(findings, "roots_overlap")
    pivot = teeth[14].points[roots.teeth[14].point_data[PREDICTED] == 0].mean(0)
    rotation = np.radians(20) * normalize_vectors(np.cross([0, 0, 1], teeth[15].centre - teeth[13].centre))
    del transforms[11]
    table, findings = check_roots(teeth, transforms | {14: rotate_about_pivot(pivot, rotation)})
    pair = next(row for row in table.records() if (row["fdi"], row["neighbour"]) == (15, 14))
    assert pair["root_divergence_before_deg"] - pair["root_divergence_after_deg"] == pytest.approx(20, abs=3)
    assert (14, 15) in find_teeth(findings, "roots_overlap")
    assert (14, 15) in find_teeth(findings, "roots_converge")
    assert len(table.rows) == 4


@needs_data
def test_real_scan_gives_closed_teeth_without_intersections():
    crowns = read_meshes(DATA_DIRECTORY / "scans" / "003-upper.vtp")
    teeth = get_meshes(inpaint(Dentition.of({fdi: crowns[fdi] for fdi in range(11, 19)})))
    assert len(teeth) == 8
    assert all(map(is_one_closed_surface, teeth.values()))
    assert measure_max_intersection(teeth) <= 0.2


@needs_data
def test_whole_teeth_are_cut_and_predicted_from_their_crowns():
    truth = read_held_out_teeth((41, 31, 32, 33))
    result = inpaint(Dentition.of(truth))
    assert find_teeth(result.notes, "crowns_cut_at_gum_line") == [(31, 32, 33, 41)]
    for fdi, tooth in result.teeth.items():
        assert is_one_closed_surface(tooth.mesh)
        assert tooth.point_data[PREDICTED].mean() > 0.3
        assert KDTree(truth[fdi].points).query(tooth.mesh.points)[0].mean() < 0.7


@needs_data
def test_held_out_patient_is_reconstructed_accurately():
    case = simulate_case(read_held_out_teeth((*range(31, 38), 41, 43)), seed=0)
    result = inpaint(Dentition.of(case.crowns), case.outlines)
    scores = score_roots(get_meshes(result), case.truth, case.crowns)
    assert scores["asd"] <= 0.25
    assert scores["hausdorff"] <= 1.6
    assert scores["crown_asd"] <= 0.05
    assert (case.compute_root_errors(result.teeth)[1] <= 1).mean() > 0.8
