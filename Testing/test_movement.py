"""Movement between two scans that share no vertices."""

import numpy as np
import pytest

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.comparison.movement import movement
from orthoteeth.comparison.region import marked_patch
from orthoteeth.comparison.result import Region
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import invert_pose, make_pose, rotate_about_pivot, to_rotation_vector, transform_points
from orthoteeth.io.transforms import read_transforms
from orthoteeth.reporting.comparison_files import write_movement
from training.comparison import simulation

UPPER, LOWER = (11, 13, 16, 21, 24, 26), (31, 34, 36, 43, 46)
START, LATER = (simulation.sample_pose(np.random.default_rng(seed)) for seed in (1, 2))
REGION_CORNERS = np.array([[-6.0, -4], [6, -4], [7, 6], [-7, 6]])


@pytest.fixture(scope="module")
def teeth(patient):
    return {fdi: patient.meshes[fdi] for fdi in UPPER + LOWER}


@pytest.fixture(scope="module")
def rescanned(teeth):
    """The same crowns on other vertices, with noise and other gum lines."""
    rng = np.random.default_rng(0)
    remeshed = {fdi: simulation.remesh_surface(mesh, rng) for fdi, mesh in teeth.items()}
    return {
        fdi: simulation.add_noise(simulation.raise_gum_line(mesh, rng), rng, 0.02) for fdi, mesh in remeshed.items()
    }


@pytest.fixture
def make_scans(teeth, rescanned):
    """Both scans, each in a pose of its own, of the teeth that have moves."""

    def pose_scans(motions):
        after = {fdi: rescanned[fdi].moved(LATER @ motion) for fdi, motion in motions.items()}
        return Dentition.of({fdi: teeth[fdi].moved(START) for fdi in motions}), Dentition.of(after)

    return pose_scans


def assert_motions(result, motions, teeth):
    assert result.transforms.keys() == motions.keys()
    for fdi, motion in motions.items():
        error = invert_pose(motion) @ invert_pose(START) @ result.transforms[fdi] @ START
        assert np.linalg.norm(transform_points(error, teeth[fdi].centre) - teeth[fdi].centre) < 0.05
        assert np.degrees(np.linalg.norm(to_rotation_vector(error))) < 0.5


def get_bases(result):
    return [record["basis"] for record in result.tables["superimposition"].records()]


def make_palate(spacing, ridges=0.5):
    """A vault above the upper teeth, with ridges."""
    x, y = np.meshgrid(np.arange(-14, 14, spacing), np.arange(-12, 16, spacing), indexing="ij")
    z = 16 - x**2 / 40 + ridges * np.sin(1.1 * y + 0.02 * y**2 + 0.04 * x**2 + np.sin(0.7 * x))
    indices = np.arange(x.size).reshape(x.shape)
    a, b, c, d = (corner.ravel() for corner in (indices[:-1, :-1], indices[:-1, 1:], indices[1:, 1:], indices[1:, :-1]))
    return Mesh(np.c_[x.ravel(), y.ravel(), z.ravel()], np.r_[np.c_[a, b, c], np.c_[a, c, d]])


def mark_rugae(scan):
    return marked_patch(scan, scan.points[np.linalg.norm(scan.points[:, None, :2] - REGION_CORNERS, axis=2).argmin(0)])


def test_reference_teeth_superimpose_both_jaws(teeth, make_scans, tmp_path):
    motions = simulation.sample_tooth_motions(teeth, (16, 26), np.random.default_rng(0))
    before, after = make_scans(motions)
    result = movement(before, after, [16, 26])
    assert_motions(result, motions, teeth)
    assert get_bases(result) == ["reference teeth", "the upper jaw, through the bite"] and not result.findings
    write_movement(tmp_path, result, after)
    np.testing.assert_allclose(read_transforms(tmp_path / "transforms.json")[11], result.transforms[11], atol=1e-9)
    assert (tmp_path / "movements.csv").read_text().startswith("fdi,mesial_mm,")


def test_best_fit_ignores_moved_teeth_and_signs_are_anatomical(teeth, make_scans):
    crowns = fit_crowns(Dentition.of({fdi: teeth[fdi] for fdi in UPPER}))
    motions = dict.fromkeys(UPPER, np.eye(4))
    for fdi, angle in ((13, 10), (24, 70)):
        axis = np.cross(crowns[fdi].mesial, crowns[fdi].buccal)
        motions[fdi] = rotate_about_pivot(
            crowns[fdi].centre, np.radians(angle) * axis, crowns[fdi].mesial - 0.5 * crowns[fdi].buccal
        )
    result = movement(*make_scans(motions))
    assert_motions(result, motions, teeth)
    table = {fdi: values for fdi, *values in result.tables["movements"].rows}
    np.testing.assert_allclose(table[13][:3], [1, -0.5, 0], atol=0.06)
    np.testing.assert_allclose([table[13][5], table[24][5]], [10, 70], atol=0.6)
    assert "relative movement only" in get_bases(result)[0] and "relative movement only" in result.notes[0]


def test_jaw_out_of_occlusion_uses_best_fit(teeth, make_scans):
    before, after = make_scans(dict.fromkeys(teeth, np.eye(4)))
    separation = dict.fromkeys(UPPER, np.eye(4)) | dict.fromkeys(
        LOWER, rotate_about_pivot(np.zeros(3), [0, 0.5, 0], 20.0)
    )
    result = movement(before, after.moved(separation), [11, 16, 26])
    assert_motions(result, dict.fromkeys(teeth, np.eye(4)), teeth)
    assert get_bases(result) == ["reference teeth", "best fit (relative movement only)"]


def test_given_transform_is_applied_and_validated(teeth, make_scans):
    motions = dict.fromkeys(LOWER, make_pose(np.eye(3), [0, 1.5, 0]))
    assert_motions(movement(*make_scans(motions), (START @ invert_pose(LATER)).round(5)), motions, teeth)
    with pytest.raises(InputError, match="carries the second scan onto the first"):
        movement(*make_scans(motions), LATER @ invert_pose(START))
    with pytest.raises(InputError, match="not rigid"):
        movement(*make_scans(motions), np.diag([2.0, 1, 1, 1]))


def test_region_measures_shared_movement(teeth, make_scans):
    motions = dict.fromkeys(UPPER, make_pose(np.eye(3), [0, 3.5, -1]))
    result = movement(
        *make_scans(motions), Region(mark_rugae(make_palate(0.4)).moved(START), make_palate(0.33).moved(LATER))
    )
    assert_motions(result, motions, teeth)
    assert get_bases(result) == ["marked region"]


@pytest.mark.parametrize(("first", "second", "cause"), [(0, 0, "could slide"), (0.5, 0, "is not found")])
def test_smooth_or_changed_region_is_rejected(make_scans, first, second, cause):
    region = Region(mark_rugae(make_palate(0.4, first)).moved(START), make_palate(0.33, second).moved(LATER))
    with pytest.raises(InputError, match=cause):
        movement(*make_scans(dict.fromkeys(UPPER[:4], np.eye(4))), region)


def test_region_points_must_lie_on_scan():
    assert 200 < mark_rugae(make_palate(0.4)).areas.sum() < 320
    with pytest.raises(InputError, match="from the first scan"):
        marked_patch(make_palate(0.4), np.array([[0.0, 0, 40]]))


def test_unmeasured_and_moved_reference_teeth_are_reported(teeth, make_scans):
    before, after = make_scans(dict.fromkeys(UPPER, np.eye(4)) | {26: make_pose(np.eye(3), [0, 2, 0])})
    after = Dentition.of({fdi: mesh for fdi, mesh in after.meshes.items() if fdi != 13})
    restored = Dentition.of(
        before.meshes | {24: teeth[36].moved(make_pose(np.eye(3), teeth[24].centre - teeth[36].centre)).moved(START)}
    )
    result = movement(restored, after, [11, 16, 21, 26])
    assert list(result.transforms) == [11, 16, 21, 26]
    for text in ("Reference tooth 26 moved 2.0 mm", "misnumbered?): 24.", "only in the first scan: 13."):
        assert any(text in finding for finding in result.findings)
    with pytest.raises(InputError, match="Cannot superimpose on 13: not in both"):
        movement(before, after, [13])


def test_different_teeth_are_rejected(teeth):
    before = Dentition.of({fdi: teeth[fdi] for fdi in UPPER[:4]})
    with pytest.raises(InputError, match="share no tooth"):
        movement(before, Dentition.of({fdi: teeth[fdi] for fdi in LOWER}))
    with pytest.raises(InputError, match="this patient's"):
        movement(before, before.moved(dict.fromkeys(UPPER, np.diag([1.25, 0.8, 1.2, 1]))))
