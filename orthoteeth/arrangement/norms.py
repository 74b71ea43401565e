"""A statistical model of aligned arches: the mean, spread and weight of each feature of a layout."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.numbering import get_contralateral
from orthoteeth.arrangement.arch import CURVE, LANDMARK_INDEX, Arch, ArchLayout, PerturbedLayout
from orthoteeth.arrangement.treatment_model import TreatmentModel
from orthoteeth.geometry.least_squares import compute_jacobian, perturb_state, solve_newton_step
from orthoteeth.geometry.rigid import Array, compute_pose_errors, normalize_vectors, transform_points
from orthoteeth.memoization import LruCache, memoize_by_identity
from orthoteeth.networks.weights import choose_weights

# Features of one tooth in its slot. Each also has a difference from the adjacent and from the contralateral tooth.
TOOTH_FEATURES = (
    *("torque", "tip", "rotation"),
    *("centre_out", "centre_height", "cusp_out", "cusp_height", "lingual_height", "ridges_out", "ridges_height"),
    *("facial_out", "contacts_out", "contacts_turn", "ridges_turn", "ridges_slope", "cusps_slope"),
)
# Offsets between the facing landmarks of adjacent teeth.
CONTACT_FEATURES = ("gap", "contact_out", "contact_height", "ridge_out", "ridge_height")
FORM_FEATURES = (*(f"heading_{k}" for k in range(7)), *(f"bend_{k}" for k in range(4)))
FEATURE_NAMES = (
    *TOOTH_FEATURES,
    *(f"next_{name}" for name in TOOTH_FEATURES),
    *(f"mirror_{name}" for name in TOOTH_FEATURES),
    "mirror_along",
    *CONTACT_FEATURES,
    *FORM_FEATURES,
)
FEATURE_INDEX = {name: index for index, name in enumerate(FEATURE_NAMES)}
_FIT_TOLERANCE = 0.02  # in mm, as the largest steps are the teeth's offsets
_FITTED_STATES: LruCache[tuple[tuple[int, ...], bytes], Array] = LruCache(16)  # one arrangement repeats several fits
_MESIAL_LANDMARKS, _DISTAL_LANDMARKS = (
    np.array([LANDMARK_INDEX[f"{side}_contact"], LANDMARK_INDEX[f"{side}_ridge"]]) for side in ("mesial", "distal")
)


@dataclass(frozen=True)
class Norms:
    """Tables of shape (features, tooth types) that define a Gaussian Markov random field over layouts.

    The features are correlated, so `weights` are learned jointly and are not the inverse of `spreads`. `offsets` are
    the means of treated arches minus `means`.
    """

    means: Array
    weights: Array
    spreads: Array
    offsets: Array | float = 0.0
    treatment: TreatmentModel = field(default_factory=TreatmentModel)

    def apply_offsets(self) -> "Norms":
        """Return the norms of treated arches."""
        return replace(self, means=self.means + self.offsets, offsets=0.0)


def load_norms(models: Iterable[Path] = ()) -> Norms:
    """Load the norms among `models`, or the bundled ones. A file without a treatment model gets the bundled one."""
    weights = choose_weights("norms", models)
    return Norms(**weights.arrays, treatment=TreatmentModel(**(weights.config or choose_weights("norms").config)))


@dataclass(frozen=True, eq=False)
class ArchFeatures:
    """The features of one arch as a flat vector."""

    arch: Arch

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """Indices of the mesial and of the distal tooth of each consecutive pair."""
        first = np.arange(len(self.arch.teeth) - 1)
        on_right = self.arch.sides[first + 1] < 0
        return first + on_right, first + ~on_right

    @cached_property
    def mirrors(self) -> tuple[Array, Array]:
        teeth = self.arch.teeth
        both = [
            (index, teeth.index(get_contralateral(fdi)))
            for index, fdi in enumerate(teeth)
            if get_contralateral(fdi) in teeth[index:]
        ]
        right, left = np.array(both, int).reshape(-1, 2).T
        return right, left

    @cached_property
    def crossing(self) -> Array:
        """Whether each pair meets across the midline."""
        return self.arch.sides[self.pairs[0]] != self.arch.sides[self.pairs[1]]

    @cached_property
    def regular(self) -> Array:
        """Whether each pair are neighbours in a full arch, on one side."""
        return ~self.crossing & (self.arch.positions[self.pairs[1]] - self.arch.positions[self.pairs[0]] == 1)

    @cached_property
    def index(self) -> Array:
        """Rows: each feature's kind, its tooth's index, and the index of the other tooth in it (or the same)."""
        each, none = np.arange(len(self.arch.teeth)), np.zeros(1, int)
        mesial, distal = self.pairs
        blocks = (
            (TOOTH_FEATURES[0], len(TOOTH_FEATURES), each, each),
            ("next_torque", len(TOOTH_FEATURES), distal[~self.crossing], mesial[~self.crossing]),
            ("mirror_torque", len(TOOTH_FEATURES) + 1, *self.mirrors),
            (CONTACT_FEATURES[0], len(CONTACT_FEATURES), distal, mesial),
            (FORM_FEATURES[0], len(FORM_FEATURES), none, none),
        )
        return np.hstack([
            [np.tile(FEATURE_INDEX[name] + np.arange(count), len(a)), np.repeat(a, count), np.repeat(b, count)]
            for name, count, a, b in blocks
        ])  # fmt: skip

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """Each feature's row and column in the tables of `Norms`."""
        kinds, types = self.index[0], self.arch.types[self.index[1]]
        return kinds, np.where(kinds >= FEATURE_INDEX[FORM_FEATURES[0]], types // 8 * 8, types)

    def select(self, *names: str) -> Array:
        return np.isin(self.index[0], [FEATURE_INDEX[name] for name in names])

    def compute_deviations(self, layout: ArchLayout, means: Array) -> Array:
        """Return each feature minus its mean."""
        return layout.expand_batch(self._compute_deviations(layout.compact, means), list(self.index[1:]))

    def compute_contact_steps(self, layout: ArchLayout) -> Array:
        """Return the (..., pairs, CONTACT_FEATURES) offsets from the distal tooth's landmarks to the mesial one's."""
        return layout.expand_batch(_compute_contact_steps((self, layout.compact)), self.pairs)

    def _compute_deviations(self, layout: ArchLayout, means: Array) -> Array:
        types, (mesial, distal), (right, left) = self.arch.types, self.pairs, self.mirrors
        tooth = _compute_tooth_features(layout) - means[: len(TOOTH_FEATURES), types].T
        both = np.concatenate([tooth, layout.coordinates[..., :1] * self.arch.sides[:, None]], axis=-1)
        typical = means[FEATURE_INDEX["gap"] : FEATURE_INDEX[FORM_FEATURES[0]], types[distal]].T * self.regular[:, None]
        curve = (
            layout.state[..., CURVE]
            - means[FEATURE_INDEX[FORM_FEATURES[0]] : FEATURE_INDEX["bend_0"], types[0] // 8 * 8]
        )
        blocks = (
            tooth,
            (tooth[..., distal, :] - tooth[..., mesial, :])[..., ~self.crossing, :],
            both[..., right, :] - both[..., left, :],
            self.compute_contact_steps(layout) - typical,
            curve,
            np.diff(curve[..., :5]),
        )
        return np.concatenate([block.reshape(*layout.state.shape[:-1], -1) for block in blocks], axis=-1)


@memoize_by_identity
def _compute_contact_steps(inputs: tuple[ArchFeatures, ArchLayout]) -> Array:
    features, layout = inputs
    (mesial, distal), crossing = features.pairs, features.crossing[:, None]
    axes, landmarks = layout.slots[..., :3, :3], layout.landmarks
    flip = np.where(crossing[..., None], [-1, 1, 1], 1)
    shared = normalize_vectors((axes.take(mesial, axis=-3) * flip + axes.take(distal, axis=-3)).mT)
    facing = np.where(crossing, _MESIAL_LANDMARKS, _DISTAL_LANDMARKS)
    offsets = landmarks[..., mesial[:, None], facing, :] - landmarks[..., distal[:, None], _MESIAL_LANDMARKS, :]
    return (offsets @ shared.mT)[..., [0, 0, 0, 1, 1], [0, 1, 2, 1, 2]]


def fit_arch_state(arch: Arch, norms: Norms, poses: Array) -> Array:
    """Return the parameters that give `poses`, with a robustly fitted jaw frame and curve."""
    inputs = arch.landmarks, arch.start, poses, norms.means, norms.weights, norms.spreads
    key = arch.teeth, b"".join(array.tobytes() for array in inputs)
    if (state := _FITTED_STATES.get_value(key)) is None:
        state = _FITTED_STATES.store_value(key, _fit_arch_state(arch, norms, poses))
    return state.copy()


def _fit_arch_state(arch: Arch, norms: Norms, poses: Array) -> Array:
    features, state = ArchFeatures(arch), arch.compute_state(poses)
    weights, spreads = norms.weights[features.cells] * ~features.select("gap"), norms.spreads[features.cells]
    for _ in range(5):
        layout = PerturbedLayout(arch, perturb_state(state))
        values, jacobian = compute_jacobian(features.compute_deviations(layout, norms.means))
        errors = layout.expand_batch(compute_pose_errors(layout.compact.poses, poses)).reshape(len(state) + 1, -1)
        pose_errors, pose_jacobian = compute_jacobian(100 * errors)
        robust_weights = weights / np.sqrt(1 + (values / (2.5 * spreads)) ** 2)
        jacobian *= robust_weights[:, None]
        step = solve_newton_step(
            jacobian.T @ jacobian + pose_jacobian.T @ pose_jacobian + 0.1 * np.eye(len(state)),
            (robust_weights * values) @ jacobian + pose_errors @ pose_jacobian,
        )
        state = state + step
        if np.abs(step).max() < _FIT_TOLERANCE:
            break
    return arch.compute_state(poses, state)


def _compute_tooth_features(layout: ArchLayout) -> Array:
    landmarks = transform_points(layout.local_poses, layout.arch.landmarks)
    out, height = ({name: landmarks[..., index, axis] for name, index in LANDMARK_INDEX.items()} for axis in (1, 2))
    _, centre_out, centre_height, *angles = np.moveaxis(layout.coordinates, -1, 0)
    values = (
        *angles,
        centre_out,
        centre_height,
        out["tip"],
        height["tip"],
        height["lingual_cusp"],
        (out["mesial_ridge"] + out["distal_ridge"]) / 2,
        (height["mesial_ridge"] + height["distal_ridge"]) / 2,
        out["facial"],
        (out["mesial_contact"] + out["distal_contact"]) / 2,
        out["mesial_contact"] - out["distal_contact"],
        out["mesial_ridge"] - out["distal_ridge"],
        height["mesial_ridge"] - height["distal_ridge"],
        height["tip"] - height["lingual_cusp"],
    )
    return np.stack(values, axis=-1)
