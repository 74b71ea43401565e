"""ToothInpaintor's decoder: layer counts, code optimisation, the stopping rule and training."""

import numpy as np
import pytest
import torch
from torch.nn.functional import pad

from orthoteeth.errors import InputError
from orthoteeth.inpainting.latent_codes import UNGUIDED, CodeTargets, optimise_codes
from orthoteeth.inpainting.model import load_root_model
from orthoteeth.inpainting.network import InpaintorConfig, ToothInpaintor, compute_descriptor
from orthoteeth.inpainting.shape_space import SHAPE_CLASSES
from orthoteeth.networks.tensors import to_tensor
from orthoteeth.networks.weights import Weights
from training.inpainting.decoder import CONFIGS, train_decoder
from training.inpainting.samples import build_training_set
from training.loop import RunConfig


@pytest.fixture(scope="module")
def model():
    return load_root_model()


@pytest.fixture(scope="module")
def samples(model):
    """Exact distances around 24 random shapes that are not in the decoder's training set."""
    return {name: to_tensor(array) for name, array in build_training_set(model.space, [], 24, seed=99).items()}


def test_paper_config_has_the_papers_layer_counts():
    network = ToothInpaintor(CONFIGS["paper"])
    parts = (network.branch_3d, network.branch_2d, network.discriminator)
    assert [sum(isinstance(layer, torch.nn.Linear) for layer in part) for part in parts] == [7, 5, 5]
    assert 1 + len(network.backbone) == 7
    assert network.predict_distances(torch.zeros(2, 256), torch.tensor([0, 5]), torch.zeros(2, 3, 3)).shape == (2, 3)


def test_decoder_represents_every_shape_class(model):
    assert len(model.space.models) == len(SHAPE_CLASSES)
    for shape_model in model.space.models:
        code = model.network.encoder(to_tensor(compute_descriptor(shape_model, shape_model.mesh))[None])
        points = to_tensor(shape_model.mean)[None]
        assert model.network.predict_distances(code, torch.tensor([shape_model.index]), points).abs().median() < 0.08


def test_both_branches_match_exact_distances(model, samples):
    codes, classes = model.network.encoder(samples["descriptor"]), samples["class"]
    rows_3d, rows_2d = samples["distances_3d"], samples["distances_2d"]
    distances_3d = model.network.predict_distances(codes, classes, rows_3d[..., :3])
    distances_2d = model.network.predict_outline_distances(codes, classes, rows_2d[..., :2], samples["view"])
    assert (distances_3d - rows_3d[..., 3]).abs().median() < 0.07
    assert (distances_2d - rows_2d[..., 2]).abs().median() < 0.1


@pytest.mark.parametrize("name", ["distances_3d", "distances_2d"])
def test_jacobian_matches_automatic_differentiation(model, samples, name):
    network, classes, points = model.network, samples["class"][:3], samples[name][:3, :5, :-1]
    codes, views = network.encoder(samples["descriptor"][:3]), [samples["view"][:3]] * (name == "distances_2d")
    predict = network.predict_outline_distances if views else network.predict_distances
    expected = torch.autograd.functional.jacobian(lambda each: predict(each, classes, points, *views), codes).sum(2)
    assert torch.allclose(network.linearise_distances(codes, classes, points, *views)[1], expected, atol=1e-4)


def test_adversarial_loss_regularises_codes(model, samples):
    network, classes, crowns = model.network, samples["class"], samples["crown"]
    targets, start = CodeTargets(classes, pad(crowns, (0, 1), value=1 / 200)), torch.zeros(len(classes), 64)
    plain = optimise_codes(network, start, targets, adversarial=False, schedule=UNGUIDED)
    regularised = optimise_codes(network, start, targets, adversarial=True, schedule=UNGUIDED)
    plain_logit, logit = (network.discriminate_codes(codes, classes).median() for codes in (plain, regularised))
    assert logit > plain_logit + 2
    before, after = (network.predict_distances(codes, classes, crowns).abs().mean() for codes in (start, regularised))
    assert after < before / 2


def test_discriminator_stops_the_optimisation_of_whole_teeth(model, samples, monkeypatch):
    network, batch_sizes = model.network, []
    linearise_distances = network.linearise_distances

    def record_batch_size(codes, *arguments):
        batch_sizes.append(len(codes))
        return linearise_distances(codes, *arguments)

    monkeypatch.setattr(network, "linearise_distances", record_batch_size)
    rows = samples["distances_3d"][:, :1100]
    surface = rows[..., :3].gather(1, rows[..., 3:].abs().argsort(1)[:, :200].expand(-1, -1, 3))
    targets = CodeTargets(samples["class"], pad(surface, (0, 1), value=1 / 200))
    optimise_codes(network, network.encoder(samples["descriptor"]), targets, adversarial=True, schedule=UNGUIDED)
    assert batch_sizes[-1] < batch_sizes[0] * 2 / 3


def test_decoder_training_fits_the_distances(samples, tmp_path):
    torch.manual_seed(0)
    network, rows = ToothInpaintor(InpaintorConfig(code=8, width=24)), samples["distances_3d"]
    codes = train_decoder(network, samples, RunConfig(tmp_path, 120, 2e-2))
    predicted = network.predict_distances(codes, samples["class"], rows[..., :3]).detach()
    assert np.corrcoef(predicted.ravel().tolist(), rows[..., 3].ravel().tolist())[0, 1] > 0.6


def test_incomplete_model_file_is_refused(tmp_path):
    Weights("toothinpaintor", {"sizes": {}}, {}).save(tmp_path / "model.npz")
    with pytest.raises(InputError, match="incomplete"):
        load_root_model([tmp_path / "model.npz"])
