"""Checks whether a panoramic's outlines can be of the patient whose crowns were scanned.

Four features are measured on both: each crown's width and tip, and the gap and vertical step to its neighbour. One
patient's deviations from the typical values appear in both, whereas two patients' are independent. The test is the
likelihood ratio of these two cases, so outlines that are merely noisy count for neither.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from orthoteeth.anatomy.jaw_frame import get_occlusal_sign
from orthoteeth.anatomy.numbering import PERMANENT, ROWS, Jaw, get_jaw, get_side, get_tooth_position, select_row
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array, invert_pose, normalize_vectors, transform_points
from orthoteeth.inpainting.crown_scan import CrownScan
from orthoteeth.inpainting.mesh_topology import resample_loop
from orthoteeth.messages import Message

_CROWN_FRACTION = 0.2  # of a tooth's length from its occlusal end, which every scan shows
_CROWN_DEPTH_MM = 4.5  # the same part of a typical tooth
_MIN_TOOTH_COUNT = 6  # in a jaw, to fit its curve
REFUSAL_THRESHOLD, WARNING_THRESHOLD = 6.0, 2.0  # of the log-likelihood ratio

# `python -m training.panoramics.identity --calibrate` prints these. Rows are features, and columns are the upper and
# then the lower teeth from the central incisor to the second molar.
_CROWN_MEDIANS = (
    (2.19, 1.97, 2.09, 2.03, 2.00, 2.39, 2.33, 1.71, 1.81, 1.93, 2.00, 2.01, 2.46, 2.39),
    (0.19, 0.14, 0.14, 0.05, 0.04, 0.06, 0.02, 0.03, 0.05, 0.14, 0.09, 0.14, 0.10, 0.18),
    (-0.05, -0.07, -0.09, -0.05, -0.04, -0.04, -0.08, -0.05, -0.08, -0.07, -0.02, 0.00, -0.02, -0.02),
    (-0.09, -0.53, 0.49, 0.27, -0.25, -0.25, -1.22, -0.01, 0.08, -0.29, -0.84, -0.66, -0.06, 1.12),
)
_OUTLINE_MEDIANS = (
    (2.03, 1.80, 1.96, 2.02, 1.99, 2.40, 2.30, 1.57, 1.69, 1.84, 1.95, 2.05, 2.47, 2.45),
    (0.05, 0.06, 0.09, 0.08, 0.05, 0.07, 0.00, 0.00, 0.00, 0.07, 0.10, 0.15, 0.19, 0.25),
    (0.04, 0.02, 0.05, -0.06, -0.05, -0.01, -0.01, 0.02, 0.02, 0.03, 0.01, -0.04, -0.02, 0.02),
    (-0.01, -0.48, 0.29, -0.58, -0.80, -0.65, -1.78, -0.12, 0.47, 0.35, 0.08, 0.59, 1.90, 2.79),
)
# For each feature: the slope of the outlines' deviations on the crowns', and the standard deviations of the crowns'
# and of the residual. The last is widened until simulated outlines vary as much as real ones.
_SLOPES = np.array([0.70, 0.28, 0.77, 1.05])
_CROWN_SDS = np.array([0.049, 0.081, 0.044, 0.544])
_RESIDUAL_SDS = np.array([0.083, 0.048, 0.081, 0.607])


def check_identity(
    crowns: Mapping[int, CrownScan], jaw_frames: Mapping[Jaw, Array], outlines: Mapping[int, Array]
) -> Message:
    """Compare `outlines`, which are polygons in pixels by FDI number, with the scanned `crowns`.

    Returns:
        A note that the patient's identity is unverified, or a warning if it is doubtful.

    Raises:
        InputError: If the outlines contradict the crowns.
    """
    crown_features = compute_crown_features(crowns, jaw_frames)
    ratios = compute_log_ratios(*compute_deviations(crown_features, compute_outline_features(outlines)))
    worst = sorted(PERMANENT[index] for index in np.argsort(-ratios)[:3])
    if ratios.sum() > REFUSAL_THRESHOLD:
        raise InputError(Message("panoramic_contradicts_crowns", teeth=worst))
    if ratios.sum() > WARNING_THRESHOLD:
        return Message("identity_doubtful", teeth=worst)
    return Message("identity_unverified")


def compute_log_ratios(crown_deviations: Array, outline_deviations: Array) -> Array:
    """Return each tooth's log-likelihood ratio of two patients against one, with Student-t errors."""
    total_sds = np.hypot(_RESIDUAL_SDS, _SLOPES * _CROWN_SDS)
    residuals = outline_deviations - _SLOPES * crown_deviations
    ratios = 3 * (np.log1p((residuals / _RESIDUAL_SDS) ** 2 / 5) - np.log1p((outline_deviations / total_sds) ** 2 / 5))
    return np.nansum(ratios + np.log(_RESIDUAL_SDS / total_sds), -1)


def compute_deviations(crown_features: Array, outline_features: Array) -> tuple[Array, Array]:
    """Subtract the medians, and then a quadratic trend along each jaw, as the machine and head pose cause."""
    columns = [_get_column(fdi) for fdi in PERMANENT]
    deviations = np.array([crown_features, outline_features])
    deviations -= np.array([_CROWN_MEDIANS, _OUTLINE_MEDIANS]).swapaxes(1, 2)[:, columns]
    is_shared = np.isfinite(deviations).all(0)
    series = np.where(is_shared, deviations, np.nan).reshape(4, 16, 4).swapaxes(1, 2).reshape(16, 16)
    basis = np.vander(np.linspace(-1, 1, 16), 3)
    for values in series:
        known = basis * np.isfinite(values)[:, None]
        values -= basis @ np.linalg.solve(known.T @ known + 0.5 * np.eye(3), known.T @ np.nan_to_num(values))
    crown_deviations, outline_deviations = series.reshape(4, 4, 16).swapaxes(1, 2).reshape(2, 32, 4)
    return crown_deviations, outline_deviations


def compute_crown_features(crowns: Mapping[int, CrownScan], jaw_frames: Mapping[Jaw, Array]) -> Array:
    """Return the features (32, 4) of the teeth in `PERMANENT`, with NaN where they cannot be measured."""
    return _compute_features(crowns, lambda row, jaw: _measure_crowns(row, jaw_frames[jaw]))


def compute_outline_features(outlines: Mapping[int, Array]) -> Array:
    """Return the same features as `compute_crown_features`, from polygons."""
    return _compute_features(outlines, lambda row, _: _measure_outlines(row))


class CrownProfile(NamedTuple):
    """One jaw's crowns in the unrolled arch, each field (teeth,). Heights rise toward the occlusal plane."""

    right: Array  # position of the edge toward the patient's right
    left: Array
    height: Array  # of the occlusal end
    tip: Array  # radians, positive where the crown leans to the patient's left


def _measure_crowns(crowns: Mapping[int, CrownScan], jaw_frame: Array) -> CrownProfile:
    """Project one jaw's `crowns`, in row order, across a smooth arch curve, as a panoramic machine does."""
    to_jaw, sign = invert_pose(jaw_frame), get_occlusal_sign(next(iter(crowns)))
    clouds = [transform_points(to_jaw, crown.cloud.points) * [1, 1, sign] for crown in crowns.values()]
    clouds = [points[points[:, 2] > points[:, 2].max() - _CROWN_DEPTH_MM] for points in clouds]
    centres = np.array([(points.min(0) + points.max(0)) / 2 for points in clouds])
    x = np.linspace(-45, 45, 901)
    offset, quartic = np.polynomial.polynomial.polyfit(centres[:, 0] ** 4, centres[:, 1] - centres[:, 0] ** 2 / 40, 1)
    curve = np.c_[x, offset + x**2 / 40 + max(quartic, 0) * x**4]
    tangents = np.gradient(curve, axis=0)
    arc = np.cumsum(np.linalg.norm(tangents, axis=1))
    rows = []
    for crown, points, centre in zip(crowns.values(), clouds, centres, strict=True):
        nearest = np.linalg.norm(curve - centre[:2], axis=1).argmin()
        tangent = normalize_vectors(tangents[nearest])
        along = arc[nearest] + (points[:, :2] - curve[nearest]) @ tangent
        axis = to_jaw[:3, :3] @ crown.frame[:3, 2]
        rows.append((along.min(), along.max(), points[:, 2].max(), np.arctan2(axis[:2] @ tangent, sign * axis[2])))
    return CrownProfile(*np.transpose(rows))


def _measure_outlines(outlines: Mapping[int, Array]) -> CrownProfile:
    """Measure one jaw's `outlines`, in row order, scaled along each axis to teeth of typical size."""
    sign = -get_occlusal_sign(next(iter(outlines)))  # the image's y runs down
    length = np.median([np.ptp(polygon[:, 1]) for polygon in outlines.values()])
    rows = []
    for polygon in outlines.values():
        points = resample_loop(polygon * [1, sign], np.ptp(polygon[:, 1]) / 100)
        top = points[:, 1].max()
        crown = points[points[:, 1] > top - _CROWN_FRACTION * length, 0]
        root = points[points[:, 1] < top - 0.5 * np.ptp(points[:, 1])].mean(0)
        slope = ((crown.min() + crown.max()) / 2 - root[0]) / (top - root[1])
        rows.append((crown.min(), crown.max(), top, slope))
    right, left, height, slope = np.transpose(rows)
    typical_widths = [_OUTLINE_MEDIANS[0][_get_column(fdi)] for fdi in outlines]
    x_scale = np.exp(np.median(typical_widths - np.log(np.maximum(left - right, 1e-6))))
    y_scale = _CROWN_DEPTH_MM / _CROWN_FRACTION / length
    return CrownProfile(right * x_scale, left * x_scale, height * y_scale, np.arctan(slope * x_scale / y_scale))


def _compute_features[Tooth](
    teeth: Mapping[int, Tooth], measure: Callable[[Mapping[int, Tooth], Jaw], CrownProfile]
) -> Array:
    """Return log width, mesial tip, and the gap and step to the mesial neighbour. Third molars are too variable.

    A gap is a fraction of the two teeth's mean width, so that it does not depend on the local magnification.
    """
    features = np.full((len(PERMANENT), 4), np.nan)
    for jaw in ROWS:
        numbers = [fdi for fdi in select_row(teeth, jaw) if get_tooth_position(fdi) < 8]
        if len(numbers) < _MIN_TOOTH_COUNT:
            continue
        profile = measure({fdi: teeth[fdi] for fdi in numbers}, jaw)
        indices, sides = np.array([(PERMANENT.index(fdi), get_side(fdi)) for fdi in numbers]).T
        widths = np.maximum(profile.left - profile.right, 0.1)
        features[indices, :2] = np.c_[np.log(widths), -sides * profile.tip]
        gaps = 2 * (profile.right[1:] - profile.left[:-1]) / (widths[1:] + widths[:-1])
        steps = sides[1:] * np.diff(profile.height)
        distal_indices, is_adjacent = np.where(sides[1:] > 0, indices[1:], indices[:-1]), np.diff(indices) == 1
        features[distal_indices[is_adjacent], 2:] = np.c_[gaps, steps][is_adjacent]
    return features


def _get_column(fdi: int) -> int:
    return min(get_tooth_position(fdi), 7) - 1 + (7 if get_jaw(fdi) == "lower" else 0)
