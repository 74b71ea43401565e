"""Solving again in Slicer: what is reused, and that the result is that of a first run."""

import numpy as np
import pytest
import slicer
from scene_inputs import add_folder, list_scene_contents, select_meshes
from vtkmodules.util.numpy_support import numpy_to_vtk

from orthoteeth.anatomy.occlusion import OCCLUSION
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import to_polydata
from orthoteeth.geometry.rigid import make_pose
from orthoteeth.scene import nodes
from orthoteeth.scene.digests import compute_digest
from orthoteeth.scene.mesh_cache import MeshCache

TEETH = (12, 11, 21, 22, 42, 41, 31, 32)


@pytest.fixture
def case(arrangement, patient):
    return arrangement.select(add_folder(select_meshes(patient, TEETH)))


def test_edits_update_the_nodes_in_place_and_undoing_them_restores_the_setup(arrangement, case):
    (first,) = arrangement.arrange().wait()
    expected, models, contents = first.get_setup(), first.models, list_scene_contents()
    arrangement.adjust_tooth(41)
    adjusted = make_pose(np.eye(3), [0, 0.4, -0.5]) @ expected.transforms[41]
    nodes.set_matrix(first.transform_nodes[41], adjusted)
    job = arrangement.arrange()
    assert job.request.call.task.__name__ == "arrange_teeth"
    assert not list(job.request.directory.rglob("*.vtp"))
    assert sum(path.stat().st_size for path in job.request.directory.rglob("*.npy")) < 1000
    (edited,) = job.wait()
    assert edited.models == models and not edited.find_adjusted_teeth()
    assert edited.transforms[41] == pytest.approx(adjusted)
    assert not np.allclose(nodes.get_point_data(models[41])[OCCLUSION], expected.occlusion[41], atol=0.1)

    case.mark(41, None)
    (restored,) = arrangement.arrange().wait()
    assert restored.models == models and list_scene_contents() == contents
    for fdi, occlusion in restored.get_setup().occlusion.items():
        assert nodes.get_matrix(models[fdi].GetParentTransformNode()) == pytest.approx(expected.transforms[fdi])
        assert occlusion == pytest.approx(expected.occlusion[fdi])


def test_an_input_that_was_edited_without_an_event_is_read_again(arrangement, case):
    (first,) = arrangement.arrange().wait()
    widths = first.tables["widths"]
    points = slicer.util.arrayFromModelPoints(case.inputs[1])
    points[:] = points.mean(0) + 0.85 * (points - points.mean(0))
    meshes = dict(zip(TEETH, map(nodes.get_mesh, case.inputs), strict=True))
    (second,) = arrangement.arrange().wait()
    assert second.tables["widths"] != widths
    assert nodes.get_mesh(second.models[11]).areas.sum() == pytest.approx(meshes[11].areas.sum(), rel=0.01)


def test_roots_are_kept_until_their_inputs_change(arrangement, patient):
    case = arrangement.select(add_folder(select_meshes(patient, (41, 31, 32, 33))))
    arrangement.arrange(roots=True).wait()
    models = case.roots.models
    case.mark(32, "lock")
    (setup,) = arrangement.arrange(roots=True).wait()
    assert case.roots.models == models and setup.tables["root_check"].rows
    case.mark(32, "implant")
    arrangement.arrange(roots=True).wait()
    assert case.roots.whole_tooth_models.keys() == {41, 31, 33} and case.roots.models[41] != models[41]


def test_a_digest_covers_points_faces_and_labels(patient):
    mesh = patient.meshes[11]
    labelled = [to_polydata(mesh) for _ in range(2)]
    for label, surface in enumerate(labelled):
        surface.GetCellData().AddArray(numpy_to_vtk(np.full(len(mesh.faces), label), deep=True))
    variants = [mesh, Mesh(mesh.points + 1e-9, mesh.faces), Mesh(mesh.points, mesh.faces[:, ::-1])]
    assert len({*map(compute_digest, [*variants, *map(to_polydata, variants), *labelled])}) == 8
    assert compute_digest(Mesh(mesh.points.copy(), mesh.faces.copy())) == compute_digest(mesh)


def test_the_worker_keeps_the_meshes_of_its_last_requests_only(patient):
    cache = MeshCache()
    for fdi in (11, 12, 13, 14, 15):
        cache.intern_mesh(str(fdi), patient.meshes[fdi])
        assert cache.intern_mesh("11", None) is patient.meshes[11]
        cache.end_request()
    assert sorted(cache.digests) == ["11", "13", "14", "15"]
