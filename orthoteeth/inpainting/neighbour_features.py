"""The root predictor's features that relate each tooth's fitted pose to those of the other teeth in its jaw."""

import numpy as np

from orthoteeth.anatomy.numbering import PERMANENT, get_jaw, get_tooth_position
from orthoteeth.geometry.rigid import Array, invert_pose, transform_points
from orthoteeth.inpainting.estimation import DentitionEstimate
from orthoteeth.inpainting.predictor import RELATIONS
from orthoteeth.inpainting.shape_space import ToothShapeModel

_APEX_FRACTION = 0.88  # of the tooth's length


def compute_neighbour_features(fit: DentitionEstimate) -> Array:
    """Return (teeth, 31) features of about unit scale, in each tooth's mean frame. An absent tooth gives zeros.

    The landmarks are the centroids of the crown, the root and the apex. A tilt is the offset of the last two from where
    the mean shape in the mean rotation would have them.
    """
    teeth, estimates = list(fit.estimates), fit.estimates.values()
    weights = [_compute_landmark_weights(estimate.model) for estimate in estimates]
    landmarks = np.array([rows @ estimate.points for rows, estimate in zip(weights, estimates, strict=True)])
    means = np.array([rows @ estimate.model.mean for rows, estimate in zip(weights, estimates, strict=True)])
    rotations = np.array([estimate.mean_rotation for estimate in estimates])
    tilts = (landmarks[:, 1:] - landmarks[:, :1]) @ rotations - (means[:, 1:] - means[:, :1])
    indices = [PERMANENT.index(fdi) for fdi in teeth]
    relations = RELATIONS[:3, indices][:, :, indices]  # mesial, distal and contralateral
    is_present, others = relations.sum(2, keepdims=True), relations.argmax(2)
    mesial, distal, contralateral = np.concatenate([is_present, (tilts[others, 1] - tilts[:, 1]) * is_present], 2)
    midpoint_offsets = (landmarks[others[:2]].mean(0) - landmarks) @ rotations * is_present[:2].prod(0)[..., None]
    frames = np.array([fit.crown_set.jaw_frames[get_jaw(fdi)] for fdi in teeth])
    mirrored = transform_points(frames, transform_points(invert_pose(frames), landmarks)[others[2]] * [-1, 1, 1])
    mirror_offsets = (mirrored - landmarks) @ rotations * is_present[2, ..., None]
    jaws = np.array([get_jaw(fdi) for fdi in teeth])
    in_jaw = (jaws == jaws[:, None]) & (np.array([get_tooth_position(fdi) for fdi in teeth]) < 8)
    columns = [
        tilts[:, 0, :2] / 1.5,
        tilts[:, 1] / 1.5,
        mesial[:, :3] / 2,
        distal[:, :3] / 2,
        contralateral / 1.5,
        midpoint_offsets[..., :2].reshape(-1, 6) / 1.5,
        mirror_offsets[..., :2].reshape(-1, 6).clip(-4, 4) / 2,
        in_jaw @ tilts[:, 1] / np.maximum(in_jaw.sum(1, keepdims=True), 1),
        np.full((len(teeth), 1), np.mean([estimate.code[0] for estimate in estimates])),
    ]
    return np.hstack(columns).clip(-4, 4)


def _compute_landmark_weights(model: ToothShapeModel) -> Array:
    """Return (3, vertices) weights that give the centroids of the crown, the root and the apex."""
    apex = model.areas * (model.depth > _APEX_FRACTION * model.depth.max())
    return np.array([model.root_weights - model.axis_weights, model.root_weights, apex / apex.sum()])
