"""TANet's occlusion field: how far each point of one jaw is from the other jaw."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.geometry.cloud import PointCloud, merge_clouds
from orthoteeth.geometry.columns import compute_dot
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.nearest import query_by_voxel
from orthoteeth.geometry.rigid import Array
from orthoteeth.memoization import memoize_by_identity
from orthoteeth.threads import map_in_threads

OCCLUSION = "Occlusion_mm"  # the field's name as point data

_SPACING_MM = 0.28
_NEAR_VOXEL_MM, _FAR_VOXEL_MM = 0.2, 0.7
_NEAR_MM = 1.5


def compute_occlusion_field(
    meshes: Mapping[int, Mesh], transforms: Mapping[int, Array] | None = None
) -> dict[int, Array]:
    """Compute each vertex's distance in mm to the other jaw, by FDI number. Return nothing for a single jaw.

    `transforms` move the teeth first. A tooth without one is omitted.
    """
    matrices = dict.fromkeys(meshes, np.eye(4)) if transforms is None else transforms
    upper, lower = (tuple(select_row(matrices, jaw)) for jaw in ROWS)

    def measure_jaw(teeth: tuple[int, ...]) -> list[Array]:
        opposing = merge_clouds(
            [_sample_tooth([meshes[f]]).moved(matrices[f]) for f in (lower if teeth == upper else upper)]
        )
        points = np.hstack([matrices[f][:3, :3] @ meshes[f].points.T + matrices[f][:3, 3:] for f in teeth])
        distances = _compute_distances(points, opposing).astype(np.float32)
        return np.split(distances, np.cumsum([len(meshes[fdi].points) for fdi in teeth])[:-1])

    jaws = map_in_threads(measure_jaw, (upper, lower) if upper and lower else ())
    return dict(sorted(item for teeth, values in jaws.items() for item in zip(teeth, values, strict=True)))


@memoize_by_identity
def _sample_tooth(meshes: Sequence[Mesh]) -> PointCloud:
    return PointCloud.sample_mesh(meshes[0], int(meshes[0].areas.sum() / _SPACING_MM**2) + 1)


def _compute_distances(points: Array, surface: PointCloud) -> Array:
    """Compute the distances of (3, n) `points` to samples that each represent a disc."""
    tree = KDTree(surface.points, leafsize=48, balanced_tree=False, compact_nodes=False)
    coarse_distances, nearest = query_by_voxel(tree, points, _FAR_VOXEL_MM)
    is_near = coarse_distances < _NEAR_MM
    nearest[is_near] = query_by_voxel(tree, points.compress(is_near, axis=1), _NEAR_VOXEL_MM)[1]
    offsets = points - surface.points.T.take(nearest, axis=1)
    heights = compute_dot(offsets, surface.normals.T.take(nearest, axis=1))
    radii = np.sqrt(np.abs(compute_dot(offsets, offsets) - heights**2))
    return np.sqrt(heights**2 + np.maximum(radii - _SPACING_MM, 0) ** 2)
