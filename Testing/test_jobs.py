"""Raw input, comparison and movement through the command line, and what every result records."""

import hashlib
import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from command_helpers import (
    ARBITRARY_POSE,
    LOWER_INCISORS,
    lengthen_roots,
    list_tooth_numbers,
    read_messages,
    read_record,
    read_table,
    run_cli,
    write_test_teeth,
)
from panoramic_inputs import simulate_panoramic
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersSources import vtkSphereSource

from orthoteeth import __version__
from orthoteeth.anatomy.numbering import select_row
from orthoteeth.anatomy.synthetic_scan import build_synthetic_scan
from orthoteeth.errors import InputError
from orthoteeth.geometry.polydata import to_mesh
from orthoteeth.geometry.rigid import invert_pose, make_pose, transform_points
from orthoteeth.io.markups import read_markups
from orthoteeth.io.outlines import read_outlines
from orthoteeth.io.output_directory import OutputDirectory
from orthoteeth.io.reading import read_surface_mesh
from orthoteeth.io.transforms import read_transform, read_transforms
from orthoteeth.io.vtk_files import read_vtk_data
from orthoteeth.io.writing import write_stl
from orthoteeth.networks.weights import BUNDLED_DIRECTORY


@pytest.fixture(scope="module")
def raw_files(tmp_path_factory, patient, whole_teeth):
    """A raw scan of the lower jaw in some pose, and a panoramic."""
    directory = tmp_path_factory.mktemp("Jane Roe")
    write_stl(directory / "Jane Roe.STL", build_synthetic_scan(patient, "lower").moved(ARBITRARY_POSE))
    Image.fromarray(simulate_panoramic(whole_teeth)[0]).save(directory / "x-ray.png")
    return directory / "Jane Roe.STL", directory / "x-ray.png"


def test_segment_keeps_the_faces_and_applies_corrections(tmp_path, raw_files, patient, capsys):
    assert run_cli("segment", *raw_files, "-o", tmp_path, "--renumber", "37:0", "--picture") == 0
    lower = sorted(set(select_row(patient.teeth, "lower")) - {37})
    assert list_tooth_numbers(tmp_path / "teeth") == lower
    surface = read_vtk_data(tmp_path / "segmented.vtp")
    labels, scan = vtk_to_numpy(surface.GetCellData().GetArray("FDI")), read_surface_mesh(raw_files[0])
    assert np.allclose(to_mesh(surface).face_centres, scan.face_centres, atol=1e-4)
    assert set(labels) == {0, *lower}
    assert len(read_surface_mesh(tmp_path / "gum" / "lower.stl").faces) == (labels == 0).sum()
    assert {11, 37} <= read_outlines(tmp_path / "outlines.json").keys()
    assert (tmp_path / json.loads((tmp_path / "outlines.json").read_text())["imagePath"]).samefile(raw_files[1])
    status = {(each["found_in"], each["fdi"]): each["status"] for each in read_table(tmp_path / "teeth.csv")}
    assert status["panoramic", "37"] == "possibly unerupted"
    assert "37 to gum" in capsys.readouterr().out
    assert {"picture.png", "outlines.png"} <= read_record(tmp_path)["files"].keys()


def test_an_unlabelled_scan_becomes_a_setup_with_roots_and_a_report(tmp_path, raw_files, patient):
    assert run_cli("arrange", raw_files[0], "--panoramic", raw_files[1], "--report", "-o", tmp_path) == 0
    assert (
        list_tooth_numbers(tmp_path / "roots")
        == list_tooth_numbers(tmp_path / "teeth")
        == sorted(select_row(patient.teeth, "lower"))
    )
    assert sum("outline" in each["basis"] for each in read_table(tmp_path / "roots.csv")) >= 10
    record = read_record(tmp_path)
    assert record["version"] == __version__
    assert record["options"]["plan"]["anchorage"] == "auto"
    assert (
        record["models"]["tanet"]["sha256"]
        == hashlib.sha256((BUNDLED_DIRECTORY / "tanet.npz").read_bytes()).hexdigest()
    )
    assert {"scans", "panoramics", "toothinpaintor"} <= record["models"].keys()
    assert not any("Jane" in (tmp_path / name).read_text("utf-8") for name in ("report.html", "orthoteeth.json"))


def test_segment_outlines_a_directorys_only_image(tmp_path, raw_files):
    (tmp_path / "case").mkdir()
    shutil.copy(raw_files[1], tmp_path / "case")
    assert run_cli("segment", tmp_path / "case", "-o", tmp_path / "alone") == 0
    assert 36 in read_outlines(tmp_path / "alone" / "outlines.json")
    shutil.copy(raw_files[0], tmp_path / "case")
    Image.new("L", (600, 300)).save(tmp_path / "case" / raw_files[1].name)
    assert run_cli("segment", tmp_path / "case", "-o", tmp_path / "both") == 0
    assert "passed over" in (tmp_path / "both" / "summary.txt").read_text()


def test_a_prediction_is_refused_as_the_reference(tmp_path, patient, whole_teeth, capsys):
    assert run_cli("inpaint", write_test_teeth(tmp_path / "crowns", patient.meshes), "-o", tmp_path / "roots") == 0
    assert (
        run_cli("compare", write_test_teeth(tmp_path / "cbct", whole_teeth), tmp_path / "roots", "-o", tmp_path / "out")
        == 2
    )
    assert "Give the prediction first" in capsys.readouterr().err


def test_a_flagged_tooth_gets_no_root_from_an_earlier_result_until_it_is_confirmed(tmp_path, patient):
    with OutputDirectory(tmp_path / "found", "segment").stage_files(unconfirmed=[32]) as draft:
        write_test_teeth(draft / "teeth", patient.meshes)
    assert run_cli("inpaint", tmp_path / "found", "-o", tmp_path / "out") == 0
    assert list_tooth_numbers(tmp_path / "out" / "teeth") == [31, 41, 42]
    assert run_cli("inpaint", tmp_path / "found", "--confirm", 32, "-o", tmp_path / "out") == 0
    assert list_tooth_numbers(tmp_path / "out" / "teeth") == sorted(LOWER_INCISORS)


def create_bone_sphere(tooth):
    """A sphere that holds the lower incisors' roots."""
    sphere = vtkSphereSource(radius=16, theta_resolution=24, phi_resolution=24)
    sphere.Update()
    return to_mesh(sphere.GetOutput()).moved(make_pose(np.eye(3), tooth.centre - [2, 0, 14]))


def test_compare_scores_predicted_roots_but_not_the_cbcts_own(tmp_path, patient, whole_teeth, capsys):
    cbct = write_test_teeth(tmp_path / "cbct", lengthen_roots(whole_teeth, 2.0), matrix=ARBITRARY_POSE)
    write_stl(cbct / "Jane Roe mandible.stl", create_bone_sphere(whole_teeth[31]).moved(ARBITRARY_POSE))
    teeth = write_test_teeth(tmp_path / "teeth", whole_teeth)
    assert run_cli("compare", teeth, cbct, "-o", tmp_path / "out") == 2
    assert "--register" in capsys.readouterr().err
    assert run_cli("compare", teeth, cbct, "--register", "--report-label", "<b>7", "-o", tmp_path / "out") == 0
    metrics = read_table(tmp_path / "out" / "metrics.csv")
    assert list(metrics[0])[:4] == ["fdi", "chamfer_mm", "hausdorff_mm", "asd_mm"]
    assert [float(each["length_bias_mm"]) for each in metrics] == pytest.approx([-2] * 4, abs=0.3)
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "&lt;b&gt;7" in page and "Jane" not in page

    crowns = write_test_teeth(tmp_path / "crowns", patient.meshes)
    assert run_cli("arrange", crowns, "--cbct", cbct, "--method", "refinement", "-o", tmp_path / "setup") == 0
    assert {each["basis"] for each in read_table(tmp_path / "setup" / "roots.csv")} == {"CBCT"}
    assert (
        len(read_table(tmp_path / "setup" / "bone_check.csv"))
        == len(list_tooth_numbers(tmp_path / "setup" / "roots"))
        == 4
    )
    assert "as bone" not in (tmp_path / "setup" / "summary.txt").read_text("utf-8")
    assert run_cli("inpaint", crowns, "--cbct", cbct, "-o", tmp_path / "joined") == 0
    assert run_cli("compare", tmp_path / "joined", cbct, "--register", "-o", tmp_path / "out") == 0
    assert {each["excluded"] for each in read_table(tmp_path / "out" / "metrics.csv")} == {"root came from the CBCT"}


def test_a_message_about_the_second_input_names_its_own_option(tmp_path, patient, capsys):
    teeth = write_test_teeth(tmp_path / "mm", patient.meshes)
    small = write_test_teeth(tmp_path / "m", patient.meshes, matrix=np.diag([1e-3, 1e-3, 1e-3, 1]))
    assert run_cli("movement", teeth, small, "-o", tmp_path / "out") == 2
    assert "--after-units m" in capsys.readouterr().err
    assert run_cli("movement", teeth, small, "--after-units", "m", "-o", tmp_path / "out") == 0


def test_movement_on_reference_teeth_or_on_the_users_transform(tmp_path, patient):
    before, shift = write_test_teeth(tmp_path / "before", patient.meshes), make_pose(np.eye(3), [0, 0, 1.0])
    after = write_test_teeth(
        tmp_path / "after", {**patient.meshes, 31: patient.meshes[31].moved(shift)}, matrix=ARBITRARY_POSE
    )
    np.savetxt(tmp_path / "inverse.txt", invert_pose(ARBITRARY_POSE))
    for options in (["--reference", "42,41,32"], ["--transform", tmp_path / "inverse.txt"]):
        assert run_cli("movement", before, after, *options, "-o", tmp_path / "out") == 0
        moves = read_transforms(tmp_path / "out" / "transforms.json")
        assert np.allclose([moves[31], moves[41]], [shift, np.eye(4)], atol=0.02)
        assert len(read_table(tmp_path / "out" / "movements.csv")) == 4


@pytest.mark.parametrize("name", ["saved.tfm", "saved.h5"])
def test_a_slicer_transform_file_holds_the_inverse(tmp_path, name):
    inverse = invert_pose(ARBITRARY_POSE)
    sitk.WriteTransform(sitk.AffineTransform(inverse[:3, :3].ravel(), inverse[:3, 3]), str(tmp_path / name))
    assert read_transform(tmp_path / name) == pytest.approx(ARBITRARY_POSE)


@pytest.mark.parametrize(("text", "cause"), [("1,0 0,0", "16 numbers"), ("2 " * 16, "not rigid")])
def test_other_transforms_are_refused(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_transform(tmp_path / "a.txt")


def test_markups_come_in_lps_without_unplaced_points(tmp_path):
    points = [{"position": [1, 2, 3]}, {"position": "", "positionStatus": "undefined"}]
    (tmp_path / "a.mrk.json").write_text(
        json.dumps({"markups": [{"coordinateSystem": "RAS", "controlPoints": points}]})
    )
    assert read_markups(tmp_path / "a.mrk.json").tolist() == [[-1, -2, 3]]


def test_movement_on_a_region_of_raw_scans(tmp_path, raw_files):
    scan = read_surface_mesh(raw_files[0])
    write_stl(tmp_path / "later.stl", scan.moved(invert_pose(ARBITRARY_POSE)))
    centres = transform_points(invert_pose(ARBITRARY_POSE), scan.face_centres)
    write_stl(tmp_path / "patch.stl", scan.select_faces((centres[:, 0] > 12) & (centres[:, 1] > 5)))
    assert (
        run_cli(
            "movement", raw_files[0], tmp_path / "later.stl", "--region", tmp_path / "patch.stl", "-o", tmp_path / "out"
        )
        == 0
    )
    assert "region" in read_table(tmp_path / "out" / "superimposition.csv")[0]["basis"]
    assert max(abs(float(each["mesial_mm"])) for each in read_table(tmp_path / "out" / "movements.csv")) < 0.05


def test_universal_numbers_apply_to_the_text_of_messages_but_not_to_their_data(tmp_path, patient):
    with OutputDirectory(tmp_path / "found", "segment").stage_files(unconfirmed=[32]) as draft:
        write_test_teeth(draft / "teeth", patient.meshes)
    arguments = "--method", "refinement", "--universal", "--report"
    assert run_cli("arrange", tmp_path / "found", *arguments, "-o", tmp_path / "out") == 0
    flag = next(message for message in read_messages(tmp_path / "out") if message["code"] == "tooth_flagged")
    assert flag["teeth"] == [32]
    assert flag["text"].startswith("#23 ")
    assert all("#23 " in (tmp_path / "out" / name).read_text("utf-8") for name in ("summary.txt", "report.html"))
    assert read_record(tmp_path / "out")["unconfirmed"] == [32]
