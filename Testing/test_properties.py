"""Seeded cases with teeth missing: no result depends on the pose of the input, or on the order of its teeth."""

import numpy as np
import pytest
from root_helpers import is_one_closed_surface
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.arrangement.pipeline import arrange
from orthoteeth.comparison.compare import compare
from orthoteeth.comparison.movement import movement
from orthoteeth.geometry.rigid import invert_pose, make_pose, rotate_about_pivot, transform_points
from orthoteeth.inpainting.pipeline import inpaint
from orthoteeth.io.assembly import assemble_dentition
from orthoteeth.io.parts import Part


class RandomCase:
    """A run of one jaw's teeth, of which one to three are missing, and the same teeth posed and listed otherwise."""

    def __init__(self, patient, seed, length=14):
        self.rng = np.random.default_rng(seed)
        teeth = select_row(patient.teeth, [*ROWS][seed % 2])[self.rng.integers(15 - length) :][:length]
        self.kept = sorted(self.rng.permutation(teeth)[self.rng.integers(1, 4) :].tolist())
        self.plain = patient.moved(dict.fromkeys(self.kept, np.eye(4)))
        self.pose = self.any_pose()
        self.posed = self.read(self.plain, self.pose)

    def any_pose(self):
        return make_pose(Rotation.from_quat(self.rng.normal(size=4)).as_matrix(), self.rng.normal(0, 100, 3))

    def read(self, dentition, pose):
        order = self.rng.permutation(self.kept)
        return assemble_dentition([Part(f"FDI {fdi}", dentition.meshes[fdi].moved(pose)) for fdi in order])

    def assert_alike(self, transforms, posed_transforms, within_mm):
        assert sorted(transforms) == sorted(posed_transforms) == self.kept
        for fdi, mesh in self.plain.meshes.items():
            there = transform_points(invert_pose(self.pose) @ posed_transforms[fdi] @ self.pose, mesh.points)
            assert np.linalg.norm(there - transform_points(transforms[fdi], mesh.points), axis=1).max() < within_mm, fdi


@pytest.mark.parametrize("seed", range(4))
def test_a_setup(patient, seed):
    case = RandomCase(patient, seed)
    plain, posed = (arrange(teeth).setups[0] for teeth in (case.plain, case.posed))
    case.assert_alike(plain.transforms, posed.transforms, 0.05)
    assert np.allclose(plain.tables["movements"].rows, posed.tables["movements"].rows, atol=0.3)
    for matrix in posed.transforms.values():
        assert np.allclose(matrix @ invert_pose(matrix), np.eye(4), atol=1e-6) and np.linalg.det(matrix) > 0


@pytest.mark.parametrize("seed", range(4, 6))
def test_roots_and_their_comparison(patient, seed):
    case = RandomCase(patient, seed, length=8)
    plain, posed = (inpaint(teeth).teeth for teeth in (case.plain, case.posed))
    assert sorted(plain) == sorted(posed) == case.kept
    for fdi, tooth in posed.items():
        assert is_one_closed_surface(tooth.mesh)
        assert KDTree(plain[fdi].mesh.moved(case.pose).points).query(tooth.mesh.points)[0].mean() < 0.05
    reference = assemble_dentition([Part(f"FDI {fdi}", tooth.mesh) for fdi, tooth in plain.items()])
    results = compare(posed, reference, register=True).transforms
    case.assert_alike(dict.fromkeys(plain, np.eye(4)), {fdi: case.pose @ m for fdi, m in results.items()}, 0.05)


@pytest.mark.parametrize("seed", range(6, 9))
def test_a_movement(patient, seed):
    case = RandomCase(patient, seed)
    still, (rotations, translations) = case.kept[::3], case.rng.normal(0, [[[0.15]], [[0.5]]], (2, 49, 3))
    movements = {
        fdi: np.eye(4) if fdi in still else rotate_about_pivot(mesh.centre, rotations[fdi], translations[fdi])
        for fdi, mesh in case.plain.meshes.items()
    }
    later = case.read(case.plain.moved(movements), case.any_pose())
    case.assert_alike(movements, movement(case.posed, later, still).transforms, 0.02)
