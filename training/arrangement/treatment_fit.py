"""Fitting of the norms' offsets and the treatment model to real treatments."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import median_abs_deviation

from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.arrangement.arch import Arch
from orthoteeth.arrangement.estimation import LinearisedFinish
from orthoteeth.arrangement.movement_prior import MovementPrior, measure_severity
from orthoteeth.arrangement.norms import CONTACT_FEATURES, TOOTH_FEATURES, Norms
from orthoteeth.arrangement.occlusal_relations import compute_relations
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.arrangement.treatment_model import TreatmentModel
from orthoteeth.geometry.rigid import Array, compute_pose_errors
from training.arrangement.pairs import TreatmentPair

_PRIOR_SAMPLES = 3  # of zero, for each offset
# The prior spread of each scalar parameter: of its value for a mean, and otherwise of its logarithm.
_PRIOR_SPREADS = {
    name: 0.05 if name.endswith("torque") else 0.35 if name.startswith("mean") or name.endswith("mobility") else 0.6
    for name in (field.name for field in fields(TreatmentModel))
    if name != "relations"
}
_VISIT_WEIGHTS = np.array([1, 0.3])  # of the error with the first and with the second visit as input
_POSE_TO_MM = np.repeat([5.0, 1.0], 3)
_SMOOTHING_MM = 0.15  # of the absolute error near zero


@dataclass(frozen=True)
class TreatedPatient:
    """Both visits of one patient in occlusion, under natural norms, and the state of the second."""

    before: ArrangementProblem
    after: ArrangementProblem
    finish: ArrangementState

    @classmethod
    def from_pair(cls, pair: TreatmentPair, norms: Norms) -> "TreatedPatient":
        before, after = (
            ArrangementProblem(
                tuple(Arch.from_crowns(crowns, jaw) for jaw in ROWS if select_row(crowns, jaw)), norms, Plan()
            )
            for crowns in (pair.crowns, pair.after)
        )
        parameters = np.concatenate([layout.state for layout in after.start_layouts])
        return cls(before, after, ArrangementState(after.arches, parameters))


def fit_treatment(norms: Norms, patients: Sequence[TreatedPatient]) -> Norms:
    """Return the natural `norms` with the offsets and the treatment model of `patients`.

    The scalar parameters minimise the estimator's mean absolute error, regularised toward their defaults. Each
    patient's error uses the finish statistics of the other patients, as a new patient's would.
    """
    others = [fit_finish_statistics(norms, [other for other in patients if other is not each]) for each in patients]
    finishes = [
        LinearisedFinish.from_state(patient.after, patient.finish, statistics)
        for patient, statistics in zip(patients, others, strict=True)
    ]

    def compute_residuals(vector: Array) -> Array:
        errors = (
            _compute_residuals(patient, finish, _set_parameters(statistics.treatment, vector))
            for patient, finish, statistics in zip(patients, finishes, others, strict=True)
        )
        return np.concatenate([vector, *errors])

    vector = least_squares(compute_residuals, np.zeros(len(_PRIOR_SPREADS)), ftol=2e-3, diff_step=1e-5, max_nfev=8).x
    norms = fit_finish_statistics(norms, patients)
    return replace(norms, treatment=_set_parameters(norms.treatment, vector))


def fit_finish_statistics(norms: Norms, patients: Sequence[TreatedPatient]) -> Norms:
    """Return `norms` with the offsets, and the mean and spread of each relation, of the `patients`' finishes.

    The statistics are robust, and are shrunk toward those of a natural occlusion.
    """
    deviations = defaultdict(list)
    relations: dict[str, list[float]] = defaultdict(list)
    for patient in patients:
        for features, layout in zip(patient.after.features, patient.after.start_layouts, strict=True):
            selected = features.select(*TOOTH_FEATURES)
            selected[features.select(*CONTACT_FEATURES[1:])] = np.repeat(features.regular, len(CONTACT_FEATURES) - 1)
            columns = (*features.cells, features.compute_deviations(layout, norms.means))
            for feature, tooth_type, value in zip(*(column[selected] for column in columns), strict=True):
                deviations[feature, tooth_type].append(value)
        for name, batch in compute_relations(patient.after, patient.finish).items():
            relations[name.rpartition("_")[2]].extend(np.ravel(batch[0]))
    offsets = np.zeros_like(norms.means)
    for cell, values in deviations.items():
        median, spread = np.median(values), norms.spreads[cell]
        offsets[cell] = np.clip(values, median - spread, median + spread).sum() / (len(values) + _PRIOR_SAMPLES)
    offsets[:, 7::8] = offsets[:, 6::8]
    statistics = dict(TreatmentModel().relations)
    for name, values in relations.items():
        (mean, spread), count = statistics[name], len(values)
        statistics[name] = (
            float(count * np.median(values) * (name != "midline") + mean) / (count + 1),
            float(count * median_abs_deviation(values, scale="normal") + 2 * spread) / (count + 2),
        )
    return replace(norms, offsets=offsets, treatment=TreatmentModel(statistics))


def _set_parameters(model: TreatmentModel, vector: Array) -> TreatmentModel:
    """Return `model` with each scalar parameter changed by an element of `vector`, in prior spreads."""
    values: dict[str, Any] = {
        name: float(getattr(model, name) + step if name.startswith("mean") else getattr(model, name) * np.exp(step))
        for name, step in zip(_PRIOR_SPREADS, vector * list(_PRIOR_SPREADS.values()), strict=True)
    }
    return replace(model, **values)


def _compute_residuals(patient: TreatedPatient, linearised: LinearisedFinish, model: TreatmentModel) -> Array:
    """Return residuals whose halved sum of squares is about the sum of the teeth's absolute errors in mm."""
    finish, residuals = linearised.compute_distribution(model), []
    for visit, weight in zip((patient.before, patient.after), _VISIT_WEIGHTS, strict=True):
        severity = measure_severity(model, visit.teeth, visit.start_landmarks, patient.finish.frame[0, :3, :3])
        displacement = finish.mean - compute_pose_errors(visit.start, patient.after.start).ravel()
        prior = MovementPrior.from_severity(model, visit.teeth, severity)
        errors = finish.mean + finish.covariance @ prior.solve_posterior(finish.covariance, displacement)
        errors = (errors.reshape(-1, 6) * _POSE_TO_MM).reshape(-1, 3)
        residuals.append(
            errors * np.sqrt(2 * weight / np.hypot(np.linalg.norm(errors, axis=1), _SMOOTHING_MM))[:, None]
        )
    return np.concatenate(residuals).ravel()
