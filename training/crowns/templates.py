"""A first crown model: meshes laid over the point clouds of Chen et al.'s shape model."""

from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.distance import cdist

from orthoteeth.anatomy.crown import LANDMARKS
from orthoteeth.anatomy.crown_model import CrownType
from orthoteeth.anatomy.jaw_frame import get_occlusal_sign, get_typical_centre
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, make_pose, normalize_vectors
from training.datasets import DATA_DIRECTORY

VERTEX_COUNT = 800
TYPES = (*range(11, 19), *range(31, 39))  # one tooth of each type, in the order of `type_of`


def build_sphere(count: int) -> Mesh:
    """Triangulate a Fibonacci lattice on the unit sphere."""
    height, angle = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    points = np.c_[np.sqrt(1 - height**2)[:, None] * np.c_[np.cos(angle), np.sin(angle)], height]
    hull = Mesh(points, ConvexHull(points).simplices.astype(np.int64))
    inward = (hull.area_vectors * hull.face_centres).sum(1) < 0
    return Mesh(points, np.where(inward[:, None], hull.faces[:, ::-1], hull.faces))


def build_initial_model() -> list[CrownType]:
    """Build a model with provisional frames (z vertical, x along the arch). Third molars copy second molars."""
    source = np.load(DATA_DIRECTORY / "crown-shape-model.npz")
    index = {fdi: at for at, fdi in enumerate(source["fdi"])}
    sphere, model = build_sphere(VERTEX_COUNT), []
    for fdi in TYPES:
        at = index[fdi - (fdi % 10 == 8)]
        before = get_typical_centre(fdi - 1) if fdi % 10 > 1 else get_typical_centre(fdi) * [-1, 1, 1]
        mesial, occlusal = (
            normalize_vectors(before - get_typical_centre(fdi + (fdi % 10 < 8))),
            np.array([0, 0, get_occlusal_sign(fdi)]),
        )
        rotation = np.c_[mesial, np.cross(occlusal, mesial), occlusal]
        cloud = (source["mean"][at] - source["mean"][at].mean(0)) @ rotation
        blend = _wrap_sphere(sphere, cloud)
        mean = blend @ cloud
        modes = blend @ source["modes"][at].astype(float) @ rotation * np.sqrt(source["variances"][at])[:, None, None]
        exposure = np.clip(1.2 + 1.5 * Mesh(mean, sphere.faces).vertex_normals[:, 2], 0.02, 1)
        landmarks = np.full((len(LANDMARKS), VERTEX_COUNT), 1 / VERTEX_COUNT)
        typical = make_pose(rotation, get_typical_centre(fdi))
        model.append(
            add_smooth_modes(
                CrownType(mean, sphere.faces, np.vstack([modes, [0.07 * mean]]), exposure, landmarks, typical)
            )
        )
    return model


def add_smooth_modes(crown_type: CrownType) -> CrownType:
    """Add small smooth deformations to the modes, so that fits can leave the current model's span."""
    values, vectors = np.linalg.eigh(np.exp(-cdist(crown_type.mean, crown_type.mean, "sqeuclidean") / (2 * 1.4**2)))
    bumps = 0.08 * (vectors[:, -60:] * np.sqrt(values[-60:])).T[..., None] * crown_type.mesh.vertex_normals
    return replace(crown_type, modes=np.vstack([crown_type.modes, bumps]))


def _wrap_sphere(sphere: Mesh, cloud: Array) -> Array:
    """Return the weights that spread the sphere's vertices evenly over `cloud`, as blends of its points."""
    max_distance = np.abs(cloud).max(0)
    points = cloud[KDTree(normalize_vectors(cloud / max_distance)).query(sphere.points, 4)[1]].mean(1)
    tree = KDTree(cloud)
    for _ in range(60):
        mesh = Mesh(points, sphere.faces)
        crowding = np.bincount(mesh.faces.ravel(), np.repeat(mesh.areas, 3))[:, None]
        points = (points + sphere.adjacency @ (points * crowding) / (sphere.adjacency @ crowding)) / 2
        near = cloud[tree.query(points, 7)[1]]
        normals = np.linalg.svd(near - near.mean(1, keepdims=True))[2][:, 2]
        points = points + normals * ((near[:, :3].mean(1) - points) * normals).sum(1, keepdims=True)
    blend = np.exp(-cdist(points, cloud, "sqeuclidean") / (2 * 0.25**2))
    return blend / blend.sum(1, keepdims=True)
