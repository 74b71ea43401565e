"""Correspondences between a drawn outline and the projected silhouette of a tooth."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from orthoteeth.geometry.rigid import Array, normalize_vectors, transform_points
from orthoteeth.inpainting.mesh_topology import resample_loop
from orthoteeth.inpainting.outline_samples import SampledOutline
from orthoteeth.inpainting.panoramic_projection import compute_projection_jacobian, compute_rays, project_points
from orthoteeth.inpainting.shape_estimate import ShapeEstimate, rank_distances
from orthoteeth.io.outlines import trace_mask_outline

_MATCH_WIDTH_MM = 0.4
_PIXEL_MM = 0.15


@dataclass(frozen=True)
class SilhouetteMatch:
    """Each outline sample's corresponding point on the silhouette."""

    vertices: Array  # indices of the mesh vertices along the silhouette
    blend: Array  # (samples, vertices) soft assignment
    points: Array  # (samples, 3) in the projection's local frame
    normals: Array  # (samples, 2) in the image
    residuals: Array  # how far the silhouette lies outside each sample, in mm
    weights: Array


def match_silhouette(
    outline: SampledOutline, estimate: ShapeEstimate, to_local: Array, coefficients: Array, shear: bool
) -> SilhouetteMatch:
    """Match `outline` to the silhouette of `estimate`. The assignment is soft, and so continuous in the input.

    Args:
        outline: The drawn outline.
        estimate: The tooth.
        to_local: (4, 4) from the shape model's frame to the projection's local frame.
        coefficients: The local projection.
        shear: Whether to align the tilts before matching, as the first iterations need.
    """
    to_local, coefficients = to_local.astype(np.float32), coefficients.astype(np.float32)
    points, normals = transform_points(to_local, estimate.vertices), estimate.normals @ to_local[:3, :3].T
    # The silhouette crosses the edges from a front-facing vertex to a back-facing one.
    facing = np.einsum("nx,nx->n", normals, compute_rays(coefficients, points))
    starts, ends = estimate.model.mesh.edges.T
    is_front = facing > 0
    crossing = np.flatnonzero(is_front[starts] > is_front[ends])
    front, back = starts[crossing], ends[crossing]
    fraction = (facing[front] / (facing[front] - facing[back]))[:, None]
    contour, normals = (values[front] + fraction * (values[back] - values[front]) for values in (points, normals))
    jacobian = compute_projection_jacobian(coefficients, contour)
    # The image's normal n solves J.T @ n = normal, here by the adjugate of J @ J.T.
    gram, projected_normals = np.einsum("nax,nbx->abn", jacobian, jacobian), np.einsum("nax,nx->an", jacobian, normals)
    outward = normalize_vectors((gram[[1, 0], [1, 0]] * projected_normals - gram[0, 1] * projected_normals[::-1]).T)
    projected = project_points(coefficients, contour)
    # Where roots superimpose, part of the contour lies inside the silhouette.
    probes = projected + 0.55 * outward
    squares = rank_distances(probes, project_points(coefficients, points)).min(1) + (probes**2).sum(1)
    occlusion = np.clip(0.5 - np.sqrt(np.maximum(squares, 0)), 0, 0.15) * 20
    features = np.column_stack([_align_silhouette(projected, outline.points, shear), 1.2 * outward, occlusion])
    squares = rank_distances(np.column_stack([outline.points, 1.2 * outline.normals, 0 * outline.weights]), features)
    logits = (squares.min(1, keepdims=True) - squares).astype(np.float32) / _MATCH_WIDTH_MM**2
    blend = np.exp(np.maximum(logits, -30))
    blend /= blend.sum(1, keepdims=True)
    mean_outward = blend @ outward
    residuals = blend @ (projected * outward).sum(1) - (outline.points * mean_outward).sum(1)
    normals = normalize_vectors(mean_outward)
    weights = outline.weights * np.maximum((normals * outline.normals).sum(1), 0.05) ** 2
    vertices = np.where(fraction[:, 0] < 0.5, front, back)
    return SilhouetteMatch(vertices, blend, blend @ contour, normals, residuals, weights)


def trace_silhouette(points: Array) -> Array:
    """Return the polygon around a tooth's densely sampled and projected surface `points`, in mm."""
    origin = points.min(0) - 5 * _PIXEL_MM
    columns, rows = np.round((points - origin) / _PIXEL_MM).astype(int).T
    mask = np.zeros((rows.max() + 6, columns.max() + 6), bool)
    mask[rows, columns] = True
    polygon = trace_mask_outline(ndimage.binary_closing(mask, iterations=2)) * _PIXEL_MM + origin
    return resample_loop(ndimage.gaussian_filter1d(resample_loop(polygon, _PIXEL_MM), 1.5, axis=0, mode="wrap"), 0.5)


def _align_silhouette(silhouette: Array, outline: Array, shear: bool) -> Array:
    """Stretch `silhouette` to the height of `outline`, so that the apices correspond, and optionally shear it."""
    x, y = silhouette.T
    y = outline[:, 1].min() + (y - y.min()) / np.ptp(y) * np.ptp(outline[:, 1])
    if shear:
        x = x + np.polyval(np.polyfit(outline[:, 1], outline[:, 0], 1) - np.polyfit(y, x, 1), y)
    return np.column_stack([x, y])
