"""Priors on the poses of roots: axial rotation, tilt, alignment along the arch, and clearance between neighbours.

The first three are Student's t distributions, so a tooth whose crown is far out of position stays there.
"""

from collections.abc import Container, Sequence

import numpy as np

from orthoteeth.anatomy.numbering import ROWS, get_jaw, get_tooth_position
from orthoteeth.geometry.rigid import Array, normalize_vectors, transform_points
from orthoteeth.inpainting.normal_equations import NormalEquations
from orthoteeth.inpainting.separation import list_neighbour_pairs
from orthoteeth.inpainting.shape_estimate import ShapeEstimate
from orthoteeth.inpainting.shape_space import compute_tooth_correlations

# Chosen by cross-validation on the training patients.
_DEGREES_OF_FREEDOM = 4
_AXIAL_ROTATION_SD = np.radians(10.0)
_TILT_SD = np.radians([4.0, 12.0, 3.5, 6.0])  # under each correlation kernel, then independent for each tooth
_ALIGNMENT_SD_MM = 0.8
_CLEARANCE_MM, _CLEARANCE_WEIGHT = 1.0, 2.0
_LEVELS_MM, _SLICE_MM = np.arange(3.0, 24.0, 2.0), 0.8  # cross-sections below the deeper crown's centre
_SAMPLE_COUNT = 450  # vertices of a tooth in its cross-sections
_LENGTH_INDEX = 6  # of the root length among an estimate's parameters

type _Residuals = tuple[Array, Array]  # the (residuals, teeth, parameters) Jacobian and the values, in SDs


def add_axial_rotation_prior(system: NormalEquations, estimates: Sequence[ShapeEstimate]) -> Array:
    """Constrain the rotations about the long axes, which a round crown leaves undetermined. Return their costs."""
    rotations = np.array([estimate.mean_rotation.T @ estimate.pose[:3, :3] for estimate in estimates])
    angles = np.arctan2(rotations[:, 1, 0] - rotations[:, 0, 1], rotations[:, 0, 0] + rotations[:, 1, 1])
    precision = 1 / (_AXIAL_ROTATION_SD**2 + angles**2 / _DEGREES_OF_FREEDOM)
    column = -4 - len(estimates[0].code)
    system.blocks[:, column, column] += precision
    system.gradient[:, column] += precision * angles
    return _DEGREES_OF_FREEDOM * np.log1p((angles / _AXIAL_ROTATION_SD) ** 2 / _DEGREES_OF_FREEDOM)


def add_root_pose_priors(
    system: NormalEquations, teeth: Sequence[int], estimates: Sequence[ShapeEstimate], mode_count: int
) -> None:
    """Add the priors that couple the teeth of a jaw. They act on the poses and the leading `mode_count` modes."""
    terms = (_compute_tilt_residuals, _compute_alignment_residuals, _compute_clearance_residuals)
    jacobians, residuals = zip(*(term(teeth, estimates, mode_count) for term in terms), strict=True)
    system.add_coupled_residuals(np.concatenate(jacobians, dtype=np.float32), np.concatenate(residuals))


def list_adjacent_triples(teeth: Container[int]) -> list[tuple[int, ...]]:
    """Return every three consecutive teeth of a jaw that are all in `teeth`, excluding third molars."""
    triples = (row[start : start + 3] for row in ROWS.values() for start in range(1, len(row) - 3))
    return [triple for triple in triples if all(fdi in teeth for fdi in triple)]


def _compute_tilt_residuals(teeth: Sequence[int], estimates: Sequence[ShapeEstimate], mode_count: int) -> _Residuals:
    """Compute each root's mesial and buccal tilt from its mean direction, decorrelated between the teeth of a jaw."""
    mean_axes = normalize_vectors(np.array([each.model.axis_weights @ each.model.mean for each in estimates]))
    axes = np.array([each.model.axis_weights @ each.vertices for each in estimates])[:, None]
    directions = normalize_vectors(np.eye(3)[:2] - mean_axes[:, :2, None] * mean_axes[:, None])
    directions = directions @ np.array([each.mean_rotation.T @ each.pose[:3, :3] for each in estimates])
    tilts = (directions * normalize_vectors(axes)).sum(2)
    directions = (directions - tilts[..., None] * normalize_vectors(axes)) / np.linalg.norm(axes, axis=2, keepdims=True)
    by_code = directions @ np.array([each.model.axis_modes[:, :mode_count] for each in estimates])
    jacobians = np.concatenate([np.cross(axes, directions), 0 * directions, by_code], axis=2)
    jaws = np.array([get_jaw(fdi) for fdi in teeth])
    shared = np.tensordot(_TILT_SD[:3] ** 2, compute_tooth_correlations(teeth), 1) * (jaws == jaws[:, None])
    variances = prior = _TILT_SD[3] ** 2 * np.array([9 if get_tooth_position(fdi) == 8 else 1 for fdi in teeth])
    for _ in range(3):  # expectation-maximisation of each tooth's independent variance
        independent = variances[:, None] * np.linalg.solve(shared + np.diag(variances), tilts)
        variances = (_DEGREES_OF_FREEDOM * prior + (independent**2).sum(1)) / (_DEGREES_OF_FREEDOM + 1)
    whitening = np.linalg.inv(np.linalg.cholesky(shared + np.diag(variances)))
    return np.concatenate(whitening[:, None, :, None] * jacobians.swapaxes(0, 1)), (whitening @ tilts).ravel()


def _compute_alignment_residuals(
    teeth: Sequence[int], estimates: Sequence[ShapeEstimate], mode_count: int
) -> _Residuals:
    """Compute the mesial and buccal offset of each root from the midpoint of the two adjacent ones."""
    triples = np.array([list(map(teeth.index, each)) for each in list_adjacent_triples(teeth)], int).reshape(-1, 3)
    poses, middle = np.array([each.pose for each in estimates])[triples], triples[:, 1]
    centres = np.array([each.model.root_weights @ each.vertices for each in estimates])[triples][:, :, None]
    directions = np.array([each.mean_rotation.T[:2] for each in estimates])[middle, None]
    directions = directions * np.array([-0.5, 1, -0.5])[:, None, None]
    offsets = (directions * transform_points(poses, centres)).sum((1, 3))
    offsets -= np.array([each.model.mean_root_offset for each in estimates])[middle]
    scales = (_ALIGNMENT_SD_MM**2 + offsets**2 / _DEGREES_OF_FREEDOM) ** -0.5
    directions = directions @ poses[..., :3, :3] * scales[:, None, :, None]
    by_code = directions @ np.array([each.model.root_modes[:, :mode_count] for each in estimates])[triples]
    jacobian = np.zeros((len(triples), 2, len(teeth), 6 + mode_count))
    rows = np.arange(len(triples))[:, None]
    jacobian[rows, :, triples] = np.concatenate([np.cross(centres, directions), directions, by_code], axis=3)
    return jacobian.reshape(-1, *jacobian.shape[2:]), (offsets * scales).ravel()


def _compute_clearance_residuals(
    teeth: Sequence[int], estimates: Sequence[ShapeEstimate], mode_count: int
) -> _Residuals:
    """Compute the deficit in each cross-section in which two roots are closer than the clearance.

    The gap is measured along the line between the sections' centroids, biased toward that line at the cervical level.
    Unlike surface normals, this direction stays valid when the roots intersect.
    """
    pairs = np.array([list(map(teeth.index, pair)) for pair in list_neighbour_pairs(teeth)], int).reshape(-1, 2)
    poses = np.array([each.pose for each in estimates])
    poses[:, :3, 3] -= poses[:, :3, 3].mean(0)  # keeps single precision accurate
    samples = [np.linspace(0, len(each.vertices) - 1, _SAMPLE_COUNT).astype(int) for each in estimates]
    points = np.array([each.vertices[indices] for each, indices in zip(estimates, samples, strict=True)])
    points = transform_points(poses.astype(np.float32), points)[pairs]
    apical = normalize_vectors(np.array([each.axis for each in estimates])[pairs].sum(1, keepdims=True))
    levels = (poses[pairs, :3, 3] * apical).sum(2).max(1)[:, None, None, None] + _LEVELS_MM[:, None]
    depths = apical[:, None].astype(np.float32) @ points.mT
    logits = np.square(depths - levels.astype(np.float32)) / -(_SLICE_MM**2)  # (pairs, 2, levels, samples)
    across = np.diff(_compute_softmax(logits) @ points, axis=1)[:, 0]
    across = across + 0.5 * across[:, :1]
    across = normalize_vectors(across - (across @ apical.mT) * apical).astype(np.float32)
    directions = np.stack([-across, across], axis=1)
    coordinates = directions @ points.mT
    blends = _compute_softmax(2 * logits - coordinates / 0.15)  # a soft minimum within each section
    gaps = np.einsum("pslv,pslv->pl", blends, coordinates)
    deficits = np.minimum(gaps - _CLEARANCE_MM * np.clip(_LEVELS_MM / 7, 0, 1), 0)
    both_present = np.exp(logits.max(3).min(1))
    precision = _CLEARANCE_WEIGHT * both_present * np.minimum(-deficits / 0.3, 1) * (1 + 3 * np.clip(-gaps / 0.3, 0, 1))
    pair, level = np.nonzero(precision > 1e-3)
    scales, jacobian = np.sqrt(precision[pair, level]), np.zeros((len(pair), len(teeth), 6 + mode_count))
    for index in np.unique(pairs[pair]):
        rows, side = np.nonzero(pairs[pair] == index)
        section = pair[rows], side, level[rows]
        local = directions[section] @ poses[index, :3, :3] * scales[rows, None]
        derivatives = estimates[index].compute_jacobian(samples[index], local, blends[section])
        jacobian[rows, index] = derivatives[:, : 6 + mode_count]
    jacobian[..., _LENGTH_INDEX] = 0  # crowded roots tilt and bend, but are not shorter
    return jacobian, deficits[pair, level] * scales


def _compute_softmax(logits: Array) -> Array:
    """Return the softmax over the last axis. Unlike scipy's, it avoids subnormal numbers, which are slow."""
    weights = np.exp(np.maximum(logits - logits.max(-1, keepdims=True), -30))
    return weights / weights.sum(-1, keepdims=True)
