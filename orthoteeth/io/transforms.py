"""Rigid (4, 4) matrices in LPS: transforms.json with one for each tooth, and files with a single transform."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from orthoteeth.geometry.rigid import Array, make_pose, validate_rigid
from orthoteeth.io.file_errors import convert_os_errors, convert_parse_errors
from orthoteeth.io.json_files import read_json

_FORMAT = 1


def write_transforms(path: Path, transforms: Mapping[int, Array]) -> None:
    """Write matrices by FDI number as JSON, one tooth on each line."""
    rows = ",\n".join(f'  "{fdi}": {json.dumps(transforms[fdi].tolist())}' for fdi in sorted(transforms))
    path.write_text(f'{{"format": {_FORMAT}, "transforms": {{\n{rows}\n}}}}\n')


def read_transforms(path: Path) -> dict[int, Array]:
    """Read the output of `write_transforms`, and check that each matrix is rigid."""
    problem = f"is not a transforms file in format {_FORMAT}: it needs a 4 x 4 matrix for each FDI number."
    with convert_parse_errors(path, f"{problem} Start from a transforms.json that `orthoteeth arrange` wrote."):
        content = read_json(path)
        if float(content["format"]) != _FORMAT:
            raise ValueError(content["format"])
        matrices = {int(fdi): np.array(rows, float).reshape(4, 4) for fdi, rows in content["transforms"].items()}
    return {fdi: validate_rigid(matrices[fdi], f"The matrix for {fdi} in {path}") for fdi in sorted(matrices)}


def read_transform(path: Path) -> Array:
    """Read one rigid matrix: a linear transform that Slicer saved, or 16 row-major numbers as text or JSON."""
    remedy = "Save it in Slicer as .tfm or .h5, or give the 16 numbers of its matrix, with decimal points."
    with convert_os_errors(path), convert_parse_errors(path, f"is not one linear transform. {remedy}"):
        content = path.read_bytes()
        if path.suffix.lower() in (".h5", ".hdf5", ".mat") or b"#Insight Transform" in content[:40]:
            matrix = _read_itk_transform(path)
        else:
            text = re.sub(r"#.*", "", content.decode("utf-8-sig"))
            matrix = np.array(re.findall(r"[^\s,;\[\]]+", text), float).reshape(4, 4)
    return validate_rigid(matrix, f"The transform in {path}")


def _read_itk_transform(path: Path) -> Array:
    """Return the forward matrix. ITK files store the inverse, which maps output points to input points."""
    import SimpleITK as sitk

    transform = sitk.ReadTransform(str(path))
    if not transform.IsLinear():
        raise ValueError(transform.GetName())
    origin, *axis_ends = np.array([transform.TransformPoint(point) for point in np.eye(4, 3, -1).tolist()])
    return np.linalg.inv(make_pose((axis_ends - origin).T, origin))
