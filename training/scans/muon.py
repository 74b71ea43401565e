"""Muon (Jordan et al., 2024): momentum that is orthogonalised for each weight matrix.

`torch.optim.Muon` takes no convolution weights. It and `pytorch_optimizer.Muon` compute in bfloat16, and on a CPU
without that instruction set, torch's step takes 0.5 s on these networks against 0.04 s in float32.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.93
_WEIGHT_DECAY = 0.03


class Muon(torch.optim.Optimizer):
    """Optimises parameters with two or more dimensions. Those of equal shape are processed as one batch."""

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = group["params"]
            gradients = torch.stack([parameter.grad for parameter in parameters]).flatten(2)
            momentum = self.state[parameters[0]].setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonalise_matrices(gradients.lerp(momentum, _MOMENTUM))
            for parameter, update in zip(parameters, updates, strict=True):
                parameter.mul_(1 - group["lr"] * _WEIGHT_DECAY).sub_(update.view_as(parameter), alpha=group["lr"])


def _orthogonalise_matrices(matrices: Tensor) -> Tensor:
    """Apply four Newton-Schulz iterations to (batch, rows, columns) matrices."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise_matrices(matrices.mT).mT.contiguous()
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-9)
    for _ in range(4):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices
