"""The commands from end to end, with the bundled weights."""

import json
import subprocess
import sys

import numpy as np
import pytest
import vtk
from command_helpers import list_tooth_numbers, read_table, run_cli
from PIL import Image
from test_bite import POSES, simulate_bite_scan
from vtkmodules.util.numpy_support import vtk_to_numpy

from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import make_pose, transform_points
from orthoteeth.io.reading import read_dentition, read_surface_mesh
from orthoteeth.io.transforms import read_transforms, write_transforms
from orthoteeth.io.writing import write_teeth

LOWER_ANTERIORS = (43, 42, 41, 31, 32, 33)


@pytest.fixture(scope="module")
def teeth_directory(tmp_path_factory, patient):
    directory = tmp_path_factory.mktemp("Zähne")
    write_teeth(directory, patient.meshes)
    return directory


def read_point_data(path):
    reader = vtk.vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    data = reader.GetOutput().GetPointData()
    return {data.GetArrayName(i): vtk_to_numpy(data.GetArray(i)).copy() for i in range(data.GetNumberOfArrays())}


def assert_moved_by_its_transforms(result, source):
    transforms = read_transforms(result / "transforms.json")
    assert list_tooth_numbers(result / "teeth") == sorted(transforms)
    for fdi, matrix in transforms.items():
        before, after = (read_surface_mesh(directory / f"{fdi}.stl") for directory in (source, result / "teeth"))
        assert after.centre == pytest.approx(transform_points(matrix, before.centre), abs=1e-3)
    return transforms


def assert_closed_crowns_follow_the_transforms(stage, source):
    transforms = read_transforms(stage / "transforms.json")
    assert list_tooth_numbers(stage / "teeth") == sorted(transforms)
    for fdi, matrix in transforms.items():
        scanned, closed = (read_surface_mesh(directory / f"{fdi}.stl") for directory in (source, stage / "teeth"))
        assert np.median(SurfaceIndex(closed).find_closest(scanned.moved(matrix).points).distances) < 0.05
    return transforms


def test_the_demo(tmp_path, capsys):
    assert run_cli("demo", "-o", tmp_path) == 0
    assert "patient is synthetic" in capsys.readouterr().out
    assert len(read_dentition([tmp_path]).teeth) == len(list_tooth_numbers(tmp_path / "setup" / "roots")) == 28
    assert_moved_by_its_transforms(tmp_path / "setup", tmp_path / "teeth")
    picture = np.array(Image.open(tmp_path / "picture.png"))
    assert all((column.min(2) > 110).mean() > 0.03 for column in np.array_split(picture, 3, axis=1))


def test_arrange_follows_the_plan_and_writes_candidates_and_stages(tmp_path, teeth_directory, capsys):
    placement, result = make_pose(np.eye(3), [0.3, 0, 0]), tmp_path / "result"
    write_transforms(tmp_path / "placed.json", {27: placement})
    plan = ["--lock", "16", "--implant", "46", "--extract", "14,24", "--place", tmp_path / "placed.json", "--ipr"]
    assert (
        run_cli(
            "arrange",
            teeth_directory,
            "-o",
            result,
            *plan,
            "--candidates",
            2,
            "--stage-horizontal",
            2,
            "--stage-vertical",
            1,
        )
        == 0
    )
    assert "overjet" in capsys.readouterr().out
    transforms = assert_moved_by_its_transforms(result, teeth_directory)
    assert json.loads((result / "transforms.json").read_text())["format"] == 1
    assert set(list_tooth_numbers(teeth_directory)) - set(transforms) == {14, 24}
    assert np.allclose([transforms[16], transforms[46], transforms[27]], [np.eye(4), np.eye(4), placement])
    assert [int(row["fdi"]) for row in read_table(result / "movements.csv")] == sorted(transforms)
    assert (result / "ipr.csv").is_file()
    assert 0 <= read_point_data(result / "occlusion.vtp")["Occlusion_mm"].min() < 0.5
    first, *_, last = sorted((result / "stages").iterdir())
    assert np.allclose([*assert_closed_crowns_follow_the_transforms(first, teeth_directory).values()], np.eye(4))
    assert np.allclose(assert_closed_crowns_follow_the_transforms(last, teeth_directory)[13], transforms[13])
    assert not np.allclose(
        assert_moved_by_its_transforms(result / "candidates" / "2", teeth_directory)[13], transforms[13]
    )

    assert run_cli("arrange", *teeth_directory.glob("[34]*"), "-o", result) == 0
    assert min(list_tooth_numbers(result / "teeth")) == 31
    assert not any((result / name).exists() for name in ("stages", "candidates", "occlusion.vtp", "ipr.csv"))


def test_with_a_bite_scan_transforms_still_start_from_the_input(tmp_path, patient):
    write_teeth(tmp_path / "in", patient.moved({fdi: POSES[fdi > 30] for fdi in patient.teeth}).meshes)
    write_teeth(tmp_path, {0: simulate_bite_scan(patient.meshes)})
    bite = (tmp_path / "0.stl").rename(tmp_path / "in" / "bite.stl")
    assert run_cli("arrange", tmp_path / "in", "--bite", bite, "-o", tmp_path / "out") == 0
    assert_moved_by_its_transforms(tmp_path / "out", tmp_path / "in")
    overjet = next(row for row in read_table(tmp_path / "out" / "measurements.csv") if row["measure"] == "overjet_mm")
    assert 1 <= float(overjet["after"]) <= 4


def test_roots_follow_the_setup_and_its_stages(tmp_path, teeth_directory):
    teeth = [teeth_directory / f"{fdi}.stl" for fdi in LOWER_ANTERIORS]
    assert run_cli("inpaint", *teeth, "--pontic", 42, "--picture", "-o", tmp_path / "whole") == 0
    assert list_tooth_numbers(tmp_path / "whole" / "teeth") == [31, 32, 33, 41, 43]
    assert {"Predicted", "Uncertainty_mm"} <= set(read_point_data(tmp_path / "whole" / "teeth" / "31.vtp"))
    assert "estimates" in (tmp_path / "whole" / "summary.txt").read_text("utf-8")
    whole = read_dentition([tmp_path / "whole"]).meshes[31]
    assert not len(whole.boundary)
    assert run_cli("arrange", *teeth, "--pontic", 42, "--roots", "--stages", "-o", tmp_path / "setup") == 0
    assert read_table(tmp_path / "setup" / "root_check.csv")
    for directory in (tmp_path / "setup", tmp_path / "setup" / "stages" / "02"):
        expected = transform_points(read_transforms(directory / "transforms.json")[31], whole.centre)
        assert read_surface_mesh(directory / "roots" / "31.stl").centre == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["arrange", "--lock", "18"], "Cannot lock 18"),
        (["arrange", "--lock", "14", "--extract", "14"], "14"),
        (["arrange", "--implant", "36", "--pontic", "36"], "both an implant and a pontic"),
        (["arrange", "--place", "absent.json"], "absent.json"),
        (["arrange", "--model", "absent.npz"], "absent.npz"),
        (["inpaint", "--panoramic", "x-ray.png"], "x-ray.png"),
        (["inpaint", "--root-count", "11:3"], "11"),
        (["inpaint", "--mirrored"], "mirrored"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(tmp_path, teeth_directory, capsys, arguments, cause):
    assert run_cli(arguments[0], teeth_directory, *arguments[1:], "-o", tmp_path / "out") == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "status"), [("arrange --help", 0), ("arrange a -o b --lock 19", 2), ("inpaint a -o b", 2)]
)
def test_help_and_mistakes_do_not_wait_for_torch(tmp_path, arguments, status):
    command = [sys.executable, "-X", "importtime", "-m", "orthoteeth", *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == status
    assert "orthoteeth.cli.parser" in process.stderr
    assert not any(name in process.stderr for name in (" torch\n", "SimpleITK", "Traceback"))


def test_printable_models_come_with_stages_gum_and_attachments(tmp_path, teeth_directory):
    teeth = [teeth_directory / f"{fdi}.stl" for fdi in LOWER_ANTERIORS]
    limits = "--stage-horizontal", 5, "--stage-vertical", 5, "--stage-rotation", 30
    options = "--print-models", "--attachments", "33:horizontal@0/0.5", "--method", "network"
    assert run_cli("arrange", *teeth, *options, *limits, "-o", tmp_path) == 0
    stages = sorted((tmp_path / "stages").iterdir())
    assert all((tmp_path / "print" / f"lower-{stage.name}.stl").is_file() for stage in stages)
    assert {row["fdi"]: row["shape"] for row in read_table(tmp_path / "attachments.csv")}["33"] == "horizontal"
    assert (tmp_path / "print" / "template-lower.stl").is_file()
    first, last = (read_surface_mesh(stage / "gingiva" / "lower.vtp") for stage in (stages[0], stages[-1]))
    assert last.centre == pytest.approx(read_surface_mesh(tmp_path / "gingiva" / "lower.stl").centre, abs=0.1)
    assert np.abs(last.points - first.points).max() > 0.2
