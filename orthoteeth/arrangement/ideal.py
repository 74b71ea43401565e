"""The most probable aligned layout of a set of crowns under the norms, independent of their input poses."""

from collections.abc import Iterator, Sequence

import numpy as np

from orthoteeth.arrangement.arch import Arch, build_aligned_arch
from orthoteeth.arrangement.constraint import Constraint, apply_gauss_newton_step
from orthoteeth.arrangement.norms import Norms
from orthoteeth.arrangement.occlusal_relations import compute_relations
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.geometry.rigid import make_pose

_UPPER_JAW_POSE = make_pose(np.eye(3), [0, -3, 5])
# The mean and spread in mm of each relation in an untreated normal occlusion.
_RELATIONS = {
    "overjet": (2.49, 0.52),
    "overbite": (2.56, 0.52),
    "midline": (0.0, 0.6),
    "molar": (0.0, 0.7),
    "canine": (0.0, np.inf),
    "transverse": (-0.4, 0.9),
    "seating": (0.0, 0.6),
}


def compute_ideal_state(arches: Sequence[Arch], norms: Norms) -> ArrangementState:
    """Return the layout with closed spaces and the jaws in occlusion, in a jaw frame."""
    aligned = [build_aligned_arch(arch.teeth, arch.landmarks) for arch in arches]
    if len(aligned) == 2:
        aligned[0] = aligned[0].with_poses(_UPPER_JAW_POSE @ aligned[0].start)
    problem = ArrangementProblem(tuple(aligned), norms, Plan())
    state = ArrangementState(aligned, np.concatenate([arch.compute_state(arch.start) for arch in aligned]))
    for _ in range(6):
        state, _ = apply_gauss_newton_step(state, _build_prior_constraints(problem, state), 0.1, 4.0)
    return state


def _build_prior_constraints(problem: ArrangementProblem, state: ArrangementState) -> Iterator[Constraint]:
    deviations = state.concatenate(problem.compute_deviations(state.layouts))
    yield Constraint.from_batch(deviations, problem.get_feature_values(problem.norms.weights))
    steps = problem.compute_contact_steps(state)[..., 1]
    yield Constraint.from_batch(steps, 1.5 * (problem.positions[problem.pairs[1]] <= 3))
    yield Constraint.from_batch(state.frame[:, :3] - state.frame[0, :3], 30)  # fixes the global pose
    for name, values in compute_relations(problem, state).items():
        mean, spread = _RELATIONS[name.rpartition("_")[2]]
        yield Constraint.from_batch(values, 1 / spread, mean)
