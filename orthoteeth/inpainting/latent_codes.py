"""Test-time optimisation of ToothInpaintor's latent codes, with the network's parameters fixed."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from orthoteeth.inpainting.network import ToothInpaintor

CODE_PENALTY = 1e-4
_ADVERSARIAL_WEIGHT = 0.002
_STOP_LOSS = 0.35  # discriminator loss below which a code counts as a whole tooth's
_CHARBONNIER_MM = 0.05  # the loss is smooth within this distance of zero, which makes the codes continuous in the input


@dataclass(frozen=True)
class Schedule:
    """The number of steps, and the weight of each step's squared length. The discriminator stops after the minimum."""

    min_steps: int
    max_steps: int
    damping: float


# A code that is not fitted to a root needs short steps, because only its start and the discriminator restrain the root.
GUIDED, UNGUIDED = Schedule(1, 2, 0.01), Schedule(3, 6, 0.2)


@dataclass(frozen=True)
class CodeTargets:
    """Weighted points on the zero level sets of a batch of teeth, in mm in each tooth's frame."""

    classes: Tensor  # (teeth,) indices into SHAPE_CLASSES
    surface: Tensor  # (teeth, points, 4): x, y, z, weight
    outline: Tensor | None = None  # (teeth, points, 3): x, z, weight
    views: Tensor | None = None  # (teeth, 2): see `ToothInpaintor.predict_outline_distances`


def optimise_codes(
    network: ToothInpaintor, start: Tensor, targets: CodeTargets, *, adversarial: bool, schedule: Schedule
) -> Tensor:
    """Fit the codes of all teeth at once by damped Gauss-Newton steps on a reweighted Charbonnier loss.

    Args:
        network: The decoder and discriminator.
        start: (teeth, code size) initial codes.
        targets: The points to fit.
        adversarial: Whether to add the discriminator's loss, and to stop each tooth once that is low.
        schedule: `GUIDED` if `targets` include the root, and otherwise `UNGUIDED`.
    """
    codes, active = start.clone(), torch.arange(len(start), device=start.device)
    for step in range(1, schedule.max_steps + 1):
        codes[active] -= _compute_step(network, codes[active], targets, active, adversarial, schedule.damping)
        if adversarial and schedule.min_steps <= step < schedule.max_steps:
            active = active[softplus(-network.discriminate_codes(codes, targets.classes))[active] > _STOP_LOSS]
        if not len(active):
            break
    return codes


def _compute_step(
    network: ToothInpaintor, codes: Tensor, targets: CodeTargets, rows: Tensor, adversarial: bool, damping: float
) -> Tensor:
    """Return the step to subtract from `codes`, which belong to the teeth at the indices `rows` of `targets`."""
    classes = targets.classes[rows]
    branches: list[tuple[Tensor, Tensor | None]] = [(targets.surface[rows], None)]
    if targets.outline is not None and targets.views is not None:
        branches.append((targets.outline[rows], targets.views[rows]))
    matrix = (damping + 2 * CODE_PENALTY) * torch.eye(codes.shape[1], device=codes.device)
    gradient = 2 * CODE_PENALTY * codes[..., None]
    for points, views in branches:
        distances, jacobian = network.linearise_distances(codes, classes, points[..., :-1], views)
        weighted = jacobian.mT * (points[..., -1] * (distances.square() + _CHARBONNIER_MM**2).rsqrt())[:, None]
        matrix, gradient = matrix + weighted @ jacobian, gradient + weighted @ distances[..., None]
    if adversarial:
        logits = network.discriminate_codes(variables := codes.detach().requires_grad_(), classes)
        slopes = torch.autograd.grad(logits.sum(), variables)[0][..., None]
        weighted = _ADVERSARIAL_WEIGHT * (-logits.detach()).sigmoid()[:, None, None] * slopes
        matrix, gradient = matrix + weighted @ slopes.mT, gradient - weighted
    return torch.cholesky_solve(gradient, torch.linalg.cholesky(matrix))[..., 0]
