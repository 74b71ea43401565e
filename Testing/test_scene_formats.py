"""Scenes that earlier releases saved, from a few coarse teeth of the synthetic patient."""

import json
from pathlib import Path

import numpy as np
import slicer
from scene_inputs import get_visible_keys, get_world_points
from scipy.spatial import KDTree
from stand_ins.python_qt import FileDialog

DATA_DIRECTORY = Path(__file__).parent / "data"


def test_a_scene_of_release_0_1_0_opens_whole_and_can_be_edited(scene, open_panel, tmp_path):
    assert scene.ReadFromMRB(str(DATA_DIRECTORY / "scene-0.1.0.mrb"), True)
    driver = open_panel("ToothArrangement")
    case = driver.panel.logic.case
    setup = case.setup
    assert driver["toothSummary"].text() == "Locked: 43. Implant: 32."
    assert (driver["ipr"].isChecked(), driver["staged"].isChecked(), driver["candidates"].value()) == (True, True, 2)
    assert (driver["candidateComboBox"].currentText(), driver["stageLabel"].text()) == ("Setup 2", "3 of 3")
    assert not driver["outdatedLabel"].isVisible()
    assert np.allclose(setup.transforms[42][:3, 3], [-3.52208, 0.35318, 1.51212], atol=1e-5)
    assert list(setup.tables) == ["movements", "measurements", "widths", "ipr", "root_check"]
    assert get_visible_keys(case.roots.models) == {31, 41, 42, 43}
    for page in driver.list_choices("reportComboBox"):
        assert driver.read_page(page)
    driver.enter_value("stageSlider", 1)
    assert (
        np.median(KDTree(get_world_points(case.roots.models[42])).query(get_world_points(setup.models[42]))[0]) < 1e-3
    )
    FileDialog.answers.append(tmp_path)
    driver.click_and_wait("exportButton")
    assert str(tmp_path) in driver.read_dialog()
    assert {"roots", "stages", "candidates", "report.html"} <= {path.name for path in tmp_path.iterdir()}
    other = open_panel("ToothInpainting")
    assert "cannot exclude resorption" in other.read_page("Roots")
    other.click_and_wait()
    assert other["viewComboBox"].currentText() == "Setup with roots"
    assert len(slicer.util.getNodes("42 * with root*")) == 1


def test_a_scene_of_release_0_2_0_opens_whole_and_exports_no_file_names(scene, open_panel, tmp_path):
    assert scene.ReadFromMRB(str(DATA_DIRECTORY / "scene-0.2.0.mrb"), True)
    driver = open_panel("ToothArrangement")
    logic = driver.panel.logic
    case = logic.case
    assert "Check 33: it may have the wrong number." in driver["toothSummary"].text()
    assert "31 was confirmed" in driver["inputStatus"].text()
    assert (case.marks, driver["outdatedLabel"].isVisible()) == ({43: "lock"}, False)
    assert np.allclose(case.setup.transforms[42][:3, 3], [-2.11000, -0.03075, 0.83922], atol=1e-5)
    assert list(case.setup.tables) == ["movements", "measurements", "widths", "ipr"]
    assert "33 may have the wrong number." in case.setup.notes
    for view in ("Setup", "Movement"):
        driver.choose_item("viewComboBox", view)
        assert all(map(driver.read_page, driver.list_choices("reportComboBox")))
    assert "Jane Roe gum" in driver.read_page("Notes")
    logic.export(tmp_path / "movement", case.movement).wait()
    report = (tmp_path / "movement" / "report.html").read_text(encoding="utf-8")
    assert "as gum" in report
    assert "Jane Roe" not in report
    logic.export(tmp_path / "setup").wait()
    assert "33" in json.loads((tmp_path / "setup" / "orthoteeth.json").read_text())["quality_flags"]
