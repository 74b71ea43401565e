"""MRML nodes to teeth."""

import numpy as np
import pytest
import slicer
from scene_inputs import (
    LOWER_ANTERIOR_TEETH,
    OBLIQUE_POSE,
    add_arch,
    add_folder,
    add_labelmap,
    add_model,
    add_panoramic_segmentation,
    add_parent_transform,
    add_surface_segmentation,
    select_meshes,
)
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonTransforms import vtkThinPlateSplineTransform

from orthoteeth.anatomy.numbering import FROM_UNIVERSAL, select_row
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import transform_points
from orthoteeth.jobs.settings import Runtime
from orthoteeth.scene import node_data, nodes, sources
from orthoteeth.scene.tasks.teeth import load_dentition

UNIVERSAL = {fdi: number for number, fdi in FROM_UNIVERSAL.items()}


def load_case_dentition(case):
    return load_dentition(Runtime(), case.take_job_snapshot()).dentition


def assert_placed(dentition, meshes, matrix, tolerance_mm):
    assert dentition.teeth.keys() == meshes.keys()
    for fdi, mesh in meshes.items():
        assert np.linalg.norm(dentition.meshes[fdi].centre - transform_points(matrix, mesh.centre)) < tolerance_mm


@pytest.mark.parametrize("add", [add_folder, add_surface_segmentation, lambda meshes: add_arch(meshes, array="FDI")])
def test_surfaces_are_read_in_lps_under_nested_transforms(arrangement, patient, add):
    case = arrangement.select(add(select_meshes(patient)))
    add_parent_transform([add_parent_transform(case.inputs, OBLIQUE_POSE)], OBLIQUE_POSE)
    assert_placed(load_case_dentition(case), select_meshes(patient), OBLIQUE_POSE @ OBLIQUE_POSE, 1e-3)


@pytest.mark.parametrize("as_segmentation", [False, True])
def test_labelmaps_are_read_under_a_transform_without_modification(
    arrangement, scene, whole_front_teeth, as_segmentation
):
    node = add_labelmap(whole_front_teeth)
    if as_segmentation:
        labelmap, node = node, scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        labelmap.CreateDefaultDisplayNodes()
        slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(labelmap, node)
        for segment in map(node.GetSegmentation().GetNthSegment, range(len(whole_front_teeth))):
            segment.SetName(f"Segment_{segment.GetLabelValue()}")
        node.GetSegmentation().SeparateSegmentLabelmap(node.GetSegmentation().GetNthSegmentID(2))
        node.GetSegmentation().AddEmptySegment("", "Not drawn yet")
    add_parent_transform([node], OBLIQUE_POSE)
    before = node_data.get_modification_key(node)
    assert_placed(load_case_dentition(arrangement.select(node)), whole_front_teeth, OBLIQUE_POSE, 0.25)
    assert node_data.get_modification_key(node) == before
    assert not (as_segmentation and node.GetSegmentation().ContainsRepresentation("Closed surface"))


def test_a_warping_transform_is_applied(arrangement, patient):
    case = arrangement.select(add_folder(select_meshes(patient)))
    spline, start, end = vtkThinPlateSplineTransform(), vtkPoints(), vtkPoints()
    for corner in 50 * np.vstack([np.eye(3), -np.eye(3)]):
        start.InsertNextPoint(corner)
        end.InsertNextPoint(corner + np.array([0, 0, 7]))
    spline.SetSourceLandmarks(start)
    spline.SetTargetLandmarks(end)
    add_parent_transform(case.inputs, np.eye(4)).SetAndObserveTransformToParent(spline)
    lifted = np.eye(4)
    lifted[2, 3] = 7
    assert_placed(load_case_dentition(case), select_meshes(patient), lifted, 1e-3)


def test_two_arches_in_universal_numbers_are_detected_and_can_be_overridden(arrangement, patient):
    upper, lower = (
        add_arch({UNIVERSAL[fdi]: patient.meshes[fdi] for fdi in select_row(patient.teeth, jaw)}, jaw)
        for jaw in ("upper", "lower")
    )
    case = arrangement.select(upper, lower)
    arrangement.summarize_input().wait()
    assert case.input_summary.scheme == "universal"
    assert case.input_summary.kinds.keys() == patient.teeth.keys()
    case.set_value("numbering", "fdi")
    with pytest.raises(InputError, match="FDI"):
        arrangement.summarize_input().wait()


def test_sources_list_segmentations_arches_folders_and_ungrouped_models(scene, patient):
    folder = add_folder(select_meshes(patient), "Patient A")
    arch, segmentation = add_arch(select_meshes(patient)), add_surface_segmentation(select_meshes(patient))
    loose = [add_model(str(fdi), patient.meshes[fdi]) for fdi in (11, 21)]
    outlines = add_panoramic_segmentation({"36": np.eye(8, dtype=bool)})
    add_model("Slice plane", patient.meshes[11]).SetHideFromEditors(True)
    assert {source.name: source.nodes for source in sources.list_sources()} == {
        "Teeth": (segmentation,),
        "Arch": (arch,),
        "Patient A": sources.resolve_source(folder).nodes,
        "11 and 21": tuple(loose),
    }
    assert len(sources.resolve_source(folder).nodes) == len(LOWER_ANTERIOR_TEETH)
    assert sources.list_panoramics() == [slicer.util.getNode("Panoramic"), outlines]


def test_each_input_keeps_its_own_chart_which_both_modules_share(arrangement, inpainting, patient):
    first, second = add_folder(select_meshes(patient)), add_folder(select_meshes(patient))
    arrangement.select(first).mark(41, "implant")
    assert load_case_dentition(inpainting.case).teeth[41].kind == "implant"
    assert inpainting.select(second).marks == {}
    assert arrangement.select(first).marks == {41: "implant"}


def test_overlapping_segments_on_a_panoramic_give_outlines_in_its_pixels(scene, tmp_path, application):
    masks = {name: np.zeros((200, 300), bool) for name in ("Tooth 46", "Tooth 45", "Tooth 36", "Tooth 11")}
    masks["Tooth 46"][100:180, 40:70] = masks["Tooth 45"][95:170, 65:85] = masks["Tooth 36"][100:185, 230:262] = True
    node = add_panoramic_segmentation(masks)
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    add_parent_transform([node], OBLIQUE_POSE)
    outlines = node_data.take_outline_snapshot(node).trace_outlines()
    assert outlines.keys() == {46, 45, 36}
    for fdi, outline in outlines.items():
        pixels = np.argwhere(masks[f"Tooth {fdi}"])[:, ::-1]
        assert np.allclose([outline.min(0), outline.max(0)], [pixels.min(0) - 0.5, pixels.max(0) + 0.5])


def test_unusable_nodes_are_rejected_by_name(arrangement, inpainting, scene, patient):
    with pytest.raises(InputError, match="No teeth are chosen"):
        arrangement.arrange()
    arrangement.select(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Head CT"))
    with pytest.raises(InputError, match="Head CT holds no teeth"):
        arrangement.arrange()
    teeth = add_surface_segmentation(select_meshes(patient))
    inpainting.select(teeth)
    with pytest.raises(InputError, match="Teeth is not a segmentation of a panoramic"):
        inpainting.inpaint(teeth).wait()
    nodes.remove_node(teeth)
    with pytest.raises(InputError, match="no longer in the scene"):
        inpainting.inpaint()


@pytest.mark.parametrize("class_name", ["vtkMRMLSegmentationNode", "vtkMRMLModelNode"])
def test_an_empty_node_is_rejected(arrangement, scene, class_name):
    arrangement.select(scene.AddNewNodeByClass(class_name, "Nothing yet"))
    with pytest.raises(InputError, match="Nothing yet"):
        arrangement.summarize_input().wait()
