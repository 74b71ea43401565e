"""Tooth outlines on a panoramic, drawn by the user or detected in the image."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from orthoteeth.anatomy.dentition import Dentition, QualityFlags, ToothKind, list_quality_messages
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message
from orthoteeth.segmentation.result import SegmentedPanoramic
from orthoteeth.workflows.runtime import Runtime

type Panoramic = Mapping[int, Array] | Array | None  # numbered outlines, or an image in which to detect them


@dataclass(frozen=True)
class Outlines:
    """The outlines that guide roots.

    Attributes:
        polygons: (n, 2) pixel coordinates by FDI number. Flagged outlines are omitted.
        notes: Where the outlines came from, and which were omitted.
        detection: All outlines, if they were detected in an image.
        image: That image.
        artificial_teeth: The scanned teeth that the image shows to be implants or pontics.
    """

    polygons: Mapping[int, Array] = field(default_factory=dict)
    notes: tuple[Message, ...] = ()
    detection: SegmentedPanoramic | None = None
    image: Array | None = None
    artificial_teeth: Mapping[int, ToothKind] = field(default_factory=dict)

    def mark_artificial_teeth(self, dentition: Dentition) -> Dentition:
        for fdi, kind in self.artificial_teeth.items():
            dentition = dentition.mark_teeth([fdi], kind)
        return dentition


def list_natural_teeth(dentition: Dentition) -> list[int]:
    """Return the scanned teeth that a panoramic of the same patient must show."""
    return [fdi for fdi, tooth in dentition.teeth.items() if tooth.kind == "natural"]


def find_outlines(panoramic: Panoramic, scanned_teeth: Collection[int], runtime: Runtime) -> Outlines:
    """Detect the outlines in an image, or wrap outlines that are given."""
    if panoramic is None or isinstance(panoramic, Mapping):
        return Outlines(panoramic or {})
    from orthoteeth.segmentation.panoramics.pipeline import segment_panoramic

    detection = segment_panoramic(panoramic, scanned_teeth, **runtime.keywords)
    usable = (detection.outlines.keys() & scanned_teeth) - detection.quality_flags.keys()
    notes = (*describe_outlines(detection), *describe_unused_outlines(detection.quality_flags))
    polygons = {fdi: detection.outlines[fdi] for fdi in sorted(usable)}
    return Outlines(polygons, notes, detection, panoramic, detection.artificial_teeth)


def describe_outlines(detection: SegmentedPanoramic) -> list[Message]:
    return [Message("outlines_detected", teeth=detection.outlines.keys()), *detection.notes]


def describe_outline_flags(flags: QualityFlags) -> list[Message]:
    return [Message("outline_flagged", message=message) for message in list_quality_messages(flags)]


def describe_unused_outlines(flags: QualityFlags) -> list[Message]:
    return [*describe_outline_flags(flags), Message("flagged_outlines_unused")] if flags else []
