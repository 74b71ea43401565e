"""What a batch stores: only the latest run's cases, and no names of input files."""

import json
import shutil

import pytest
from command_helpers import read_table, write_test_teeth

from orthoteeth.cohort import batch
from orthoteeth.cohort.cases import folder_cases
from orthoteeth.errors import InputError
from orthoteeth.io.writing import write_stl
from orthoteeth.jobs.movement import Move
from orthoteeth.jobs.segment import Segment
from orthoteeth.reporting.privacy import redact_input_names
from orthoteeth.reporting.segmentation_files import write_detected_outlines
from orthoteeth.segmentation.result import SegmentedPanoramic


@pytest.fixture(autouse=True)
def run_tasks_in_this_process(monkeypatch):
    monkeypatch.setattr(batch, "run_in_processes", lambda tasks, *_: enumerate(task() for task in tasks))


def run_movement_batch(directory):
    cases = folder_cases(Move(directory / "in", directory / "in", superimposed=True))
    return batch.run_batch(cases, directory / "out")


def list_case_names(directory):
    return [case.name for case in folder_cases(Segment(directory))]


def test_withdrawn_and_failed_cases_leave_the_results_and_nothing_is_lost(tmp_path, patient):
    for name in "ABC":
        write_test_teeth(tmp_path / "in" / name, patient.meshes)
    run_movement_batch(tmp_path)
    shutil.move(tmp_path / "in/C", tmp_path / "C")
    (tmp_path / "in/B/31.stl").write_bytes(b"solid")
    assert run_movement_batch(tmp_path)["B"].reason
    assert list_case_names(tmp_path / "out") == list_case_names(tmp_path / "out/cases") == ["A"]
    assert {row["case"] for row in read_table(tmp_path / "out/results.csv")} == {"A"}
    assert len([*tmp_path.glob("out/superseded/*/movements.csv")]) == 2

    shutil.move(tmp_path / "C", tmp_path / "in/C")
    assert run_movement_batch(tmp_path)["C"].seconds is None
    # Release 0.2.0 left the results of withdrawn cases in cases/.
    shutil.copytree(tmp_path / "out/cases/A", tmp_path / "out/cases/D")
    assert list_case_names(tmp_path / "out") == ["A", "C"]
    (tmp_path / "out/cases.csv").unlink()
    with pytest.raises(InputError, match="unfinished"):
        list_case_names(tmp_path / "out")


def test_coded_results_omit_the_names_of_input_files(tmp_path, patient):
    for name in ("001", "002"):
        write_test_teeth(tmp_path / "in" / name, patient.meshes)
    write_stl(tmp_path / "in/001/SURNAME gingiva.stl", patient.meshes[37])
    (tmp_path / "in/002/SURNAME 33.stl").write_bytes(b"solid")
    outcomes = run_movement_batch(tmp_path)
    assert not outcomes["001"].reason and "SURNAME" in outcomes["002"].message
    assert "Left out" in (tmp_path / "out/cases/001/summary.txt").read_text("utf-8")
    assert not [file for file in tmp_path.glob("out/**/*.*") if b"SURNAME" in file.read_bytes()]


@pytest.mark.parametrize(("is_coded", "expected"), [(True, ""), (False, "SURNAME.png")])
def test_coded_outlines_omit_the_image_path(tmp_path, is_coded, expected):
    with redact_input_names(is_coded):
        write_detected_outlines(tmp_path, SegmentedPanoramic({}, 9, 9, {}), tmp_path / "SURNAME.png", tmp_path)
    assert json.loads((tmp_path / "outlines.json").read_text())["imagePath"] == expected
