"""Interproximal reduction applied to closed crowns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.table import Table
from orthoteeth.treatment.crowns import ClosedCrown

_RESIDUAL_FRACTION = 0.05  # the trimmed cap is compressed to this fraction of its height, so that no face collapses
_CONTACT_SLOPES = np.mgrid[-0.7:0.7:21j, -0.25:0.25:9j].reshape(2, -1).T  # buccolingual and vertical


@dataclass(frozen=True)
class ContactReduction:
    """Enamel that is removed from both `teeth` of a contact together. `stage` is the first whose model lacks it."""

    teeth: tuple[int, int]
    amount_mm: float
    stage: int


@dataclass(frozen=True)
class CrownTrim:
    """A cut of one tooth, from `stage` on, that removes the points with `point @ normal > offset` in the input.

    It spares the root: the points with `point @ axis < floor`.
    """

    fdi: int
    stage: int
    normal: Array
    offset: float
    axis: Array
    floor: float

    def trim_mesh(self, mesh: Mesh) -> Mesh:
        """Flatten the part of `mesh` beyond the plane, keeping its faces."""
        excess = (mesh.points @ self.normal - self.offset).clip(0) * (mesh.points @ self.axis - self.floor).clip(0, 1)
        return Mesh(mesh.points - np.outer((1 - _RESIDUAL_FRACTION) * excess, self.normal), mesh.faces)


def apply_trims(trims: Iterable[CrownTrim], fdi: int, stage: int, mesh: Mesh) -> Mesh:
    """Apply those `trims` of tooth `fdi` that are due at `stage` to its `mesh`, in the input's coordinates."""
    for trim in trims:
        if trim.fdi == fdi and trim.stage <= stage:
            mesh = trim.trim_mesh(mesh)
    return mesh


def read_reductions(table: Table) -> list[ContactReduction]:
    """Read a setup's `ipr` table. A reduction without a stage is done before stage 1."""
    return [
        ContactReduction(
            (int(str(record["mesial_tooth"])), int(str(record["distal_tooth"]))),
            float(str(record["reduction_mm"])),
            int(str(record.get("stage") or 1)),
        )
        for record in table.records()
    ]


def plan_trims(
    reductions: Iterable[ContactReduction], crowns: Mapping[int, ClosedCrown], transforms: Mapping[int, Array]
) -> list[CrownTrim]:
    """Split each reduction equally between its teeth, across the normal of their contact under `transforms`."""
    trims = []
    for reduction in reductions:
        direction = _find_contact_normal(*(crowns[fdi].moved(transforms[fdi]) for fdi in reduction.teeth))
        depth = reduction.amount_mm / 2 / (1 - _RESIDUAL_FRACTION)
        for fdi, sign in zip(reduction.teeth, (1, -1), strict=True):
            normal = sign * direction @ transforms[fdi][:3, :3]
            points, occlusal = crowns[fdi].mesh.points, crowns[fdi].frame[:3, 2]
            offset, floor = (
                float((_select_enamel(crowns[fdi]) @ normal).max() - depth),
                float((points @ occlusal).min()),
            )
            trims.append(CrownTrim(fdi, reduction.stage, normal, offset, occlusal, floor))
    return trims


def _find_contact_normal(first: ClosedCrown, second: ClosedCrown) -> Array:
    """Return the direction from `first` to `second` along which they overlap least, as a strip would pass."""
    axis = normalize_vectors(first.frame[:3, 2] + second.frame[:3, 2])
    across = normalize_vectors(np.cross(axis, (second.frame - first.frame)[:3, 3]))
    directions = normalize_vectors(np.cross(across, axis) + _CONTACT_SLOPES @ np.array([across, axis]))
    overlaps = (_select_enamel(first) @ directions.T).max(0) - (_select_enamel(second) @ directions.T).min(0)
    return directions[overlaps.argmin()]


def _select_enamel(crown: ClosedCrown) -> Array:
    """Return the vertices of `crown` above the mean height of its gum line."""
    heights = (crown.mesh.points - crown.gum_line.mean(0)) @ crown.frame[:3, 2]
    return crown.mesh.points[heights >= min(0, heights.max())]
