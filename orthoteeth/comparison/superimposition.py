"""Superimposition of each jaw of a second scan on the first, on whatever is assumed to have stayed still."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw, select_row
from orthoteeth.comparison.region import fit_region
from orthoteeth.comparison.result import Region
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array, fit_rigid, invert_pose, normalize_vectors, transform_points
from orthoteeth.messages import Message

type Reference = Collection[int] | Region | Array | None

_MAX_DISPLACEMENT_MM = 12.0  # of a jaw's median tooth
_UNSTABLE_MM = 0.5  # a reference tooth that moved further is reported


@dataclass(frozen=True)
class JawSuperimposition:
    """`matrix` maps one jaw of the second scan to the first's coordinates. `note` says what movement then means."""

    matrix: Array
    basis: str
    residual: float | None
    note: Message
    findings: tuple[Message, ...] = ()


class ScanPair:
    """The crowns of the first scan, and the 4 x 4 motions that map them to their poses in the second scan."""

    def __init__(self, crowns: Crowns, motions: Mapping[int, Array]) -> None:
        self.crowns = crowns
        self.motions = motions
        self.jaws = {jaw: teeth for jaw in ROWS if (teeth := select_row(motions, jaw))}

    def superimpose_jaws(self, reference: Reference) -> dict[Jaw, JawSuperimposition]:
        """Superimpose each jaw on `reference`, or else through the bite, or else on the best fit of its teeth."""
        if isinstance(reference, np.ndarray):
            return {jaw: self._align_on_transform(jaw, reference) for jaw in self.jaws}
        if isinstance(reference, Region):
            fixed = self._align_on_region(reference)
        else:
            rows = {jaw: select_row(reference or (), jaw) for jaw in self.jaws}
            fixed = {jaw: self._align_on_teeth(teeth) for jaw, teeth in rows.items() if teeth}
        return {j: fixed.get(j) or self._align_by_bite(j, fixed) or self._align_on_best_fit(j) for j in self.jaws}

    def _align_on_teeth(self, teeth: list[int]) -> JawSuperimposition:
        matrix = self._fit_teeth(teeth)
        displacements = self._measure_displacements(teeth, matrix)
        findings = (
            Message("reference_tooth_moved", fdi=fdi, distance_mm=distance)
            for fdi, distance in zip(teeth, displacements, strict=True)
            if distance > _UNSTABLE_MM
        )
        note = Message("superimposed_on_teeth", jaw=get_jaw(teeth[0]), teeth=teeth)
        return JawSuperimposition(matrix, "reference teeth", float(displacements.mean()), note, tuple(findings))

    def _align_on_best_fit(self, jaw: Jaw) -> JawSuperimposition:
        matrix = self._fit_teeth(self.jaws[jaw])
        residual = self._measure_displacements(self.jaws[jaw], matrix).mean()
        note = Message("superimposed_on_best_fit", jaw=jaw)
        return JawSuperimposition(matrix, "best fit (relative movement only)", residual, note)

    def _align_on_region(self, region: Region) -> dict[Jaw, JawSuperimposition]:
        if not region.patch.areas.sum() > 0:
            raise InputError("The region holds no surface. Mark it on the first scan's palate.")
        # The gum lies apical of its own jaw's crowns, and occlusal of the other jaw's.
        jaw = min(self.jaws, key=lambda j: self._get_occlusal_axis(j) @ (region.patch.centre - self._get_jaw_centre(j)))
        fit = fit_region(region, invert_pose(self._fit_teeth(self.jaws[jaw])))
        note = Message("superimposed_on_region", jaw=jaw, residual_mm=fit.residuals[0])
        return {jaw: JawSuperimposition(invert_pose(fit.matrix), "marked region", float(fit.residuals[0]), note)}

    def _align_on_transform(self, jaw: Jaw, matrix: Array) -> JawSuperimposition:
        if (distance := np.median(self._measure_displacements(self.jaws[jaw], matrix))) > _MAX_DISPLACEMENT_MM:
            raise InputError(
                f"Superimposed as given, the {jaw} teeth lie {distance:.0f} mm from where they were. Give the "
                "transform that carries the second scan onto the first, in LPS, or superimpose in another way."
            )
        return JawSuperimposition(matrix, "given transform", None, Message("superimposed_by_transform", jaw=jaw))

    def _align_by_bite(self, jaw: Jaw, fixed: Mapping[Jaw, JawSuperimposition]) -> JawSuperimposition | None:
        """Reuse the other jaw's superimposition, if it has one and both scans hold the jaws in occlusion."""
        for other_jaw, other in fixed.items():
            jaw_motion = other.matrix @ invert_pose(self._fit_teeth(self.jaws[jaw]))
            centre = self._get_jaw_centre(jaw)
            gaps = np.array([centre, transform_points(jaw_motion, centre)]) - self._get_jaw_centre(other_jaw)
            axis = self._get_occlusal_axis(other_jaw)
            is_opposed = all(gap @ axis > 2 and np.linalg.norm(gap) < 25 for gap in gaps)
            is_near = np.median(self._measure_displacements(self.jaws[jaw], other.matrix)) < _MAX_DISPLACEMENT_MM
            if is_opposed and is_near and self._get_occlusal_axis(jaw) @ axis < -0.7:
                note = Message("superimposed_by_bite", jaw=jaw, other_jaw=other_jaw)
                return JawSuperimposition(other.matrix, f"the {other_jaw} jaw, through the bite", None, note)
        return None

    def _fit_teeth(self, teeth: list[int]) -> Array:
        """Minimise the sum of the displacements of `teeth` by reweighted least squares, which resists outliers."""
        first, second = self._get_point_pairs(teeth)
        weights = np.ones(len(teeth))
        for _ in range(60):
            matrix = fit_rigid(second.reshape(-1, 3), first.reshape(-1, 3), np.repeat(weights, first.shape[1]))
            weights = 1 / np.sqrt(((transform_points(matrix, second) - first) ** 2).sum(2).mean(1) + 0.005**2)
        return matrix

    def _measure_displacements(self, teeth: list[int], matrix: Array) -> Array:
        """Measure the mean displacement in mm of each crown's surface, under the superimposition `matrix`."""
        first, second = self._get_point_pairs(teeth)
        return np.linalg.norm(transform_points(matrix, second) - first, axis=2).mean(1)

    def _get_point_pairs(self, teeth: list[int]) -> tuple[Array, Array]:
        first = np.array([self.crowns[fdi].closed.points[::30] for fdi in teeth])
        return first, transform_points(np.array([self.motions[fdi] for fdi in teeth]), first)

    def _get_jaw_centre(self, jaw: Jaw) -> Array:
        return np.mean([self.crowns[fdi].centre for fdi in select_row(self.crowns, jaw)], axis=0)

    def _get_occlusal_axis(self, jaw: Jaw) -> Array:
        return normalize_vectors(np.sum([self.crowns[fdi].occlusal for fdi in select_row(self.crowns, jaw)], axis=0))
