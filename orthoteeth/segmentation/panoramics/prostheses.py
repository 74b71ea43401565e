"""Finds implants and bridges, so that neither is taken for a natural tooth."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from orthoteeth.anatomy.dentition import ToothKind
from orthoteeth.anatomy.numbering import Jaw, get_jaw
from orthoteeth.geometry.rigid import Array
from orthoteeth.segmentation.panoramics.detection import InferenceView, ToothDetection
from orthoteeth.segmentation.panoramics.network import PROSTHESES
from orthoteeth.segmentation.panoramics.preprocessing import resample_map

_MIN_IMPLANT_SHAPE = (6, 2)  # cells, or about 10 x 1.5 mm
_MIN_ROWS_WITH_BRIDGE = 11  # an implant that carries a bridge is taller than any crown
_MIN_IMPLANT_ASPECT = 1.1  # rows over mean columns
_MIN_BRIDGE_COLUMNS = 22  # cells, or about 14 mm, which is wider than any one crown
_MIN_PROBABILITY = 0.4
# A detection that overlaps a prosthesis by more than this fraction is part of it. An abutment's root lies outside.
_MAX_FRACTIONS = {"implant": 0.3, "bridge": 0.7}
_MAX_IMPLANT_OFFSET = 22  # network pixels from the expected position of the tooth that it replaces


@dataclass(frozen=True)
class Prosthesis:
    kind: str  # one of PROSTHESES
    region: ToothDetection

    @property
    def jaw(self) -> Jaw:
        return "upper" if np.exp(self.region.log_probabilities[:16]).sum() > 0.5 else "lower"

    def compute_coverage(self, tooth: ToothDetection) -> float:
        """Return the fraction of the tooth's mask that lies in this prosthesis."""
        mask = resample_map(self.region.mask, self.region.grid, tooth.grid)
        return float((mask * tooth.mask).sum() / tooth.mask.sum())

    def contains_detection(self, tooth: ToothDetection) -> bool:
        """Return whether a detection is this prosthesis. A confident one may be a tooth with a post, and is not."""
        return tooth.confidence < 0.5 and self.compute_coverage(tooth) > _MAX_FRACTIONS[self.kind]


def detect_prostheses(views: Sequence[InferenceView]) -> list[Prosthesis]:
    """Return the connected regions of each kind in the mean of `views`. A model of release 0.2.0 finds none."""
    grid = views[0].cell_grid
    maps = np.mean([resample_map(view.prostheses, view.cell_grid, grid) for view in views], 0)
    if not len(maps):
        return []
    # The network finds both kinds reliably, but confuses them. Their shapes tell them apart.
    probabilities = maps.max(0)
    is_prosthesis = probabilities > _MIN_PROBABILITY
    bridges = [cells for cells in _split_regions(is_prosthesis) if cells.any(0).sum() >= _MIN_BRIDGE_COLUMNS]
    implants = []
    for cells in _split_regions(ndimage.binary_opening(is_prosthesis, np.ones(_MIN_IMPLANT_SHAPE))):
        row_count = cells.any(1).sum()
        is_crown = row_count < _MIN_ROWS_WITH_BRIDGE and any((cells & bridge).any() for bridge in bridges)
        if row_count**2 > _MIN_IMPLANT_ASPECT * cells.sum() and not is_crown:
            implants.append(cells)
    prostheses = []
    for kind, regions in zip(PROSTHESES, (implants, bridges), strict=True):
        for cells in regions:
            mask = probabilities * ndimage.binary_dilation(cells)
            prostheses.append(Prosthesis(kind, ToothDetection.from_views(views, grid, mask, float(mask.max()))))
    return prostheses


def _split_regions(cells: Array) -> list[Array]:
    labels, count = ndimage.label(cells)
    return [labels == label for label in range(1, count + 1)]


def match_artificial_teeth(
    prostheses: Collection[Prosthesis], positions: dict[int, Array], pixel_width: float
) -> dict[int, ToothKind]:
    """Return which undetected teeth are implants or pontics.

    Args:
        positions: The expected (x, y) of each scanned tooth that has no outline.
        pixel_width: The width of a network pixel, in image pixels.
    """
    kinds: dict[int, ToothKind] = {}
    for prosthesis in prostheses:
        xs = {fdi: position[0] for fdi, position in positions.items() if get_jaw(fdi) == prosthesis.jaw}
        if prosthesis.kind == "bridge":
            extent = prosthesis.region.outline[:, 0]
            for fdi, x in xs.items():
                if extent.min() < x < extent.max():
                    kinds.setdefault(fdi, "pontic")
            continue
        offsets = {fdi: abs(x - prosthesis.region.centre[0]) for fdi, x in xs.items() if kinds.get(fdi) != "implant"}
        if offsets and min(offsets.values()) < _MAX_IMPLANT_OFFSET * pixel_width:
            kinds[min(offsets, key=offsets.__getitem__)] = "implant"
    return dict(sorted(kinds.items()))
