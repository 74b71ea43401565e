"""Both Widgets, used through the strict Qt stand-in."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import pytest
import slicer
from PySide6.QtCore import Qt
from scene_inputs import (
    LOWER_ANTERIOR_TEETH,
    OBLIQUE_POSE,
    add_folder,
    add_model,
    add_panoramic_segmentation,
    add_parent_transform,
    get_visible_keys,
    get_world_points,
    list_scene_contents,
    select_meshes,
)
from stand_ins import desktop
from stand_ins.ctk_widgets import ctkMessageBox
from stand_ins.panel_driver import PANEL_WIDTH
from stand_ins.python_qt import FileDialog, wrap

from orthoteeth import DISCLAIMER
from orthoteeth.anatomy.numbering import get_contralateral
from orthoteeth.arrangement.plan import Plan, StageLimits
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.networks.weights import BUNDLED_DIRECTORY, read_model_file
from orthoteeth.options import Option
from orthoteeth.scene import jobs, nodes


@pytest.fixture
def driver(open_panel, patient):
    """At Tooth Arrangement, with eight teeth loaded."""
    add_folder(select_meshes(patient))
    return open_panel("ToothArrangement")


def test_the_stand_in_rejects_what_pythonqt_rejects(modules):
    qt = sys.modules["qt"]
    spin = qt.QSpinBox()
    for invalid_call in (
        lambda: spin.value(),
        lambda: setattr(spin, "colour", 1),
        lambda: qt.QTimer(parent=spin),
        lambda: spin.connect("valueChanged(double)", print),
        lambda: spin.connect("valueChanged(int)", lambda: None),
        lambda: qt.Qt.Orientation.Horizontal,
    ):
        with pytest.raises((AttributeError, TypeError, ValueError)):
            invalid_call()


@pytest.mark.parametrize("name", ["ToothArrangement", "ToothInpainting"])
def test_an_empty_panel_warns_and_offers_the_sample(open_panel, name):
    driver = open_panel(name)
    assert driver["disclaimer"].text() == DISCLAIMER
    assert not driver.is_usable("applyButton")
    assert not driver["resultSection"].isVisible()
    driver.trigger_action("sampleButton", "Numbered teeth")
    assert driver["teethComboBox"].currentText() == "Synthetic patient (28 models)"
    assert driver["inputStatus"].text().startswith("Found 14 upper and 14 lower teeth. Numbering: FDI")
    assert driver.is_usable("applyButton")


def test_the_sample_is_offered_once_in_the_sample_data_module(modules, arrangement, monkeypatch):
    registered = []
    logic = SimpleNamespace(
        sampleDataSourcesByCategory=lambda category: registered,
        registerCustomSampleDataSource=lambda **source: registered.append(source),
    )
    monkeypatch.setitem(sys.modules, "SampleData", SimpleNamespace(SampleDataLogic=logic))
    for name, module in modules.items():
        assert DISCLAIMER in getattr(module, name)(SimpleNamespace()).parent.helpText
    desktop.start_application()[0].startupCompleted.emit()
    _, source = registered
    source["customDownloader"](source)
    assert len(arrangement.case.inputs) == 28


def test_reload_leaves_a_working_panel(driver, patient):
    driver.reload_panel()
    folder = add_folder(select_meshes(patient), "Second scan")
    driver.wait()
    assert "Second scan (8 models)" in driver.list_choices("teethComboBox")
    assert driver["inputStatus"].text().startswith("Found 8 lower teeth")
    nodes.get_hierarchy().SetItemName(folder, "Renamed")
    driver.wait()
    assert "Renamed (8 models)" in driver.list_choices("teethComboBox")


def test_loaded_teeth_are_arranged_with_one_click(driver):
    driver.click_widget("applyButton")
    driver.process_events(0.05)
    assert driver.is_usable("cancelButton")
    assert not driver.is_usable("applyButton")
    driver.wait()
    assert not driver["progressBar"].isVisible()
    assert driver.read_page("Findings").startswith("Findings")
    assert "Lower Little's index (mm)" in driver.read_page("Measurements")
    assert driver.window.minimumSizeHint().width() <= PANEL_WIDTH


def test_every_choice_reaches_the_plan_and_returns_with_a_saved_scene(driver, scene, tmp_path, monkeypatch):
    plans = []
    monkeypatch.setattr(driver.panel.logic, "arrange", lambda plan, roots: plans.append((plan, roots)))
    driver.click_and_wait()
    assert not driver.is_usable("candidates")
    driver.expand_section("advancedSection")
    numbers = {
        "candidates": 3,
        "arch_width_change_mm": -1.5,
        "max_incisor_advance_mm": 3.0,
        "max_molar_distalisation_mm": 1.0,
    }
    limits = {"horizontal_mm": 0.3, "vertical_mm": 0.1, "rotation_deg": 3.0}
    for name, value in {**numbers, **limits}.items():
        driver.enter_value(name, value)
    for name, text in {"anchorage": "Maximum", "molar_class": "Class II", "method": "Refinement alone"}.items():
        driver.choose_item(name, text)
    driver.click_widget("ipr")
    driver.click_widget("staged")
    driver.click_widget("rootsCheckBox")
    assert scene.WriteToMRB(str(tmp_path / "case.mrb"))
    scene.Clear(0)
    driver.wait()
    assert driver["candidates"].value() == 1
    assert scene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    driver.wait()
    driver.click_and_wait()
    chosen = {"anchorage": "maximum", "molar_class": "II", "method": "refinement", "stages": StageLimits(**limits)}
    assert plans == [(Plan(), False), (Plan(ipr=True, **numbers, **chosen), True)]


def test_a_declared_field_gets_a_widget_of_its_type_without_other_edits(driver):
    @dataclass(frozen=True)
    class Goals:
        depth_mm: Annotated[float | None, Option("Depth", "The target.", (0, 6), 0.25)] = None
        skipped: Annotated[frozenset[int], Option("Skipped", "Teeth.", advanced=True)] = frozenset()
        contacts: Annotated[frozenset[tuple[int, int]], Option("Contacts", "Pairs of teeth.")] = frozenset()
        spaces_mm: Annotated[Mapping[int, float], Option("Spaces", "Widths.")] = field(default_factory=dict)

    panel, case = driver.panel, driver.panel.logic.case
    panel.options.add_fields(Goals, panel.ui.planPage.layout(), wrap(driver["advancedSection"]).layout())
    panel.refresh_widgets()
    driver.process_events()
    depth = driver["depth_mm"]
    assert (depth.text(), depth.maximum(), depth.toolTip()) == ("Automatic", 6, "The target.")
    assert not driver.is_usable("skipped")
    assert case.get_options(Goals) == Goals()
    driver.expand_section("advancedSection")
    for name, value in {"depth_mm": 2.25, "skipped": "14, 24", "contacts": "12-13", "spaces_mm": "22: 6.5"}.items():
        driver.enter_value(name, value)
    assert case.get_options(Goals) == Goals(2.25, frozenset({14, 24}), frozenset({(12, 13)}), {22: 6.5})
    driver.click_and_wait("universalCheckBox")
    assert driver["skipped"].text() == "#5, #12"
    driver.enter_value("skipped", "14")
    driver.enter_value("depth_mm", depth.minimum())
    assert (case.get_options(Goals).skipped, case.get_options(Goals).depth_mm) == ({26}, None)
    driver.enter_value("skipped", "40")
    assert "Skipped: '40' is not valid" in driver.read_dialog()


def test_both_modules_share_the_tooth_chart(open_panel, patient):
    add_folder(select_meshes(patient, (46, 45, *LOWER_ANTERIOR_TEETH)))
    driver = open_panel("ToothArrangement")
    assert list(driver.open_menu("tooth35")) == ["Keep its space", "Close its space"]
    for fdi, text in {41: "Lock", 42: "Implant", 43: "Pontic", 44: "Extract", 35: "Close", 31: "Lock"}.items():
        driver.mark_tooth(fdi, text)
    driver.mark_tooth(31, "Free")
    other = open_panel("ToothInpainting")
    other.mark_tooth(46, "One root")
    assert "One root" not in other.open_menu("tooth42")
    assert other["toothSummary"].text() == (
        "Locked: 41. Implant: 42. Pontic: 43. Extracted: 44. Space closed: 35. 1 root: 46."
    )


def test_bad_input_is_named_in_the_panel_and_in_a_plain_text_dialog(open_panel, patient):
    for name, mesh in {**select_meshes(patient), "<b>raw</b> 41": patient.meshes[16]}.items():
        add_model(str(name), mesh)
    driver = open_panel("ToothArrangement")
    before = list_scene_contents()
    assert "cannot be used" in driver["inputStatus"].text()
    driver.click_and_wait()
    assert ctkMessageBox.shown[0][1:] == ("", Qt.PlainText)
    assert "<b>raw</b> 41" in driver.read_dialog()
    assert list_scene_contents() == before


def test_the_numbering_can_be_overridden(driver):
    driver.expand_section("inputOptionsSection")
    driver.choose_item("numbering", "Universal")
    assert "cannot be used" in driver["inputStatus"].text()
    driver.choose_item("numbering", "FDI")
    assert "Numbering: FDI, as chosen" in driver["inputStatus"].text()


@pytest.mark.parametrize(
    ("corrupt", "expected_text", "remedy"),
    [
        (lambda fdi, mesh: (get_contralateral(fdi), mesh), "mirrored", "Swap left and right"),
        (lambda fdi, mesh: (fdi, Mesh(mesh.points / 1000, mesh.faces)), "unit", "Read as metres"),
    ],
    ids=["mirrored", "metres"],
)
def test_a_dialog_applies_the_remedy_and_runs_again(open_panel, patient, corrupt, expected_text, remedy):
    add_folder(dict(corrupt(*tooth) for tooth in select_meshes(patient).items()))
    driver = open_panel("ToothArrangement")
    ctkMessageBox.answers.append("Cancel")
    driver.click_and_wait()
    assert expected_text in driver.read_dialog()
    assert not driver.panel.logic.case.setup
    ctkMessageBox.answers.append(remedy)
    driver.click_and_wait()
    assert expected_text in driver.read_dialog()
    centre = nodes.get_mesh(driver.panel.logic.case.setup.models[44]).centre
    assert np.allclose(centre, patient.meshes[44].centre, atol=0.01)


def test_an_input_is_renumbered_before_it_is_read(open_panel, patient):
    add_folder({{44: 17}.get(fdi, fdi): mesh for fdi, mesh in select_meshes(patient).items()})
    driver = open_panel("ToothArrangement")
    driver.expand_section("inputOptionsSection")
    driver.enter_value("renumber", "seventeen")
    assert "Write a list such as 46:16, 16:17" in driver.read_dialog()
    driver.enter_value("renumber", "17:44")
    driver.wait()
    assert driver.panel.logic.case.kinds.keys() == {*LOWER_ANTERIOR_TEETH}


def test_own_models_are_checked_used_and_recorded(driver, tmp_path):
    own, other = tmp_path / "mine.npz", tmp_path / "notes.npz"
    shutil.copy(BUNDLED_DIRECTORY / "tanet.npz", own)
    other.write_text("not a model")
    driver.expand_section("inputOptionsSection")
    FileDialog.answers += [[own], [own, other]]
    driver.choose_item("modelsComboBox", "Choose my own")
    assert "notes.npz is not a readable" in driver.read_dialog()
    assert driver["modelsComboBox"].currentText() == "Bundled"
    driver.choose_item("modelsComboBox", "Choose my own")
    assert driver["modelsComboBox"].currentText() == "mine.npz"
    driver.click_and_wait()
    assert f"tanet: your own, SHA-256 {read_model_file(own).sha256[:16]}" in driver.read_page("Made with")
    own.unlink()
    driver.click_and_wait()
    assert "mine.npz" in driver.read_dialog()


def test_a_setup_is_interpolated_and_displayed_in_universal_numbers(driver, patient):
    driver.click_and_wait()
    setup, start = driver.panel.logic.case.setup, patient.meshes[42].points.mean(0)
    end = get_world_points(setup.models[42]).mean(0)
    for step in (0, 10):
        driver.enter_value("shareSlider", step)
        assert np.allclose(get_world_points(setup.models[42]).mean(0), start + (end - start) * step / 20, atol=0.1)
        assert not setup.find_adjusted_teeth()
    driver.click_and_wait("universalCheckBox")
    assert driver["tooth42"].text().split() == ["26"]
    assert "#26" in driver.read_page("Movements")


def test_the_standard_views_follow_the_patient_in_any_pose(driver, scene):
    camera = scene.AddNewNodeByClass("vtkMRMLCameraNode")
    add_parent_transform(driver.panel.logic.case.inputs, OBLIQUE_POSE)
    driver.wait()
    assert not driver.is_usable("upperButton")
    for name, side in {"front": (0, -1, 0), "right": (-1, 0, 0), "left": (1, 0, 0), "lower": (0, 0, 1)}.items():
        driver.click_and_wait(f"{name}Button")
        direction = nodes.flip_lps_ras(np.subtract(camera.GetPosition(), camera.GetFocalPoint()))
        assert direction @ OBLIQUE_POSE[:3, :3] @ side > 0.95 * np.linalg.norm(direction)


def test_the_panel_recovers_from_cancelling_crashes_and_deletions(driver, scene):
    before = list_scene_contents()
    driver.click_widget("applyButton")
    driver.click_and_wait("cancelButton")
    driver.click_widget("applyButton")
    jobs.get_worker().process.kill()
    driver.wait()
    assert "stopped unexpectedly" in driver.read_dialog()
    assert list_scene_contents() == before
    driver.click_widget("applyButton")
    nodes.remove_node(driver.panel.logic.case.inputs[0])
    driver.wait()
    assert "Tooth 44 was deleted" in driver.read_dialog()
    assert "Found 7 lower teeth" in driver["inputStatus"].text()
    driver.click_widget("applyButton")
    scene.Clear(0)
    driver.wait()
    assert not driver.list_choices("teethComboBox")
    assert driver.is_usable("sampleButton")


def test_a_job_finishes_while_the_other_module_is_open(driver, open_panel):
    driver.click_widget("applyButton")
    other = open_panel("ToothInpainting")
    assert other.panel.logic.case.setup
    other.click_and_wait()
    assert other["viewComboBox"].currentText() == "Setup with roots"
    assert "cannot exclude resorption" in other.read_page("Roots")
    assert "cannot exclude resorption" in other.read_page("Root check")


def test_a_reopened_result_can_be_explored_and_adjusted(reopened_case, open_panel):
    driver = open_panel("ToothArrangement")
    assert not driver["outdatedLabel"].isVisible()
    assert "Setup 2" in driver.read_page("side by side")
    driver.choose_item("candidateComboBox", "Setup 2")
    setup = reopened_case.setups[1]
    driver.choose_item("viewComboBox", "distance")
    driver.choose_item("jawComboBox", "Upper")
    driver.click_widget("overlayCheckBox")
    assert len(get_visible_keys(setup.models)) == 14
    assert get_visible_keys(reopened_case.setups[0].get_layer_models("Start")) == {"upper"}
    driver.click_widget("playButton")
    assert (setup.browser.GetPlaybackActive(), driver["playButton"].text()) == (True, "Pause")
    driver.enter_value("stageSlider", 2)
    assert setup.browser.GetSelectedItemNumber() == 2
    driver.mark_tooth(32, "Adjust by hand")
    assert driver["stageSlider"].value() == driver["stageSlider"].maximum()
    assert driver["applyButton"].text() == "Arrange the rest"
    assert 32 in get_visible_keys(setup.models)
    add_parent_transform(reopened_case.inputs, OBLIQUE_POSE)
    driver.wait()
    assert driver["outdatedLabel"].isVisible()


def test_the_panel_passes_outlines_to_the_logic_and_creates_a_segmentation(
    reopened_case, open_panel, patient, monkeypatch
):
    segmentation = add_panoramic_segmentation({"36": patient.meshes[36].points[:9] > 0})
    driver, arguments = open_panel("ToothInpainting"), []
    monkeypatch.setattr(driver.panel.logic, "inpaint", lambda outlines, cbct: arguments.append(outlines))
    driver.choose_item("outlinesComboBox", "labelme")
    driver.click_and_wait()
    assert "No panoramic file" in driver.read_dialog()
    driver.enter_value("outlinesPath", "outlines.json")
    driver.click_and_wait()
    for choice in ("Segmentation: Outlines", "None"):
        driver.choose_item("outlinesComboBox", choice)
        driver.click_and_wait()
    assert [str(arguments[0]), *arguments[1:]] == ["outlines.json", segmentation, None]
    driver.click_and_wait("segmentationButton")
    assert slicer.util.getNode("Teeth with estimated roots*").GetSegmentation().GetNumberOfSegments() == 27
