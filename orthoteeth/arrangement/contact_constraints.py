"""Constraints between solid crowns: no penetration, closed contacts, and seated posterior teeth."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from orthoteeth.arrangement.collision import CollisionModel, compute_blend_weights
from orthoteeth.arrangement.constraint import COLLISION_WEIGHT, GOAL_WEIGHT, PREFERENCE_WEIGHT, Constraint
from orthoteeth.arrangement.occlusal_relations import find_antagonists
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.geometry.rigid import Array

CLEARANCE_MM = 0.02
_SEATED_MM, _FAR_MM = 0.1, 100.0


class ContactConstraints:
    """The contacts between the teeth at one state.

    Args:
        problem: The teeth that move.
        state: Their poses.
        collision: The problem's teeth in its order, followed by any fixed obstacles.
        allowances: Added to the distance between each two teeth of `collision`.
        max_distance: The distance in mm beyond which only neighbours and antagonists have contacts.

    Attributes:
        state: The unperturbed state.
        transforms: (teeth, 4, 4), from the input to `state`.
        gaps: The (teeth, teeth) distances, with `allowances`.
        neighbour_gaps: The same for `problem.pairs`.
    """

    def __init__(
        self,
        problem: ArrangementProblem,
        state: ArrangementState,
        collision: CollisionModel,
        allowances: Array | float = 0.0,
        max_distance: float = 0.5,
    ) -> None:
        self.problem, self.state, self._teeth = problem, state.unperturbed, np.array(collision.teeth)
        count = len(problem.teeth)
        self._opposed = find_antagonists(problem, self.state, np.ones(count, bool))
        required_pairs = np.zeros((len(self._teeth),) * 2, bool)
        required_pairs[*problem.pairs] = problem.in_contact
        required_pairs[self._opposed] = True
        transforms = np.tile(np.eye(4), (len(self._teeth), 1, 1))
        transforms[:count] = self.transforms = problem.compute_transforms(self.state.poses[0])
        self._pivots = (transforms @ collision.frames)[:, :3, 3]
        contacts = collision.find_contacts(transforms, max_distance, required_pairs)
        allowed = np.broadcast_to(allowances, required_pairs.shape)[contacts.first, contacts.second]
        self._contacts = replace(contacts, distances=contacts.distances + allowed)
        self.gaps = self._contacts.compute_gaps(len(transforms))[:count, :count]
        self.neighbour_gaps = self.gaps[*problem.pairs]

    def build_constraints(self, max_gaps: Array, twists: Array) -> Iterator[Constraint]:
        """Yield the constraints.

        Args:
            max_gaps: For each pair, the largest gap that counts as closed.
            twists: `ArrangementState.twists` at or near this state.
        """
        problem, contacts = self.problem, self._contacts
        first, second, distances = contacts.first, contacts.second, contacts.distances
        jacobian = contacts.compute_sparse_jacobian(self._pivots)[:, : len(twists)] @ twists
        free = np.isin(self._teeth, problem.teeth[~problem.locked])
        yield Constraint(distances, jacobian, COLLISION_WEIGHT * (free[first] | free[second]), CLEARANCE_MM, np.inf)

        def select_closest(members: Array) -> tuple[Array, Array]:
            member_distances = np.where(members, distances, np.inf)
            minimum = member_distances.min(1, initial=_FAR_MM)
            weights = compute_blend_weights((member_distances - minimum[:, None]) / 2)
            return minimum, weights @ jacobian / weights.sum(1, keepdims=True).clip(1e-9)

        mesial, distal = problem.pairs[:, problem.in_contact, None]
        pairs = select_closest(((first == mesial) & (second == distal)) | ((first == distal) & (second == mesial)))
        yield Constraint(*pairs, 2.5 * GOAL_WEIGHT, -np.inf, max_gaps[problem.in_contact], huber_delta=0.15)
        posterior, upper = self._opposed[0][:, None], self._teeth < 30
        seated = select_closest(((first == posterior) | (second == posterior)) & (upper[first] != upper[second]))
        weights = np.where(problem.positions[posterior[:, 0]] == 6, GOAL_WEIGHT, 1.5 * PREFERENCE_WEIGHT)
        yield Constraint(*seated, weights, -np.inf, _SEATED_MM, huber_delta=0.5)
