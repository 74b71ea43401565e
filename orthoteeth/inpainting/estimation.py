"""Estimation of each tooth's root count, pose and maximum a posteriori shape from crowns and outlines."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from orthoteeth.anatomy.numbering import get_jaw, get_mesial_sign
from orthoteeth.errors import InputError
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.rigid import Array, make_pose, normalize_vectors
from orthoteeth.inpainting.crown_set import CrownSet
from orthoteeth.inpainting.joint_fit import JointShapeFitter
from orthoteeth.inpainting.outline_checks import count_outline_roots
from orthoteeth.inpainting.outline_fit import OutlineFit
from orthoteeth.inpainting.shape_estimate import Estimates, ShapeEstimate
from orthoteeth.inpainting.shape_space import CROWN_MM, ShapeSpace, ToothShapeModel, get_default_root_count
from orthoteeth.messages import Message
from orthoteeth.progress import SILENT, Progress

_MAX_REJECTED_FRACTION = 0.25  # of the outlines; above it, all are refused
_MAX_TILT_DEGREES = 55.0  # of a fitted axis from the mean axis of its tooth type
# A crown with less of its type's area is a stump or is erupting, and is held to stricter limits.
_SMALL_CROWN_FRACTION, _SMALL_CROWN_MAX_TILT_DEGREES, _SMALL_CROWN_MAX_RESIDUAL_MM = 0.3, 40.0, 0.18


@dataclass(frozen=True)
class DentitionEstimate:
    """The shape space fitted to one patient. Crowns that give no reliable axis have no estimate."""

    crown_set: CrownSet
    estimates: Estimates
    deviations: Mapping[int, Array]  # scale of each vertex's error along its normal, in mm
    crown_estimates: Estimates  # fitted without outlines
    outlines: OutlineFit | None = None
    rejected_outlines: frozenset[int] = frozenset()

    def has_outline(self, fdi: int) -> bool:
        """Return whether an outline contributed to the estimate of tooth `fdi`."""
        return self.outlines is not None and fdi in self.outlines.teeth


def estimate_shapes(
    space: ShapeSpace,
    crown_set: CrownSet,
    outlines: Mapping[int, Array],
    root_counts: Mapping[int, int],
    progress: Progress = SILENT,
    joint: bool = True,
) -> DentitionEstimate:
    """Fit the shape space to the crowns, and then to the crowns and the outlines that are consistent with them.

    Args:
        space: The prior.
        crown_set: The crowns.
        outlines: (n, 2) polygons in pixels by FDI number; may be empty.
        root_counts: Root counts by FDI number, which override the outlines and the defaults.
        progress: Receives the fraction done.
        joint: If false, teeth are independent and no crown or outline is rejected, as in the evaluation's baselines.

    Raises:
        InputError: If no crown gives a reliable axis, or more than a quarter of the outlines do not fit.
    """
    clouds = {fdi: crown.downsample_cloud(0.7) for fdi, crown in crown_set.crowns.items()}
    fitter = JointShapeFitter(space, clouds, joint)
    accepted = dict(outlines)
    rejected: frozenset[int] = frozenset()

    def select_model(fdi: int) -> ToothShapeModel:
        outline_count = count_outline_roots(fdi, accepted[fdi]) if fdi in accepted else None
        return space.get_model(fdi, root_counts.get(fdi) or outline_count or get_default_root_count(fdi))

    progress(0, "Placing the teeth")
    estimates = _initialise_estimates(fitter, crown_set, {fdi: select_model(fdi) for fdi in clouds})
    estimates = {fdi: each for fdi, each in estimates.items() if not joint or _has_reliable_axis(each, clouds[fdi])}
    if not estimates:
        raise InputError(Message("no_reliable_axis", teeth=list(clouds)))
    accepted = {fdi: outlines[fdi] for fdi in estimates if fdi in outlines}
    estimates, crown_covariances = fitter.fit_teeth(estimates, None, progress.select_range(0.2, 0.5 if accepted else 1))
    ranges = iter([(0.5, 0.9), (0.9, 1.0)])
    while accepted:
        outline_fit = OutlineFit(accepted, estimates, crown_set.jaw_frames)
        fitted, covariances = fitter.fit_teeth(estimates, outline_fit, progress.select_range(*next(ranges, (1, 1))))
        outline_fit.match_silhouettes(fitted)
        outliers = outline_fit.find_outliers(estimates, fitted) if joint else set()
        if not outliers:
            deviations = _compute_deviations(fitted, covariances)
            return DentitionEstimate(crown_set, fitted, deviations, estimates, outline_fit, rejected)
        accepted = {fdi: polygon for fdi, polygon in accepted.items() if fdi not in outliers}
        rejected |= outliers
        if len(rejected) > _MAX_REJECTED_FRACTION * (len(accepted) + len(rejected)):
            raise InputError(Message("outlines_do_not_fit", teeth=rejected))
        if changed := {fdi: select_model(fdi) for fdi in outliers if select_model(fdi) is not estimates[fdi].model}:
            estimates |= _initialise_estimates(fitter, crown_set, changed)
    return DentitionEstimate(crown_set, estimates, _compute_deviations(estimates, crown_covariances), estimates)


def _has_reliable_axis(estimate: ShapeEstimate, crown: PointCloud) -> bool:
    """Return whether a tooth fitted to `crown` alone has a plausible axis and, if the crown is small, fits it well."""
    if np.average(crown.normals @ estimate.axis, weights=crown.areas) > 0.05:  # the root would not leave by the opening
        return False
    model = estimate.model
    mean_axis = estimate.mean_rotation @ normalize_vectors(model.axis_weights @ model.mean)
    tilt = np.degrees(np.arccos(np.clip(estimate.axis @ mean_axis, -1, 1)))
    if crown.areas.sum() > _SMALL_CROWN_FRACTION * model.areas[model.depth < CROWN_MM].sum():
        return bool(tilt < _MAX_TILT_DEGREES)
    residual = np.average(np.abs(estimate.measure_heights(crown.points)[1]), weights=crown.areas)
    return bool(tilt < _SMALL_CROWN_MAX_TILT_DEGREES and residual < _SMALL_CROWN_MAX_RESIDUAL_MM)


def _compute_deviations(estimates: Estimates, covariances: Mapping[int, Array]) -> dict[int, Array]:
    return {fdi: estimate.compute_deviations(covariances[fdi]) for fdi, estimate in estimates.items()}


def _initialise_estimates(
    fitter: JointShapeFitter, crowns: CrownSet, models: Mapping[int, ToothShapeModel]
) -> dict[int, ShapeEstimate]:
    """Fit each tooth starting from its crown's frame and, if that is over 20° from the mean rotation, from that too."""
    teeth, starts = [], []
    for fdi, model in models.items():
        frame, mirror = crowns.crowns[fdi].frame, [get_mesial_sign(fdi), 1, 1]
        mean_rotation = crowns.jaw_frames[get_jaw(fdi)][:3, :3] * mirror @ model.mean_rotation
        rotations = [frame[:3, :3] * mirror]
        if np.vdot(mean_rotation, rotations[0]) < 1 + 2 * np.cos(np.radians(20)):
            rotations.append(mean_rotation)
        for rotation in rotations:
            height = (fitter.clouds[fdi].points @ rotation[:, 2]).max() - model.mean[:, 2].max()
            pose = make_pose(rotation, frame[:3, 3] + rotation[:, 2] * (height - frame[:3, 3] @ rotation[:, 2]))
            teeth.append(fdi)
            starts.append(ShapeEstimate(model, pose, np.zeros(model.modes.shape[2]), mean_rotation))
    return fitter.fit_separately(teeth, starts)
