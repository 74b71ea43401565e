"""Surfaces as oriented points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, normalize_vectors

_MAX_VOXELS_PER_POINT = 40  # above this, sorting the points is faster than a dense grid
_MAX_CELL_COUNT = 1 << 20  # along one axis


@dataclass(frozen=True)
class PointCloud:
    """Points (n, 3), their outward unit normals (n, 3), and the area (n,) in mm² that each represents."""

    points: Array
    normals: Array
    areas: Array

    @classmethod
    def from_mesh(cls, mesh: Mesh, spacing: float) -> "PointCloud":
        """Sample every face at least once, and about `spacing` mm apart. The order of the faces has no effect."""
        if len(mesh.areas) and 0 < mesh.areas.min() <= mesh.areas.max() <= spacing**2:
            return cls(mesh.face_centres, np.divide(mesh.area_vectors.T, mesh.areas, order="C").T, mesh.areas)
        levels = np.minimum(np.ceil(np.sqrt(mesh.areas) / spacing), 16).astype(int)
        points, faces = subdivide_faces(mesh, levels)
        areas = mesh.areas.take(faces)
        return cls(points, (mesh.area_vectors.take(faces, axis=0).T / areas).T, areas / levels.take(faces) ** 2)

    @classmethod
    def sample_mesh(cls, mesh: Mesh, count: int) -> "PointCloud":
        """Sample `count` points of equal area on the surface, whatever its resolution."""
        return cls(*mesh.sample_points(count), np.full(count, mesh.areas.sum() / count))

    @property
    def centre(self) -> Array:
        return self.areas @ self.points / self.areas.sum()

    def moved(self, matrix: Array) -> "PointCloud":
        """Return a copy under a 4 x 4 rigid motion or reflection."""
        # The results are column-major, which NumPy processes several times faster.
        rotation = matrix[:3, :3]
        return PointCloud((rotation @ self.points.T + matrix[:3, 3:]).T, (rotation @ self.normals.T).T, self.areas)

    def select_points(self, selection: Array) -> "PointCloud":
        """Return the points at a mask or at indices."""
        indices = np.flatnonzero(selection) if selection.dtype == bool else selection
        points, normals = (array.T.take(indices, axis=1).T for array in (self.points, self.normals))
        return PointCloud(points, normals, self.areas.take(indices))

    def downsample(self, voxel: float) -> "PointCloud":
        """Replace the points in each cube of `voxel` mm with their area-weighted mean."""
        return self.average_groups(group_by_voxel(self.points, voxel))

    def average_groups(self, groups: Array) -> "PointCloud":
        """Replace the points that have the same index in `groups` (n,) with their area-weighted mean."""
        sums = np.array([np.bincount(groups, column * self.areas) for column in (*self.points.T, *self.normals.T, 1)])
        return PointCloud((sums[:3] / sums[6]).T, normalize_vectors(sums[3:6].T), sums[6])


def merge_clouds(clouds: Sequence[PointCloud]) -> PointCloud:
    """Concatenate clouds in order."""
    return PointCloud(*map(np.concatenate, zip(*((c.points, c.normals, c.areas) for c in clouds), strict=True)))


def group_by_voxel(points: Array, voxel: float) -> Array:
    """Return, for each point, the index of its cube of `voxel` mm among the occupied ones."""
    if not len(points):
        return np.zeros(0, int)
    cells = np.floor(np.divide(points.T, voxel, order="C"))
    cells -= cells.min(1, keepdims=True)
    if cells.max() >= _MAX_CELL_COUNT:  # distant debris, whose keys would overflow
        cells %= _MAX_CELL_COUNT
    shape = cells.max(1) + 1
    keys = np.ravel_multi_index(tuple(cells.astype(np.int64)), tuple(shape.astype(np.int64)))
    if shape.prod() > _MAX_VOXELS_PER_POINT * len(points):
        return np.unique(keys, return_inverse=True)[1]
    is_occupied = np.zeros(keys.max() + 1, bool)
    is_occupied[keys] = True
    occupied, ranks = np.flatnonzero(is_occupied), np.empty(len(is_occupied), np.int32)
    ranks[occupied] = np.arange(len(occupied))
    return ranks.take(keys).astype(int)


def subdivide_faces(mesh: Mesh, levels: Array) -> tuple[Array, Array]:
    """Divide each face into `level`² equal triangles. Return their centres, and the index of each one's face."""
    points, faces = [], []
    for level in (np.flatnonzero(np.bincount(levels)[1:]) + 1).tolist():
        selected = np.flatnonzero(levels == level)
        corners = mesh.points.take(mesh.faces.take(selected, axis=0).T, axis=0)
        points.append((_make_lattice(level) @ corners.reshape(3, -1)).reshape(-1, 3))
        faces.append(np.tile(selected, level**2))
    return np.vstack(points), np.concatenate(faces)


@cache
def _make_lattice(level: int) -> Array:
    """Return the barycentric centres (level², 3) of a subdivided face."""
    steps = np.array([(i, j) for i in range(level) for j in range(level - i)], float)
    centres = np.vstack([steps + 1 / 3, steps[steps.sum(1) < level - 1] + 2 / 3]) / level
    return np.c_[centres, 1 - centres.sum(1)]
