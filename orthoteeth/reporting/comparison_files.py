"""Comparisons as files, in LPS. docs/comparison.md lists them."""

from collections.abc import Mapping
from pathlib import Path

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import Scheme
from orthoteeth.comparison.result import OUTSIDE_BONE, BoneCheck, Comparison, Movement
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.result import Reconstruction, WholeTooth
from orthoteeth.io.transforms import write_transforms
from orthoteeth.io.writing import write_stl, write_tables, write_teeth
from orthoteeth.reporting.result_files import write_summary, write_whole_teeth


def write_comparison(directory: Path, comparison: Comparison, scheme: Scheme = "fdi") -> None:
    write_whole_teeth(directory / "teeth", comparison.teeth)
    write_transforms(directory / "transforms.json", comparison.transforms)
    write_tables(directory, comparison.tables)
    write_summary(directory, comparison.notes, comparison.findings, scheme)


def write_movement(directory: Path, movement: Movement, after: Dentition, scheme: Scheme = "fdi") -> None:
    """Write `movement`, with the teeth of the second scan, `after`, superimposed on the first."""
    write_teeth(directory / "teeth", after.moved(movement.superimposition).meshes)
    write_transforms(directory / "transforms.json", movement.transforms)
    write_tables(directory, movement.tables)
    write_summary(directory, movement.notes, movement.findings, scheme)


def write_bone_check(directory: Path, roots: Reconstruction, transforms: Mapping[int, Array], check: BoneCheck) -> None:
    """Write the table of `check`, and in `bone/` each jaw's bone and the moved teeth with their depth outside it."""
    teeth = {
        fdi: WholeTooth(roots.teeth[fdi].mesh.moved(transforms[fdi]), {OUTSIDE_BONE: depths})
        for fdi, depths in check.outside.items()
    }
    write_whole_teeth(directory / "bone", teeth)
    for jaw, bone in roots.bone.items():
        write_stl(directory / "bone" / f"{jaw}-bone.stl", bone)
    write_tables(directory, {"bone_check": check.table})
