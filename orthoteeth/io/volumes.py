"""Label maps, as files and as arrays."""

import gzip
import math
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, make_pose
from orthoteeth.io.file_errors import check_file_size, convert_parse_errors, make_file_error
from orthoteeth.io.itk_files import open_image_reader
from orthoteeth.io.label_surfaces import encode_runs, extract_label_surface
from orthoteeth.io.parts import MAX_LABELS, Part
from orthoteeth.threads import map_in_threads

MAX_VOXELS = 1_500_000_000
_MAX_DECODED_BYTES = 4 << 30

type Segments = Mapping[int, tuple[str, str]]  # the segment name and ID of each label value


def read_volume(path: Path) -> list[Part]:
    """Read a NIfTI, NRRD or MetaImage label map, or Slicer's .seg.nrrd with any number of layers."""
    from SimpleITK import GetArrayViewFromImage

    problem = "is truncated, damaged or not a label map. Copy or export it again."
    with convert_parse_errors(path, problem, EOFError, OSError, zlib.error), open_image_reader(path) as reader:
        image = _read_checked_image(reader, path)
    ijk_to_lps = make_pose(np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin())
    voxels = GetArrayViewFromImage(image)
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    parts = []
    for layer, labels in enumerate(np.moveaxis(voxels.reshape(*voxels.shape[:3], -1), 3, 0)):
        parts += mesh_label_map(labels, ijk_to_lps, path.name, _parse_segments(header, layer))
    return parts


def mesh_label_map(labels: Array, ijk_to_lps: Array, name: str, segments: Segments | None = None) -> list[Part]:
    """Return a smooth surface for each nonzero value of `labels`, which is indexed (k, j, i).

    A binary mask, with only the value 1 or 255, is identified by `name`: some programs write a file per structure.
    """
    runs = encode_runs(labels)
    if runs is None or len(runs) > MAX_LABELS / 2:
        remedy = "Segment the teeth and give the label map; resample labels with nearest-neighbour interpolation only."
        raise make_file_error(name, f"holds intensities or interpolated values, not labels. {remedy}")
    parts = []
    spacing = np.linalg.norm(ijk_to_lps[:3, :3], axis=0)[::-1]
    mask_name = name if list(runs) in ([1], [255]) else ""
    meshes = map_in_threads(lambda value: extract_label_surface(labels, runs[value], spacing).moved(ijk_to_lps), runs)
    for value, mesh in meshes.items():
        title, identifier = (segments or {}).get(value, (mask_name, ""))
        parts.append(Part(title or name, mesh, None if title else value, identifier, is_from_label_map=True))
    return parts or [Part(name, Mesh(np.empty((0, 3)), np.empty((0, 3), int)))]


def _read_checked_image(reader: Any, path: Path) -> Any:
    import SimpleITK as sitk

    if path.suffix.lower() in (".mha", ".mhd"):  # SimpleITK recognises these suffixes in lower case only
        reader.SetImageIO("MetaImageIO")
    reader.ReadImageInformation()
    if reader.GetDimension() != 3:
        raise make_file_error(path, f"has {reader.GetDimension()} dimensions. Give a 3D label map.")
    voxel_count = math.prod(reader.GetSize())
    if voxel_count * reader.GetNumberOfComponents() > MAX_VOXELS:
        raise make_file_error(path, f"has more than {MAX_VOXELS:,} voxels, which is the limit. Crop it to the teeth.")
    voxel_bytes = sitk.Image([1, 1, 1], reader.GetPixelID()).GetSizeOfPixelComponent() * reader.GetNumberOfComponents()
    check_file_size(path, _MAX_DECODED_BYTES, voxel_count * voxel_bytes)
    if reader.HasMetaDataKey("vox_offset"):
        offset = int(float(reader.GetMetaData("vox_offset")))
        _check_nifti_length(path, offset + voxel_count * int(reader.GetMetaData("bitpix")) // 8)
    return reader.Execute()


def _check_nifti_length(path: Path, length: int) -> None:
    """Raise `EOFError` if the content is shorter than `length`. The NIfTI reader would silently pad it with zeros."""
    with path.open("rb") as raw_file:
        raw_file.seek(-4, os.SEEK_END)
        if int.from_bytes(raw_file.read(), "little") == length % 2**32:  # a complete gzip file ends with its length
            return
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        file.seek(length - 1)
        if not file.read(1):
            raise EOFError


def _parse_segments(header: Mapping[str, str], layer: int) -> Segments:
    prefixes = [key.removesuffix("ID") for key in header if re.fullmatch(r"Segment\d+_ID", key)]
    return {
        int(header.get(f"{prefix}LabelValue", 1)): (header.get(f"{prefix}Name", ""), header[f"{prefix}ID"])
        for index, prefix in enumerate(sorted(prefixes, key=lambda prefix: int(prefix[7:-1])))
        if int(header.get(f"{prefix}Layer", index)) == layer  # older files have a layer for each segment
    }
