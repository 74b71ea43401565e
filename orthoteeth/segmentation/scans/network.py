"""Two networks: one detects crowns in any pose, and one labels the teeth of a jaw in the canonical pose.

The attribute names of the modules are the keys of stored models, and must not change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from orthoteeth.anatomy.numbering import ROWS, Jaw
from orthoteeth.segmentation.scans.graph import CURVATURE_FEATURE_COUNT
from orthoteeth.segmentation.scans.inputs import FEATURE_COUNT, GraphTensors, LabellerInput, LinearMap

SLOT_COUNT = 16


@dataclass(frozen=True)
class ScanNetworkConfig:
    """The number of features at each surface point, and of channels at each level of the U-Net."""

    width: int = 32
    channels: Sequence[int] = (16, 40, 80, 112, 128)


class LabellerOutput(NamedTuple):
    """The labeller's prediction, with a row for each point."""

    tooth: Tensor  # logit of tooth against gum
    upper: Tensor  # logit of the upper jaw
    slots: Tensor  # logits of the 16 tooth slots, counted along the arch toward +x
    offset: Tensor  # to the centre of the point's tooth, in mm
    posterior: Tensor  # the jaw's y axis
    occlusal: Tensor  # the jaw's z axis


def get_slot_numbers(jaw: Jaw) -> list[int]:
    """Return the FDI number of each slot. An upper jaw lies upside down, so its slots start on the patient's left."""
    return list(ROWS[jaw][:: -1 if jaw == "upper" else 1])


def _build_dense_block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(inplace=True))


def _build_conv_block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True))


class _SurfaceLayers(nn.Module):
    """Residual convolutions along the surface."""

    def __init__(self, width: int, stencil_count: int, depth: int) -> None:
        super().__init__()
        self.own = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.others = nn.ModuleList(nn.Linear(stencil_count * width, width, bias=False) for _ in range(depth))
        self.mixed = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(depth))

    def forward(self, features: Tensor, stencils: LinearMap) -> Tensor:
        for own, others, mixed in zip(self.own, self.others, self.mixed, strict=True):
            features = features + mixed(torch.relu(own(features) + others(stencils(features).view(len(features), -1))))
        return features


class _UNet(nn.Module):
    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        pairs = list(pairwise(channels))
        self.down = nn.ModuleList(nn.Sequential(_build_conv_block(a, b, 2), _build_conv_block(b, b)) for a, b in pairs)
        self.whole = nn.Linear(channels[-1], channels[-1])
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairs[1:])
        self.up = nn.ModuleList(_build_conv_block(count, count) for count in channels[1:-1])

    def forward(self, image: Tensor) -> Tensor:
        levels = []
        for layer in self.down:
            image = layer(image)
            levels.append(image)
        image = image + self.whole(levels.pop().amax((2, 3)))[:, :, None, None]
        for narrow, layer, skip in reversed(list(zip(self.narrow, self.up, levels, strict=True))):
            image = layer(skip + nn.functional.interpolate(narrow(image), scale_factor=2))
        return nn.functional.interpolate(image, scale_factor=2, mode="bilinear")


class CrownDetector(nn.Module):
    """Predicts for each point the logit that it lies on a crown whose normals point outward."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _build_dense_block(CURVATURE_FEATURE_COUNT, width)
        self.layers = _SurfaceLayers(width, 1, 5)
        self.last = nn.Linear(width, 1)

    def forward(self, graph: GraphTensors) -> Tensor:
        mean_operator = LinearMap(graph.neighbours, graph.weights, len(graph.weights))
        return self.last(self.layers(self.first(graph.curvatures), mean_operator))[:, 0]


class ToothLabeller(nn.Module):
    """Surface convolutions, which resolve the creases, before and after a U-Net on the occlusal view of the arch."""

    def __init__(self, width: int, channels: Sequence[int]) -> None:
        super().__init__()
        self.first = _build_dense_block(FEATURE_COUNT, width)
        self.before = _SurfaceLayers(width, 4, 1)
        self.to_image = nn.Linear(width, channels[0])
        self.arch = _UNet(channels)
        self.from_image = nn.Linear(channels[1], width)
        self.after = _SurfaceLayers(width, 4, 3)
        self.fine = nn.Linear(width, 1 + SLOT_COUNT + 3)
        self.coarse = nn.Linear(channels[1], 1 + SLOT_COUNT + 6)

    def forward(self, batch: LabellerInput) -> LabellerOutput:
        features = self.before(self.first(batch.features), batch.stencils)
        image = batch.rasterise_features(self.to_image(features))
        context = batch.interpolation(self.arch(image).permute(0, 2, 3, 1).flatten(0, 2))
        features = self.after(features + self.from_image(context), batch.stencils)
        tooth, slots, offset = self.fine(features).float().split([1, SLOT_COUNT, 3], 1)
        upper, coarse_slots, posterior, occlusal = self.coarse(context).float().split([1, SLOT_COUNT, 3, 3], 1)
        return LabellerOutput(tooth[:, 0], upper[:, 0], slots + coarse_slots, 2 * offset, posterior, occlusal)


class ScanNetworks(nn.Module):
    """The contents of a scan model."""

    def __init__(self, config: ScanNetworkConfig) -> None:
        super().__init__()
        self.scout = CrownDetector(config.width)
        self.labeller = ToothLabeller(config.width, config.channels)
