"""ToothInpaintor's networks: the auto-decoder of 3D and 2D signed distances, and the discriminator of its codes.

Points are in mm in a shape model's frame, in batches of shape (teeth, points, ...). `classes` holds each tooth's index
into `SHAPE_CLASSES`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.shape_space import SHAPE_CLASSES, ToothShapeModel
from orthoteeth.inpainting.surfaces import compute_signed_distances
from orthoteeth.memoization import memoize_by_identity

_CENTRE_OFFSET_MM, _RADIUS_MM = 7.0, 8.0  # points are centred this far below the origin, and divided by the radius
_WARP_TERMS, _WARP_SCALE = 10, 0.2
_PROBES = np.stack(np.meshgrid(*[np.linspace(-5.5, 5.5, 6)] * 2, np.linspace(-23, 5, 14)), -1).reshape(-1, 3)


@dataclass(frozen=True)
class InpaintorConfig:
    """The code size, the layer width, the number of linear layers in each part, and the meshing resolution."""

    code: int = 64
    width: int = 96
    backbone: int = 3
    branch_3d: int = 2
    branch_2d: int = 2
    discriminator: int = 3
    voxel_mm: float = 0.5


def _probe_distances(mesh: Mesh) -> Array:
    return compute_signed_distances(_PROBES, mesh.points, mesh.vertex_normals)


@memoize_by_identity
def _probe_mean_distances(models: Sequence[ToothShapeModel]) -> Array:
    return _probe_distances(models[0].mesh)


def compute_descriptor(model: ToothShapeModel, shape: Mesh) -> Array:
    """Return the encoder's input: the signed distance of `shape` minus that of the mean shape, on a coarse grid."""
    actual, mean = _probe_distances(shape), _probe_mean_distances([model])
    return (actual - mean) * np.exp(-np.abs(mean) / 6)


def build_mlp(*widths: int) -> nn.Sequential:
    """Return linear layers between consecutive `widths`, with SiLU activations in between."""
    return nn.Sequential(*[layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.SiLU())][:-1])


class ToothInpaintor(nn.Module):
    """The auto-decoder, its discriminator, and a linear encoder that initialises the codes."""

    def __init__(self, config: InpaintorConfig) -> None:
        super().__init__()
        self.config = config
        width, code = config.width, config.code
        self.encoder = nn.Linear(len(_PROBES), code, bias=False)
        self.form_codes = nn.Parameter(torch.randn(len(SHAPE_CLASSES), code) * 0.3)
        # The code enters once for each tooth, as a polynomial warp of the points and a bias for each layer.
        self._sizes = [3 * _WARP_TERMS, *[width] * config.backbone]
        self.conditioner = build_mlp(2 * code, 2 * width, sum(self._sizes))
        self.centre_offset: Tensor
        self.register_buffer("centre_offset", torch.tensor([0, 0, _CENTRE_OFFSET_MM]), persistent=False)
        frequencies = torch.randn(1, 3, width) * torch.linspace(0.5, 4, width)
        self.waves = nn.Parameter(frequencies.repeat(len(SHAPE_CLASSES), 1, 1))
        self.view = nn.Linear(2, width)
        self.backbone = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(config.backbone - 1))
        self.branch_3d = build_mlp(*[width] * config.branch_3d, 1)
        self.branch_2d = build_mlp(*[width] * config.branch_2d, 1)
        self.discriminator = build_mlp(2 * code, *[width] * (config.discriminator - 1), 1)

    def predict_distances(self, codes: Tensor, classes: Tensor, points: Tensor) -> Tensor:
        """Return signed distances to the teeth in mm. Beyond about 1.5 mm only their sign is accurate."""
        return self._run_decoder(codes, classes, points, None)[0]

    def predict_outline_distances(self, codes: Tensor, classes: Tensor, points: Tensor, views: Tensor) -> Tensor:
        """Return signed distances to the silhouettes, for `points` (x, z) at y = 0 and `views` (dx/dy, dz/dy)."""
        return self._run_decoder(codes, classes, points, views)[0]

    def linearise_distances(
        self, codes: Tensor, classes: Tensor, points: Tensor, views: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the distances (teeth, points) and their Jacobian (teeth, points, code size) with respect to `codes`.

        With `views`, the distances are those of `predict_outline_distances`. One backward pass gives all rows, because
        each distance depends only on its own point's activations.
        """
        distances, terms, activations = self._run_decoder(codes.detach().requires_grad_(), classes, points, views)
        point_gradients, *bias_gradients = torch.autograd.grad(distances.sum(), activations)
        warp_gradients = (_WARP_SCALE * terms[..., None] * point_gradients[..., None, :]).flatten(2)
        first, _, second = cast(list[nn.Linear], self.conditioner)
        hidden = first(torch.cat([codes, self.form_codes[classes]], -1))
        slopes = hidden.sigmoid() * (1 + hidden - silu(hidden))
        blocks = (slopes[:, None] * first.weight[:, : self.config.code].T @ second.weight.T).split(self._sizes, -1)
        jacobian = warp_gradients @ blocks[0].mT
        for gradients, block in zip(bias_gradients, blocks[1:], strict=True):
            jacobian.baddbmm_(gradients, block.mT)
        return distances.detach(), jacobian

    def discriminate_codes(self, codes: Tensor, classes: Tensor) -> Tensor:
        """Return the logit that each code was fitted to a whole tooth and not to a crown alone."""
        return self.discriminator(torch.cat([codes, self.form_codes[classes]], -1))[..., 0]

    def _run_decoder(
        self, codes: Tensor, classes: Tensor, points: Tensor, views: Tensor | None
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return the distances, the warp's polynomial terms, and the activations to which the conditioner adds."""
        condition = self.conditioner(torch.cat([codes, self.form_codes[classes]], -1))
        warp, *biases = condition.split(self._sizes, -1)
        if views is not None:
            points = torch.stack([points[..., 0], torch.zeros_like(points[..., 0]), points[..., 1]], -1)
            biases[1] = biases[1] + self.view(views)
        points = (points + self.centre_offset) / _RADIUS_MM
        z = points[..., 2:]
        terms = torch.cat([torch.ones_like(z), points, points * z, points * (z * z / 2)], -1)
        activations = [torch.baddbmm(points, terms, _WARP_SCALE * warp.unflatten(1, (_WARP_TERMS, 3)))]
        activations.append(torch.baddbmm(biases[0][:, None], activations[0], self.waves[classes]))
        hidden = torch.sin(activations[1])
        for layer, bias in zip(self.backbone, biases[1:], strict=True):
            activations.append(layer(hidden).add_(bias[:, None]))
            hidden = silu(activations[-1])
        return (self.branch_3d if views is None else self.branch_2d)(hidden)[..., 0], terms, activations
