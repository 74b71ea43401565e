"""Segmentation results as files, in LPS. docs/command-line.md lists them."""

import json
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from orthoteeth.anatomy.dentition import QualityFlag
from orthoteeth.anatomy.numbering import get_jaw
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.writing import write_labelled_mesh, write_stl, write_teeth
from orthoteeth.reporting.overlay import to_grey_image
from orthoteeth.reporting.privacy import REDACT_INPUT_NAMES
from orthoteeth.segmentation.result import SegmentedInput, SegmentedPanoramic
from orthoteeth.table import Cell, Table

_PICTURE_SIZE = (1800, 900)


def write_segmented(directory: Path, segmented: SegmentedInput) -> None:
    if segmented.teeth:
        write_teeth(directory / "teeth", segmented.teeth)
    for scan in segmented.scans:
        filename = f"segmented-{scan.jaw}.vtp" if len(segmented.scans) > 1 else "segmented.vtp"
        write_labelled_mesh(directory / filename, scan.mesh, scan.labels)
        if not scan.labels.all():
            (directory / "gum").mkdir(exist_ok=True)
            write_stl(directory / "gum" / f"{scan.jaw}.stl", scan.gum)


def write_detected_outlines(directory: Path, result: SegmentedPanoramic, image: Path, destination: Path) -> None:
    """Write outlines.json so that labelme finds `image` once the file is in the directory `destination`."""
    image, destination = image.resolve(), destination.resolve()
    image_path = Path(os.path.relpath(image, destination)) if image.anchor == destination.anchor else image
    write_outlines(directory / "outlines.json", result, "" if REDACT_INPUT_NAMES.get() else image_path.as_posix())


def build_tooth_table(segmented: SegmentedInput, panoramic: SegmentedPanoramic | None) -> Table:
    scanned_jaws = {scan.jaw for scan in segmented.scans}
    rows: list[tuple[Cell, ...]] = []
    for fdi, mesh in sorted(segmented.teeth.items()):
        source = "scan" if get_jaw(fdi) in scanned_jaws else "labels"
        rows.append((fdi, source, round(float(mesh.areas.sum()), 1), *_get_status(segmented.quality_flags.get(fdi))))
    if panoramic:
        for fdi in sorted(panoramic.outlines):
            status, reason = _get_status(panoramic.quality_flags.get(fdi))
            status = "possibly unerupted" if fdi in panoramic.unerupted else status
            rows.append((fdi, "panoramic", None, status, reason))
    return Table(("fdi", "found_in", "area_mm2", "status", "doubt"), tuple(rows))


def _get_status(flag: QualityFlag | None) -> tuple[str, str]:
    return ("unconfirmed" if flag.misfit else "doubtful", flag.reason) if flag else ("found", "")


def draw_outlines(image: Array, result: SegmentedPanoramic) -> Image.Image:
    """Draw numbered outlines over `image`, in orange where a tooth has a quality flag, and prostheses in magenta."""
    picture = to_grey_image(image).resize(_PICTURE_SIZE).convert("RGB")
    draw = ImageDraw.Draw(picture)
    scale = np.divide(_PICTURE_SIZE, (result.width, result.height))
    shapes = [
        (str(f), points, "orange" if f in result.quality_flags else "cyan") for f, points in result.outlines.items()
    ]
    shapes += [(label, points, "magenta") for label, points in result.prostheses]
    for label, outline, colour in shapes:
        points = (outline + 0.5) * scale
        draw.polygon(points.ravel().tolist(), outline=colour, width=2)
        draw.text(points.mean(0).tolist(), label, colour, anchor="mm", font_size=22, stroke_width=2, stroke_fill=0)
    return picture


def write_outlines(path: Path, result: SegmentedPanoramic, image_path: str = "") -> None:
    """Write a labelme file. labelme opens it if `image_path` leads from the file's directory to the image."""
    shapes = [
        {
            "label": str(fdi),
            "shape_type": "polygon",
            "flags": {"doubtful": fdi in result.quality_flags, "possibly unerupted": fdi in result.unerupted},
            "description": result.quality_flags[fdi].reason if fdi in result.quality_flags else "",
            "group_id": None,
            "points": points.round(1).tolist(),
        }
        for fdi, points in sorted(result.outlines.items())
    ]
    shapes += [
        {"label": label, "shape_type": "polygon", "flags": {}, "group_id": None, "points": points.round(1).tolist()}
        for label, points in result.prostheses
    ]
    image = {"imagePath": image_path, "imageData": None, "imageWidth": result.width, "imageHeight": result.height}
    path.write_text(json.dumps({"version": "5.0.1", "flags": {}, **image, "shapes": shapes}) + "\n", encoding="utf-8")
