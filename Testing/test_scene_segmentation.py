"""Raw scans, merged CBCT labels and panoramics in both modules, and correcting what is found in them."""

import numpy as np
import pytest
import slicer
from scene_inputs import (
    LOWER_ANTERIOR_TEETH,
    OBLIQUE_POSE,
    add_folder,
    add_labelmap,
    add_model,
    add_parent_transform,
    get_visible_keys,
    list_scene_contents,
    select_meshes,
)
from shared_data import needs_data
from vtkmodules.vtkFiltersSources import vtkSphereSource

from orthoteeth.anatomy.numbering import select_row
from orthoteeth.anatomy.synthetic_scan import build_synthetic_scan
from orthoteeth.arrangement.plan import Plan
from orthoteeth.errors import InputError
from orthoteeth.geometry.polydata import to_mesh
from orthoteeth.geometry.rigid import transform_points
from orthoteeth.io.outlines import read_outlines
from orthoteeth.io.reading import read_dentition
from orthoteeth.messages import Message
from orthoteeth.scene import node_data, nodes, sources
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.steps.silhouettes import get_stored_outlines
from training.datasets import DATA_DIRECTORY


@pytest.fixture(scope="module")
def saved_scan(application, modules, patient, tmp_path_factory):
    application.scene.Clear(0)
    logic = modules["ToothArrangement"].ToothArrangementLogic()
    logic.select(add_model("Anna", build_synthetic_scan(patient, "lower").moved(OBLIQUE_POSE)))
    logic.segment().wait()
    path = tmp_path_factory.mktemp("saved") / "scan.mrb"
    assert application.scene.WriteToMRB(str(path))
    return path


@pytest.fixture
def case(saved_scan, scene, arrangement):
    """A raw lower scan in an odd pose, segmented, saved and reopened."""
    assert scene.ReadFromMRB(str(saved_scan), True)
    return arrangement.case


def compute_total_area(case):
    segmented = case.segmented
    return sum(
        mesh.areas.sum()
        for mesh in [*map(segmented.get_mesh, segmented.segments), nodes.get_mesh(segmented.gums["lower"])]
    )


def test_a_scan_becomes_a_segmentation_and_a_gum_that_overlay_it(case, patient):
    segmented, (scan,) = case.segmented, case.inputs
    assert segmented.segmentation.IsA("vtkMRMLSegmentationNode")
    assert segmented.segments.keys() == {*select_row(patient.teeth, "lower")}
    for fdi in segmented.segments:
        assert (
            np.linalg.norm(segmented.get_mesh(fdi).centre - transform_points(OBLIQUE_POSE, patient.meshes[fdi].centre))
            < 1
        )
    assert compute_total_area(case) == pytest.approx(nodes.get_mesh(scan).areas.sum(), rel=1e-4)
    assert get_visible_keys({"scan": scan, "teeth": segmented.segmentation, **segmented.gums}) == {"teeth", "lower"}
    assert segmented.get_reference("Labels").GetNumberOfControlPoints() == 14
    assert segmented.provenance["models"]["scans"]["bundled"]
    assert [source.name for source in sources.list_sources()] == ["Anna"]


def test_a_raw_scan_goes_to_a_setup_with_roots_in_two_clicks(open_panel, patient):
    scan = add_model("scan", build_synthetic_scan(patient, "upper"))
    driver, before = open_panel("ToothArrangement"), node_data.get_modification_key(scan)
    assert "not numbered yet" in driver["inputStatus"].text()
    assert driver.is_usable("segmentButton")
    driver.click_widget("rootsCheckBox")
    driver.click_and_wait()
    case = driver.panel.logic.case
    assert driver["viewComboBox"].currentText() == "Setup with roots"
    assert case.setup.models.keys() == {*select_row(patient.teeth, "upper")}
    assert get_visible_keys(case.roots.models) == {fdi for fdi, kind in case.kinds.items() if kind == "natural"}
    assert case.setup.tables["root_check"].rows
    assert node_data.get_modification_key(scan) == before


def test_teeth_are_renumbered_merged_and_dropped_in_the_chart(case, open_panel):
    driver, segmented, whole = open_panel("ToothArrangement"), case.segmented, compute_total_area(case)
    centres = {fdi: segmented.get_mesh(fdi).centre for fdi in segmented.segments}
    driver.mark_tooth(36, "Lock")
    driver.mark_tooth(35, "Renumber as 36, and those behind")
    assert (case.marks, 35 in case.kinds) == ({37: "lock"}, False)
    assert np.allclose(segmented.get_mesh(38).centre, centres[37])
    driver.mark_tooth(41, "Renumber as 46 (swap")
    assert "cannot be used" in driver["inputStatus"].text()
    driver.mark_tooth(46, "Renumber as 41 (swap")
    driver.mark_tooth(42, "Merge into 41")
    driver.mark_tooth(47, "Drop")
    assert driver["inputStatus"].text().startswith("Found 12 lower teeth.")
    assert case.input_summary.kinds.keys() == segmented.segments.keys() == centres.keys() - {35, 42, 47} | {38}
    assert compute_total_area(case) == pytest.approx(whole)


def test_a_crown_that_fits_no_permanent_tooth_is_flagged_and_gets_no_root_until_confirmed(open_panel, patient):
    teeth = {"33 unconfirmed" if fdi == 33 else fdi: mesh for fdi, mesh in select_meshes(patient).items()}
    add_folder(teeth)
    driver = open_panel("ToothInpainting")
    case = driver.panel.logic.case
    before = [node_data.get_modification_key(node) for node in case.inputs]
    assert driver["tooth33"].text().split() == ["33", "?"]
    assert "No root until confirmed: 33" in driver["toothSummary"].text()
    driver.click_and_wait()
    assert case.roots.whole_tooth_models.keys() == {*LOWER_ANTERIOR_TEETH} - {33}
    driver.mark_tooth(33, "Confirm")
    assert driver["outdatedLabel"].isVisible()
    driver.click_and_wait()
    assert case.roots.whole_tooth_models.keys() == {*LOWER_ANTERIOR_TEETH}
    assert [node_data.get_modification_key(node) for node in case.inputs] == before


def test_flags_and_messages_are_stored_as_data_and_exported_until_confirmed(open_panel, patient, scene, tmp_path):
    add_folder(select_meshes(patient))
    driver = open_panel("ToothArrangement")
    logic = driver.panel.logic
    driver.mark_tooth(34, "Drop")
    segmented = logic.case.segmented
    segmented.set_entry("doubts", segmented.segments[33], (Message("outline_number_ambiguous"), False))
    logic.arrange(Plan(method="network")).wait()
    assert scene.WriteToMRB(str(tmp_path / "case.mrb"))
    scene.Clear(0)
    assert scene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    driver.wait()
    assert ("tooth_flagged", (33,)) in [(note.code, note.teeth) for note in logic.case.setup.notes]
    driver.click_and_wait("universalCheckBox")
    assert "#21 was dropped" in driver["inputStatus"].text()
    assert "Check #22: it may have another number." in driver["toothSummary"].text()
    logic.export(tmp_path / "flagged").wait()
    assert read_dentition([tmp_path / "flagged" / "teeth"]).quality_flags.keys() == {33}


def test_segmenting_again_replaces_the_segmentation_unless_it_was_corrected(arrangement, patient, scene):
    arrangement.select(add_folder(select_meshes(patient)))
    arrangement.segment().wait()
    first = list_scene_contents()
    segmented = arrangement.segment().wait()
    assert list_scene_contents() == first
    corrected = arrangement.drop(34).wait().segmentation
    assert corrected == segmented.segmentation
    assert 34 in arrangement.segment().wait().segments
    assert (corrected,) in [source.nodes for source in sources.list_sources()]


def test_a_segmentation_is_invalidated_by_moving_the_scan_but_not_by_deleting_it(case, arrangement, scene):
    (scan,), transform = case.inputs, add_parent_transform(case.inputs, OBLIQUE_POSE)
    assert not case.segmented
    scene.RemoveNode(transform)
    assert case.segmented
    nodes.remove_node(scan)
    arrangement.summarize_input().wait()
    assert len(case.input_summary.kinds) == 14
    case.remove_empty_results()
    assert [source.nodes for source in sources.list_sources()] == [(case.segmented.segmentation,)]


def test_a_mesh_that_is_not_dental_is_rejected(arrangement, scene):
    sphere = vtkSphereSource(radius=20, theta_resolution=60, phi_resolution=60)
    arrangement.select(add_model("Ball", to_mesh(sphere.update().output)))
    before = list_scene_contents()
    with pytest.raises(InputError, match="Ball"):
        arrangement.arrange().wait()
    assert list_scene_contents() == before


def test_a_merged_label_is_split_and_its_pieces_can_be_joined(inpainting, whole_front_teeth):
    labelmap = add_labelmap(whole_front_teeth)
    voxels = slicer.util.arrayFromVolume(labelmap)
    voxels[voxels > 0] = 4  # DentalSegmentator's lower teeth
    slicer.util.arrayFromVolumeModified(labelmap)
    case = inpainting.select(labelmap)
    segmented = inpainting.segment().wait()
    assert segmented.segments.keys() == whole_front_teeth.keys()
    for fdi, mesh in whole_front_teeth.items():
        assert np.linalg.norm(segmented.get_mesh(fdi).centre - mesh.centre) < 0.7
    middle = (whole_front_teeth[41].centre + whole_front_teeth[42].centre) / 2
    inpainting.merge(42, 41).wait()
    inpainting.summarize_input().wait()
    assert np.linalg.norm(case.input_summary.signatures[41][:3] - middle) < 1


@needs_data
def test_a_panoramic_is_outlined_once_and_corrected_in_its_own_chart(open_panel, patient, scene, tmp_path):
    path = min((DATA_DIRECTORY / "panoramics").glob("*0.jpg"))
    truth = read_outlines(path.with_suffix(".json"))
    add_folder(select_meshes(patient))
    driver = open_panel("ToothInpainting")
    driver.choose_item("outlinesComboBox", "file")
    driver.enter_value("outlinesPath", str(path))
    driver.wait()
    driver.click_and_wait("outlineButton")
    assert driver["outlinesComboBox"].currentText() == f"Image: {path.stem}"
    assert "Possibly unerupted" in driver["outlineSummary"].text()
    segmented = SceneCase.get_current().outlines
    outlines = node_data.take_outline_snapshot(segmented.segmentation).trace_outlines()
    assert np.median([np.abs(outlines[f].min(0) - truth[f].min(0)).max() for f in outlines.keys() & truth.keys()]) < 6
    driver.trigger_action("outline44", "Merge into 45")
    driver.trigger_action("outline34", "Drop")
    assert scene.WriteToMRB(str(tmp_path / "case.mrb"))
    scene.Clear(0)
    assert scene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    driver.wait()
    driver.click_and_wait()
    case = SceneCase.get_current()
    corrected = node_data.take_outline_snapshot(case.outlines.segmentation).trace_outlines()
    assert corrected.keys() == outlines.keys() - {34, 44}
    assert np.allclose(corrected[33].min(0), outlines[33].min(0), atol=0.01)
    assert any("34 was dropped" in note for note in case.roots.notes)
    stored = get_stored_outlines(case.roots)
    assert stored.image.shape == (512, 512) and stored.polygons.keys() >= case.roots.silhouettes.keys()


def test_an_image_that_is_not_a_panoramic_is_rejected(inpainting, patient):
    inpainting.select(add_folder(select_meshes(patient)))
    image = slicer.util.addVolumeFromArray(np.add.outer(np.arange(300), np.arange(600))[None].astype(np.uint16))
    before = list_scene_contents()
    with pytest.raises(InputError, match="panoramic"):
        inpainting.inpaint(image).wait()
    assert list_scene_contents() == before
