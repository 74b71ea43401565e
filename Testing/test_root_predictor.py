"""The root predictor: its effect on real teeth, its training, and model files with and without it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from root_helpers import read_held_out_teeth
from shared_data import needs_data

from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.inpainting.correction import correct_estimates
from orthoteeth.inpainting.model import load_root_model
from orthoteeth.inpainting.pipeline import inpaint
from orthoteeth.inpainting.predictor import DEPTH, TOOTH_FEATURE_COUNT, RootPredictor
from orthoteeth.io.reading import read_dentition
from orthoteeth.networks.tensors import export_parameters, to_tensor
from orthoteeth.networks.weights import read_weights
from training.inpainting.ensemble import train_ensemble
from training.inpainting.evaluation_case import EvaluationCase
from training.inpainting.predictor import build_sample, compute_losses, simulate_samples
from training.inpainting.registration import RegisteredTooth, compute_upright_frame, register_tooth
from training.inpainting.shape_space import get_templates
from training.loop import RunConfig

FIXTURE_DIRECTORY = Path(__file__).parent / "data"
INCISORS = (31, 32, 41, 42)


@pytest.fixture(scope="module")
def model():
    return load_root_model()


@pytest.fixture(scope="module")
def fit(model, patient):
    crowns = {fdi: patient.meshes[fdi] for fdi in (*INCISORS, 33, 43)}
    return EvaluationCase({}, crowns, {}).fit_shapes(model.space, "crown")


@pytest.fixture(scope="module")
def samples(model, fit):
    """Samples without and with outlines, of teeth in the model's topology."""
    teeth = [RegisteredTooth("A", fdi, 1, {1: estimate.points}, 0.0) for fdi, estimate in fit.estimates.items()]
    return simulate_samples(model.space, get_templates(model.space), teeth, [0])


def test_predictors_displace_roots_more_than_crowns(model, fit):
    assert len(model.predictors) == 4
    for estimate in correct_estimates(model.predictors, fit).estimates.values():
        lengths, depth = np.linalg.norm(estimate.displacement, axis=1), estimate.model.depth
        assert lengths[depth < 4].mean() < lengths[depth > 15].mean() < 2


def test_messages_stay_within_a_patient(model, samples):
    inputs = [to_tensor(array) for array in (samples[0].points, samples[0].teeth, samples[0].indices)]
    count, predictor = len(inputs[2]), model.predictors[0]
    alone = predictor(*inputs, torch.zeros(count))[0]
    doubled = [torch.cat([values, values.flip(0) if index < 2 else values]) for index, values in enumerate(inputs)]
    assert torch.allclose(predictor(*doubled, torch.arange(2 * count) // count)[0][:count], alone, atol=1e-4)
    assert not torch.allclose(predictor(*doubled, torch.zeros(2 * count))[0][:count], alone, atol=1e-4)


def test_ensemble_learns_a_systematic_bend(samples, tmp_path):
    torch.manual_seed(0)
    assert len(samples) == 2
    bent = []
    for sample in samples:
        offsets = 2 * np.take_along_axis(sample.points[:, None, :, DEPTH], sample.controls, 2) ** 2
        bent.append(replace(sample, distances=np.stack(np.broadcast_arrays(-1.0, 0, 0, offsets), -1)))
    folds, initial = [bent, list(bent)], RootPredictor(16).eval()
    predictors = train_ensemble(folds, RunConfig(tmp_path, 40, 1e-2), [initial])
    before, after = (compute_losses(each, bent, "cpu")["error mm"] for each in (initial, predictors[0]))
    assert after < before / 2


def test_sample_distances_vanish_at_the_true_displacement(fit):
    shift = np.array([0.2, -0.1, 0.1])
    teeth = [
        RegisteredTooth("A", fdi, 1, {1: replace(estimate, displacement=shift).points}, 0.0)
        for fdi, estimate in fit.estimates.items()
    ]
    distances = build_sample(fit, teeth).distances
    remaining = np.abs(distances[..., 3] + distances[..., :3] @ shift)
    assert (remaining.mean((0, 2)) < 0.25 * distances[..., 3].mean((0, 2))).all()


def test_predictors_of_release_0_3_0_ignore_the_later_features(model, samples, tmp_path):
    """That release's predictors had the same layers, with 27 tooth features."""
    weights, extra_count = read_weights(FIXTURE_DIRECTORY / "toothinpaintor-0.2.0.npz"), TOOTH_FEATURE_COUNT - 27
    arrays = {f"predictors.0.{name}": array for name, array in export_parameters(model.predictors[0]).items()}
    for name in ("predictors.0.tooth_encoder.0.weight", "predictors.0.pooling.weight"):
        arrays[name] = arrays[name][:, :-extra_count]
    config = weights.config | {"predictors": [model.predictors[0].width]}
    replace(weights, config=config, arrays=weights.arrays | arrays).save(tmp_path / "model.npz")
    points, teeth, indices = (to_tensor(array) for array in (samples[0].points, samples[0].teeth, samples[0].indices))
    actual = load_root_model([tmp_path / "model.npz"]).predictors[0](points, teeth, indices, 0 * indices)[0]
    teeth[:, -extra_count:] = 0
    assert torch.allclose(actual, model.predictors[0](points, teeth, indices, 0 * indices)[0], atol=1e-5)


@needs_data
def test_registration_fits_a_real_molar_and_counts_its_roots(model):
    tooth, templates = read_held_out_teeth([36])[36], get_templates(model.space)
    registered = register_tooth(templates, "A", 36, tooth, compute_upright_frame(36, tooth))
    assert registered.root_count == 2
    assert registered.error_mm < 0.1
    assert np.median(SurfaceIndex(tooth).find_closest(registered.shapes[2].astype(float)).distances) < 0.1


def test_model_file_of_release_0_2_0_gives_that_releases_roots(tmp_path):
    """The file was saved by 0.2.0, with its decoder and a shape space reduced to ten modes of the lower incisors."""
    shutil.unpack_archive(FIXTURE_DIRECTORY / "result-0.2.0.zip", tmp_path)
    crowns = read_dentition([tmp_path / "stages" / "00" / "teeth" / f"{fdi}.stl" for fdi in INCISORS])
    result = inpaint(crowns, models=[FIXTURE_DIRECTORY / "toothinpaintor-0.2.0.npz"])
    expected = json.loads((FIXTURE_DIRECTORY / "toothinpaintor-0.2.0.json").read_text())
    for row, expected_row in zip(result.tables["roots"].records(), expected, strict=True):
        assert row == pytest.approx(expected_row, abs=0.5)
