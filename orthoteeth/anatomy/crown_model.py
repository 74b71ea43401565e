"""The statistical model of closed crowns that gives every tooth its frame and landmarks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.crown import LANDMARKS, Crown
from orthoteeth.anatomy.numbering import get_mesial_sign
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.nearest import NearestGrids
from orthoteeth.geometry.rigid import Array, fit_rigid, invert_pose, transform_points
from orthoteeth.memoization import memoize_by_identity
from orthoteeth.networks.weights import Weights, choose_weights


@dataclass(frozen=True, eq=False)
class CrownType:
    """The shape model of one tooth type in quadrant 1 or 3, in its own frame: x mesial, y buccal, z occlusal."""

    mean: Array  # (vertices, 3)
    faces: Array
    modes: Array  # (modes, vertices, 3), each one standard deviation long
    exposure: Array  # (vertices,): how often a scanner sees each
    landmarks: Array  # (landmarks, vertices): each landmark as a blend of vertices
    usual_pose: Array  # the tooth's frame in a jaw frame, in the average patient

    @cached_property
    def mesh(self) -> Mesh:
        return Mesh(self.mean, self.faces)

    @cached_property
    def grid(self) -> NearestGrids:
        """The nearest vertices of `mean`."""
        return NearestGrids.from_points(self.mean.T, voxel_mm=0.5, border_mm=1.0)

    @cached_property
    def mode_columns(self) -> Array:
        """`modes` in single precision, with the shape (3, modes, vertices)."""
        return self.modes.transpose(2, 0, 1).astype(np.float32, order="C")

    def build_shape(self, code: Array) -> Mesh:
        return Mesh(self.mean + np.tensordot(code, self.modes, 1), self.faces)

    def build_crown(self, fdi: int, points: Array, seen: Array, rooted: bool = False) -> Crown:
        """Return the crown with the vertices `points`. Its frame is fitted to the vertices that scanners see."""
        mirror = get_mirror_matrix(fdi)
        frame = fit_rigid(transform_points(mirror, self.mean), points, self.exposure**4)
        closed = Mesh(points, self.faces[:, :: get_mesial_sign(fdi)])
        return Crown(fdi, frame, closed, seen, dict(zip(LANDMARKS, self.landmarks @ points, strict=True)), rooted)


CrownModel = Sequence[CrownType]  # indexed by `type_of`


def get_mirror_matrix(fdi: int) -> Array:
    """Return the self-inverse matrix between a tooth's frame and its type's frame."""
    return np.diag([get_mesial_sign(fdi), 1.0, 1.0, 1.0])


def get_type_transform(crown: Crown) -> Array:
    """Return the matrix from patient coordinates to the frame of the crown's type."""
    return get_mirror_matrix(crown.fdi) @ invert_pose(crown.frame)


def load_crown_model(models: Iterable[Path] = ()) -> CrownModel:
    return _build_crown_model([choose_weights("crowns", models)])


@memoize_by_identity
def _build_crown_model(weights: Sequence[Weights]) -> CrownModel:
    arrays = dict(weights[0].arrays)
    faces = arrays.pop("faces").astype(np.int64)
    modes = arrays.pop("modes").astype(np.float32)
    return tuple(
        CrownType(faces=faces, modes=modes[t], **{name: a[t].astype(float) for name, a in arrays.items()})
        for t in range(16)
    )


def export_crown_weights(model: CrownModel) -> Weights:
    arrays = {f.name: np.array([getattr(t, f.name) for t in model], np.float32) for f in fields(CrownType)}
    return Weights("crowns", {}, arrays | {"faces": model[0].faces, "modes": arrays["modes"].astype(np.float16)})
