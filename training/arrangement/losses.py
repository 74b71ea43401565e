"""TANet's losses. Points are (draws, batch, jaws, 16, points, 3), and each loss is (draws, batch)."""

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from orthoteeth.arrangement.tanet import TANetInputs

_BETA_MM = 0.3
_MAX_OFFSET_MM = 5.0


def align_target(target: Tensor, points: Tensor, inputs: TANetInputs) -> Tensor:
    """Register `target` to `points` by orthogonal Procrustes analysis."""
    fraction = inputs.present[..., None, None].expand(*points.shape[:-1], 1).flatten(2, 4)
    fraction = fraction / fraction.sum(2, keepdim=True)
    source, goal = target.flatten(2, 4), points.detach().flatten(2, 4)
    source, centre = source - (fraction * source).sum(2, keepdim=True), (fraction * goal).sum(2, keepdim=True)
    u, _, vt = torch.linalg.svd((fraction * source).mT @ (goal - centre))
    u[..., 2] *= torch.linalg.det(u @ vt)[..., None]
    return (source @ u @ vt + centre).view_as(target)


def compute_reconstruction_loss(points: Tensor, target: Tensor, inputs: TANetInputs) -> Tensor:
    return _compute_masked_mean(_compute_errors(points, target), inputs.present)


def compute_chamfer_loss(points: Tensor, target: Tensor, inputs: TANetInputs) -> Tensor:
    separation = torch.cdist(points, target)
    return _compute_masked_mean(separation.min(-1).values + separation.min(-2).values, inputs.present)


def compute_spatial_relation_loss(points: Tensor, target: Tensor, inputs: TANetInputs) -> Tensor:
    """Compare the vectors from each point to the nearest one on the adjacent tooth and on the opposing jaw.

    Nearest points are found in the target, because they are discontinuous in a prediction with sparse points.
    """
    loss = torch.zeros(points.shape[:2], device=points.device)
    for links in (inputs.neighbours.triu(), inputs.neighbours.tril()):
        others = [(links @ part.flatten(-2)).view_as(part) for part in (points, target)]
        nearest = torch.cdist(target[:1], others[1][:1]).argmin(-1)
        loss = (
            loss
            + _compute_masked_mean(
                _compute_relation_errors(points, target, others[0], others[1], nearest), links.sum(-1)
            )
            / 2
        )
    if points.shape[2] == 2:
        flat = [part.flatten(3, 4) for part in (points, target)]
        absent = 1e3 * (1 - inputs.present.flip(1)).repeat_interleave(points.shape[4], -1)
        nearest = (torch.cdist(flat[1][:1], flat[1][:1].flip(2)) + absent[:, :, None]).argmin(-1)
        errors = _compute_relation_errors(flat[0], flat[1], flat[0].flip(2), flat[1].flip(2), nearest)
        loss = loss + _compute_masked_mean(errors.view(points.shape[:-1]), inputs.present) / 2
    return loss


def apply_conditional_weighting(losses: Tensor, conditions: Tensor) -> Tensor:
    """Return the minimum weighted loss over the draws, scaled so that a typical condition has weight one."""
    return (losses * torch.exp(conditions.shape[-1] ** 0.5 - conditions.norm(dim=-1))).min(0).values


def _compute_relation_errors(
    points: Tensor, target: Tensor, others: Tensor, other_targets: Tensor, nearest: Tensor
) -> Tensor:
    index = nearest[..., None].expand_as(points)
    pairs = ((points, others), (target, other_targets))
    return _compute_errors(
        *(
            (tooth_points - other.gather(-2, index)).clamp(-_MAX_OFFSET_MM, _MAX_OFFSET_MM)
            for tooth_points, other in pairs
        )
    )


def _compute_errors(values: Tensor, expected: Tensor) -> Tensor:
    return smooth_l1_loss(values, expected, reduction="none", beta=_BETA_MM).sum(-1)


def _compute_masked_mean(errors: Tensor, counted: Tensor) -> Tensor:
    return (errors.mean(-1) * counted).sum((2, 3)) / counted.sum((1, 2))
