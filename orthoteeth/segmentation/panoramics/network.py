"""The panoramic network: it detects tooth centres, classifies each cell, and predicts one mask for each centre.

Feature maps have cells of `CELL` network pixels. Each mask has its own window, so masks may overlap. A detail branch
reads the image at `DETAIL_ZOOM` times the resolution and refines the masks, above all at the root tips.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

CELL = (4, 2)  # rows and columns: teeth are tall and narrow
WINDOW = (24, 40)  # cells around a centre
OFFSET_UNIT = 8.0  # cells
DETAIL_ZOOM = 2
_CORRECTION_GAIN = 3.0  # of the detail branch's logits, which lets it learn quickly
PROSTHESES = ("implant", "bridge")


@dataclass(frozen=True)
class PanoramicConfig:
    """The optional parts of the network. Models of release 0.2.0 have neither, and of 0.3.0 no detail branch."""

    detail_branch: bool = False
    prosthesis_head: bool = False


class FeatureMaps(NamedTuple):
    """The network's outputs, each (images, channels, rows, columns)."""

    centres: Tensor  # logit of a tooth's centre
    inside: Tensor  # logit of lying in any tooth
    offsets: Tensor  # rows and columns to the centre of this cell's tooth, in units of OFFSET_UNIT
    types: Tensor  # logits of the 16 tooth types
    left: Tensor  # logit of the patient's left side
    prostheses: Tensor  # logits of PROSTHESES; no channels without the prosthesis head
    features: Tensor
    context: Tensor  # decoder features for the detail branch, in square cells of 4 pixels


def _build_conv_block(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: tuple[int, int] = (1, 1)
) -> nn.Sequential:
    padding = (size // 2 * dilation[0], size // 2 * dilation[1])
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _upsample_maps(maps: Tensor, factor: float = 2.0) -> Tensor:
    return functional.interpolate(maps, scale_factor=factor, mode="bilinear")


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, maps: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_())) + self.downsample(maps)).relu_()


class ShallowEncoder(nn.Module):
    """The stem and first stage of ResNet-18 for grey images, named as in its published weights."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_ResidualBlock(64, 64), _ResidualBlock(64, 64))

    def encode_fine(self, images: Tensor) -> Tensor:
        stem = self.bn1(self.conv1(images.contiguous(memory_format=torch.channels_last)))
        return self.layer1(functional.max_pool2d(stem, 3, 2, 1).relu_())


class ResNetEncoder(ShallowEncoder):
    """The first three stages of ResNet-18."""

    def __init__(self) -> None:
        super().__init__()
        self.layer2 = nn.Sequential(_ResidualBlock(64, 128), _ResidualBlock(128, 128))
        self.layer3 = nn.Sequential(_ResidualBlock(128, 256), _ResidualBlock(256, 256))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.encode_fine(images)
        middle = self.layer2(fine)
        return fine, middle, self.layer3(middle)


class MaskHead(nn.Module):
    """A small U-Net on windows of features. Each output cell holds `subpixels` (rows, columns) mask logits."""

    def __init__(self, inputs: int, widths: tuple[int, int, int], subpixels: tuple[int, int]) -> None:
        super().__init__()
        fine, coarse, last = widths
        self.subpixels = subpixels
        self.enter = _build_conv_block(inputs, fine, 1)
        self.down = _build_conv_block(fine, coarse, stride=2)
        self.spread = nn.ModuleList(_build_conv_block(coarse, coarse, dilation=(step, step)) for step in (1, 2))
        self.up = nn.Conv2d(coarse, fine, 1)
        self.leave = nn.Sequential(_build_conv_block(fine, last), nn.Conv2d(last, subpixels[0] * subpixels[1], 1))

    def forward(self, windows: Tensor) -> Tensor:
        """Map windows (n, rows, columns, channels) to logits (n, mask rows, mask columns)."""
        fine = self.enter(windows.permute(0, 3, 1, 2))
        coarse = self.down(fine)
        for layer in self.spread:
            coarse = coarse + layer(coarse)
        logits = self.leave(fine + _upsample_maps(self.up(coarse))).unflatten(1, self.subpixels)
        return logits.permute(0, 3, 1, 4, 2).flatten(3, 4).flatten(1, 2)


class DetailBranch(nn.Module):
    """Refines masks from the image at `DETAIL_ZOOM` times the resolution."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = ShallowEncoder()
        self.edges, self.context = _build_conv_block(64, 32, 1), _build_conv_block(64, 32, 1)
        self.merge = _build_conv_block(32, 22)
        self.mask_head = MaskHead(22 + 2, (24, 32, 16), (2, 2))
        for parameter in self.mask_head.leave[-1].parameters():  # A new branch starts out changing no mask.
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor, maps: FeatureMaps, centres: Tensor, coarse_logits: Tensor) -> Tensor:
        """Return mask logits at network pixels. `centres` and `coarse_logits` are those of `predict_masks`."""
        features = self.merge(self.edges(self.encoder.encode_fine(images)) + _upsample_maps(self.context(maps.context)))
        image_indices, rows, columns = centres.T  # the cells of `features` are half as tall as CELL
        windows = crop_windows(features, torch.stack([image_indices, 2 * rows, columns], 1), (2 * WINDOW[0], WINDOW[1]))
        guides = torch.stack([coarse_logits.sigmoid(), (coarse_logits / 6).tanh()], -1)
        corrections = self.mask_head(torch.cat([windows, guides.to(windows)], -1))
        return _upsample_maps(coarse_logits[:, None])[:, 0] + _CORRECTION_GAIN * corrections


class PanoramicNetwork(nn.Module):
    def __init__(self, config: PanoramicConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = ResNetEncoder()
        self.coarse = _build_conv_block(256, 128, 1)
        # Numbering needs a receptive field that spans the whole row.
        self.context = nn.ModuleList(_build_conv_block(128, 128, dilation=step) for step in ((1, 2), (2, 4), (1, 7)))
        self.middle_skip, self.middle = _build_conv_block(128, 128, 1), _build_conv_block(128, 64)
        self.fine_skip, self.fine = _build_conv_block(64, 64, 1), _build_conv_block(64, 64)
        self.halves = _build_conv_block(64, 64, 1)
        self.shapes = nn.Conv2d(32, 4 + len(PROSTHESES) if config.prosthesis_head else 4, 1)
        self.numbers, self.rough_numbers = nn.Conv2d(64, 17, 1), nn.Conv2d(128, 17, 1)
        self.mask_head = MaskHead(32 + 5, (24, 32, 16), (2, 1))
        self.detail = DetailBranch() if config.detail_branch else None

    def forward(self, images: Tensor) -> FeatureMaps:
        """Run on `images` (n, 1, rows, columns), whose sides are multiples of 16 pixels."""
        fine, middle, coarse = self.encoder(images)
        coarse = self.coarse(coarse)
        for layer in self.context:
            coarse = coarse + layer(coarse)
        middle = self.middle(self.middle_skip(middle) + _upsample_maps(coarse))
        fine = self.fine(self.fine_skip(fine) + _upsample_maps(middle))
        cells = self.halves(fine).permute(0, 2, 3, 1)  # the channels hold each cell's left and right half
        features = cells.reshape(*cells.shape[:2], -1, 32).permute(0, 3, 1, 2)
        numbers = self.numbers(fine) + _upsample_maps(self.rough_numbers(coarse), 4.0)
        types, left = functional.interpolate(numbers, scale_factor=(1.0, 2.0)).split([16, 1], 1)
        centres, inside, offsets, prostheses = self.shapes(features).tensor_split([1, 2, 4], 1)
        # Centres and prostheses cover few cells, hence the offset. The gain lets a newly added head learn quickly.
        return FeatureMaps(centres - 4, inside, offsets, types, left, 8 * prostheses - 4, features, fine)

    def predict_masks(self, maps: FeatureMaps, centres: Tensor) -> Tensor:
        """Return mask logits at half the network's resolution, in a window around each of `centres`.

        Args:
            centres: (n, 3) image index, cell row and cell column.
        """
        windows = crop_windows(torch.cat([maps.features, maps.offsets], 1), centres, WINDOW)
        steps = [(torch.arange(size, device=windows.device) - size // 2).to(windows) / OFFSET_UNIT for size in WINDOW]
        positions = torch.stack(torch.meshgrid(*steps, indexing="ij"), -1).expand(len(windows), -1, -1, -1)
        residuals = positions + windows[..., -2:]  # from this window's centre to the centre that each cell predicts
        affinity = torch.exp(-4 * residuals.square().sum(-1, keepdim=True)).to(windows)
        return self.mask_head(torch.cat([windows[..., :-2], positions, residuals.abs(), affinity], -1))


def crop_windows(maps: Tensor, centres: Tensor, size: tuple[int, int]) -> Tensor:
    """Crop (n, rows, columns, channels) around the cells `centres` (n, 3), with zeros outside `maps`."""
    rows, columns = size
    padded = functional.pad(maps.permute(0, 2, 3, 1), (0, 0, columns // 2, columns // 2, rows // 2, rows // 2))
    _, height, width, channels = padded.shape
    corners = (centres[:, 0] * height + centres[:, 1]) * width + centres[:, 2]
    offsets = torch.arange(rows, device=maps.device)[:, None] * width + torch.arange(columns, device=maps.device)
    indices = corners[:, None] + offsets.flatten()
    return padded.reshape(-1, channels).index_select(0, indices.flatten()).view(-1, rows, columns, channels)


def normalize_local_contrast(images: Tensor) -> Tensor:
    """Remove exposure and shading from `images` (n, 1, rows, columns) by their local mean and contrast."""
    detail = images - _filter_box(images)
    contrast = _filter_box(detail.abs())
    return (detail / (contrast + 0.4 * contrast.mean((2, 3), keepdim=True) + 1e-6)).clamp(-5, 5)


def _filter_box(images: Tensor, size: int = 49) -> Tensor:
    """Average over squares of `size` pixels, mirroring the borders, in time that does not depend on `size`."""
    for _ in range(2):
        margin = size // 2
        sums = torch.cat([images[..., : margin + 1].flip(-1), images, images[..., -margin:].flip(-1)], -1).cumsum(-1)
        images = ((sums[..., size:] - sums[..., :-size]) / size).transpose(2, 3)
    return images
