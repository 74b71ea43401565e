"""Locates the teeth and estimates their size in an image of any framing, then detects them at the standard scale."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from orthoteeth.anatomy.numbering import PERMANENT
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.progress import Progress
from orthoteeth.segmentation.panoramics import preprocessing
from orthoteeth.segmentation.panoramics.detection import InferenceView, ToothDetection, detect_teeth
from orthoteeth.segmentation.panoramics.network import PanoramicNetwork
from orthoteeth.segmentation.panoramics.numbering import number_detections
from orthoteeth.segmentation.panoramics.prostheses import Prosthesis, detect_prostheses

# Sizes are (x, y) in network pixels.
_IMAGE_SIZE, _MAX_BOX_SIZE, _BOX_MARGIN = np.array([(560, 256), (900, 500), (44, 28)])
_MIN_EVIDENCE, _SUFFICIENT_EVIDENCE = 1.2, 14.0
# Zoom, and whether to invert: a whole panoramic, its negative, a crop to the teeth, a wide field, and one side only.
_HYPOTHESES = (((1, 1), False), ((1, 1), True), ((0.78, 0.68), False), ((1.35, 1.6), False), ((0.5, 0.9), False))
_VIEW_ZOOMS = ((1.0, 1.0), (1.0, 1.12), (1.1, 1.0), (0.92, 0.92))  # every second is mirrored; two get detail


class SearchResult(NamedTuple):
    """What an image shows, in the coordinates of a copy that is smaller by the factor `reduction`."""

    image: Array  # that copy, as a positive with intensities from 0 to 1
    teeth: list[ToothDetection]
    prostheses: list[Prosthesis]
    content_box: Array
    pixel_size: Array  # (x, y) of a network pixel
    reduction: int
    is_negative: bool
    detects_prostheses: bool  # whether the model can


class DetectionPass:
    """The detections in one view of an image.

    Attributes:
        evidence: About one for each clear tooth that fits in a row, minus one for each that does not.
    """

    def __init__(self, image: Array, teeth: list[ToothDetection]) -> None:
        self.image, self.teeth = image, teeth
        numbered = sum(_compute_reliability(tooth, fdi) for fdi, (tooth, _) in number_detections(teeth).items())
        self.evidence = 2 * numbered - sum(_compute_reliability(tooth, tooth.likeliest_fdi) for tooth in teeth)

    def compute_framing(self) -> tuple[Array, Array]:
        """Return the box around the teeth, and the scale that gives them their typical size."""
        teeth = [tooth for tooth in self.teeth if tooth.confidence > self.teeth[0].confidence / 3]
        scale = preprocessing.compute_network_scale((tooth.likeliest_fdi, tooth.outline) for tooth in teeth)
        points, margin = np.vstack([tooth.outline for tooth in teeth]), _BOX_MARGIN / scale
        box = np.clip([points.min(0) - margin, points.max(0) + margin], 0, self.image.shape[::-1])
        return box, np.minimum(scale, _MAX_BOX_SIZE / (box[1] - box[0]))


def _compute_reliability(tooth: ToothDetection, fdi: int) -> float:
    """Estimate the probability that a detection is a tooth with a clear edge and the number `fdi`."""
    sharpness = np.clip((tooth.expected_dice - 0.6) / 0.25, 0, 1)
    return float(min(tooth.confidence / 0.6, 1) * sharpness * np.exp(tooth.log_probabilities[PERMANENT.index(fdi)]))


def search_image(network: PanoramicNetwork, image: Array, progress: Progress) -> SearchResult:
    """Find the candidate teeth and the prostheses, or raise InputError if `image` is no upright panoramic."""
    reduction = max(1, min(image.shape[0] // 700, image.shape[1] // 1400))
    reduced = Image.fromarray(image.astype(np.float32, copy=False)).reduce(reduction)
    image = preprocessing.normalize_intensity(np.asarray(reduced))

    def run_pass(pixels: Array, box: Array, scale: Array) -> DetectionPass:
        progress(0, "Finding the teeth")
        return DetectionPass(pixels, detect_teeth([InferenceView(network, pixels, box, scale)]))

    content, best = preprocessing.find_content_box(image), DetectionPass(image, [])
    for zoom, is_negative in _HYPOTHESES:
        trial = run_pass(1 - image if is_negative else image, content, _IMAGE_SIZE * zoom / (content[1] - content[0]))
        if trial.evidence > max(_MIN_EVIDENCE, best.evidence) / 5:
            best = max(best, run_pass(trial.image, *trial.compute_framing()), key=lambda result: result.evidence)
        if best.evidence > _SUFFICIENT_EVIDENCE:
            break
    if best.evidence < _MIN_EVIDENCE:
        raise InputError(
            "No teeth were found in the image. Give a dental panoramic X-ray that is upright and shows teeth: "
            "photographs, cephalograms and bitewings cannot be used."
        )
    box, scale = best.compute_framing()
    flipped = run_pass(best.image[::-1], np.c_[box[:, 0], len(image) - box[::-1, 1]], scale)
    if flipped.evidence > 1.1 * best.evidence + 1:
        raise InputError(
            "The panoramic is upside down. Turn it so that the upper teeth are on top, and its R is on the left."
        )
    views = []
    for index, zoom in enumerate(_VIEW_ZOOMS):
        progress(0.3 + 0.6 * index / len(_VIEW_ZOOMS), "Outlining the teeth")
        views.append(InferenceView(network, best.image, box, scale * zoom, mirrored=index % 2 == 1, detailed=index < 2))
    prostheses = detect_prostheses(views)
    teeth = [tooth for tooth in detect_teeth(views) if not any(other.contains_detection(tooth) for other in prostheses)]
    is_negative, pixel_size, has_head = best.image is not image, views[0].pixel_size, network.config.prosthesis_head
    return SearchResult(best.image, teeth, prostheses, content, pixel_size, reduction, is_negative, has_head)
