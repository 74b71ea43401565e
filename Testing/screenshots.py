"""Redraws Resources/Screenshots from the synthetic patient: python Testing/screenshots.py [OUTPUT_DIRECTORY]"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import slicer
from panoramic_inputs import simulate_panoramic
from PIL import Image
from scene_inputs import OBLIQUE_POSE, add_folder, add_labelmap
from scipy import ndimage
from stand_ins import desktop, mrml
from stand_ins.panel_driver import PANEL_WIDTH, PanelDriver
from stand_ins.views import SliceView, ThreeDView

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.io.parts import LPS_TO_RAS
from orthoteeth.scene import nodes
from orthoteeth.scene.case import SceneCase

ROOT = Path(__file__).resolve().parents[1]
OUTPUT_DIRECTORY = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "Resources" / "Screenshots"
VIEW_WIDTH, HEIGHT = 540, 770


def open_panel(name):
    driver = PanelDriver(getattr(desktop.load_module(ROOT / name / f"{name}.py"), f"{name}Widget"))
    driver.wait()
    return driver


def capture_panel(driver, tab):
    driver.select_tab(tab)
    driver.process_events()
    driver.window.resize(PANEL_WIDTH, HEIGHT)
    return np.asarray(driver.take_screenshot().convert("RGB"))[:HEIGHT]


def save_screenshot(name, panel, *views):
    """Save the panel beside the views, with a palette, which makes the file a third of the size."""
    image = Image.fromarray(np.hstack([panel, np.vstack(views)]))
    image.quantize(method=Image.Quantize.MEDIANCUT, kmeans=2).save(OUTPUT_DIRECTORY / f"{name}.png", optimize=True)


def capture_arrangement(view):
    driver = open_panel("ToothArrangement")
    driver.trigger_action("sampleButton", "Raw scans")
    driver.click_and_wait("segmentButton")
    panel, front = capture_panel(driver, "Teeth"), view.render_image(azimuth_deg=-20, zoom=1.3)
    driver.click_and_wait("upperButton")
    save_screenshot("segmentation", panel, front, view.render_image(zoom=1.1))
    driver.trigger_action("sampleButton", "Numbered teeth")
    driver.mark_tooth(17, "Lock")
    driver.click_widget("staged")
    driver.click_and_wait()
    driver.read_page("Stage chart")
    panel, front = capture_panel(driver, "Stages"), view.render_image(azimuth_deg=-20, zoom=1.4)
    driver.click_and_wait("gumCheckBox")
    driver.choose_item("viewComboBox", "distance")
    driver.click_and_wait("lowerButton")
    save_screenshot("arrangement", panel, front, view.render_image(zoom=1.15))
    driver.click_and_wait("frontButton")
    driver.close()


def capture_inpainting(view, slices):
    driver = open_panel("ToothInpainting")
    driver.click_and_wait()
    panel, front = capture_panel(driver, "Roots"), view.render_image(azimuth_deg=-20, zoom=1.35)
    driver.choose_item("viewComboBox", "uncertainty")
    save_screenshot("inpainting", panel, front, view.render_image(azimuth_deg=-40, zoom=1.35))

    teeth = {fdi: nodes.get_mesh(model) for fdi, model in SceneCase.get_current().roots.whole_tooth_models.items()}
    slicer.util.addVolumeFromArray(simulate_panoramic(teeth)[0][None], LPS_TO_RAS, "Simulated panoramic")
    driver.wait()
    driver.choose_item("outlinesComboBox", "Simulated")
    driver.click_and_wait()
    slices.logic.FitSliceToAll()
    front = view.render_image(azimuth_deg=-20, zoom=1.35)
    save_screenshot("panoramic", capture_panel(driver, "Roots"), front, slices.render_image())

    driver.choose_item("outlinesComboBox", "None")
    add_simulated_cbct(teeth)
    driver.wait()
    driver.choose_item("referenceComboBox", "CBCT")
    driver.click_and_wait("compareButton")
    slices.node.SetOrientationToSagittal()
    slices.node.SetFieldOfView(55, 55 * HEIGHT / 2 / VIEW_WIDTH, 1)
    slices.node.JumpSliceByCentering(*nodes.flip_lps_ras(teeth[43].centre))
    front = view.render_image(azimuth_deg=-20, zoom=1.35)
    save_screenshot("comparison", capture_panel(driver, "Compare"), front, slices.render_image())
    driver.close()


def add_simulated_cbct(teeth):
    """Add the same teeth with roots of other lengths and curvatures, as labels and as a blurred image."""
    rng = np.random.default_rng(1)
    stretches = rng.uniform(0.05, 0.14, (len(teeth), 3)) * rng.choice([-1, 1], (len(teeth), 3))
    solids = {}
    for (fdi, mesh), stretch in zip(teeth.items(), stretches, strict=True):
        heights = mesh.points[:, 2]
        solids[fdi] = Mesh(mesh.points + np.outer(heights - heights.clip(-9, 9), stretch * [0.4, 0.4, 1]), mesh.faces)
    labels = add_labelmap(solids)
    image = ndimage.gaussian_filter(900.0 * (slicer.util.arrayFromVolume(labels) > 0), 1)
    noise = rng.normal(300, 25, image.shape)
    volume = slicer.util.addVolumeFromArray((image + noise).astype(np.int16), name="Simulated CBCT")
    volume.CopyOrientation(labels)


def capture_progress(view):
    driver = open_panel("ToothArrangement")
    setup = SceneCase.get_current().setup
    later = setup.get_dentition().moved(setup.stages[len(setup.stages) // 2]).meshes
    add_folder({fdi: mesh.moved(OBLIQUE_POSE) for fdi, mesh in later.items()}, "Simulated second visit")
    driver.wait()
    driver.choose_item("laterComboBox", "second visit")
    driver.click_and_wait("progressButton")
    panel, front = capture_panel(driver, "Progress"), view.render_image(azimuth_deg=-20, zoom=1.5)
    driver.click_and_wait("upperButton")
    save_screenshot("movement", panel, front, view.render_image(zoom=1.15))
    driver.close()


def main(cache_directory):
    application, size = mrml.MrmlApplication(cache_directory), (VIEW_WIDTH, HEIGHT // 2)
    view, slices = ThreeDView(application, size), SliceView(application, size)
    capture_arrangement(view)
    capture_inpainting(view, slices)
    capture_progress(view)
    view.close()
    slices.close()
    application.scene.Clear(0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
