"""Converts between outlines on a panoramic and the masks of a segmentation."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from orthoteeth.geometry.rigid import Array, make_pose
from orthoteeth.io.images import read_image
from orthoteeth.io.outlines import read_outlines
from orthoteeth.scene.snapshots import OutlineSnapshot, SegmentMask
from orthoteeth.segmentation.result import SegmentedPanoramic
from orthoteeth.workflows.outlines import Outlines, find_outlines
from orthoteeth.workflows.runtime import Runtime

_SUPERSAMPLING = 4  # Pillow fills whole pixels along a polygon's edge.


@dataclass(frozen=True)
class OutlineMasks:
    found: SegmentedPanoramic
    masks: Mapping[int, SegmentMask]


def load_image(runtime: Runtime, path: Path) -> Array:
    runtime.progress(0, "Reading the panoramic")
    return read_image(path)


def load_outlines(_runtime: Runtime, source: Path | OutlineSnapshot) -> Outlines:
    """Read a labelme file, or trace the masks of a segmentation."""
    return Outlines(read_outlines(source) if isinstance(source, Path) else source.trace_outlines())


def outline_teeth(runtime: Runtime, image: Array, scanned_teeth: Collection[int]) -> OutlineMasks:
    runtime.progress(0, "Outlining the teeth on the panoramic")
    detection = find_outlines(image.astype(np.float32), scanned_teeth, runtime).detection
    assert detection
    masks = {fdi: _rasterize_polygon(str(fdi), polygon) for fdi, polygon in detection.outlines.items()}
    return OutlineMasks(detection, masks)


def _rasterize_polygon(name: str, polygon: Array) -> SegmentMask:
    corner = np.floor(polygon.min(0) + 0.5).clip(0)
    size = np.ceil(polygon.max(0) + 0.5 - corner).astype(int)
    canvas = Image.new("L", tuple(_SUPERSAMPLING * size))
    ImageDraw.Draw(canvas).polygon((_SUPERSAMPLING * (polygon + 0.5 - corner)).ravel().tolist(), fill=255)
    return SegmentMask(name, np.asarray(canvas.reduce(_SUPERSAMPLING)) > 127, make_pose(np.eye(3), [*corner, 0]))
