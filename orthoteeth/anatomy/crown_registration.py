"""Registration of the crown model to the points of many teeth at once: first rigidly, then with its shape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orthoteeth.anatomy.crown_model import CrownType
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.columns import (
    compute_cross,
    compute_dot,
    compute_vertex_normals,
    rotate_columns,
    transform_columns,
)
from orthoteeth.geometry.nearest import NearestGrids, find_nearest
from orthoteeth.geometry.rigid import Array, make_pose, to_rotation_matrix

_SURFACE_NOISE_MM = 0.1
_REMATCH_MM = 0.06
_MM_PER_RADIAN, _MM_PER_MODE = 4.0, 0.06  # typical displacements of the surface
_INDEPENDENT_MM2 = 3.0  # patches of surface closer than this share their error


@dataclass(frozen=True)
class FitTask:
    """One run of the solver.

    Attributes:
        cloud: The tooth's points.
        crown_type: The model to fit.
        root: The root's axis times its weight in the pose prior, or None for a crown without a root.
        to_type: The initial matrix from `cloud` to the model.
        code: The initial shape. None is the mean.
    """

    cloud: PointCloud
    crown_type: CrownType
    root: Array | None
    to_type: Array
    code: Array | None = None


@dataclass(frozen=True)
class CrownFit:
    to_type: Array  # maps the input onto `points`
    code: Array
    points: Array  # (vertices, 3)
    cost: float
    misfit: float


class _TaskBatch:
    """Tasks as single-precision arrays (..., tasks, points). Shorter clouds are padded with points of zero area."""

    def __init__(self, tasks: Sequence[FitTask]) -> None:
        self.types = [task.crown_type for task in tasks]
        self.counts = [len(task.cloud.areas) for task in tasks]
        values = np.zeros((7, len(tasks), max(self.counts)), np.float32)
        for index, (task, count) in enumerate(zip(tasks, self.counts, strict=True)):
            values[:, index, :count] = np.vstack([task.cloud.points.T, task.cloud.normals.T, task.cloud.areas])
        self.points, self.normals, self.areas = values[:3], values[3:6], values[6]
        self.to_type = np.array([task.to_type for task in tasks])
        self.rooted = np.array([[task.root is not None] for task in tasks])
        self.roots = np.array([np.zeros(3) if task.root is None else task.root for task in tasks])
        self.exposure = np.array([crown_type.exposure for crown_type in self.types], np.float32)
        self.rows = np.arange(len(tasks))[:, None]

    def match_points(self, points: Array, nearest: Array, shapes: Array, shape_normals: Array) -> tuple[Array, ...]:
        """Return each point's signed height above its `nearest` vertex, the vertex's normal and exposure, the rotated
        normal of the point, and the match's weight."""
        indices = nearest + self.rows * shapes.shape[-1]
        vertices, facing = (values.reshape(3, -1).take(indices, axis=1) for values in (shapes, shape_normals))
        exposure, normals = self.exposure.take(indices), rotate_columns(self.to_type, self.normals)
        confidence = (compute_dot(normals, facing).clip(0.05, 1) * np.where(self.rooted, exposure, 1)) ** 2
        return compute_dot(points - vertices, facing), facing, exposure, normals, confidence

    def build_normal_equations(self, rows: Array, residuals: Array, weights: Array) -> tuple[Array, Array]:
        """Return the Hessians and gradients for (parameters, tasks, points) `rows`, whose first three are rotations.

        They include a whole tooth's pose prior. It keeps the root on the long axis, and weakly penalises rotation
        about that axis, because CBCT crowns are blurred.
        """
        scales = np.sqrt(weights)
        weighted = (rows * scales).swapaxes(0, 1)
        hessian = (weighted @ weighted.mT).astype(float)
        gradient = (weighted @ (scales * residuals)[..., None])[..., 0].astype(float)
        x, y, z = np.einsum("tij,tj->it", self.to_type[:, :3, :3], self.roots)
        spin = np.arctan2(self.to_type[:, 1, 0], self.to_type[:, 0, 0])
        hessian[:, range(3), range(3)] += np.outer(z**2, [1, 1, 1 / 16])
        gradient[:, :3] += np.array([-z * y, z * x, z**2 / 16 * spin]).T
        return hessian, gradient

    def apply_step(self, step: Array) -> None:
        self.to_type = make_pose(to_rotation_matrix(step[:, :3]), step[:, 3:6]) @ self.to_type


def register_mean_shapes(tasks: Sequence[FitTask], step_count: int) -> tuple[Array, Array]:
    """Run point-to-plane ICP onto the mean crowns, which may inflate. Return the poses and their mean misfits."""
    batch, inflation = _TaskBatch(tasks), np.zeros((len(tasks), 1), np.float32)
    types = list(dict.fromkeys(batch.types))
    grids, sets = NearestGrids.concatenate([t.grid for t in types]), np.array([[types.index(t)] for t in batch.types])
    means = np.stack([crown_type.mean.T for crown_type in batch.types], axis=1, dtype=np.float32)
    mean_normals = np.stack([t.mesh.vertex_normals.T for t in batch.types], axis=1, dtype=np.float32)
    means, mean_normals = np.ascontiguousarray(means), np.ascontiguousarray(mean_normals)
    for _ in range(step_count):
        points = transform_columns(batch.to_type, batch.points)
        matches = batch.match_points(points, grids.find_nearest(points, sets), means, mean_normals)
        heights, facing, exposure, normals, confidence = matches
        heights -= inflation
        rows = np.concatenate([compute_cross(points, facing), facing, -np.ones_like(heights)[None]])
        weights = batch.areas * confidence / (1 + (heights / 0.6) ** 2)
        hessian, gradient = batch.build_normal_equations(rows, heights, weights)
        step = -np.linalg.solve(hessian + np.eye(7), gradient[..., None])[..., 0]
        batch.apply_step(step)
        inflation += step[:, 6:]
    misfit = np.log1p((heights / 0.4) ** 2) + 2 * (1 - compute_dot(normals, facing))
    return batch.to_type, np.average(misfit, 1, batch.areas * np.where(batch.rooted, exposure, 1))


def fit_shapes(tasks: Sequence[FitTask], step_counts: Sequence[int], mask_base: bool = False) -> list[CrownFit]:
    """Estimate pose and shape by robust Gauss-Newton steps, which down-weight attachments and ragged edges.

    `mask_base` ignores a rootless crown's points that face apically or match vertices that scanners rarely see, so
    that it gives the same fit with an open and with a closed base.
    """
    if not tasks:
        return []
    batch = _TaskBatch(tasks)
    mode_count, evidence = len(batch.types[0].modes), batch.areas / _INDEPENDENT_MM2
    codes = np.array([np.zeros(mode_count) if task.code is None else task.code for task in tasks])
    prior = np.r_[np.zeros(6), np.ones(mode_count)]
    nearest, rows = np.zeros(evidence.shape, int), np.empty((6 + mode_count, *evidence.shape), np.float32)
    shapes, shape_normals = np.empty((2, 3, *batch.exposure.shape), np.float32)
    step_scales = np.r_[np.repeat([_MM_PER_RADIAN, 1.0], 3), np.full(mode_count, _MM_PER_MODE)]
    unmatched_steps = np.full((len(tasks), len(prior)), np.inf)
    for remaining in range(max(step_counts), -1, -1):
        points = transform_columns(batch.to_type, batch.points)
        for index, crown_type in enumerate(batch.types):
            shapes[:, index] = crown_type.mean.T + codes[index].astype(np.float32) @ crown_type.mode_columns
        # Matching takes most of the time, so it is repeated only for the fits that have moved since.
        moved = np.flatnonzero(np.linalg.norm(unmatched_steps * step_scales, axis=1) > _REMATCH_MM)
        unmatched_steps[moved] = 0
        shape_normals[:, moved] = compute_vertex_normals(shapes[:, moved], batch.types[0].faces)
        for index in moved.tolist():
            count = batch.counts[index]
            nearest[index, :count] = find_nearest(points[:, index, :count], shapes[:, index])
        heights, facing, exposure, normals, confidence = batch.match_points(points, nearest, shapes, shape_normals)
        outlying = (heights / (2 * _SURFACE_NOISE_MM)) ** 2
        if not remaining:
            break
        if mask_base:
            visibility = ((exposure - 0.15) / 0.4).clip(0, 1) * ((normals[2] + 0.55) / 0.25).clip(0, 1)
            confidence *= np.where(batch.rooted, 1, visibility)
        rows[:3], rows[3:6] = compute_cross(points, facing), facing
        for index in moved.tolist():
            along_normals = np.einsum("xmv,xv->mv", batch.types[index].mode_columns, -shape_normals[:, index])
            rows[6:, index] = along_normals.take(nearest[index], axis=1)
        weights = evidence * confidence / (1 + outlying / remaining) / _SURFACE_NOISE_MM**2
        hessian, gradient = batch.build_normal_equations(rows, heights, weights)
        # A worn tooth fits the model's lower part just as well, so align the highest points of whole teeth.
        for index in np.flatnonzero(batch.rooted).tolist():
            top, level = shapes[2, index].argmax(), np.zeros(len(prior))
            level[5], level[6:] = 10, -10 * batch.types[index].modes[:, top, 2]
            hessian[index] += np.outer(level, level)
            gradient[index] += 10 * level * (points[2, index, : batch.counts[index]].max() - shapes[2, index, top])
        gradient[:, 6:] += codes
        step = -np.linalg.solve(hessian + np.diag(prior + 0.1), gradient[..., None])[..., 0]
        step[np.less(step_counts, remaining)] = 0
        batch.apply_step(step)
        codes += step[:, 6:]
        unmatched_steps += step
    misfit = 4 * np.log1p(outlying) + 8 * (1 - compute_dot(normals, facing))
    fraction, total = evidence * np.where(batch.rooted, exposure, 1), evidence.sum(1)
    bracket_free = fraction * np.where((facing[1] > 0.35) & (heights > -0.3), 1e-3, 1)  # where no bracket can be
    means = np.array([np.average(misfit, 1, each) + (codes**2).sum(1) / total for each in (fraction, bracket_free)])
    values = (means[0] * total).tolist(), means.min(0).tolist()
    return list(map(CrownFit, batch.to_type, codes, shapes.transpose(1, 2, 0).astype(float, order="C"), *values))
