"""Short runs of the arrangement trainer on a user's data, also in two processes."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from command_helpers import ARBITRARY_POSE, LOWER_INCISORS, write_test_teeth

from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.numbering import select_row
from orthoteeth.arrangement.norms import FEATURE_INDEX, load_norms
from orthoteeth.arrangement.prediction import load_tanet
from orthoteeth.arrangement.treatment_model import TreatmentModel
from orthoteeth.geometry.rigid import make_pose, rotate_about_pivot
from orthoteeth.networks.weights import BUNDLED_DIRECTORY, Weights, read_model_file
from training import datasets
from training.arrangement import train as arrangement
from training.arrangement.norms import adapt_norms, export_norm_weights, select_complete_arches
from training.arrangement.pairs import TreatmentPair, find_pair_files, read_pair
from training.arrangement.public_model import load_natural_norms
from training.arrangement.treatment_fit import TreatedPatient, fit_treatment


def test_pairs_are_found_in_the_usual_layouts(tmp_path):
    names = ["1/before/upper.stl", "1/After/11.ply", "pre/2_lower.stl", "post/2/a.stl", "3 pre upper.stl", "3-post.obj"]
    for name in [*names, "1/preview.stl"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    pair_files = find_pair_files([tmp_path])
    assert [pair_files[patient][visit] for patient in "123" for visit in ("before", "after")] == [
        [tmp_path / n] for n in names
    ]


def write_treated_pair(directory, patient, teeth):
    """Tooth 31 is rotated, and the second scan is in other coordinates."""
    rotation = rotate_about_pivot(patient.meshes[31].centre, [0, 0, 0.3])
    write_test_teeth(directory / "before", patient.meshes, (*teeth, 44))
    write_test_teeth(
        directory / "after", {**patient.meshes, 31: patient.meshes[31].moved(rotation)}, teeth, ARBITRARY_POSE
    )
    return rotation


def test_poses_come_from_registering_the_scans(tmp_path, patient):
    rotation = write_treated_pair(tmp_path / "1", patient, LOWER_INCISORS)
    pair = read_pair(find_pair_files([tmp_path])["1"], (), "cpu")
    assert np.allclose(
        [pair.transforms[31], pair.transforms[41]], [ARBITRARY_POSE @ rotation, ARBITRARY_POSE], atol=0.02
    )
    assert pair.extracted == {44}


def test_norms_move_toward_user_finished_arches(patient):
    crowns = fit_crowns(replace(patient, teeth={fdi: patient.teeth[fdi] for fdi in select_row(patient.teeth, "lower")}))
    for fdi in (36, 46):
        crowns[fdi] = crowns[fdi].moved(
            rotate_about_pivot(crowns[fdi].centre, 0.5 * np.cross(crowns[fdi].occlusal, crowns[fdi].buccal))
        )
    prior = load_norms()
    adapted = adapt_norms(prior, select_complete_arches(crowns) * 3)
    change = np.abs(adapted.apply_offsets().means - prior.apply_offsets().means)[FEATURE_INDEX["torque"]]
    assert change.argmax() == 13 and 0.03 < change[13] < 0.08
    assert not change[:7].any()


def test_norms_without_a_treatment_model_get_the_bundled_one(tmp_path):
    Weights("norms", {}, export_norm_weights(load_norms()).arrays).save(tmp_path / "old.npz")
    assert load_norms([tmp_path / "old.npz"]).treatment == load_norms().treatment != TreatmentModel()


def test_the_treatment_fit_learns_that_incisors_are_intruded(patient):
    crowns = fit_crowns(replace(patient, teeth={fdi: patient.teeth[fdi] for fdi in range(31, 37)}))
    transforms = {fdi: make_pose(np.eye(3), -1.5 * (fdi < 34) * crown.occlusal) for fdi, crown in crowns.items()}
    norms = load_natural_norms()
    treated = TreatedPatient.from_pair(TreatmentPair(crowns, transforms, frozenset()), norms)
    model = fit_treatment(norms, [treated] * 2).treatment
    assert model.mean_anterior_extrusion < -0.1 and model.molar_mobility < TreatmentModel().molar_mobility


def test_tanet_is_fine_tuned_by_two_processes(tmp_path, patient):
    for name in ("a", "b"):
        write_treated_pair(tmp_path / "data" / name, patient, LOWER_INCISORS)
    write_test_teeth(tmp_path / "data" / "c" / "before", patient.meshes)
    arguments = [
        "-m",
        "training.arrangement.train",
        tmp_path / "data",
        "-o",
        tmp_path / "lab.npz",
        "--fine-tune",
        "--steps=4",
    ]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    process = subprocess.run(
        [*launch, *arguments], capture_output=True, text=True, cwd=datasets.REPOSITORY_ROOT, env=environment
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("Left out c: There is no scan from after treatment") == 1
    assert "new model" in (tmp_path / "lab-run" / "validation.txt").read_text()
    assert sorted((tmp_path / "lab-run" / "split.txt").read_text().split()) == ["a", "b", "training", "validation"]
    assert "norms" in read_model_file(tmp_path / "lab.npz").configs
    fine_tuned, bundled = (load_tanet(models).regressor[0].weight for models in ([tmp_path / "lab.npz"], []))
    assert 0 < (fine_tuned - bundled).abs().max() < 0.01


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--from-model", BUNDLED_DIRECTORY / "norms.npz"], "is a norms model"), (["--check"], "No usable case")],
)
def test_trainer_exits_with_status_2_on_invalid_input(tmp_path, capsys, arguments, cause):
    with pytest.raises(SystemExit) as exit_info:
        arrangement.main([str(word) for word in (tmp_path, "-o", tmp_path / "lab.npz", *arguments)])
    assert exit_info.value.code == 2 and cause in capsys.readouterr().err
    assert not (tmp_path / "lab.npz").exists()
