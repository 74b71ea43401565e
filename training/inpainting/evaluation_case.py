"""Crowns whose roots are known: the errors of predictions, and the band that covers them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orthoteeth.anatomy.crown_model import load_crown_model
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.crown_set import CrownSet
from orthoteeth.inpainting.estimation import DentitionEstimate, estimate_shapes
from orthoteeth.inpainting.result import UNCERTAINTY, WholeTooth
from orthoteeth.inpainting.shape_space import ShapeSpace

BASES = ("crown", "outline")


@dataclass(frozen=True)
class EvaluationCase:
    """Whole teeth and their crowns in the same coordinates, and a panoramic's outlines, by FDI number."""

    truth: Mapping[int, Mesh]
    crowns: Mapping[int, Mesh]
    outlines: Mapping[int, Array]

    @cached_property
    def crown_set(self) -> CrownSet:
        return CrownSet.from_dentition(Dentition.of(self.crowns), load_crown_model())

    def fit_shapes(self, space: ShapeSpace, basis: str) -> DentitionEstimate:
        """Fit `space` to the crowns and, if `basis` is `outline`, to the outlines."""
        return estimate_shapes(space, self.crown_set, self.outlines if basis == "outline" else {}, {})

    def compute_root_errors(self, predicted: Mapping[int, WholeTooth]) -> tuple[Array, Array]:
        """Return the distances in mm from points of the true roots to the prediction, and their ratios to its band."""
        distances, bands = [], []
        for fdi in sorted(predicted.keys() & self.truth.keys()):
            points = self.truth[fdi].sample_points(1000)[0]
            points = points[self.crown_set.crowns[fdi].tree.query(points, distance_upper_bound=1)[0] > 1]
            closest = SurfaceIndex(predicted[fdi].mesh).find_closest(points)
            distances.append(closest.distances)
            bands.append(closest.interpolate_values(predicted[fdi].point_data[UNCERTAINTY]))
        return np.concatenate(distances), np.concatenate(distances) / np.maximum(np.concatenate(bands), 1e-6)


def calibrate_band(ratios: Iterable[Array]) -> float:
    """Return the factor that covers 90% of the average patient's roots, given each patient's error ratios."""
    return float(np.quantile([np.quantile(patient, np.linspace(0, 1, 1001)) for patient in ratios], 0.9))
