"""Registration of one tooth between two scans that have different vertices and gum lines."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from orthoteeth.anatomy.crown import Crown
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.registration import refine_poses
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, to_rotation_matrix
from orthoteeth.geometry.surface_fit import fit_surfaces
from orthoteeth.table import Cell, round_cell

PRECISE_MISFIT_MM, _MAX_MISFIT_MM = 0.05, 0.1
_CBCT_TOLERANCE_FACTOR = 1.4  # a CBCT blurs a tooth
_MAX_RESIDUAL_MM = 0.6  # half of another tooth can fit by chance, which the median misfit does not show
_MIN_OVERLAP = 0.4
_SAMPLE_COUNT = 2000
_LIKELY_ROTATIONS = make_pose(to_rotation_matrix(np.radians([[0, 0, 0], [0, 0, 30], [0, 0, -30], [0, 0, 180]])), 0.0)
_ALL_ROTATIONS = make_pose(Rotation.create_group("I").as_matrix(), 0.0)


@dataclass(frozen=True)
class ToothFit:
    """The result of `fit_tooth`.

    Attributes:
        matrix: Maps the first tooth to the second.
        overlap: The fraction of the smaller surface that the other one covers.
        residual: The mean distance in mm over that part.
        misfit: The median distance without any uniform offset, which brackets, attachments and wear hardly change.
        tolerance_factor: The factor on every limit for `misfit`.
    """

    matrix: Array
    overlap: float
    residual: float
    misfit: float
    tolerance_factor: float

    @property
    def is_good(self) -> bool:
        is_close = self.misfit < self.tolerance_factor * _MAX_MISFIT_MM and self.residual < _MAX_RESIDUAL_MM
        return is_close and self.overlap > _MIN_OVERLAP

    @property
    def cells(self) -> tuple[Cell, ...]:
        """The residual, misfit and overlap, rounded for a table."""
        distances = (round(mm, 3) if np.isfinite(mm) else None for mm in (self.residual, self.misfit))
        return *distances, round_cell(self.overlap)


def fit_tooth(first: Mesh, second: Mesh, crowns: tuple[Crown, Crown]) -> ToothFit:
    """Register `first` to `second`, from the frames of their `crowns` and, if that fits badly, from all directions."""
    is_swapped = first.areas.sum() > second.areas.sum()  # a crown is found in a whole tooth, but not the reverse
    part, whole = (second, first) if is_swapped else (first, second)
    source, target = crowns[::-1] if is_swapped else crowns
    model, scene = PointCloud.sample_mesh(part, 150), PointCloud.sample_mesh(whole, 2500)
    pair = PointCloud.sample_mesh(part, _SAMPLE_COUNT), SurfaceIndex(whole)
    factor = _CBCT_TOLERANCE_FACTOR if source.rooted or target.rooted else 1.0
    fits = []
    for rotations in (_LIKELY_ROTATIONS, _ALL_ROTATIONS):
        starts = target.frame @ rotations @ invert_pose(source.frame)
        poses, errors = refine_poses(model, scene, starts, [3, 2, 2, 1.5, 1, 1, 0.7])
        fit = fit_surfaces([pair], poses[errors.clip(max=0.25).mean(1).argmin()])
        distances = fit.signed_distances[0][np.isfinite(fit.signed_distances[0])]
        misfit = float(np.median(np.abs(distances + fit.offset))) if len(distances) else np.inf
        matrix = invert_pose(fit.matrix) if is_swapped else fit.matrix
        fits.append(ToothFit(matrix, len(distances) / _SAMPLE_COUNT, float(fit.residuals[0]), misfit, factor))
        if fits[-1].is_good and misfit < PRECISE_MISFIT_MM:
            break
    return min(fits, key=lambda fit: (not fit.is_good, fit.misfit))
