"""From a panoramic X-ray to a numbered outline of each tooth."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from orthoteeth.anatomy.dentition import QualityFlag
from orthoteeth.anatomy.numbering import get_jaw
from orthoteeth.blas import limit_blas_threads
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message
from orthoteeth.networks.tensors import build_network, run_on_device
from orthoteeth.networks.weights import Weights, choose_weights
from orthoteeth.progress import SILENT, IsCancelled, OnProgress, Progress
from orthoteeth.segmentation.panoramics.artificial_crowns import omits_artificial_crown
from orthoteeth.segmentation.panoramics.network import PanoramicConfig, PanoramicNetwork
from orthoteeth.segmentation.panoramics.numbering import NumberedTeeth, number_detections
from orthoteeth.segmentation.panoramics.scan_agreement import check_not_mirrored, explain_undetected_teeth
from orthoteeth.segmentation.panoramics.search import SearchResult, search_image
from orthoteeth.segmentation.result import SegmentedPanoramic

MIN_WIDTH, MIN_HEIGHT = 256, 128  # pixels
_ABUTMENT_COVERAGE = 0.02  # of an outline by a prosthesis; low, because an abutment's outline often omits the crown


@limit_blas_threads()
def segment_panoramic(
    image: Array,
    scanned: Collection[int] = (),
    *,
    models: Iterable[Path] = (),
    device: str = "auto",
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> SegmentedPanoramic:
    """Outline and number the teeth on a panoramic X-ray.

    Args:
        image: Grey values (rows, columns) in any range, with the patient's right on the image's left.
        scanned: FDI numbers of the natural teeth in a scan of one jaw or both. They resolve ambiguous numbers.
        models: Paths of model files that replace the bundled ones.
        device: `auto`, `cpu` or `cuda`.
        on_progress: Called with the completed fraction and a description of the current step.
        is_cancelled: Polled between steps.

    Returns:
        Polygons (n, 2) in the image's pixels by FDI number, with implants and bridges, quality flags and notes.

    Raises:
        InputError: If `image` is too small, upside down or without teeth, or if it contradicts `scanned`.
        Cancelled: If `is_cancelled` returns True.
    """
    progress, weights = Progress(on_progress, is_cancelled), choose_weights("panoramics", models)
    result, notes = run_on_device(device, lambda on: outline_teeth(load_network(weights, on), image, scanned, progress))
    progress(1, "Done")
    return replace(result, notes=result.notes + notes)


def load_network(weights: Weights, device: torch.device) -> PanoramicNetwork:
    """Build the network of a model file on `device`, in evaluation mode."""
    network = build_network(weights, PanoramicNetwork, PanoramicConfig)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def outline_teeth(
    network: PanoramicNetwork, image: Array, scanned: Collection[int] = (), progress: Progress = SILENT
) -> SegmentedPanoramic:
    """Do the work of `segment_panoramic` with a network that is already loaded."""
    if image.ndim != 2 or not np.isfinite(image).all():
        raise InputError("A panoramic must be one image of finite grey values. Choose the 2D X-ray, not a volume.")
    height, width = image.shape
    if width < MIN_WIDTH or height < MIN_HEIGHT:
        raise InputError(
            f"The image has {width} x {height} pixels, too few to show teeth: the minimum is {MIN_WIDTH} x "
            f"{MIN_HEIGHT}. Export the panoramic at its full size."
        )
    return build_result(search_image(network, image, progress), width, height, scanned)


def build_result(search: SearchResult, width: int, height: int, scanned: Collection[int]) -> SegmentedPanoramic:
    """Number and flag the detections in an image of `width` x `height` pixels, and compare them with `scanned`."""
    unaided, teeth = number_detections(search.teeth), number_detections(search.teeth, scanned)
    check_not_mirrored(unaided, scanned)
    artificial_teeth, notes = explain_undetected_teeth(search, teeth or unaided, scanned)
    unerupted = tuple(fdi for fdi in teeth if get_jaw(fdi) in map(get_jaw, scanned) and fdi not in scanned)
    if unerupted:
        notes.insert(0, Message("panoramic_only_teeth", teeth=unerupted))
    if search.is_negative:
        notes.append(Message("panoramic_negative"))
    size = np.array([width, height])
    reasons = {fdi: _get_flag_reason(fdi, teeth, unaided, search, size / search.reduction) for fdi in teeth}
    flags = {fdi: QualityFlag(reason) for fdi, reason in reasons.items() if reason}

    def to_pixels(outline: Array) -> Array:
        return (outline * search.reduction).clip(0, size) - 0.5

    outlines = {fdi: to_pixels(tooth.detection.outline) for fdi, tooth in teeth.items()}
    prostheses = tuple((prosthesis.kind, to_pixels(prosthesis.region.outline)) for prosthesis in search.prostheses)
    return SegmentedPanoramic(outlines, width, height, flags, unerupted, tuple(notes), prostheses, artificial_teeth)


def _get_flag_reason(
    fdi: int, teeth: NumberedTeeth, unaided: NumberedTeeth, search: SearchResult, size: Array
) -> Message | None:
    """Return why a tooth needs review, if it does. `unaided` is the numbering without the scan."""
    detection, margin = teeth[fdi]
    if (detection.outline < 0.004 * size).any() or (detection.outline > size - 0.004 * size).any():
        return Message("outline_truncated")
    if any(other.compute_coverage(detection) > _ABUTMENT_COVERAGE for other in search.prostheses):
        return Message("outline_on_prosthesis")
    others = (tooth.detection for tooth in teeth.values() if tooth.detection is not detection)
    if omits_artificial_crown(search.image, fdi, detection, others):
        return Message("outline_omits_crown")
    for unaided_fdi, tooth in unaided.items():
        if tooth.detection is detection and unaided_fdi != fdi:
            return Message("outline_renumbered", fdi=unaided_fdi)
    if detection.confidence < 0.5:
        return Message("outline_faint")
    if margin < 2:
        return Message("outline_number_ambiguous")
    return Message("outline_unclear") if detection.expected_dice < 0.86 else None
