"""The Tooth Arrangement Logic on real MRML, with the bundled weights."""

import json

import numpy as np
import pytest
import slicer
from scene_inputs import (
    LOWER_ANTERIOR_TEETH,
    OBLIQUE_POSE,
    add_folder,
    add_model,
    add_parent_transform,
    get_visible_keys,
    get_world_points,
    list_scene_contents,
    select_meshes,
)
from stand_ins.views import ThreeDView

from orthoteeth.anatomy.numbering import get_jaw
from orthoteeth.anatomy.occlusion import OCCLUSION
from orthoteeth.arrangement.plan import Plan
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import merge_meshes
from orthoteeth.geometry.rigid import rotate_about_pivot, transform_points
from orthoteeth.io.reading import read_surface_mesh
from orthoteeth.scene import nodes, sources, views

SMALL_SHIFT = rotate_about_pivot(np.zeros(3), [0, 0, 0], [0, -0.6, 0])


def test_results_overlay_the_unchanged_input_and_a_second_run_replaces_them(arrangement, patient, scene):
    case = arrangement.select(add_folder(select_meshes(patient), "Anna"))
    add_parent_transform(case.inputs, OBLIQUE_POSE)
    modification_key, camera = case.get_modification_key(), scene.AddNewNodeByClass("vtkMRMLCameraNode")
    camera.SetFocalPoint(200, 0, 0)
    case.mark(44, "lock")
    (setup,) = arrangement.arrange().wait()
    assert case.get_modification_key() == modification_key
    assert nodes.get_hierarchy().GetItemName(setup.folder) == "Anna - setup"
    assert setup.models[41].GetName() == "41 lower right central incisor - setup"
    assert setup.models[41].GetDisplayNode().GetColor() != setup.models[42].GetDisplayNode().GetColor()
    assert len({model.GetParentTransformNode() for model in setup.models.values()}) == len(LOWER_ANTERIOR_TEETH)
    assert np.allclose(
        get_world_points(setup.models[44]).mean(0),
        transform_points(OBLIQUE_POSE, patient.meshes[44].points.mean(0)),
        atol=0.01,
    )
    for fdi, model in setup.models.items():
        assert np.allclose(
            get_world_points(model), transform_points(setup.transforms[fdi], nodes.get_mesh(model).points)
        )
    assert np.linalg.norm(camera.GetFocalPoint() - get_world_points(setup.models[41]).mean(0) * [-1, -1, 1]) < 20
    assert not get_visible_keys(dict(enumerate(case.inputs)))

    first = list_scene_contents()
    arrangement.arrange().wait()
    assert list_scene_contents() == first

    notes = nodes.add_node("vtkMRMLTextNode", "My notes", case.setup.folder)
    case.mark(34, "extract")
    (setup,) = arrangement.arrange().wait()
    assert scene.IsNodePresent(notes)
    assert setup.models.keys() == {*LOWER_ANTERIOR_TEETH} - {34}


def test_a_reopened_scene_has_its_setups_tables_and_chart(reopened_case, patient):
    assert reopened_case.marks == {17: "lock", 37: "implant"}
    first, second = reopened_case.setups
    assert np.allclose([first.transforms[17], first.transforms[37]], np.eye(4))
    assert not np.allclose(first.transforms[12], second.transforms[12], atol=1e-3)
    assert not first.find_adjusted_teeth()
    for fdi, model in first.models.items():
        start = patient.meshes[fdi].points.mean(0)
        assert np.allclose(get_world_points(model).mean(0), transform_points(first.transforms[fdi], start), atol=0.01)
        assert nodes.get_parent_item(model) == first.folder
    for name in ("movements", "measurements", "widths"):
        table, node = first.tables[name], first.get_table_node(name)
        assert (node.GetNumberOfRows(), node.GetColumnName(1)) == (len(table.rows), table.columns[1])
    shifts = slicer.util.arrayFromTableColumn(first.get_table_node("movements"), "mesial_mm")
    assert np.allclose(shifts, [row["mesial_mm"] for row in first.tables["movements"].records()], atol=0.01)


def test_the_stages_play_from_the_start_to_the_setup(reopened_case, patient):
    setup = reopened_case.setup
    last = setup.browser.GetNumberOfItems() - 1
    assert setup.browser.GetSelectedItemNumber() == last > 1
    start = patient.meshes[12].points.mean(0)
    for stage, position in ((0, start), (last, transform_points(setup.transforms[12], start))):
        setup.browser.SetSelectedItemNumber(stage)
        assert np.allclose(get_world_points(setup.models[12]).mean(0), position, atol=0.01)
        assert not setup.find_adjusted_teeth()
        reopened_case.mark(12, "lock")  # Marks are for the next run.
        assert np.allclose(get_world_points(setup.models[12]).mean(0), position, atol=0.01)


def test_one_candidate_and_one_jaw_show_the_occlusion_field_with_a_legend(arrangement, reopened_case):
    first, second = reopened_case.setups
    reopened_case.set_value("jaw", "lower")
    views.show_case(reopened_case, "occlusion")
    arrangement.choose_setup(second)
    assert not get_visible_keys(first.models) | get_visible_keys(reopened_case.roots.models)
    assert get_visible_keys(second.models) == {fdi for fdi in second.models if get_jaw(fdi) == "lower"}
    display = second.models[46].GetDisplayNode()
    assert (display.GetScalarVisibility(), display.GetActiveScalarName()) == (True, OCCLUSION)
    (legend,) = slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")
    assert "other" in legend.GetTitleText()
    assert legend.GetDisplayableNode() == second.models[31]


def test_an_adjusted_tooth_keeps_its_pose_when_the_rest_is_rearranged(arrangement, reopened_case, tmp_path):
    setup = reopened_case.setup
    setup.browser.SetSelectedItemNumber(1)
    arrangement.adjust_tooth(12)
    transform, expected = setup.transform_nodes[12], SMALL_SHIFT @ setup.transforms[12]
    assert transform.GetDisplayNode().GetEditorVisibility()
    assert np.allclose(nodes.get_matrix(transform), setup.transforms[12], atol=1e-4)
    nodes.set_matrix(transform, expected)
    setup.browser.SetSelectedItemNumber(0)
    nodes.set_matrix(setup.transform_nodes[33], SMALL_SHIFT @ setup.transforms[33])  # as in the Transforms module
    with pytest.raises(InputError, match="12, 33 moved by hand"):
        arrangement.export(tmp_path)
    (again,) = arrangement.arrange().wait()
    assert np.allclose(again.transforms[12], expected, atol=1e-6)
    assert reopened_case.get_marked_teeth("placed") == {12, 33}


def test_the_handles_are_drawn_from_every_angle(application, arrangement, reopened_case):
    view = ThreeDView(application, (200, 150))
    arrangement.set_view_direction("front")
    arrangement.adjust_tooth(12)
    for azimuth in range(-6, 7, 3):  # A handle fades as it turns edge on.
        red, green, _ = view.render_image(azimuth).astype(int).transpose(2, 0, 1)
        assert (green > red + 60).sum() > 10
    view.close()


def test_a_scaled_tooth_is_rejected_until_it_is_reset(arrangement, reopened_case):
    nodes.set_matrix(reopened_case.setup.transform_nodes[12], np.diag([1.1, 1, 1, 1]))
    with pytest.raises(InputError, match="12 was scaled"):
        arrangement.arrange()
    reopened_case.mark(12, None)
    assert not reopened_case.setup.find_adjusted_teeth()


def test_an_adjustment_is_rejected_once_the_input_has_moved(arrangement, reopened_case):
    arrangement.adjust_tooth(12)
    add_parent_transform(reopened_case.inputs, OBLIQUE_POSE)
    with pytest.raises(InputError, match="changed since 12 was placed"):
        arrangement.arrange().wait()


def test_jaws_are_registered_to_a_bite_scan_and_transforms_start_from_the_input(arrangement, patient):
    displacement = rotate_about_pivot(np.zeros(3), [0.1, 0, 0.2], [3, 0, -20])
    meshes = {
        fdi: mesh.moved(displacement) if get_jaw(fdi) == "lower" else mesh for fdi, mesh in patient.meshes.items()
    }
    for fdi, mesh in meshes.items():
        add_model(str(fdi), mesh)
    closed = merge_meshes(patient.meshes.values())
    bite = add_model(
        "Bite",
        closed.select_faces((closed.area_vectors[:, 0] > 0) & (closed.face_centres[:, 0] > 5)).moved(OBLIQUE_POSE),
    )
    case = arrangement.select(sources.list_sources()[0])
    assert sources.list_bite_scans(case.inputs) == [bite]
    case.set_references("Bite", [bite])
    case.mark(47, "lock")
    (setup,) = arrangement.arrange(Plan(method="network")).wait()
    assert np.allclose(get_world_points(setup.models[47]).mean(0), patient.meshes[47].points.mean(0), atol=0.1)
    assert np.allclose(nodes.get_mesh(setup.models[47]).centre, meshes[47].centre, atol=0.01)
    assert any("bite scan" in note for note in setup.notes)


def test_export_writes_the_chosen_candidate_with_its_stages_and_roots(arrangement, reopened_case, tmp_path):
    second = reopened_case.setups[1]
    arrangement.choose_setup(second)
    for model in reopened_case.inputs:
        nodes.remove_node(model)
    arrangement.export(tmp_path).wait()
    assert np.allclose(
        json.loads((tmp_path / "transforms.json").read_text())["transforms"]["12"], second.transforms[12]
    )
    for path, model in ((tmp_path / "teeth", second.models[12]), (tmp_path / "roots", reopened_case.roots.models[12])):
        written = read_surface_mesh(path / "12.stl").points
        assert np.allclose(
            [written.min(0), written.max(0)],
            [get_world_points(model).min(0), get_world_points(model).max(0)],
            atol=1e-3,
        )
    assert len(list((tmp_path / "stages").iterdir())) == second.browser.GetNumberOfItems()
    assert {"movements.csv", "measurements.csv", "root_check.csv"} <= {path.name for path in tmp_path.iterdir()}


def test_hardened_teeth_are_neither_moved_twice_nor_replaced(arrangement, reopened_case, scene, tmp_path):
    crown, whole = reopened_case.setup.models[12], reopened_case.roots.models[13]
    position = get_world_points(whole)
    crown.HardenTransform()
    whole.HardenTransform()
    views.show_case(reopened_case)
    assert np.allclose(get_world_points(whole), position, atol=1e-4)
    with pytest.raises(InputError, match="12 was deleted, edited or hardened"):
        arrangement.export(tmp_path)
    reopened_case.setup.remove_nodes()
    assert scene.IsNodePresent(crown)


def test_deleting_a_result_folder_removes_all_its_nodes(reopened_case):
    for result in (*reopened_case.setups, reopened_case.roots):
        nodes.get_hierarchy().RemoveItem(result.folder)
    reopened_case.remove_empty_results()
    assert not reopened_case.setups
    assert not [name for names in list_scene_contents() for name in names if "setup" in name or "root" in name]
