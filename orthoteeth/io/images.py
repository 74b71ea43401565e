"""Radiographs in PNG, JPEG, TIFF, BMP and DICOM files."""

import math
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from orthoteeth.geometry.rigid import Array
from orthoteeth.io.file_errors import convert_os_errors, convert_parse_errors, make_file_error
from orthoteeth.io.itk_files import open_image_reader

MAX_PIXELS = 80_000_000
_DICOM_SUFFIXES = (".dcm", ".dicom")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", *_DICOM_SUFFIXES)
_EXPORT_LABELS = "in Slicer, and save the segmentation as a NRRD or NIfTI label map."
_CONVERSIONS = {
    "volume": f"holds CBCT or CT slices, not labels. Import them and segment the teeth {_EXPORT_LABELS}",
    "SEG": f"is a DICOM segmentation. Import it with the QuantitativeReporting extension {_EXPORT_LABELS}",
    "RTSTRUCT": f"is a DICOM structure set. Import it with the SlicerRT extension {_EXPORT_LABELS}",
    "M3D": "is a mesh encapsulated in DICOM. Export it as STL or PLY from the program that made it.",
}


def is_image(path: Path) -> bool:
    """Return whether `path` may be a 2D image, by its suffix or, as DICOM files often have none, by its content."""
    return not describe_3d_dicom(path) and (path.suffix.lower() in IMAGE_SUFFIXES or _is_dicom(path))


def describe_3d_dicom(path: Path) -> str:
    """Return what a DICOM or .dcm file with 3D content is and how to convert it, or "" for any other file."""
    if not _is_dicom(path):
        return ""
    with path.open("rb") as file:
        if b"<HPS" in file.read(1024):
            return "is a mesh in 3Shape's own format. Export the scan as STL or PLY from the 3Shape software."
    with suppress(Exception):  # pydicom has no common error type; `read_image` reports a damaged file
        header = _read_dicom_dataset(path, stop_before_pixels=True)
        modality = header.get("Modality")
        # A panoramic that was reconstructed from a CBCT also has the modality CT, but is a single wide frame.
        is_slice = modality in ("CT", "MR") and header.Columns < 1.4 * header.Rows
        if modality in _CONVERSIONS or is_slice or int(header.get("NumberOfFrames") or 1) > 1:
            return _CONVERSIONS.get(modality, _CONVERSIONS["volume"])
    return ""


def read_image(path: Path) -> Array:
    """Return the grey values (rows, columns) in the file's own range, oriented as a viewer shows them."""
    with convert_os_errors(path):
        path.open("rb").close()
    if description := describe_3d_dicom(path):
        raise make_file_error(path, description)
    problem = "is truncated, damaged or not an image. Export the panoramic again as PNG, JPEG, TIFF or DICOM."
    with convert_parse_errors(path, problem, EOFError, OSError, SyntaxError):
        try:
            image = _read_dicom(path) if _is_dicom(path) else _read_bitmap(path)
        except Image.DecompressionBombError:
            _check_size(path, math.inf, 1)
    if not np.isfinite(image).all():
        raise make_file_error(path, "has pixels that are not finite numbers. Export it again.")
    return image


def _is_dicom(path: Path) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113 (Path.is_file raises on some names)
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in _DICOM_SUFFIXES or file.read(132)[128:] == b"DICM"


def _read_bitmap(path: Path) -> Array:
    with Image.open(path, formats=("PNG", "JPEG", "TIFF", "BMP")) as image:
        _check_size(path, math.prod(image.size), getattr(image, "n_frames", 1) - 1)  # one frame may be a thumbnail
        return np.asarray(ImageOps.exif_transpose(image).convert("F"))


def _read_dicom(path: Path) -> Array:
    """Decode with SimpleITK, which supports lossless JPEG and inverts MONOCHROME1."""
    import SimpleITK as sitk

    with open_image_reader(path) as reader:
        reader.SetImageIO("GDCMImageIO")
        reader.ReadImageInformation()
        width, height, *frame_counts = reader.GetSize()
        _check_size(path, width * height, math.prod(frame_counts))
        # Some versions of SimpleITK silently fill the missing part of a truncated file with zeros.
        dataset = _read_dicom_dataset(path)
        bit_count = width * height * reader.GetNumberOfComponents() * dataset.BitsAllocated
        if not dataset["PixelData"].is_undefined_length and 8 * len(dataset.PixelData) < bit_count:
            raise EOFError
        return sitk.GetArrayFromImage(reader.Execute()).reshape(height, width, -1).mean(2, np.float32)


def _read_dicom_dataset(path: Path, *, stop_before_pixels: bool = False) -> Any:
    import pydicom

    with warnings.catch_warnings(action="ignore"):
        return pydicom.dcmread(path, force=True, stop_before_pixels=stop_before_pixels)


def _check_size(path: Path, pixel_count: float, frame_count: int) -> None:
    if frame_count > 1:
        raise make_file_error(path, "holds several frames or slices. Give a panoramic, which is a single image.")
    if pixel_count > MAX_PIXELS:
        raise make_file_error(path, f"has more than {MAX_PIXELS:,} pixels, which is the limit. Scale it down.")
