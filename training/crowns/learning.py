"""Re-estimating the crown model from its own fits to real crowns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from orthoteeth.anatomy.crown import Crown
from orthoteeth.anatomy.crown_model import CrownModel, CrownType, get_mirror_matrix, get_type_transform
from orthoteeth.anatomy.fitting import fit_meshes
from orthoteeth.anatomy.jaw_frame import estimate_jaw_frame
from orthoteeth.anatomy.numbering import ROWS, get_mesial_sign, get_tooth_type, select_row
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, transform_points

MODE_COUNT = 30
_KEPT_FRACTION = 0.85  # share of each type's fits, best first, that the model learns from


@dataclass(frozen=True)
class CrownExample:
    """One fitted crown, in its type's frame."""

    points: Array
    seen: Array
    in_jaw: Array
    contacts: Array  # (2, 3): where the mesial and the distal neighbour touch, or NaN
    misfit: float


def collect_examples(cases: Sequence[Mapping[int, Mesh]], model: CrownModel) -> list[list[CrownExample]]:
    """Fit `model` to `cases`, and return the best fits of each tooth type."""
    results: list[list[CrownExample]] = [[] for _ in model]
    for meshes in cases:
        crowns = fit_meshes(meshes, model)
        for jaw, order in ROWS.items():
            if teeth := select_row(meshes, jaw):
                to_jaw = invert_pose(estimate_jaw_frame({fdi: meshes[fdi] for fdi in teeth}))
                for fdi in teeth:
                    index, padded = order.index(fdi) + 1, (0, *order, 0)
                    toward = get_mesial_sign(fdi) * (1 if jaw == "upper" else -1)
                    neighbours = [crowns.get(padded[index + step]) for step in (toward, -toward)]
                    results[get_tooth_type(fdi)].append(_build_example(crowns[fdi], meshes[fdi], neighbours, to_jaw))
    return [sorted(fits, key=lambda fit: fit.misfit)[: int(np.ceil(_KEPT_FRACTION * len(fits)))] for fits in results]


def _build_example(crown: Crown, mesh: Mesh, neighbours: Sequence[Crown | None], to_jaw: Array) -> CrownExample:
    cloud, closed = PointCloud.from_mesh(mesh, 0.2), crown.closed
    nearest = KDTree(cloud.points).query(closed.points)[1]
    heights = ((cloud.points[nearest] - closed.points) * closed.vertex_normals).sum(1)
    agrees = crown.seen & ((cloud.normals[nearest] * closed.vertex_normals).sum(1) > 0.6)
    offsets = np.clip(heights, -0.25, 0.25) * agrees
    offsets = (offsets + closed.adjacency @ offsets / closed.adjacency.sum(1)) / 2
    for other in filter(None, neighbours):  # real neighbours do not overlap, so each gives way where the fits do
        offsets = np.where(
            (depths := _compute_depths(closed.points, other.closed)) > 0, -0.7 * depths.clip(max=0.6), offsets
        )
    to_type = get_type_transform(crown)
    return CrownExample(
        transform_points(to_type, closed.points + offsets[:, None] * closed.vertex_normals),
        agrees,
        get_mirror_matrix(crown.fdi) @ to_jaw @ invert_pose(to_type),
        transform_points(to_type, np.array([_locate_contact(crown, other) for other in neighbours])),
        float(np.abs(heights[crown.seen]).mean()) if crown.seen.mean() > 0.3 else np.inf,
    )


def _compute_depths(points: Array, other: Mesh) -> Array:
    gaps, nearest = KDTree(other.points).query(points)
    return ((other.points[nearest] - points) * other.vertex_normals[nearest]).sum(1) * (gaps < 1)


def _locate_contact(crown: Crown, other: Crown | None) -> Array:
    if other is not None:
        gaps = KDTree(other.closed.points).query(crown.closed.points)[0]
        if gaps.min() < 0.8:
            return crown.closed.points[gaps < gaps.min() + 0.3].mean(0)
    return np.full(3, np.nan)


def reestimate_model(model: CrownModel, examples: Sequence[Sequence[CrownExample]]) -> list[CrownType]:
    """Estimate means and modes. Third molars share the second molars' variation, and their mean as a prior."""
    learned: list[CrownType] = []
    for index, (crown_type, type_examples) in enumerate(zip(model, examples, strict=True)):
        shapes, seen = np.array([e.points for e in type_examples]), np.array([e.seen for e in type_examples])
        mean, exposure = shapes.mean(0), seen.mean(0)
        deviations = shapes - mean
        if index % 8 == 7:
            second, fraction = learned[-1], len(type_examples) / (len(type_examples) + 5)
            mean, exposure = fraction * mean + (1 - fraction) * second.mean, (exposure + second.exposure) / 2
            deviations = np.vstack([deviations, [e.points - second.mean for e in examples[index - 1][::3]]])
        _, spread, directions = np.linalg.svd(deviations.reshape(len(deviations), -1), full_matrices=False)
        modes = (directions * spread[:, None])[:MODE_COUNT].reshape(MODE_COUNT, -1, 3) / np.sqrt(len(deviations))
        poses = np.array([e.in_jaw for e in type_examples])
        typical = make_pose(
            Rotation.from_matrix(poses[:, :3, :3]).mean().as_matrix(), np.median(poses[:, :3, 3], axis=0)
        )
        # Fits are drawn toward the mean, so their spread understates the teeth's.
        learned.append(
            replace(crown_type, mean=mean, modes=1.15 * modes, exposure=exposure.clip(0.02), usual_pose=typical)
        )
    return learned
