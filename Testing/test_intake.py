"""Which parts are segmented, and the user's corrections."""

import numpy as np
import pytest

from orthoteeth.anatomy.dentition import UNCONFIRMED_FLAG, QualityFlag
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.rigid import make_pose
from orthoteeth.io.output_directory import OutputDirectory, encode_quality_flags
from orthoteeth.io.parts import Part
from orthoteeth.io.reading import read_dentition
from orthoteeth.io.writing import write_labelled_mesh, write_teeth
from orthoteeth.messages import Message
from orthoteeth.segmentation.intake import apply_corrections, build_dentition, read_case
from orthoteeth.segmentation.pipeline import needs_segmenting, segment_parts
from orthoteeth.segmentation.result import SegmentedInput, SegmentedScan
from training.scans.jaws import build_labelled_scan

MISFIT_FLAG = QualityFlag(Message("stored_text", text="is odd"), misfit=True)
NUMBER_FLAG = QualityFlag(Message("stored_text", text="may have another number"))


@pytest.fixture(scope="module")
def scans(patient):
    flags = {
        "upper": {},
        "lower": {35: MISFIT_FLAG, 47: NUMBER_FLAG},
    }
    return {jaw: SegmentedScan(*build_labelled_scan(patient, jaw), jaw, flags[jaw]) for jaw in ROWS}


@pytest.fixture
def segmented(scans):
    return SegmentedInput(scans["lower"].teeth, scans["lower"].quality_flags, (scans["lower"],))


def make_numbered_parts(patient, jaw):
    return [Part(f"{fdi}.stl", patient.meshes[fdi]) for fdi in select_row(patient.teeth, jaw)]


def test_only_raw_scans_need_segmenting(patient, scans):
    upper, lower, whole = (
        make_numbered_parts(patient, "upper"),
        make_numbered_parts(patient, "lower"),
        scans["lower"].mesh,
    )
    assert all(needs_segmenting([Part(name, whole)]) for name in ("scan.stl", "Case 12.stl", "mandible.stl"))
    assert needs_segmenting([*upper, Part("scan.stl", whole)])
    assert not needs_segmenting(upper)
    assert not needs_segmenting(upper[:2])
    assert not needs_segmenting([*lower, Part("gum.stl", scans["lower"].gum)])
    assert not needs_segmenting([*upper, *lower, Part("scan.stl", whole)])


def test_raw_scan_is_combined_with_numbered_jaw_and_bite_scan_is_omitted(patient, scans):
    bite = Part("BiteScan.stl", scans["upper"].mesh)
    dentition = build_dentition(
        segment_parts([*make_numbered_parts(patient, "upper"), Part("upper 2.stl", scans["lower"].mesh), bite])
    )
    assert dentition.teeth.keys() == patient.teeth.keys()
    assert all(np.linalg.norm(t.mesh.centre - patient.meshes[fdi].centre) < 0.6 for fdi, t in dentition.teeth.items())
    assert any("named upper has the teeth of the lower jaw" in note for note in dentition.notes)
    assert any("Left out" in note and "BiteScan.stl" in note for note in dentition.notes)


def test_numbered_teeth_take_precedence_over_a_scan_of_their_jaw(patient, scans):
    dentition = build_dentition(
        segment_parts([*make_numbered_parts(patient, "lower"), Part("scan.stl", scans["lower"].mesh)])
    )
    assert len(dentition.teeth[36].mesh.faces) == len(patient.meshes[36].faces)


def cut_bite_scan(scans):
    """Return the right buccal surfaces of both jaws."""
    jaws = merge_meshes(scan.mesh for scan in scans.values())
    x, _, z = (jaws.face_centres - np.mean([scan.teeth[min(scan.teeth)].centre for scan in scans.values()], axis=0)).T
    return jaws.select_faces((x < -15) & (np.abs(z) < 9) & (jaws.area_vectors[:, 0] < 0))


def test_copies_and_bite_scans_are_recognised_by_their_geometry(scans):
    upper = scans["upper"].mesh
    copy = upper.moved(make_pose(np.eye(3), [0, 0, 30]))
    parts = [Part("scan 3.stl", cut_bite_scan(scans)), Part("occlusion.stl", upper), Part("occlusion.ply", copy)]
    result = segment_parts(parts)
    assert [scan.jaw for scan in result.scans] == ["upper"]
    assert [part.name for part in result.remaining_parts] == ["scan 3.stl", "occlusion.ply"]
    assert build_dentition(result).teeth.keys() == scans["upper"].teeth.keys()


def test_normalized_scan_is_refused_without_unit_advice(scans):
    points = scans["upper"].mesh.points - scans["upper"].mesh.centre
    mesh = Mesh(points / np.linalg.norm(points, axis=1).max(), scans["upper"].mesh.faces)
    with pytest.raises(InputError, match="normalised") as error:
        segment_parts([Part("upper.stl", mesh)])
    assert not error.value.remedies


def test_two_scans_of_one_jaw_are_refused(scans):
    mesh = scans["lower"].mesh
    parts = [Part("a.stl", mesh), Part("b.stl", Mesh(0.99 * mesh.points, mesh.faces))]
    with pytest.raises(InputError, match=r"a\.stl and b\.stl both show the lower jaw"):
        segment_parts(parts)
    with pytest.raises(InputError, match="one scan only"):
        segment_parts(parts, jaw="upper")


def test_a_misfit_stays_unconfirmed_until_it_is_confirmed(segmented):
    dentition = build_dentition(segmented)
    assert [fdi for fdi, tooth in dentition.teeth.items() if tooth.kind != "natural"] == [35]
    assert {"35 is odd.", "47 may have another number."} <= set(dentition.notes)
    confirmed = build_dentition(segmented, confirm=[35])
    assert confirmed.teeth[35].kind == "natural"
    assert "35 is odd." not in confirmed.notes


def test_corrections_update_teeth_labels_and_quality_flags(segmented):
    before = segmented.scans[0].labels.copy()
    result = apply_corrections(segmented, renumber={47: 48, 46: 47, 34: 0, 35: 34}, merge={31: 41})
    labels = result.scans[0].labels
    for old, new in {47: 48, 46: 47, 34: 0, 35: 34, 31: 41, 41: 41, 36: 36}.items():
        assert set(labels[before == old]) == {new}
    assert {fdi: len(mesh.faces) for fdi, mesh in result.teeth.items()} == {
        fdi: (labels == fdi).sum() for fdi in set(labels) - {0}
    }
    assert list(result.quality_flags) == list(result.scans[0].quality_flags) == [34]
    assert np.array_equal(segmented.scans[0].labels, before)


def test_closed_pieces_merge_into_one_solid(patient):
    closed = {fdi: crown.closed for fdi, crown in fit_crowns(patient).items() if fdi > 30}
    closed[38] = closed[37].moved(make_pose(np.eye(3), [0, 6, 0]))
    merged = build_dentition(SegmentedInput(closed, {}), merge={38: 37}).teeth[37].mesh
    assert np.allclose(np.ptp(merged.points, axis=0), np.ptp(closed[37].points, axis=0) + np.array([0, 6, 0]), atol=0.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"renumber": {38: 37}}, "Cannot correct 38"),
        ({"renumber": {37: 36}}, "Two teeth would be numbered 36"),
        ({"renumber": {37: 27}}, "same jaw"),
        ({"renumber": {35: 75}}, "permanent tooth"),
        ({"merge": {31: 41, 41: 42}}, "41 would be merged away"),
    ],
)
def test_impossible_corrections_are_refused(segmented, options, cause):
    with pytest.raises(InputError, match=cause):
        apply_corrections(segmented, **options)


@pytest.mark.parametrize("read", [read_dentition, read_case])
def test_stored_quality_flags_are_restored_until_confirmed(tmp_path, segmented, read):
    flags, (scan,) = segmented.quality_flags, segmented.scans
    with OutputDirectory(tmp_path, "segment").stage_files(**encode_quality_flags(flags)) as draft:
        write_teeth(draft / "stages" / "01" / "teeth", segmented.teeth)
        write_labelled_mesh(draft / "segmented.vtp", scan.mesh, scan.labels)
    for path in (tmp_path, tmp_path / "stages" / "01"):
        dentition = read([path])
        assert dentition.quality_flags == flags
        assert dentition.teeth[35].kind == "unconfirmed"
        assert [note.teeth for note in dentition.notes if note.severity == "warning"] == [(35,), (47,)]
    assert read([tmp_path], confirm=[35]).quality_flags == {47: NUMBER_FLAG}
    assert read([tmp_path], renumber={47: 48, 35: 34, 34: 0}).quality_flags == {34: MISFIT_FLAG}


def test_unconfirmed_key_of_release_0_2_0_is_read(tmp_path, segmented):
    with OutputDirectory(tmp_path, "segment").stage_files(unconfirmed=[35]) as draft:
        write_teeth(draft / "teeth", segmented.teeth)
    assert read_dentition([tmp_path]).quality_flags == {35: UNCONFIRMED_FLAG}


def test_gums_come_from_scans_labelled_meshes_and_named_parts(tmp_path, patient, scans, segmented):
    scan = scans["lower"]
    write_labelled_mesh(tmp_path / "a.vtp", scan.mesh, scan.labels)
    named = [*make_numbered_parts(patient, "upper"), *make_numbered_parts(patient, "lower"), Part("gingiva", scan.gum)]
    for dentition in (build_dentition(segmented), read_case([tmp_path]), build_dentition(segment_parts(named))):
        assert list(dentition.gums) == ["lower"]
        assert dentition.gums["lower"].centre == pytest.approx(scan.gum.centre, abs=1e-3)
