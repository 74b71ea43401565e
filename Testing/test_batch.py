"""Batches: bad cases, resuming, dying workers, and a Dask cluster on this computer."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from command_helpers import read_record, read_table, run_cli, write_test_teeth
from distributed import LocalCluster

from orthoteeth.cohort.batch import run_batch
from orthoteeth.cohort.cases import folder_cases
from orthoteeth.cohort.process_pool import run_in_processes
from orthoteeth.geometry.rigid import make_pose
from orthoteeth.jobs.movement import Move

CASE_COUNT = 5


@pytest.fixture
def visits(tmp_path, patient):
    """In case n, every tooth has risen by n tenths of a millimetre."""
    for case in range(CASE_COUNT):
        write_test_teeth(tmp_path / "before" / f"p{case}", patient.meshes)
        write_test_teeth(
            tmp_path / "after" / f"p{case}", patient.meshes, matrix=make_pose(np.eye(3), [0, 0, case / 10])
        )
    return tmp_path / "before", tmp_path / "after"


def assert_all_cases_done(output):
    extrusions = [(row["case"], float(row["extrusion_mm"])) for row in read_table(output / "results.csv")]
    assert extrusions == [
        (f"p{case}", pytest.approx(case / 10, abs=0.06)) for case in range(CASE_COUNT) for _ in range(4)
    ]
    assert read_record(output)["complete"]


def test_a_killed_batch_resumes_and_isolates_a_bad_case(tmp_path, visits, capsys):
    for directory in visits:
        (directory / "=cut.stl").write_bytes(b"solid")
    output = tmp_path / "out"
    arguments = ["batch", "movement", *visits, "--superimposed", "-o", output, "--workers", "1"]
    command = [sys.executable, "-m", "orthoteeth", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]) as batch:
        assert any("p0: done" in line for line in batch.stderr)
        workers = psutil.Process(batch.pid).children()
        batch.kill()
    while any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers):
        time.sleep(0.05)
    assert not read_record(output)["complete"] and not (output / "results.csv").exists()

    (output / "notes.txt").write_text("mine")
    assert run_cli(*arguments) == 0
    assert_all_cases_done(output)
    cases = {row["case"]: row for row in read_table(output / "cases.csv")}
    assert cases["p0"]["seconds"] == "" and cases["p3"]["model_loads"] == cases["p4"]["model_loads"] == "1"
    assert (cases["_cut"]["status"], cases["_cut"]["patient"]) == ("failed", "'=cut")
    assert "5 of 6 cases done" in capsys.readouterr().out
    assert (output / "notes.txt").read_text() == "mine"
    assert (output / "plots" / "by-tooth-type.png").is_file()
    assert not list(output.rglob(".incomplete-*"))


def test_a_case_is_run_again_once_its_files_or_options_change(visits):
    case = folder_cases(Move(*visits))[0]
    first = case.fingerprint
    assert (
        first
        == folder_cases(Move(*visits))[0].fingerprint
        != folder_cases(Move(*visits, reference=[31]))[0].fingerprint
    )
    (visits[1] / "p0" / "31.stl").write_bytes(b"corrected")
    assert case.fingerprint != first


def test_a_crashing_task_does_not_affect_other_tasks():
    tasks = [partial(abs, -1), partial(os._exit, 9), partial(abs, -3), partial(abs, -4)]
    assert dict(run_in_processes(tasks, 2, lambda: None)) == {0: 1, 1: None, 2: 3, 3: 4}


def test_on_a_cluster_a_killed_worker_loses_no_case(tmp_path, visits):
    killed = []

    def kill_first_worker(_, outcome):
        if not killed:
            killed.append(outcome.worker)
            psutil.Process(outcome.worker).kill()

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path / "dask")}
    with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **local) as cluster:
        cases, address = folder_cases(Move(*visits, superimposed=True)), cluster.scheduler_address
        outcomes = run_batch(cases, tmp_path / "out", scheduler=address, on_case=kill_first_worker)
    assert {outcome.worker for outcome in outcomes.values()} - {*killed, os.getpid()}
    assert_all_cases_done(tmp_path / "out")


def test_a_batch_in_which_nothing_can_run_exits_with_2(tmp_path, capsys):
    (tmp_path / "study.csv").write_text(f"patient,cbct\n,a.nii\nB,{'long' * 99}\n")
    assert run_cli("batch", "study", tmp_path / "study.csv", "-o", tmp_path / "out") == 2
    assert "names no patient" in capsys.readouterr().err
    assert run_cli("batch", "segment", tmp_path, "-o", tmp_path / "other") == 2
    assert "holds no case" in capsys.readouterr().err
