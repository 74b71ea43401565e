"""Random geometry and exposure for batches of panoramics, computed on the training device.

Coordinates are (x, y) in network pixels from the crop's centre, unless stated otherwise.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from orthoteeth.segmentation.panoramics.network import DETAIL_ZOOM
from training.panoramics.samples import CROP_SHAPE

_WAVE_COUNT = 6


class RandomWarp:
    """For each sample, a smooth map from the crop to the source image, as another machine or head pose would give.

    It varies the magnification along the arch, the smile line, the roots' convergence and the tilt, and mirrors half
    of the samples.
    """

    def __init__(self, centres: Tensor) -> None:
        """Draw one warp around each of `centres` (n, 2), which are in source pixels."""
        count = len(centres)

        def draw_normal(*shape: int) -> Tensor:
            return torch.randn(count, *shape, device=centres.device).clamp(-2.5, 2.5)

        def draw_uniform(*shape: int) -> Tensor:
            return torch.rand(count, *shape, device=centres.device)

        self.is_mirrored = draw_uniform() < 0.5
        # The search passes see the teeth before their size is known.
        scale_deviation = torch.where(draw_uniform(1) < 0.2, 0.2, 0.07)
        self.scale = DETAIL_ZOOM * torch.exp(scale_deviation * draw_normal(2))
        self.scale[:, 0] *= 1 - 2 * self.is_mirrored.float()
        self.centres = centres
        self.shear, self.tilt = 0.05 * draw_normal(1), 0.04 * draw_normal(1)
        self.smile, self.convergence = 2.2e-4 * draw_normal(1), 3e-4 * draw_normal(1)
        self.frequencies = draw_normal(2, _WAVE_COUNT) / 55
        self.phases = 2 * math.pi * draw_uniform(1, _WAVE_COUNT)
        self.amplitudes = 1.6 * draw_uniform(1, 1) * draw_normal(_WAVE_COUNT, 2)

    def warp_images(self, images: Sequence[Tensor]) -> Tensor:
        """Resample 8-bit `images` to oversampled crops (n, 1, rows, columns), with values from 0 to 1."""
        shape = [DETAIL_ZOOM * size for size in CROP_SHAPE]
        # The map is smooth, so it is evaluated on a coarse grid and interpolated.
        extents = [(size - 1 / DETAIL_ZOOM) / 2 for size in CROP_SHAPE]
        y, x = (torch.linspace(-extent, extent, int(extent) // 2, device=self.scale.device) for extent in extents)
        nodes = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).view(1, -1, 2).expand(len(images), -1, -1)
        sources = (nodes + self._compute_displacement(nodes)) * self.scale[:, None] + self.centres[:, None]
        coarse_grids = sources.mT.unflatten(2, (len(y), len(x)))
        grids = functional.interpolate(coarse_grids, shape, mode="bilinear", align_corners=True)
        crops = []
        for image, (columns, rows) in zip(images, 2 * grids + 1, strict=True):
            grid = torch.stack([columns / image.shape[1], rows / image.shape[0]], -1)[None] - 1
            crops.append(functional.grid_sample(image[None, None] / 255, grid, "bicubic", "border", False))
        return torch.cat(crops)

    def warp_points(self, points: Tensor) -> Tensor:
        """Map `points` (n, ..., 2) from source pixels to the crop, by fixed-point iteration."""
        targets = ((points.flatten(1, -2) - self.centres[:, None]) / self.scale[:, None]).clamp(-600, 600)
        solution = targets
        for _ in range(6):
            solution = targets - self._compute_displacement(solution)
        return solution.view_as(points)

    def _compute_displacement(self, points: Tensor) -> Tensor:
        x, y = points.unbind(-1)
        polynomial = torch.stack([y * (self.shear + self.convergence * x), x * (self.tilt + self.smile * x)], -1)
        return polynomial + (points @ self.frequencies + self.phases).sin() @ self.amplitudes


def augment_intensity(images: Tensor) -> Tensor:
    """Vary the shading, tone curve, sharpness, resolution and grain of `images` (n, 1, rows, columns)."""
    count, shape = len(images), images.shape[2:]

    def draw_uniform(low: float, high: float, probability: float = 1.0) -> Tensor:
        """Draw one value for each image, which is zero unless an event of this probability occurs."""
        values, events = torch.rand(2, count, 1, 1, 1, device=images.device)
        return (low + (high - low) * values) * (events < probability)

    def draw_field(rows: int, columns: int) -> Tensor:
        return _resize_maps(torch.randn(count, 1, rows, columns, device=images.device), shape)

    def blur_images(maps: Tensor, factor: int) -> Tensor:
        return _resize_maps(functional.avg_pool2d(maps, factor), shape)

    # Ghost images of other anatomy, uneven exposure, and vertical shadows such as the spine casts.
    images = images + draw_uniform(0, 0.35, 0.35) * (blur_images(images, 4).roll(1, 0).flip(2) - 0.4)
    images = images * (1 + draw_uniform(0, 0.2) * draw_field(4, 8)) + draw_uniform(0, 0.05) * draw_field(2, 24)
    images = (images * (1 + draw_uniform(0, 0.4, 0.25)) - draw_uniform(0, 0.15, 0.25)).clamp(0, 1)
    images = images ** draw_uniform(-0.65, 0.85).exp()
    images = images + draw_uniform(-0.12, 0.12) * (2 * math.pi * images).sin()
    # Vendors enhance contrast and edges, and some exports have a low resolution.
    images = images + draw_uniform(-0.4, 1.5, 0.4) * (images - blur_images(images, 16))
    images = images + draw_uniform(-1, 1.6, 0.5) * (images - blur_images(images, 4))
    images = images + draw_uniform(0.5, 1, 0.35) * (blur_images(images, 2) - images)
    grain = draw_uniform(0, 0.5) ** 2 * torch.randn_like(images)
    grain += draw_uniform(0, 0.4, 0.5) ** 2 * draw_field(shape[0] // 2, shape[1] // 2)
    return images + grain * images.std((2, 3), keepdim=True)


def _resize_maps(maps: Tensor, shape: Sequence[int]) -> Tensor:
    return functional.interpolate(maps, tuple(shape), mode="bilinear")
