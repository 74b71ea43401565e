"""Arch styles, which distinguish candidate setups: molar width, incisor torque and premolar width."""

import numpy as np

from orthoteeth.arrangement.estimation import linearise_finish
from orthoteeth.arrangement.norms import fit_arch_state
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.geometry.rigid import Array, compute_pose_errors, make_pose, to_rotation_matrix

# The change in mm or radians per unit of each of the first values of TANet's condition vector.
STYLES = {"molar width": 1.2, "incisor torque": np.radians(3.5), "premolar width": 1.0}
_PRESETS = 1.6 * np.array([[0, 0, 0], [1, 0, 1], [-1, 0, -1], [0, 1.5, 0], [0, -1.5, 0], [-1, 0, 1], [1, 0, -1]])


def choose_styles(count: int) -> Array:
    """Return the (count, STYLES) units of each candidate. The first is the recommended setup."""
    return np.vstack([_PRESETS, np.random.default_rng(0).normal(0, 1.3, (count, 3))])[:count]


def compute_style_basis(problem: ArrangementProblem, state: ArrangementState, covariance: Array) -> tuple[Array, Array]:
    """Return the linear maps between the flattened (teeth, 6) pose offsets and style units.

    Returns:
        The (STYLES, offsets) matrix that measures styles, and the most probable (STYLES, offsets) under
        `covariance` that change one style by one unit and leave the others unchanged.
    """
    rows = np.zeros((len(STYLES), len(problem.teeth), 6))
    # Widths are measured along the transverse axis, so that translating a whole jaw does not change them.
    outward = state.frame[0, :3, 0] @ state.poses[0, :, :3, :3] * problem.sides[:, None]
    for row, positions in ((rows[0], (6,)), (rows[2], (4, 5))):
        right, left = (np.isin(problem.positions, positions) & (problem.sides == side) for side in (-1, 1))
        if right.any() and left.any():
            row[:, 3:] = outward * (right / right.sum() + left / left.sum())[:, None]
    incisors = problem.positions <= 2
    rows[1, incisors, 0] = -1 / max(incisors.sum(), 1)
    jacobian = rows.reshape(len(STYLES), -1) / np.c_[list(STYLES.values())]
    return jacobian, np.linalg.pinv(jacobian @ covariance @ jacobian.T) @ jacobian @ covariance


def complete_styles(problem: ArrangementProblem, proposals: Array) -> Array:
    """Add to each of the network's (count, teeth, 4, 4) `proposals` the part of its style that it lacks."""
    if len(proposals) == 1:
        return proposals
    parts = [fit_arch_state(a, problem.norms, proposals[0, np.isin(problem.teeth, a.teeth)]) for a in problem.arches]
    state = ArrangementState(problem.arches, np.concatenate(parts))
    jacobian, basis = compute_style_basis(problem, state, linearise_finish(problem, state).covariance)
    actual = compute_pose_errors(proposals, proposals[0]).reshape(len(proposals), -1) @ jacobian.T
    offsets = ((choose_styles(len(proposals)) - actual) @ basis).reshape(len(proposals), -1, 6)
    return proposals @ make_pose(to_rotation_matrix(offsets[..., :3]), offsets[..., 3:])
