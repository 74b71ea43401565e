"""Detects teeth in a box of an image, each with a mask and number probabilities, from one or more views."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from skimage.measure import find_contours

from orthoteeth.anatomy.numbering import PERMANENT, get_contralateral, get_side, get_tooth_type
from orthoteeth.geometry.rigid import Array
from orthoteeth.networks.tensors import to_array, to_tensor
from orthoteeth.segmentation.panoramics.network import (
    CELL,
    DETAIL_ZOOM,
    WINDOW,
    PanoramicNetwork,
    normalize_local_contrast,
)
from orthoteeth.segmentation.panoramics.preprocessing import Grid, resample_map, resize_image

_MIN_CONFIDENCE, _MAX_CANDIDATES = 0.08, 64  # of the centres that get a mask
_DUPLICATE_OVERLAP = 0.6  # fraction of the smaller mask
_TIP_LEVEL = 0.35  # mask probability at the outline's ends; at 0.5, thin root tips would be lost
_CELL_SIZE, _WINDOW_SIZE = np.flip(CELL), np.flip(CELL) * np.flip(WINDOW)  # (x, y) in network pixels
_TYPES = [get_tooth_type(fdi) for fdi in PERMANENT]
_SIDES = np.array([get_side(fdi) for fdi in PERMANENT])[:, None, None]
_MIRRORED = [PERMANENT.index(get_contralateral(fdi)) for fdi in PERMANENT]


@dataclass(frozen=True)
class ToothDetection:
    """A candidate tooth."""

    grid: Grid  # of the mask, at network pixels
    mask: Array  # probability of lying in the tooth
    confidence: float  # of its centre, from 0 to 1
    log_probabilities: Array  # of the numbers in PERMANENT

    @classmethod
    def from_views(cls, views: Sequence["InferenceView"], grid: Grid, mask: Array, confidence: float) -> Self:
        """Create a detection whose number probabilities are pooled under `mask`, over all `views`."""
        scores = np.mean([view.pool_log_probabilities(mask**3, grid) for view in views], 0)
        return cls(grid, mask, confidence, scores - np.logaddexp.reduce(scores))

    @property
    def likeliest_fdi(self) -> int:
        return PERMANENT[self.log_probabilities.argmax()]

    @cached_property
    def centre(self) -> Array:
        return np.array([self.mask.sum(0) @ self.grid.xs, self.mask.sum(1) @ self.grid.ys]) / self.mask.sum()

    @cached_property
    def expected_dice(self) -> float:
        """The Dice of the outline if the mask's probabilities are calibrated."""
        return float(2 * self.mask[self.mask > 0.5].sum() / ((self.mask > 0.5).sum() + self.mask.sum()))

    @cached_property
    def outline(self) -> Array:
        """The polygon (n, 2) in image coordinates. In each row it lies at half that row's highest probability."""
        relative = self.mask / np.maximum(self.mask.max(1, keepdims=True), 2 * _TIP_LEVEL)
        contour = max(find_contours(np.pad(relative, 1), 0.5), key=len)[:-1:2, ::-1] - 1
        return np.transpose([np.interp(contour[:, i], range(len(axis)), axis) for i, axis in enumerate(self.grid)])

    def compute_overlap(self, other: "ToothDetection") -> float:
        """Return the fraction of the smaller mask that lies in both."""
        intersection = np.minimum(self.mask, resample_map(other.mask, other.grid, self.grid))
        return float(intersection.sum() / min(self.mask.sum(), other.mask.sum()))


class InferenceView:
    """The network's outputs for a `box` of the image, at about `scale` (x, y) network pixels to an image pixel.

    With `detailed`, the network's detail branch refines the masks, if it has one.
    """

    @torch.inference_mode()
    def __init__(
        self,
        network: PanoramicNetwork,
        image: Array,
        box: Array,
        scale: Array,
        mirrored: bool = False,
        detailed: bool = False,
    ):
        self.network, self.device = network, next(network.parameters()).device
        self.size = np.maximum(np.rint((box[1] - box[0]) * scale / 16), 2).astype(int) * 16
        direction = -1 if mirrored else 1
        self.origin = np.array([box[int(mirrored), 0], box[0, 1]])
        self.pixel_size = (box[1] - box[0]) / self.size * [direction, 1]

        def crop_image(zoom: int) -> torch.Tensor:
            crop = resize_image(image, zoom * self.size, box)[None, None, :, ::direction]
            return normalize_local_contrast(to_tensor(crop, self.device))

        self.maps = network(crop_image(1))
        self.detail_image = crop_image(DETAIL_ZOOM) if detailed and network.detail else None
        self.cell_grid = self.build_grid(np.zeros(2), self.size // _CELL_SIZE, _CELL_SIZE)
        self.centres = to_array(self.maps.centres[0, 0].sigmoid())
        self.prostheses = to_array(self.maps.prostheses[0].sigmoid())
        sides = torch.nn.functional.logsigmoid(self.maps.left[0] * to_tensor(_SIDES, self.device))
        scores = to_array(self.maps.types[0].log_softmax(0)[_TYPES] + sides)
        self.log_probabilities = scores[_MIRRORED] if mirrored else scores

    def build_grid(self, start: Array, counts: Array, step: Array | int) -> Grid:
        """Return the centres of `counts` (x, y) cells, whose `start` and `step` are in this view's pixels."""
        spacing = step * self.pixel_size
        first = self.origin + start * self.pixel_size + spacing / 2
        return Grid(first[0] + spacing[0] * np.arange(counts[0]), first[1] + spacing[1] * np.arange(counts[1]))

    @torch.inference_mode()
    def predict_masks(self, centres: Array, grids: Sequence[Grid]) -> Array:
        """Return the mask probabilities of the teeth at `centres` (n, 2), each on its grid."""
        cells = ((centres - self.origin) / self.pixel_size // _CELL_SIZE).astype(int)
        cells = cells.clip(0, self.size // _CELL_SIZE - 1)
        windows = to_tensor(np.c_[np.zeros(len(cells), int), cells[:, ::-1]], self.device)
        outputs = self.network.predict_masks(self.maps, windows)
        if self.network.detail and self.detail_image is not None:
            outputs = self.network.detail(self.detail_image, self.maps, windows, outputs)
        logits = to_array(outputs).clip(-8, 8)
        counts = np.flip(logits.shape[1:])
        sources = [
            self.build_grid(cell * _CELL_SIZE - _WINDOW_SIZE // 2, counts, _WINDOW_SIZE // counts) for cell in cells
        ]
        # The offset makes the logit -8 outside a window.
        return 1 / (1 + np.exp(8 - np.array(list(map(resample_map, logits + 8, sources, grids)))))

    def pool_log_probabilities(self, mask: Array, grid: Grid) -> Array:
        """Average the log-probabilities of the numbers, weighted by `mask`."""
        weights = resample_map(mask, grid, self.cell_grid, accumulate=True)
        return np.tensordot(self.log_probabilities, weights / (weights.sum() + 1e-6))


def detect_teeth(views: Sequence[InferenceView]) -> list[ToothDetection]:
    """Average the outputs of `views`, which must show the same box. Return detections by falling confidence."""
    reference = views[0]
    peaks = np.mean([resample_map(view.centres, view.cell_grid, reference.cell_grid) for view in views], 0)
    rows, columns = np.nonzero((peaks == ndimage.maximum_filter(peaks, (5, 3))) & (peaks > _MIN_CONFIDENCE))
    if not len(rows):
        return []
    order = np.argsort(-peaks[rows, columns], kind="stable")[:_MAX_CANDIDATES]
    centres = np.c_[reference.cell_grid.xs[columns], reference.cell_grid.ys[rows]][order]
    corners = (centres - reference.origin) / reference.pixel_size - _WINDOW_SIZE / 2
    grids = [reference.build_grid(corner, _WINDOW_SIZE, 1) for corner in corners]
    masks = np.mean([view.predict_masks(centres, grids) for view in views], 0)
    teeth: list[ToothDetection] = []
    for grid, mask, confidence in zip(grids, masks, peaks[rows, columns][order].tolist(), strict=True):
        if (mask > 0.5).sum() < 40:
            continue
        tooth = ToothDetection.from_views(views, grid, mask, confidence)
        nearby = (other for other in teeth if (np.abs(other.centre - tooth.centre) < 30 * reference.pixel_size).all())
        if all(tooth.compute_overlap(other) < _DUPLICATE_OVERLAP for other in nearby):
            teeth.append(tooth)
    return teeth
