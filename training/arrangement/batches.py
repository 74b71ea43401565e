"""Batches of start poses and targets: real treatments, estimated treatments of real malocclusions, and scrambles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orthoteeth.anatomy.crown import LANDMARKS
from orthoteeth.anatomy.numbering import PERMANENT
from orthoteeth.arrangement.encoding import DentitionBatch
from orthoteeth.arrangement.movement_prior import MovementPrior, measure_severity
from orthoteeth.geometry.rigid import (
    Array,
    compute_pose_errors,
    make_pose,
    normalize_vectors,
    to_rotation_matrix,
    transform_points,
)
from training.arrangement.targets import ArrangementExample

REAL_FRACTION = 0.25  # of a batch, if the pool has real treatments
_SCRAMBLE_FRACTION = 0.4  # of the rest
_MIRROR = np.diag([-1.0, 1, 1, 1])
_ROW_INDEX = np.zeros(49, int)
_ROW_INDEX[list(PERMANENT)] = np.arange(32)


@dataclass(frozen=True)
class TrainingBatch:
    start: DentitionBatch
    target: Array  # (batch, jaws, 16, points, 3)
    styles: Array  # (batch, styles, jaws, 16, points, 3): the target's displacement per unit of each style


def sample_batch(
    pool: Sequence[ArrangementExample], size: int, rng: np.random.Generator, real_fraction: float = REAL_FRACTION
) -> TrainingBatch:
    """Sample `size` dentitions. All examples in `pool` must have the same number of jaws."""
    real = [example for example in pool if example.real.size]
    rows = []
    for _ in range(size):
        is_real = bool(real) and rng.random() < real_fraction
        example = real[int(rng.integers(len(real)))] if is_real else pool[int(rng.integers(len(pool)))]
        present = _drop_teeth(example.teeth, rng)
        if is_real:  # as in the paper, the result is also a start
            start = example.problem.start if rng.random() < 0.7 else example.real
            poses = _scramble_poses(start, rng.uniform(-0.2, 0.3), rng), example.real
        elif rng.random() < _SCRAMBLE_FRACTION:
            finish = _offset_poses(
                example.finish, rng.uniform(0, 0.7) * example.mean + 1.6 * _sample_offsets(example, rng)
            )
            poses = _scramble_poses(finish, rng.uniform(0.6, 1.6), rng), finish
        else:
            start = _sample_malocclusion(example, pool[int(rng.integers(len(pool)))], rng)
            poses = start, _estimate_finish(example, start, present)
        rows.append(_to_rows(example, present, np.stack(poses, axis=1)))
    jaws, present, pairs, shapes, styles = map(np.array, zip(*rows, strict=True))
    flip = rng.random(size) < 0.5
    pairs[flip] = _MIRROR @ pairs[flip]
    for table in (present, pairs, shapes, styles):
        table[flip] = table[flip, :, ::-1]
    scale = rng.normal(1, 0.03, (size, 1, 1, 1, 1))
    pairs[..., :3, 3] *= scale
    shapes = shapes * scale + rng.normal(0, 0.03, shapes.shape)
    start, target = np.moveaxis(pairs, 3, 0)
    changes = np.cross(styles[..., None, :3], shapes[:, :, :, None]) + styles[..., None, 3:]
    changes = np.moveaxis(changes @ target[..., None, :3, :3].swapaxes(-1, -2), 3, 1)
    return TrainingBatch(DentitionBatch(jaws, present, start, shapes), transform_points(target, shapes), changes)


def _to_rows(example: ArrangementExample, present: Array, pairs: Array) -> list[Array]:
    """Return the jaws, and the other arrays scattered into rows of 16 teeth."""
    tables = [example.jaws]
    for values, fill in ((present, False), (pairs, np.eye(4)), (example.shapes, 0.0), (example.styles, 0.0)):
        table = np.full((32, *values.shape[1:]), fill)
        table[_ROW_INDEX[example.teeth]] = values
        tables.append(table.reshape(2, 16, *values.shape[1:])[example.jaws])
    return tables


def _offset_poses(poses: Array, offsets: Array) -> Array:
    offsets = offsets.reshape(-1, 6)
    return poses @ make_pose(to_rotation_matrix(offsets[:, :3]), offsets[:, 3:])


def _sample_offsets(example: ArrangementExample, rng: np.random.Generator) -> Array:
    return example.covariance_factor @ rng.normal(size=len(example.mean)) * rng.uniform(0.4, 0.9)


def _sample_malocclusion(example: ArrangementExample, donor: ArrangementExample, rng: np.random.Generator) -> Array:
    """Mix the example's malocclusion with that of `donor`, and vary the severity, the arch and the jaw relation."""
    borrowed = np.zeros((32, 6))
    borrowed[_ROW_INDEX[donor.teeth]] = compute_pose_errors(donor.problem.start, donor.finish)
    if not set(donor.jaws) & set(example.jaws):
        borrowed = np.roll(borrowed, 16, axis=0)
    borrowed = borrowed.reshape(2, 16, 6)[:, :: rng.choice([-1, 1])].reshape(32, 6)[_ROW_INDEX[example.teeth]]
    angle = rng.uniform(0, np.pi / 2)
    offsets = np.cos(angle) * compute_pose_errors(example.problem.start, example.finish) + np.sin(angle) * borrowed
    offsets = min(rng.uniform(0, 5), rng.uniform(0.9, 1.7)) * offsets.ravel() + 0.7 * _sample_offsets(example, rng)
    start = _offset_poses(example.finish, offsets + rng.uniform(0, 0.7) * example.mean)
    if len(example.jaws) == 2:
        start[example.teeth < 30, :3, 3] += example.axes @ rng.normal(0, [0.7, 1.5, 0.2]) * rng.uniform(0, 1.5)
    return start


def _estimate_finish(example: ArrangementExample, start: Array, present: Array) -> Array:
    """Return the result of `estimate_state` for the `present` teeth at `start`, from the example's linearisation."""
    observed = np.repeat(present, 6)
    landmarks = transform_points(start, example.shapes[:, : len(LANDMARKS)])
    severity = measure_severity(example.treatment, example.teeth[present], landmarks[present], example.axes)
    prior = MovementPrior.from_severity(example.treatment, example.teeth[present], severity)
    displacement = example.mean - compute_pose_errors(start, example.finish).ravel()
    covariance = example.covariance[:, observed]
    weights = prior.solve_posterior(covariance[observed], displacement[observed])
    return _offset_poses(example.finish, example.mean + covariance @ weights)


def _scramble_poses(poses: Array, strength: float, rng: np.random.Generator) -> Array:
    """Apply the paper's augmentation, up to 30° and about 1 mm per tooth, times `strength` clamped to [0, 1]."""
    rotations = normalize_vectors(rng.normal(size=(len(poses), 3))) * np.radians(rng.uniform(-30, 30, (len(poses), 1)))
    return _offset_poses(poses, np.clip(strength, 0, 1) * np.c_[rotations, rng.normal(size=(len(poses), 3))])


def _drop_teeth(teeth: Array, rng: np.random.Generator) -> Array:
    """Return a mask that sometimes removes a few teeth, the last molars, or everything outside a partial scan."""
    columns = _ROW_INDEX[teeth] % 16
    lost = (rng.random(len(teeth)) < 0.12) & (rng.random() < 0.15)
    lost |= teeth % 10 > rng.choice([6, 7, 8], p=[0.2, 0.3, 0.5])
    if rng.random() < 0.05:
        first = rng.integers(0, 10)
        lost |= (columns < first) | (columns >= first + rng.integers(5, 13))
    remaining = np.bincount(teeth > 30, ~lost)[(teeth > 30).astype(int)]
    return ~lost | (remaining < 4)
