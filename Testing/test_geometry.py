"""Mesh topology, duplicate detection, closest points and voxelisation, against direct computations."""

import numpy as np
import pytest

from orthoteeth.geometry import proximity
from orthoteeth.geometry.cloud import group_by_voxel
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.repair import find_first_duplicates
from orthoteeth.geometry.simplification import simplify_mesh
from orthoteeth.geometry.voxels import voxelize_in_box
from training.comparison.simulation import make_sphere


@pytest.fixture(scope="module")
def sphere():
    return make_sphere(5.0)


@pytest.fixture(scope="module")
def barrel(sphere):
    """The sphere with a hole at each pole."""
    return sphere.select_faces(np.abs(sphere.face_centres[:, 2]) < 4)


@pytest.mark.parametrize("dtype", [np.float32, float, np.int32])
def test_first_duplicates_agree_with_sorting(dtype):
    rows = np.random.default_rng(0).integers(-20, 20, (70_000, 3)).astype(dtype)
    _, first, inverse = np.unique(rows @ [10_000, 100, 1], return_index=True, return_inverse=True)
    assert np.array_equal(find_first_duplicates(rows), first[inverse])


def test_negative_zero_and_nan_are_found_as_duplicates():
    assert find_first_duplicates(np.array([[0.0], [np.nan], [-0.0], [np.nan]])).tolist() == [0, 1, 0, 1]
    assert not len(find_first_duplicates(np.empty((0, 3))))


def test_face_neighbours_and_boundary_agree_with_a_dictionary(barrel):
    face_by_edge = {tuple(edge): index // 3 for index, edge in enumerate(barrel.edges.tolist())}
    expected = [face_by_edge.get((end, start), face) for (start, end), face in face_by_edge.items()]
    assert barrel.find_face_neighbours().ravel().tolist() == expected
    assert set(map(tuple, barrel.boundary.tolist())) == {
        edge for edge in face_by_edge if edge[::-1] not in face_by_edge
    }


@pytest.mark.parametrize("cpu_count", [2, 7])
def test_parallel_query_equals_serial_query(sphere, monkeypatch, cpu_count):
    points, surface = np.random.default_rng(0).normal(0, 0.3, (2001, 3)) + np.array([0, 5, 0]), SurfaceIndex(sphere)
    monkeypatch.setattr(proximity, "get_thread_count", lambda: 1)
    expected = surface.find_closest(points).signed_distances
    monkeypatch.setattr(proximity, "get_thread_count", lambda: 2)
    monkeypatch.setattr(proximity, "get_cpu_count", lambda: cpu_count)
    assert np.array_equal(surface.find_closest(points).signed_distances, expected)
    assert expected == pytest.approx(np.linalg.norm(points, axis=1) - 5, abs=0.02)


def test_closest_points_of_an_empty_query_and_of_an_empty_mesh(sphere):
    assert not len(SurfaceIndex(sphere).find_closest(np.empty((0, 3))).signed_distances)
    with pytest.raises(ValueError, match="at least one face"):
        SurfaceIndex(Mesh(sphere.points, sphere.faces[:0])).find_closest(sphere.points)


def test_voxel_volume_is_right_for_closed_open_unwelded_and_cropped_meshes(sphere, barrel):
    def measure_volume(mesh, top=6.0):
        return voxelize_in_box(mesh, np.full(3, -6.0), np.array([6, 6, top]), 0.2).sum() * 0.2**3

    unwelded = Mesh(barrel.points[barrel.faces.ravel()], np.arange(barrel.faces.size).reshape(-1, 3))
    assert measure_volume(sphere) == pytest.approx(4 / 3 * np.pi * 5**3, rel=0.01)
    assert measure_volume(sphere, top=0) == pytest.approx(2 / 3 * np.pi * 5**3 + 0.1 * np.pi * 5**2, rel=0.01)
    assert measure_volume(barrel) == pytest.approx(2 * np.pi * (5**2 * 4 - 4**3 / 3), rel=0.01)
    assert measure_volume(unwelded) == measure_volume(barrel)


def test_simplified_mesh_stays_closed_and_near_the_surface(sphere):
    simplified = simplify_mesh(sphere, 0.8)
    assert len(simplified.faces) < len(sphere.faces) / 2 and not len(simplified.boundary)
    assert np.linalg.norm(simplified.points, axis=1) == pytest.approx(5, abs=0.03)
    assert simplify_mesh(sphere, 0.01) is sphere


def test_components_are_numbered_in_order(sphere, barrel):
    expected = np.repeat([0, 1], [len(sphere.faces), len(barrel.faces)])
    assert np.array_equal(merge_meshes([sphere, barrel]).components, expected)


def test_distant_points_do_not_overflow_voxel_keys():
    groups = group_by_voxel(np.array([[0, 0, 0], [0.1, 0, 0], [1, 0, 0], [-9e8, 9e8, 9e8]]), 0.5)
    assert groups[0] == groups[1] and len(set(groups)) == 3
