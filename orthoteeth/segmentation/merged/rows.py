"""Groups pieces by jaw, and slices those that still hold several teeth."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.segmentation.merged.arch import ArchCurve
from orthoteeth.segmentation.merged.profiles import ProfileCatalogue, ToothProfile
from orthoteeth.segmentation.merged.splitting import SURFACE_DEPTH_MM, VoxelSolid

_MAX_ROW_SPREAD_MM = 6.5  # median absolute deviation of the pieces' heights, above which they are two rows
_MIN_WIDTH_MM = 4.0
_MIN_SLICING_GAIN = 4.0  # in the mean log-likelihood


class PieceRow(NamedTuple):
    """The arch of one jaw, and the profile of each of its pieces."""

    arch: ArchCurve
    profiles: dict[int, ToothProfile]


def build_rows(
    solid: VoxelSolid, pieces: Array, apical: Array, catalogue: ProfileCatalogue
) -> tuple[Array, list[PieceRow]]:
    """Return each voxel's piece after slicing, and one row, or two if the label holds both jaws."""
    pieces, rows = pieces.copy(), []
    for members, occlusal in _group_by_jaw(solid, pieces, apical):
        is_surface = solid.compute_surface_mask(pieces)
        surfaces = [solid.points[is_surface & (pieces == piece)] for piece in members]
        centres = [ToothProfile.from_points(own, occlusal, np.cross(occlusal, [1, 2, 3])).centre for own in surfaces]
        arch = ArchCurve.fit_to_centres(np.array(centres), occlusal)
        unsliced = [_measure_piece(own, centre, arch) for own, centre in zip(surfaces, centres, strict=True)]
        # Only one jaw's tooth types are compared, because half an upper incisor resembles a lower one.
        jaw = np.reshape([catalogue.compute_log_likelihoods(p) for p in unsliced], (-1, 2, 8)).max(2).sum(0).argmax()
        jaw_catalogue = replace(catalogue, profiles=catalogue.profiles[8 * jaw : 8 * jaw + 8])
        rows.append(PieceRow(arch, {}))
        for piece, profile in zip(members, unsliced, strict=True):
            voxels = np.flatnonzero(pieces == piece)
            for mask, sliced in _slice_piece(solid.points[voxels], is_surface[voxels], profile, arch, jaw_catalogue):
                pieces[voxels[mask]] = new_piece = int(pieces.max()) + 1
                rows[-1].profiles[new_piece] = sliced
    return pieces, rows


def _measure_piece(surface_points: Array, centre: Array, arch: ArchCurve) -> ToothProfile:
    return ToothProfile.from_points(surface_points, arch.occlusal, arch.project_point(centre)[1], SURFACE_DEPTH_MM)


def _group_by_jaw(solid: VoxelSolid, pieces: Array, apical: Array) -> list[tuple[list[int], Array]]:
    """Return the pieces and the occlusal direction of each row."""
    labels = np.unique(pieces[pieces > 0])
    if len(labels) < 2:
        return []
    clouds = [solid.points[pieces == label] for label in labels]
    centres = np.array([cloud.mean(0) for cloud in clouds])
    if np.median(np.abs((centres - centres.mean(0)) @ apical)) < _MAX_ROW_SPREAD_MM:
        return [(labels.tolist(), -apical)]
    # A tooth tapers toward its apex. The plane that best separates the two tapers corrects the few exceptions.
    tapers = np.sign([(((cloud - cloud.mean(0)) @ apical) ** 3).sum() for cloud in clouds])
    design = np.c_[centres, np.ones(len(labels))]
    sides = np.sign(design @ np.linalg.lstsq(design, tapers, rcond=None)[0])
    return [(labels[sides == side].tolist(), -side * apical) for side in (1, -1) if (sides == side).sum() > 1]


def _slice_piece(
    points: Array, is_surface: Array, profile: ToothProfile, arch: ArchCurve, catalogue: ProfileCatalogue
) -> list[tuple[Array, ToothProfile]]:
    """Cut a piece into the number of equal slices that most resemble teeth. Return each one's mask and profile."""

    def score_slices(slices: list[tuple[Array, ToothProfile]]) -> float:
        penalty = _MIN_SLICING_GAIN if len(slices) > 1 else 0
        return np.mean([catalogue.compute_log_likelihoods(own).max() for _, own in slices]) - penalty

    positions = (points - profile.centre) @ normalize_vectors(
        arch.project_point(profile.centre)[1] + profile.frame[:3, 0]
    )
    low, high = np.percentile(positions[(points - profile.centre) @ profile.frame[:3, 2] > -4], (0.5, 99.5))
    candidates = [[(np.ones(len(points), bool), profile)]]
    for count in range(2, min(int((high - low) / _MIN_WIDTH_MM), 6) + 1):
        masks = ((positions - low) / (high - low) * count).clip(0, count - 1).astype(int) == np.arange(count)[:, None]
        if (masks & is_surface).sum(1).min() > 200:
            candidates.append([(m, _measure_piece(points[m & is_surface], points[m].mean(0), arch)) for m in masks])
    return max(candidates, key=score_slices)
