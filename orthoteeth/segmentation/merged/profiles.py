"""Compares a piece with each tooth type, by its widths at several levels below the occlusal surface."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.numbering import ROWS
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, normalize_vectors, transform_points
from orthoteeth.inpainting.shape_space import CROWN_MM, ShapeSpace, ToothShapeModel, get_default_root_count
from orthoteeth.networks.weights import choose_weights

_LEVELS_MM = np.array([0, 2, 4, 6, 8.5, 11, 14])
# Standard deviations of the logarithms of the mesiodistal widths, the buccolingual widths and the length.
_SIGMAS = np.array([0.25, 0.1, 0.1, 0.13, 0.17, 0.22, 0.22, 0.12, 0.08, 0.08, 0.1, 0.17, 0.12])
_LAGS = np.abs(np.subtract.outer(*[np.r_[0:6, 20:26, 40]] * 2))  # Only nearby levels of one width are correlated.
_PRECISION = np.linalg.inv(np.outer(_SIGMAS, _SIGMAS) * 0.5**_LAGS + 0.05**2)
_STUDENT_DOF = 6.0


@dataclass(frozen=True)
class ToothProfile:
    """The pose and dimensions of a tooth or piece."""

    frame: Array  # at the crown's centre: x along the arch, y across it, z occlusal
    log_sizes: Array  # logarithms of its 12 widths and its length, in mm

    @classmethod
    def from_points(cls, points: Array, occlusal: Array, tangent: Array, margin: float = 0.0) -> "ToothProfile":
        """Measure (n, 3) points that lie `margin` mm inside a tooth's surface. `tangent` is the arch's direction."""
        variances, axes = np.linalg.eigh(np.cov(points.T))
        is_long = variances[2] > 2 * variances[1] and abs(axes[:, 2] @ occlusal) > 0.4
        axis = axes[:, 2] * np.sign(axes[:, 2] @ occlusal) if is_long else occlusal
        for _ in range(4):
            depth = (points @ axis).max() - points @ axis
            is_crown = depth < min(CROWN_MM, depth.max() / 2)
            axis = normalize_vectors(points[is_crown].mean(0) - points[~is_crown].mean(0))
        across = normalize_vectors(np.cross(axis, tangent))
        frame = make_pose(np.c_[np.cross(across, axis), across, axis], points[is_crown].mean(0))
        local = transform_points(invert_pose(frame), points)
        levels = np.searchsorted(_LEVELS_MM, local[:, 2].max() - local[:, 2], side="right") - 1
        slabs = [local[levels == level, :2] for level in range(len(_LEVELS_MM) - 1)]
        widths = np.array([np.ptp(slab, axis=0) if len(slab) else (3, 3) for slab in slabs])
        return cls(frame, np.log(np.r_[widths.T.ravel(), np.ptp(local[:, 2])] + 2 * margin))

    @property
    def centre(self) -> Array:
        """The crown's centre."""
        return self.frame[:3, 3]

    @property
    def length(self) -> float:
        """The tooth's length in mm."""
        return float(np.exp(self.log_sizes[-1]))

    @property
    def width(self) -> float:
        """The crown's mesiodistal width in mm."""
        return float(np.exp(self.log_sizes[:4].max()))


@dataclass(frozen=True)
class ProfileCatalogue:
    """The shape model and the mean profile of each of the 16 tooth types."""

    models: Sequence[ToothShapeModel]
    profiles: Sequence[ToothProfile]

    @classmethod
    def load_from_models(cls, model_paths: Iterable[Path]) -> "ProfileCatalogue":
        """Measure the mean shapes with their default root counts. `model_paths` may replace the root model."""
        space = ShapeSpace.from_arrays(choose_weights("toothinpaintor", model_paths).arrays)
        models = [space.get_model(fdi, get_default_root_count(fdi)) for row in ROWS.values() for fdi in row[8:]]
        samples = [model.mesh.sample_points(3000)[0] for model in models]
        return cls(models, [ToothProfile.from_points(points, np.eye(3)[2], np.eye(3)[0]) for points in samples])

    def compute_log_likelihoods(self, profile: ToothProfile, size: float = 1.0) -> Array:
        """Return a log-likelihood of at most 0 for each type, in a patient whose teeth are `size` times the mean."""
        errors = profile.log_sizes - np.log(size) - [mean.log_sizes for mean in self.profiles]
        errors[:, -1] = errors[:, -1].clip(-0.2)  # Roots may be immature, resorbed, or cut by the field of view.
        return -(_STUDENT_DOF + len(_SIGMAS)) / 2 * np.log1p(((errors @ _PRECISION) * errors).sum(1) / _STUDENT_DOF)
