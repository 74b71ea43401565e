"""The panoramic network's loss terms."""

from collections.abc import Mapping

from torch import Tensor
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as binary_cross_entropy

from orthoteeth.segmentation.panoramics.network import PanoramicNetwork
from training.panoramics.targets import PADDING_CLASS, UNNUMBERED_CLASS


def compute_losses(network: PanoramicNetwork, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the weighted terms, to be summed, for a batch from `build_batch`."""
    maps = network(batch["images"])
    is_tooth = batch["classes"] > PADDING_CLASS
    is_numbered = is_tooth & (batch["classes"] < UNNUMBERED_CLASS)
    focal_weights = (maps.centres.float().sigmoid() - batch["centres"]).square() + 0.02
    centre_errors = binary_cross_entropy(maps.centres.float(), batch["centres"], reduction="none")
    types = batch["classes"] * is_numbered
    type_errors = functional.cross_entropy(maps.types.float(), types, reduction="none", label_smoothing=0.02)
    side_errors = binary_cross_entropy(maps.left[:, 0].float(), batch["left"], reduction="none")
    losses = {
        "centres": 80 * (focal_weights * centre_errors).mean(),
        "inside": binary_cross_entropy(maps.inside.float(), batch["inside"]),
        "offsets": _average_errors((maps.offsets - batch["offsets"]).abs().sum(1), is_tooth, 500),
        "types": 0.8 * _average_errors(type_errors, is_numbered, 500),
        "sides": 0.5 * _average_errors(side_errors, is_numbered, 500),
    }
    if network.config.prosthesis_head:
        losses["prostheses"] = _compute_prosthesis_loss(maps.prostheses.float(), batch)

    masks, weights = functional.avg_pool2d(batch["masks"][:, None], 2)[:, 0], batch["mask_weights"]
    logits = network.predict_masks(maps, batch["windows"]).float()
    losses["masks"] = 0.5 * _average_errors(_compute_mask_errors(logits, masks), weights, 1)
    if network.detail:
        masks, logits = batch["masks"], network.detail(batch["detail_images"], maps, batch["windows"], logits).float()
        losses["detail masks"] = 1.5 * _average_errors(_compute_mask_errors(logits, masks), weights, 1)
    # A root tip has few pixels but sets the root's length, so the rows that a mask spans have their own term.
    extent_errors = binary_cross_entropy(logits.amax(2), (2 * masks.sum(2)).clamp(max=1), reduction="none").mean(1)
    losses["extents"] = 4 * _average_errors(extent_errors, weights, 1)
    return losses


def _average_errors(errors: Tensor, weights: Tensor, prior_weight: float) -> Tensor:
    """Return the weighted mean. `prior_weight` keeps it small where the batch has few teeth."""
    return (errors * weights).sum() / (weights.sum() + prior_weight)


def _compute_mask_errors(logits: Tensor, masks: Tensor) -> Tensor:
    probabilities = logits.sigmoid()
    dice = 2 * (probabilities * masks).sum((1, 2)) / (probabilities.square() + masks.square() + 1e-4).sum((1, 2))
    return 6 * binary_cross_entropy(logits, masks, reduction="none").mean((1, 2)) + 3 * (1 - dice)


def _compute_prosthesis_loss(logits: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
    """Where a data set does not outline prostheses, only cells in teeth or in simulated implants have a known class."""
    expected = batch["prostheses"]
    is_known = (batch["has_prosthesis_labels"].view(-1, 1, 1, 1) + expected).clamp(max=1)
    is_known[:, :1] = is_known[:, :1].maximum(batch["inside"])
    errors = binary_cross_entropy(logits, expected, reduction="none")
    return 8 * (errors * is_known * (1 + 2 * expected)).mean()
