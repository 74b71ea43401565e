"""The point data of a reconstructed tooth: which vertices are predicted, and their uncertainty."""

from collections.abc import Mapping

import numpy as np

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import invert_pose, transform_points
from orthoteeth.inpainting.estimation import DentitionEstimate
from orthoteeth.inpainting.result import WholeTooth


def build_whole_tooth(fdi: int, mesh: Mesh, fit: DentitionEstimate, bands: Mapping[str, float]) -> WholeTooth:
    """Add point data to a stitched tooth. The uncertainty is the estimate's deviation times a factor from `bands`."""
    estimate, crown, deviations = fit.estimates[fdi], fit.crown_set.crowns[fdi], fit.deviations[fdi]
    predicted = np.arange(len(mesh.points)) >= len(crown.surface.points)
    distances, nearest = estimate.tree.query(transform_points(invert_pose(estimate.pose), mesh.points[predicted]), 3)
    weights = 1 / (distances + 0.1) ** 2
    to_scan = np.minimum(crown.tree.query(mesh.points[predicted], distance_upper_bound=1.0)[0], 1.0)
    factor, uncertainty = bands["outline" if fit.has_outline(fdi) else "crown"], np.zeros(len(predicted))
    uncertainty[predicted] = factor * (deviations[nearest] * weights).sum(1) / weights.sum(1) * (0.3 + 0.7 * to_scan)
    return WholeTooth.from_arrays(mesh, predicted, ~predicted & crown.had_root, uncertainty)
