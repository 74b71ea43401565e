"""Signed distances between moving crowns, from a nearest-point grid built once for each crown."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.shell import build_shell
from orthoteeth.geometry.columns import compute_dot, normalize_columns
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.nearest import NearestGrids
from orthoteeth.geometry.rigid import Array, invert_pose
from orthoteeth.threads import map_in_threads

TOUCHING_MM = -0.055  # the distance that this model typically gives for neighbours that touch in a scan
_BLEND_MM = 0.1
_DISC_MM = 0.45  # the radius of surface that a sample represents
_BOX_ERROR_MM = 2.0  # by which a patch can be closer to a solid's bounding box than the patch nearest to the solid
_CELL_CORNERS = np.indices((2, 2, 2), np.float32).reshape(3, -1, 1)


@dataclass(frozen=True)
class ContactPoints:
    """The closest point of each surface patch of one tooth to another tooth. Negative distances are penetration.

    Moving the tooth `first` along `normals`, at `points`, opens the gap to `second`. Both index `CollisionModel.teeth`.
    """

    first: Array
    second: Array
    points: Array
    normals: Array
    distances: Array

    def compute_gaps(self, count: int) -> Array:
        """Return the symmetric (count, count) matrix of distances between teeth; infinite without a contact."""
        table = np.full((count, count), np.inf)
        np.minimum.at(table, (self.first, self.second), self.distances)
        return np.minimum(table, table.T)

    def compute_jacobian(self, pivots: Array) -> Array:
        """Return (contacts, teeth, 6) derivatives of the distances by rotation about `pivots` and by translation."""
        return self.compute_sparse_jacobian(pivots).toarray().reshape(len(self.distances), len(pivots), 6)

    def compute_sparse_jacobian(self, pivots: Array) -> sparse.csr_array:
        """Return `compute_jacobian` with the shape (contacts, 6 * teeth)."""
        teeth, normals = np.c_[self.first, self.second], self.normals[:, None] * [[1], [-1]]
        values = np.concatenate([np.cross(self.points[:, None] - pivots[teeth], normals), normals], axis=2)
        columns, starts = 6 * teeth[..., None] + np.arange(6), 12 * np.arange(len(teeth) + 1)
        return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(len(teeth), 6 * len(pivots)))


@dataclass(frozen=True)
class CloseProbes:
    """Probes of one tooth near another tooth, ordered by pair and then by patch.

    Attributes:
        pairs: Each probe's index into the pairs of the query.
        patches: A label that is common to the probes of one patch and pair.
        indices: Each probe's index into the probes of all teeth.
        points: (3, probes) coordinates in the frame of the pair's second tooth.
        estimates: Signed distances, which are discontinuous between voxels.
    """

    pairs: Array
    patches: Array
    indices: Array
    points: Array
    estimates: Array


class CollisionModel:
    """The crowns of one dentition as solids."""

    def __init__(self, crowns: Crowns, meshes: Mapping[int, Mesh]) -> None:
        self.teeth, self.meshes = tuple(crowns), [meshes[fdi] for fdi in crowns]
        self.shells = shells = [*map_in_threads(lambda fdi: build_shell(crowns[fdi], meshes[fdi]), self.teeth).values()]
        self.frames = np.array([crown.frame for crown in crowns.values()])
        self.erupted = np.array([crown.erupted for crown in crowns.values()])
        self.closed_crowns = np.array(
            [s.is_closed and not c.rooted for s, c in zip(shells, crowns.values(), strict=True)]
        )
        self.is_scanned = np.concatenate([shell.is_scanned for shell in shells])
        self._grids = NearestGrids.concatenate([shell.grid for shell in shells])
        self._surface = np.hstack([np.vstack([shell.points, shell.normals]) for shell in shells])
        self._pushes = np.hstack([shell.smoothed_normals for shell in shells])
        self._surface_starts = _compute_offsets(np.array([shell.points.shape[1] for shell in shells]))
        self._boxes = np.array([[shell.points.min(1), shell.points.max(1)] for shell in shells])[..., None]
        self._radii = np.sqrt([compute_dot(shell.probes, shell.probes).max() for shell in shells])

        self._probes = np.hstack([shell.probes for shell in shells])
        self._probe_counts = counts = np.concatenate([shell.probe_counts for shell in shells])
        self._probe_starts = _compute_offsets(counts)
        centres = np.add.reduceat(self._probes, self._probe_starts, axis=1) / counts.astype(np.float32)
        offsets = self._probes - centres.repeat(counts, axis=1)
        self._patch_radii = np.sqrt(np.maximum.reduceat(compute_dot(offsets, offsets), self._probe_starts))
        # Each tooth's patches fill one row. The rest of the row is padding that is far from every tooth.
        patch_counts = np.array([len(shell.probe_counts) for shell in shells])
        is_patch = np.arange(patch_counts.max()) < patch_counts[:, None]
        self._patch_indices = np.cumsum(is_patch).reshape(is_patch.shape) - 1
        self._patch_centres = np.where(is_patch, centres.take(self._patch_indices, axis=1), 1e6).swapaxes(0, 1).copy()

    @cached_property
    def input_gaps(self) -> Array:
        """The (teeth, teeth) distances in the input; infinite beyond about 0.5 mm."""
        return self.find_contacts(np.tile(np.eye(4), (len(self.teeth), 1, 1))).compute_gaps(len(self.teeth))

    def find_contacts(
        self,
        transforms: Array,
        max_distance: float = 0.5,
        required_pairs: Array | None = None,
        moving: Array | None = None,
    ) -> ContactPoints:
        """Return all patches within `max_distance` mm of another tooth after the (teeth, 4, 4) `transforms`.

        Each pair in the (teeth, teeth) mask `required_pairs` also returns its closest patch at any distance.
        If the (teeth,) mask `moving` is given, pairs in which neither tooth moves are skipped.
        """
        frames = transforms @ self.frames
        separation = (
            np.linalg.norm(frames[:, None, :3, 3] - frames[:, :3, 3], axis=2) - self._radii - self._radii[:, None]
        )
        if moving is not None:
            separation[np.outer(~moving, ~moving)] = np.inf
        required_pairs = (
            np.zeros(separation.shape, bool) if required_pairs is None else required_pairs | required_pairs.T
        )
        first, second = np.nonzero(((separation < max_distance) | required_pairs) & ~np.eye(len(frames), dtype=bool))
        is_required = required_pairs[first, second]
        probes = self.find_close_probes(frames, first, second, max_distance, is_required)
        limits = np.maximum(
            _compute_run_minima(probes.estimates, probes.pairs) * is_required[probes.pairs], max_distance
        )
        limits = np.minimum(_compute_run_minima(probes.estimates, probes.patches), limits)
        candidates = np.flatnonzero(probes.estimates < limits + _BLEND_MM)
        pair, patch, points = (
            values.take(candidates, axis=-1) for values in (probes.pairs, probes.patches, probes.points)
        )
        distances, normals = self._interpolate_distances(points, second[pair])
        # Blend each patch's closest probes, so that the contact point is continuous in the pose.
        minima, starts = _compute_run_minima(distances, patch), np.flatnonzero(np.diff(patch, prepend=-1))
        weights = compute_blend_weights(distances - minima)
        blend = np.add.reduceat(np.vstack([weights * points, weights * normals, weights]), starts, axis=1)
        first, second = first[pair[starts]], second[pair[starts]]
        points = np.einsum("nij,jn->ni", frames[second, :3], np.vstack([blend[:3], blend[6]]) / blend[6])
        normals = np.einsum("nij,jn->ni", frames[second, :3, :3], normalize_columns(blend[3:6]))
        return ContactPoints(first, second, points, normals, minima[starts].astype(float))

    def find_close_probes(
        self, frames: Array, first: Array, second: Array, max_distance: float, is_required: Array | bool = False
    ) -> CloseProbes:
        """Return the probes of those patches of the teeth `first` that can be within `max_distance` mm of `second`.

        `frames` are the teeth's poses. A pair that `is_required` also returns its closest patches at any distance.
        """
        between = (invert_pose(frames[second]) @ frames[first])[:, :3].astype(np.float32)
        is_required = np.broadcast_to(is_required, len(first))
        centres = between[..., :3] @ self._patch_centres[first] + between[..., 3:]
        outside = centres - np.minimum(np.maximum(centres, self._boxes[second, 0]), self._boxes[second, 1])
        to_box = np.sqrt(np.einsum("pxn,pxn->pn", outside, outside))
        limits = np.maximum((to_box.min(1) + _BOX_ERROR_MM) * is_required, max_distance + 1)
        pair, column = np.nonzero(to_box < limits[:, None])

        patch = self._patch_indices[first[pair], column]
        estimates = self._estimate_distances(centres.swapaxes(0, 1)[:, pair, column].copy(), second[pair])
        limits = np.maximum(_compute_run_minima(estimates, pair) * is_required[pair], max_distance)
        is_close = estimates < limits + self._patch_radii[patch]
        pair, patch = pair[is_close], patch[is_close]

        counts = self._probe_counts[patch]
        group = np.repeat(np.arange(len(patch)), counts)
        indices = np.arange(len(group)) + (self._probe_starts[patch] - _compute_offsets(counts)).take(group)
        pair = pair.take(group)
        matrices = between.transpose(1, 2, 0).repeat(np.bincount(pair, minlength=len(first)), axis=2)
        points = np.einsum("ijn,jn->in", matrices[:, :3], self._probes.take(indices, axis=1)) + matrices[:, 3]
        return CloseProbes(pair, group, indices, points, self._estimate_distances(points, second.take(pair)))

    def _estimate_distances(self, points: Array, teeth: Array) -> Array:
        return self._compute_distances(points, self._grids.find_nearest(points, teeth) + self._surface_starts[teeth])

    def _interpolate_distances(self, points: Array, teeth: Array) -> tuple[Array, Array]:
        """Return signed distances and normals, interpolated trilinearly so that they are continuous."""
        cells = self._grids.compute_cells(points, teeth)[:, None]
        around = np.floor(cells) + _CELL_CORNERS
        fractions = (1 - np.abs(around - cells)).prod(0)
        nearest = self._grids.get_indices(around, teeth[None]) + self._surface_starts[teeth]
        normals = np.einsum("cn,xcn->xn", fractions, self._pushes.take(nearest, axis=1))
        return compute_dot(fractions, self._compute_distances(points[:, None], nearest)), normalize_columns(normals)

    def _compute_distances(self, points: Array, nearest: Array) -> Array:
        """Return the signed distances of (3, ...) `points`, each in the frame of its `nearest` surface sample."""
        samples = self._surface.take(nearest, axis=1)
        offsets = points - samples[:3]
        heights = compute_dot(offsets, samples[3:])
        # Treat each surface point as a disc of about one voxel.
        lateral = np.sqrt(np.abs(compute_dot(offsets, offsets) - heights**2))
        lengths = np.sqrt(heights**2 + np.maximum(lateral - _DISC_MM, 0) ** 2)
        # Near a sharp edge the normal is ambiguous, so an interior point must also lie toward the crown's centre.
        is_inward = compute_dot(offsets, points) < 2.5 * lengths
        return np.where((heights < 0) & (lateral < _DISC_MM - heights) & is_inward, -lengths, lengths)


def compute_blend_weights(excess: Array) -> Array:
    """Return weights that fall from one to zero as the `excess` over the minimum distance grows."""
    return (1 - excess / _BLEND_MM).clip(0) ** 2


def _compute_offsets(counts: Array) -> Array:
    return np.cumsum(counts) - counts


def _compute_run_minima(values: Array, groups: Array) -> Array:
    """Return, for each value, the minimum of its run of equal `groups`."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1) != 0)
    return np.minimum.reduceat(values, starts).repeat(np.diff(starts, append=len(values)))
