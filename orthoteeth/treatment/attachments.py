"""Composite attachments: which teeth need one, and where it is bonded. docs/attachments.md gives the sources."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Literal, cast, get_args

import numpy as np
from scipy.spatial import ConvexHull

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.movements import compute_movement
from orthoteeth.anatomy.numbering import get_jaw, get_tooth_position
from orthoteeth.arrangement.bite import is_in_occlusion
from orthoteeth.arrangement.result import Transforms
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import Array, invert_pose, transform_points
from orthoteeth.messages import Message
from orthoteeth.table import Table
from orthoteeth.treatment.facial_surface import FacialSurface

AttachmentShape = Literal["vertical", "horizontal", "bevelled", "none"]

SIZES_MM = {"vertical": (2.0, 3.0), "horizontal": (3.0, 2.0), "bevelled": (3.0, 2.0)}  # mesiodistal, occlusogingival
MAX_OFFSET_MM = 5.0

_VERTICAL_THRESHOLD_MM = 0.5
_TRANSLATION_THRESHOLD_MM = 1.5
_ROTATION_THRESHOLD_DEG = 5.0
_ANGLE_THRESHOLD_DEG = 10.0

_MARGINS_MM = np.array([0.3, 0.8])  # of scanned enamel around a proposed attachment: at its sides, and above and below
_EMPTY_MESH = Mesh(np.empty((0, 3)), np.empty((0, 3), int))
_NEIGHBOUR_RADIUS_MM = 14.0
_SEARCH_OFFSETS_MM = sorted(product(np.arange(-3, 4) / 2, np.arange(-4, 5) / 2), key=lambda offset: np.hypot(*offset))


@dataclass(frozen=True)
class AttachmentSpec:
    """The shape and position of one tooth's attachment.

    Attributes:
        shape: A rectangular block that is `vertical`, `horizontal`, or horizontal and `bevelled` toward the gum.
            `none` removes a proposed attachment.
        offset_mm: The mesial and occlusal distance from the middle of the facial surface, or None for the nearest
            position that fits on the crown and touches no other tooth.
    """

    shape: AttachmentShape
    offset_mm: tuple[float, float] | None = None


@dataclass(frozen=True)
class Attachment:
    """A placed attachment.

    Attributes:
        shape: As in `AttachmentSpec`. It is `none`, with an empty mesh, if the tooth has an attachment already.
        offset_mm: The mesial and occlusal distance from the middle of the facial surface.
        mesh: A closed solid in the input tooth's coordinates, which extends below the enamel.
        reason: The movement that calls for it, or that the user chose it.
        problem: What prevents bonding it there, if anything.
    """

    shape: AttachmentShape
    offset_mm: tuple[float, float]
    mesh: Mesh
    reason: Message
    problem: Message | None


def parse_attachment_spec(text: str) -> AttachmentSpec:
    """Parse a shape with optional mesial and occlusal offsets, such as `vertical` or `horizontal@0.5/-1`.

    Raises:
        ValueError: `text` has another form.
    """
    shape, _, position = text.partition("@")
    if shape not in get_args(AttachmentShape):
        raise ValueError(f"{shape!r} is not one of {', '.join(get_args(AttachmentShape))}")
    if not position:
        return AttachmentSpec(cast(AttachmentShape, shape))
    mesial, occlusal = map(float, position.split("/"))
    return AttachmentSpec(cast(AttachmentShape, shape), (mesial, occlusal))


def plan_attachments(
    dentition: Dentition, transforms: Transforms, edits: Mapping[int, AttachmentSpec] = {}, crowns: Crowns | None = None
) -> dict[int, Attachment]:
    """Propose attachments for a setup, apply the user's edits, and place them.

    Args:
        dentition: The teeth before treatment.
        transforms: The setup's (4, 4) matrix for each tooth that is not extracted.
        edits: Attachments to add, move or remove, by FDI number.
        crowns: The result of `fit_crowns(dentition)`, if it is at hand.

    Raises:
        InputError: An edit names a tooth that is not in the setup, an unknown shape or a position off the crown.
    """
    dentition.moved(transforms).require_teeth([f for f in edits if edits[f].shape != "none"], "put an attachment on")
    for fdi, spec in edits.items():
        if spec.shape not in get_args(AttachmentShape):
            raise InputError(Message("attachment_shape_unknown", fdi=fdi, shape=spec.shape))
        if not (np.abs(spec.offset_mm or 0) <= MAX_OFFSET_MM).all():
            raise InputError(Message("attachment_off_crown", fdi=fdi))
    crowns = crowns or fit_crowns(dentition)
    natural = {fdi: matrix for fdi, matrix in transforms.items() if not dentition.teeth[fdi].is_artificial}
    requests = propose_attachments(crowns, natural)
    for fdi, spec in edits.items():
        is_moved = fdi in requests and requests[fdi][0].shape == spec.shape
        requests[fdi] = spec, requests[fdi][1] if is_moved else Message("attachment_chosen")
    obstacles = _Obstacles(crowns, transforms)
    attachments = {}
    for fdi, (spec, reason) in sorted(requests.items()):
        if spec.shape == "none":
            continue
        surface = FacialSurface(dentition.teeth[fdi].mesh, crowns[fdi])
        if fdi not in edits and not crowns[fdi].rooted and surface.has_attachment():
            attachments[fdi] = Attachment("none", (0, 0), _EMPTY_MESH, reason, Message("attachment_exists"))
        else:
            attachments[fdi] = _place_attachment(surface, spec, reason, obstacles)
    return attachments


def get_attachment_meshes(attachments: Mapping[int, Attachment]) -> dict[int, Mesh]:
    """Return the solids of the attachments that are to be bonded."""
    return {fdi: attachment.mesh for fdi, attachment in attachments.items() if attachment.shape != "none"}


def propose_attachments(crowns: Crowns, transforms: Transforms) -> dict[int, tuple[AttachmentSpec, Message]]:
    """Return a shape and its reason for each tooth of `transforms` whose movement exceeds a threshold."""
    proposals = {}
    movements = {fdi: compute_movement(crowns[fdi], matrix) for fdi, matrix in transforms.items()}
    for fdi, (mesial, _, extrusion, tip, torque, rotation) in movements.items():
        position = get_tooth_position(fdi)
        root_control = AttachmentSpec("horizontal" if position >= 6 else "vertical")
        if position in (3, 4, 5) and abs(rotation) > _ROTATION_THRESHOLD_DEG:
            proposals[fdi] = AttachmentSpec("vertical"), Message("attachment_rotation", angle=abs(rotation))
        elif position >= 3 and abs(mesial) > _TRANSLATION_THRESHOLD_MM:
            proposals[fdi] = root_control, Message("attachment_translation", distance=abs(mesial))
        elif extrusion > _VERTICAL_THRESHOLD_MM:
            proposals[fdi] = AttachmentSpec("bevelled"), Message("attachment_extrusion", distance=extrusion)
        elif abs(tip) > _ANGLE_THRESHOLD_DEG:
            proposals[fdi] = root_control, Message("attachment_tip", angle=abs(tip))
        elif position <= 2 and get_jaw(fdi) == "upper" and abs(torque) > _ANGLE_THRESHOLD_DEG:
            proposals[fdi] = AttachmentSpec("horizontal"), Message("attachment_torque", angle=abs(torque))
    for fdi, movement in movements.items():  # Intrusion lifts the aligner off, unless a premolar retains it.
        premolars = [tooth for tooth in (fdi // 10 * 10 + 4, fdi // 10 * 10 + 5) if tooth in transforms]
        is_intruded = get_tooth_position(fdi) <= 2 and movement[2] < -_VERTICAL_THRESHOLD_MM
        if is_intruded and premolars and proposals.keys().isdisjoint(premolars):
            proposals[premolars[0]] = AttachmentSpec("horizontal"), Message("attachment_retention", fdi=fdi)
    return proposals


def tabulate_attachments(attachments: Mapping[int, Attachment]) -> Table:
    rows = [(fdi, item.shape, *item.offset_mm, item.reason, item.problem) for fdi, item in attachments.items()]
    return Table(("fdi", "shape", "mesial_mm", "occlusal_mm", "reason", "remark"), tuple(rows))


class _Obstacles:
    """The other crowns, before and after treatment. The opposing jaw counts only if the jaws are in occlusion."""

    def __init__(self, crowns: Crowns, transforms: Transforms) -> None:
        self._crowns, self._transforms = crowns, transforms
        self._has_bite = is_in_occlusion(crowns)
        self._get_index = cache(lambda fdi: SurfaceIndex(crowns[fdi].closed))

    def find_interference(self, fdi: int, points: Array) -> Message | None:
        """Describe the first tooth that contains any of `points`, which are attached to tooth `fdi`."""
        others = [f for f in self._transforms if f != fdi and (self._has_bite or get_jaw(f) == get_jaw(fdi))]
        for code, other in product(("attachment_blocked_after", "attachment_blocked_before"), others):
            local = points
            if code == "attachment_blocked_after":
                local = transform_points(invert_pose(self._transforms[other]) @ self._transforms[fdi], points)
            is_near = np.linalg.norm(local[0] - self._crowns[other].centre) < _NEIGHBOUR_RADIUS_MM
            if is_near and self._get_index(other).find_closest(local).signed_distances.min() < 0:
                return Message(code, fdi=other)
        return None


def _place_attachment(surface: FacialSurface, spec: AttachmentSpec, reason: Message, others: _Obstacles) -> Attachment:
    """Use the given position, or else the nearest one without a problem, or else the nearest with the least problem."""
    size = np.array(SIZES_MM[spec.shape])
    if spec.offset_mm is not None and not surface.covers_rectangle(np.array(spec.offset_mm), size / 2):
        raise InputError(Message("attachment_off_crown", fdi=surface.fdi))
    candidates = []
    for offset in map(np.array, _SEARCH_OFFSETS_MM if spec.offset_mm is None else [spec.offset_mm]):
        corners = surface.compute_corners(offset, size, spec.shape == "bevelled")
        if surface.covers_rectangle(offset, size + 2 * _MARGINS_MM):
            problem = others.find_interference(surface.fdi, np.vstack([corners[-4:], corners[-4:].mean(0)]))
            cost = 0 if not problem else 1 if problem.code == "attachment_blocked_before" else 2
        else:
            problem, cost = Message("attachment_near_edge"), 3 if surface.covers_rectangle(offset, size) else 4
        candidates.append((cost, offset, corners, problem))
        if not problem:
            break
    _, offset, corners, problem = min(candidates, key=lambda candidate: candidate[0])
    return Attachment(spec.shape, (float(offset[0]), float(offset[1])), _build_convex_solid(corners), reason, problem)


def _build_convex_solid(corners: Array) -> Mesh:
    hull = ConvexHull(corners)
    is_outward = np.vecdot(Mesh(corners, hull.simplices).area_vectors, hull.equations[:, :3]) > 0
    faces = np.where(is_outward[:, None], hull.simplices, hull.simplices[:, ::-1])
    return Mesh(corners, faces).select_faces(np.arange(len(faces)))
