"""Helpers that add teeth to the scene in the forms that users have, and inspect the scene."""

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray

from orthoteeth.geometry.mesh import merge_meshes
from orthoteeth.geometry.polydata import to_polydata
from orthoteeth.geometry.rigid import make_pose, rotate_about_pivot, transform_points
from orthoteeth.geometry.voxels import voxelize_mesh
from orthoteeth.io.parts import LPS_TO_RAS
from orthoteeth.scene import nodes

OBLIQUE_POSE = rotate_about_pivot(np.zeros(3), [0.5, -0.9, 1.3], [40, -25, 10])  # in LPS
LOWER_ANTERIOR_TEETH = (44, 43, 42, 41, 31, 32, 33, 34)


def select_meshes(patient, numbers=LOWER_ANTERIOR_TEETH):
    return {fdi: patient.meshes[fdi] for fdi in numbers}


def add_model(name, mesh):
    model = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelNode", name)
    model.SetAndObservePolyData(to_polydata(mesh.moved(LPS_TO_RAS)))
    model.CreateDefaultDisplayNodes()
    return model


def move_to_folder(models, name="Scan"):
    hierarchy = nodes.get_hierarchy()
    folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), name)
    for model in models:
        hierarchy.SetItemParent(hierarchy.GetItemByDataNode(model), folder)
    return folder


def add_folder(meshes, name="Scan"):
    return move_to_folder([add_model(f"Tooth {number}", mesh) for number, mesh in meshes.items()], name)


def add_arch(meshes, name="Arch", array="Universal_ID"):
    model = add_model(name, merge_meshes(meshes.values()))
    labels = numpy_to_vtk(np.repeat(list(meshes), [len(mesh.points) for mesh in meshes.values()]), deep=True)
    labels.SetName(array)
    model.GetPolyData().GetPointData().AddArray(labels)
    return model


def add_surface_segmentation(meshes):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Teeth")
    node.SetSourceRepresentationToClosedSurface()
    for fdi, mesh in meshes.items():
        node.AddSegmentFromClosedSurfaceRepresentation(to_polydata(mesh.moved(LPS_TO_RAS)), f"Tooth {fdi}")
    return node


def add_labelmap(whole_front_teeth):
    """Voxelize closed meshes on an anisotropic grid whose axes are not in LPS order."""
    corner = np.vstack([mesh.points for mesh in whole_front_teeth.values()]).min(0) - 2
    ijk_to_lps = make_pose(np.array([[0, 0.3, 0], [0.3, 0, 0], [0, 0, 0.4]]), corner)
    size = (
        np.ceil(
            transform_points(np.linalg.inv(ijk_to_lps), merge_meshes(whole_front_teeth.values()).points).max(0)
        ).astype(int)
        + 5
    )
    voxels = np.zeros(size[::-1], np.uint8)
    for number, mesh in whole_front_teeth.items():
        voxels[voxelize_mesh(mesh, ijk_to_lps, voxels.shape)] = number
    return slicer.util.addVolumeFromArray(voxels, LPS_TO_RAS @ ijk_to_lps, "CBCT", "vtkMRMLLabelMapVolumeNode")


def add_panoramic_segmentation(masks):
    """Add a segmentation as the Segment Editor creates it on an image that was loaded from a PNG."""
    shape = next(iter(masks.values())).shape
    image = slicer.util.addVolumeFromArray(np.zeros((1, *shape), np.uint8), LPS_TO_RAS, "Panoramic")
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Outlines")
    node.SetReferenceImageGeometryParameterFromVolumeNode(image)
    for name, mask in masks.items():
        segment = node.GetSegmentation().AddEmptySegment("", name)
        labelmap = slicer.util.addVolumeFromArray(
            mask[None].astype(np.uint8), LPS_TO_RAS, "", "vtkMRMLLabelMapVolumeNode"
        )
        labelmap.CreateDefaultDisplayNodes()
        if mask.any():
            _import_labelmap(node, segment, labelmap)
        nodes.remove_node(labelmap)
    return node


def _import_labelmap(segmentation, segment, labelmap):
    identifiers = vtkStringArray()
    identifiers.InsertNextValue(segment)
    assert slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(
        labelmap, segmentation, identifiers
    )


def add_parent_transform(children, matrix):
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "Registration")
    nodes.set_matrix(transform, matrix)
    for child in children:
        child.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def get_world_points(model):
    """Return a model's displayed points in LPS, computed by Slicer's own functions."""
    points = slicer.util.arrayFromModelPoints(model)
    if parent := model.GetParentTransformNode():
        points = transform_points(slicer.util.arrayFromTransformMatrix(parent, toWorld=True), points)
    return points * [-1, -1, 1]


def get_visible_keys(models):
    return {key for key, model in models.items() if model.GetDisplayNode().GetVisibility()}


def list_scene_contents():
    """Return the names of the scene's nodes and of its subject hierarchy items."""
    scene, hierarchy, items = slicer.mrmlScene, nodes.get_hierarchy(), []
    hierarchy.GetItemChildren(hierarchy.GetSceneItemID(), items, True)
    scene_nodes = [scene.GetNthNode(index) for index in range(scene.GetNumberOfNodes())]
    names = [node.GetClassName() if node.GetHideFromEditors() else node.GetName() for node in scene_nodes]
    return sorted(names), sorted(map(hierarchy.GetItemName, items))
