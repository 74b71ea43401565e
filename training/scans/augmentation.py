"""The augmentation pipeline, and simulated changes to the scanned surface."""

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import normalize_vectors
from training.scans import dentition_augmentation as dentition
from training.scans.casts import add_base, embed_in_cast
from training.scans.labelled_jaw import GUM, LabelledJaw, smooth_values


def augment_jaw(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Apply a random selection of simulated changes, toward the mouths, scanners and casts that the data lacks."""
    is_cast = rng.random() < 0.45
    augmentations = (
        (0.25, dentition.drift_into_gaps),
        (0.3, dentition.remove_teeth),
        (0.25, dentition.shrink_teeth),
        (0.4, dentition.displace_teeth),
        (0.5 if is_cast else 0.3, simulate_fine_scan),
        (0.3, add_gum_lumps),
        (0.12, dentition.extract_premolars),
        (0.08, dentition.add_third_molars),
        (1.0, warp_jaw),
        (float(is_cast), embed_in_cast),
        (0.0 if is_cast else 0.3, trim_gum),
        (0.0 if is_cast else 0.25, add_base),
        (0.1 if is_cast else 0.25, cut_holes),
        (0.08 if is_cast else 0.3, crop_arch),
    )
    for probability, augment in augmentations:
        if rng.random() < probability:
            jaw = augment(jaw, rng)
    return jaw


def crop_arch(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Keep four to ten consecutive teeth with their gum."""
    present = jaw.present_slots
    count = min(int(rng.integers(4, 11)), len(present))
    first = np.clip(rng.integers(-2, len(present) - count + 3), 0, len(present) - count)
    return jaw.select_faces(np.isin(jaw.nearest_slots, present[first : first + count]))


def subdivide_faces(jaw: LabelledJaw) -> LabelledJaw:
    """Split each face into four."""
    points, faces = jaw.mesh.points, jaw.mesh.faces
    edge_keys, midpoints = np.unique(np.sort(jaw.mesh.edges) @ [len(points), 1], return_inverse=True)
    corners = np.c_[faces, len(points) + midpoints.reshape(-1, 3)][:, [0, 3, 5, 1, 4, 3, 2, 5, 4, 3, 4, 5]]
    points = np.vstack([points, (points[edge_keys // len(points)] + points[edge_keys % len(points)]) / 2])
    return LabelledJaw(Mesh(points, corners.reshape(-1, 3)), np.repeat(jaw.slots, 4), jaw.jaw)


def simulate_fine_scan(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Subdivide and sharpen or blur the surface, and add attachments or brackets, roughness and bubbles."""
    jaw = subdivide_faces(jaw)
    smoothed = smooth_values(jaw.mesh, jaw.mesh.points, 1)
    points = smoothed + rng.uniform(-0.7, 1.5) * (smoothed - smooth_values(jaw.mesh, smoothed, 2))
    normals, tree = Mesh(points, jaw.mesh.faces).vertex_normals, KDTree(points, balanced_tree=False)
    heights, attachment_height = np.zeros(len(points)), rng.uniform(0.7, 2.2)
    for centre in jaw.centres[jaw.present_slots[rng.random(len(jaw.present_slots)) < rng.choice([0, 0.5, 1])]]:
        buccal = normalize_vectors((centre - [0, 12, 0]) * [1, 0.5, 0])
        position = points[tree.query(centre + 4.5 * buccal + rng.normal(0, 0.5, 3))[1]]
        near = tree.query_ball_point(position, 3.5)
        box = np.abs((points[near] - position) @ np.c_[np.cross(buccal, [0, 0, 1]), [0, 0, 1]]) / rng.uniform(1, 2, 2)
        heights[near] += attachment_height * np.clip(4 * (1 - box.max(1)), 0, 1) * (normals[near] @ buccal > 0.3)
    if rng.random() < 0.4:
        heights += smooth_values(jaw.mesh, rng.normal(0, rng.uniform(0, 0.2), len(points)), 2)
        for position in rng.choice(points, 25):
            radius = rng.uniform(0.4, 1.2)
            near = tree.query_ball_point(position, radius)
            heights[near] += rng.normal(0, 0.6) * (radius - ((points[near] - position) ** 2).sum(1) / radius)
    return jaw.replace_points(points + heights[:, None] * normals)


def add_gum_lumps(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Raise lumps of soft tissue distal to the last teeth and elsewhere on the gum."""
    points, centres = jaw.mesh.points, jaw.centres[jaw.present_slots]
    distances = jaw.compute_tooth_distances(points, 4).clip(0, 4)
    gum_points = points[distances > 2]
    if not len(gum_points):
        return jaw
    distal = centres[[0, -1]] + normalize_vectors(centres[[0, -1]] - centres[[1, -2]]) * rng.uniform(7, 11, (2, 1))
    positions = gum_points[KDTree(gum_points, balanced_tree=False).query(distal + rng.normal(0, 1.5, (2, 3)))[1]]
    heights = np.zeros(len(points))
    for position in np.vstack([positions, rng.choice(gum_points, rng.integers(0, 6))]):
        radii = rng.uniform(2, 6, 3)
        profile = (1 - (((points - position) / radii) ** 2).sum(1)).clip(0) ** rng.uniform(0.5, 1.5)
        heights = np.maximum(heights, rng.uniform(0.2, 0.9) * radii.min() * profile)
    waves = np.sin(points @ rng.normal(0, 0.6, (3, 6)) + rng.uniform(0, 7, 6)).sum(1)
    heights *= 1 + rng.uniform(0, 0.12) * (np.abs(waves) - 1.4)
    heights = np.minimum(heights, 2 * (distances - 0.8).clip(0))
    directions = normalize_vectors(smooth_values(jaw.mesh, jaw.mesh.vertex_normals, 6) + np.array([0, 0, 0.5]))
    return jaw.replace_points(points + heights[:, None] * directions)


def warp_jaw(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Apply a smooth random deformation and an anisotropic scaling."""
    points = jaw.mesh.points
    waves = np.sin(points @ rng.normal(0, 0.07, (3, 6)) + rng.uniform(0, 7, 6)) @ rng.normal(0, 0.45, (6, 3))
    return jaw.replace_points((points + waves) * rng.normal(1, 0.035) * rng.normal(1, [0.04, 0.04, 0.07]))


def trim_gum(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Keep the crowns and at most 8 mm of gum around them."""
    distances = jaw.compute_tooth_distances(jaw.mesh.face_centres, max(rng.uniform(-1, 8), 0.01))
    return jaw.select_faces((jaw.slots != GUM) | np.isfinite(distances))


def cut_holes(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Cut holes at random positions on the teeth, or at every contact."""
    face_centres, centres = jaw.mesh.face_centres, jaw.centres[jaw.present_slots]
    positions = rng.choice(face_centres[jaw.slots != GUM], rng.integers(3, 15))
    if rng.random() < 0.5:
        positions = (centres[1:] + centres[:-1]) / 2 - [0, 0, 1.5]
    is_kept = np.ones(len(jaw.slots), bool)
    for position in positions:
        is_kept &= ((face_centres - position) ** 2).sum(1) > rng.uniform(0.8, 2.5) ** 2
    return jaw.select_faces(is_kept)
