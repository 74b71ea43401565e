"""Label maps and Slicer's segmentation files, with simple shapes for teeth."""

import tracemalloc

import numpy as np
import pytest
import SimpleITK as sitk
import vtk
from shared_data import needs_data

from orthoteeth.anatomy.jaw_frame import get_typical_centre
from orthoteeth.anatomy.numbering import FROM_UNIVERSAL, PERMANENT, get_tooth_name
from orthoteeth.errors import InputError
from orthoteeth.geometry.polydata import to_polydata
from orthoteeth.geometry.rigid import make_pose, to_rotation_matrix
from orthoteeth.io import volumes
from orthoteeth.io.assembly import assemble_dentition
from orthoteeth.io.parts import LPS_TO_RAS
from orthoteeth.io.reading import read_dentition
from training.datasets import DATA_DIRECTORY

TEETH = (16, 14, 13, 11, 21, 22, 25, 27)
TILT = to_rotation_matrix([0.3, -0.2, 0.5])
SPACING, ORIGIN = np.array([0.4, 0.4, 0.5]), np.array([-34.0, -24, -8])


def make_label_map(value=int):
    """Return a label map in which each tooth tapers superiorly, like an upper tooth with its root."""
    points = np.moveaxis(np.mgrid[:56, :140, :170][::-1], 0, -1) * SPACING + ORIGIN
    labels = np.zeros(points.shape[:3], np.uint8)
    for fdi in TEETH:
        x, y, z = np.moveaxis(points - get_typical_centre(fdi), -1, 0)
        radius = np.sqrt(x**2 + y**2 + (z * np.where(z > 0, 0.25, 1)) ** 2)
        labels[(radius < 3.3) & (np.hypot(x, y) < 3.3 - 0.22 * z)] = value(fdi)
    return labels


def write_volume(path, labels, header=(), change=lambda image: image):
    image = sitk.GetImageFromArray(labels, isVector=labels.ndim == 4)
    image.SetSpacing(SPACING.tolist())
    image.SetOrigin(ORIGIN.tolist())
    image = change(image)
    for key, text in dict(header).items():
        image.SetMetaData(key, str(text))
    sitk.WriteImage(image, str(path), useCompression=True)
    return path


@pytest.fixture(scope="module")
def labels():
    return make_label_map()


@pytest.fixture(scope="module")
def expected(tmp_path_factory, labels):
    return read_dentition([write_volume(tmp_path_factory.mktemp("clean") / "teeth.nrrd", labels)]).meshes


def assert_same_teeth(dentition, expected):
    assert list(dentition.teeth) == list(expected)
    for fdi, mesh in dentition.meshes.items():
        assert mesh.centre == pytest.approx(expected[fdi].centre, abs=0.01)
        assert mesh.areas.sum() == pytest.approx(expected[fdi].areas.sum(), rel=0.002)


def test_surfaces_are_closed_and_match_voxel_position_and_volume(labels, expected):
    assert sorted(expected) == sorted(TEETH)
    for fdi, mesh in expected.items():
        assert not len(mesh.boundary)
        assert mesh.centre[:2] == pytest.approx(get_typical_centre(fdi)[:2], abs=0.1)
        volume = np.vdot(mesh.face_centres, mesh.area_vectors) / 3
        assert volume == pytest.approx((labels == fdi).sum() * SPACING.prod(), rel=0.07)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("Zähne 1.nii.gz", lambda image: image),
        ("permuted.mha", lambda image: sitk.PermuteAxes(image, [2, 0, 1])),
        ("left-handed.nrrd", lambda image: sitk.Flip(image, [True, False, False])),
        ("float.nii", lambda image: sitk.Cast(image, sitk.sitkFloat32)),
        ("nearly whole.nrrd", lambda image: sitk.Cast(image, sitk.sitkFloat64) * 0.9999),
        ("all flipped.mhd", lambda image: sitk.Flip(sitk.Cast(image, sitk.sitkInt8), [True] * 3)),
    ],
)
def test_format_axis_order_and_dtype_do_not_change_the_surfaces(tmp_path, labels, expected, name, change):
    assert_same_teeth(read_dentition([write_volume(tmp_path / name, labels, change=change)]), expected)


def make_ball(radius, spacing, centre=(0.37, -0.21, 0.13)):
    """Return the mask of a ball, its oblique IJK-to-LPS matrix, and its centre."""
    counts = (2 * (radius + 2) / np.array(spacing)).astype(int)
    k, j, i = np.ix_(*((np.arange(n) - n / 2) * step for n, step in zip(counts[::-1], spacing[::-1], strict=True)))
    matrix = make_pose(TILT * spacing, TILT @ (-counts / 2 * spacing) + centre)
    return (i**2 + j**2 + k**2 < radius**2).astype(np.uint8), matrix, np.array(centre)


@pytest.mark.parametrize(
    ("radius", "spacing", "bias", "max_error"),
    [
        (5, (0.3, 0.3, 0.3), 0.03, 0.1),
        (5, (0.15, 0.15, 0.15), 0.02, 0.06),
        (5, (0.1, 0.2, 0.6), 0.03, 0.3),
        (12, (0.3, 0.3, 0.3), 0.02, 0.12),  # as large as merged teeth
        (20, (0.3, 0.3, 0.3), 0.02, 0.2),  # as large as bone
    ],
)
def test_fine_anisotropic_and_oblique_voxels_give_the_true_surface(radius, spacing, bias, max_error):
    voxels, matrix, centre = make_ball(radius, spacing)
    (part,) = volumes.mesh_label_map(voxels, matrix, "ball")
    errors = np.linalg.norm(part.mesh.points - centre, axis=1) - radius
    assert abs(errors.mean()) < bias and np.abs(errors).max() < max_error
    assert not len(part.mesh.boundary) and np.vdot(part.mesh.face_centres, part.mesh.area_vectors) > 0


def test_pulp_is_filled_in_pooled_voxels():
    voxels, matrix, _ = make_ball(5, (0.15,) * 3)
    (whole,) = volumes.mesh_label_map(voxels, matrix, "ball")
    voxels[41:52, 41:52, 20:70], voxels[30:35, 30:35, 40:45] = 2, 0
    tooth, _ = volumes.mesh_label_map(voxels, matrix, "ball")
    assert tooth.mesh.areas.sum() == pytest.approx(whole.mesh.areas.sum(), rel=1e-3)


def test_label_map_in_metres_requires_the_units_option(labels, expected):
    parts = volumes.mesh_label_map(labels, make_pose(np.diag(SPACING / 1000), ORIGIN / 1000), "a.nii")
    with pytest.raises(InputError, match="--units m"):
        assemble_dentition(parts)
    assert_same_teeth(assemble_dentition(parts, units="m"), expected)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_upper_case_suffixes_are_read(tmp_path, labels, expected, suffix):
    assert_same_teeth(
        read_dentition([write_volume(tmp_path / f"a{suffix}", labels).rename(tmp_path / f"B{suffix.upper()}")]),
        expected,
    )


def test_specks_pulps_and_bone_change_no_tooth_and_are_reported(tmp_path, labels, expected):
    noisy = labels.copy()
    noisy[1:3, 1:3, 1:3], noisy[5, 100, 80], noisy[-6:] = 16, 17, 2
    x, y, z = np.round((get_typical_centre(13) - ORIGIN) / SPACING).astype(int)
    noisy[z - 2 : z + 10, y - 1 : y + 2, x - 1 : x + 2] = 113
    dentition = read_dentition([write_volume(tmp_path / "a.nrrd", noisy)])
    assert_same_teeth(dentition, expected)
    for words in ("speck: label 17", "pulp: label 113", "as bone: label 2"):
        assert words in " ".join(dentition.notes)


def test_universal_label_values_are_read(tmp_path, expected):
    universal = {fdi: number for number, fdi in FROM_UNIVERSAL.items()}
    assert_same_teeth(read_dentition([write_volume(tmp_path / "a.nrrd", make_label_map(universal.get))]), expected)


def test_per_tooth_masks_are_read_and_empty_ones_reported(tmp_path, labels, expected):
    for fdi in (*TEETH, 18):
        write_volume(
            tmp_path / f"{get_tooth_name(fdi).replace(' ', '_')}_fdi{fdi}.nii.gz", (labels == fdi).astype(np.uint8)
        )
    assert_same_teeth(dentition := read_dentition([tmp_path]), expected)
    assert "empty or a speck: upper_right_third_molar" in " ".join(dentition.notes)
    with pytest.raises(InputError, match=r"fdi18\.nii\.gz is empty"):
        read_dentition(list(tmp_path.glob("*18*")))


def test_layered_seg_nrrd_is_numbered_by_segment_names(tmp_path, labels, expected):
    layers, header = np.zeros((*labels.shape, 2), np.uint8), {}
    for index, fdi in enumerate(TEETH):
        layers[labels == fdi, index % 2] = 1 + index // 2
        fields = {
            "ID": f"Segment_{index}",
            "Name": get_tooth_name(fdi),
            "Layer": index % 2,
            "LabelValue": 1 + index // 2,
        }
        header |= {f"Segment{index}_{key}": text for key, text in fields.items()}
    assert_same_teeth(read_dentition([write_volume(tmp_path / "a.seg.nrrd", layers, header)]), expected)


def test_seg_vtm_is_converted_from_ras(tmp_path, expected):
    blocks, writer = vtk.vtkMultiBlockDataSet(), vtk.vtkXMLMultiBlockDataWriter()
    for index, (fdi, mesh) in enumerate(expected.items()):
        surface, name = to_polydata(mesh.moved(LPS_TO_RAS)), vtk.vtkStringArray()
        name.SetName("Segment_Name")
        name.InsertNextValue(f"Tooth {fdi}")
        surface.GetFieldData().AddArray(name)
        blocks.SetBlock(index, surface)
    writer.SetInputData(blocks)
    writer.SetFileName(str(tmp_path / "a.seg.vtm"))
    writer.Write()
    assert_same_teeth(read_dentition([tmp_path]), expected)
    next(tmp_path.glob("*/*.vtp")).unlink()
    with pytest.raises(InputError, match="damaged"):
        read_dentition([tmp_path])


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda labels: np.random.default_rng(0).integers(-1000, 3000, labels.shape, np.int16), "intensities"),
        (lambda labels: np.random.default_rng(0).integers(0, 60, labels.shape, np.uint8), "intensities"),
        (lambda labels: labels * np.float32(0.37), "intensities"),
        (lambda labels: np.where(labels, labels, np.nan), "intensities"),
        (lambda labels: labels[16], "2 dimensions"),
    ],
)
def test_non_label_volumes_are_rejected(tmp_path, labels, corrupt, cause):
    sitk.WriteImage(sitk.GetImageFromArray(corrupt(labels)), str(tmp_path / "a.nrrd"))
    with pytest.raises(InputError, match=f"a.nrrd.*{cause}"):
        read_dentition([tmp_path])


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_truncated_label_map_is_rejected(tmp_path, labels, name):
    path = write_volume(tmp_path / name, labels)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="truncated"):
        read_dentition([path])


def test_voxel_limit_is_enforced(tmp_path, labels, monkeypatch):
    monkeypatch.setattr(volumes, "MAX_VOXELS", 1000)
    with pytest.raises(InputError, match="more than 1,000 voxels"):
        read_dentition([write_volume(tmp_path / "a.nrrd", labels)])


@needs_data
def test_published_label_map_is_read_with_the_suggested_options():
    path = DATA_DIRECTORY / "as-published" / "fdi-labels-mirrored.nii.gz"
    parts = volumes.read_volume(path)
    with pytest.raises(InputError, match="--mirrored"):
        assemble_dentition(parts)
    with pytest.raises(InputError, match=r"label 46 .* in the other jaw.*--renumber"):
        assemble_dentition(parts, mirrored=True)
    dentition = assemble_dentition(parts, mirrored=True, renumber={46: 16, 16: 17, 47: 46, 48: 47})
    assert set(PERMANENT) - set(dentition.teeth) == {38, 48}


@needs_data
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("fdi-labels-cut-roots.nii.gz", "mirrored"),
        ("teeth-merged-by-jaw.nii.gz", "orthoteeth segment"),
        ("scan-colour-labels.ply", "orthoteeth segment"),
    ],
)
def test_unusable_published_files_name_the_cause(name, cause):
    with pytest.raises(InputError, match=cause):
        read_dentition([DATA_DIRECTORY / "as-published" / name])


@pytest.mark.parametrize("spacing", [0.3, 0.5])
def test_meshing_preserves_the_length_of_a_tapered_root(spacing):
    """A capsule of 20 mm has end radii of 3 and 0.8 mm. Its length is averaged over random grid offsets."""
    axis, lengths = TILT[:, 2], []
    grid = np.moveaxis(np.indices([int(26 / spacing)] * 3)[::-1], 0, -1) * spacing - 13
    for offset in np.random.default_rng(0).uniform(0, spacing, (8, 3)):
        along = np.clip((grid + offset) @ axis, -7, 9.2)
        mask = np.linalg.norm(grid + offset - along[..., None] * axis, axis=-1) < np.interp(along, [-7, 9.2], [3, 0.8])
        (part,) = volumes.mesh_label_map(mask.astype(np.uint8), make_pose(spacing * np.eye(3), np.zeros(3)), "a")
        lengths.append(np.ptp(part.mesh.points @ axis))
    assert np.mean(lengths) == pytest.approx(20, abs=0.1)


def test_pulp_in_a_separate_mask_fills_its_tooth(tmp_path, labels, expected):
    x, y, z = np.round((get_typical_centre(13) - ORIGIN) / SPACING).astype(int)
    pulp = np.zeros(labels.shape, bool)
    pulp[z - 2 :, y - 2 : y + 2, x - 2 : x + 2] = True
    pulp &= labels == 13
    paths = [
        write_volume(tmp_path / "teeth.nrrd", labels * ~pulp),
        write_volume(tmp_path / "pulp.nrrd", np.uint8(pulp)),
    ]
    hollow, filled = (read_dentition(paths[:count]).meshes[13] for count in (1, 2))
    assert hollow.areas.sum() > 1.1 * expected[13].areas.sum()
    assert filled.areas.sum() == pytest.approx(expected[13].areas.sum(), rel=0.03)


def test_distant_specks_do_not_allocate_their_bounding_box():
    voxels = np.zeros((300, 300, 300), np.uint8)
    voxels[:3, :3, :3] = voxels[-3:, -3:, -3:] = 11
    tracemalloc.start()
    volumes.mesh_label_map(voxels, make_pose(0.3 * np.eye(3), np.zeros(3)), "a")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 4 * voxels.size
