"""Fixtures that several test files share. Each imports what it needs, so that most tests load neither Slicer nor Qt."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from orthoteeth import PROCESS_ENVIRONMENT

os.environ.update(PROCESS_ENVIRONMENT | os.environ)

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def patient():
    """The synthetic patient: 28 open crowns in occlusion."""
    from orthoteeth.anatomy.synthetic import synthetic_patient

    return synthetic_patient()


@pytest.fixture(scope="session")
def whole_teeth(patient):
    """The synthetic patient's teeth with their predicted roots, as closed meshes."""
    from orthoteeth.inpainting.pipeline import inpaint

    return {fdi: tooth.mesh for fdi, tooth in inpaint(patient).teeth.items()}


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    from stand_ins.mrml import MrmlApplication

    from orthoteeth.scene import jobs

    yield MrmlApplication(tmp_path_factory.mktemp("slicer"))
    jobs.stop_worker()


@pytest.fixture(scope="session")
def modules(application):
    """The two module files by name, loaded as Slicer loads them."""
    from stand_ins.desktop import load_module

    return {name: load_module(ROOT / name / f"{name}.py") for name in ("ToothArrangement", "ToothInpainting")}


@pytest.fixture
def scene(application, tmp_path_factory, monkeypatch):
    """An empty MRML scene. The test fails if an observer raises, or if a job or its directory is left behind."""
    from orthoteeth.scene import jobs

    errors, temporary = [], tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: errors.append(error))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    application.scene.Clear(0)
    yield application.scene
    running_job = jobs.get_running_job()
    application.scene.Clear(0)
    assert not errors
    assert not running_job
    assert not list(temporary.glob("orthoteeth-*"))


@pytest.fixture
def arrangement(modules, scene):
    return modules["ToothArrangement"].ToothArrangementLogic()


@pytest.fixture
def inpainting(modules, scene):
    return modules["ToothInpainting"].ToothInpaintingLogic()


@pytest.fixture
def gum_default(monkeypatch):
    """Turn the gum off by default, since building it doubles a test's time. Tests of the gum override this fixture."""
    from orthoteeth.scene.case import SceneCase

    monkeypatch.setattr(SceneCase, "shows_gum", property(lambda case: case.get_value("gum", False)))


@pytest.fixture
def open_panel(modules, scene, gum_default):
    """Return a function that switches modules, as Slicer's selector does. An unread dialog fails the test."""
    from stand_ins.ctk_widgets import ctkMessageBox
    from stand_ins.panel_driver import PanelDriver

    drivers = []

    def switch_module(name):
        for driver in drivers:
            driver.panel.exit()
        drivers.append(PanelDriver(getattr(modules[name], f"{name}Widget")))
        drivers[-1].wait()
        return drivers[-1]

    yield switch_module
    for driver in drivers:
        driver.close()
    unexpected = list(ctkMessageBox.shown)
    ctkMessageBox.shown.clear()
    ctkMessageBox.answers.clear()
    assert not unexpected


@pytest.fixture
def whole_front_teeth(whole_teeth):
    """Eight lower front teeth with roots, as a CBCT would have them."""
    from scene_inputs import LOWER_ANTERIOR_TEETH

    return {fdi: whole_teeth[fdi] for fdi in LOWER_ANTERIOR_TEETH}


@pytest.fixture(scope="session")
def saved_case(application, modules, tmp_path_factory):
    from orthoteeth.arrangement.plan import Plan, StageLimits

    application.scene.Clear(0)
    arrangement = modules["ToothArrangement"].ToothArrangementLogic()
    case = arrangement.load_sample().wait()
    case.mark(17, "lock")
    case.mark(37, "implant")
    case.set_root_count(14, 1)
    modules["ToothInpainting"].ToothInpaintingLogic().inpaint().wait()
    arrangement.arrange(Plan(candidates=2, ipr=True, stages=StageLimits(1, 0.6, 8))).wait()
    path = tmp_path_factory.mktemp("saved") / "case.mrb"
    assert application.scene.WriteToMRB(str(path))
    return path


@pytest.fixture
def reopened_case(saved_case, scene, arrangement):
    """The synthetic patient's case from a saved scene: roots first, then two staged candidates.

    17 is locked, 37 is an implant, and 14 has one root.
    """
    assert scene.ReadFromMRB(str(saved_case), True)
    return arrangement.case
