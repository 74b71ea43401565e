"""Anatomical axes and landmarks, defined once on each type's mean crown."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.crown import LANDMARKS
from orthoteeth.anatomy.crown_model import CrownModel, CrownType, get_type_transform
from orthoteeth.anatomy.fitting import fit_meshes
from orthoteeth.anatomy.numbering import get_tooth_type
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, normalize_vectors, transform_points
from training.crowns.learning import CrownExample


def estimate_long_axes(dentitions: Sequence[Mapping[int, Mesh]], model: CrownModel) -> list[Array]:
    """Return each type's median direction from the root's centroid to the crown's, in whole teeth."""
    results: list[list[Array]] = [[] for _ in model]
    for meshes in dentitions:
        for fdi, crown in fit_meshes(meshes, model, root_weight=0).items():
            cloud = PointCloud.from_mesh(meshes[fdi], 0.5).moved(get_type_transform(crown))
            mean = model[get_tooth_type(fdi)].mesh
            root = cloud.select_points(cloud.points[:, 2] < mean.points[:, 2].min())
            if crown.rooted:
                results[get_tooth_type(fdi)].append(normalize_vectors(mean.centre - root.centre))
    return [normalize_vectors(np.median(results[index - (index % 8 == 7)], axis=0)) for index in range(len(model))]


def annotate_crown_type(
    crown_type: CrownType, position: int, axis: Array, examples: Sequence[CrownExample]
) -> CrownType:
    """Transform a type into the frame of its long axis and contact points, and add its landmarks."""
    touch_points = np.array([example.contacts for example in examples])
    mesial = np.nanmedian(touch_points[:, 0], axis=0)
    # Few arches go on beyond the second molar: there the distal contact is taken to lie opposite the mesial one.
    opposite = crown_type.mean[np.argmin(crown_type.mean[:, 0] + 0.3 * np.abs(crown_type.mean[:, 1] + mesial[1]))]
    distal = np.nanmedian(touch_points[:, 1], axis=0) if position < 7 else opposite
    buccal = normalize_vectors(np.cross(axis, mesial - distal))
    frame = make_pose(np.c_[np.cross(buccal, axis), buccal, axis], crown_type.mesh.centre)
    mean = transform_points(invert_pose(frame), crown_type.mean)
    surface = PointCloud.from_mesh(Mesh(mean, crown_type.faces), 0.1).points
    points = _locate_landmarks(surface, position, *transform_points(invert_pose(frame), np.array([mesial, distal])))
    blends = np.array([_compute_blend(mean, points[name]) for name in LANDMARKS])
    modes = crown_type.modes @ frame[:3, :3]
    return replace(crown_type, mean=mean, modes=modes, landmarks=blends, usual_pose=crown_type.usual_pose @ frame)


def _locate_landmarks(surface: Array, position: int, mesial: Array, distal: Array) -> dict[str, Array]:
    x, y, z = surface.T

    def find_maximum(score: Array, where: Array | bool = True) -> Array:
        return surface[np.argmax(np.where(where, score, -np.inf))]

    def find_side_point(sign: int, height: float) -> Array:
        return find_maximum(sign * y, np.hypot(x, z - height) < 0.2)

    contacts = [find_maximum(sign * x, np.hypot(y - p[1], z - p[2]) < 0.3) for sign, p in ((1, mesial), (-1, distal))]
    middle = (z.max() + z.min()) / 2
    if position <= 3:
        tip = groove = fossa = find_maximum(z, (np.abs(x) < 0.2) | (position == 3))
        ridges = [find_maximum(z + sign * x) for sign in (1, -1)]
        cusp = find_side_point(-1, z.min() + 0.25 * np.ptp(z))
    else:
        half = (x > 1) | (position < 6)
        tip, cusp = find_maximum(z + 0.2 * y, half & (y > 0.5)), find_maximum(z - 0.3 * y, half & (y < -1.5))
        central = np.abs(y - (tip[1] + cusp[1]) / 2) < 0.2
        fossa = find_maximum(z, central & (np.abs(x) < 0.2))
        ridges = [find_maximum(z + 0.5 * sign * x, central & (sign * x > 1.5)) for sign in (1, -1)]
        crest = [
            find_maximum(z + 0.3 * y, (y > 1) & (np.abs(x - index) < 0.15)) for index in tip[0] - np.arange(1.8, 3, 0.1)
        ]
        groove = min(crest, key=lambda point: point[2] + 0.3 * point[1]) if position > 5 else tip
    points = [*contacts, *ridges, tip, cusp, groove, fossa, find_side_point(1, middle), find_side_point(-1, middle)]
    return dict(zip(LANDMARKS, points, strict=True))


def _compute_blend(mean: Array, point: Array) -> Array:
    """Return the minimum-norm affine weights on nearby vertices that give `point`."""
    near = KDTree(mean).query(point, 7)[1]
    weights = np.zeros(len(mean))
    weights[near] = np.linalg.lstsq(np.c_[mean[near] - point, np.ones(7)].T, [0, 0, 0, 1.0], rcond=0.02)[0]
    return weights / weights.sum()
