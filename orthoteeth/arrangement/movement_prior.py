"""How far treatment moves each tooth: a Gaussian scale mixture over the teeth's six movements.

A movement is a rotation vector (lingual torque, mesial tip, mesial-out rotation) in radians and a translation
(mesial, buccal, occlusal) in mm, in the tooth's own frame. It is the sum of a mean, a part that varies smoothly along
the arch (expansion, retraction, levelling), and a heavy-tailed part of each tooth, so that most teeth stay and a few
move far. All three grow with the severity of the malocclusion, so that an acceptable dentition is left alone.
"""

from dataclasses import dataclass

import numpy as np

from orthoteeth.anatomy.crown import CONTACT_GAP_MM, OVERBITE_BIAS_MM
from orthoteeth.arrangement.arch import LANDMARK_INDEX
from orthoteeth.arrangement.treatment_model import TreatmentModel
from orthoteeth.geometry.rigid import Array

_ARCH_ROTATION_SPREAD = 0.03
_CORRELATION_TEETH = 2.0
_ONE_SIDED_VARIANCE = 0.36  # relative to that of symmetric movement
# Like the PAR index, severity weights the anterior contacts, the premolars' contacts and the incisor relation.
_SEVERITY_WEIGHTS = np.array([1, 0.2, 0.6])
_TYPICAL_DISCREPANCY_MM, _MAX_DISCREPANCY_MM = 1.4, 5.0
_SEVERITY_EXPONENT, _MAX_SEVERITY, _MAX_MEAN_SEVERITY = 1.4, 2.5, 1.75


@dataclass(frozen=True)
class MovementPrior:
    """Mean, smooth covariance and per-tooth spread over the flattened (teeth, 6) movements."""

    mean: Array
    covariance: Array
    spreads: Array

    @classmethod
    def from_severity(cls, model: TreatmentModel, teeth: Array, severity: Array) -> "MovementPrior":
        """Build the prior of the FDI numbers `teeth`, in row order, for the result of `measure_severity`."""
        positions, upper = teeth % 10, teeth < 30
        scales = (model.get_mobility(teeth) * severity)[:, None]
        symmetric, one_sided = (
            np.exp(-(((x[:, None] - x) / _CORRELATION_TEETH) ** 2) / 2) for x in (positions, _get_arch_positions(teeth))
        )
        correlation = (symmetric + _ONE_SIDED_VARIANCE * one_sided) * (upper[:, None] == upper)
        arch_spreads = [model.arch_mesial_spread, model.arch_buccal_spread, model.arch_vertical_spread]
        covariance = np.kron(correlation * scales * scales.T, np.diag([_ARCH_ROTATION_SPREAD] * 3 + arch_spreads) ** 2)
        mean = severity.clip(max=_MAX_MEAN_SEVERITY)[:, None] * np.where(
            positions[:, None] <= 3,
            [model.mean_anterior_torque, 0, 0, 0, model.mean_anterior_buccal, model.mean_anterior_extrusion],
            [0, 0, 0, 0, model.mean_posterior_buccal, 0],
        )
        spreads = [model.tilt_spread, model.rotation_spread, model.horizontal_spread, model.vertical_spread]
        return cls(mean.ravel(), covariance, (np.repeat(spreads, [2, 1, 2, 1]) * scales).ravel())

    def solve_posterior(self, covariance: Array, displacement: Array) -> Array:
        """Combine this prior with a Gaussian over finishes, by iteratively reweighted least squares.

        Args:
            covariance: Covariance of the finished poses.
            displacement: The movements from the input to the mean finish.

        Returns:
            Weights such that `displacement + covariance @ weights` are the most probable movements.
        """
        variances = self.spreads**2
        for _ in range(3):
            weights = np.linalg.solve(covariance + self.covariance + np.diag(variances), self.mean - displacement)
            variances = 1.2 * self.spreads * np.hypot(variances * weights, 0.4 * self.spreads)
        return weights


def measure_severity(model: TreatmentModel, teeth: Array, landmarks: Array, axes: Array) -> Array:
    """Return, for each tooth, the severity of its jaw's malocclusion: 1 is typical, and a finished arch has about 0.4.

    Args:
        model: Gives the overjet and overbite of a finish.
        teeth: FDI numbers in row order.
        landmarks: (teeth, landmarks, 3), before treatment.
        axes: The lower jaw's leftward, backward and upward directions, as columns.
    """
    anterior, premolars = _measure_irregularity(teeth, landmarks)
    upper, lower = (landmarks[(teeth % 10 == 1) & in_jaw, LANDMARK_INDEX["tip"]] for in_jaw in (teeth < 30, teeth > 30))
    bite = anterior
    if upper.size and lower.size:
        _, overjet, overbite = (lower.mean(0) - upper.mean(0)) @ axes
        errors = np.abs(
            [overjet - model.relations["overjet"][0], overbite + OVERBITE_BIAS_MM - model.relations["overbite"][0]]
        )
        bite = np.full(len(teeth), errors.clip(max=_MAX_DISCREPANCY_MM).mean())
    discrepancy = np.average([anterior, premolars, bite], 0, _SEVERITY_WEIGHTS)
    return ((discrepancy / _TYPICAL_DISCREPANCY_MM) ** _SEVERITY_EXPONENT).clip(0.1, _MAX_SEVERITY)


def _get_arch_positions(teeth: Array) -> Array:
    """Return the distance from the midline in teeth, positive on the left."""
    return (teeth % 10 - 0.5) * np.where((teeth > 20) & (teeth < 40), 1, -1)


def _measure_irregularity(teeth: Array, landmarks: Array) -> list[Array]:
    """Return, for each tooth, its jaw's mean distance between facing contact points: anterior, and of premolars."""
    along, jaws = _get_arch_positions(teeth), (teeth < 30).astype(int)
    contacts = landmarks[:, [LANDMARK_INDEX["mesial_contact"], LANDMARK_INDEX["distal_contact"]]]
    right, left = np.where(along[:, None, None] > 0, contacts, contacts[:, ::-1]).swapaxes(0, 1)
    gaps = CONTACT_GAP_MM * (left - right) / np.linalg.norm(left - right, axis=1, keepdims=True)
    distances = np.linalg.norm((right - gaps / 2)[1:] - (left + gaps / 2)[:-1], axis=1).clip(max=_MAX_DISCREPANCY_MM)
    adjacent, sites = (np.diff(along) == 1) & (jaws[1:] == jaws[:-1]), np.abs(along[1:] - 0.5)
    # A fraction of a typical contact is added, which decides in a jaw with few teeth.
    return [
        (np.bincount(jaws[1:], distances * selected, 2)[jaws] + 0.2 * _TYPICAL_DISCREPANCY_MM)
        / (np.bincount(jaws[1:], selected, 2)[jaws] + 0.2)
        for selected in (adjacent & (sites < 3), adjacent & (sites >= 3) & (sites < 5))
    ]
