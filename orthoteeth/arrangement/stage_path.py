"""A collision-free path from the input to a setup, in the clinical order and within the per-stage limits."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.numbering import ROWS, get_jaw, select_row
from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.arrangement.sequencing import schedule_movements
from orthoteeth.arrangement.stage_metric import StepMetric
from orthoteeth.geometry.least_squares import solve_bounded_step
from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.progress import Progress

_TOLERANCE_MM = 0.03
_CLEARANCE_MM = 0.03  # so that the rim of one scanned crown cannot hook into the next
_CLEARANCE_RATE_MM = 0.03  # by which touching teeth part in each stage, and close again; it adds up along the arch
_COLLISION_DEPTH_MM = 0.2  # less than this is within the error of the surfaces that a scan does not show
_BLOCKING_DEPTH_MM = {"same jaw": 0.3, "opposing": 0.8}  # a tooth slides past a shallower obstacle
_STIFFNESS = 300.0  # of a contact, per mm
_ARRIVAL_STAGES = 0.1  # a tooth that is this close to its goal is set onto it
_NEGLIGIBLE_STAGES = 0.02  # a shorter step, as of a tooth that is blocked, is not taken
_MAX_LAG_STAGES = 3.0  # behind its waypoint, after which the neighbours that block a tooth are moved too
_MAX_LAG_MM = 0.6
_MAX_INTRUSION_MM = 6.0


class StagePlanner:
    """Each tooth tracks a waypoint, which moves linearly to its goal during the tooth's interval of stages.

    Outside that interval a tooth is still, unless it blocks another. Arrays follow `CollisionModel.teeth`.

    Args:
        find_closed_contacts: For given poses, the (teeth, teeth) table of pairs whose reduction cannot be done yet.
    """

    def __init__(
        self,
        collision: CollisionModel,
        crowns: Crowns,
        metric: StepMetric,
        goal: Array,
        find_closed_contacts: Callable[[Array], Array],
    ) -> None:
        self.collision = collision
        self.metric = metric
        self.goal = goal
        self.find_closed_contacts = find_closed_contacts
        self.start = self.poses = np.tile(np.eye(4), (len(goal), 1, 1))
        self.total_step = metric.compute_step(self.start, goal)
        self.free = np.abs(self.total_step).max(1) > 1e-9
        self.same_jaw = metric.vertical_axes @ metric.vertical_axes.T > 0
        self.contacts = collision.find_contacts(self.start)
        self.start_gaps = self.contacts.compute_gaps(len(goal))
        self.goal_gaps = collision.find_contacts(goal).compute_gaps(len(goal))
        self.intrusions = np.zeros(len(goal))  # of each waypoint, in mm
        self.starts, self.ends = self._schedule_teeth(crowns)

    def plan_path(self, progress: Progress) -> tuple[list[Array], set[int]]:
        """Return the poses after each step, and the teeth that collide.

        Teeth that are still blocked at the end of the schedule are allowed more overlap with each step.
        """
        path, colliding, time = [self.start], set(), 0.0
        slack, yielding = np.zeros(len(self.goal)), np.zeros(len(self.goal), bool)
        max_steps = 2 * self.ends.max() + 2 * _MAX_INTRUSION_MM / self.metric.limits.vertical_mm
        closed = np.ones_like(self.same_jaw)
        remaining = self._count_remaining_stages()
        while remaining.max() > 1 or time + 1 < self.ends.max():
            progress(min(time / self.ends.max(), 1), f"Stage {len(path)}")
            is_overdue = time > np.maximum.outer(self.ends, self.ends)
            closed &= self.find_closed_contacts(self.poses) & ~is_overdue
            min_gaps = np.maximum(self._compute_min_gaps(closed), self._compute_clearances(time + 1))
            moving = self.free & (time + 1 > self.starts) & ((remaining > 1e-6) | yielding)
            fraction, yielding = self._advance_teeth(time + 1, moving, min_gaps - np.maximum.outer(slack, slack))
            time += fraction
            self.starts = np.where(yielding, np.minimum(self.starts, time), self.starts)
            path.append(self.poses)
            before, remaining = remaining, self._count_remaining_stages()
            stalled = (time >= self.ends.max()) & (remaining > 0.5) & (remaining > before - 0.2) & moving
            slack += _TOLERANCE_MM * (stalled & (self.intrusions == 0) | (len(path) > max_steps))
            first, second = self.contacts.first, self.contacts.second
            deep = (
                self.contacts.distances < self._compute_min_gaps(False)[first, second].clip(max=0) - _COLLISION_DEPTH_MM
            )
            colliding |= {self.collision.teeth[index] for index in (*first[deep], *second[deep])}
        return [*path, self.goal], colliding

    def _schedule_teeth(self, crowns: Crowns) -> tuple[Array, Array]:
        metric, free = self.metric, self.free
        samples = (metric.apply_step(self.start, fraction * self.total_step) for fraction in (0, 0.5, 1))
        durations = np.ceil(np.max([metric.count_stages(poses, self.total_step) for poses in samples], axis=0))
        mesial = np.array([crown.mesial for crown in crowns.values()])
        mesial = normalize_vectors(mesial + (self.goal[:, :3, :3] @ mesial[..., None])[..., 0])
        distal_mm = -(self.total_step[:, 3:] * mesial).sum(1)
        starts, ends = np.zeros(len(free)), np.ones(len(free))
        if free.any():
            teeth, blocks = np.array(self.collision.teeth), self._find_blocking_teeth()[np.ix_(free, free)]
            starts[free], ends[free] = schedule_movements(teeth[free], durations[free], distal_mm[free], blocks)
        return starts, ends

    def _find_blocking_teeth(self) -> Array:
        """Move alternate teeth, and then each jaw, while the others stay. Return who (row) blocks whom (column)."""
        teeth, blocks = self.collision.teeth, np.zeros_like(self.same_jaw)
        is_odd = np.array([select_row(teeth, get_jaw(fdi)).index(fdi) % 2 == 1 for fdi in teeth])
        is_upper = np.array([fdi in ROWS["upper"] for fdi in teeth])
        for group, pairs, relation in ((is_odd, self.same_jaw, "same jaw"), (is_upper, ~self.same_jaw, "opposing")):
            for moved in (group, ~group) if pairs.any() else ():
                for fraction in (0.5, 1):
                    poses = self.metric.apply_step(self.start, fraction * moved[:, None] * self.total_step)
                    gaps = self.collision.find_contacts(poses, 0.0).compute_gaps(len(teeth))
                    limits = self._compute_min_gaps(self.find_closed_contacts(poses)) - _BLOCKING_DEPTH_MM[relation]
                    blocks |= (gaps < limits) & pairs & np.outer(~moved, moved)
        return blocks

    def _compute_min_gaps(self, closed: Array | bool) -> Array:
        """Return each pair's minimum gap. It is that of the start or the setup, if that is below the clearance."""
        gaps = np.minimum(self.start_gaps, np.where(closed, 0, self.goal_gaps))
        return np.minimum(gaps - _TOLERANCE_MM, _CLEARANCE_MM)

    def _compute_clearances(self, time: float) -> Array:
        """Return the gap that touching teeth open while they move. Reduced contacts, which overlap more, open none."""
        starts = np.where(self.free, self.starts, np.inf)
        elapsed = (time - np.minimum.outer(starts, starts)).clip(0)
        remaining = (np.maximum.outer(self.ends, self.ends) - time).clip(0)
        gaps = np.minimum(
            self.start_gaps + _CLEARANCE_RATE_MM * elapsed, self.goal_gaps + _CLEARANCE_RATE_MM * remaining
        )
        gaps = np.minimum(gaps - _TOLERANCE_MM, np.where(self.same_jaw, _CLEARANCE_MM, -_TOLERANCE_MM))
        return np.where(self.goal_gaps > -_COLLISION_DEPTH_MM, gaps, -np.inf)

    def _count_remaining_stages(self) -> Array:
        """Return a lower bound on the stages that each tooth still needs."""
        return self.metric.count_stages(self.poses, self.metric.compute_step(self.poses, self.goal))

    def _advance_teeth(self, time: float, moving: Array, min_gaps: Array) -> tuple[float, Array]:
        """Step toward the waypoints at `time`.

        Returns:
            The fraction of the step that the limits allowed, and the teeth that have to yield in the next step.
        """
        metric, before = self.metric, self.poses
        if not moving.any():
            return 1.0, moving
        fractions = ((time - self.starts) / (self.ends - self.starts)).clip(0, 1)
        lags = metric.compute_step(before, metric.apply_step(self.start, fractions[:, None] * self.total_step))
        to_waypoints = (
            self._defer_deviations(lags, time)
            - self.intrusions[:, None] * np.c_[0 * metric.vertical_axes, metric.vertical_axes]
        )
        desired = metric.clamp_step(before, to_waypoints) * moving[:, None]
        weights = metric.count_stages(before, to_waypoints).clip(1)  # Teeth that lag have priority.
        step, fraction = np.zeros_like(desired), 1.0
        for _ in range(4):
            step = self._project_step(desired, step, moving, weights, min_gaps)
            scale = 1 / max(metric.count_stages(before, step).max(), 1)
            step, desired, fraction = scale * step, scale * desired, scale * fraction
            self.poses = np.where(moving[:, None, None], metric.apply_step(before, step), before)
            self.contacts = self.collision.find_contacts(self.poses, moving=moving)
            if self._compute_margins(moving, min_gaps).min(initial=0) > -1.5 * _TOLERANCE_MM:
                break
        is_negligible = metric.count_stages(before, step) < _NEGLIGIBLE_STAGES
        self.poses[is_negligible] = before[is_negligible]
        within_reach = metric.count_stages(before, metric.compute_step(before, self.goal)) <= 1
        arrived = moving & within_reach & (self._count_remaining_stages() < _ARRIVAL_STAGES)
        self.poses[arrived] = self.goal[arrived]
        pressed = np.zeros_like(self.same_jaw)
        touching = self._compute_margins(moving, min_gaps) < 2 * _TOLERANCE_MM
        pressed[self.contacts.first[touching], self.contacts.second[touching]] = True
        pressed |= pressed.T
        self._update_intrusions(lags[:, 3:] - step[:, 3:], step, np.sum(pressed & ~self.same_jaw, axis=1) > 0)
        is_late = metric.count_stages(before, to_waypoints - step) > _MAX_LAG_STAGES
        return fraction, self.free & (pressed & self.same_jaw)[moving & is_late].any(0)

    def _defer_deviations(self, lags: Array, time: float) -> Array:
        """Spread the part of `lags` across each tooth's path over its remaining stages.

        A tooth that was pushed aside then heads for its goal, and does not swing back after each obstacle.
        """
        directions = (self.metric.build_matrices(self.poses) @ self.total_step[..., None])[..., 0]
        shares = np.vecdot(directions, lags) / np.vecdot(directions, self.total_step).clip(1e-12)
        along = shares[:, None] * self.total_step
        remaining = np.where(self.intrusions > 0, 1, (self.ends + 1 - time).clip(1))
        return along + (lags - along) / remaining[:, None]

    def _compute_margins(self, moving: Array, min_gaps: Array) -> Array:
        """Return each contact's distance above its minimum gap, ignoring pairs of still teeth."""
        first, second = self.contacts.first, self.contacts.second
        return np.where(moving[first] | moving[second], self.contacts.distances - min_gaps[first, second], 1.0)

    def _project_step(self, desired: Array, taken: Array, moving: Array, weights: Array, min_gaps: Array) -> Array:
        """Return the collision-free step nearest to `desired`, linearised after the step `taken`."""
        step, contacts, centres = taken.copy(), self.contacts, self.metric.get_centres(self.poses)
        # At deep penetrations the nearest surface's normal is unreliable, so use the direction between centres.
        separation = normalize_vectors(centres[contacts.first] - centres[contacts.second])
        normals = np.where(contacts.distances[:, None] < -_COLLISION_DEPTH_MM, separation, contacts.normals)
        rows = replace(contacts, normals=normals).compute_jacobian(centres)[:, moving].reshape(-1, 6 * moving.sum())
        hessian = block_diag(*(weights[:, None, None] * self.metric.build_matrices(self.poses))[moving])
        gradient = hessian @ (taken - desired)[moving].ravel()
        margins = self._compute_margins(moving, min_gaps).clip(-_COLLISION_DEPTH_MM)
        step[moving] += solve_bounded_step(hessian, gradient, _STIFFNESS * margins, _STIFFNESS * rows).reshape(-1, 6)
        return step

    def _update_intrusions(self, lags: Array, step: Array, is_blocked: Array) -> None:
        """Intrude teeth that the opposing jaw blocks, as in a crossbite, and extrude them once they have passed."""
        limits = self.metric.limits
        lags = lags - self.metric.project_vertical(lags)
        is_stopped = (step[:, 3:] * normalize_vectors(lags)).sum(1) < 0.25 * limits.horizontal_mm
        is_behind = np.linalg.norm(lags, axis=1) > _MAX_LAG_MM
        change = limits.vertical_mm * np.where(is_behind, is_blocked & is_stopped, -1)
        self.intrusions = (self.intrusions + change).clip(0, _MAX_INTRUSION_MM)
