"""Colour maps for point data, shared by reports and Slicer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orthoteeth.anatomy.occlusion import OCCLUSION
from orthoteeth.comparison.result import DISTANCE, OUTSIDE_BONE
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.result import PREDICTED, UNCERTAINTY
from orthoteeth.reporting.colours import ENAMEL, PREDICTED_ROOT, Colour


@dataclass(frozen=True)
class ColourMap:
    """Colours for the point data `array`: evenly interpolated over `value_range`, or one per class in `names`."""

    array: str
    title: str
    value_range: tuple[float, float]
    colours: Sequence[Colour]
    names: Sequence[str] = ()

    def __call__(self, values: Array) -> Array:
        """Map `values` (n,) to RGB colours (n, 3)."""
        stops = np.linspace(*self.value_range, len(self.colours))
        return np.transpose([np.interp(values, stops, channel) for channel in np.transpose(self.colours)])


OCCLUSION_MAP = ColourMap(
    OCCLUSION,
    "Distance to the other\njaw, in the setup",
    (0.0, 3.0),
    ((0.80, 0.10, 0.10), (0.98, 0.80, 0.20), (0.35, 0.75, 0.45), (0.45, 0.68, 0.92), ENAMEL),
)
UNCERTAINTY_MAP = ColourMap(
    UNCERTAINTY,
    "90% uncertainty,\ncalibrated on simulation",
    (0.0, 3.0),
    (ENAMEL, (0.98, 0.80, 0.35), (0.93, 0.45, 0.25), (0.70, 0.15, 0.35), (0.30, 0.05, 0.40)),
)
PREDICTED_MAP = ColourMap(PREDICTED, "Roots are\nestimates", (0, 1), (ENAMEL, PREDICTED_ROOT), ("Scanned", "Predicted"))
DISTANCE_MAP = ColourMap(
    DISTANCE,
    "Inside (-) or outside\n(+) the reference",
    (-2.0, 2.0),
    ((0.13, 0.30, 0.70), (0.45, 0.68, 0.92), ENAMEL, (0.96, 0.60, 0.40), (0.72, 0.08, 0.12)),
)
BONE_MAP = ColourMap(
    OUTSIDE_BONE, "Outside the bone,\nin the setup", (0.0, 2.0), (ENAMEL, (0.96, 0.60, 0.40), (0.72, 0.08, 0.12))
)
