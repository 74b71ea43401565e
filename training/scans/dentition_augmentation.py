"""Simulated changes to the dentition: missing, drifted, spaced, displaced and additional teeth."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree
from scipy.special import softmax

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, make_pose, normalize_vectors, to_rotation_matrix
from training.scans.labelled_jaw import GUM, LabelledJaw, average_at_vertices, smooth_values

# Relative frequencies of a lost tooth whose neighbours drift, from the central incisor to the first molar.
_LOSS_WEIGHTS = {"upper": (0.4, 1.5, 1, 1, 1.5, 3.5), "lower": (1, 1, 0.3, 1, 2, 3.5)}


def remove_teeth(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Replace one to four teeth with gum."""
    count = min(rng.choice([1, 1, 2, 2, 3, 4]), len(jaw.present_slots) - 3)
    return _replace_with_gum(jaw, rng.choice(jaw.present_slots, count, replace=False), rng)


def drift_into_gaps(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Remove a tooth on one or both sides, and let the teeth distal to it drift and tip into the space."""
    weights = np.array(_LOSS_WEIGHTS[jaw.jaw])
    position = rng.choice(len(weights), p=weights / weights.sum())
    for side in rng.permutation([-1, 1])[: 1 + (rng.random() < 0.3)]:
        slot = 8 + position if side > 0 else 7 - position
        if {slot - 1, slot, slot + 1} <= set(jaw.present_slots):
            closed_fraction = min(rng.uniform(0.15, 1.15), 1) if position < 5 else rng.uniform(0.15, 0.95)
            jaw = close_gap(jaw, slot, closed_fraction, rng)
    return jaw


def close_gap(jaw: LabelledJaw, slot: int, closed_fraction: float, rng: Generator) -> LabelledJaw:
    """Remove the tooth in `slot`, and move the teeth distal to it mesially by `closed_fraction` of the space."""
    side = 1 if slot > 7 else -1
    centres, present = jaw.centres, jaw.present_slots
    directions = -side * normalize_vectors(np.gradient(centres[present], axis=0) * [1, 1, 0.3])
    jaw = _replace_with_gum(jaw, np.array([slot]), rng)
    points, face_centres = jaw.mesh.points, jaw.mesh.face_centres
    is_distal = side * (jaw.slots - slot) > 0
    moving_distances, fixed_distances = (
        KDTree(face_centres[mask & (jaw.slots != GUM)], compact_nodes=False).query(points, eps=0.1)[0]
        for mask in (is_distal, ~is_distal)
    )
    # The weight falls linearly across the space, so that the gum in it is compressed evenly.
    weights = smooth_values(jaw.mesh, fixed_distances / (fixed_distances + moving_distances), 1)
    space = (fixed_distances + moving_distances).min()
    blend = softmax(-((points[:, None, :2] - centres[present, :2]) ** 2).sum(2) / 50, axis=1)
    tipping = 1 + rng.uniform(0, 0.06) * (points[:, 2] - centres[slot + side, 2]).clip(-8, 3)
    return jaw.replace_points(points + (closed_fraction * space * weights * tipping)[:, None] * (blend @ directions))


def shrink_teeth(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Open spaces by scaling down about half of the teeth."""
    scales = np.where(rng.random(GUM) < 0.5, rng.uniform(0.78, 0.97, GUM), 1)
    return _transform_teeth(jaw, make_pose(np.eye(3) * np.c_[scales, scales, np.sqrt(scales)][:, None], 0))


def displace_teeth(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Rotate and translate each tooth at random."""
    magnitudes = rng.exponential(0.6, (GUM, 1)).clip(0, 2)
    rotations = rng.normal(0, [0.1, 0.1, 0.2], (GUM, 3)) * magnitudes
    translations = rng.normal(0, [0.4, 0.4, 0.7], (GUM, 3)) * magnitudes
    return _transform_teeth(jaw, make_pose(to_rotation_matrix(rotations), translations))


def extract_premolars(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Remove a premolar on each side and close its space, as after orthodontic treatment."""
    for side, first_premolar in ((-1, 4), (1, 11)):
        slot = first_premolar + side * (rng.random() < 0.15)
        if rng.random() < 0.8 and {slot - 1, slot, slot + 1} <= set(jaw.present_slots):
            distal_steps = (jaw.nearest_slots - slot) * side
            shift = (jaw.centres[slot] - jaw.centres[slot + side]) * rng.uniform(0.85, 1) * [1, 1, 0.3]
            shift *= 1 if slot == first_premolar else 0.8
            distal = jaw.select_faces(distal_steps > 0)
            moved_mesh = distal.mesh.moved(make_pose(np.eye(3), shift))
            jaw = jaw.select_faces(distal_steps < 0).append_mesh(moved_mesh, distal.slots)
    return jaw


def add_third_molars(jaw: LabelledJaw, rng: Generator) -> LabelledJaw:
    """Copy the second molars distally."""
    for side, second_molar in ((-1, 1), (1, 14)):
        present = set(jaw.present_slots)
        if rng.random() < 0.8 and {second_molar, second_molar - side} <= present and second_molar + side not in present:
            is_copied, centre = jaw.nearest_slots == second_molar, jaw.centres[second_molar]
            shift = (centre - jaw.centres[second_molar - side]) * [0.9, 0.9, 0.5] + rng.normal(0, [1, 0.3, 1])
            is_covered = is_copied & (jaw.slots == GUM) & ((jaw.mesh.face_centres - centre - shift / 2) @ shift > 0)
            copy = jaw.select_faces(is_copied)
            slots = np.where(copy.slots == GUM, GUM, second_molar + side)
            jaw = jaw.select_faces(~is_covered).append_mesh(copy.mesh.moved(make_pose(np.eye(3), shift)), slots)
    return jaw


def _replace_with_gum(jaw: LabelledJaw, slots: Array, rng: Generator) -> LabelledJaw:
    """Collapse the teeth in `slots` to a membrane over their gum lines."""
    is_removed = np.isin(jaw.slots, slots)
    removed_fraction, kept_fraction = average_at_vertices(
        jaw.mesh, np.c_[is_removed, ~is_removed & (jaw.slots != GUM)]
    ).T
    is_free, points = (removed_fraction > 0) & (kept_fraction == 0), jaw.mesh.points.copy()
    adjacency = jaw.mesh.adjacency[is_free]
    laplacian = sparse.diags_array(adjacency.sum(1) + 1e-4) - adjacency[:, is_free]
    points[is_free] = spsolve(laplacian.tocsc(), adjacency[:, ~is_free] @ points[~is_free] + 1e-4 * points[is_free])
    points[is_free, 2] -= rng.uniform(-0.5, 2.5) * smooth_values(jaw.mesh, is_free.astype(float), 6)[is_free] ** 2
    is_smoothed = (smooth_values(jaw.mesh, is_free.astype(float), 2) > 0) & (kept_fraction == 0)
    points[is_smoothed] = smooth_values(jaw.mesh, points, int(rng.integers(1, 6)))[is_smoothed]
    return replace(jaw, mesh=Mesh(points, jaw.mesh.faces), slots=np.where(is_removed, GUM, jaw.slots))


def _transform_teeth(jaw: LabelledJaw, matrices: Array) -> LabelledJaw:
    """Apply (16, 4, 4) affine matrices to the teeth, each about its centre. The gum near a tooth follows it."""
    nearest = jaw.nearest_slots
    offsets = jaw.mesh.face_centres - jaw.centres[nearest]
    moves = np.einsum("nij,nj->ni", matrices[nearest, :3, :3], offsets) - offsets + matrices[nearest, :3, 3]
    moves *= np.where(jaw.slots == GUM, np.exp(-((np.linalg.norm(offsets, axis=1) / 9) ** 4)), 1)[:, None]
    return jaw.replace_points(jaw.mesh.points + smooth_values(jaw.mesh, average_at_vertices(jaw.mesh, moves), 1))
