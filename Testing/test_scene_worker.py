"""The worker process, and every way in which a job can end early."""

import json
import os
import signal
import stat
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from scene_inputs import add_folder, list_scene_contents, select_meshes

from orthoteeth.arrangement.plan import Plan, StageLimits
from orthoteeth.errors import Cancelled, InputError
from orthoteeth.messages import Message
from orthoteeth.scene import archive, jobs, nodes
from orthoteeth.scene.setups import SceneSetup
from orthoteeth.scene.worker import WorkerError


@pytest.fixture
def case(arrangement, patient):
    return arrangement.select(add_folder(select_meshes(patient)))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_for_progress(job):
    wait_until(lambda: job.poll() or (job.request and job.request.fraction > 0))
    assert not job.done
    return job


def test_the_archive_round_trips_values(tmp_path, patient):
    plan = Plan(lock=frozenset({16}), stages=StageLimits(rotation_deg=1.5))
    values = {"plan": plan, 11: patient.teeth[11], "mixed": [("é", None), np.float32(2), Path("a")]}
    archive.store_value(values | {"note": Message("outlines_detected", teeth={11, 21})}, tmp_path / "a")
    loaded = archive.load_value(tmp_path / "a")
    assert (loaded["plan"], loaded["mixed"]) == (plan, [("é", None), 2, Path("a")])
    assert np.array_equal(loaded[11].mesh.faces, patient.meshes[11].faces)
    assert (loaded["note"].code, loaded["note"].teeth) == ("outlines_detected", (11, 21))


def test_the_archive_builds_only_our_own_dataclasses(tmp_path):
    (tmp_path / "value.json").write_text(json.dumps(["dataclass", ["fractions", "Fraction", {}]]))
    with pytest.raises(TypeError, match="not one of this package's"):
        archive.load_value(tmp_path)


def test_a_job_runs_in_a_private_directory_and_a_warm_worker(arrangement, case):
    job = arrangement.summarize_input()
    worker, directory = jobs.get_worker(), job.request.directory
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    job.wait()
    assert not directory.exists()
    arrangement.summarize_input().wait()
    assert jobs.get_worker() is worker


def test_only_the_input_summary_is_preemptible(arrangement, inpainting, case):
    reading, job = arrangement.summarize_input(), arrangement.arrange()
    assert isinstance(reading.error, Cancelled)
    with pytest.raises(InputError, match="still running"):
        inpainting.inpaint()
    assert len(job.wait()) == 1


@pytest.mark.parametrize(
    ("interrupt", "error", "message"),
    [
        (lambda job, case: job.cancel(), Cancelled, None),
        (lambda job, case: jobs.get_worker().process.kill(), WorkerError, "stopped unexpectedly"),
        (lambda job, case: nodes.remove_node(case.inputs[0]), InputError, "Tooth 44 was deleted"),
        (lambda job, case: case.node.GetScene().Clear(0), Cancelled, None),
    ],
    ids=["cancelled", "worker dies", "input deleted", "scene closed"],
)
def test_a_job_that_ends_early_leaves_nothing(arrangement, case, interrupt, error, message):
    job, worker = wait_for_progress(arrangement.arrange()), jobs.get_worker()
    directory = job.request.directory
    interrupt(job, case)
    before = list_scene_contents()
    with pytest.raises(error, match=message):
        job.wait()
    assert list_scene_contents() == before
    assert not worker.is_alive
    assert not directory.exists()


def test_a_refusal_changes_nothing(arrangement, case):
    before = list_scene_contents()
    with pytest.raises(InputError, match="16"):
        arrangement.arrange(Plan(lock=frozenset({16}))).wait()
    assert list_scene_contents() == before


def test_a_result_that_cannot_be_completed_is_removed(arrangement, case, monkeypatch):
    before = list_scene_contents()
    monkeypatch.setattr(SceneSetup, "set_root_check", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        arrangement.arrange().wait()
    assert list_scene_contents() == before


def test_the_worker_removes_its_request_after_a_slicer_crash(arrangement, case):
    job, process = arrangement.summarize_input(), jobs.get_worker().process
    process.stdin.close()
    process.wait(120)
    assert not job.request.directory.exists()
    job.cancel()


@pytest.fixture
def launcher(tmp_path_factory, monkeypatch):
    """A PythonSlicer stand-in, which runs Python as its child and forwards no signal to it."""
    path = tmp_path_factory.mktemp("launcher") / "PythonSlicer"
    path.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    path.chmod(0o700)
    monkeypatch.setenv("PATH", f"{path.parent}{os.pathsep}{os.environ['PATH']}")
    jobs.stop_worker()
    yield
    jobs.stop_worker()


def test_cancelling_kills_a_blocked_export_behind_the_launcher(arrangement, reopened_case, launcher, tmp_path):
    (tmp_path / "notes.txt").write_text("the user's file")
    job = arrangement.export(tmp_path / "new" / "out")
    worker = jobs.get_worker()
    wait_until(lambda: job.poll() or any(tmp_path.rglob("*.stl")))
    job.poll()
    assert worker.python_pid not in (None, worker.process.pid)
    os.kill(worker.python_pid, signal.SIGSTOP)  # It now reports no progress, as if blocked in a write.
    job.cancel()
    assert isinstance(job.error, Cancelled)
    with pytest.raises(ProcessLookupError):
        os.kill(worker.python_pid, 0)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_cancelling_an_export_keeps_the_previous_one(arrangement, inpainting, reopened_case, tmp_path):
    inpainting.export(tmp_path).wait()
    expected = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")}
    job = inpainting.export(tmp_path)
    wait_until(lambda: job.poll() or any(tmp_path.glob(".incomplete-*")))
    job.cancel()
    assert isinstance(job.error, Cancelled)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")} == expected


@pytest.mark.parametrize(
    ("module", "source", "cause"),
    [
        ("numpy", "raise ImportError('numpy is damaged')", "ImportError: numpy is damaged"),
        ("torch", "raise ModuleNotFoundError('No module named torch._C', name='torch._C')", r"named torch\._C"),
    ],
    ids=["at start-up", "in a task"],
)
def test_a_failed_import_is_reported_with_its_cause(arrangement, case, tmp_path, monkeypatch, module, source, cause):
    (tmp_path / f"{module}.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    jobs.stop_worker()
    with pytest.raises(WorkerError, match=cause):
        arrangement.arrange().wait()
    jobs.stop_worker()


def test_a_result_enters_the_scene_in_time_slices_and_the_scene_can_close(arrangement, case, scene, monkeypatch):
    monkeypatch.setattr(jobs, "_TIME_SLICE_S", 0)
    job = arrangement.arrange()
    wait_until(lambda: job.poll() or scene.GetFirstNodeByName("41 lower right central incisor - setup"))
    assert not job.done
    assert not case.setups
    scene.Clear(0)
    assert isinstance(job.error, Cancelled)
    assert not [name for names in list_scene_contents() for name in names if "setup" in name]
