"""Separates fused teeth where they are thinnest, by a watershed on the distance transform."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from orthoteeth.geometry.mesh import Mesh, compute_lengths
from orthoteeth.geometry.rigid import Array, make_pose, transform_points
from orthoteeth.geometry.voxels import voxelize_mesh
from orthoteeth.segmentation.merged.recognition import find_principal_axes

VOXEL_MM = 0.35
SURFACE_DEPTH_MM = 0.4 * VOXEL_MM  # of the outermost voxels' centres
_MIN_TOOTH_RADIUS_MM = 1.4  # of the largest inscribed ball
_MAX_ROOT_RADIUS_MM = 3.0
_MIN_TOOTH_MM3 = 110.0


@dataclass(frozen=True)
class VoxelSolid:
    """The voxels inside a surface. A `pieces` array has an integer label for each of them, where 0 is none."""

    mask: Array  # (k, j, i)
    ijk_to_lps: Array
    points: Array  # (voxels, 3), in mm
    depth: Array  # smoothed distance of each voxel from the surface, in mm
    links: Array  # (n, 2) indices of voxels that share a face
    is_outer: Array

    @classmethod
    def from_mesh(cls, mesh: Mesh) -> "VoxelSolid":
        """Voxelise a closed surface along its principal axes, and fill cavities such as the pulp."""
        axes = find_principal_axes(mesh)[:, ::-1] * [1, 1, -1]
        local = mesh.points @ axes
        matrix = make_pose(axes * VOXEL_MM, axes @ (local.min(0) - 2 * VOXEL_MM))
        shape = (np.ptp(local, axis=0)[::-1] / VOXEL_MM + 6).astype(int)
        outside = ndimage.label(~voxelize_mesh(mesh, matrix, tuple(shape.tolist())))[0]
        mask = outside != outside[0, 0, 0]
        cells, indices = np.flatnonzero(mask), np.full(mask.size, -1, np.int32)
        indices[cells] = np.arange(len(cells))
        strides = np.array([1, shape[2], shape[1] * shape[2]])
        following, preceding = indices[cells[:, None] + strides], indices[cells[:, None] - strides]
        links = np.c_[np.nonzero(following >= 0)[0], following[following >= 0]]
        coordinates = np.array(np.unravel_index(cells, mask.shape))
        nearest = ndimage.distance_transform_edt(mask, return_distances=False, return_indices=True)
        distances = np.zeros(mask.shape, np.float32)
        distances[mask] = compute_lengths((nearest.reshape(3, -1).take(cells, axis=1) - coordinates).T)
        depth = ndimage.gaussian_filter(distances, 1).take(cells) * VOXEL_MM
        points = transform_points(matrix, coordinates[::-1].T.astype(float))
        return cls(mask, matrix, points, depth, links, (np.minimum(following, preceding) < 0).any(1))

    def to_volume(self, values: Array) -> Array:
        """Convert a value for each voxel to a (k, j, i) array that is 0 outside the solid."""
        volume = np.zeros(self.mask.shape, values.dtype)
        volume[self.mask] = values
        return volume

    def find_borders(self, pieces: Array) -> dict[tuple[int, int], Array]:
        """Return the links between each pair of touching pieces. Each key has the lower label first."""
        first, second = pieces[self.links.T]
        links, base = self.links[(first != second) & (first > 0) & (second > 0)], int(pieces.max()) + 1
        keys = np.sort(pieces[links], axis=1) @ [base, 1]
        return {divmod(key, base): links[keys == key] for key in np.unique(keys).tolist()}

    def compute_surface_mask(self, pieces: Array) -> Array:
        """Return whether each voxel is on the surface of its piece."""
        is_surface = self.is_outer.copy()
        is_surface[self.links[pieces[self.links[:, 0]] != pieces[self.links[:, 1]]]] = True
        return is_surface

    def compute_watershed(self) -> Array:
        """Return each voxel's basin, with one basin for each local maximum of the depth."""
        depth = self.to_volume(self.depth)
        peaks = ndimage.label((depth > 0.5) & (depth == ndimage.maximum_filter(depth, 5)), np.ones((3, 3, 3)))[0]
        return watershed(-depth, peaks, mask=self.mask)[self.mask]

    def merge_basins(self, basins: Array, apical: Array) -> Array:
        """Merge basins that are aligned along `apical`, very close together, or too small to be a tooth."""
        owners = np.arange(basins.max() + 1)
        peaks, by_depth = np.zeros_like(owners), np.argsort(self.depth)
        peaks[basins[by_depth]] = by_depth  # The last assignment, which is the deepest voxel, remains.
        saddles = {pair: self.depth[links].min(1).max() for pair, links in self.find_borders(basins).items()}
        for pair in sorted(saddles, key=lambda pair: -saddles[pair]):
            smaller, larger = sorted(owners[list(pair)], key=lambda basin: self.depth[peaks[basin]])
            radii = self.depth[peaks[[smaller, larger]]]
            offset = self.points[peaks[smaller]] - self.points[peaks[larger]]
            axial, lateral = abs(offset @ apical), np.linalg.norm(np.cross(offset, apical))
            is_root = axial > 0.8 * lateral and radii[0] < _MAX_ROOT_RADIUS_MM
            is_one_tooth = is_root or (lateral < 0.65 * radii.sum() and axial < radii.sum())
            if radii[0] < _MIN_TOOTH_RADIUS_MM or (saddles[pair] > 0.6 * radii[0] and is_one_tooth and axial < 13):
                owners[owners == smaller] = larger
        volumes = np.bincount(owners[basins]) * VOXEL_MM**3
        fragments = [piece for piece in np.argsort(volumes) if piece and 0 < volumes[piece] < _MIN_TOOTH_MM3]
        return self.merge_fragments(owners[basins], fragments)

    def merge_fragments(self, pieces: Array, fragments: list[int]) -> Array:
        """Merge each fragment into the piece that it touches most, or label it 0 if it touches none."""
        owners, borders = np.arange(pieces.max() + 1), self.find_borders(pieces)
        for fragment in fragments:
            link_counts = np.zeros(len(owners))
            for pair, links in borders.items():
                if owners[list(pair)].tolist().count(fragment) == 1:
                    link_counts[owners[list(pair)].sum() - fragment] += len(links)
            owners[owners == fragment] = link_counts.argmax()
        return owners[pieces]
