"""ToothInpaintor inference: from shape estimates to latent codes, and from codes to closed surfaces."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, invert_pose, transform_points
from orthoteeth.inpainting.estimation import DentitionEstimate
from orthoteeth.inpainting.latent_codes import GUIDED, UNGUIDED, CodeTargets, optimise_codes
from orthoteeth.inpainting.level_sets import extract_level_set, project_mesh
from orthoteeth.inpainting.network import InpaintorConfig, ToothInpaintor, compute_descriptor
from orthoteeth.inpainting.shape_estimate import Estimates, ShapeEstimate
from orthoteeth.networks.tensors import to_array, to_tensor
from orthoteeth.progress import SILENT, Progress
from orthoteeth.threads import map_in_threads

_CROWN_POINT_COUNT, _ROOT_POINT_COUNT = 100, 240
_ROOT_WEIGHT, _OUTLINE_WEIGHT = 3.0, 0.3  # relative to the crown's
_MAX_FACE_AREA = 0.85  # mean, in squared voxels
_BATCH_BYTES = 256 << 20  # of activations and their gradients, on any device


def _get_batch_size(config: InpaintorConfig) -> int:
    """Return the number of points whose float32 activations and gradients fit in `_BATCH_BYTES`."""
    return _BATCH_BYTES // (3 * 4 * config.width * (config.backbone + config.branch_3d))


def find_codes(
    network: ToothInpaintor, fit: DentitionEstimate, guided: bool = True, adversarial: bool = True
) -> dict[int, Tensor]:
    """Return the latent codes that fit the crowns and outlines of the teeth in `fit`, by FDI number.

    If `guided`, each code is initialised from the tooth's shape estimate and fitted to its root too. Otherwise the
    estimate supplies only the pose, as in the paper.
    """
    device, schedule = network.form_codes.device, GUIDED if guided else UNGUIDED
    rows = map_in_threads(lambda fdi: _build_targets(fit, fdi, guided), fit.estimates).values()
    descriptors, *columns = (pad_sequence(list(column), batch_first=True) for column in zip(*rows, strict=True))
    columns.insert(0, to_tensor(np.array([estimate.model.index for estimate in fit.estimates.values()])))
    starts = network.encoder(descriptors.to(device))
    codes: list[Tensor] = []
    tooth_count = max(1, _get_batch_size(network.config) // columns[1].shape[1])
    for start, *batch in zip(*(tensor.to(device).split(tooth_count) for tensor in (starts, *columns)), strict=True):
        codes.extend(optimise_codes(network, start, CodeTargets(*batch), adversarial=adversarial, schedule=schedule))
    return dict(zip(fit.estimates, codes, strict=True))


def _build_targets(fit: DentitionEstimate, fdi: int, guided: bool) -> list[Tensor]:
    """Return the encoder's input, and a tooth's rows of `CodeTargets.surface` and, if any, `outline` and `views`."""
    estimate, cloud = fit.estimates[fdi], fit.crown_set.crowns[fdi].cloud
    points = cloud.points[_sample_indices(cloud.areas, _CROWN_POINT_COUNT + (0 if guided else _ROOT_POINT_COUNT))]
    points = transform_points(invert_pose(estimate.pose), points)
    crown = np.c_[points, np.full(len(points), 1 / len(points))]
    arrays = [
        compute_descriptor(estimate.model, estimate.shape) * guided,
        np.vstack([crown, _sample_root_points(estimate)]) if guided else crown,
    ]
    if fit.outlines:
        outline, view = fit.outlines.project_outline(fdi, estimate)
        arrays += [outline * [1, 1, _OUTLINE_WEIGHT if guided else 1], view]
    return [to_tensor(array) for array in arrays]


def _sample_indices(weights: Array, count: int) -> Array:
    """Return `count` indices by systematic sampling, in proportion to `weights`."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])


def _sample_root_points(estimate: ShapeEstimate) -> Array:
    """Return rows (x, y, z, weight) of vertices below the occlusal surface, densest near the apex."""
    fraction = estimate.model.depth / estimate.model.depth.max()
    indices = _sample_indices((fraction > 0.2) * (1 + 3 * fraction**6), _ROOT_POINT_COUNT)
    return np.c_[estimate.shape.points[indices], np.full(len(indices), _ROOT_WEIGHT / len(indices))]


def decode_surfaces(
    network: ToothInpaintor,
    codes: Mapping[int, Tensor],
    estimates: Estimates,
    progress: Progress = SILENT,
    margin_mm: float = 0.6,
) -> dict[int, Mesh]:
    """Mesh each code's zero level set in patient coordinates, within `margin_mm` of its estimate's bounding box."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)  # Each thread of the pool would otherwise start its own intra-op threads.
    try:
        return map_in_threads(
            lambda fdi: _decode_surface(network, codes[fdi], estimates[fdi], margin_mm), codes, progress, "Meshing"
        )
    finally:
        torch.set_num_threads(thread_count)


def _decode_surface(network: ToothInpaintor, code: Tensor, estimate: ShapeEstimate, margin_mm: float) -> Mesh:
    voxel, classes = network.config.voxel_mm, code.new_tensor([estimate.model.index], dtype=torch.int64)

    def evaluate_field(points: Array) -> Array:
        batches = to_tensor(points[None], code.device).split(_get_batch_size(network.config), 1)
        with torch.inference_mode():
            return to_array(torch.cat([network.predict_distances(code[None], classes, each)[0] for each in batches]))

    # A single root has no furcation to resolve, so the estimate's own triangles serve if they are small enough.
    shape = estimate.shape
    is_simple = estimate.model.root_count == 1 and shape.areas.mean() < _MAX_FACE_AREA * voxel**2
    mesh = project_mesh(evaluate_field, shape) if is_simple else None
    return (mesh or extract_level_set(evaluate_field, shape.points, voxel, margin_mm)).moved(estimate.pose)
