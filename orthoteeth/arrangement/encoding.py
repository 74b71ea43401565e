"""TANet's input: each crown centred and rotated into its slot on a smooth curve through the arch.

Left slots mirror right ones, so the input is invariant to the global pose and to the side.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from orthoteeth.anatomy.crown import LANDMARKS, Crown
from orthoteeth.anatomy.crown_model import get_type_transform
from orthoteeth.anatomy.numbering import ROWS, get_tooth_type
from orthoteeth.arrangement.arch import LANDMARK_INDEX, MEAN_WIDTHS_MM, build_aligned_arch
from orthoteeth.geometry.rigid import Array, fit_rigid, invert_pose, make_pose, normalize_vectors, transform_points

SIDES = np.repeat([-1, 1], 8)
TYPES = np.array([[get_tooth_type(fdi) for fdi in order] for order in ROWS.values()])
PLACEMENT_SIZE = 17  # features of a tooth's position
DETAIL_SIZE = 9 + 3 * len(LANDMARKS) + 6  # features of its orientation, landmarks and contacts
_HALF_ARCH_MM = 60.0
_POWERS = np.arange(5)
# Ridge penalty in x, y and z for each power of the arc length. It is low for symmetric deformations.
_STIFFNESS = np.array([[0.1, 0.01, 1, 0.01, 3], [0.01, 1, 0.01, 3, 0.01], [0.01, 0.1, 0.1, 30, 30]])


@dataclass(frozen=True)
class DentitionBatch:
    """A batch of dentitions, each with one or two jaws of 16 teeth. Absent teeth have any rigid pose."""

    jaws: Array  # (batch, jaws): 0 for an upper, 1 for a lower
    present: Array  # (batch, jaws, 16)
    poses: Array  # (batch, jaws, 16, 4, 4), as in `Arch`
    shapes: Array  # (batch, jaws, 16, points, 3), in the type's frame, with the landmarks first


@dataclass(frozen=True)
class EncodedBatch:
    types: Array
    present: Array
    axes: Array  # (..., 4, 4): each slot's axes, at the crown's centre
    points: Array  # in those axes
    placement: Array
    detail: Array


def sample_shape(crown: Crown, count: int) -> Array:
    """Return `count` points in the type's frame: the landmarks, then vertices spread over the closed crown."""
    spread = np.linspace(0, len(crown.closed.points) - 1, count - len(LANDMARKS) + 2)[1:-1].astype(int)
    return transform_points(
        get_type_transform(crown),
        np.vstack([[crown.landmarks[name] for name in LANDMARKS], crown.closed.points[spread]]),
    )


def encode_batch(batch: DentitionBatch) -> EncodedBatch:
    present, (typical, along) = batch.present, (table[batch.jaws] for table in _compute_mean_slots())
    ends = np.array([[0, 0, 2.0], [0, 0, -2.0]])
    source, target = (
        transform_points(poses, ends).reshape(*present.shape[:2], 32, 3) for poses in (typical, batch.poses)
    )
    frame = fit_rigid(source, target, np.repeat(present, 2, axis=-1))[:, :, None]
    offsets = (invert_pose(frame) @ batch.poses)[..., :3, 3] - typical[..., :3, 3]

    basis = (along[..., None] / _HALF_ARCH_MM) ** _POWERS
    weighted = (basis * present[..., None]).swapaxes(-1, -2)
    normal = (weighted @ basis)[:, :, None] + _STIFFNESS[:, None] * np.eye(len(_POWERS))
    coefficients = np.linalg.solve(normal, (weighted @ offsets).swapaxes(-1, -2)[..., None])[..., 0].swapaxes(-1, -2)
    translations, derivatives = (
        basis @ coefficients,
        (basis[..., :-1] * _POWERS[1:] / _HALF_ARCH_MM) @ coefficients[..., 1:, :],
    )
    mesial = normalize_vectors(typical[..., :3, 0] - SIDES[:, None] * derivatives * [1, 1, 0])
    buccal = SIDES[:, None] * np.cross([0, 0, 1], mesial)
    slots = frame @ make_pose(
        np.stack([mesial, buccal, typical[..., :3, 2]], axis=-1), typical[..., :3, 3] + translations
    )

    local = invert_pose(slots) @ batch.poses
    points = batch.shapes @ local[..., :3, :3].swapaxes(-1, -2)
    axes = make_pose(slots[..., :3, :3], batch.poses[..., :3, 3])
    facing = present * present[:, ::-1] * (present.shape[1] == 2)
    placement = (
        local[..., :3, 3].clip(-8, 8),
        (translations[..., None, :] @ typical[..., :3, :3])[..., 0, :],
        (mesial * typical[..., :3, 1]).sum(-1, keepdims=True),
        *(facing[..., None] * (invert_pose(slots) @ other[:, ::-1])[..., :3, 3] for other in (slots, batch.poses)),
        np.stack([facing, present[..., ::-1], *_find_present_neighbours(present)], axis=-1),
    )
    detail = (
        local[..., :3, :3].reshape(*present.shape, -1),
        (points[..., : len(LANDMARKS), :] + local[..., None, :3, 3]).reshape(*present.shape, -1),
        *_compute_contact_steps(batch, slots),
    )
    return EncodedBatch(
        TYPES[batch.jaws], present, axes, points, np.concatenate(placement, -1), np.concatenate(detail, -1)
    )


def build_adjacency(present: Array) -> Array:
    """Return the (..., 16, 16) mask of consecutive teeth in a row, also across a missing tooth."""
    order = np.cumsum(present, axis=-1)
    return (np.abs(order[..., None] - order[..., None, :]) == 1) & present[..., None] & present[..., None, :]


def _find_present_neighbours(present: Array) -> tuple[Array, Array]:
    """Return whether each tooth's mesial neighbour is present, and whether its distal one is."""
    padded, index = np.pad(present, [(0, 0), (0, 0), (1, 1)]), np.arange(1, 17)
    return padded[..., index - SIDES], padded[..., index + SIDES]


def _compute_contact_steps(batch: DentitionBatch, slots: Array) -> list[Array]:
    """Return the vectors from each tooth's mesial and distal contact points to those of its neighbours."""
    contacts = transform_points(
        batch.poses, batch.shapes[..., [LANDMARK_INDEX["mesial_contact"], LANDMARK_INDEX["distal_contact"]], :]
    )
    leftward = np.where(SIDES[:, None, None] < 0, contacts, contacts[..., ::-1, :])
    linked, steps = build_adjacency(batch.present), []
    for end, links in enumerate((np.triu(linked), np.tril(linked))):
        step = links @ leftward[..., 1 - end, :] - links.sum(-1, keepdims=True) * leftward[..., end, :]
        steps.append((step[..., None, :] @ slots[..., :3, :3])[..., 0, :].clip(-6, 6))
    return [np.where(SIDES[:, None] < 0, *pair) for pair in (steps, steps[::-1])]


@cache
def _compute_mean_slots() -> tuple[Array, Array]:
    """Return the poses and arc lengths of mean teeth on the mean curve, for both jaws."""
    widths = MEAN_WIDTHS_MM[TYPES]
    landmarks = np.zeros((2, 16, len(LANDMARKS), 3))
    landmarks[:, :, LANDMARK_INDEX["mesial_contact"], 0] = widths
    poses = [
        build_aligned_arch(order, jaw_landmarks).start
        for order, jaw_landmarks in zip(ROWS.values(), landmarks, strict=True)
    ]
    return np.array(poses), np.cumsum(widths, axis=1) - widths / 2 - widths[:, :8].sum(1, keepdims=True)
