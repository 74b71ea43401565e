"""TANet's parts, losses and training."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.numbering import select_row
from orthoteeth.arrangement.arch import Arch
from orthoteeth.arrangement.encoding import build_adjacency, encode_batch
from orthoteeth.arrangement.norms import load_norms
from orthoteeth.arrangement.prediction import build_batch, load_tanet, predict_poses
from orthoteeth.arrangement.tanet import SIZES, TANet, TANetConfig, TANetInputs, assemble_points, compute_rotations
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import (
    fit_rigid,
    normalize_vectors,
    rotate_about_pivot,
    to_rotation_matrix,
    transform_points,
)
from orthoteeth.networks.tensors import to_array, to_tensor
from orthoteeth.networks.weights import Weights
from training.arrangement import losses
from training.arrangement.fitting import ABLATIONS, fit_tanet
from training.arrangement.scores import compute_area_under_curve
from training.arrangement.targets import iter_examples
from training.loop import RunConfig


@pytest.fixture(scope="module")
def crowns(patient):
    return fit_crowns(patient)


@pytest.fixture(scope="module")
def lower(crowns):
    return {fdi: crowns[fdi] for fdi in select_row(crowns, "lower")}, Arch.from_crowns(crowns, "lower").start


@pytest.fixture(scope="module")
def pool(crowns):
    return list(iter_examples({"synthetic": crowns}, load_norms(), TANetConfig().points, variants=0))


def test_the_assembler_is_the_exponential_map():
    vectors = np.vstack([np.zeros(3), np.random.default_rng(0).normal(size=(5, 3))])
    assert to_array(compute_rotations(to_tensor(vectors))) == pytest.approx(to_rotation_matrix(vectors), abs=1e-5)


def test_the_graph_links_teeth_across_a_gap():
    assert np.argwhere(np.triu(build_adjacency(np.array([1, 1, 0, 1], bool)))).tolist() == [[0, 1], [1, 3]]


def test_a_new_network_of_the_papers_size_moves_nothing(lower):
    batch = build_batch(*lower, SIZES["paper"].points)
    inputs = TANetInputs.from_encoded(encode_batch(batch))
    movements = TANet(SIZES["paper"])(inputs, torch.randn(1, 1, 32))
    points = to_array(assemble_points(inputs, movements, inputs.points))[0]
    assert points[batch.present] == pytest.approx(transform_points(batch.poses, batch.shapes)[batch.present], abs=1e-3)


def test_losses_ignore_the_pose_of_the_whole_and_see_one_moved_tooth(lower):
    batch = build_batch(*lower, 24)
    inputs, points = TANetInputs.from_encoded(encode_batch(batch)), transform_points(batch.poses, batch.shapes)[None]
    target = losses.align_target(
        to_tensor(transform_points(rotate_about_pivot(np.ones(3), [0.3, 0.2, -1], 5.0), points)),
        to_tensor(points),
        inputs,
    )
    moved = points.copy()
    moved[:, :, :, 5] += 1
    for loss in (losses.compute_reconstruction_loss, losses.compute_spatial_relation_loss, losses.compute_chamfer_loss):
        assert loss(to_tensor(points), target, inputs).item() < 0.01
        assert loss(to_tensor(moved), target, inputs).item() > 0.1


def test_conditional_weighting_takes_the_least_weighted_draw():
    conditions = torch.tensor([[[1.0]], [[3.0]]])
    assert losses.apply_conditional_weighting(torch.tensor([[1.0], [2.0]]), conditions).item() == pytest.approx(
        2 / np.e**2
    )


def test_the_bundled_network_undoes_most_of_a_scramble(lower, pool):
    rng, example = np.random.default_rng(0), next(e for e in pool if e.jaws.tolist() == [1])
    target = example.finish
    noise = rotate_about_pivot(
        target[:, :3, 3], normalize_vectors(rng.normal(size=(14, 3))) * 0.3, rng.normal(size=(14, 3))
    )
    shapes = example.shapes

    def compute_error(poses):
        actual, expected = (transform_points(each, shapes).reshape(-1, 3) for each in (poses, target))
        return np.linalg.norm(transform_points(fit_rigid(actual, expected), actual) - expected, axis=1).mean()

    assert compute_error(predict_poses(load_tanet(), lower[0], noise @ target)[0]) < 0.5 * compute_error(noise @ target)


@pytest.mark.parametrize("row_name", ABLATIONS)
def test_each_ablation_trains_into_a_model_that_loads(row_name, lower, pool, tmp_path):
    sizes = replace(TANetConfig(), tooth_features=16, regressor_width=16, rounds=1)
    fit_tanet(pool, sizes, RunConfig(tmp_path, 4, 1e-4), ABLATIONS[row_name]).save(tmp_path / "own.npz")
    network = load_tanet([tmp_path / "own.npz"])
    assert network.config.local == ABLATIONS[row_name].local
    assert 0 < np.abs(predict_poses(network, *lower)[0] - lower[1]).max() < 1


def test_a_model_without_its_weights_is_refused(tmp_path):
    Weights("tanet", {}, {}).save(tmp_path / "empty.npz")
    with pytest.raises(InputError, match="do not match"):
        load_tanet([tmp_path / "empty.npz"])


def test_area_under_the_curve():
    assert compute_area_under_curve(np.array([0.0, 2.5, 9.0]), 5) == pytest.approx(50)
