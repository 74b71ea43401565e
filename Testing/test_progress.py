"""Progress checks and restaging, on simulated partial treatments of the synthetic patient."""

import numpy as np
import pytest
from command_helpers import ARBITRARY_POSE, read_messages, read_table, run_cli, write_test_teeth

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.arrangement.result import Setup
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import make_pose, rotate_about_pivot, transform_points
from orthoteeth.io.reading import read_surface_mesh
from orthoteeth.io.transforms import read_transforms
from orthoteeth.treatment.progress import check_progress

TEETH = (44, 43, 42, 41, 31, 32, 33, 34)
STAGE_COUNT = 12


@pytest.fixture(scope="module")
def start(patient):
    return Dentition.of({fdi: patient.meshes[fdi] for fdi in TEETH})


@pytest.fixture(scope="module")
def setup(start):
    """Every tooth moves buccally by 0.2 mm a stage, and 31 also rotates by 1.5°."""
    crowns = fit_crowns(start)

    def build_stage(index):
        angles = {fdi: np.radians(1.5 * index) if fdi == 31 else 0 for fdi in crowns}
        return {
            f: rotate_about_pivot(c.centre, angles[f] * c.occlusal, 0.2 * index * c.buccal) for f, c in crowns.items()
        }

    stages = tuple(map(build_stage, range(STAGE_COUNT + 1)))
    return Setup(stages[-1], {}, (), {}, stages)


def simulate_scan(start, transforms):
    return start.moved({fdi: ARBITRARY_POSE @ matrix for fdi, matrix in transforms.items()})


def get_rows(check):
    return {row["fdi"]: row for row in check.tables["progress"].records()}


def test_the_stage_and_a_lagging_tooth_are_found_although_every_tooth_moved(start, setup):
    check = check_progress(start, setup, simulate_scan(start, setup.stages[8] | {31: setup.stages[2][31]}))
    rows = get_rows(check)
    assert check.stage == 8
    assert [fdi for fdi, row in rows.items() if row["status"] != "on track"] == [31]
    assert (rows[31]["status"], check.findings[0].teeth) == ("behind", (31,))
    assert [rows[42]["achieved_percent"], rows[31]["achieved_percent"]] == pytest.approx([67, 17], abs=2)
    assert [rows[42]["planned_buccal_mm"], rows[42]["achieved_buccal_mm"]] == pytest.approx([2.4, 1.6], abs=0.05)


def test_teeth_are_judged_against_the_stage_that_was_worn(start, setup):
    check = check_progress(start, setup, simulate_scan(start, setup.stages[4]), stage=10)
    assert check.stage == 4
    assert {row["status"] for row in get_rows(check).values()} == {"behind"}
    with pytest.raises(InputError, match="no stage 13"):
        check_progress(start, setup, start, stage=13)


def test_a_jaw_whose_teeth_mostly_miss_every_stage_is_reported(start, setup):
    rotations = {
        fdi: rotate_about_pivot(mesh.centre, np.radians([0, 0, 5 * (-1) ** index]))
        for index, (fdi, mesh) in enumerate(start.meshes.items())
    }
    check = check_progress(start, setup, simulate_scan(start, rotations))
    assert check.tables["stages_reached"].records()[0]["residual_mm"] < 0.75
    assert "no_stage_fits" in {finding.code for finding in check.findings}


def test_a_plan_without_stages_gives_the_fraction_reached(start, setup):
    check = check_progress(start, Setup(setup.transforms, {}, (), {}), simulate_scan(start, setup.stages[6]))
    assert check.stage is None
    assert check.tables["stages_reached"].records()[0]["plan_percent"] == pytest.approx(50, abs=2)


def test_a_scan_is_restaged_to_the_stored_target_without_the_reductions_that_are_done(tmp_path, start):
    teeth, plan, result = write_test_teeth(tmp_path / "teeth", start.meshes, TEETH), tmp_path / "plan", tmp_path / "out"
    assert run_cli("arrange", teeth, "--lock", "44,34", "--ipr", "--stages", "-o", plan) == 0
    stages = [read_transforms(path) for path in sorted(plan.glob("stages/*/transforms.json"))]
    reached = len(stages) // 2
    rows = f"41,31,0.2,0.5,{reached}\n31,32,0.3,0.5,{reached + 1}\n"
    (plan / "ipr.csv").write_text(f"mesial_tooth,distal_tooth,reduction_mm,limit_mm,stage\n{rows}")
    transforms = stages[reached] | {42: make_pose(np.eye(3), [0, 0, -0.8]) @ stages[reached][42]}
    scan = simulate_scan(start, transforms).meshes
    later = write_test_teeth(tmp_path / "later", scan, TEETH)
    assert run_cli("progress", plan, later, "--restage", "--report", "-o", result) == 0
    assert read_table(result / "stages_reached.csv")[0]["stage"] == str(reached)
    assert [row["fdi"] for row in read_table(result / "progress.csv") if row["status"] != "on track"] == ["42"]

    restaged = result / "restaged"
    for fdi, matrix in read_transforms(restaged / "transforms.json").items():
        target = read_surface_mesh(plan / "teeth" / f"{fdi}.stl").centre
        assert transform_points(matrix, scan[fdi].centre) == pytest.approx(target, abs=0.03)
    assert [row["distal_tooth"] for row in read_table(restaged / "ipr.csv")] == ["32"]
    assert next(m["teeth"] for m in read_messages(restaged) if m["code"] == "reductions_done") == [31, 41]
    assert run_cli("progress", restaged, later, "-o", tmp_path / "again") == 0
    assert read_table(tmp_path / "again" / "stages_reached.csv")[0]["stage"] == "0"


def test_a_directory_without_a_setup_is_refused(tmp_path, start, capsys):
    teeth = write_test_teeth(tmp_path / "teeth", start.meshes)
    assert run_cli("progress", teeth, teeth, "-o", tmp_path / "out") == 2
    assert "holds no setup" in capsys.readouterr().err
