"""The gum, attachments, stage chart and prescribed movements in Tooth Arrangement's panel."""

import numpy as np
import pytest
from scene_inputs import (
    LOWER_ANTERIOR_TEETH,
    OBLIQUE_POSE,
    add_folder,
    get_visible_keys,
    get_world_points,
    list_scene_contents,
    select_meshes,
)
from scipy.spatial import KDTree
from stand_ins.python_qt import FileDialog

from orthoteeth.arrangement.plan import Plan, StageLimits
from orthoteeth.scene import nodes
from orthoteeth.scene.treatment import SceneTreatment
from orthoteeth.table import Table


@pytest.fixture
def driver(open_panel, patient):
    """The panel with eight teeth, set to arrange them in a few stages."""
    add_folder(select_meshes(patient), "Jane Roe")
    driver = open_panel("ToothArrangement")
    driver.click_widget("staged")
    for name, value in {"horizontal_mm": 1.0, "vertical_mm": 1.0, "rotation_deg": 8.0}.items():
        driver.enter_value(name, value)
    return driver


@pytest.mark.parametrize("gum_default", [None])
def test_the_gum_follows_the_stages_and_is_saved_and_removed_with_its_setup(driver, scene, tmp_path):
    driver.mark_tooth(33, "Extract")
    driver.wait()
    before = list_scene_contents()
    driver.click_and_wait()
    assert "generated" in driver["keyLabel"].text()
    assert scene.WriteToMRB(str(tmp_path / "case.mrb"))
    scene.Clear(0)
    assert scene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    driver.wait()
    setup = driver.panel.logic.case.setup
    treatment = SceneTreatment(setup.node)
    assert not get_visible_keys(setup.models)
    assert get_visible_keys(treatment.crown_models) == {*LOWER_ANTERIOR_TEETH} - {33}
    gums, crowns = [], []
    for stage in (0, driver["stageSlider"].maximum()):
        driver.enter_value("stageSlider", stage)
        assert not driver.panel._timer.active  # A full refresh would slow playback down.
        driver.process_events(0.05)
        gums.append(get_world_points(treatment.gum_models["lower"]))
        crowns.append(get_world_points(treatment.crown_models[32]))
    distances, nearest = KDTree(crowns[0]).query(gums[0])
    is_attached = distances < 0.3
    crown_shifts, gum_shifts = (crowns[1] - crowns[0])[nearest[is_attached]], (gums[1] - gums[0])[is_attached]
    assert np.linalg.norm(crown_shifts, axis=1).mean() > 0.5
    # Removing folds lets the gum slide along the gum line, but it stays on the crown.
    assert np.linalg.norm(gum_shifts.mean(0) - crown_shifts.mean(0)) < 0.2 * np.linalg.norm(crown_shifts.mean(0))
    assert np.median(KDTree(crowns[1]).query(gums[1][is_attached])[0]) < 0.3
    driver.click_and_wait("gumCheckBox")
    assert not get_visible_keys(treatment.gum_models) and len(get_visible_keys(setup.models)) == 7
    setup.remove_nodes()
    assert list_scene_contents()[1] == before[1]


def test_attachments_are_added_moved_and_removed(driver):
    driver.click_and_wait()
    treatment = SceneTreatment(driver.panel.logic.case.setup.node)
    proposed = set(treatment.attachment_models)
    assert proposed == {row["fdi"] for row in treatment.tables["attachments"].records()}
    driver.mark_tooth(43, "Edit its attachment")
    driver.choose_item("attachmentShapeComboBox", "Bevelled")
    assert get_visible_keys(treatment.attachment_models) == proposed | {43}
    position = get_world_points(treatment.attachment_models[43]).mean(0)
    assert KDTree(get_world_points(treatment.models[43])).query(position)[0] < 1
    offset = driver["occlusalOffsetSpinBox"].value() + 1
    driver.enter_value("occlusalOffsetSpinBox", offset)
    driver.wait()
    assert get_world_points(treatment.attachment_models[43]).mean(0)[2] - position[2] == pytest.approx(1, abs=0.3)
    driver.enter_value("mesialOffsetSpinBox", 5.0)
    driver.wait()
    assert "43 lies off the facial surface" in driver.read_dialog()
    assert driver.panel.logic.case.attachment_edits[43].offset_mm[1] == offset
    assert driver["mesialOffsetSpinBox"].value() < 5
    driver.choose_item("attachmentShapeComboBox", "None")
    assert set(treatment.attachment_models) == proposed - {43}
    driver.choose_item("attachmentShapeComboBox", "As proposed")
    assert set(treatment.attachment_models) == proposed


def test_closed_crowns_are_trimmed_from_the_stage_of_their_reduction(arrangement, patient):
    arrangement.select(add_folder(select_meshes(patient, (42, 41, 31, 32))))
    (setup,) = arrangement.arrange(Plan(method="network", stages=StageLimits(0.5, 0.3, 4))).wait()
    setup.set_table("ipr", Table(("mesial_tooth", "distal_tooth", "reduction_mm", "stage"), ((41, 31, 0.5, 2),)))
    treatment, points = arrangement.add_gum().wait(), []
    for stage in (1, 2, 0):
        setup.browser.SetSelectedItemNumber(stage)
        treatment.update_gum()
        points.append(nodes.get_mesh(treatment.crown_models[31]).points)
    assert np.linalg.norm(points[1] - points[0], axis=1).max() == pytest.approx(0.25, abs=0.01)
    assert np.array_equal(points[2], points[0])


def test_a_later_scan_is_checked_against_the_stage_chart_and_restaged(driver):
    driver.mark_tooth(33, "Extract")
    driver.click_and_wait()
    case = driver.panel.logic.case
    setup, count = case.setup, driver["stageSlider"].maximum()
    assert f"Stages 1 to {count}" in driver.read_page("Stage chart")
    visit = setup.get_dentition().moved(setup.stages[count // 2]).meshes
    add_folder({fdi: mesh.moved(OBLIQUE_POSE) for fdi, mesh in visit.items()}, "Second visit")
    driver.wait()
    driver.choose_item("laterComboBox", "Second visit")
    driver.click_widget("restage")
    driver.click_and_wait("progressButton")
    assert f"stage {count // 2} of {count}" in driver.read_page("Progress")
    assert all(map(driver.read_page, driver.list_choices("reportComboBox")))
    driver.click_and_wait("restagedButton")
    assert driver.panel.logic.case == case.get_linked_case("Later")
    assert 0 < driver["stageSlider"].maximum() < count


def test_the_export_tab_writes_printable_models_and_a_labelled_report(driver, tmp_path):
    for name, value in {"horizontal_mm": 5.0, "vertical_mm": 5.0, "rotation_deg": 30.0}.items():
        driver.enter_value(name, value)
    driver.click_and_wait()
    driver.click_widget("print_models")
    driver.enter_value("labelEdit", "Case <7>")
    FileDialog.answers.append(tmp_path)
    driver.click_and_wait("exportButton")
    assert str(tmp_path) in driver.read_dialog()
    assert len(list(tmp_path.glob("print/lower-*.stl"))) == driver["stageSlider"].maximum() + 1
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Case &lt;7&gt;" in report
    assert "Jane Roe" not in report


def test_a_prescribed_movement_reaches_the_setup_and_the_rest_stay_automatic(driver):
    driver.click_widget("staged")
    driver.mark_tooth(42, "Prescribe its movement")
    driver.enter_value("rotationSpinBox", 8.0)
    driver.click_widget("extrusionCheckBox")
    driver.click_and_wait()
    assert "Movement prescribed: 42" in driver["toothSummary"].text()
    case = driver.panel.logic.case
    (row,) = (row for row in case.setup.tables["movements"].records() if row["fdi"] == 42)
    assert (row["mesial_out_rotation_deg"], row["extrusion_mm"]) == pytest.approx((8, 0), abs=0.3)
    assert not driver["buccalCheckBox"].isChecked()
    assert driver["buccalSpinBox"].value() == pytest.approx(row["buccal_mm"], abs=0.06)
    driver.mark_tooth(42, "Free to move")
    assert not case.get_tooth_values("movements")
