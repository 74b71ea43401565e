"""Obtains outlines from a panoramic's image, labelme file or segmentation."""

import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from orthoteeth.anatomy.numbering import PERMANENT
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.images import is_image
from orthoteeth.io.names import parse_tooth_number
from orthoteeth.io.parts import LPS_TO_RAS
from orthoteeth.provenance import build_provenance
from orthoteeth.scene import sources
from orthoteeth.scene.case import ARTIFICIAL_KINDS, SceneCase
from orthoteeth.scene.jobs import Steps, run_in_worker
from orthoteeth.scene.node_data import get_image_pixels, take_outline_snapshot
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.outline_segmentation import SceneOutlines
from orthoteeth.scene.tasks import panoramics as tasks
from orthoteeth.workflows.outlines import Outlines, describe_outlines, describe_unused_outlines
from orthoteeth.workflows.runtime import Runtime

type PanoramicSource = Path | Node | None  # an image or its outlines, as a file or a node


def is_image_source(panoramic: PanoramicSource) -> bool:
    if isinstance(panoramic, Path):
        return is_image(panoramic)
    return bool(panoramic and panoramic.IsA("vtkMRMLVolumeNode"))


def select_panoramic(case: SceneCase, node: Node | None, from_file: bool = False) -> None:
    case.set_value("outlines_from_file", from_file)
    case.set_references("Outlines", [node])


def get_selected_panoramic(case: SceneCase) -> PanoramicSource:
    if not case.get_value("outlines_from_file"):
        return case.get_reference("Outlines")
    if path := case.get_value("outlines_path"):
        return Path(path)
    raise InputError("No panoramic file is chosen in Tooth Inpainting. Choose one there, or use the crowns alone.")


def resolve_outlines(
    case: SceneCase, runtime: Runtime, panoramic: PanoramicSource, scanned_teeth: Collection[int]
) -> Steps[Outlines]:
    """Return the outlines that guide roots. An image is outlined only once, which keeps the user's corrections."""
    if not panoramic:
        return Outlines()
    if not is_image_source(panoramic):
        source = panoramic.absolute() if isinstance(panoramic, Path) else take_outline_snapshot(panoramic)
        return (yield from run_in_worker(tasks.load_outlines, runtime, source))
    image = yield from _load_volume(case, runtime, panoramic)
    segmentation = case.outlines
    if not (segmentation and segmentation.matches_fingerprint(_compute_fingerprint(get_image_pixels(image)))):
        segmentation = yield from outline_teeth(case, runtime, image, scanned_teeth)
    flags, snapshot = segmentation.quality_flags, take_outline_snapshot(segmentation.segmentation)
    masks = tuple(mask for mask in snapshot.masks if parse_tooth_number(mask.name) in set(scanned_teeth) - flags.keys())
    notes = (*segmentation.notes, *describe_unused_outlines(flags))
    outlines = yield from run_in_worker(tasks.load_outlines, runtime, replace(snapshot, masks=masks))
    artificial = {fdi: ARTIFICIAL_KINDS[mark] for fdi, mark in case.marks.items() if mark in ARTIFICIAL_KINDS}
    return replace(outlines, notes=notes, artificial_teeth={f: artificial[f] for f in artificial if f in scanned_teeth})


def outline_teeth(
    case: SceneCase, runtime: Runtime, panoramic: Path | Node, scanned_teeth: Collection[int]
) -> Steps[SceneOutlines]:
    """Detect the outlines in an image, and replace the case's earlier ones."""
    image = yield from _load_volume(case, runtime, panoramic)
    yield None
    pixels = get_image_pixels(image)
    response = yield from run_in_worker(tasks.outline_teeth, runtime, pixels, sorted(scanned_teeth))
    provenance = build_provenance(["panoramics"], runtime.models, {"device": runtime.device})
    case.remove_results("FoundOutlines")
    with SceneOutlines.build_atomically("outlines", describe_outlines(response.found), provenance) as outlines:
        outlines.set_value("origin", _compute_fingerprint(pixels))
        outlines.set_references("Image", [image])
        yield from outlines.create_nodes(response, image)
    case.set_references("FoundOutlines", [outlines.node])
    case.set_value("marks", {**response.found.artificial_teeth, **case.marks})  # The user can clear these in the chart.
    outlines.show_teeth(PERMANENT, case.scheme)
    slicer.util.setSliceViewerLayers(background=image, fit=True)
    return outlines


def _load_volume(case: SceneCase, runtime: Runtime, panoramic: Path | Node) -> Steps[Node]:
    """Select the image as the case's panoramic. A file is loaded unless a volume in the scene has its pixels."""
    image = panoramic
    if isinstance(panoramic, Path):
        pixels = yield from run_in_worker(tasks.load_image, runtime.create_subtask(0, 0), panoramic.absolute())
        yield None  # Comparing large images takes a while.
        volumes = filter(is_image_source, sources.list_panoramics())
        image = next((node for node in volumes if np.array_equal(get_image_pixels(node), pixels)), None)
        image = image or slicer.util.addVolumeFromArray(pixels[None], LPS_TO_RAS, panoramic.stem)
    select_panoramic(case, image)
    return image


def _compute_fingerprint(pixels: Array) -> list[float]:
    return [zlib.crc32(np.ascontiguousarray(pixels).data)]
