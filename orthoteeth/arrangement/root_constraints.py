"""Constraints that keep roots in the alveolar bone."""

from collections.abc import Iterator, Mapping

import numpy as np

from orthoteeth.anatomy.numbering import Jaw, get_jaw
from orthoteeth.arrangement.constraint import BOUND_WEIGHT, COLLISION_WEIGHT, Constraint
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.geometry.cloud import group_by_voxel
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, to_rotation_matrix, transform_points

APEX_TRAVEL_MM = 2.5  # buccolingual, beyond the interval between an apex's input position and its normal one
# Mean distance from the crown's centre to the apex for each tooth type, from textbook crown and root lengths.
_APEX_DEPTHS_MM = np.array([18, 17.5, 22, 18, 18, 16, 15, 14, 17, 18.5, 21.5, 18, 18.5, 17.5, 16.5, 14.5])
_BONE_TOLERANCE_MM = 0.25  # beyond the root's initial protrusion
_SAMPLE_SPACING_MM = 0.8
_SECTORS, _LEVELS = 8, 3  # around and along a root; the worst point of each cell is constrained


class RootConstraints:
    """Keeps the apical half of each root in `bone`. Without a root or bone, it limits the travel of a typical apex."""

    def __init__(self, problem: ArrangementProblem, roots: Mapping[int, Mesh], bone: Mapping[Jaw, Mesh]) -> None:
        self._problem = problem
        surfaces = {arch.jaw: SurfaceIndex(bone[arch.jaw]) for arch in problem.arches if arch.jaw in bone}
        self._roots = {}
        for index, fdi in enumerate(problem.teeth.tolist()):
            if fdi in roots and get_jaw(fdi) in surfaces and not problem.locked[index]:
                self._roots[index] = _sample_root(roots[fdi], problem.start[index], surfaces[get_jaw(fdi)])
        self._unsupported = ~problem.locked & ~np.isin(np.arange(len(problem.teeth)), list(self._roots))
        types = np.concatenate([arch.types for arch in problem.arches])
        self._apices = np.outer(_APEX_DEPTHS_MM[types], [0, 0, -1])[:, None]
        torque, tip, rotation, buccal, height = problem.norms.means[:5, types]
        normal = make_pose(to_rotation_matrix(np.c_[torque, tip, rotation]), np.c_[0 * buccal, buccal, height])
        self._apex_middle = self._compute_apex_travel(problem.start_slots @ normal) / 2
        self._apex_range = np.abs(self._apex_middle) + APEX_TRAVEL_MM

    def build_constraints(self, state: ArrangementState) -> Iterator[Constraint]:
        low, high = self._apex_middle - self._apex_range, self._apex_middle + self._apex_range
        yield Constraint.from_batch(self._compute_apex_travel(state.poses), BOUND_WEIGHT * self._unsupported, low, high)
        for index, (points, limits, surface) in self._roots.items():
            closest = surface.find_closest(transform_points(state.poses[0, index], points))
            excess = closest.signed_distances - limits
            active = _select_worst_points(points, excess)
            moved = transform_points(state.poses[:, index], points[active])
            batch = excess[active] + ((moved - moved[0]) * closest.normals[active]).sum(-1)
            yield Constraint.from_batch(batch, COLLISION_WEIGHT, -np.inf, 0.0)

    def find_limited_teeth(self, state: ArrangementState) -> tuple[Array, Array]:
        """Return the FDI numbers of the teeth at the bone limit, and of those at the apex limit."""
        apex, *roots = self.build_constraints(state)
        at_bone = [index for index, root in zip(self._roots, roots, strict=True) if root.values.max() > -0.05]
        at_apex = self._unsupported & (np.abs(apex.values - self._apex_middle) > self._apex_range - 0.05)
        return self._problem.teeth[at_bone], self._problem.teeth[at_apex]

    def _compute_apex_travel(self, poses: Array) -> Array:
        travel = transform_points(poses, self._apices) - transform_points(self._problem.start, self._apices)
        return (travel[..., 0, :] * self._problem.start_slots[:, :3, 1]).sum(-1)


def _sample_root(tooth: Mesh, pose: Array, bone: SurfaceIndex) -> tuple[Array, Array, SurfaceIndex]:
    """Return points of the root in the tooth's frame, each one's maximum signed distance from `bone`, and `bone`."""
    points = transform_points(invert_pose(pose), tooth.points)
    heights = (points[:, 2] - points[:, 2].min()) / np.ptp(points[:, 2])
    selected = np.unique(group_by_voxel(points, _SAMPLE_SPACING_MM), return_index=True)[1]
    selected = selected[heights[selected] < 0.56]
    distances = bone.find_closest(tooth.points[selected]).signed_distances
    protrusion = distances[heights[selected] < 0.45].max(initial=0)
    return points[selected], np.maximum(distances, protrusion) + _BONE_TOLERANCE_MM, bone


def _select_worst_points(points: Array, excess: Array) -> Array:
    """Return the index of the largest `excess` in each cell of the root, so that a step to any side is constrained."""
    x, y, z = (points - [*points[:, :2].mean(0), points[:, 2].min()]).T
    sectors = np.floor(np.arctan2(y, x) / (2 * np.pi) * _SECTORS) % _SECTORS
    cells = sectors + _SECTORS * np.floor(z / (z.max() + 1e-6) * _LEVELS)
    order = np.argsort(-excess)
    return order[np.unique(cells[order], return_index=True)[1]]
