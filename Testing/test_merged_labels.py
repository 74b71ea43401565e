"""Splitting and numbering CBCT labels that hold all of a jaw's teeth."""

from dataclasses import replace

import numpy as np
import pytest
from root_helpers import is_one_closed_surface
from scipy import ndimage
from shared_data import needs_data

from orthoteeth.anatomy.numbering import PERMANENT, ROWS, get_tooth_position, select_row
from orthoteeth.anatomy.synthetic_scan import build_synthetic_scan
from orthoteeth.errors import Cancelled, InputError
from orthoteeth.geometry.mesh import merge_meshes
from orthoteeth.io.parts import Part
from orthoteeth.io.reading import read_parts
from orthoteeth.io.volumes import mesh_label_map
from orthoteeth.segmentation.merged.pipeline import split_teeth
from orthoteeth.segmentation.merged.recognition import is_merged
from training.datasets import DATA_DIRECTORY
from training.merged.simulation import MergedLabels

SPACING = np.array([0.4, 0.4, 0.55])


def merge_teeth(teeth, numbers, seed=0):
    return MergedLabels.from_teeth(
        {fdi: teeth[fdi] for fdi in select_row(numbers, "upper") + select_row(numbers, "lower")}, SPACING, 0.8, seed
    )


def mesh_labels(case, labels=None):
    return mesh_label_map(case.labels if labels is None else labels, case.ijk_to_lps, "cbct.nii.gz")


def remove_values(parts):
    return [replace(part, value=None) for part in parts]


@pytest.fixture(scope="module")
def both_jaws(whole_teeth):
    return merge_teeth(whole_teeth, whole_teeth)


def test_fused_teeth_in_any_pose_are_split_and_numbered(both_jaws):
    assert ndimage.label(both_jaws.labels == 4)[1] == 1
    labels = both_jaws.labels.copy()
    labels[:3, :40, :40] = 2
    result = split_teeth(mesh_labels(both_jaws, labels))
    dice = list(both_jaws.compute_dice(result.teeth).values())
    assert result.teeth.keys() == both_jaws.teeth.keys()
    assert np.mean(dice) > 0.94 and min(dice) > 0.85
    assert all(not len(mesh.boundary) for mesh in result.teeth.values())
    assert not result.quality_flags
    assert [part.name for part in result.remaining_parts] == ["Mandible"]


@pytest.mark.parametrize(("jaw", "missing"), [("upper", (16, 12, 24)), ("lower", (45, 31, 36, 37))])
def test_one_unnamed_jaw_with_gaps_is_numbered(whole_teeth, jaw, missing):
    case = merge_teeth(whole_teeth, set(select_row(whole_teeth, jaw)) - set(missing), seed=1)
    assert min(case.compute_dice(split_teeth(remove_values(mesh_labels(case))).teeth).values()) > 0.85


def test_both_jaws_in_one_label_are_separated(whole_teeth):
    separated = {
        fdi: replace(mesh, points=np.add(mesh.points, (0, 0, 4 * (fdi < 30)))) for fdi, mesh in whole_teeth.items()
    }
    case = merge_teeth(separated, separated, seed=2)
    assert min(case.compute_dice(split_teeth(mesh_labels(case, case.labels.clip(0, 1))).teeth).values()) > 0.85


def test_posterior_teeth_alone_and_a_duplicate_jaw_are_refused(whole_teeth):
    parts = mesh_labels(merge_teeth(whole_teeth, ROWS["lower"][1:5]))
    with pytest.raises(InputError, match="which side"):
        split_teeth(parts)
    with pytest.raises(InputError, match="same jaw twice"):
        split_teeth([*parts, replace(parts[0], name="copy")])


def test_casts_scans_and_single_teeth_are_not_merged_teeth(patient, whole_teeth, both_jaws):
    y, x = np.mgrid[-35:35:0.5, -35:35:0.5]
    horseshoe = (np.abs(np.hypot(x, y) - 24) < 7) & (y < 15)
    cusps = horseshoe & (np.abs(np.hypot(x, y) - 24) < 4) & (np.sin(22 * np.arctan2(y, x)) > -0.8)
    cast = np.pad(np.stack([horseshoe] * 28 + [cusps] * 12), 2)
    hollow = cast & ~ndimage.binary_erosion(cast, iterations=4)
    hollow[:7] &= ~ndimage.binary_erosion(cast[4], iterations=4)
    casts = [mesh_label_map(mask.astype(np.uint8), np.diag([0.5, 0.5, 0.5, 1]), "cast")[0] for mask in (cast, hollow)]
    others = [build_synthetic_scan(patient, "upper"), merge_meshes(patient.meshes.values()), whole_teeth[16]]
    assert not any(map(is_merged, [*casts, *(Part("upper teeth.stl", mesh) for mesh in others)]))
    assert all(map(is_merged, remove_values(mesh_labels(both_jaws))))


def test_a_label_of_the_right_size_that_is_no_teeth_is_refused():
    labels = np.zeros((14, 50, 90), np.uint8)
    labels[3:10, 5:45, 5:85] = 3
    with pytest.raises(InputError, match="label 3 of plate could not be split"):
        split_teeth(mesh_label_map(labels, np.diag([0.5, 0.5, 0.5, 1]), "plate"))


def test_splitting_can_be_cancelled(both_jaws):
    with pytest.raises(Cancelled):
        split_teeth(mesh_labels(both_jaws), is_cancelled=lambda: True)


@needs_data
def test_dental_segmentator_s_output_is_split():
    result = split_teeth(read_parts([DATA_DIRECTORY / "as-published" / "teeth-merged-by-jaw.nii.gz"]))
    assert result.teeth.keys() == {fdi for fdi in PERMANENT if get_tooth_position(fdi) < 8}
    assert all(result.teeth[right].centre[0] < result.teeth[right + 10].centre[0] for right in range(11, 18))
    assert all(is_one_closed_surface(result.teeth[fdi]) for fdi in (11, 21, 31, 41))
    assert [part.name for part in result.remaining_parts] == ["Maxilla and upper skull", "Mandible", "Mandibular canal"]
