"""Telling jaws that are in occlusion from jaws that are not, and closing them with a bite scan."""

import numpy as np
import pytest
from shared_data import needs_data

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.arrangement.bite import is_in_occlusion, register_to_bite
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.rigid import make_pose, rotate_about_pivot, transform_points
from orthoteeth.io.reading import read_dentition
from training.datasets import DATA_DIRECTORY

ORIGIN = np.zeros(3)
POSES = [
    rotate_about_pivot(ORIGIN, rotation, 30 * np.array(rotation))
    for rotation in ([1, 2, -0.5], [-2, 0.3, 1], [0.2, -1, 2.5])
]


@pytest.fixture(scope="module")
def crowns(patient):
    return fit_crowns(patient)


def move_lower_jaw(crowns, matrix):
    return {fdi: crown.moved(matrix) if fdi > 30 else crown for fdi, crown in crowns.items()}


def simulate_bite_scan(meshes):
    """What a scanner sees of the left back teeth from the cheek, with noise, in a pose of its own."""
    merged = merge_meshes(mesh for fdi, mesh in meshes.items() if fdi // 10 in (2, 3) and fdi % 10 > 2)
    seen = merged.select_faces(merged.area_vectors[:, 0] > 0.3 * merged.areas)
    return Mesh(seen.points + np.random.default_rng(0).normal(0, 0.02, seen.points.shape), seen.faces).moved(POSES[2])


def test_occlusion_holds_in_any_pose_and_with_a_skeletal_discrepancy(crowns):
    assert is_in_occlusion({fdi: crown.moved(POSES[0]) for fdi, crown in crowns.items()})
    assert is_in_occlusion(move_lower_jaw(crowns, make_pose(np.eye(3), [2, 7, -0.5])))
    assert is_in_occlusion({fdi: crown for fdi, crown in crowns.items() if fdi % 10 < 4})


@pytest.mark.parametrize(
    "matrix",
    [
        make_pose(np.eye(3), [0, 0, -6]),
        make_pose(np.eye(3), [0, 0, 3]),
        make_pose(np.eye(3), [0, -4, 0.5]),
        make_pose(np.eye(3), [40, 0, 0]),
        rotate_about_pivot(ORIGIN, [0, np.pi, 0]),
    ],
)
def test_jaws_that_are_apart_or_in_each_other_are_not_in_occlusion(crowns, matrix):
    assert not is_in_occlusion(move_lower_jaw(crowns, matrix))


def test_one_jaw_is_not_in_occlusion(crowns):
    assert not is_in_occlusion({fdi: crown for fdi, crown in crowns.items() if fdi < 30})


@pytest.mark.parametrize("winding", [1, -1])
def test_a_bite_scan_closes_jaws_from_any_poses(patient, winding):
    separation = patient.moved({fdi: POSES[fdi > 30] for fdi in patient.teeth})
    scan = simulate_bite_scan(patient.meshes)
    closed, transforms = register_to_bite(separation, Mesh(scan.points, scan.faces[:, ::winding]))
    for fdi, mesh in closed.meshes.items():
        assert mesh.centre == pytest.approx(transform_points(POSES[0], patient.meshes[fdi].centre), abs=0.15)
        assert mesh.points == pytest.approx(transform_points(transforms[fdi], separation.meshes[fdi].points))
    assert "registered to the bite scan" in closed.notes[-1]


def test_bite_scans_that_do_not_fit_are_refused(patient):
    scan, meshes = simulate_bite_scan(patient.meshes), patient.meshes
    opened = {fdi: mesh.moved(make_pose(np.eye(3), [0, 0, -8 * (fdi > 30)])) for fdi, mesh in meshes.items()}
    for dentition, bite, cause in (
        (patient, Mesh(1.1 * scan.points, scan.faces), "does not match the upper teeth"),
        (
            patient,
            simulate_bite_scan({fdi: mesh for fdi, mesh in meshes.items() if fdi < 30}),
            "does not match the lower teeth",
        ),
        (patient, simulate_bite_scan(opened), "not closed"),
        (patient, Mesh(scan.points / 1000, scan.faces), "millimetres"),
        (Dentition.of({fdi: mesh for fdi, mesh in meshes.items() if fdi < 30}), scan, "only one was given"),
    ):
        with pytest.raises(InputError, match=cause):
            register_to_bite(dentition, bite)


@needs_data
def test_real_bites_are_in_occlusion_and_real_scan_pairs_are_not():
    assert is_in_occlusion(fit_crowns(read_dentition([DATA_DIRECTORY / "bites" / "bite-5"])))
    assert not is_in_occlusion(fit_crowns(read_dentition(sorted(DATA_DIRECTORY.glob("scans/013-*")))))
