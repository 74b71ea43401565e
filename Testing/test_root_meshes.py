"""The mesh operations that graft a root onto a crown, on shapes with known answers."""

from functools import partial

import numpy as np
import pytest
from root_helpers import is_one_closed_surface

from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.inpainting.deformation import DeformedTooth
from orthoteeth.inpainting.level_sets import extract_level_set, project_mesh
from orthoteeth.inpainting.mesh_topology import clip_mesh, extract_manifold_surface, fill_hole, find_boundary_loops
from orthoteeth.inpainting.separation import separate_teeth
from orthoteeth.inpainting.surfaces import build_averaging_matrix, build_grid, extract_isosurface, smooth_mesh

RADIUS_MM = 4.0


@pytest.fixture(scope="module")
def sphere():
    nodes = build_grid(np.array([[-RADIUS_MM] * 3, [RADIUS_MM] * 3]), 0.5, 1.0)
    return extract_isosurface(np.linalg.norm(nodes - 0.1, axis=-1) - RADIUS_MM, nodes[0, 0, 0] - 0.1, 0.5)


def measure_sphere_distances(points, radius_mm=RADIUS_MM):
    return np.linalg.norm(points, axis=1) - radius_mm


def test_mesh_is_projected_only_if_it_is_near_the_level_set_and_not_folded(sphere):
    smooth = smooth_mesh(sphere, 2)
    projected = project_mesh(partial(measure_sphere_distances, radius_mm=4.2), smooth)
    assert np.abs(measure_sphere_distances(projected.points, 4.2)).max() < 0.005
    assert project_mesh(partial(measure_sphere_distances, radius_mm=5), smooth) is None
    folded = smooth.points.copy()
    folded[smooth.faces[0, :2]] = folded[smooth.faces[0, 1::-1]]
    assert project_mesh(measure_sphere_distances, Mesh(folded, smooth.faces)) is None


def test_level_set_keeps_a_tip_that_passes_between_the_coarse_nodes():
    def measure_distances(points):
        to_axis = points - [0.7, 0.7, 0] - np.outer(points[:, 2].clip(-9, 0), [0, 0, 1])
        return np.minimum(measure_sphere_distances(points), np.linalg.norm(to_axis, axis=1) - 0.7)

    mesh = extract_level_set(measure_distances, np.array([[-4, -4, -9.7], [4, 4, 4]]), 0.5, 0.6)
    assert is_one_closed_surface(mesh)
    assert mesh.points[:, 2].min() == pytest.approx(-9.7, abs=0.05)


def test_clipped_sphere_has_one_loop_at_the_cut_and_can_be_closed(sphere):
    heights = sphere.points[:, 2] - 1.2
    cap = clip_mesh(sphere, heights > 0, heights)
    (loop,) = find_boundary_loops(cap)
    assert np.abs(cap.points[loop, 2] - 1.2).max() <= 0.1
    assert cap.areas.sum() == pytest.approx(2 * np.pi * RADIUS_MM * (RADIUS_MM - 1.2), rel=0.02)
    assert is_one_closed_surface(fill_hole(cap, loop, 0.5))


def test_manifold_surface_omits_fragments_and_faces_that_repeat_an_edge(sphere):
    assert extract_manifold_surface(sphere) is sphere
    damaged = merge_meshes(
        [Mesh(sphere.points, sphere.faces[[0, *range(len(sphere.faces))]]), sphere.select_faces([9])]
    )
    surface = extract_manifold_surface(damaged)
    assert np.array_equal(surface.face_centres, sphere.face_centres[1:])


@pytest.mark.parametrize("is_scanned", [False, True])
def test_intersecting_spheres_are_separated_and_a_scanned_one_stays_fixed(sphere, is_scanned):
    averaging, distances = build_averaging_matrix(sphere), np.full(len(sphere.points), 3.0)
    shifted = Mesh(sphere.points + np.array([2 * RADIUS_MM - 0.8, 0, 0]), sphere.faces)
    first = DeformedTooth(sphere, averaging, -distances if is_scanned else distances)
    teeth = separate_teeth({11: first, 12: DeformedTooth(shifted, averaging, distances)})
    on_axis = [tooth.mesh.points[np.linalg.norm(tooth.mesh.points[:, 1:], axis=1) < 0.6, 0] for tooth in teeth.values()]
    assert -0.03 < on_axis[1].min() - on_axis[0].max() < 0.3
    assert np.array_equal(teeth[11].mesh.points, sphere.points) == is_scanned
    is_far = sphere.points[:, 0] > 0
    assert np.allclose(teeth[12].mesh.points[is_far], shifted.points[is_far], atol=0.01)
