"""Application of the root predictor to a fitted dentition: its input features, and the corrected estimates."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from orthoteeth.anatomy.jaw_frame import get_typical_centre
from orthoteeth.anatomy.numbering import PERMANENT, get_jaw, get_tooth_position
from orthoteeth.geometry.rigid import Array, invert_pose, normalize_vectors, to_rotation_vector, transform_points
from orthoteeth.inpainting.estimation import DentitionEstimate
from orthoteeth.inpainting.neighbour_features import compute_neighbour_features
from orthoteeth.inpainting.panoramic_projection import compute_projection_jacobian
from orthoteeth.inpainting.predictor import RootPredictor
from orthoteeth.inpainting.shape_estimate import rank_distances
from orthoteeth.networks.tensors import to_array, to_tensor

_NEIGHBOUR_RANGE_MM = 18.0  # between crown centres


def correct_estimates(predictors: Sequence[RootPredictor], fit: DentitionEstimate) -> DentitionEstimate:
    """Displace the estimates by the mean prediction of an ensemble, and replace their deviations by its error scale."""
    if not predictors:
        return fit
    points, teeth = map(to_tensor, compute_features(fit))
    indices = to_tensor(np.array([PERMANENT.index(fdi) for fdi in fit.estimates]))
    with torch.no_grad():
        outputs = [predictor(points, teeth, indices, 0 * indices) for predictor in predictors]
    displacements, log_scales = (to_array(torch.stack(values).mean(0)) for values in zip(*outputs, strict=True))
    estimates, deviations = {}, {}
    for index, (fdi, estimate) in enumerate(fit.estimates.items()):
        interpolation = estimate.model.control_points.interpolation
        estimates[fdi] = replace(estimate, displacement=interpolation @ displacements[index])
        deviations[fdi] = np.exp(interpolation @ log_scales[index])
    return replace(fit, estimates=estimates, deviations=deviations)


def compute_features(fit: DentitionEstimate) -> tuple[Array, Array]:
    """Return the predictor's (teeth, control vertices, features) and (teeth, features) inputs.

    Vectors are in each shape model's frame, so left and right teeth look alike. Each feature is scaled to about one.
    No feature describes the gum line, because a simulated one reveals the root's axis.
    """
    point_rows, tooth_rows = [], []
    for fdi, estimate in fit.estimates.items():
        model, vertices = estimate.model, estimate.model.control_points.indices
        points, to_model = estimate.vertices[vertices], invert_pose(estimate.pose)
        outline_residuals, outline_weights, projection = _compute_outline_features(fit, fdi)
        point_features = [
            points - model.mean[vertices],
            points - transform_points(to_model, fit.crown_estimates[fdi].points[vertices]),
            3 * outline_residuals,
            _compute_neighbour_offsets(fit, fdi),
            estimate.normals[vertices],
            model.mean[vertices] / [4, 4, 8],
            model.depth[vertices] / model.depth.max(),
            2 * fit.deviations[fdi][vertices],
            10 * _compute_crown_residuals(fit, fdi),
            outline_weights,
        ]
        point_rows.append(np.column_stack(point_features))
        rotation = to_rotation_vector(estimate.mean_rotation.T @ estimate.pose[:3, :3])
        typical_centre = transform_points(fit.crown_set.jaw_frames[get_jaw(fdi)], get_typical_centre(fdi))
        offset = np.clip((estimate.pose[:3, 3] - typical_centre) @ estimate.mean_rotation / 2, -3, 3)
        identity = np.r_[np.arange(1, 9) == get_tooth_position(fdi), get_jaw(fdi) == "upper", model.root_count - 1]
        tooth_rows.append(np.r_[6 * rotation, offset, estimate.code[:5], projection, identity])
    return np.array(point_rows), np.hstack([tooth_rows, compute_neighbour_features(fit)])


def _compute_crown_residuals(fit: DentitionEstimate, fdi: int) -> Array:
    """Return the scan's mean height above the estimate around each control vertex."""
    estimate = fit.estimates[fdi]
    cloud = fit.crown_set.crowns[fdi].downsample_cloud(0.7)
    nearest, heights = estimate.measure_heights(cloud.points)
    weights = estimate.model.control_points.pooling[nearest].T * cloud.areas
    return weights @ heights.clip(-0.3, 0.3) / (weights.sum(1) + 1)


def _compute_neighbour_offsets(fit: DentitionEstimate, fdi: int) -> Array:
    """Return the direction from each control vertex to the nearest other tooth, with a length that decays with it."""
    estimate, neighbours = fit.estimates[fdi], [np.full((1, 3), 1e3)]
    for other_fdi, other in fit.estimates.items():
        is_near = math.dist(other.pose[:3, 3], estimate.pose[:3, 3]) < _NEIGHBOUR_RANGE_MM
        if is_near and other_fdi != fdi and get_jaw(other_fdi) == get_jaw(fdi):
            neighbours.append(other.points[::3] - estimate.pose[:3, 3])
    points = estimate.vertices[estimate.model.control_points.indices]
    others = (np.vstack(neighbours) @ estimate.pose[:3, :3]).astype(np.float32)
    offsets = others[rank_distances(points, others).argmin(1)] - points
    return normalize_vectors(offsets) * np.exp(-np.linalg.norm(offsets, axis=1, keepdims=True).clip(max=40) / 2)


def _compute_outline_features(fit: DentitionEstimate, fdi: int) -> tuple[Array, Array, Array]:
    """Return each control vertex's mean offset to the outline and its weight, and a description of the projection."""
    estimate, outlines = fit.estimates[fdi], fit.outlines
    pooling = estimate.model.control_points.pooling
    if outlines is None or fdi not in outlines.teeth:
        return np.zeros((pooling.shape[1], 3)), np.zeros(pooling.shape[1]), np.zeros(6)
    match, coefficients = outlines.matches[fdi], outlines.get_coefficients(fdi)
    rotation = (outlines.to_local[fdi] @ estimate.pose)[:3, :3]
    outward = normalize_vectors(
        (match.normals[:, None] @ compute_projection_jacobian(coefficients, match.points))[:, 0]
    )
    weights = (match.blend @ pooling[match.vertices]).T * match.weights
    totals = weights.sum(1)
    offsets = weights @ (-outward @ rotation * match.residuals.clip(-1.5, 1.5)[:, None]) / (totals[:, None] + 0.5)
    ray = normalize_vectors(np.cross(coefficients[1:4], coefficients[6:])) @ rotation
    scalars = [coefficients[8] - 1, outlines.state[outlines.indices[fdi], -1], min(outlines.residual_sd, 0.6)]
    return offsets, totals / (totals + 0.5), np.r_[1, 3 * ray[::2] * np.sign(ray[1]), 5 * np.array(scalars)]
