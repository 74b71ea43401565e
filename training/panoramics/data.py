"""Annotated panoramics: labelme files in directories, the rows of a study's manifest, or the public set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from orthoteeth.cohort.manifest import read_manifest
from orthoteeth.errors import InputError
from orthoteeth.inpainting.outline_checks import check_outlines
from orthoteeth.io.images import IMAGE_SUFFIXES, read_image
from orthoteeth.io.json_files import read_json
from orthoteeth.io.outlines import number_outlines
from orthoteeth.io.output_directory import RECORD_FILENAME
from orthoteeth.segmentation.panoramics.network import PROSTHESES
from training.datasets import list_cases
from training.panoramics.samples import UNNUMBERED, AnnotatedImage, LabelledPolygon

PUBLIC_DATASET = "panoramics-akudental"


@dataclass(frozen=True)
class PanoramicCase:
    """One annotated image. Without `image`, it is the one that the labelme file names, or has the same name."""

    patient: str
    outlines: Path | None
    image: Path | None = None
    error: str = ""

    def read_annotated_image(self, numbering: str = "auto") -> AnnotatedImage:
        """Read the image and its polygons. Teeth that share a label are kept, without a number."""
        if self.error or not self.outlines:
            raise InputError(self.error or "It has no outlines. Name its labelme file in the column `outlines`.")
        document = read_json(self.outlines)
        polygons = _parse_polygons(document, self.outlines, numbering)
        image = read_image(self.image or _find_image(self.outlines, str(document.get("imagePath") or "")))
        height, width = image.shape
        drawn_size = document.get("imageWidth") or width, document.get("imageHeight") or height
        if drawn_size != (width, height) or any((points.mean(0) > (width, height)).any() for _, points in polygons):
            raise InputError(
                f"{self.outlines} was not drawn on an image of {width} x {height} pixels. Give the image as it was "
                "when it was outlined."
            )
        annotated = AnnotatedImage(image, polygons)
        check_outlines(annotated.outlines, annotated.outlines)
        return annotated


def list_public_panoramics(dataset: str = PUBLIC_DATASET, *, held_out: bool) -> dict[str, PanoramicCase]:
    paths = list_cases(dataset, held_out=held_out, pattern="*.json")
    return {path.stem: PanoramicCase(path.stem, path) for path in paths}


def list_user_panoramics(sources: Sequence[Path]) -> dict[str, PanoramicCase]:
    """List cases by name. In a directory, each subdirectory is one patient, and so is each top-level labelme file."""
    cases = {}
    for source in sources:
        if source.suffix.lower() == ".csv":
            for entry in read_manifest(source):
                if entry.panoramic or entry.fault:
                    case = PanoramicCase(entry.patient, entry.outlines, entry.panoramic, entry.fault)
                    cases[f"line {entry.line} of {source}"] = case
            continue
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            names = path.relative_to(source).parts or (path.name,)
            is_hidden = any(name.startswith(".") for name in names)
            if path.suffix.lower() == ".json" and path.name != RECORD_FILENAME and not is_hidden:
                cases[str(path)] = PanoramicCase(names[0] if len(names) > 1 else path.stem, path)
    return cases


def _parse_polygons(document: Any, path: Path, numbering: str) -> list[LabelledPolygon]:
    try:
        shapes = [
            (str(shape["label"]).strip().lower(), np.array(shape["points"], float).reshape(-1, 2))
            for shape in document["shapes"]
            if str(shape.get("shape_type")).lower() not in ("point", "points", "line")
        ]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a labelme file: it needs `shapes` with a `label` and `points`.") from error
    counts = Counter(label for label, _ in shapes)
    teeth = number_outlines([shape for shape in shapes if counts[shape[0]] == 1], str(path), numbering)
    polygons = [LabelledPolygon(fdi, points) for fdi, points in teeth.items()]
    for label, points in shapes:
        if len(points) > 2 and (label in PROSTHESES or (label.isdigit() and counts[label] > 1)):
            polygons.append(LabelledPolygon(label if label in PROSTHESES else UNNUMBERED, points))
    return polygons


def _find_image(labelme: Path, stored_path: str) -> Path:
    siblings = (labelme.with_suffix(cased) for suffix in IMAGE_SUFFIXES for cased in (suffix, suffix.upper()))
    for path in (labelme.parent / PureWindowsPath(stored_path).as_posix(), *siblings):
        if path.is_file():
            return path
    raise InputError(f"The image of {labelme} was not found. Put it beside that file, with the same name.")
