"""The shared training loop, the data split and the reference metrics."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from command_helpers import read_table

from orthoteeth.errors import InputError
from training import datasets, distributed
from training.evaluation.metrics import score_overlap, score_roots, score_setup
from training.loop import RunConfig, train_network


def fit_line(run, stop_after=None):
    torch.manual_seed(0)
    line, calls = torch.nn.Linear(3, 1), iter(range(stop_after or run.steps))

    def compute_losses(network, rng):
        next(calls)
        points = torch.randn(8, 3) * rng.uniform(0.5, 2)
        return {"square": (network(points) - points.sum(1, keepdim=True)).square().mean()}

    train_network(line, compute_losses, run, validate=lambda network: {"weight": network.weight.mean()})
    return line.weight.detach()


def test_resumed_run_matches_uninterrupted_run(tmp_path):
    complete = RunConfig(tmp_path / "complete", 100, 0.1, log_interval=10, checkpoint_interval=30)
    interrupted = replace(complete, directory=tmp_path / "interrupted")
    with pytest.raises(StopIteration):
        fit_line(interrupted, stop_after=75)
    assert torch.equal(fit_line(interrupted, stop_after=40), fit_line(complete))
    curves = read_table(interrupted.directory / "curves.csv")
    assert [int(row["step"]) for row in curves] == list(range(10, 101, 10))
    assert float(curves[-1]["validation weight"]) == pytest.approx(1, abs=0.02)
    assert (interrupted.directory / "curves.png").is_file()
    with pytest.raises(InputError, match="other data"):
        fit_line(replace(interrupted, fingerprint="other"))


@pytest.mark.parametrize(("platform", "backend"), [("win32", "gloo"), ("linux", "nccl")])
def test_cuda_processes_use_the_platform_backend(monkeypatch, platform, backend):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setattr(distributed, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(distributed, "check_cuda_p2p_ib_support", lambda: True)
    monkeypatch.setattr(distributed, "Accelerator", dict)
    options = distributed.create_accelerator(torch.device("cuda"))
    assert options["kwargs_handlers"][0].backend == backend
    assert options["mixed_precision"] == "fp16"


@pytest.mark.parametrize(
    ("held_out", "training"),
    [
        ("scans/013-upper.vtp", "scans/031-upper.vtp"),
        ("cbct-labels/tf3-F057.nii.gz", "cbct-labels/tf3-F070.nii.gz"),
        ("panoramics/cate8-00447.json", "panoramics/cate7-00440.json"),
        ("panoramics-akudental/aku-003.jpg", "panoramics-akudental/aku-030.jpg"),
        ("whole-teeth/ofj-06", "whole-teeth/ofj-07"),
        ("finished/arch-3-lower", "pairs/pair-3"),
    ],
)
def test_held_out_split(held_out, training):
    assert datasets.is_held_out(Path(held_out))
    assert not datasets.is_held_out(Path(training))


def test_reference_metrics_recover_known_translations(patient, whole_teeth):
    crown, tooth = patient.meshes[41], whole_teeth[41]
    translation = np.eye(4)
    translation[0, 3] = 0.5
    scores = score_setup({41: crown}, {41: crown}, {41: translation})
    assert scores == {"add": 0.5, "pa_add": 0, "translation": 0.5, "rotation": 0}
    hausdorff = score_roots({41: tooth.moved(translation)}, {41: tooth}, {41: crown})["hausdorff"]
    assert hausdorff == pytest.approx(0.5, abs=0.02)
    assert score_overlap({41: tooth, 31: tooth.moved(translation)})["penetration"] == pytest.approx(0.5, abs=0.05)
