"""Numbers and sizes that contradict the anatomy are refused."""

from dataclasses import replace

import numpy as np
import pytest
from reading_helpers import make_parts, renumber_teeth

from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.io.assembly import assemble_dentition


def get_error_code(parts, **options):
    with pytest.raises(InputError) as error:
        assemble_dentition(parts, **options)
    return error.value.args[0].code


def stretch_teeth(meshes, factors):
    """Return the lower teeth as the parts of a label map whose voxel size is wrong by `factors`."""
    stretched = {fdi: Mesh(mesh.points * factors, mesh.faces) for fdi, mesh in meshes.items() if fdi > 30}
    return [replace(part, is_from_label_map=True) for part in make_parts(stretched)]


@pytest.mark.parametrize("teeth", [(13, 12, 11, 21, 22, 23), (43, 42, 41, 31, 32, 33), (17, 16, 15, 14, 13)])
def test_default_segment_names_are_not_tooth_numbers(patient, teeth):
    meshes = {index: patient.meshes[fdi] for index, fdi in enumerate(teeth, start=1)}
    assert get_error_code(make_parts(meshes, "Segment_{}")) == "numbering_shifted"


def test_numbers_shifted_along_the_arch_are_refused(patient):
    row = ROWS["lower"]
    meshes = {row[row.index(fdi) + 1]: patient.meshes[fdi] for fdi in select_row(patient.teeth, "lower")}
    assert get_error_code(make_parts(meshes), numbering="fdi") == "numbering_shifted"


@pytest.mark.parametrize("misnumbered", [(36,), (34, 35, 36), (33, 34, 35, 36, 37)])
def test_teeth_with_numbers_of_the_other_jaw_are_refused(patient, misnumbered):
    lower = {fdi: mesh for fdi, mesh in patient.meshes.items() if fdi > 30}
    meshes = renumber_teeth(lower, lambda fdi: fdi - 10 if fdi in misnumbered else fdi)
    assert get_error_code(make_parts(meshes), numbering="fdi") == "teeth_in_other_jaw"


def test_opposing_crown_in_a_gap_of_the_numbers_is_refused(patient):
    meshes = {fdi: mesh for fdi, mesh in patient.meshes.items() if fdi != 37} | {27: patient.meshes[37]}
    assert get_error_code(make_parts(meshes)) == "teeth_in_other_jaw"


@pytest.mark.parametrize("factors", [(1, 1, 0.5), (1, 1, 1.5), (0.7, 0.7, 0.7), (3.3, 3.3, 3.3)])
def test_wrong_voxel_size_is_refused(whole_teeth, factors):
    with pytest.raises(InputError, match="voxel size"):
        assemble_dentition(stretch_teeth(whole_teeth, factors), "fdi")


@pytest.mark.parametrize("factor", [0.88, 1.12])
def test_small_and_large_patients_are_accepted(whole_teeth, factor):
    assert len(assemble_dentition(stretch_teeth(whole_teeth, np.full(3, factor))).teeth) == 14
