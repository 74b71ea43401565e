"""The parameters that describe how orthodontists treat, which are fitted to scans before and after treatment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from orthoteeth.geometry.rigid import Array

# The mean and spread in mm of each relation of `compute_relations` in a normal occlusion.
_NORMAL_RELATIONS = {
    "overjet": (2.5, 0.8),
    "overbite": (2.0, 0.8),
    "midline": (0.0, 0.8),
    "molar": (0.0, 1.5),
    "canine": (0.0, 1.5),
    "transverse": (-0.4, 1.2),
    "seating": (0.0, 1.0),
}


@dataclass(frozen=True)
class TreatmentModel:
    """The defaults are uninformative, and are the starting point and the prior mean of the fit.

    A `*_factor` scales the weight of a group of features in a finished arch, relative to a natural arch. A `mean_*`
    or `*_spread` describes the movements of a patient of typical severity, in mm or radians. Arch spreads vary
    smoothly along the arch, and the others are independent between teeth. A `*_mobility` is relative to the incisors.
    """

    relations: Mapping[str, Sequence[float]] = field(default_factory=_NORMAL_RELATIONS.copy)
    tooth_factor: float = 1.0
    neighbour_factor: float = 1.0
    mirror_factor: float = 1.0
    gap_factor: float = 1.0
    contact_factor: float = 1.0
    form_factor: float = 1.0
    relation_factor: float = 1.0
    mean_anterior_torque: float = 0.0  # lingual
    mean_anterior_buccal: float = 0.0
    mean_anterior_extrusion: float = 0.0
    mean_posterior_buccal: float = 0.0
    tilt_spread: float = 0.1
    rotation_spread: float = 0.1
    horizontal_spread: float = 0.7
    vertical_spread: float = 0.7
    arch_mesial_spread: float = 0.7
    arch_buccal_spread: float = 0.7
    arch_vertical_spread: float = 0.7
    premolar_mobility: float = 0.75
    molar_mobility: float = 0.5

    def get_mobility(self, teeth: Array) -> Array:
        """Return the relative size of the typical movement of each FDI number in `teeth`."""
        return np.repeat([1, self.premolar_mobility, self.molar_mobility], [3, 2, 3])[teeth % 10 - 1]
