"""Variants of mesh files give the same teeth as clean files, or an error that names the cause."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from reading_helpers import (
    WRITERS,
    add_degenerate_faces,
    add_speck,
    duplicate_vertices,
    make_labelled_surface,
    make_parts,
    renumber_teeth,
    reverse_faces,
    reverse_some_faces,
    scale_meshes,
    write_grouped_obj,
    write_mesh,
    write_meshes,
)
from shared_data import needs_data
from vtkmodules.util.numpy_support import numpy_to_vtk

from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.numbering import FROM_UNIVERSAL, PERMANENT, get_contralateral
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.polydata import to_polydata
from orthoteeth.geometry.rigid import make_pose, rotate_about_pivot
from orthoteeth.io.assembly import assemble_dentition
from orthoteeth.io.parts import LPS_TO_RAS, Part
from orthoteeth.io.reading import read_dentition, read_parts
from training.datasets import DATA_DIRECTORY

UNIVERSAL = {fdi: number for number, fdi in FROM_UNIVERSAL.items()}
CONSECUTIVE = {fdi: value for value, fdi in enumerate(sorted(PERMANENT), start=11)}
GUM = Mesh(np.array([[-40, -30, 9], [40, -30, 9], [0, 50, 9.0]]), np.array([[0, 1, 2]]))


@pytest.fixture(scope="module")
def upper(patient):
    return {fdi: mesh for fdi, mesh in patient.meshes.items() if fdi < 30}


@pytest.fixture(scope="module")
def sparse_upper(upper):
    return {fdi: upper[fdi] for fdi in (16, 13, 11, 21, 23, 26)}


def assert_same_teeth(dentition, meshes):
    assert list(dentition.teeth) == sorted(meshes)
    for fdi, mesh in dentition.meshes.items():
        assert mesh.centre == pytest.approx(meshes[fdi].centre, abs=1e-3)
        assert mesh.area_vectors.sum(0) == pytest.approx(meshes[fdi].area_vectors.sum(0), abs=0.05)
        assert len(mesh.boundary) == len(meshes[fdi].boundary)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("suffix", WRITERS)
def test_reads_every_mesh_format(tmp_path, sparse_upper, suffix, binary):
    assert_same_teeth(read_dentition(write_meshes(tmp_path, sparse_upper, "{}" + suffix, binary=binary)), sparse_upper)


def test_directory_with_long_unicode_path_and_system_files_is_read(tmp_path, upper):
    directory = tmp_path / "Müller 患者 12" / Path(*["long " * 40 + "name"] * 6)
    files = write_meshes(directory, upper, "Case 0012 upper {}.STL")
    write_mesh(directory / "Case 0012 gingiva.stl", to_polydata(GUM))
    (directory / "__MACOSX").mkdir()
    for auxiliary in (".DS_Store", "._Case 0012 upper 11.STL", "Thumbs.db", "desktop.ini", "__MACOSX/11.stl", "a.mtl"):
        (directory / auxiliary).write_bytes(b"\0\5\26\7")
    assert_same_teeth(read_dentition([*directory.iterdir()]), upper)
    (directory / "notes.txt").touch()
    dentition = read_dentition([directory, files[0]])
    assert_same_teeth(dentition, upper)
    assert "Left out, as gum: Case 0012 gingiva.stl." in dentition.notes


@pytest.mark.parametrize(
    ("binary", "change"),
    [
        (False, lambda text: b"\xef\xbb\xbf\n" + text.replace(b"\n", b"\r\n") + b"\r\n"),
        (False, lambda text: text.upper().replace(b" ", b"\t")),
        (False, lambda text: text.replace(b".", b",")),
        (False, lambda text: b"solid Z\xe4hne vertex\nendsolid\n" + text),
        (True, lambda content: b"solid facet".ljust(80) + content[80:]),
        (True, lambda content: content + b"Written by a scanner. " * 9),
        (True, lambda content: content[:80] + bytes(4) + content[84:]),
    ],
)
def test_stl_variants_give_the_same_mesh(tmp_path, sparse_upper, binary, change):
    path = write_mesh(tmp_path / "11.stl", to_polydata(sparse_upper[11]), binary)
    (clean,) = read_parts([path])
    path.write_bytes(change(path.read_bytes()))
    (part,) = read_parts([path])
    assert np.array_equal(part.mesh.points, clean.mesh.points) and np.array_equal(part.mesh.faces, clean.mesh.faces)


@pytest.mark.parametrize("suffix", WRITERS)
def test_raw_scan_preserves_face_order(tmp_path, sparse_upper, suffix):
    scan = merge_meshes(map(add_degenerate_faces, sparse_upper.values()))
    surface = to_polydata(
        scan, {"FDI": np.repeat([*sparse_upper], [len(mesh.points) for mesh in sparse_upper.values()]).astype("f4")}
    )
    (part,) = read_parts([write_mesh(tmp_path / f"scan{suffix}", surface)], labels=False)
    assert part.mesh.face_centres == pytest.approx(scan.face_centres, abs=1e-3)


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".vtk"])
def test_ras_files_are_converted_to_lps(tmp_path, sparse_upper, suffix):
    in_ras = {fdi: mesh.moved(LPS_TO_RAS) for fdi, mesh in sparse_upper.items()}
    assert_same_teeth(
        read_dentition(write_meshes(tmp_path, in_ras, "{}" + suffix, header="3D Slicer output. SPACE=RAS")),
        sparse_upper,
    )


@pytest.mark.parametrize(
    "corrupt", [duplicate_vertices, reverse_faces, reverse_some_faces, add_degenerate_faces, add_speck]
)
def test_mesh_defects_are_repaired(sparse_upper, corrupt):
    assert_same_teeth(
        assemble_dentition(make_parts({fdi: corrupt(mesh) for fdi, mesh in sparse_upper.items()})), sparse_upper
    )


@pytest.mark.parametrize("seed", range(6))
def test_scheme_is_detected_in_any_pose_and_order_with_missing_teeth(patient, seed):
    rng = np.random.default_rng(seed)
    pose = rotate_about_pivot(np.zeros(3), rng.normal(size=3) * 2, rng.normal(size=3) * 100)
    jaws = [patient.teeth, [f for f in patient.teeth if f < 30], [f for f in patient.teeth if f > 30]][seed % 3]
    meshes = {int(fdi): patient.meshes[fdi].moved(pose) for fdi in rng.permutation([*jaws])[3:]}
    for scheme, number in (("fdi", int), ("universal", UNIVERSAL.get)):
        dentition = assemble_dentition(make_parts(renumber_teeth(meshes, number), "Tooth_{}"))
        assert_same_teeth(dentition, meshes)
        assert dentition.scheme == scheme
        assert scheme in dentition.notes[0].lower()


def test_layout_resolves_numbers_valid_in_both_schemes(patient):
    for teeth, number in (((21, 22, 23, 24, 25, 26, 27), int), ((34, 33, 32, 31, 41, 42, 43), UNIVERSAL.get)):
        meshes = {fdi: patient.meshes[fdi] for fdi in teeth}
        assert_same_teeth(assemble_dentition(make_parts(renumber_teeth(meshes, number))), meshes)


def test_ambiguous_numbers_require_the_numbering_option(patient):
    meshes = {fdi: patient.meshes[fdi] for fdi in (21, 22, 23, 24)}
    identical = {fdi: meshes[22].moved(make_pose(np.eye(3), m.centre - meshes[22].centre)) for fdi, m in meshes.items()}
    collinear = {fdi: m.moved(make_pose(np.eye(3), [6.9 * fdi, 0, 0] - m.centre)) for fdi, m in identical.items()}
    with pytest.raises(InputError, match=r"about equally.*--numbering") as error:
        assemble_dentition(make_parts(collinear))
    assert error.value.remedies == ({"numbering": "fdi"}, {"numbering": "universal"})
    assert list(assemble_dentition(make_parts(collinear), "universal").teeth) == [31, 32, 33, 34]
    assert list(assemble_dentition(make_parts(collinear, "upper {}")).teeth) == [21, 22, 23, 24]


@pytest.mark.parametrize(
    ("array", "number", "gum"),
    [
        ("Universal_ID", UNIVERSAL.get, 33),
        ("Universal_ID", int, 0),
        ("PredictedID", UNIVERSAL.get, 33),
        ("Label", CONSECUTIVE.get, 0),
    ],
)
def test_point_label_arrays_are_read(tmp_path, upper, array, number, gum):
    path = write_mesh(
        tmp_path / "scan 24.vtk", make_labelled_surface(renumber_teeth(upper, number) | {gum: GUM}, array)
    )
    assert_same_teeth(read_dentition([path]), upper)


def test_cell_label_array_is_read(tmp_path, sparse_upper):
    surface = to_polydata(merge_meshes([GUM, *sparse_upper.values()]))
    labels = numpy_to_vtk(
        np.repeat([0, *sparse_upper], [1, *(len(mesh.faces) for mesh in sparse_upper.values())]), deep=True
    )
    labels.SetName("FDI")
    surface.GetCellData().AddArray(labels)
    assert_same_teeth(read_dentition([write_mesh(tmp_path / "scan.vtp", surface)]), sparse_upper)


def test_teeth3ds_sidecar_labels_are_read(tmp_path, sparse_upper):
    write_mesh(tmp_path / "X_upper.obj", to_polydata(merge_meshes([GUM, *sparse_upper.values()])))
    labels = np.repeat([0, *sparse_upper], [3, *(len(mesh.points) for mesh in sparse_upper.values())]).tolist()
    (tmp_path / "X_upper.json").write_text(json.dumps({"jaw": "upper", "labels": labels, "instances": labels}))
    assert_same_teeth(read_dentition([tmp_path]), sparse_upper)
    assert_same_teeth(read_dentition([tmp_path / "X_upper.obj", tmp_path / "X_upper.json"]), sparse_upper)
    (tmp_path / "X_upper.json").write_text(json.dumps({"labels": labels[1:]}))
    with pytest.raises(InputError, match="one number for each"):
        read_dentition([tmp_path])


def test_omitted_parts_are_reported(patient, upper):
    meshes = {55 if fdi == 15 else fdi: mesh for fdi, mesh in upper.items() if fdi != 26}
    extras = [Part("Implant 26", upper[26]), Part("Maxilla", GUM), Part("41", patient.meshes[41])]
    extras += [Part("Tooth_K", patient.meshes[35]), Part("LLD", patient.meshes[34])]
    dentition = assemble_dentition([*make_parts(meshes), *extras])
    assert set(dentition.teeth) == set(upper) - {15}
    assert dentition.teeth[26].kind == "implant"
    for words in ("primary tooth: 55.stl, Tooth_K, LLD", "bone: Maxilla", "too few teeth to orient their jaw: 41"):
        assert words in " ".join(dentition.notes)


def test_segment_name_overrides_segment_id(sparse_upper):
    segments = [Part("Canine tooth, left", mesh, identifier=f"upper_fdi{fdi}") for fdi, mesh in sparse_upper.items()]
    segments[0] = replace(segments[0], name="16", identifier="upper_fdi17")
    assert_same_teeth(assemble_dentition(segments), sparse_upper)


def test_closed_crowns_are_refused_only_when_mirrored(patient):
    closed = {fdi: crown.closed for fdi, crown in fit_crowns(patient).items()}
    assert_same_teeth(assemble_dentition(make_parts(closed)), closed)
    with pytest.raises(InputError, match="--mirrored"):
        assemble_dentition(make_parts(renumber_teeth(closed, get_contralateral)))


@pytest.mark.parametrize(
    ("corrupt", "cause", "remedy"),
    [
        (lambda m: renumber_teeth(m, get_contralateral), "mirrored.*--mirrored", {"mirrored": True}),
        (lambda m: scale_meshes(m, 0.001), "--units m\\)", {"units": "m"}),
        (lambda m: scale_meshes(m, 1 / 25.4), "--units inch", {"units": "inch"}),
        (lambda m: m | {16: m[26], 26: m[16]}, "16.stl, 26.stl.*--renumber", {"renumber": {16: 26, 26: 16}}),
        (lambda m: m | {18: m[17]}, "17.stl and 18.stl are one tooth", {"renumber": {18: 0}}),
        (lambda m: m | {16: merge_meshes([m[16], m[26]])}, "16.stl is in pieces", None),
        (lambda m: m | {16: Mesh(m[16].points * [1, 1, np.nan], m[16].faces)}, "16.stl.*not finite", None),
        (lambda m: renumber_teeth(m, lambda fdi: fdi + 20), "of the upper jaw", None),
        (lambda m: renumber_teeth(m, lambda fdi: UNIVERSAL[fdi] - 1), "shapes and spacing of 11, 12", None),
        (lambda m: {fdi: m[fdi] for fdi in (11, 12, 21)}, "Too few teeth", None),
        (lambda m: {"scan": merge_meshes([GUM, *m.values()])}, "No separate, numbered permanent teeth", None),
    ],
)
def test_invalid_input_error_names_cause_and_remedy(upper, corrupt, cause, remedy):
    with pytest.raises(InputError, match=cause) as error:
        assemble_dentition(make_parts(corrupt(upper)))
    if remedy:
        assert error.value.remedies == (() if "renumber" in remedy else (remedy,))
        assert_same_teeth(assemble_dentition(make_parts(corrupt(upper)), **remedy), upper)


def test_mirrored_option_is_rejected_for_correct_sides(upper):
    with pytest.raises(InputError, match="leave out --mirrored") as error:
        assemble_dentition(make_parts(upper), mirrored=True)
    assert error.value.remedies == ({"mirrored": False},)


def test_repeated_number_is_rejected_unless_the_meshes_are_equal(upper):
    assert_same_teeth(assemble_dentition([*make_parts(upper), Part("11.vtp", upper[11])]), upper)
    with pytest.raises(InputError, match=r"11\.stl and 11\.vtp have the same tooth number"):
        assemble_dentition([*make_parts(upper), Part("11.vtp", upper[12])])


def test_the_wrong_scheme_is_refused_even_when_chosen(upper):
    with pytest.raises(InputError, match="not tooth numbers in FDI"):
        assemble_dentition(make_parts(renumber_teeth(upper, UNIVERSAL.get)), "fdi")


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("suffix", [".stl", ".ply", ".vtp", ".vtk"])
@pytest.mark.parametrize("fraction", [0, 0.02, 0.9])
def test_truncated_mesh_files_are_rejected(tmp_path, sparse_upper, suffix, binary, fraction, capfd):
    path = write_mesh(tmp_path / f"11{suffix}", to_polydata(sparse_upper[11]), binary)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=f"11{suffix} .*(empty|truncated)"):
        read_dentition([path])
    assert capfd.readouterr() == ("", "")


def test_paths_without_teeth_are_rejected(tmp_path):
    (tmp_path / "x.jpg").write_bytes(b"image")
    for path, cause in ((tmp_path, "holds no teeth"), (tmp_path / "x.jpg", "format"), (tmp_path / "y", "not exist")):
        with pytest.raises(InputError, match=cause):
            read_dentition([path])


@pytest.mark.parametrize(
    ("limit", "name", "binary", "cause"),
    [
        ("parts.MAX_FACES", "{}.stl", True, "more than 5 faces"),
        ("parts.MAX_FACES", "{}.stl", False, "more than 5 faces"),
        ("parts.MAX_FACES", "{}.ply", True, "more than 5 faces"),
        ("reading.MAX_BYTES", "{}.ply", True, "is larger than"),
        ("reading.MAX_FILES", "{}.ply", True, "the limit is 5"),
    ],
)
def test_size_limits_are_enforced(tmp_path, sparse_upper, monkeypatch, limit, name, binary, cause):
    monkeypatch.setattr(f"orthoteeth.io.{limit}", 5)
    with pytest.raises(InputError, match=cause):
        read_dentition(write_meshes(tmp_path, sparse_upper, name, binary=binary))


@needs_data
@pytest.mark.parametrize(
    "case",
    [
        *("scans/004-upper.vtp", "scans/068-lower.vtp", "scans/097-upper.vtp", "bites/bite-7", "pairs/pair-4/before"),
        *("whole-teeth/sts", "whole-teeth/openjaw-1", "cbct-labels/sts26-001.nii.gz", "ideal-dentition"),
    ],
)
def test_unusual_real_cases_are_read_as_fdi_without_omissions(case):
    assert [note.code for note in read_dentition([DATA_DIRECTORY / case]).notes] == ["numbering_fdi"]


def test_messages_redact_file_names_and_prefix_options(tmp_path, upper):
    dentition = assemble_dentition([*make_parts(upper), Part("Müller gum.stl", GUM)])
    assert dentition.notes[1].format_text(redact=True) == "Left out, as gum: part of the input."
    with pytest.raises(InputError, match="Müller") as error:
        read_dentition([tmp_path / "Müller.stl"])
    assert "Müller" not in error.value.args[0].format_text(redact=True)
    with pytest.raises(InputError) as error:
        assemble_dentition(make_parts(scale_meshes(upper, 0.1)))
    assert "--cbct-units cm" in error.value.args[0].format_text(option_prefix="cbct-")


@pytest.mark.parametrize("keyword", ["o", "g", "usemtl"])
def test_named_obj_groups_are_teeth(tmp_path, sparse_upper, keyword):
    groups = {"gingiva": GUM} | renumber_teeth(sparse_upper, "Tooth_{}".format)
    assert_same_teeth(read_dentition([write_grouped_obj(tmp_path / "a.obj", groups, keyword)]), sparse_upper)


def test_generated_group_names_do_not_split_a_mesh(tmp_path, sparse_upper):
    groups = renumber_teeth(sparse_upper, "material_{}".format)
    assert len(read_parts([write_grouped_obj(tmp_path / "a.obj", groups, "usemtl")])) == 1


def test_named_stl_solids_are_teeth(tmp_path, sparse_upper):
    solids = [
        write_mesh(tmp_path / "a.stl", to_polydata(mesh), binary=False, header=f"Tooth {fdi}").read_bytes()
        for fdi, mesh in sparse_upper.items()
    ]
    (tmp_path / "a.stl").write_bytes(b"".join(solids))
    assert_same_teeth(read_dentition([tmp_path]), sparse_upper)


@pytest.mark.parametrize(("suffix", "encoding"), [(".obj", "utf-8-sig"), (".obj", "utf-16"), (".ply", "utf-8-sig")])
def test_byte_order_mark_and_decimal_commas_are_read(tmp_path, sparse_upper, suffix, encoding):
    path = write_mesh(tmp_path / f"11{suffix}", to_polydata(sparse_upper[11]), binary=False)
    text = path.read_text()
    path.write_text(text[text.find("v ") if suffix == ".obj" else 0 :].replace(".", ","), encoding)
    assert read_parts([path])[0].mesh.face_centres == pytest.approx(sparse_upper[11].face_centres, abs=1e-3)


def test_zip_archive_is_read_from_any_depth(tmp_path, sparse_upper):
    write_meshes(tmp_path / "export" / "order 7" / "models", sparse_upper)
    archive = Path(shutil.make_archive(tmp_path / "order", "zip", tmp_path / "export"))
    assert_same_teeth(read_dentition([archive]), sparse_upper)
    assert_same_teeth(read_dentition([tmp_path]), sparse_upper)
    archive.write_bytes(archive.read_bytes()[:1000])
    with pytest.raises(InputError, match=r"order\.zip is truncated"):
        read_dentition([archive])


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.vtp", '<VTKFile type="PolyData"><PolyData><Piece NumberOfPoints="2000000000"/></PolyData></VTKFile>'),
        ("a.vtk", "# vtk DataFile Version 3.0\na\nASCII\nDATASET POLYDATA\nPOINTS 2000000000 float\n0 0 0\n"),
        ("a.ply", "ply\nformat ascii 1.0\nelement vertex 2000000000\nproperty float x\nend_header\n0\n"),
        ("a.nrrd", "NRRD0004\ntype: double\ndimension: 3\nsizes: 1000 1000 1000\nencoding: raw\n\n0"),
    ],
)
def test_huge_declared_counts_are_rejected_before_allocation(tmp_path, name, header):
    (tmp_path / name).write_text(header)
    with pytest.raises(InputError, match=r"the limit|truncated"):
        read_parts([tmp_path / name])


def test_jaw_in_an_unsupported_format_is_not_skipped(tmp_path, sparse_upper):
    write_meshes(tmp_path, sparse_upper, "upper {}.stl")
    (tmp_path / "lower.3mf").touch()
    with pytest.raises(InputError, match=r"lower\.3mf seems to hold the other jaw"):
        read_dentition([tmp_path])
