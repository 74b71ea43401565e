"""Slicer's own 3D and slice views, off screen. As on the desktop, they must exist before the nodes they show."""

import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy


class _View:
    def __init__(self, application, node, size, factory, managers):
        self.renderer, self.window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)  # as on the desktop; with VTK's default, half-faded handles are not drawn
        self.window.SetSize(size)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        factory.SetMRMLApplicationLogic(application.logic)
        for manager in (f"vtkMRML{name}" for name in managers):
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self.managers = factory.InstantiateDisplayableManagers(self.renderer)
        self.managers.SetMRMLDisplayableNode(node)

    def render_image(self):
        """Return the view as a (rows, columns, 3) array."""
        self.window.Render()
        capture = vtk.vtkWindowToImageFilter()
        capture.SetInput(self.window)
        capture.ReadFrontBufferOff()
        capture.Update()
        pixels = vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars())
        return pixels.reshape(*self.window.GetSize()[::-1], -1)[::-1].copy()

    def close(self):
        """Remove the view and camera nodes, which are singletons and would survive clearing the scene."""
        node = self.managers.GetMRMLDisplayableNode()
        self.managers.SetMRMLDisplayableNode(None)
        for removed in (node, *slicer.util.getNodesByClass("vtkMRMLCameraNode")):
            slicer.mrmlScene.RemoveNode(removed)


class ThreeDView(_View):
    def __init__(self, application, size=(640, 480)):
        logic = slicer.vtkMRMLViewLogic()
        logic.SetMRMLScene(application.scene)
        node = logic.AddViewNode("1")
        node.SetBackgroundColor(0.27, 0.29, 0.38)
        node.SetBackgroundColor2(0.27, 0.29, 0.38)
        kinds = ("Camera", "View", "Model", "ColorLegend", "LinearTransforms", "Markups")
        managers = [*(f"{kind}DisplayableManager" for kind in kinds), "SegmentationsDisplayableManager3D"]
        super().__init__(
            application, node, size, slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(), managers
        )

    def render_image(self, azimuth_deg=0.0, zoom=1.0):
        """Render from the scene's camera, rotated about its focal point by `azimuth_deg`."""
        camera, original = self.renderer.GetActiveCamera(), vtk.vtkCamera()
        original.DeepCopy(camera)
        camera.Azimuth(azimuth_deg)
        camera.Dolly(zoom)
        camera.SetClippingRange(10, 1000)
        pixels = super().render_image()
        camera.DeepCopy(original)
        return pixels


class SliceView(_View):
    def __init__(self, application, size=(640, 480), name="Red"):
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(application.scene)
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application.logic)
        self.logic.SetMRMLScene(application.scene)
        self.node = self.logic.AddSliceNode(name)
        self.node.SetOrientationToAxial()
        self.logic.ResizeSliceNode(*size)
        managers = ["ModelSliceDisplayableManager", "SegmentationsDisplayableManager2D", "MarkupsDisplayableManager"]
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        super().__init__(application, self.node, size, factory, managers)
        self.mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self.mapper.SetColorWindow(255)
        self.mapper.SetColorLevel(127.5)
        actor.SetMapper(self.mapper)
        actor.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(actor)

    def render_image(self):
        self.mapper.SetInputConnection(self.logic.GetImageDataConnection())
        return super().render_image()

    def close(self):
        self.logic.SetMRMLScene(None)
        super().close()
