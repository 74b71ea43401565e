"""The command line and the Slicer logic give the same result and messages for each job."""

import numpy as np
import pytest
from command_helpers import (
    ARBITRARY_POSE,
    LOWER_INCISORS,
    lengthen_roots,
    read_messages,
    read_record,
    read_table,
    run_cli,
    write_test_teeth,
)
from scene_inputs import add_model, move_to_folder
from test_bite import POSES, simulate_bite_scan

from orthoteeth.anatomy.dentition import list_quality_messages
from orthoteeth.anatomy.synthetic_scan import build_synthetic_scan
from orthoteeth.arrangement.plan import Plan, StageLimits
from orthoteeth.geometry.rigid import make_pose
from orthoteeth.io.reading import read_surface_mesh
from orthoteeth.io.transforms import read_transforms
from orthoteeth.io.writing import write_stl
from orthoteeth.scene.steps.progress import check_case_progress
from orthoteeth.workflows.progress import ProgressOptions


def load_directory(directory):
    """Load the STL files as models, and return their subject hierarchy item."""
    models = [add_model(path.stem, read_surface_mesh(path)) for path in sorted(directory.glob("*.stl"))]
    return move_to_folder(models, directory.name)


def list_files(directory):
    return read_record(directory)["files"].keys()


def parse_cells(path):
    cells = [cell for row in read_table(path) for cell in row.values()]
    return [float(cell) if cell.lstrip("-").replace(".", "", 1).isdecimal() else cell for cell in cells]


def assert_same_output(directory, logic, job, *arguments):
    """Export the result of the Slicer `job`, and compare it with the output of the command `arguments`."""
    result, expected, exported = job.wait(), directory / "expected", directory / "exported"
    logic.export(exported, result[0] if isinstance(result, list) else result).wait()
    assert run_cli(*arguments, "--report", "-o", expected) == 0
    assert list_files(exported) == list_files(expected)
    assert read_record(exported)["unconfirmed"] == read_record(expected)["unconfirmed"]
    summaries = [[(m["code"], m["teeth"], m["text"]) for m in read_messages(path)] for path in (exported, expected)]
    assert summaries[0] == summaries[1]
    for path in expected.glob("*.csv"):
        assert parse_cells(exported / path.name) == pytest.approx(parse_cells(path), abs=0.11)
    for path in expected.glob("transforms.json"):
        transforms = read_transforms(exported / path.name)
        assert all(np.allclose(transforms[fdi], matrix, atol=0.02) for fdi, matrix in read_transforms(path).items())
    for path in expected.rglob("*.stl"):
        mesh = read_surface_mesh(exported / path.relative_to(expected))
        assert mesh.centre == pytest.approx(read_surface_mesh(path).centre, abs=0.02)


def test_segment(arrangement, patient, tmp_path):
    write_stl(path := tmp_path / "scan.stl", build_synthetic_scan(patient, "lower"))
    arrangement.select(add_model("scan", read_surface_mesh(path)))
    segmentation = arrangement.segment().wait()
    assert run_cli("segment", path, "-o", tmp_path / "out") == 0
    expected = {int(file.stem): read_surface_mesh(file) for file in (tmp_path / "out" / "teeth").iterdir()}
    assert segmentation.segments.keys() == expected.keys()
    assert all(np.allclose(segmentation.get_mesh(fdi).centre, mesh.centre, atol=0.01) for fdi, mesh in expected.items())
    texts = {message["text"] for message in read_messages(tmp_path / "out") if message["code"] != "correction_options"}
    assert {*segmentation.notes, *list_quality_messages(segmentation.quality_flags)} == texts


def test_arrange_with_a_bite_scan_in_centimetres(arrangement, patient, tmp_path):
    to_centimetres = np.diag([0.1, 0.1, 0.1, 1])
    meshes = patient.moved({fdi: POSES[fdi > 30] for fdi in patient.teeth}).meshes
    teeth = write_test_teeth(tmp_path / "teeth", meshes, meshes, to_centimetres)
    write_stl(bite := tmp_path / "bite.stl", simulate_bite_scan(patient.meshes).moved(to_centimetres))
    case = arrangement.select(load_directory(teeth))
    case.set_value("units", "cm")
    case.set_references("Bite", [add_model("bite", read_surface_mesh(bite))])
    job = arrangement.arrange(Plan(method="network"))
    options = "--bite", bite, "--units", "cm", "--method", "network"
    assert_same_output(tmp_path, arrangement, job, "arrange", teeth, *options)


def test_arrange_with_roots_and_an_unconfirmed_tooth(arrangement, patient, tmp_path):
    teeth = write_test_teeth(tmp_path / "teeth", patient.meshes, (43, *LOWER_INCISORS))
    (teeth / "43.stl").rename(teeth / "43 unconfirmed.stl")
    arrangement.select(load_directory(teeth)).mark(32, "lock")
    job = arrangement.arrange(Plan(ipr=True), roots=True)
    assert_same_output(tmp_path, arrangement, job, "arrange", teeth, "--ipr", "--lock", 32, "--roots")
    assert read_record(tmp_path / "exported")["unconfirmed"] == [43]


def test_inpaint(inpainting, patient, tmp_path):
    teeth = write_test_teeth(tmp_path / "teeth", patient.meshes)
    inpainting.select(load_directory(teeth)).mark(42, "pontic")
    assert_same_output(tmp_path, inpainting, inpainting.inpaint(), "inpaint", teeth, "--pontic", 42)


def test_compare_whole_teeth(inpainting, whole_teeth, tmp_path):
    teeth = write_test_teeth(tmp_path / "teeth", whole_teeth)
    cbct = write_test_teeth(tmp_path / "cbct", lengthen_roots(whole_teeth, 2.0), matrix=ARBITRARY_POSE)
    inpainting.select(load_directory(teeth))
    job = inpainting.compare(load_directory(cbct), as_given=True)
    assert_same_output(tmp_path, inpainting, job, "compare", teeth, cbct, "--register")


def test_compare_a_cbct_alone(inpainting, whole_teeth, tmp_path):
    cbct = write_test_teeth(tmp_path / "cbct", lengthen_roots(whole_teeth, 2.0))
    inpainting.select(load_directory(cbct))
    assert_same_output(tmp_path, inpainting, inpainting.compare(), "compare", cbct)


def test_movement(arrangement, patient, tmp_path):
    before = write_test_teeth(tmp_path / "before", patient.meshes)
    meshes = {**patient.meshes, 31: patient.meshes[31].moved(make_pose(np.eye(3), [0, 0, 1.0]))}
    after = write_test_teeth(tmp_path / "after", meshes, matrix=ARBITRARY_POSE)
    arrangement.select(load_directory(before))
    job = arrangement.measure_movement(load_directory(after), [42, 41, 32])
    assert_same_output(tmp_path, arrangement, job, "movement", before, after, "--reference", "42,41,32")


def test_progress_with_restaging(arrangement, patient, tmp_path):
    teeth, plan = write_test_teeth(tmp_path / "teeth", patient.meshes, (43, *LOWER_INCISORS, 33)), tmp_path / "plan"
    case = arrangement.select(load_directory(teeth))
    (setup,) = arrangement.arrange(Plan(method="network", stages=StageLimits(1, 0.6, 8))).wait()
    arrangement.export(plan).wait()
    meshes = patient.moved(setup.stages[1]).meshes
    later = write_test_teeth(tmp_path / "later", meshes, meshes, ARBITRARY_POSE)
    later_case = arrangement.link_case("Later", load_directory(later))
    job = arrangement.start_job(check_case_progress(case, later_case, ProgressOptions(restage=True)))
    tables = job.wait().tables
    assert run_cli("progress", plan, later, "--restage", "-o", tmp_path / "out") == 0
    cells = [cell if cell is not None else "" for row in tables["progress"].rows for cell in row]
    assert cells == pytest.approx(parse_cells(tmp_path / "out" / "progress.csv"), abs=1)
    assert tables["stages_reached"].records()[0]["stage"] == 1
    expected = read_transforms(tmp_path / "out" / "restaged" / "transforms.json")
    assert all(np.allclose(later_case.setup.transforms[fdi], matrix, atol=0.05) for fdi, matrix in expected.items())
