"""Means over patients. A patient's teeth are correlated, so they count as one observation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

type Interval = tuple[float, float]


@dataclass(frozen=True)
class MeanEstimate:
    """The mean of the patients' means.

    Attributes:
        interval: Its 95% confidence interval, or None for a single patient.
        sd: The standard deviation of one tooth's value, between and within patients together.
    """

    patient_count: int
    tooth_count: int
    mean: float
    interval: Interval | None = None
    sd: float | None = None

    @classmethod
    def from_values(cls, values: Sequence[float], patients: Sequence[str]) -> "MeanEstimate":
        """Estimate from each tooth's value and patient. `sd` follows Bland and Altman (2007) for repeated measures."""
        _, indices, counts = np.unique(patients, return_inverse=True, return_counts=True)
        means = np.bincount(indices, values) / counts
        patient_count, tooth_count, mean = len(counts), len(values), float(means.mean())
        if patient_count < 2:
            return cls(patient_count, tooth_count, mean)
        half_width = float(stdtrit(patient_count - 1, 0.975) * means.std(ddof=1) / np.sqrt(patient_count))
        within = ((values - means[indices]) ** 2).sum() / max(tooth_count - patient_count, 1)
        between = counts @ (means - np.mean(values)) ** 2 / (patient_count - 1)
        effective_count = (tooth_count**2 - counts @ counts) / ((patient_count - 1) * tooth_count)
        sd = float(np.sqrt(max(between - within, 0) / effective_count + within))
        return cls(patient_count, tooth_count, mean, (mean - half_width, mean + half_width), sd)

    @property
    def limits(self) -> Interval | None:
        """Bland and Altman's limits of agreement, within which 95% of teeth lie."""
        return None if self.sd is None else (self.mean - 1.96 * self.sd, self.mean + 1.96 * self.sd)
