"""Random training batches. The images stay on the training device, so a GPU never waits for the CPU."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from orthoteeth.anatomy.numbering import get_side, get_tooth_type
from orthoteeth.geometry.rigid import Array
from orthoteeth.segmentation.panoramics.network import DETAIL_ZOOM, PROSTHESES, normalize_local_contrast
from training.panoramics.augmentation import RandomWarp, augment_intensity
from training.panoramics.samples import CROP_SHAPE, UNNUMBERED, AnnotatedImage
from training.panoramics.targets import FIRST_PROSTHESIS_CLASS, PADDING_CLASS, UNNUMBERED_CLASS, build_targets

_VERTEX_COUNT = 96
_MAX_CORNERS = 72  # of a drawn polygon that are kept exactly
_INVERTED_FRACTION = 0.02  # of the samples; they have no targets, so that a negative is told from a positive
_OFF_CENTRE_FRACTION = 0.1  # of the samples, which teach the rest of the skull


class DeviceImage(NamedTuple):
    image: Tensor
    polygons: Tensor  # (n, _VERTEX_COUNT, 2)
    labels: Tensor  # (n, 2): polygon class, and 1 on the patient's left
    centre: Array  # of the teeth
    has_prosthesis_labels: bool


def upload_image(source: AnnotatedImage, device: torch.device) -> DeviceImage:
    """Copy an image at the standard scale to `device`. One padding polygon keeps the tensors from being empty."""
    polygons = [np.zeros((_VERTEX_COUNT, 2)), *(_resample_polygon(points) for _, points in source.polygons)]
    labels = [(PADDING_CLASS, 0), *(_encode_label(label) for label, _ in source.polygons)]
    points = np.vstack(polygons[1:]) if source.polygons else np.array([(0, 0), source.image.shape[::-1]])
    return DeviceImage(
        torch.tensor(source.image, device=device),
        torch.tensor(np.array(polygons), dtype=torch.float32, device=device),
        torch.tensor(labels, device=device),
        (points.min(0) + points.max(0)) / 2,
        source.has_prosthesis_labels,
    )


def build_batch(sources: Sequence[DeviceImage], rng: np.random.Generator) -> dict[str, Tensor]:
    """Return one augmented sample of each source: `images`, `detail_images` and the targets."""
    device = sources[0].image.device
    parameters = []
    for source in sources:
        centre = source.centre + DETAIL_ZOOM * rng.normal(0, (22, 9))
        if rng.random() < _OFF_CENTRE_FRACTION:
            centre = rng.uniform(0.22, 0.78, 2) * source.image.shape[::-1]
        parameters.append((*centre, rng.random() < _INVERTED_FRACTION, source.has_prosthesis_labels))
    values = torch.tensor(np.array(parameters, np.float32)).to(device, non_blocking=True)
    is_inverted = values[:, 2] > 0
    with torch.autocast(device.type, enabled=False):
        warp = RandomWarp(values[:, :2])
        images = warp.warp_images([source.image for source in sources])
        images = augment_intensity(torch.where(is_inverted.view(-1, 1, 1, 1), 1 - images, images))
        polygons = warp.warp_points(pad_sequence([source.polygons for source in sources], True))
        polygons[..., 0] += CROP_SHAPE[1] / 2
        polygons[..., 1] += CROP_SHAPE[0] / 2
        classes, sides = pad_sequence([source.labels for source in sources], True, PADDING_CLASS).unbind(-1)
        classes = classes.masked_fill(is_inverted[:, None], PADDING_CLASS)
        coarse_images = functional.interpolate(images, CROP_SHAPE, mode="bicubic", antialias=True)
        return {
            "images": normalize_local_contrast(coarse_images),
            "detail_images": normalize_local_contrast(images),
            "has_prosthesis_labels": values[:, 3],
            **build_targets(polygons, classes, (sides > 0) != warp.is_mirrored[:, None]),
        }


def _encode_label(label: int | str) -> tuple[int, int]:
    if isinstance(label, int):
        return get_tooth_type(label), int(get_side(label) > 0)
    return UNNUMBERED_CLASS if label == UNNUMBERED else FIRST_PROSTHESIS_CLASS + PROSTHESES.index(label), 0


def _resample_polygon(points: Array) -> Array:
    """Return `_VERTEX_COUNT` vertices: the drawn corners, which include the root tips, and evenly spaced points."""
    closed = np.vstack([points, points[:1]])
    lengths = np.r_[0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))]
    corners = lengths[: -1 : -(-len(points) // _MAX_CORNERS)]
    positions = np.sort(np.r_[corners, np.linspace(0, lengths[-1], _VERTEX_COUNT - len(corners), endpoint=False)])
    return np.stack([np.interp(positions, lengths, coordinates) for coordinates in closed.T], 1)
