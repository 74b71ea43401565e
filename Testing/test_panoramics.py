"""Outlining teeth with the bundled network: on a simulated panoramic, and on real ones where the data is present."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from panoramic_inputs import simulate_panoramic
from shared_data import needs_data

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import PERMANENT, ROWS, select_row
from orthoteeth.errors import Cancelled, InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.inpainting.pipeline import inpaint
from orthoteeth.io.images import read_image
from orthoteeth.io.outlines import read_outlines
from orthoteeth.networks.weights import choose_weights, read_weights
from orthoteeth.reporting.segmentation_files import write_outlines
from orthoteeth.segmentation.panoramics.artificial_crowns import omits_artificial_crown
from orthoteeth.segmentation.panoramics.detection import ToothDetection
from orthoteeth.segmentation.panoramics.numbering import number_detections
from orthoteeth.segmentation.panoramics.pipeline import segment_panoramic
from orthoteeth.segmentation.panoramics.preprocessing import Grid, resize_image
from training.datasets import DATA_DIRECTORY
from training.panoramics.data import list_public_panoramics
from training.panoramics.metrics import compute_coverage, compute_dice, score_outlines, summarize_scores


@pytest.fixture(scope="module")
def simulation(whole_teeth):
    return simulate_panoramic(whole_teeth)


@pytest.fixture(scope="module")
def image(simulation):
    return simulation[0]


@pytest.fixture(scope="module")
def true_outlines(simulation):
    return simulation[1]


@pytest.fixture(scope="module")
def result(image):
    return segment_panoramic(image)


@pytest.fixture(scope="module")
def image_with_gaps(whole_teeth):
    return simulate_panoramic({fdi: mesh for fdi, mesh in whole_teeth.items() if fdi not in (15, 36)})[0]


def compute_scores(predicted, drawn):
    return summarize_scores(list(score_outlines(predicted, drawn).values()))


def get_teeth_by_code(result):
    return {note.code: note.teeth for note in result.notes}


def read_real_case(name):
    return list_public_panoramics(held_out=False)[name].read_annotated_image()


def test_every_tooth_is_outlined_to_its_root_tip(image, true_outlines, result):
    assert result.outlines.keys() == true_outlines.keys()
    assert (result.height, result.width) == image.shape
    assert compute_scores(result.outlines, true_outlines)["Dice"] > 0.88
    assert all(0.9 < score.height_ratio < 1.1 for score in score_outlines(result.outlines, true_outlines).values())
    assert compute_dice(result.outlines[13], result.outlines[12]) > 0.02  # the crowded canine overlaps its neighbour
    assert not result.prostheses


def test_large_padded_16_bit_negative_gives_the_same_teeth(image, result):
    enlarged = resize_image(image.astype(np.float32), (2800, 1120))
    negative = segment_panoramic(np.pad(60_000 - 200 * (enlarged / 255) ** 1.5 * 255, ((300, 1500), (200, 600))))
    outlines = {fdi: (points - (200, 300) + 0.5) / (2.5, 2) - 0.5 for fdi, points in negative.outlines.items()}
    assert compute_scores(outlines, result.outlines)["Dice"] > 0.93
    assert "panoramic_negative" in get_teeth_by_code(negative)


def test_differences_from_the_scan_are_reported(image, true_outlines):
    result = segment_panoramic(image, [fdi for fdi in ROWS["upper"] if fdi not in (18, 13)])
    assert result.unerupted == (13,)  # and none in the lower jaw, which was not scanned
    assert compute_scores(result.outlines, true_outlines)["rightly numbered"] == 1
    assert get_teeth_by_code(result) == {"panoramic_only_teeth": (13,), "scan_only_teeth": (28,)}


def test_scan_resolves_an_ambiguous_premolar():
    def create_detection(x, probabilities):
        log_probabilities = np.log([probabilities.get(fdi, 1e-4) for fdi in PERMANENT])
        return ToothDetection(Grid(np.array([x, x + 1.0]), np.arange(2.0)), np.ones((2, 2)), 0.9, log_probabilities)

    teeth = [create_detection(0, {16: 1}), create_detection(10, {15: 0.2, 14: 0.8}), create_detection(20, {13: 1})]
    assert list(number_detections(teeth)) == [13, 14, 16]
    assert list(number_detections(teeth, [13, 15, 16])) == [13, 15, 16]


def test_mirrored_panoramic_is_refused_by_its_gaps(whole_teeth, image_with_gaps):
    scanned = whole_teeth.keys() - {15, 36}
    assert segment_panoramic(image_with_gaps, scanned).outlines.keys() == scanned
    with pytest.raises(InputError, match=r"seems mirrored.*15, 25, 36, 46"):
        segment_panoramic(image_with_gaps[:, ::-1], scanned)


def test_panoramic_that_lacks_scanned_teeth_is_refused(whole_teeth, image_with_gaps):
    with pytest.raises(InputError, match=r"another patient's.*15, 36"):
        segment_panoramic(image_with_gaps, whole_teeth.keys())


def test_teeth_outside_a_cropped_panoramic_are_no_contradiction(image, true_outlines):
    result = segment_panoramic(image[:, : int(true_outlines[34][:, 0].max())], true_outlines.keys())
    assert {26, 27, 36, 37} <= set(get_teeth_by_code(result)["teeth_outside_panoramic"])


def test_truncated_roots_are_flagged(image, true_outlines):
    bottom = int(np.median([true_outlines[fdi][:, 1].max() for fdi in (43, 33)])) - 25
    flags = segment_panoramic(image[:bottom]).quality_flags
    assert all(flags[fdi].reason.code == "outline_truncated" for fdi in (43, 33))
    assert not select_row(flags, "upper")


@pytest.mark.parametrize("fdi", [15, 45])
def test_omitted_artificial_crown_is_told_from_an_antagonist(fdi):
    order = slice(None, None, 1 if fdi == 15 else -1)

    def create_detection(first_row, end_row):
        mask = np.zeros((96, 80))
        mask[first_row:end_row, 30:50] = 1
        return ToothDetection(Grid(np.arange(80) + 0.5, np.arange(96) + 0.5), mask[order], 0.9, np.zeros(32))

    root, crown, whole_tooth = create_detection(10, 50), create_detection(50, 68), create_detection(10, 68)
    image = 0.2 + 0.3 * root.mask + 0.75 * crown.mask
    assert omits_artificial_crown(image, fdi, root, [])
    assert not omits_artificial_crown(image, fdi, whole_tooth, [])
    assert not omits_artificial_crown(image, fdi, root, [crown])


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda image: image[::-1, ::-1], "upside down"),
        (lambda image: image.T, "No teeth"),
        (np.zeros_like, "No teeth"),
        (lambda image: skimage.data.coins(), "No teeth"),
        (lambda image: skimage.data.gravel(), "No teeth"),
        (lambda image: image[::8, ::8], "140 x 70 pixels"),
        (lambda image: np.stack([image] * 4), "not a volume"),
    ],
)
def test_invalid_image_is_refused(image, transform, cause):
    with pytest.raises(InputError, match=cause):
        segment_panoramic(transform(image))


def test_cancellation(image):
    with pytest.raises(Cancelled):
        segment_panoramic(image, is_cancelled=lambda: True)


def test_written_outlines_round_trip(result, tmp_path):
    write_outlines(tmp_path / "outlines.json", result)
    outlines = read_outlines(tmp_path / "outlines.json")
    assert outlines.keys() == result.outlines.keys()
    assert all(np.abs(outlines[fdi] - result.outlines[fdi]).max() < 0.06 for fdi in outlines)


def test_model_file_of_release_0_2_0_works(whole_teeth, image_with_gaps, tmp_path):
    """The stored file has that release's header, names and shapes. Its zeros are replaced by trained values."""
    stored, trained = (
        read_weights(Path(__file__).parent / "data/panoramics-zeros-0.2.0.npz"),
        choose_weights("panoramics"),
    )
    arrays = {name: trained.arrays[name][tuple(map(slice, array.shape))] for name, array in stored.arrays.items()}
    replace(stored, arrays=arrays).save(tmp_path / "old.npz")
    result = segment_panoramic(image_with_gaps, whole_teeth.keys(), models=[tmp_path / "old.npz"])
    assert result.outlines.keys() == whole_teeth.keys() - {15, 36}
    # Such a model cannot tell a gap from a prosthesis, so it warns where the bundled one refuses.
    assert get_teeth_by_code(result) == {"scan_only_teeth": (15, 36)}


def test_model_without_a_detail_branch_works(image, true_outlines, tmp_path):
    """Model files of release 0.3.0 have these arrays and this header."""
    trained = choose_weights("panoramics")
    arrays = {name: array for name, array in trained.arrays.items() if not name.startswith("detail.")}
    replace(trained, config={"prosthesis_head": True}, arrays=arrays).save(tmp_path / "old.npz")
    result = segment_panoramic(image, models=[tmp_path / "old.npz"])
    assert compute_scores(result.outlines, true_outlines)["Dice"] > 0.88


def test_detected_outlines_set_root_length(patient, whole_teeth):
    lengthened = dict(whole_teeth)
    for fdi in (44, 45):
        points = whole_teeth[fdi].points
        depths = (points[:, 2].max() - 9 - points[:, 2]).clip(0)
        lengthened[fdi] = Mesh(points - np.outer(0.25 * depths, (0, 0, 1)), whole_teeth[fdi].faces)
    crowns = Dentition.of({fdi: patient.meshes[fdi] for fdi in ROWS["lower"][1:9]})
    image, true_outlines = simulate_panoramic(lengthened)
    outlines = segment_panoramic(image).outlines
    scores, roots = score_outlines(outlines, true_outlines), inpaint(crowns, outlines)
    assert "identity_unverified" in get_teeth_by_code(roots)
    assert "outlines_rejected" not in get_teeth_by_code(roots)
    for fdi in (44, 45):
        assert scores[fdi].height_ratio == pytest.approx(1, abs=0.04)
        assert np.ptp(roots.teeth[fdi].mesh.points[:, 2]) - np.ptp(whole_teeth[fdi].points[:, 2]) > 1.2


@needs_data
@pytest.mark.parametrize(("dataset", "name"), [("panoramics-akudental", "aku-003"), ("panoramics", "cate1-00017")])
def test_held_out_panoramic_is_outlined(dataset, name):
    source = list_public_panoramics(dataset, held_out=True)[name].read_annotated_image()
    assert compute_scores(segment_panoramic(source.image).outlines, source.outlines)["Dice"] > 0.8


@needs_data
def test_another_machine_s_dark_panoramic_is_outlined_and_an_edentulous_one_refused():
    result = segment_panoramic(read_image(DATA_DIRECTORY / "as-published" / "panoramic-full-size-41.jpg"))
    assert result.outlines.keys() == set(PERMANENT) - {28, 38}
    with pytest.raises(InputError, match="No teeth"):
        segment_panoramic(read_image(DATA_DIRECTORY / "as-published" / "panoramic-full-size-5.jpg"))


@needs_data
def test_scanned_crown_on_an_implant_gets_no_outline():
    source = read_real_case("aku-165")
    result = segment_panoramic(source.image, [*source.outlines, 45])
    assert result.artificial_teeth == {45: "implant"}
    (implant,) = (points for label, points in source.polygons if label == "implant")
    assert max(compute_coverage(outline, implant) for outline in result.outlines.values()) < 0.1


@needs_data
def test_outline_without_its_artificial_crown_is_flagged():
    flags = segment_panoramic(read_real_case("aku-151").image).quality_flags
    assert flags[25].reason.code == "outline_omits_crown"
    assert not flags.keys() & {23, 26}


@needs_data
def test_pontics_get_no_outline_and_abutments_are_flagged():
    source = read_real_case("aku-274")
    result = segment_panoramic(source.image, [*source.outlines, 16, 45, 46])
    assert result.artificial_teeth == dict.fromkeys((16, 45, 46), "pontic")
    assert all(result.quality_flags[fdi].reason.code == "outline_on_prosthesis" for fdi in (17, 44, 47))
