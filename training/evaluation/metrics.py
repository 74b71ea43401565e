"""Reference metrics for roots and setups. Each result is rounded to three decimals."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, normalize_vectors, transform_points
from training.evaluation.geometry import (
    align_points,
    compute_winding_number,
    measure_surface_distance,
    sample_surface,
)

MAX_GAP_MM = 2.5


def average_scores(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the mean of each key over `rows`."""
    return {key: round(float(np.mean([row[key] for row in rows])), 3) for key in rows[0]}


def score_roots(
    predicted: Mapping[int, Mesh], truth: Mapping[int, Mesh], crowns: Mapping[int, Mesh]
) -> dict[str, float]:
    """Score predicted whole teeth, as means over the teeth of `crowns`.

    Returns:
        `chamfer` (the sum of both directions), `asd` (half of it), `hausdorff`, `root_asd` (over 1 mm from the crown),
        `crown_asd` and `length` in millimetres, and `axis` in degrees. Sampling puts a floor of about 0.03 mm under
        every mean distance.
    """
    return average_scores([_score_root(predicted[fdi], truth[fdi], crown) for fdi, crown in crowns.items()])


def score_setup(
    start: Mapping[int, Mesh], target: Mapping[int, Mesh], transforms: Mapping[int, Array]
) -> dict[str, float]:
    """Score the `transforms` of `start` by TANet's metrics. `target` holds the same meshes, vertex for vertex.

    Returns:
        Means over teeth: `add`, `pa_add` (after rigid alignment of the whole set) and `translation` in millimetres,
        and `rotation` in degrees.
    """
    samples = {fdi: sample_surface(tooth, 400)[0] for fdi, tooth in start.items()}
    true_transforms = {fdi: align_points(tooth.points, target[fdi].points) for fdi, tooth in start.items()}
    actual = {fdi: transform_points(transforms[fdi], points) for fdi, points in samples.items()}
    expected = {fdi: transform_points(true_transforms[fdi], points) for fdi, points in samples.items()}
    alignment = align_points(np.vstack(list(actual.values())), np.vstack(list(expected.values())))
    rows: list[dict[str, Any]] = []
    for fdi in start:
        rotation_error = Rotation.from_matrix(transforms[fdi][:3, :3].T @ true_transforms[fdi][:3, :3])
        rows.append(
            {
                "add": np.linalg.norm(actual[fdi] - expected[fdi], axis=1).mean(),
                "pa_add": np.linalg.norm(transform_points(alignment, actual[fdi]) - expected[fdi], axis=1).mean(),
                "translation": np.linalg.norm(actual[fdi].mean(0) - expected[fdi].mean(0)),
                "rotation": np.degrees(rotation_error.magnitude()),
            }
        )
    return average_scores(rows)


def score_overlap(teeth: Mapping[int, Mesh]) -> dict[str, float]:
    """Measure the deepest penetration of any two crowns, and the gaps in each row, also across missing teeth.

    A point is inside a crown if it lies directly behind the nearest surface and has a winding number above 0.5, so
    the open side of a crown is never mistaken for its interior.

    Returns:
        `penetration`, `widest_gap` and `median_gap` in millimetres. Gaps are capped at `MAX_GAP_MM`.
    """
    samples = {fdi: sample_surface(tooth, 30_000) for fdi, tooth in teeth.items()}
    trees = {fdi: KDTree(points) for fdi, (points, _) in samples.items()}
    centres = {fdi: points.mean(0) for fdi, (points, _) in samples.items()}
    neighbours = {frozenset(pair) for jaw in ROWS for pair in itertools.pairwise(select_row(teeth, jaw))}
    penetrations, gaps = [0.0], []
    for fdi, other in itertools.permutations(teeth, 2):
        is_adjacent = frozenset((fdi, other)) in neighbours
        if not is_adjacent and np.linalg.norm(centres[fdi] - centres[other]) > 18:
            continue
        points = samples[fdi][0][::5]
        distances, nearest = trees[other].query(points, distance_upper_bound=MAX_GAP_MM)
        if is_adjacent:
            gaps.append(min(distances.min(), MAX_GAP_MM))
        is_near = np.isfinite(distances)
        points, nearest = points[is_near], nearest[is_near]
        other_points, other_normals = samples[other]
        depths = np.einsum("nx,nx->n", other_points[nearest] - points, other_normals[nearest])
        candidates = np.flatnonzero(depths > 0.8 * distances[is_near])
        candidates = candidates[np.argsort(-depths[candidates])][:: max(1, len(candidates) // 40)]
        penetrations += [depths[i] for i in candidates if compute_winding_number(points[i], teeth[other]) > 0.5]
    return {
        "penetration": round(float(max(penetrations)), 3),
        "widest_gap": round(float(max(gaps)), 3),
        "median_gap": round(float(np.median(gaps)), 3),
    }


def _score_root(predicted: Mesh, truth: Mesh, crown: Mesh) -> dict[str, Any]:
    samples = [sample_surface(mesh, 4000)[0] for mesh in (predicted, truth)]
    errors = [measure_surface_distance(samples[0], truth), measure_surface_distance(samples[1], predicted)]
    crown_tree = KDTree(sample_surface(crown, 20_000)[0], leafsize=64, balanced_tree=False)
    root_masks = [crown_tree.query(points, distance_upper_bound=1.1)[0] > 1 for points in samples]
    crown_centre = crown.points.mean(0)
    apical = normalize_vectors(samples[1].mean(0) - crown_centre)
    axes = [
        normalize_vectors(points[mask].mean(0) - crown_centre) for points, mask in zip(samples, root_masks, strict=True)
    ]
    chamfer = errors[0].mean() + errors[1].mean()
    return {
        "chamfer": chamfer,
        "hausdorff": max(error.max() for error in errors),
        "asd": chamfer / 2,
        "root_asd": float(np.mean([error[mask].mean() for error, mask in zip(errors, root_masks, strict=True)])),
        "crown_asd": measure_surface_distance(sample_surface(crown, 2000)[0], predicted).mean(),
        "length": abs(np.ptp(predicted.points @ apical) - np.ptp(truth.points @ apical)),
        "axis": np.degrees(np.arccos(np.clip(axes[0] @ axes[1], -1, 1))),
    }
