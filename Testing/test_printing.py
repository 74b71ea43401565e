"""Closed crowns, the gum and printable models."""

import json
from dataclasses import replace

import numpy as np
import pytest

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.synthetic_scan import build_synthetic_scan
from orthoteeth.arrangement.result import Setup
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.repair import weld_vertices
from orthoteeth.geometry.rigid import make_pose, normalize_vectors, rotate_about_pivot, transform_points
from orthoteeth.io.reading import read_surface_mesh
from orthoteeth.progress import SILENT
from orthoteeth.reporting.stage_files import write_stages
from orthoteeth.reporting.treatment_files import write_crowns, write_gingiva, write_print_models
from orthoteeth.table import Table
from orthoteeth.treatment.model import build_treatment_model
from orthoteeth.treatment.pontics import build_pontics
from training.comparison import simulation
from training.treatment import checks

TEETH = (16, 15, 14, 13, 12)
POSE = simulation.sample_pose(np.random.default_rng(3))


@pytest.fixture(scope="module")
def dentition(patient):
    return patient.moved(dict.fromkeys(TEETH, POSE))


@pytest.fixture(scope="module")
def setup(dentition):
    """14 is extracted, and the teeth in front of it close the space. 15 and 16 are reduced from stage 2."""
    shift = 0.9 * (dentition.meshes[14].centre - dentition.meshes[13].centre)
    stages = [
        dict.fromkeys((16, 15), np.eye(4)) | dict.fromkeys((13, 12), make_pose(np.eye(3), fraction * shift))
        for fraction in (0, 0.3, 1)
    ]
    ipr = Table(("mesial_tooth", "distal_tooth", "reduction_mm", "stage"), ((15, 16, 0.6, 2),))
    return Setup(stages[-1], {"ipr": ipr}, (), {}, tuple(stages))


@pytest.fixture(scope="module")
def model(dentition, setup):
    return build_treatment_model(dentition, setup)


@pytest.fixture(scope="module")
def attachment(model):
    crown = model.crowns[13]
    facial = crown.mesh.points[(crown.mesh.points @ crown.frame[:3, 1]).argmax()]
    return weld_vertices(simulation.make_sphere(1.2))[0].moved(make_pose(np.eye(3), facial))


@pytest.fixture(scope="module")
def print_directory(model, attachment, tmp_path_factory):
    directory = tmp_path_factory.mktemp("treatment")
    write_print_models(directory, model, {13: attachment})
    return directory / "print"


@pytest.fixture(scope="module")
def placement(print_directory):
    return np.array(json.loads((print_directory / "placement.json").read_text())["upper"])


def measure_signed_distances(mesh, points):
    return SurfaceIndex(mesh).find_closest(points).signed_distances


def test_closed_crown_is_one_solid_on_the_scanned_surface(dentition, model):
    for fdi, crown in model.crowns.items():
        distances = checks.measure_crown_distances(crown.mesh, {fdi: dentition.meshes[fdi]})
        assert checks.is_single_solid(crown.mesh)
        assert np.median(distances) < 0.02 and np.quantile(distances, 0.99) < 0.1


def test_generated_gum_follows_teeth_without_folds(model, setup):
    gingiva = model.gingiva["upper"]
    assert gingiva.teeth == (16, 15, 13, 12)
    np.testing.assert_allclose(gingiva.deform(setup.stages[0]).points, gingiva.mesh.points)
    assert checks.count_flipped_faces(gingiva.mesh, gingiva.deform(setup.transforms)) == 0
    rims = checks.select_attached_rims(model.crowns, gingiva.mesh)
    assert np.quantile(checks.measure_gum_line_gaps(gingiva, rims, setup.transforms), 0.95) < 0.15
    crowns = [model.crowns[fdi].moved(matrix) for fdi, matrix in setup.transforms.items()]
    assert checks.count_detached_crowns(gingiva.deform(setup.transforms), crowns) == 0


def test_gum_covers_no_scanned_enamel_and_hidden_surfaces_stay_out_of_neighbours(model):
    enamel = np.vstack([model.crowns[fdi].mesh.points[model.crowns[fdi].clear][::10] for fdi in (16, 15, 13, 12)])
    assert measure_signed_distances(model.gingiva["upper"].mesh, enamel).min() > -0.15
    for first, second in ((16, 15), (13, 12)):
        assert measure_signed_distances(model.crowns[first].mesh, model.crowns[second].mesh.points[::3]).min() > -0.12


def test_stage_files_hold_closed_crowns_that_are_trimmed_from_their_stage(dentition, model, tmp_path):
    write_stages(tmp_path, dentition.meshes, None, dict.fromkeys(TEETH, np.eye(4)), model, SILENT)
    write_crowns(tmp_path, model)
    names = ("stages/01/teeth", "stages/02/teeth", "crowns")
    meshes = [checks.round_like_stl(read_surface_mesh(tmp_path / name / "16.stl")) for name in names]
    assert all(map(checks.is_single_solid, meshes))
    extents = np.array([(mesh.points @ model.trims[1].normal).max() for mesh in meshes])
    np.testing.assert_allclose(extents[0] - extents, [0, 0.3, 0.3], atol=0.05)


def test_large_rotation_flips_no_gum_triangle(model):
    gingiva, frame = model.gingiva["upper"], model.crowns[12].frame
    deformed = gingiva.deform({12: rotate_about_pivot(frame[:3, 3], np.radians(60) * frame[:3, 2])})
    assert checks.count_flipped_faces(gingiva.mesh, deformed) == 0


def test_scanned_gum_is_kept_whatever_its_winding(dentition, setup, tmp_path):
    scan = build_synthetic_scan(dentition, "upper")
    crown_face_count = sum(len(mesh.faces) for mesh in dentition.meshes.values())
    gum = scan.select_faces(np.arange(len(scan.faces)) >= crown_face_count)
    model = build_treatment_model(dentition, setup, {"upper": Mesh(gum.points, gum.faces[:, ::-1])})
    points, normals = gum.sample_points(500)
    closest = SurfaceIndex(model.gingiva["upper"].mesh).find_closest(points)
    assert np.median(closest.distances) < 0.05 and np.median(np.vecdot(closest.normals, normals)) > 0.9
    write_gingiva(tmp_path, model)
    written = read_surface_mesh(tmp_path / "gingiva" / "upper.stl")
    np.testing.assert_allclose(written.centre, model.gingiva["upper"].deform(setup.transforms).centre, atol=0.001)


def test_reduction_is_shared_by_both_teeth_from_its_stage(model):
    direction = normalize_vectors(model.crowns[15].frame[:3, 3] - model.crowns[16].frame[:3, 3])
    teeth = [model.get_teeth(stage) for stage in range(3)]
    normal = model.trims[1].normal
    assert normal @ direction > 0.9
    gaps = np.array([(meshes[15].points @ normal).min() - (meshes[16].points @ normal).max() for meshes in teeth])
    np.testing.assert_allclose(gaps - gaps[0], [0, 0, 0.6], atol=0.001)
    assert (teeth[0][16].points @ normal).max() - (teeth[2][16].points @ normal).max() == pytest.approx(0.3)


def test_pontic_shrinks_with_its_gap_and_disappears(model):
    stages = [{fdi: model.crowns[fdi].moved(matrix) for fdi, matrix in stage.items()} for stage in model.stages]
    pontics = [build_pontics(teeth, model.crowns, "upper") for teeth in stages]
    assert [list(stage) for stage in pontics] == [[14], [14], []]
    widths = [np.ptp(stage[14].mesh.points @ model.crowns[14].frame[:3, 0]) for stage in pontics[:2]]
    assert widths[0] > widths[1] + 1
    assert measure_signed_distances(model.crowns[15].mesh, pontics[0][14].mesh.points[::5]).min() > 0.3


def test_narrow_gap_gets_a_block_out_that_touches_both_neighbours(model, setup):
    shift = make_pose(np.eye(3), 0.8 * setup.transforms[13][:3, 3])
    teeth = {15: model.crowns[15], 13: model.crowns[13].moved(shift)}
    points = build_pontics(teeth, model.crowns, "upper")[14].mesh.points[::3]
    assert all(measure_signed_distances(tooth.mesh, points).min() < 0.1 for tooth in teeth.values())


def test_print_directory_has_every_stage_and_a_template(print_directory):
    stages = [f"upper-{stage:02}" for stage in range(3)]
    expected = {*(f"{name}.stl" for name in stages), *(f"trim-{name}.mrk.json" for name in stages)}
    assert {path.name for path in print_directory.iterdir()} == {*expected, "template-upper.stl", "placement.json"}


@pytest.mark.parametrize("stage", [0, 2])
def test_printed_model_is_one_solid_with_the_crowns_at_the_placement(
    dentition, setup, print_directory, placement, stage
):
    mesh = checks.round_like_stl(read_surface_mesh(print_directory / f"upper-{stage:02}.stl"))
    assert checks.is_single_solid(mesh)
    is_bottom = (mesh.points[mesh.faces, 2] == 0).all(1)
    assert mesh.points[:, 2].min() == 0 and -mesh.area_vectors[is_bottom, 2].sum() > 300
    assert np.linalg.det(placement) == pytest.approx(1)
    crowns = {fdi: dentition.meshes[fdi].moved(placement @ setup.stages[stage][fdi]) for fdi in (12, 16)}
    assert np.median(checks.measure_crown_distances(mesh, crowns)) < 0.02
    curve = json.loads((print_directory / f"trim-upper-{stage:02}.mrk.json").read_text())["markups"][0]
    trim_line = np.array([point["position"] for point in curve["controlPoints"]])
    assert np.median(np.abs(measure_signed_distances(mesh, trim_line))) < 0.1
    for crown in crowns.values():
        assert 0.5 < SurfaceIndex(crown).find_closest(trim_line).distances.min() < 2.5


def test_attachment_is_on_the_template_and_later_stages(model, setup, attachment, print_directory, placement):
    point = attachment.centre + 0.8 * model.crowns[13].frame[:3, 1]
    for name, stage, is_expected in (("upper-00", 0, False), ("template-upper", 0, True), ("upper-01", 1, True)):
        mesh = weld_vertices(read_surface_mesh(print_directory / f"{name}.stl"))[0]
        distance = measure_signed_distances(mesh, transform_points(placement @ setup.stages[stage][13], point[None]))
        assert (distance[0] < 0) == is_expected


def test_label_is_in_relief_and_differs_between_stages(print_directory):
    models = [read_surface_mesh(print_directory / name) for name in ("upper-00.stl", "template-upper.stl")]
    letter_areas = [mesh.areas[(np.abs(mesh.points[mesh.faces, 2] - 2) < 1.6).all(1)].sum() for mesh in models]
    assert 20 < letter_areas[0] < 0.8 * letter_areas[1]


def test_whole_teeth_become_crowns_in_a_generated_gum_without_the_unerupted(dentition, setup, whole_teeth):
    whole_teeth = {fdi: whole_teeth[fdi].moved(POSE) for fdi in TEETH}
    apical = whole_teeth[12].centre - dentition.meshes[12].centre
    transforms = {**setup.transforms, 12: make_pose(np.eye(3), 10 * normalize_vectors(apical))}
    distant_gum = whole_teeth[16].moved(make_pose(np.eye(3), 200.0))
    setup = replace(setup, transforms=transforms, tables={}, stages=())
    model = build_treatment_model(Dentition.of(whole_teeth), setup, {"upper": distant_gum})
    assert model.gingiva["upper"].teeth == (16, 15, 13)
    assert np.linalg.norm(model.gingiva["upper"].mesh.centre - whole_teeth[15].centre) < 10
    assert len(model.stages) == 2
    crown = model.crowns[13]
    heights = [np.ptp(mesh.points @ crown.frame[:3, 2]) for mesh in (crown.mesh, whole_teeth[13])]
    assert checks.is_single_solid(crown.mesh) and heights[0] < heights[1] - 5
