"""Panoramic outlines: their effect on the roots, and their validation."""

import numpy as np
import pytest
from root_helpers import get_column, is_one_closed_surface, read_held_out_teeth
from scipy import ndimage
from scipy.spatial import ConvexHull
from shared_data import needs_data

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.errors import InputError
from orthoteeth.inpainting.outline_checks import check_outlines, count_outline_roots
from orthoteeth.inpainting.pipeline import inpaint
from orthoteeth.io.outlines import read_outlines, trace_mask_outline
from training.datasets import DATA_DIRECTORY
from training.inpainting.simulation import scale_roots, simulate_case

TEETH = (47, 46, 45, 44, 43, 42, 41, 31)


@pytest.fixture(scope="module")
def crowns(patient):
    return Dentition.of({fdi: patient.meshes[fdi] for fdi in TEETH})


@pytest.fixture(scope="module")
def outlines(whole_teeth):
    """Coarse outlines that are consistent with the crowns. They are input for validation, not ground truth."""
    posterior = max(whole_teeth[fdi].centre[1] for fdi in TEETH)
    polygons = {}
    for fdi in TEETH:
        x, y, z = whole_teeth[fdi].sample_points(30_000)[0].T
        pixels = np.c_[np.arctan2(x, posterior - y) * 170, z * -7]
        origin = pixels.min(0) - 5
        mask = np.zeros(np.ptp(pixels, axis=0).astype(int) + 11, bool)
        mask[tuple((pixels - origin).round().astype(int).T)] = True
        polygons[fdi] = trace_mask_outline(ndimage.binary_closing(mask).T)[::12] + origin + 400
    return polygons


@pytest.fixture(scope="module")
def outlined_roots(crowns, outlines):
    """The reconstruction without an outline for 42, and with a convex one for 47."""
    polygons = outlines | {47: outlines[47][ConvexHull(outlines[47]).vertices]}
    del polygons[42]
    return inpaint(crowns, polygons)


def test_outlines_set_root_counts_and_missing_outlines_are_reported(outlined_roots):
    result = outlined_roots
    assert (get_column(result, "roots")[47], get_column(result, "roots")[46]) == (1, 2)
    assert get_column(result, "basis")[42] == "estimated from crown"
    assert get_column(result, "apex_uncertainty_mm")[41] < get_column(result, "apex_uncertainty_mm")[42]
    assert [note.teeth for note in result.notes if note.code == "teeth_without_outline"] == [(42,)]
    assert all(is_one_closed_surface(tooth.mesh) for tooth in result.teeth.values())


@needs_data
def test_outline_gives_the_length_of_an_atypically_long_root():
    teeth = read_held_out_teeth((46, 45, 44, 43, 41, 31, 32, 33))
    teeth |= scale_roots({44: teeth[44]}, 1.25)
    case = simulate_case(teeth, seed=0)
    result = inpaint(Dentition.of(case.crowns), case.outlines)
    for row in result.tables["roots"].records():
        true_length = np.ptp(case.truth[row["fdi"]].points @ [row["axis_x"], row["axis_y"], row["axis_z"]])
        assert row["tooth_length_mm"] == pytest.approx(true_length, abs=1.5), row["fdi"]


def test_one_displaced_outline_is_rejected_and_reported(crowns, outlines):
    result = inpaint(crowns, outlines | {43: outlines[43] + [-60, 90]})
    assert [note.teeth for note in result.notes if note.code == "outlines_rejected"] == [(43,)]
    assert get_column(result, "basis")[44] == "estimated from crown and outline"


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda outlines: {fdi: polygon * [-1, 1] for fdi, polygon in outlines.items()}, "mirrored"),
        (lambda outlines: {fdi: polygon * [1, -1] for fdi, polygon in outlines.items()}, "do not fit"),
        (lambda outlines: dict(zip((45, 47, 41, 46, 31, 44, 42, 43), outlines.values(), strict=True)), "do not fit"),
        (lambda outlines: {11: outlines[41]}, "No outline is of a tooth"),
        (lambda outlines: outlines | {44: np.array([[0, 0], [1, 1], [2, 2]])}, "44 is not a polygon"),
    ],
    ids=["mirrored", "inverted", "shuffled", "other_jaw", "degenerate"],
)
def test_invalid_outlines_are_refused(crowns, outlines, corrupt, message):
    with pytest.raises(InputError, match=message):
        inpaint(crowns, corrupt(outlines))


def test_mirrored_gaps_and_swapped_jaws_are_refused():
    square = np.array([[0, 0], [8, 0], [8, 8], [0, 8]])
    row = {fdi: square + np.array([10 * index, 0]) for index, fdi in enumerate((15, 14, 11, 21))}
    with pytest.raises(InputError, match="seem mirrored"):
        check_outlines(row, [11, 21, 24, 25])
    with pytest.raises(InputError, match="upside down"):
        check_outlines({11: square + np.array([0, 50]), 41: square}, [11, 41])


def test_only_lower_molars_take_their_root_count_from_outlines():
    forked = np.array([[0, 0], [10, 0], [9, 20], [5, 10], [1, 20]], float)
    assert [count_outline_roots(36, forked), count_outline_roots(36, forked[[0, 1, 2, 4]])] == [2, 1]
    assert count_outline_roots(16, forked) is count_outline_roots(34, forked) is None


@needs_data
def test_real_outlines_pass_validation_and_show_furcations():
    paths = sorted((DATA_DIRECTORY / "panoramics").glob("*[37].json"))
    root_counts = []
    for outlines in map(read_outlines, paths):
        check_outlines(outlines, outlines)
        root_counts += [count_outline_roots(fdi, outlines[fdi]) for fdi in (36, 46) if fdi in outlines]
    assert root_counts.count(2) > 0.9 * len(root_counts)


def test_silhouettes_overlay_the_outlines_in_pixels(outlined_roots, outlines):
    assert outlined_roots.silhouettes.keys() == outlines.keys() - {42}
    for fdi, silhouette in outlined_roots.silhouettes.items():
        size = np.ptp(outlines[fdi], axis=0)
        assert np.all(np.abs(silhouette.min(0) - outlines[fdi].min(0)) < 0.15 * size), fdi
        assert np.all(np.abs(silhouette.max(0) - outlines[fdi].max(0)) < 0.15 * size), fdi
