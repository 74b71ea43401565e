"""Implicit crowns, and the removal of the overlap between neighbours from the surfaces that a scan does not show."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.rigid import Array, invert_pose, transform_points

_MAX_OFFSET_VOXELS = 0.75  # the field saturates at about one voxel, so a larger offset would hollow the crown
_MAX_DISTANCE_MM = 0.7  # from the scan, beyond which all points are equally uncertain
_SCANNED_RADIUS_MM = 0.15  # around each sample of the scan


@dataclass(frozen=True)
class ImplicitCrown:
    """A closed crown as the zero level of a field. Everything but `frame` is in the crown's frame.

    Attributes:
        field: (x, y, z) grid that is negative inside, and roughly in mm near the surface.
        origin: The position of the grid's first node.
        voxel: Grid spacing in mm.
        scan: Samples of the scanned surface.
        rim: Points (n, 3) on the edge of the scanned surface.
        papilla_height: The z coordinate that the gum reaches at most.
        frame: The crown's 4 x 4 anatomical frame.
    """

    field: Array
    origin: Array
    voxel: float
    scan: PointCloud
    rim: Array
    papilla_height: float
    frame: Array

    @cached_property
    def scan_tree(self) -> KDTree:
        return KDTree(self.scan.points, balanced_tree=False)

    def measure_hidden_distances(self, points: Array) -> Array:
        """Measure how far `points` (n, 3), which are near the surface, lie beside the scanned part of it, in mm."""
        distances, nearest = self.scan_tree.query(points, distance_upper_bound=_MAX_DISTANCE_MM)
        nearest = nearest.clip(max=self.scan_tree.n - 1)
        heights = np.vecdot(points - self.scan.points[nearest], self.scan.normals[nearest])
        return (
            np.sqrt((distances**2 - heights**2).clip(_SCANNED_RADIUS_MM**2, _MAX_DISTANCE_MM**2)) - _SCANNED_RADIUS_MM
        )


def subtract_overlaps(crown: ImplicitCrown, neighbours: Iterable[tuple[ImplicitCrown, Array]]) -> Array:
    """Return the field of `crown` without its share of the overlap with `neighbours`. Scanned surface has no share.

    Each neighbour comes with a 4 x 4 matrix that moves it, in the input's coordinates, relative to `crown`.
    """
    indices = np.nonzero(np.abs(crown.field) < 0.9 * crown.voxel)
    nodes, values = crown.origin + crown.voxel * np.transpose(indices), crown.field[indices]
    offsets = np.zeros(len(nodes))
    for neighbour, matrix in neighbours:
        points = transform_points(invert_pose(matrix @ neighbour.frame) @ crown.frame, nodes)
        cells = (points - neighbour.origin).T / neighbour.voxel
        in_grid = ((cells > 0) & (cells < np.c_[[*neighbour.field.shape]] - 1)).all(0)
        others = np.full(len(nodes), neighbour.voxel)
        others[in_grid] = ndimage.map_coordinates(neighbour.field, cells[:, in_grid], order=1)
        near = np.flatnonzero((values + others < 0) & (others < 0.7 * neighbour.voxel))
        own, other = crown.measure_hidden_distances(nodes[near]), neighbour.measure_hidden_distances(points[near])
        offsets[near] = np.maximum(offsets[near], -(values + others)[near] * own / (own + other + 0.02))
    field = crown.field.copy()
    field[indices] += offsets.clip(max=_MAX_OFFSET_VOXELS * crown.voxel)
    return field
