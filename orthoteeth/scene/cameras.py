"""Positioning of the 3D and slice views on teeth, which may have any pose in the scene."""

import numpy as np
import slicer

from orthoteeth.geometry.rigid import Array
from orthoteeth.reporting.coloured_teeth import Frames
from orthoteeth.reporting.dental_views import DENTAL_VIEWS
from orthoteeth.scene.node_data import is_single_slice
from orthoteeth.scene.nodes import flip_lps_ras
from orthoteeth.scene.sources import list_user_nodes

_ARCH_RADIUS_MM = 42
_MAX_FOCAL_OFFSET_MM = 50


def set_dental_view(frames: Frames, direction: str) -> None:
    """Point every 3D view at the jaws `frames` from `direction`, a key of `DENTAL_VIEWS`."""
    if not frames:
        return
    rotation, centre = next(iter(frames.values()))[:3, :3], _compute_centre(frames)
    right, up = (flip_lps_ras(rotation @ axis) for axis in DENTAL_VIEWS[direction])
    radius = _ARCH_RADIUS_MM + max(np.linalg.norm(flip_lps_ras(frame[:3, 3]) - centre) for frame in frames.values())
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        distance = radius / np.tan(np.radians(camera.GetViewAngle() / 2))
        camera.SetFocalPoint(*centre)
        camera.SetPosition(*(centre + distance * np.cross(right, up)))
        camera.SetViewUp(*up)
        camera.SetParallelScale(radius)
        camera.ResetClippingRange()
    for view in slicer.util.getNodesByClass("vtkMRMLViewNode"):  # At this distance, the label A hides the teeth.
        view.SetBoxVisible(False)
        view.SetAxisLabelsVisible(False)


def focus_cameras(frames: Frames) -> None:
    """Show the front view if a camera's focal point is far from the jaws, and otherwise leave the cameras alone."""
    points = [camera.GetFocalPoint() for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode")]
    if frames and any(np.linalg.norm(_compute_centre(frames) - point) > _MAX_FOCAL_OFFSET_MM for point in points):
        set_dental_view(frames, "front")


def center_slice_views(point: Array) -> None:
    """Centre the slice views on an LPS `point`, and show an image volume that contains it, if there is one."""
    ras_point, bounds = flip_lps_ras(point), np.zeros(6)
    for volume in list_user_nodes("vtkMRMLScalarVolumeNode"):
        volume.GetRASBounds(bounds)
        is_image = not (volume.IsA("vtkMRMLLabelMapVolumeNode") or is_single_slice(volume))
        if is_image and (bounds[::2] < ras_point).all() and (ras_point < bounds[1::2]).all():
            slicer.util.setSliceViewerLayers(background=volume, fit=True)
            break
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*ras_point)


def _compute_centre(frames: Frames) -> Array:
    return flip_lps_ras(np.mean([frame[:3, 3] for frame in frames.values()], axis=0))
