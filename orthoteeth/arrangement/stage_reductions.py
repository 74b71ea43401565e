"""When each interproximal reduction is done. A strip or disc reaches a contact only if its two teeth are aligned."""

from collections.abc import Sequence

import numpy as np

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.geometry.rigid import Array, invert_pose, to_rotation_vector, transform_points

# How far a contact can be from its final alignment and still be accessible.
_MAX_OFFSET_MM = 1.0
_MAX_ROTATION_DEG = 12.0
_MAX_ADVANCE_STAGES = 6
_OVERLAP_MM = 0.1  # beyond the overlap at the start, from which on the teeth need the reduction


class ReductionSchedule:
    """The reduced contacts among the teeth of one `CollisionModel`.

    Args:
        contacts: FDI numbers of the mesial and the distal tooth of each contact. Those of other teeth are ignored.
        goal: (teeth, 4, 4) transforms of the setup.
    """

    def __init__(
        self, collision: CollisionModel, crowns: Crowns, contacts: Sequence[tuple[int, int]], goal: Array
    ) -> None:
        self.collision = collision
        self.goal = goal
        self.contacts = [pair for pair in contacts if set(pair) <= set(collision.teeth)]
        self.pairs = np.array([[*map(collision.teeth.index, pair)] for pair in self.contacts], int).reshape(-1, 2).T
        distal = [crowns[fdi] for _, fdi in self.contacts]
        self.points = np.array([crown.landmarks["mesial_contact"] for crown in distal]).reshape(-1, 1, 3)
        self.axes = np.array([(crown.buccal, crown.occlusal) for crown in distal]).reshape(-1, 2, 3)

    def compute_misalignments(self, poses: Array) -> Array:
        """Return each contact's buccolingual offset or rotation from its final alignment, as a share of the limit."""
        if not self.contacts:
            return np.zeros(0)
        now, final = (invert_pose(matrices[self.pairs[0]]) @ matrices[self.pairs[1]] for matrices in (poses, self.goal))
        error = invert_pose(final) @ now
        offsets = ((transform_points(error, self.points) - self.points)[:, 0] * self.axes[:, 0]).sum(1)
        angles = np.degrees((to_rotation_vector(error) * self.axes[:, 1]).sum(1))
        return np.maximum(np.abs(offsets) / _MAX_OFFSET_MM, np.abs(angles) / _MAX_ROTATION_DEG)

    def find_closed_contacts(self, poses: Array) -> Array:
        """Return the (teeth, teeth) table of the reduced contacts that are not accessible."""
        closed = np.zeros((len(poses), len(poses)), bool)
        closed[*self.pairs] = self.compute_misalignments(poses) > 1
        return closed | closed.T

    def find_stages(self, path: Sequence[Array]) -> dict[tuple[int, int], tuple[int, bool]]:
        """Return, for each contact, the first stage with the reduction, and whether it is accessible before that stage.

        That is the latest accessible time before the untrimmed crowns would overlap, or else stop approaching. A
        reduction is brought forward by a few stages if it can then share a visit with another.
        """
        if not self.contacts:
            return {}
        involved = np.isin(np.arange(len(self.goal)), self.pairs[0])
        contacts = (self.collision.find_contacts(poses, 0.0, moving=involved) for poses in path)
        gaps = np.array([points.compute_gaps(len(self.goal))[*self.pairs] for points in contacts]).clip(max=0)
        is_needed = gaps < gaps[0] - _OVERLAP_MM
        is_needed |= np.array([np.abs(poses - self.goal).max((1, 2))[self.pairs].max(0) < 1e-9 for poses in path])
        deadlines = is_needed.argmax(0).clip(1).tolist()
        is_accessible = np.array([self.compute_misalignments(poses) <= 1 for poses in path])
        options = [(1 + np.flatnonzero(is_accessible[:end, index])).tolist() for index, end in enumerate(deadlines)]
        stages: dict[tuple[int, int], tuple[int, bool]] = {}
        for index in sorted(range(len(options)), key=lambda index: options[index][-1:]):
            latest = max(options[index], default=deadlines[index])
            visits = {stage for stage, _ in stages.values() if stage >= latest - _MAX_ADVANCE_STAGES}
            stages[self.contacts[index]] = max(visits & {*options[index]}, default=latest), bool(options[index])
        return stages
