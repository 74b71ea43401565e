"""The losses of the crown detector and the labeller, computed on the training device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from orthoteeth.geometry.rigid import Array, to_rotation_matrix
from orthoteeth.networks.tensors import to_tensor
from orthoteeth.segmentation.scans.inputs import GraphTensors, LabellerInput
from orthoteeth.segmentation.scans.network import SLOT_COUNT, ScanNetworks
from training.scans.samples import ScanSample

_BOUNDARY_MM = 1.5
_DISTANT_GUM_WEIGHT = 6.0
_RANDOM_HEADING_PROBABILITY = 0.2  # Such samples teach the jaw's axes, but not the tooth numbers.


@dataclass(frozen=True)
class DeviceSample:
    """A `ScanSample` on a device, with the centroid of its teeth at the origin.

    Attributes:
        fine_targets: (fine points, 6) the tooth fraction, its loss weight, the slot, and the offset to the centre.
    """

    coarse_graph: GraphTensors
    coarse_targets: Tensor
    fine_graph: GraphTensors
    fine_targets: Tensor
    is_upper: bool
    is_partial: bool

    @classmethod
    def from_sample(cls, sample: ScanSample, device: torch.device) -> "DeviceSample":
        """Copy a sample to `device`."""
        points, is_tooth = sample.fine_graph.cloud.points, sample.fine_targets > 0.5
        # Gum away from the teeth gets more weight, because an error there makes a false tooth.
        distances = KDTree(points[is_tooth]).query(points, distance_upper_bound=_BOUNDARY_MM)[0]
        weights = np.where(np.isfinite(distances), 1, _DISTANT_GUM_WEIGHT)
        targets = np.c_[sample.fine_targets, weights, sample.slots, sample.centres[sample.slots] - points]
        fine_graph = GraphTensors.from_graph(sample.fine_graph, device)
        return cls(
            GraphTensors.from_graph(sample.coarse_graph, device),
            to_tensor(sample.coarse_targets, device),
            fine_graph._replace(points=to_tensor(points - points[is_tooth].mean(0), device)),
            to_tensor(targets, device),
            sample.is_upper,
            bool(np.ptp(sample.slots[is_tooth]) < 10),
        )


def compute_losses(networks: ScanNetworks, samples: Sequence[DeviceSample], rng: Generator) -> dict[str, Tensor]:
    """Return the weighted loss terms for a batch, in random poses. The detector sees half of the batch."""
    half = samples[::2]
    logits = networks.scout(GraphTensors.concatenate([sample.coarse_graph for sample in half]))
    targets = torch.cat([sample.coarse_targets for sample in half])
    detector_loss = functional.binary_cross_entropy_with_logits(logits, targets)
    return _compute_labeller_losses(networks, samples, rng) | {"detector": detector_loss}


def _compute_labeller_losses(
    networks: ScanNetworks, samples: Sequence[DeviceSample], rng: Generator
) -> dict[str, Tensor]:
    device = samples[0].fine_targets.device
    counts = [len(sample.fine_targets) for sample in samples]
    poses = to_tensor(np.array([_draw_pose(sample, rng) for sample in samples]), device)
    poses = poses.repeat_interleave(to_tensor(np.array(counts), device), 0)
    axes, translation, is_upper, is_mirrored, is_aligned = poses.split([9, 3, 1, 1, 1], 1)
    tooth, tooth_weights, slots, offset = torch.cat([sample.fine_targets for sample in samples]).split([1, 1, 1, 3], 1)

    def rotate_vectors(vectors: Tensor) -> Tensor:
        return (vectors[:, :, None] * axes.view(-1, 3, 3)).sum(1)

    points = rotate_vectors(torch.cat([sample.fine_graph.points for sample in samples])) + translation
    normals = rotate_vectors(torch.cat([sample.fine_graph.normals for sample in samples]))
    graphs = [
        sample.fine_graph._replace(points=own_points, normals=own_normals)
        for sample, own_points, own_normals in zip(samples, points.split(counts), normals.split(counts), strict=True)
    ]
    output = networks.labeller(LabellerInput.from_graphs(graphs))
    weights = (tooth > 0.3) / (tooth > 0.3).sum()

    def average_on_teeth(losses: Tensor) -> Tensor:
        return (losses.view(len(weights), -1).mean(1, keepdim=True) * weights).sum()

    slots = torch.where(is_mirrored > 0, SLOT_COUNT - 1 - slots, slots)[:, 0].long()
    number_losses = functional.cross_entropy(output.slots, slots, reduction="none", label_smoothing=0.01)
    centre_losses = functional.smooth_l1_loss(output.offset, rotate_vectors(offset), reduction="none", beta=0.5)
    jaw_losses = functional.binary_cross_entropy_with_logits(output.upper, is_upper[:, 0], reduction="none")
    predicted_axes = torch.cat([output.posterior, output.occlusal], 1)
    return {
        "teeth": 3 * functional.binary_cross_entropy_with_logits(output.tooth, tooth[:, 0], tooth_weights[:, 0]),
        "numbers": average_on_teeth(number_losses * is_aligned[:, 0]),
        "centres": 0.6 * average_on_teeth(centre_losses),
        "jaw": 0.2 * average_on_teeth(jaw_losses),
        "pose": average_on_teeth(functional.smooth_l1_loss(predicted_axes, axes[:, 3:], reduction="none", beta=0.2)),
    }


def _draw_pose(sample: DeviceSample, rng: Generator) -> Array:
    """Return 15 values: the jaw's three axes, its translation, and whether it is upper, mirrored and aligned."""
    is_aligned, is_mirrored = rng.random() > _RANDOM_HEADING_PROBABILITY, rng.random() < 0.5
    heading = rng.normal(0, 0.6 if sample.is_partial else 0.2) if is_aligned else rng.uniform(-np.pi, np.pi)
    tilt = to_rotation_matrix([*rng.normal(0, 0.1 if is_aligned else 0.22, 2), 0])
    rotation = tilt @ to_rotation_matrix([0, 0, heading]) * [-1 if is_mirrored else 1, 1, 1]
    return np.r_[rotation.T.ravel(), rng.normal(0, [2, 2, 0.7]), sample.is_upper, is_mirrored, is_aligned]
