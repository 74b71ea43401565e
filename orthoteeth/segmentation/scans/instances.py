"""Groups the labeller's point predictions into separate teeth, each with a slot."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import softmax

from orthoteeth.geometry.cloud import group_by_voxel
from orthoteeth.geometry.mesh import compute_lengths, sum_by_group
from orthoteeth.geometry.rigid import Array, transform_points
from orthoteeth.segmentation.scans.network import SLOT_COUNT
from orthoteeth.segmentation.scans.prediction import PointPrediction
from orthoteeth.segmentation.sequence import number_row

_VOTE_SIGMA_MM = 1.0  # scatter of the votes for one tooth's centre
_MIN_SEPARATION_MM = 3.0
_MIN_VOTE_PROBABILITY = 0.9  # A pad of gum rarely reaches it.
_MIN_THIRD_MOLAR_PROBABILITY = 0.88  # mean over its points: above 0.92 for teeth, even partly erupted
_MIN_AREA_MM2 = 4.0
_MIN_SEEN_FRACTION = 0.7  # of a tooth's area in the view that sees the second most
_MAX_RADIUS_MM = 8.0  # of a crown
_SLOT_WIDTHS_MM = np.array([10, 10, 10.5, 7, 7, 7.2, 6, 6.8, 6.8, 6, 7.2, 7, 7, 10.5, 10, 10])


class ToothInstances(NamedTuple):
    """The teeth of one scan."""

    slots: Array
    margins: Array  # log-odds of each tooth's slot against the next best
    probabilities: Array  # (points, 1 + teeth): of the gum, and then of each tooth


def find_tooth_instances(prediction: PointPrediction) -> ToothInstances:
    """Cluster the points' votes for tooth centres, and assign slots to the clusters in order along the arch."""
    is_voter = prediction.tooth > 0.02
    votes = transform_points(prediction.frame, prediction.centres[is_voter])
    slot_probabilities = prediction.slots[is_voter]
    weights = (prediction.cloud.areas * (prediction.tooth > _MIN_VOTE_PROBABILITY))[is_voter]
    centres = _find_vote_modes(votes, weights)
    if not len(centres):
        return ToothInstances(np.zeros(0, int), np.zeros(0), np.ones((len(is_voter), 1)))
    affinities = -cdist(votes, centres, "sqeuclidean") / (2 * _VOTE_SIGMA_MM**2)
    memberships = softmax(affinities, axis=1) * weights[:, None]
    areas = memberships.sum(0)
    profiles = memberships.T @ slot_probabilities / areas[:, None]
    order = _sort_along_arch(centres, profiles)
    transitions = _compute_transition_scores(centres[order])
    drop_scores = -np.minimum(areas / 8, 12)
    # A lump behind the row contradicts no neighbour's number, so a third molar needs a confident prediction.
    tooth = prediction.tooth[is_voter]
    crown_memberships = (affinities.argmax(1) == np.arange(len(centres))[:, None]) & (tooth > 0.5)
    is_unconfident = crown_memberships @ (tooth - _MIN_THIRD_MOLAR_PROBABILITY) < 0
    drop_scores[is_unconfident & np.isin(profiles.argmax(1), (0, SLOT_COUNT - 1))] = 5
    row = number_row(np.log(profiles[order]), drop_scores[order], transitions)
    kept = order[row.slots >= 0]
    probabilities = np.zeros((len(is_voter), 1 + len(kept)), np.float32)
    if len(kept):
        # A point whose vote is over 5 mm from every kept tooth belongs to something else, such as a dropped cluster.
        is_tooth = prediction.tooth[is_voter] * (affinities[:, kept].max(1) > -(5.0**2) / 2)
        agreement = np.log(slot_probabilities @ profiles[kept].T + 1e-3)
        probabilities[is_voter, 1:] = softmax(affinities[:, kept] / 3 + agreement, axis=1) * is_tooth[:, None]
    probabilities[:, 0] = 1 - probabilities.sum(1)
    _complete_missed_teeth(prediction, probabilities)
    return ToothInstances(row.slots[row.slots >= 0], row.margins[row.slots >= 0], probabilities)


def _complete_missed_teeth(prediction: PointPrediction, probabilities: Array) -> None:
    """Where two views see a tooth that others mostly miss, copy its `probabilities` to the other views' points.

    Otherwise the views would tie, and leave a ragged part of a barely erupted tooth.
    """
    points, areas = prediction.cloud.points, prediction.cloud.areas
    view_areas = (areas * (prediction.views == np.unique(prediction.views)[:, None])) @ probabilities
    is_missed = view_areas < _MIN_SEEN_FRACTION * np.sort(view_areas, axis=0)[-2]
    for label in np.flatnonzero(is_missed[:, 1:].any(0)) + 1:
        is_near = compute_lengths(points - np.average(points, 0, areas * probabilities[:, label])) < _MAX_RADIUS_MM
        is_target = is_missed[prediction.views, label]
        sources, targets = np.flatnonzero(is_near & ~is_target), np.flatnonzero(is_near & is_target)
        if len(sources):
            nearest = sources[KDTree(points[sources]).query(points[targets])[1]]
            is_copied = (probabilities[nearest, label] > 0.5) & (probabilities[targets, 0] > probabilities[nearest, 0])
            probabilities[targets[is_copied]] = probabilities[nearest[is_copied]]


def _find_vote_modes(votes: Array, weights: Array) -> Array:
    """Find the modes of the weighted (n, 3) votes by mean shift."""
    sums = sum_by_group(group_by_voxel(votes, _VOTE_SIGMA_MM / 2), np.c_[votes * weights[:, None], weights])
    sums = sums[sums[:, 3] > 0]
    bins = sums[:, :3] / sums[:, 3:]
    modes, tree = bins[np.unique(group_by_voxel(bins, 1.5 * _VOTE_SIGMA_MM), return_index=True)[1]], KDTree(bins)
    for _ in range(12):
        kernel = KDTree(modes).sparse_distance_matrix(tree, 2.5 * _VOTE_SIGMA_MM, output_type="coo_matrix")
        kernel.data = np.exp(-((kernel.data / _VOTE_SIGMA_MM) ** 2) / 2)
        totals = kernel @ sums
        modes = totals[:, :3] / totals[:, 3:]
    modes = modes[np.argsort(-totals[:, 3])[: (totals[:, 3] > _MIN_AREA_MM2).sum()]]
    peaks: list[Array] = []
    for mode in modes:
        if all(np.linalg.norm(mode - peak) > _MIN_SEPARATION_MM for peak in peaks):
            peaks.append(mode)
    return np.array(peaks)


def _sort_along_arch(centres: Array, profiles: Array) -> Array:
    """Return the order of the teeth. The predicted slots dominate, because crowded teeth stand side by side."""
    expected_slots = profiles**2 @ np.arange(profiles.shape[1]) / (profiles**2).sum(1)
    kernel = np.exp(-((np.linalg.norm(centres[:, None] - centres, axis=2) / 9) ** 2))
    return np.argsort(0.7 * expected_slots + 0.3 * kernel @ expected_slots / kernel.sum(1))


def _compute_transition_scores(centres: Array) -> Array:
    """Return `number_row`'s `steps`, which favour skipping slots where there is space for the missing teeth."""
    positions = np.cumsum(_SLOT_WIDTHS_MM) - _SLOT_WIDTHS_MM / 2
    distances = np.linalg.norm(centres[:, None] - centres, axis=2)
    excess = distances[:, :, None, None] - np.abs(positions - positions[:, None])
    return -np.minimum((np.maximum(np.abs(excess) - 2.0, 0) / 2.5) ** 2, np.where(excess > 0, 5, 2.5))
