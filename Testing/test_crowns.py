"""Tooth frames, landmarks, closed surfaces and distances between crowns."""

import weakref

import numpy as np
import pytest
from scipy.spatial import KDTree
from shared_data import needs_data

from orthoteeth.anatomy.crown_model import get_mirror_matrix, load_crown_model
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.numbering import get_tooth_type
from orthoteeth.arrangement.arch import Arch, ArchLayout, PerturbedLayout
from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.arrangement.norms import ArchFeatures, load_norms
from orthoteeth.errors import InputError
from orthoteeth.geometry.least_squares import compute_jacobian, perturb_state
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import invert_pose, make_pose, normalize_vectors, rotate_about_pivot, to_rotation_vector
from orthoteeth.geometry.winding import compute_winding_numbers
from training.arches import read_meshes
from training.datasets import DATA_DIRECTORY
from training.evaluation.geometry import compute_winding_number


@pytest.fixture(scope="module")
def crowns(patient):
    return fit_crowns(patient)


def compute_angle_deg(a, b):
    return np.degrees(np.linalg.norm(to_rotation_vector(invert_pose(a) @ b)))


def test_axes_point_where_their_names_say(crowns):
    middle = np.mean([crown.centre for crown in crowns.values()], axis=0)
    for fdi, crown in crowns.items():
        assert crown.occlusal[2] * (1 if fdi > 30 else -1) > 0.7
        assert crown.buccal @ normalize_vectors(crown.centre - middle - [0, 12, 0]) > 0.3
        assert np.linalg.det(crown.frame) == pytest.approx(1)
        if fdi % 10 > 1:
            assert crown.mesial @ normalize_vectors(crowns[fdi - 1].centre - crown.centre) > 0.6


def test_crowns_are_closed_and_follow_the_scan(patient, crowns):
    for fdi, crown in crowns.items():
        assert len(patient.meshes[fdi].boundary) and not len(crown.closed.boundary)
        assert KDTree(crown.closed.sample_points(40_000)[0]).query(patient.meshes[fdi].points)[0].mean() < 0.1


def test_frames_follow_teeth_that_are_turned_one_by_one(patient, crowns):
    rng = np.random.default_rng(1)
    whole = rotate_about_pivot(np.zeros(3), [2.0, -1.0, 0.5], [40, -10, 7])
    movements = {
        f: whole @ rotate_about_pivot(c.centre, normalize_vectors(rng.normal(size=3)) * 0.5, rng.normal(size=3))
        for f, c in crowns.items()
    }
    for fdi, crown in fit_crowns(patient.moved(movements)).items():
        assert compute_angle_deg(crown.frame, movements[fdi] @ crowns[fdi].frame) < 1.5


def test_a_closed_crown_of_known_shape_gives_its_frame_and_width(crowns):
    model = load_crown_model()
    kinds = {fdi: model[get_tooth_type(fdi)] for fdi in crowns if fdi > 30}
    meshes = {
        fdi: crown_type.mesh.moved(crowns[fdi].frame @ get_mirror_matrix(fdi)) for fdi, crown_type in kinds.items()
    }
    for fdi, crown in fit_crowns(Dentition.of(meshes)).items():
        mesial, distal = kinds[fdi].landmarks[:2] @ kinds[fdi].mean
        assert compute_angle_deg(crown.frame, crowns[fdi].frame) < 1.5
        assert crown.width == pytest.approx(np.linalg.norm(mesial - distal), abs=0.15)


def test_a_long_closed_base_is_not_a_root_and_does_not_change_the_frame(patient, crowns):
    closed = {}
    for fdi in (43, 44, 45, 46):
        mesh, crown = patient.meshes[fdi], crowns[fdi]
        base = np.c_[mesh.boundary[:, ::-1], np.full(len(mesh.boundary), len(mesh.points))]
        closed[fdi] = Mesh(np.vstack([mesh.points, crown.centre - 7.5 * crown.occlusal]), np.vstack([mesh.faces, base]))
    for fdi, crown in fit_crowns(Dentition.of(closed)).items():
        assert not crown.rooted
        assert compute_angle_deg(crown.frame, crowns[fdi].frame) < 2


def test_a_cusp_alone_is_not_erupted(patient, crowns):
    canine = patient.meshes[23]
    heights = canine.face_centres @ crowns[23].occlusal
    meshes = {fdi: mesh for fdi, mesh in patient.meshes.items() if fdi < 30}
    fitted = fit_crowns(Dentition.of(meshes | {23: canine.select_faces(heights > heights.max() - 2.5)}))
    assert [fdi for fdi, crown in fitted.items() if not crown.erupted] == [23]


def test_a_narrow_tooth_is_measured_as_narrow(patient, crowns):
    frame = crowns[21].frame
    narrow = patient.meshes[21].moved(frame @ np.diag([0.6, 1, 1, 1]) @ invert_pose(frame))
    meshes = {fdi: mesh for fdi, mesh in patient.meshes.items() if fdi < 30} | {21: narrow}
    assert fit_crowns(Dentition.of(meshes))[21].width == pytest.approx(0.6 * crowns[21].width, abs=1.3)


def test_too_few_teeth_are_refused(patient):
    with pytest.raises(InputError, match="too few teeth"):
        fit_crowns(Dentition.of({fdi: patient.meshes[fdi] for fdi in (11, 21)}))


@pytest.mark.parametrize("gap", [-0.3, -0.1, 0.0, 0.3, 3.0])
def test_distance_between_a_crown_and_its_mirror_image(patient, crowns, gap):
    mesh, crown = patient.meshes[36], crowns[36]
    plane = (mesh.points @ crown.buccal).max()
    mirror = make_pose(np.eye(3) - 2 * np.outer(crown.buccal, crown.buccal), 2 * plane * crown.buccal)
    image = load_crown_model()[get_tooth_type(46)].build_crown(46, crown.closed.moved(mirror).points, crown.seen)
    collision = CollisionModel({36: crown, 46: image}, {36: mesh, 46: mesh.moved(mirror)})
    contacts = collision.find_contacts(
        make_pose(np.tile(np.eye(3), (2, 1, 1)), np.outer([0, gap], crown.buccal)), 0.5, np.ones((2, 2), bool)
    )
    assert contacts.compute_gaps(2)[0, 1] == pytest.approx(gap, abs=0.06)


@needs_data
def test_whole_teeth_get_axes_along_their_roots():
    meshes = read_meshes(DATA_DIRECTORY / "whole-teeth" / "gepar-1")
    crowns = fit_crowns(Dentition.of(meshes))
    along = [crown.occlusal @ normalize_vectors(crown.centre - meshes[fdi].centre) for fdi, crown in crowns.items()]
    assert np.degrees(np.arccos(np.median(along))) < 8
    assert np.mean([crown.rooted for crown in crowns.values()]) > 0.9


def test_a_jaw_is_fitted_again_only_if_one_of_its_meshes_changed(patient):
    meshes = {fdi: patient.meshes[fdi].moved(np.eye(4)) for fdi in (11, 12, 13, 14, 31, 32, 33, 34)}
    first = fit_crowns(Dentition.of(meshes))
    meshes[11] = meshes[11].moved(make_pose(np.eye(3), [0, 0, 0.5]))
    second = fit_crowns(Dentition.of(meshes))
    assert [fdi for fdi in meshes if second[fdi] is first[fdi]] == [31, 32, 33, 34]
    assert second[11].centre - first[11].centre == pytest.approx([0, 0, 0.5], abs=0.05)
    cached = weakref.ref(second[31])
    del meshes, first, second
    assert cached() is None


def test_winding_numbers_are_whole_for_a_closed_crown_and_fractional_for_an_open_one(patient, crowns):
    closed, centre = crowns[36].closed, crowns[36].centre
    points, normals = closed.sample_points(20)
    assert compute_winding_numbers(closed, points - 0.08 * normals) == pytest.approx(1, abs=0.02)
    assert compute_winding_numbers(closed, points + 0.08 * normals) == pytest.approx(0, abs=0.02)
    expected = compute_winding_number(centre, patient.meshes[36])
    assert 0.5 < expected < 0.9
    assert compute_winding_numbers(patient.meshes[36], centre[None]) == pytest.approx(expected, abs=0.01)


def test_perturbing_many_teeth_at_once_gives_the_same_features(crowns):
    arch, means = Arch.from_crowns({f: c for f, c in crowns.items() if f not in (32, 45)}, "lower"), load_norms().means
    features, batch = ArchFeatures(arch), perturb_state(arch.compute_state(arch.start))
    actual, expected = (features.compute_deviations(kind(arch, batch), means) for kind in (PerturbedLayout, ArchLayout))
    assert np.allclose(compute_jacobian(actual)[1], compute_jacobian(expected)[1], atol=1e-6)
