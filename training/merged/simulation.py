"""Label maps with each jaw's teeth fused into one label, made from whole teeth whose numbers are known."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.signal import fftconvolve
from scipy.spatial.transform import Rotation

from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, make_pose, transform_points
from orthoteeth.geometry.voxels import voxelize_mesh


@dataclass(frozen=True)
class MergedLabels:
    """`labels` is indexed (k, j, i), and holds 3 for the upper teeth and 4 for the lower, as DentalSegmentator does."""

    teeth: Mapping[int, Mesh]
    labels: Array
    ijk_to_lps: Array

    @classmethod
    def from_teeth(
        cls, teeth: Mapping[int, Mesh], spacing: Array, closing_radius: float, seed: int = 0
    ) -> "MergedLabels":
        """Voxelise the teeth in a random pose, with `spacing` mm along i, j and k.

        A morphological closing with a ball of `closing_radius` mm fills the gaps between teeth and between roots.
        """
        rng = np.random.default_rng(seed)
        transform = make_pose(Rotation.random(random_state=rng).as_matrix(), rng.normal(0, 50, 3))
        moved = {fdi: tooth.moved(transform) for fdi, tooth in teeth.items()}
        points = np.vstack([tooth.points for tooth in moved.values()])
        matrix = make_pose(np.diag(spacing), points.min(0) - 3)
        labels = np.zeros(((np.ptp(points, axis=0) + 6) / spacing).astype(int)[::-1], np.uint8)
        for value, jaw in enumerate(ROWS, start=3):
            union = np.zeros(labels.shape, bool)
            for fdi in select_row(moved, jaw):
                box = _compute_bounding_box(moved[fdi], matrix=matrix)
                union[box] |= _voxelise_mesh(moved[fdi], matrix, box)
            labels[_close_mask(union, spacing[::-1], closing_radius)] = value
        return cls(moved, labels, matrix)

    def compute_dice(self, predicted: Mapping[int, Mesh]) -> dict[int, float]:
        """Return each true tooth's Dice coefficient with the predicted tooth of the same number."""
        scores = dict.fromkeys(self.teeth, 0.0)
        for fdi in self.teeth.keys() & predicted.keys():
            box = _compute_bounding_box(self.teeth[fdi], predicted[fdi], matrix=self.ijk_to_lps)
            expected, actual = (_voxelise_mesh(teeth[fdi], self.ijk_to_lps, box) for teeth in (self.teeth, predicted))
            scores[fdi] = float(2 * (expected & actual).sum() / (expected.sum() + actual.sum()))
        return scores


def _compute_bounding_box(*meshes: Mesh, matrix: Array) -> tuple[slice, ...]:
    cells = transform_points(np.linalg.inv(matrix), np.vstack([mesh.points for mesh in meshes]))[:, ::-1].astype(int)
    return tuple(map(slice, cells.min(0), cells.max(0) + 2))


def _voxelise_mesh(mesh: Mesh, matrix: Array, box: tuple[slice, ...]) -> Array:
    shifted = matrix @ make_pose(np.eye(3), [side.start for side in box[::-1]])
    return voxelize_mesh(mesh, shifted, tuple(side.stop - side.start for side in box))


def _close_mask(mask: Array, spacing: Array, radius: float) -> Array:
    steps = np.ogrid[tuple(slice(-extent, extent + 1) for extent in (radius / spacing).astype(int))]
    ball = sum((step * size) ** 2 for step, size in zip(steps, spacing, strict=True)) <= radius**2

    def dilate_mask(region: Array) -> Array:
        return fftconvolve(region.astype(np.float32), np.float32(ball), "same") > 0.5

    return ~dilate_mask(~dilate_mask(mask))
