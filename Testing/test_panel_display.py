"""What the panels display: their size, their text, and jaws that would intersect."""

import re
from string import Formatter

import numpy as np
import pytest
from scene_inputs import (
    add_folder,
    get_visible_keys,
    select_meshes,
)
from shared_data import needs_data
from stand_ins.panel_driver import PANEL_WIDTH

from orthoteeth.geometry.rigid import make_pose
from orthoteeth.io.reading import read_dentition
from orthoteeth.messages.message import TEMPLATES
from orthoteeth.reporting.coloured_teeth import compute_view_frames
from orthoteeth.scene import views
from training.datasets import DATA_DIRECTORY

SLICER_CHROME_HEIGHT = 130  # pixels for the title bar, the menu, the toolbar and the module's Help section


@pytest.mark.parametrize("name", ["ToothArrangement", "ToothInpainting"])
def test_the_chart_and_the_result_fit_a_900_pixel_screen_without_flags_or_json(reopened_case, open_panel, name):
    driver = open_panel(name)
    for title in driver.panel.tabs.pages:
        driver.select_tab(title)
        driver.process_events(0.02)
        assert driver.window.layout().minimumHeightForWidth(PANEL_WIDTH) <= 900 - SLICER_CHROME_HEIGHT, title
        assert driver.window.minimumSizeHint().width() <= PANEL_WIDTH, title
    assert driver["toothChart"].isVisible() and driver["reportText"].isVisible()
    for page in driver.list_choices("reportComboBox"):
        assert not re.search(r'--[a-z]|[{}"\[\]]|_mm', driver.read_page(page)), page
    assert "Implants: 37" in driver.read_page("Made with")


def test_templates_name_command_line_flags_only_in_hints_that_the_panel_omits():
    texts = {
        code: "".join(f"{text}{name}" for text, name, *_ in Formatter().parse(template))
        for code, template in TEMPLATES.items()
    }
    flagged = [code for code, text in texts.items() if re.search("--[a-z]|command line", text)]
    assert flagged == ["correction_options"]  # Only the command line creates this message.


@needs_data
@pytest.mark.parametrize(
    ("names", "expected"), [(["bites/bite-6"], False), (["scans/003-upper.vtp", "scans/003-lower.vtp"], True)]
)
def test_a_deep_bite_is_not_mistaken_for_separately_scanned_jaws(modules, monkeypatch, names, expected):
    frames = compute_view_frames(read_dentition([DATA_DIRECTORY / name for name in names]).meshes)
    monkeypatch.setattr(views, "get_all_frames", lambda _case: frames)
    assert views.are_jaws_intersecting(None) == expected


def test_jaws_that_intersect_are_shown_one_at_a_time(open_panel, patient):
    meshes = select_meshes(patient, (13, 12, 11, 21, 22, 23, 43, 42, 41, 31, 32, 33))
    add_folder(meshes, "In occlusion")
    driver = open_panel("ToothArrangement")
    assert driver["jawComboBox"].currentText() == "Both jaws"
    raised = make_pose(np.eye(3), [0, 0, 7])
    add_folder({fdi: mesh.moved(raised) if fdi > 30 else mesh for fdi, mesh in meshes.items()}, "Separate")
    driver.wait()
    driver.choose_item("teethComboBox", "Separate")
    models = dict(zip(meshes, driver.panel.logic.case.inputs, strict=True))
    assert driver.list_choices("jawComboBox") == ["Upper jaw", "Lower jaw"]
    assert "one at a time" in driver["keyLabel"].text()
    assert get_visible_keys(models) == {fdi for fdi in meshes if fdi < 30}
    driver.choose_item("jawComboBox", "Lower")
    assert get_visible_keys(models) == {fdi for fdi in meshes if fdi > 30}
