"""Segmenting raw scans."""

import json
import zlib

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from shared_data import needs_data

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.errors import Cancelled, InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.rigid import make_pose
from orthoteeth.io.reading import read_parts
from orthoteeth.networks.weights import choose_weights
from orthoteeth.segmentation.scans.inputs import LinearMap
from orthoteeth.segmentation.scans.network import ScanNetworkConfig, ScanNetworks, get_slot_numbers
from orthoteeth.segmentation.scans.pipeline import segment_scan
from orthoteeth.segmentation.scans.quality_flags import flag_crowns
from training.datasets import DATA_DIRECTORY
from training.scans import train
from training.scans.casts import add_base, embed_in_cast
from training.scans.dentition_augmentation import close_gap
from training.scans.evaluate import compute_tooth_ious
from training.scans.jaws import build_labelled_scan, normalise_pose, read_labelled_scan
from training.scans.samples import build_non_dental_mesh

POSE = make_pose(Rotation.from_rotvec([2.0, -1.1, 0.7]).as_matrix(), [80, -300, 12])


@pytest.fixture(scope="module")
def lower(patient):
    return build_labelled_scan(patient, "lower")


@pytest.fixture(scope="module")
def lower_result(lower):
    return segment_scan(lower[0])


def assert_segmented(scan, expected, min_iou=0.75, min_mean_iou=0.9):
    assert set(scan.labels) == set(expected)
    scores = list(compute_tooth_ious(scan.mesh, scan.labels, expected).values())
    assert min(scores) > min_iou
    assert np.mean(scores) > min_mean_iou


def test_finds_the_jaw_and_each_tooth(lower_result, lower):
    assert lower_result.jaw == "lower"
    assert_segmented(lower_result, lower[1])
    assert not any(flag.misfit for flag in lower_result.quality_flags.values())
    assert np.array_equal(lower_result.mesh.faces, lower[0].faces)
    assert len(lower_result.gum.faces) + sum(len(tooth.faces) for tooth in lower_result.teeth.values()) == len(
        lower_result.labels
    )


def test_labels_are_invariant_to_pose_units_and_face_order(lower_result, lower):
    rng, mesh = np.random.default_rng(0), lower[0].moved(POSE)
    order = rng.permutation(len(mesh.faces))
    corners = mesh.points[mesh.faces[order][:, ::-1]] / 1000  # inside out, unmerged and in metres
    collapsed = corners[:50][:, [0, 0, 1]]
    points = np.vstack([corners, collapsed]).reshape(-1, 3)
    scan = segment_scan(Mesh(points, np.arange(len(points)).reshape(-1, 3)), units="m")
    assert np.mean(scan.labels[: len(order)] == lower_result.labels[order]) > 0.995
    assert [note.code for note in scan.notes] == ["scan_inside_out"] and not lower_result.notes
    assert np.allclose(scan.teeth[36].centre, lower_result.teeth[36].moved(POSE).centre, atol=0.05)


def test_an_upper_cast_with_a_base_and_missing_teeth(patient):
    incomplete = Dentition.of({fdi: mesh for fdi, mesh in patient.meshes.items() if fdi not in (15, 22)})
    cast = add_base(normalise_pose(*build_labelled_scan(incomplete, "upper")), np.random.default_rng(1))
    scan = segment_scan(cast.mesh.moved(POSE))
    assert scan.jaw == "upper"
    assert_segmented(scan, np.r_[get_slot_numbers("upper"), 0][cast.slots], 0.7, 0.88)


def test_lumps_on_a_cast_are_not_teeth(lower):
    cast = embed_in_cast(normalise_pose(*lower), np.random.default_rng(0))
    assert_segmented(segment_scan(cast.mesh.moved(POSE)), np.r_[get_slot_numbers("lower"), 0][cast.slots])


def test_a_drifted_second_molar_is_correctly_numbered_or_flagged(lower):
    drifted = close_gap(normalise_pose(*lower), get_slot_numbers("lower").index(36), 0.7, np.random.default_rng(0))
    scan = segment_scan(drifted.mesh)
    assert len(scan.teeth) == 13
    assert 36 in scan.quality_flags or [note.teeth for note in scan.notes] == [(36,)]


def test_one_quadrant_and_a_chosen_jaw(patient):
    mesh, expected = build_labelled_scan(Dentition.of({fdi: patient.meshes[fdi] for fdi in range(33, 38)}), "lower")
    assert_segmented(segment_scan(mesh.moved(POSE)), expected)
    forced = segment_scan(mesh, "upper")
    assert sorted(forced.teeth) == list(range(13, 18))
    assert "looks like the lower" in forced.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_other_objects_are_refused(seed):
    with pytest.raises(InputError, match=r"rock\.stl does not look like a scan"):
        segment_scan(build_non_dental_mesh(np.random.default_rng(seed)), name="rock.stl")


def test_both_jaws_in_one_mesh_are_refused(patient, lower):
    with pytest.raises(InputError, match="separate meshes"):
        segment_scan(merge_meshes([lower[0], build_labelled_scan(patient, "upper")[0]]))


def test_wrong_units_and_non_finite_coordinates_are_reported(lower):
    mesh = lower[0]
    with pytest.raises(InputError, match="--units m") as error_info:
        segment_scan(Mesh(mesh.points / 1000, mesh.faces))
    assert error_info.value.remedies == ({"units": "m"},)
    with pytest.raises(InputError, match="not finite"):
        segment_scan(Mesh(np.vstack([[np.nan] * 3, mesh.points[1:]]), mesh.faces))


def test_segmentation_can_be_cancelled(lower):
    with pytest.raises(Cancelled):
        segment_scan(lower[0], is_cancelled=lambda: True)


def test_a_small_molar_in_a_premolar_position_is_a_misfit(patient):
    meshes = {fdi: mesh for fdi, mesh in patient.meshes.items() if 30 < fdi < 40}
    molar = meshes[36]
    meshes[35] = Mesh((molar.points - molar.centre) * 0.88 + meshes[35].centre, molar.faces)
    flags = flag_crowns(fit_crowns(Dentition.of(meshes)), dict.fromkeys(meshes, 9.0) | {31: 0.5})
    assert {fdi: flag.misfit for fdi, flag in flags.items()} == {31: False, 35: True}
    assert "primary" in flags[35].reason


def test_brackets_are_not_flagged(patient):
    meshes = {}
    for fdi, crown in fit_crowns(Dentition.of({fdi: patient.meshes[fdi] for fdi in range(21, 27)})).items():
        mesh = patient.meshes[fdi]
        x, y, z = ((mesh.points - crown.landmarks["facial"]) @ crown.frame[:3, :3]).T
        block = (np.abs(x) < 1.7) & (np.abs(z) < 1.7) & (y > -1.5)
        meshes[fdi] = Mesh(mesh.points + 2 * np.outer(block, crown.buccal), mesh.faces)
    assert not flag_crowns(fit_crowns(Dentition.of(meshes)), dict.fromkeys(meshes, 9.0))


@pytest.mark.parametrize("transpose", [False, True])
def test_sparse_product_and_its_gradient_match_the_dense_ones(transpose):
    generator = torch.Generator().manual_seed(0)
    columns, values = torch.randint(5, (7, 3), generator=generator), torch.rand(7, 3, generator=generator)
    dense = torch.zeros(7, 6).scatter_add(1, columns, values)
    dense = dense.T if transpose else dense
    features = torch.rand(dense.shape[1], 2, generator=generator, requires_grad=True)
    product = LinearMap(columns, values, 6)(features, transpose=transpose)
    product.sum().backward()
    assert torch.allclose(product, dense @ features)
    assert torch.allclose(features.grad[:, 0], dense.sum(0))


@needs_data
def test_a_held_out_scan():
    mesh, expected = read_labelled_scan(DATA_DIRECTORY / "scans" / "003-upper.vtp")
    assert_segmented(segment_scan(mesh.moved(POSE)), expected)


@needs_data
@pytest.mark.parametrize("jaw", ["upper", "lower"])
def test_a_real_cast_has_14_teeth(jaw):
    scan = segment_scan(read_parts([DATA_DIRECTORY / "raw-scans" / f"normal-cast-{jaw}.ply"])[0].mesh)
    assert sorted(scan.teeth) == sorted(get_slot_numbers(jaw)[1:-1])


@needs_data
def test_a_childs_primary_molars_are_flagged():
    flags = segment_scan(read_labelled_scan(DATA_DIRECTORY / "scans" / "072-lower.vtp")[0]).quality_flags
    assert {fdi for fdi, flag in flags.items() if flag.misfit} == {33, 34, 35, 43, 44, 45}


def test_fine_tuning_on_teeth3ds_files(patient, tmp_path, capsys):
    mesh, labels = build_labelled_scan(Dentition.of({fdi: patient.meshes[fdi] for fdi in range(33, 38)}), "lower")
    vertex_labels = np.zeros(len(mesh.points), int)
    vertex_labels[mesh.faces[labels > 0]] = labels[labels > 0, None]
    lines = [f"v {x} {y} {z}" for x, y, z in mesh.points] + [f"f {a} {b} {c}" for a, b, c in mesh.faces + 1]
    data, model = tmp_path / "data", tmp_path / "own.npz"
    data.mkdir()
    for name in ("A1_lower", "B2_lower", "unlabelled_lower"):
        (data / f"{name}.obj").write_text("\n".join(lines))
    for name in ("A1_lower", "B2_lower"):
        (data / f"{name}.json").write_text(json.dumps({"labels": vertex_labels.tolist()}))
    train.main([str(data), "-o", str(model), "--fine-tune", "--steps", "2", "--device", "cpu"])
    printed = capsys.readouterr().out
    assert "2 of 3 cases" in printed
    assert float(printed.partition("IoU, new model: ")[2].split()[0]) > 0.85
    assert not np.array_equal(
        *(choose_weights("scans", models).arrays["scout.last.weight"] for models in ([], [model]))
    )


def test_the_parameter_names_and_shapes_are_those_of_stored_models():
    """The digest is of the arrays in release 0.2.0's model, whose layout users' own models have."""
    layout = sorted(
        (name, tuple(value.shape)) for name, value in ScanNetworks(ScanNetworkConfig()).state_dict().items()
    )
    assert zlib.crc32(repr(layout).encode()) == 356505903
