"""A CBCT's roots and bone, comparison with a CBCT, and movement between two scans, through the panels."""

import json

import numpy as np
import pytest
import slicer
from scene_inputs import (
    LOWER_ANTERIOR_TEETH,
    OBLIQUE_POSE,
    add_folder,
    add_parent_transform,
    add_surface_segmentation,
    get_visible_keys,
    get_world_points,
    list_scene_contents,
    select_meshes,
)
from scipy.spatial import ConvexHull, Delaunay, KDTree
from stand_ins.ctk_widgets import ctkMessageBox
from stand_ins.python_qt import FileDialog

from orthoteeth.anatomy.numbering import get_contralateral
from orthoteeth.arrangement.plan import Plan
from orthoteeth.comparison.result import DISTANCE, OUTSIDE_BONE
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.rigid import invert_pose, make_pose, transform_points
from orthoteeth.scene import nodes, views

SHIFT = make_pose(np.eye(3), [0, -0.8, 0])


def move_meshes(meshes, matrix):
    return {fdi: mesh.moved(matrix) for fdi, mesh in meshes.items()}


def export_result(driver, folder):
    FileDialog.answers.append(folder)
    driver.click_and_wait("exportButton")
    assert str(folder) in driver.read_dialog()
    assert (folder / "report.html").is_file()
    return json.loads((folder / "orthoteeth.json").read_text())


def test_estimated_roots_are_compared_in_the_coordinates_of_the_cbct(
    open_panel, patient, whole_front_teeth, scene, tmp_path
):
    add_folder(select_meshes(patient))
    driver = open_panel("ToothInpainting")
    longer = {
        fdi: Mesh(m.points + np.outer((m.points[:, 2] + 14).clip(max=0), [0, 0, 0.25]), m.faces)
        for fdi, m in whole_front_teeth.items()
    }
    add_surface_segmentation({get_contralateral(fdi): mesh for fdi, mesh in move_meshes(longer, OBLIQUE_POSE).items()})
    view = scene.AddNewNodeByClass("vtkMRMLSliceNode")
    driver.wait()
    driver.choose_item("referenceComboBox", "Teeth")
    ctkMessageBox.answers.append("Swap left and right")
    driver.click_and_wait("compareButton")
    assert driver.read_dialog().startswith("In Teeth: Left and right are mirrored")
    case = driver.panel.logic.case
    comparison = case.comparison
    assert not case.get_value("mirrored")
    assert get_visible_keys(comparison.models) == {*LOWER_ANTERIOR_TEETH}
    display = comparison.models[43].GetDisplayNode()
    assert (display.GetScalarVisibility(), display.GetActiveScalarName()) == (True, DISTANCE)
    for role in ("Outlines", "Cbct"):
        outline = comparison.get_layer_models(role)["lower"].GetDisplayNode()
        assert (outline.GetVisibility(), outline.GetVisibility2D(), outline.GetVisibility3D()) == (True, True, False)
    assert (
        np.linalg.norm(
            nodes.get_mesh(comparison.models[43]).centre - transform_points(OBLIQUE_POSE, whole_front_teeth[43].centre)
        )
        < 0.3
    )
    centre = nodes.flip_lps_ras(slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3])
    assert np.linalg.norm(centre - transform_points(OBLIQUE_POSE, whole_front_teeth[41].centre)) < 10
    assert comparison.get_table_node("metrics").GetNumberOfRows() == len(LOWER_ANTERIOR_TEETH)
    assert all(row["length_bias_mm"] < -0.5 for row in comparison.tables["metrics"].records())
    assert "Apex error" in driver.read_page("Roots alone")
    assert export_result(driver, tmp_path)["job"] == "compare"
    assert (tmp_path / "metrics.csv").is_file()


def test_a_cbct_alone_is_cut_reconstructed_and_compared_in_one_action(open_panel, whole_front_teeth):
    add_surface_segmentation(whole_front_teeth)
    driver = open_panel("ToothInpainting")
    assert driver["compareButton"].text().startswith("Cut its crowns")
    driver.click_and_wait("compareButton")
    rows = driver.panel.logic.case.comparison.tables["metrics"].records()
    assert {(row["crown_source"], row["asd_mm"] < 0.5) for row in rows} == {("cbct", True)}
    assert driver["viewComboBox"].currentText() == "Comparison with CBCT"


def test_a_setup_carries_a_cbcts_roots_and_shows_those_that_leave_the_bone(
    arrangement, inpainting, patient, whole_front_teeth, tmp_path
):
    points = merge_meshes(whole_front_teeth.values()).points
    hull = ConvexHull(points[points[:, 2] < -9] * [1.04, 1.02, 1.04])
    bone = Mesh(hull.points, hull.simplices).select_faces(np.arange(len(hull.simplices)))
    cbct = add_surface_segmentation(move_meshes(whole_front_teeth, OBLIQUE_POSE))
    cbct.AddSegmentFromClosedSurfaceRepresentation(nodes.create_surface(bone.moved(OBLIQUE_POSE)), "Mandible")
    case = arrangement.select(add_folder(select_meshes(patient)))
    inpainting.link_case("Cbct", cbct)
    (setup,) = arrangement.arrange(Plan(placed={43: make_pose(np.eye(3), [-3, -3, 0])}), roots=True).wait()
    assert case.roots.cbct_teeth == {*LOWER_ANTERIOR_TEETH}
    assert KDTree(whole_front_teeth[43].points).query(nodes.get_mesh(case.roots.models[43]).points)[0].mean() < 0.2
    assert any("root of 43 out of bone" in finding for finding in setup.root_findings)
    (legend,) = slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")
    assert "CBCT" in legend.GetTitleText()
    assert "uncertainty" not in views.list_available_views(case)
    views.show_case(case, "bone")
    assert (
        get_visible_keys(setup.get_layer_models("Bone"))
        == get_visible_keys(setup.get_layer_models("InBone"))
        == {"lower"}
    )
    assert setup.get_layers("InBone")["lower"].point_data[OUTSIDE_BONE].max() > 1
    arrangement.export(tmp_path).wait()
    assert (tmp_path / "bone" / "lower-bone.stl").is_file()
    inpainting.inpaint().wait()
    assert "bone" not in views.list_available_views(case)


def test_movement_is_measured_on_reference_teeth_or_a_transform(open_panel, patient, tmp_path):
    before = select_meshes(patient)
    add_folder(before, "Start")
    driver = open_panel("ToothArrangement")
    add_folder(move_meshes(before | {41: before[41].moved(SHIFT)}, OBLIQUE_POSE), "Later")
    inverse_transform = add_parent_transform([], invert_pose(OBLIQUE_POSE))
    driver.wait()
    driver.click_and_wait("movementButton")
    assert "No later scan" in driver.read_dialog()
    driver.choose_item("laterComboBox", "Later")
    driver.choose_item("basisComboBox", "Reference teeth")
    for fdi in (44, 34):
        driver.mark_tooth(fdi, "Reference")
    driver.click_and_wait("movementButton")
    case, first = driver.panel.logic.case, list_scene_contents()
    assert np.allclose(case.movement.transforms[41], SHIFT, atol=0.02)
    assert case.movement.provenance["options"]["reference"] == [34, 44]
    driver.choose_item("basisComboBox", "transform")
    driver.choose_item("transformComboBox", inverse_transform.GetName())
    driver.click_and_wait("movementButton")
    assert list_scene_contents() == first
    assert np.allclose(case.movement.transforms[41], SHIFT, atol=0.02)
    assert not get_visible_keys(dict(enumerate(case.inputs + case.get_linked_case("Later").inputs)))
    driver.enter_value("shareSlider", 20)
    assert np.allclose(
        get_world_points(case.movement.models[41]).mean(0),
        transform_points(SHIFT, before[41].points.mean(0)),
        atol=0.05,
    )
    assert "Buccal (mm)" in driver.read_page("Movements")
    assert export_result(driver, tmp_path)["job"] == "movement"
    assert np.allclose(json.loads((tmp_path / "transforms.json").read_text())["transforms"]["41"], SHIFT, atol=0.02)


def test_movement_is_measured_on_a_region_that_the_user_draws(open_panel, application, patient):
    x, y = np.meshgrid(np.arange(-12, 12, 0.3), np.arange(-12, 12, 0.3))
    heights = np.sin(x + 0.05 * y**2) * np.cos(0.7 * y + 0.03 * x**2) * 0.7 - 12
    rugae = Mesh(np.c_[x.ravel(), y.ravel(), heights.ravel()], Delaunay(np.c_[x.ravel(), y.ravel()]).simplices)
    add_folder(select_meshes(patient) | {"gum": rugae}, "Start")
    driver = open_panel("ToothArrangement")
    add_folder(move_meshes(move_meshes(select_meshes(patient), SHIFT) | {"gum": rugae}, OBLIQUE_POSE), "Later")
    driver.wait()
    driver.choose_item("laterComboBox", "Later")
    driver.choose_item("basisComboBox", "region")
    driver.choose_item("regionComboBox", "Draw")
    interaction, curve = application.logic.GetInteractionNode(), slicer.util.getNode("Stable region")
    assert interaction.GetCurrentInteractionMode() == interaction.Place
    assert application.logic.GetSelectionNode().GetActivePlaceNodeID() == curve.GetID()
    for corner in ((-5, -5), (5, -5), (5, 5), (-5, 5)):
        curve.AddControlPoint([*corner, -12])
    driver.click_and_wait("movementButton")
    assert np.allclose(list(driver.panel.logic.case.movement.transforms.values()), SHIFT, atol=0.05)


def test_a_linked_case_must_differ_from_the_input_and_stay_in_the_scene(arrangement, patient):
    folder, later = add_folder(select_meshes(patient)), add_surface_segmentation(select_meshes(patient))
    arrangement.select(folder)
    with pytest.raises(InputError, match="among the teeth"):
        arrangement.measure_movement(folder)
    assert arrangement.link_case("Cbct", folder) == arrangement.case
    job = arrangement.measure_movement(later)
    nodes.remove_node(later)
    with pytest.raises(InputError, match="Teeth was deleted"):
        job.wait()
