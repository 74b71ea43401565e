"""Samples, loss and training of one root predictor."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from orthoteeth.anatomy.numbering import PERMANENT
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array, invert_pose, normalize_vectors, transform_points
from orthoteeth.inpainting.correction import compute_features
from orthoteeth.inpainting.estimation import DentitionEstimate, estimate_shapes
from orthoteeth.inpainting.predictor import DEPTH, NORMAL, TOOTH_FEATURE_COUNT, RootPredictor
from orthoteeth.inpainting.shape_estimate import ShapeEstimate, rank_distances
from orthoteeth.inpainting.shape_space import ShapeSpace
from orthoteeth.networks.tensors import to_tensor
from training.inpainting.augmentation import select_teeth, simulate_inputs
from training.inpainting.registration import RegisteredTooth, Templates
from training.loop import RunConfig, create_adamw, train_network

WIDTH = 48
_BATCH_CASES = 4
_WEIGHT_DECAY = 0.1
_ROOT_DEPTH, _CROWN_WEIGHT = 0.36, 0.1  # above this fraction of the length, the scan replaces the estimate
_HAUSDORFF_WEIGHT, _HAUSDORFF_SOFTNESS_MM = 0.2, 0.25
_DISPLACEMENT_WEIGHT = 0.2  # of the squared displacement, since the distances are linear only near zero
# A patient's teeth share their length error, so there are too few independent samples to learn a correction of it.
_LENGTH_WEIGHT, _APEX_DEPTH = 2.0, 0.88
_FACET_DEPTH_MM = 0.04  # the simulated inputs come from a template's facets, which lie inside the true surface
_SCALE_WEIGHT = 0.05
_VERTEX_REACH_MM = 0.4  # half the spacing of a template's vertices
# Noise on these tooth features keeps the predictor from recognising individual training teeth.
_POSE_AND_SIZE, _FEATURE_NOISE = [*range(11), *range(27, TOOTH_FEATURE_COUNT)], 0.3


@dataclass(frozen=True)
class PredictorSample:
    """One fit of one patient. Each array has a row for each tooth."""

    points: Array
    teeth: Array
    indices: Array
    # (teeth, 2, controls, 4): the gradient by the displacement, and the value, of each control vertex's distance to
    # the true surface, and then of each true control vertex's distance to the estimate.
    distances: Array
    controls: Array  # (teeth, 2, controls): the control vertex whose displacement changes each distance
    weight: float  # of the patient's teeth


def simulate_samples(
    space: ShapeSpace, templates: Templates, teeth: Sequence[RegisteredTooth], seed: Sequence[int]
) -> list[PredictorSample]:
    """Fit one patient's simulated crowns, without outlines and, unless they are refused, with them."""
    rng, samples = np.random.default_rng(seed), []
    if selected := select_teeth(teeth, rng):
        crown_set, outlines, root_counts = simulate_inputs(selected, templates, rng)
        for polygons in ({}, outlines):
            with suppress(InputError):
                samples.append(build_sample(estimate_shapes(space, crown_set, polygons, root_counts), teeth))
    return samples


def build_sample(fit: DentitionEstimate, teeth: Sequence[RegisteredTooth]) -> PredictorSample:
    """Pair the features of a fit with its distances to and from the patient's true `teeth`."""
    shapes, distances, controls = {tooth.fdi: tooth.shapes for tooth in teeth}, [], []
    for fdi, estimate in fit.estimates.items():
        true_points = transform_points(invert_pose(estimate.pose), shapes[fdi][estimate.model.root_count])
        truth = replace(estimate, displacement=true_points - estimate.vertices)
        control_points = estimate.model.control_points
        to_truth = _measure_distances(estimate.vertices[control_points.indices], truth)[1]
        nearest, to_estimate = _measure_distances(truth.vertices[control_points.indices], estimate)
        distances.append([to_truth, to_estimate * [-1, -1, -1, 1]])
        controls.append([np.arange(len(nearest)), control_points.pooling[nearest].argmax(1)])
    points, tooth_features = compute_features(fit)
    indices = np.array([PERMANENT.index(fdi) for fdi in fit.estimates])
    arrays = points.astype(np.float16), tooth_features, indices, np.array(distances, np.float16), np.array(controls)
    return PredictorSample(*arrays, teeth[0].weight)


def _measure_distances(points: Array, surface: ShapeEstimate) -> tuple[Array, Array]:
    """Return each point's nearest vertex, and rows of the direction from the surface and the distance.

    The surface is approximated by a tangent disc at each vertex.
    """
    nearest = rank_distances(points, surface.vertices).argmin(1)
    offsets, normals = points - surface.vertices[nearest], surface.normals[nearest]
    tangents = offsets - (offsets * normals).sum(1, keepdims=True) * normals
    offsets -= tangents / np.maximum(np.linalg.norm(tangents, axis=1, keepdims=True) / _VERTEX_REACH_MM, 1)
    return nearest, np.column_stack([normalize_vectors(offsets), np.linalg.norm(offsets, axis=1)])


def compute_losses(
    predictor: RootPredictor, samples: Sequence[PredictorSample], device: torch.device
) -> dict[str, Tensor]:
    """Return the roots' symmetric surface distance in mm, and the other terms of the loss.

    Minimising distances between surfaces, and not between corresponding vertices, gives the posterior's median surface.
    """
    points, teeth, indices, distances, controls = (
        to_tensor(np.concatenate([getattr(sample, name) for sample in samples]), device)
        for name in ("points", "teeth", "indices", "distances", "controls")
    )
    patients = to_tensor(np.repeat(np.arange(len(samples)), [len(sample.indices) for sample in samples]), device)
    if predictor.training:
        teeth[:, _POSE_AND_SIZE] += _FEATURE_NOISE * torch.randn_like(teeth[:, _POSE_AND_SIZE])
    displacements, log_scales = predictor(points, teeth, indices, patients)
    moved = displacements + _FACET_DEPTH_MM * points[..., NORMAL]
    moved = moved.gather(1, controls.flatten(1)[..., None].expand(-1, -1, 3)).unflatten(1, (2, -1))
    errors = ((distances[..., 3] + (distances[..., :3] * moved).sum(-1)).square() + 0.03**2).sqrt()
    in_root = (points[:, None, :, DEPTH] > _ROOT_DEPTH).float()
    at_apex = (points[..., DEPTH] > _APEX_DEPTH).float()
    maxima = (errors * in_root / _HAUSDORFF_SOFTNESS_MM).flatten(1).logsumexp(1) * _HAUSDORFF_SOFTNESS_MM
    return {
        "error mm": ((errors * (in_root + _CROWN_WEIGHT)).sum(2) / in_root.sum(2)).mean(),
        "hausdorff": _HAUSDORFF_WEIGHT * maxima.mean(),
        "displacement": _DISPLACEMENT_WEIGHT * displacements.square().mean(),
        "length": _LENGTH_WEIGHT * ((displacements[..., 2] * at_apex).sum(1) / at_apex.sum(1)).square().mean(),
        "scale": _SCALE_WEIGHT * (errors.detach().mean(1) / log_scales.exp() + log_scales).mean(),  # Laplace
    }


def train_predictor(
    predictor: RootPredictor, samples: Sequence[PredictorSample], held_out: Sequence[PredictorSample], run: RunConfig
) -> None:
    """Train one member of the ensemble, and leave it on the CPU."""
    weights = np.sqrt([sample.weight for sample in samples])

    def compute_batch_losses(network: RootPredictor, rng: np.random.Generator) -> Mapping[str, Tensor]:
        batch = [samples[index] for index in rng.choice(len(samples), _BATCH_CASES, p=weights / weights.sum())]
        return compute_losses(network, batch, run.device)

    def validate_predictor(network: RootPredictor) -> dict[str, float]:
        errors = [float(compute_losses(network, [sample], run.device)["error mm"]) for sample in held_out]
        return {"error mm": float(np.mean(errors))} if errors else {}

    optimiser = create_adamw(predictor.to(run.device).parameters(), run.learning_rate, _WEIGHT_DECAY)
    train_network(predictor, compute_batch_losses, run, validate=validate_predictor, optimisers=[optimiser])
    predictor.cpu()
