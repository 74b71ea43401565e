"""A real MRML scene from slicer-core, with the module logics that desktop Slicer would have started."""

import slicer
import vtk

_LOGICS = {
    "Colors": slicer.vtkSlicerColorLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
    "Models": slicer.vtkSlicerModelsLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Tables": slicer.vtkSlicerTablesLogic,
    "Texts": slicer.vtkSlicerTextsLogic,
    "Sequences": slicer.vtkSlicerSequencesLogic,
}


# On the desktop, a Qt plugin keeps the subject hierarchy in step with the scene, as these two do.
@vtk.calldata_type(vtk.VTK_OBJECT)
def _add_item(scene, _event, node):
    if node.IsA("vtkMRMLDisplayableNode") and not node.GetHideFromEditors() and not scene.IsImporting():
        scene.GetSubjectHierarchyNode().CreateItem(scene.GetSubjectHierarchyNode().GetSceneItemID(), node)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_item(scene, _event, node):
    if scene.IsClosing() or node.IsA("vtkMRMLSubjectHierarchyNode"):
        return
    if item := scene.GetSubjectHierarchyNode().GetItemByDataNode(node):
        scene.GetSubjectHierarchyNode().RemoveItem(item, False, False)


class MrmlApplication:
    logic = None  # the last one's, for `slicer.app`

    def __init__(self, cache_directory):
        self.scene, self.logic = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(self.scene)
        self.logic.SetHomeDirectory(str(cache_directory))
        self.logic.SetShareDirectory(".")
        (cache_directory / "ColorFiles").mkdir()
        (cache_directory / ".slicer-cache").touch()
        cache, io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(cache_directory))
        io.SetCacheManager(cache)
        self.scene.SetDataIOManager(io)
        self.logics = {name: kind() for name, kind in _LOGICS.items()}
        for name, logic in self.logics.items():
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(self.scene)
            self.logic.SetModuleLogic(name, logic)
        self.scene.AddObserver(self.scene.NodeAddedEvent, _add_item)
        self.scene.AddObserver(self.scene.NodeAboutToBeRemovedEvent, _remove_item)
        slicer.mrmlScene, MrmlApplication.logic = self.scene, self.logic
