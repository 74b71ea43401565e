"""Fitting of the crown model to each tooth, which gives frames, landmarks and closed surfaces."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.crown import Crown
from orthoteeth.anatomy.crown_model import CrownModel, CrownType, get_mirror_matrix, load_crown_model
from orthoteeth.anatomy.crown_registration import CrownFit, FitTask, fit_shapes, register_mean_shapes
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.jaw_frame import estimate_jaw_frame, estimate_occlusal_direction
from orthoteeth.anatomy.numbering import ROWS, get_tooth_position, get_tooth_type, select_row
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.nearest import find_nearest
from orthoteeth.geometry.rigid import (
    Array,
    compute_rotation_angles,
    invert_pose,
    make_pose,
    normalize_vectors,
    to_rotation_matrix,
    transform_points,
)
from orthoteeth.memoization import memoize_by_identity
from orthoteeth.threads import map_in_threads

# A tooth has a root if it is this much longer than the mean crown: open, closed, and closed among rooted teeth.
_OPEN_ROOT_MM, _CLOSED_ROOT_MM, _SHORT_ROOT_MM = 8.0, 7.0, 4.0
ROOT_AXIS_WEIGHT = 1 / np.radians(1.5)  # a CBCT resolves a root's axis better than a crown's cusps
_MAX_UNSEEN_WIDTH_MM = 1.1  # of a crown's width, on either side
_START_ROTATIONS = np.radians([0, -30, 30, -60, 60])
_SEEN_MM = 0.5


@dataclass(frozen=True)
class _ToothSample:
    """A tooth's points in the frame `guess`, the typical pose of its type, with a reflection in quadrants 2 and 4."""

    fdi: int
    crown_type: CrownType
    guess: Array
    cloud: PointCloud
    coarse: PointCloud  # without an artificial base
    root: Array | None
    has_base: bool
    start_poses: Array

    def build_crown(self, fit: CrownFit) -> Crown:
        points = transform_points(fit.to_type, self.cloud.points)
        seen = np.linalg.norm(points[find_nearest(fit.points.T, points.T)] - fit.points, axis=1) < _SEEN_MM
        vertices = transform_points(self.guess @ invert_pose(fit.to_type), fit.points)
        return replace(self.crown_type.build_crown(self.fdi, vertices, seen, self.root is not None), misfit=fit.misfit)


def fit_crowns(dentition: Dentition, models: Iterable[Path] = ()) -> dict[int, Crown]:
    """Fit a crown to every tooth, whether an open crown from a scan or a whole tooth from a CBCT.

    A jaw's result is cached for as long as its `Mesh` objects exist, so that a repeated call costs nothing.

    Raises:
        InputError: If a jaw has fewer than four teeth.
    """
    return fit_meshes(dentition.meshes, load_crown_model(models))


def fit_meshes(
    meshes: Mapping[int, Mesh], model: CrownModel, root_weight: float = ROOT_AXIS_WEIGHT
) -> dict[int, Crown]:
    def fit_row(teeth: tuple[int, ...]) -> list[Crown]:
        types = [model[get_tooth_type(fdi)] for fdi in teeth]
        return _fit_jaw([meshes[fdi] for fdi in teeth], teeth, tuple(types), root_weight)

    rows = map_in_threads(fit_row, [teeth for jaw in ROWS if (teeth := tuple(select_row(meshes, jaw)))])
    return dict(sorted((crown.fdi, crown) for crowns in rows.values() for crown in crowns))


@memoize_by_identity
def _fit_jaw(
    meshes: Sequence[Mesh], teeth: Sequence[int], types: Sequence[CrownType], root_weight: float
) -> list[Crown]:
    frame = estimate_jaw_frame(dict(zip(teeth, meshes, strict=True)))
    rows = list(zip(teeth, meshes, types, strict=True))
    guesses = [make_pose((frame @ get_mirror_matrix(f) @ t.usual_pose)[:3, :3], mesh.centre) for f, mesh, t in rows]
    lengths = [
        np.ptp(mesh.points @ g[:3, 2]) - np.ptp(t.mean[:, 2]) for (_, mesh, t), g in zip(rows, guesses, strict=True)
    ]
    root_mm = _SHORT_ROOT_MM if np.median(lengths) > _SHORT_ROOT_MM + 1 else _CLOSED_ROOT_MM
    samples = [_sample_tooth(*row, guess, root_mm, root_weight) for row, guess in zip(rows, guesses, strict=True)]
    fits = fit_shapes(_fit_coarsely(samples), [7 if sample.has_base else 5 for sample in samples], mask_base=True)
    return list(map(_finish_crown, samples, fits))


def _sample_tooth(
    fdi: int, mesh: Mesh, crown_type: CrownType, guess: Array, root_mm: float, root_weight: float
) -> _ToothSample:
    cloud = visible = PointCloud.from_mesh(mesh, 0.5).moved(invert_pose(guess)).downsample(0.55)
    height, root = np.ptp(crown_type.mean[:, 2]), None
    depths = cloud.points[:, 2].max() - cloud.points[:, 2]
    is_closed = bool(np.linalg.norm(cloud.areas @ cloud.normals) < 0.15 * cloud.areas.sum())
    rooted = bool(depths.max() > height + (root_mm if is_closed else _OPEN_ROOT_MM))
    if rooted:
        axis, cloud = _crop_crown(cloud, fdi, height)
        root, visible = axis * root_weight, cloud
    elif is_closed:  # aligner software closes a crown with an artificial base, which would attract the model
        axis = normalize_vectors(crown_type.exposure @ crown_type.mesh.vertex_normals)
        visible = cloud.select_points((cloud.normals[:, 2] > -0.3) & (depths < height - 1.5))
        cloud = cloud.select_points(cloud.normals[:, 2] > -0.4)
    else:
        axis = estimate_occlusal_direction(mesh) @ guess[:3, :3]
    coarse = visible.downsample(1.1)
    start_poses = _build_start_poses(coarse, crown_type, axis, rooted)
    return _ToothSample(fdi, crown_type, guess, cloud, coarse, root, is_closed and not rooted, start_poses)


def _fit_coarsely(samples: Sequence[_ToothSample]) -> list[FitTask]:
    """Fit the coarse clouds from all start poses, and return each tooth's best fit as a task on its whole cloud."""
    candidates = [sample.start_poses for sample in samples]

    def build_tasks(clouds: Iterable[PointCloud]) -> list[FitTask]:
        rows = zip(samples, clouds, candidates, strict=True)
        return [FitTask(cloud, sample.crown_type, sample.root, pose) for sample, cloud, poses in rows for pose in poses]

    def split_by_tooth(values: Array) -> list[Array]:
        return np.split(values, np.cumsum([len(poses) for poses in candidates])[:-1])

    coarse = [sample.coarse for sample in samples]
    # Most start poses soon converge, so the first stage is sparse and removes the duplicates.
    poses, misfits = register_mean_shapes(build_tasks(cloud.downsample(1.6) for cloud in coarse), 5)
    candidates = list(map(partial(_select_poses, 0.12, np.inf), split_by_tooth(poses), split_by_tooth(misfits)))
    poses, misfits = register_mean_shapes(build_tasks(coarse), 5)
    candidates = [each[:3] for each in map(partial(_select_poses, 0.25, 0.25), *map(split_by_tooth, (poses, misfits)))]
    tasks = build_tasks(coarse)
    fits = fit_shapes(tasks, [4] * len(tasks))
    # The weight of the pose prior grows with the fit's cost.
    costs = np.array([fit.cost + (20 + 0.5 * fit.cost) * compute_rotation_angles(fit.to_type) ** 2 for fit in fits])
    best = [fits[indices[costs[indices].argmin()]] for indices in split_by_tooth(np.arange(len(fits)))]
    return [FitTask(s.cloud, s.crown_type, s.root, fit.to_type, fit.code) for s, fit in zip(samples, best, strict=True)]


def _select_poses(min_angle: float, max_excess: float, poses: Array, misfits: Array) -> Array:
    """Return the `poses` that are `min_angle` radians apart and within `max_excess` of the lowest cost, best first."""
    costs = misfits + 0.1 * compute_rotation_angles(poses) ** 2
    is_distinct = compute_rotation_angles(poses[:, None] @ invert_pose(poses)) > min_angle
    selected: list[int] = []
    for index in np.argsort(costs):
        if costs[index] < costs.min() + max_excess and is_distinct[index, selected].all():
            selected.append(index)
    return poses[selected]


def _finish_crown(sample: _ToothSample, fit: CrownFit) -> Crown:
    """Return the crown of `fit`, or of a new fit with a narrowed model if the tooth is much narrower."""
    crown, narrowing, crown_type = sample.build_crown(fit), _compute_narrowing(sample.cloud, fit), sample.crown_type
    # The gum often covers the back of the last molars, so their visible extent underestimates their width.
    if narrowing[0, 0] == 1 or get_tooth_position(sample.fdi) > 6 or not crown.erupted:
        return crown
    narrow = replace(
        crown_type, mean=transform_points(narrowing, crown_type.mean), modes=crown_type.modes @ narrowing[:3, :3]
    )
    (fit,) = fit_shapes([FitTask(sample.cloud, narrow, sample.root, fit.to_type)], [6], mask_base=True)
    return sample.build_crown(replace(fit, points=transform_points(_compute_narrowing(sample.cloud, fit), fit.points)))


def _compute_narrowing(cloud: PointCloud, fit: CrownFit) -> Array:
    """Return the matrix that narrows a fit to a peg-shaped or broken tooth, or the identity."""
    mesial = transform_points(fit.to_type, cloud.points)[:, 0], fit.points[:, 0]
    seen, model = (np.array([values.min(), values.max()]) for values in mesial)
    ends = np.where((model - seen) * [-1, 1] > _MAX_UNSEEN_WIDTH_MM, seen + np.array([-0.3, 0.3]), model)
    scale = np.ptp(ends) / np.ptp(model)
    return make_pose(np.diag([scale, 1, 1]), [ends[0] - scale * model[0], 0, 0])


def _crop_crown(cloud: PointCloud, fdi: int, height: float) -> tuple[Array, PointCloud]:
    """Return a whole tooth's axis, from the root's centroid to the crown's, and the points of its crown."""
    offsets = cloud.points - cloud.centre
    axis = np.linalg.eigh((cloud.areas * offsets.T) @ offsets)[1][:, 2]
    # The principal axis of a molar's splayed roots is unreliable, so it is averaged with the jaw's.
    axis = normalize_vectors(axis * np.sign(axis[2]) + [0, 0, get_tooth_position(fdi) > 5])
    for _ in range(2):
        depths = (cloud.points @ axis).max() - cloud.points @ axis
        in_crown = depths < min(height, 0.6 * depths.max())
        axis = normalize_vectors(cloud.select_points(in_crown).centre - cloud.select_points(~in_crown).centre)
    return axis, cloud.select_points(depths < height + 1)


def _build_start_poses(cloud: PointCloud, crown_type: CrownType, axis: Array, rooted: bool) -> Array:
    """Return initial poses: the typical one and one along `axis`, each with several axial rotations."""
    type_axis = (
        np.array([0, 0, 1.0]) if rooted else normalize_vectors(crown_type.exposure @ crown_type.mesh.vertex_normals)
    )
    upright = to_rotation_matrix(
        normalize_vectors(np.cross(axis, type_axis)) * np.arccos(np.clip(axis @ type_axis, -1, 1))
    )
    spins = to_rotation_matrix(np.outer(_START_ROTATIONS, [0, 0, 1]))
    rotations = np.concatenate([spins @ upright, spins[:3]])
    return make_pose(
        rotations, crown_type.exposure @ crown_type.mean / crown_type.exposure.sum() - rotations @ cloud.centre
    )
