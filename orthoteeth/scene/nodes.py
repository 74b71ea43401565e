"""Creation and removal of MRML nodes. The package works in LPS and the scene in RAS; this module converts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer
from numpy.typing import ArrayLike
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkDoubleArray, vtkIntArray, vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkPolyData, vtkTable
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkFiltersCore import vtkTriangleMeshPointNormals

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh, to_polydata
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.parts import LPS_TO_RAS
from orthoteeth.reporting.colours import Colour
from orthoteeth.table import Table

type Node = Any

RESULT_ATTRIBUTE = "OrthoTeeth.Result"  # the attribute of every node and folder that belongs to a result
_NORMALS = "Normals"
_TOOTH_TERMINOLOGY = (
    "Segmentation category and type - 3D Slicer General Anatomy list~SCT^123037004^Anatomical Structure"
    "~SCT^38199008^Tooth~^^~Anatomic codes - DICOM master list~^^~^^"
)


def get_hierarchy() -> Node:
    return slicer.vtkMRMLSubjectHierarchyNode.GetSubjectHierarchyNode(slicer.mrmlScene)


def get_parent_item(node: Node) -> int:
    """Return the subject hierarchy item that holds `node`."""
    item = get_hierarchy().GetItemByDataNode(node)
    return get_hierarchy().GetItemParent(item) if item else get_hierarchy().GetSceneItemID()


def is_result_node(node: Node) -> bool:
    """Return whether `node` belongs to a result. Playback replaces the attributes of the transforms that it drives."""
    is_proxy = node.IsA("vtkMRMLTransformNode") and node.GetAttribute("Sequences.BaseName")
    return bool(is_proxy or node.GetAttribute(RESULT_ATTRIBUTE))


def list_descendants(item: int) -> list[int]:
    items: list[int] = []
    get_hierarchy().GetItemChildren(item, items, True)
    return items


def add_node(class_name: str, name: str, folder: int | None = None) -> Node:
    """Add a node to the `folder` item. Its name is made unique, because Slicer saves it to a file of that name."""
    scene = slicer.mrmlScene
    name = scene.GenerateUniqueName(name) if scene.GetFirstNodeByName(name) else name
    node = scene.AddNewNodeByClass(class_name, name)
    if folder is not None:
        if item := get_hierarchy().GetItemByDataNode(node):
            get_hierarchy().SetItemParent(item, folder)
        else:
            get_hierarchy().CreateItem(folder, node)
    return node


def add_folder(name: str, parent: int) -> int:
    folder = get_hierarchy().CreateFolderItem(parent, name)
    get_hierarchy().SetItemExpanded(folder, False)
    return folder


def remove_node(node: Node) -> None:
    """Remove `node` with its display nodes, storage node and subject hierarchy item."""
    owned = [
        node.GetNthNodeReference(role, index)
        for role in ("display", "storage")
        for index in range(node.GetNumberOfNodeReferences(role))
    ]
    if item := get_hierarchy().GetItemByDataNode(node):
        get_hierarchy().RemoveItem(item, False, False)
    for removed in (node, *owned):
        if removed and slicer.mrmlScene.IsNodePresent(removed):
            slicer.mrmlScene.RemoveNode(removed)


def create_surface(mesh: Mesh, point_data: Mapping[str, Array] | None = None) -> vtkPolyData:
    """Convert an LPS mesh to RAS polydata with normals for smooth shading."""
    return run_filter(vtkTriangleMeshPointNormals(), to_polydata(mesh.moved(LPS_TO_RAS), point_data))


def flip_lps_ras(points: ArrayLike) -> Array:
    """Convert points or directions from LPS to RAS, or from RAS to LPS."""
    return np.multiply(points, LPS_TO_RAS.diagonal()[:3])


def add_model(
    name: str, folder: int, mesh: Mesh, colour: Colour, point_data: Mapping[str, Array] | None = None
) -> Node:
    model = add_node("vtkMRMLModelNode", name, folder)
    model.SetAndObservePolyData(create_surface(mesh, point_data))
    model.CreateDefaultDisplayNodes()
    display = model.GetDisplayNode()
    display.SetColor(*colour)
    display.SetAmbient(0.1)
    display.SetDiffuse(0.9)
    display.SetSpecular(0.1)
    display.SetPower(20)
    display.SetVisibility2D(True)
    return model


def add_segmentation(name: str, folder: int, of_surfaces: bool = True) -> Node:
    node = add_node("vtkMRMLSegmentationNode", name, folder)
    node.CreateDefaultDisplayNodes()
    if of_surfaces:
        node.SetSourceRepresentationToClosedSurface()
    return node


def add_tooth_segment(node: Node, name: str, colour: Colour, data: Any, identifier: str = "") -> str:
    """Add a segment whose source representation is `data`, and return its ID."""
    segment, segmentation = slicer.vtkSegment(), node.GetSegmentation()
    segment.SetName(name)
    segment.SetColor(*colour)
    segment.SetTag(segment.GetTerminologyEntryTagName(), _TOOTH_TERMINOLOGY)
    segment.AddRepresentation(segmentation.GetSourceRepresentationName(), data)
    segmentation.AddSegment(segment, identifier)
    return segmentation.GetSegmentIdBySegment(segment)


def get_mesh(model: Node) -> Mesh:
    """Return a model's surface in LPS, without its parent transforms."""
    return to_mesh(model.GetPolyData()).moved(LPS_TO_RAS)


def set_points(model: Node, mesh: Mesh) -> None:
    """Move a model's points, in place, to those of the LPS `mesh`, which has the same faces."""
    surface = model.GetPolyData()
    vtk_to_numpy(surface.GetPoints().GetData())[:] = flip_lps_ras(mesh.points)
    surface.GetPoints().Modified()
    surface.GetPointData().SetNormals(create_surface(mesh).GetPointData().GetNormals())
    surface.Modified()


def get_point_data(model: Node) -> dict[str, Array]:
    data = model.GetPolyData().GetPointData()
    names = (data.GetArrayName(index) for index in range(data.GetNumberOfArrays()))
    return {name: np.array(vtk_to_numpy(data.GetArray(name))) for name in names if name != _NORMALS}


def has_point_data(model: Node, name: str) -> bool:
    return bool(model.GetPolyData().GetPointData().HasArray(name))


def get_matrix(transform: Node) -> Array:
    """Return the (4, 4) LPS matrix of a linear transform node."""
    return LPS_TO_RAS @ slicer.util.arrayFromTransformMatrix(transform) @ LPS_TO_RAS


def set_matrix(transform: Node, matrix: Array) -> None:
    ras = vtkMatrix4x4()
    ras.DeepCopy((LPS_TO_RAS @ matrix @ LPS_TO_RAS).ravel())  # slicer.util is too slow for thousands of stages.
    transform.SetMatrixTransformToParent(ras)


def add_table(name: str, folder: int, table: Table) -> Node:
    """Add a table node. Numeric columns stay numeric, so that they sort and plot, and other columns become text."""
    columns = vtkTable()
    for index, title in enumerate(table.columns):
        cells = [round(cell, 3) if isinstance(cell, float) else cell for cell in (row[index] for row in table.rows)]
        if all(isinstance(cell, int | float) for cell in cells):
            column = vtkIntArray() if all(isinstance(cell, int) for cell in cells) else vtkDoubleArray()
        else:
            column, cells = vtkStringArray(), ["" if cell is None else str(cell) for cell in cells]
        column.SetName(title)
        for cell in cells:
            column.InsertNextValue(cell)
        columns.AddColumn(column)
    node = add_node("vtkMRMLTableNode", name, folder)
    node.SetAndObserveTable(columns)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    return node


def set_visible(node: Node, visible: bool) -> None:
    if display := node.GetDisplayNode():
        display.SetVisibility(visible)
