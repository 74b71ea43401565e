"""The benchmark's inputs, at the usual size and at about ten times it. They are made once, from the public data."""

import shutil
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import make_pose, rotate_about_pivot
from orthoteeth.geometry.voxels import voxelize_mesh
from orthoteeth.io.reading import read_dentition, read_surface_mesh
from orthoteeth.io.writing import write_stl, write_teeth
from orthoteeth.reporting.result_files import write_whole_teeth
from training.datasets import DATA_DIRECTORY, RUNS_DIRECTORY
from training.evaluation.simulation import cut_crowns

CACHE = RUNS_DIRECTORY / "benchmark"
_BITE, _PUBLISHED = DATA_DIRECTORY / "bites" / "bite-0", DATA_DIRECTORY / "as-published"
_FIELD_MM = np.array([100, 100, 80])  # of a CBCT that shows both jaws
_FINE_MM = 0.15
_OTHER_POSE = rotate_about_pivot(np.zeros(3), [0.4, -0.3, 0.9], [20, -30, 10])


def _cache_input(suffix: str = "") -> Callable[[Callable[[Path, bool], object]], Callable[[bool], Path]]:
    def decorate(write: Callable[[Path, bool], object]) -> Callable[[bool], Path]:
        @wraps(write)
        def get_path(large: bool) -> Path:
            path = CACHE / ("large" if large else "usual") / f"{write.__name__}{suffix}"
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                write(draft := path.with_name(f"draft-{path.name}"), large)
                draft.rename(path)
            return path

        return get_path

    return decorate


@_cache_input(".stl")
def make_scan(path: Path, large: bool) -> None:
    write_stl(path, _subdivide_mesh(read_surface_mesh(DATA_DIRECTORY / "scans" / "003-upper.vtp"), 11 if large else 4))


@_cache_input(".png")
def make_panoramic(path: Path, large: bool) -> None:
    image = Image.open(_PUBLISHED / "panoramic-full-size-1.jpg").convert("L")
    image.resize(tuple(np.multiply(image.size, 10**0.5 if large else 1).astype(int))).save(path, compress_level=1)


@_cache_input(".nii.gz")
def make_merged_labels(path: Path, large: bool) -> None:
    """Write DentalSegmentator's labels with their bone. The large input is cropped around the teeth."""
    image = sitk.ReadImage(_PUBLISHED / "teeth-merged-by-jaw.nii.gz")
    if large:
        teeth = np.argwhere(np.isin(sitk.GetArrayViewFromImage(image), (3, 4))).mean(0)[::-1]
        corner = image.TransformContinuousIndexToPhysicalPoint(teeth - _FIELD_MM / 2 / image.GetSpacing())
        size, nearest = (_FIELD_MM / _FINE_MM).astype(int).tolist(), sitk.sitkNearestNeighbor
        image = sitk.Resample(image, size, sitk.Transform(), nearest, corner, [_FINE_MM] * 3, image.GetDirection())
    sitk.WriteImage(image, path)


@_cache_input()
def make_crowns(directory: Path, large: bool) -> None:
    _write_subdivided(directory, read_dentition([_BITE]).meshes, large)


@_cache_input()
def make_later_crowns(directory: Path, large: bool) -> None:
    """Write the crowns with each one moved, and the whole scan in another pose."""
    rng, meshes = np.random.default_rng(0), read_dentition([_BITE]).meshes
    motions = {
        fdi: rotate_about_pivot(mesh.centre, rng.normal(0, 0.1, 3), rng.normal(0, 0.4, 3))
        for fdi, mesh in meshes.items()
    }
    _write_subdivided(directory, {fdi: mesh.moved(_OTHER_POSE @ motions[fdi]) for fdi, mesh in meshes.items()}, large)


@_cache_input(".nii.gz")
def make_cbct(path: Path, large: bool) -> None:
    voxel = _FINE_MM if large else 2 * _FINE_MM
    labels = np.zeros((_FIELD_MM[::-1] / voxel).astype(int), np.uint8)
    for fdi, mesh in _read_whole_teeth().items():
        low, high = (
            ((bound + _FIELD_MM / 2) / voxel).astype(int) for bound in (mesh.points.min(0), mesh.points.max(0))
        )
        box = labels[tuple(map(slice, low[::-1], high[::-1] + 2))]
        box[voxelize_mesh(mesh, make_pose(voxel * np.eye(3), low * voxel - _FIELD_MM / 2), box.shape)] = fdi
    image = sitk.GetImageFromArray(labels)
    image.SetSpacing([voxel] * 3)
    image.SetOrigin((-_FIELD_MM / 2).tolist())
    sitk.WriteImage(image, path)


@_cache_input()
def make_predicted_teeth(directory: Path, _large: bool) -> None:
    """Write the CBCT's teeth as predicted from their crowns, in another pose."""
    from orthoteeth.inpainting.pipeline import inpaint

    crowns = cut_crowns(_read_whole_teeth(), np.random.default_rng(0))
    moved = Dentition.of({fdi: mesh.moved(_OTHER_POSE) for fdi, mesh in crowns.items()})
    write_whole_teeth(directory, inpaint(moved).teeth)


@_cache_input()
def make_cohort(directory: Path, large: bool) -> None:
    directory.mkdir(exist_ok=True)
    for file in sorted((DATA_DIRECTORY / "scans").iterdir())[: 40 if large else 4]:
        shutil.copyfile(file, directory / file.name)


def _read_whole_teeth() -> dict[int, Mesh]:
    meshes = read_dentition([DATA_DIRECTORY / "whole-teeth" / "fulljaw"]).meshes
    return {fdi: mesh for fdi, mesh in meshes.items() if fdi % 10 < 8}


def _write_subdivided(directory: Path, meshes: Mapping[int, Mesh], large: bool) -> None:
    write_teeth(directory, {fdi: _subdivide_mesh(mesh, 3 if large else 1) for fdi, mesh in meshes.items()})


def _subdivide_mesh(mesh: Mesh, pieces: int) -> Mesh:
    """Divide each edge into `pieces`. As in an STL file, the triangles share no vertices."""
    upright = [[(i, j), (i + 1, j), (i, j + 1)] for i in range(pieces) for j in range(pieces - i)]
    between = [[(i + 1, j), (i + 1, j + 1), (i, j + 1)] for i in range(pieces) for j in range(pieces - i - 1)]
    steps = np.reshape(upright + between, (-1, 2))
    weights, corners = np.c_[pieces - steps.sum(1), steps], mesh.points[mesh.faces]
    points = sum(weights[:, corner, None] * corners[:, None, corner] for corner in range(3)) / pieces
    return Mesh(np.reshape(points, (-1, 3)), np.arange(len(mesh.faces) * len(steps)).reshape(-1, 3))
