"""Parametrisation of one jaw: a smooth arch curve with a slot for each tooth, and each tooth's pose in its slot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orthoteeth.anatomy.crown import LANDMARKS, Crowns
from orthoteeth.anatomy.crown_model import get_type_transform
from orthoteeth.anatomy.jaw_frame import get_occlusal_sign, get_typical_centre
from orthoteeth.anatomy.numbering import Jaw, get_jaw, get_side, get_tooth_type, select_row
from orthoteeth.geometry.rigid import (
    Array,
    fit_rigid,
    invert_pose,
    make_pose,
    to_rotation_matrix,
    to_rotation_vector,
    transform_points,
)

LANDMARK_INDEX = {name: index for index, name in enumerate(LANDMARKS)}
MEAN_WIDTHS_MM = np.array([8.5, 7.1, 7.9, 7.5, 7.1, 10.8, 10.1, 9.8, 5.4, 6.0, 6.9, 7.4, 7.5, 11.4, 11.1, 10.8])

# A state holds the jaw's motion (6), the curve's headings (7), and six values for each tooth: its distance along the
# curve from the midline (positive on the left), its buccal and occlusal offsets, and a rotation vector.
CURVE = slice(6, 13)
_KNOTS_MM = np.array([8.0, 17, 27, 40, 58])  # headings that both sides share
_SKEW_KNOTS_MM = np.array([20.0, 48])  # headings by which the sides differ
MEAN_CURVE = np.radians([22, 47, 65, 73, 79, 0, 0])


def _normalize_distance(distance: Array) -> Array:
    return distance / np.sqrt(distance**2 + 35**2)


_TO_POWERS = np.zeros((7, 10))
_TO_POWERS[:5, 1::2] = np.linalg.inv(_normalize_distance(_KNOTS_MM) ** np.arange(1, 10, 2)[:, None])
_TO_POWERS[5:, 2:5:2] = np.linalg.inv(_normalize_distance(_SKEW_KNOTS_MM) ** np.array([[2], [4]]))
_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.legendre.leggauss(6)
_SAMPLE_FRACTIONS = np.r_[(_QUADRATURE_NODES + 1) / 2, 1]  # of the arc length: the nodes, and then the end


@dataclass(frozen=True, eq=False)
class Arch:
    """The teeth of one jaw, ordered from the patient's right to the left.

    A tooth's pose maps its type's frame (x mesial, y buccal, z occlusal) to patient coordinates, so it includes a
    reflection in quadrants 2 and 4.
    """

    teeth: tuple[int, ...]
    landmarks: Array  # (teeth, landmarks, 3), in the type's frame
    start: Array  # (teeth, 4, 4): the poses in the input

    @classmethod
    def from_crowns(cls, crowns: Crowns, jaw: Jaw) -> "Arch":
        teeth = select_row(crowns, jaw)
        to_type = np.array([get_type_transform(crowns[fdi]) for fdi in teeth])
        landmarks = np.array([[crowns[fdi].landmarks[name] for name in LANDMARKS] for fdi in teeth])
        return cls(tuple(teeth), transform_points(to_type, landmarks), invert_pose(to_type))

    def with_poses(self, poses: Array) -> "Arch":
        return replace(self, start=poses)

    @property
    def jaw(self) -> Jaw:
        return get_jaw(self.teeth[0])

    @cached_property
    def sides(self) -> Array:
        return np.array([get_side(fdi) for fdi in self.teeth])

    @cached_property
    def types(self) -> Array:
        return np.array([get_tooth_type(fdi) for fdi in self.teeth])

    @cached_property
    def positions(self) -> Array:
        return self.types % 8 + 1

    @cached_property
    def widths(self) -> Array:
        return np.linalg.norm(
            self.landmarks[:, LANDMARK_INDEX["mesial_contact"]] - self.landmarks[:, LANDMARK_INDEX["distal_contact"]],
            axis=1,
        )

    @cached_property
    def scale(self) -> float:
        """Ratio of the summed tooth widths to the population mean. It scales the curve."""
        return float(self.widths.sum() / MEAN_WIDTHS_MM[self.types].sum())

    @cached_property
    def base_frame(self) -> Array:
        """A coarse jaw frame (x left, y back, z up), with its origin between the central incisors."""
        typical = np.array([get_typical_centre(fdi) for fdi in self.teeth]) * self.scale
        typical[:, 1] -= (get_typical_centre(self.teeth[0] // 10 * 10 + 1)[1] - 0.5) * self.scale
        up, centres = np.array([0, 0, 1.0]), self.start[:, :3, 3]
        bite = self.start[:, :3, 2] * get_occlusal_sign(self.teeth[0])
        return fit_rigid(
            np.vstack([typical + 2 * up, typical - 2 * up]), np.vstack([centres + 2 * bite, centres - 2 * bite])
        )

    def compute_slots(self, curve: Array, along: Array) -> Array:
        """Return the frames (mesial, buccal, occlusal) at the arc lengths `along`, in the jaw frame."""
        samples = _normalize_distance(along[..., None] * (_SAMPLE_FRACTIONS / self.scale))
        headings, powers = np.zeros_like(samples), (curve @ _TO_POWERS)[..., None, None]
        for degree in range(_TO_POWERS.shape[1] - 1, 0, -1):  # the constant term is zero
            headings += powers[..., degree, :, :]
            headings *= samples
        cos, sin = np.cos(headings), np.sin(headings)
        frames = np.zeros((*along.shape, 4, 4))
        frames[..., 0, 3], frames[..., 1, 3] = (
            along / 2 * (cos[..., :-1] @ _QUADRATURE_WEIGHTS),
            along / 2 * (sin[..., :-1] @ _QUADRATURE_WEIGHTS),
        )
        frames[..., 0, 0], frames[..., 1, 0] = -self.sides * cos[..., -1], -self.sides * sin[..., -1]
        frames[..., 0, 1], frames[..., 1, 1] = sin[..., -1], -cos[..., -1]
        frames[..., 2, 2], frames[..., 3, 3] = get_occlusal_sign(self.teeth[0]), 1
        return frames

    def compute_state(self, poses: Array, head: Array | None = None) -> Array:
        """Return the parameters that give `poses`, with the jaw frame and curve of the parameters `head`."""
        head = np.r_[np.zeros(6), MEAN_CURVE] if head is None else head[: CURVE.stop]
        in_jaw = invert_pose(self.base_frame @ _compute_jaw_motion(head)) @ poses
        along = self.sides * np.linalg.norm(in_jaw[:, :2, 3], axis=1)
        for _ in range(12):
            local = invert_pose(self.compute_slots(head[CURVE], along)) @ in_jaw
            along = along - 0.8 * self.sides * local[:, 0, 3]
        return np.r_[head, np.c_[along, local[:, 1:3, 3], to_rotation_vector(local)].ravel()]


def build_aligned_arch(teeth: Sequence[int], landmarks: Array) -> Arch:
    """Return an arch with `teeth` upright and in contact on the mean curve, in a jaw frame."""
    arch = Arch(tuple(teeth), landmarks, np.empty(0))
    along = np.cumsum(arch.widths) - arch.widths / 2 - arch.widths[arch.sides < 0].sum()
    return arch.with_poses(arch.compute_slots(MEAN_CURVE, along))


def _compute_jaw_motion(state: Array) -> Array:
    return make_pose(to_rotation_matrix(state[..., :3]), state[..., 3:6])


@dataclass(frozen=True, eq=False)
class ArchLayout:
    """An arch evaluated at one parameter vector, or at a batch of them."""

    arch: Arch
    state: Array

    @cached_property
    def frame(self) -> Array:
        return self.arch.base_frame @ _compute_jaw_motion(self.state)

    @cached_property
    def coordinates(self) -> Array:
        return self.state[..., CURVE.stop :].reshape(*self.state.shape[:-1], -1, 6)

    @cached_property
    def slots(self) -> Array:
        return self.frame[..., None, :, :] @ self.arch.compute_slots(self.state[..., CURVE], self.coordinates[..., 0])

    @cached_property
    def local_poses(self) -> Array:
        return make_pose(to_rotation_matrix(self.coordinates[..., 3:]), self.coordinates[..., :3] * [0, 1, 1])

    @cached_property
    def poses(self) -> Array:
        return self.slots @ self.local_poses

    @cached_property
    def landmarks(self) -> Array:
        return transform_points(self.poses, self.arch.landmarks)

    @property
    def compact(self) -> "ArchLayout":
        """The layout on which to compute values for `expand_batch`."""
        return self

    def expand_batch(self, values: Array, teeth: Sequence[Array] | None = None) -> Array:
        """Convert `values` of `compact` to values of this layout."""
        return values


class PerturbedLayout(ArchLayout):
    """An arch at the batch that `perturb_state` returns.

    A tooth's parameters affect no other tooth, so `compact` perturbs a quarter of the teeth in each batch element.
    Adjacent and contralateral teeth are in different quarters.
    """

    @cached_property
    def _compact_rows(self) -> Array:
        """For each element of the batch, the element of `compact` that includes its perturbation."""
        quarters = np.arange(len(self.arch.teeth)) % 2 + 2 * (self.arch.sides > 0)
        return np.r_[: 1 + CURVE.stop, (1 + CURVE.stop + 6 * quarters[:, None] + np.arange(6)).ravel()]

    @cached_property
    def compact(self) -> ArchLayout:
        state = np.tile(self.state[0], (self._compact_rows.max() + 1, 1))
        state[self._compact_rows[1:], np.arange(state.shape[1])] = self.state[1:].diagonal()
        return ArchLayout(self.arch, state)

    def expand_batch(self, values: Array, teeth: Sequence[Array] | None = None) -> Array:
        """Convert `values` (batch, n, ...) of `compact` to values of this layout.

        `teeth` holds two (n,) arrays: the indices of the adjacent, contralateral or identical teeth on which each
        value depends. By default there is one value for each tooth.
        """
        first, second = (np.arange(len(self.arch.teeth)),) * 2 if teeth is None else teeth
        expanded, columns = values[:1].repeat(len(self.state), axis=0), np.arange(len(first))
        expanded[: 1 + CURVE.stop] = values[: 1 + CURVE.stop]
        for tooth in (first,) if teeth is None else (first, second):
            rows = 1 + CURVE.stop + 6 * tooth + np.arange(6)[:, None]
            expanded[rows, columns] = values[self._compact_rows[rows], columns]
        return expanded
