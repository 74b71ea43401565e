"""Training targets from batches of polygons, computed on the training device."""

import torch
from torch import Tensor

from orthoteeth.segmentation.panoramics.network import CELL, OFFSET_UNIT, PROSTHESES, WINDOW
from training.panoramics.samples import CROP_SHAPE

# Polygon classes. The 16 tooth types come first.
UNNUMBERED_CLASS = 16
FIRST_PROSTHESIS_CLASS = 17
PADDING_CLASS = -1

_MASKS_PER_IMAGE = 18
_MIN_AREA_CELLS = 8


def rasterize_polygons(polygons: Tensor, shape: tuple[int, int]) -> Tensor:
    """Return the fraction (..., rows, columns) of each pixel that `polygons` (..., vertices, 2) cover.

    Coordinates are (x, y) from the raster's corner. Each edge adds its signed height within a row at the column where
    it crosses that row, and a cumulative sum along the row gives the coverage.
    """
    rows, columns = shape
    start_x, start_y = polygons[..., None, :, :].unbind(-1)
    end_x, end_y = start_x.roll(-1, -1), start_y.roll(-1, -1)
    tops = torch.arange(rows, device=polygons.device, dtype=polygons.dtype)[:, None]
    entry_y, exit_y = start_y.clamp(tops, tops + 1), end_y.clamp(tops, tops + 1)
    fractions = (((entry_y + exit_y) / 2 - start_y) / (end_y - start_y)).nan_to_num().clamp(0, 1)
    x = torch.lerp(start_x, end_x, fractions).clamp(0, columns)
    heights, indices = exit_y - entry_y, x.long()
    increments = polygons.new_zeros(*polygons.shape[:-2], rows, columns + 2)
    increments.scatter_add_(-1, indices, heights * (1 - x.frac())).scatter_add_(-1, indices + 1, heights * x.frac())
    return increments[..., :columns].cumsum(-1).abs().clamp(max=1)


def build_targets(polygons: Tensor, classes: Tensor, is_left: Tensor) -> dict[str, Tensor]:
    """Build the dense targets, and the masks of a random subset of the teeth.

    Args:
        polygons: (images, polygons, vertices, 2), in network pixels from the crop's corner.
        classes: (images, polygons) polygon classes.
        is_left: (images, polygons), whether each tooth is on the patient's left.
    """
    shape = (CROP_SHAPE[0] // CELL[0], CROP_SHAPE[1] // CELL[1])
    coverage = rasterize_polygons(torch.stack([polygons[..., 0] / CELL[1], polygons[..., 1] / CELL[0]], -1), shape)
    prostheses = [
        (coverage * (classes == FIRST_PROSTHESIS_CLASS + index)[..., None, None]).sum(1).clamp(max=1)
        for index in range(len(PROSTHESES))
    ]
    areas = coverage.sum((2, 3)) + 1e-6
    is_tooth = (classes > PADDING_CLASS) & (classes < FIRST_PROSTHESIS_CLASS) & (areas >= _MIN_AREA_CELLS)
    coverage = coverage * is_tooth[..., None, None]

    rows, columns = (torch.arange(size, device=polygons.device) for size in shape)
    centre_rows = (coverage.sum(3) * rows).sum(2) / areas
    centre_columns = (coverage.sum(2) * columns).sum(2) / areas
    heights = ((polygons[..., 1].amax(2) - polygons[..., 1].amin(2)) / CELL[0]).clamp(min=6)
    row_distances = (rows - centre_rows[..., None]) / (0.12 * heights[..., None])
    column_distances = (columns - centre_columns[..., None]) / (0.2 * areas / heights).clamp(min=1)[..., None]
    row_peaks = torch.exp(-row_distances.square().clamp(max=60) / 2) * is_tooth[..., None]
    column_peaks = torch.exp(-column_distances.square().clamp(max=60) / 2)

    # Where teeth overlap, the cell belongs to the nearer centre.
    priorities, owners = (coverage * (coverage > 0.5) / (1 + 0.1 * column_distances.abs())[:, :, None]).max(1)

    def gather_from_owners(values: Tensor) -> Tensor:
        return values.gather(1, owners.flatten(1)).view_as(owners)

    offsets = [gather_from_owners(centre_rows) - rows[:, None], gather_from_owners(centre_columns) - columns]
    return {
        "centres": (row_peaks[..., None] * column_peaks[:, :, None]).amax(1, keepdim=True),
        "inside": coverage.amax(1, keepdim=True),
        "prostheses": torch.stack(prostheses, 1),
        "offsets": torch.stack(offsets, 1) / OFFSET_UNIT,
        "classes": gather_from_owners(classes).masked_fill(priorities == 0, PADDING_CLASS),
        "left": gather_from_owners(is_left).float(),
        **_build_masks(polygons, torch.stack([centre_rows, centre_columns], -1), is_tooth, shape),
    }


def _build_masks(polygons: Tensor, centres: Tensor, is_tooth: Tensor, shape: tuple[int, int]) -> dict[str, Tensor]:
    """Choose a fixed number of windows, which spares the GPU a synchronisation. Surplus ones get a weight of zero."""
    image_count, polygon_count = is_tooth.shape
    ranks = is_tooth.flatten() + torch.rand(is_tooth.numel(), device=is_tooth.device)
    chosen = ranks.topk(image_count * min(_MASKS_PER_IMAGE, polygon_count)).indices
    centres = centres.flatten(0, 1)[chosen]
    rows, columns = (centres + 0.6 * torch.randn_like(centres)).round().long().T
    rows, columns = rows.clamp(0, shape[0] - 1), columns.clamp(0, shape[1] - 1)
    corners = torch.stack([(columns - WINDOW[1] // 2) * CELL[1], (rows - WINDOW[0] // 2) * CELL[0]], -1)
    visible = polygons.flatten(0, 1)[chosen]
    visible = torch.stack([visible[..., 0].clamp(0, CROP_SHAPE[1]), visible[..., 1].clamp(0, CROP_SHAPE[0])], -1)
    return {
        "windows": torch.stack([chosen // polygon_count, rows, columns], 1),
        "masks": rasterize_polygons(visible - corners[:, None], (WINDOW[0] * CELL[0], WINDOW[1] * CELL[1])),
        "mask_weights": is_tooth.flatten()[chosen].float(),
    }
