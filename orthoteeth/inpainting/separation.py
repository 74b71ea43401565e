"""Removal of intersections between the predicted surfaces of neighbouring teeth."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.geometry.mesh import Mesh, sum_by_group
from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.inpainting.deformation import DeformedTooth

_CLEARANCE_MM = 0.06
_RANGE_MM = 1.0
_ITERATIONS, _SMOOTHING_STEPS = 4, 5


def list_neighbour_pairs(teeth: Container[int]) -> list[tuple[int, int]]:
    """Return the pairs of teeth in a jaw with at most one tooth between them, which can touch in a crowded arch."""
    rows = [select_row(teeth, jaw) for jaw in ROWS]
    return [(first, second) for row in rows for index, first in enumerate(row) for second in row[index + 1 : index + 3]]


class _Tooth(DeformedTooth):
    """A tooth with the cached data of its contact queries."""

    @cached_property
    def mobility(self) -> Array:
        """0 on the scan, and 1 far from it."""
        return self.gum_distances.clip(0, 1)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.mesh.points, leafsize=32, balanced_tree=False, compact_nodes=False)

    @cached_property
    def centre(self) -> Array:
        return self.mesh.points[::16].mean(0)


def _find_penetrations(tooth: _Tooth, other: _Tooth) -> tuple[Array, Array, Array] | None:
    """Return the vertices of `tooth` that lack clearance from `other`, their shares of it, and their directions."""
    direction = normalize_vectors(other.centre - tooth.centre)
    is_near = tooth.mesh.points @ direction > (other.mesh.points @ direction).min() - _CLEARANCE_MM
    indices = np.flatnonzero(is_near & (tooth.mobility > 0))
    if not len(indices):
        return None
    distances, nearest = other.tree.query(tooth.mesh.points[indices], distance_upper_bound=_RANGE_MM)
    indices, nearest, distances = (values[np.isfinite(distances)] for values in (indices, nearest, distances))
    if not len(indices):
        return None
    normals = other.mesh.vertex_normals[nearest]
    heights = ((tooth.mesh.points[indices] - other.mesh.points[nearest]) * normals).sum(1)
    # An offset that is mostly tangential means that the point is past a ridge of the surface, and so outside.
    heights = np.where(distances < 1.2 * np.abs(heights) + 0.5, heights, distances)
    shares = tooth.mobility[indices] / np.maximum(tooth.mobility[indices] + other.mobility[nearest], 0.5)
    depths = (_CLEARANCE_MM - heights) * shares
    if depths.max() < _CLEARANCE_MM / 2:
        return None
    directions = normalize_vectors(normals - tooth.mesh.vertex_normals[indices])
    return indices[depths > 0], depths[depths > 0], directions[depths > 0]


def _retract_surface(tooth: _Tooth, penetrations: Sequence[tuple[Array, Array, Array]]) -> _Tooth:
    """Displace the surface smoothly, so that each penetrating vertex moves at least about its depth."""
    indices, depths, directions = map(np.concatenate, zip(*penetrations, strict=True))
    averaging, gains = tooth.averaging, 1.5 * np.minimum(4 * tooth.mobility, 1)[:, None]
    displacement = np.zeros_like(tooth.mesh.points)
    for _ in range(_SMOOTHING_STEPS):
        remaining = np.maximum(depths - (displacement[indices] * directions).sum(1), 0)
        step = sum_by_group(indices, remaining[:, None] * directions, len(displacement))
        displacement += gains * (averaging @ (averaging @ step))
    return replace(tooth, mesh=Mesh(tooth.mesh.points + displacement, tooth.mesh.faces))


def separate_teeth(deformed: Mapping[int, DeformedTooth]) -> Mapping[int, DeformedTooth]:
    """Flatten both predicted surfaces where neighbours intersect."""
    teeth = {fdi: _Tooth(tooth.mesh, tooth.averaging, tooth.gum_distances) for fdi, tooth in deformed.items()}
    pairs = list_neighbour_pairs(teeth)
    pairs += [(second, first) for first, second in pairs]
    for _ in range(_ITERATIONS):
        found = {(fdi, other): each for fdi, other in pairs if (each := _find_penetrations(teeth[fdi], teeth[other]))}
        for fdi in {first for first, _ in found}:
            teeth[fdi] = _retract_surface(teeth[fdi], [each for pair, each in found.items() if pair[0] == fdi])
        pairs = [pair for pair in pairs if pair in found or pair[::-1] in found]
    return teeth
