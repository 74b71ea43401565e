"""Access to the data of nodes: snapshots with parent transforms applied, and change detection."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkCommonExecutionModel import vtkAlgorithm
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform
from vtkmodules.vtkFiltersGeneral import vtkTransformPolyDataFilter

from orthoteeth.errors import InputError
from orthoteeth.geometry.polydata import run_filter
from orthoteeth.geometry.rigid import Array, make_pose
from orthoteeth.io.parts import LPS_TO_RAS
from orthoteeth.scene.nodes import Node, flip_lps_ras
from orthoteeth.scene.snapshots import LabelmapSnapshot, OutlineSnapshot, SegmentMask, SurfaceSnapshot

_PROBE_POINTS = ((0, 0, 0), (50, 0, 0), (0, 50, 0), (0, 0, 50))
_VOXEL_COUNT_CACHE: dict[int, int] = {}  # non-zero voxels by modification time, which is unique to an image


def is_single_slice(node: Node) -> bool:
    """Return whether a volume has one slice, or a segmentation was drawn on such a volume."""
    if node.IsA("vtkMRMLVolumeNode"):
        return bool(node.GetImageData() and node.GetImageData().GetDimensions()[2] == 1)
    shapes = [image.GetDimensions() for _, _, image in _iter_segments(node) if image.IsA("vtkImageData")]
    return any(map(all, shapes)) and all(shape[2] <= 1 for shape in shapes)


def get_modification_key(node: Node) -> tuple[Any, ...]:
    """Return a value that changes whenever the node's name, data or parent transform does."""
    if node.IsA("vtkMRMLSegmentationNode"):
        content: Any = [(identifier, name, data.GetMTime()) for identifier, name, data in _iter_segments(node)]
    elif node.IsA("vtkMRMLModelNode"):
        content = node.GetMesh() and node.GetMesh().GetMTime()
    else:
        content = node.GetImageData() and (node.GetImageData().GetMTime(), get_ijk_to_ras(node).tolist())
    parent = node.GetParentTransformNode()
    return node.GetID(), node.GetName(), content, parent and parent.GetTransformToWorldMTime()


def compute_fingerprint(node: Node) -> list[float]:
    """Return numbers that change when a node is moved or edited, but not when the scene is saved and reopened."""
    to_world = _get_world_transform(node)
    probes = [value for corner in _PROBE_POINTS for value in to_world.TransformPoint(corner)]
    if node.IsA("vtkMRMLModelNode"):
        surface = node.GetPolyData() or vtkPolyData()
        return [*probes, *surface.GetBounds(), _count_elements(surface)]
    if node.IsA("vtkMRMLSegmentationNode"):
        segments = list(_iter_segments(node))
        names = zlib.crc32("|".join(name for _, name, _ in segments).encode())
        return [*probes, names, sum(map(_count_elements, {id(data): data for _, _, data in segments}.values()))]
    image = node.GetImageData()
    return [*probes, *get_ijk_to_ras(node).ravel().tolist(), _count_elements(image)] if image else []


def are_fingerprints_equal(first: Sequence[float], second: Sequence[float]) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=0, atol=0.01)


def take_snapshot(node: Node) -> Sequence[SurfaceSnapshot | LabelmapSnapshot]:
    """Copy a model, a labelmap or the segments of a segmentation, in LPS world coordinates."""
    if node.IsA("vtkMRMLModelNode") and node.GetPolyData():
        return [take_surface_snapshot(node)]
    if node.IsA("vtkMRMLLabelMapVolumeNode") and node.GetImageData():
        image = slicer.vtkOrientedImageData()
        image.ShallowCopy(node.GetImageData())
        image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(get_ijk_to_ras(node)))
        return [_take_labelmap_snapshot(node, image, {})]
    if not node.IsA("vtkMRMLSegmentationNode"):
        raise InputError(f"{node.GetName()} holds no teeth. Choose a segmentation, a labelmap, a model or a folder.")
    surfaces = []
    layers: dict[Any, dict[int, tuple[str, str]]] = defaultdict(dict)
    for identifier, name, data in _iter_segments(node):
        if not data.GetNumberOfPoints():
            continue
        if data.IsA("vtkPolyData"):
            surfaces.append(SurfaceSnapshot(name, _transform_to_lps(node, data), identifier))
        else:
            layers[data][node.GetSegmentation().GetSegment(identifier).GetLabelValue()] = (name, identifier)
    return [*surfaces, *(_take_labelmap_snapshot(node, image, segments) for image, segments in layers.items())]


def take_surface_snapshot(model: Node) -> SurfaceSnapshot:
    return SurfaceSnapshot(model.GetName(), _transform_to_lps(model, model.GetPolyData()))


def take_outline_snapshot(node: Node) -> OutlineSnapshot:
    """Copy the segments on a panoramic in the image's pixel coordinates, whatever the image's pose."""
    if not is_single_slice(node):
        raise InputError(
            f"{node.GetName()} is not a segmentation of a panoramic image, which has one slice. "
            "Outline the teeth on the panoramic in the Segment Editor, and name each segment by its tooth number."
        )
    masks, world_to_image = [], None
    for identifier, name, image in _iter_segments(node):
        if image.IsEmpty():
            continue
        pixels = _get_voxels(image)[0] == node.GetSegmentation().GetSegment(identifier).GetLabelValue()
        world_to_image = np.linalg.inv(_get_index_to_world(image)) if world_to_image is None else world_to_image
        if pixels.any():
            rows, columns = np.nonzero(pixels)
            corner = np.add(image.GetExtent()[::2], [columns.min(), rows.min(), 0])
            cropped = pixels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
            to_image = world_to_image @ _get_index_to_world(image) @ make_pose(np.eye(3), corner)
            masks.append(SegmentMask(name, cropped, to_image))
    return OutlineSnapshot(node.GetName(), tuple(masks))


def get_pixel_to_ras(panoramic: Node) -> Array:
    """Return the (4, 4) matrix from the pixels of an image, or of `take_outline_snapshot`, to the node's own RAS."""
    if panoramic.IsA("vtkMRMLVolumeNode"):
        return get_ijk_to_ras(panoramic)
    return next(_get_index_to_world(image) for _, _, image in _iter_segments(panoramic) if not image.IsEmpty())


def get_image_pixels(volume: Node) -> Array:
    """Return the grey values of a panoramic, with shape (rows, columns)."""
    if not (volume.IsA("vtkMRMLVolumeNode") and is_single_slice(volume)):
        raise InputError(f"{volume.GetName()} is not a panoramic image, which has one slice. Choose another image.")
    pixels = slicer.util.arrayFromVolume(volume)[0]
    return pixels[..., 0] if pixels.ndim == 3 else pixels


def get_control_points(markups: Node) -> Array:
    """Return the (n, 3) LPS world positions of the control points."""
    return flip_lps_ras(slicer.util.arrayFromMarkupsControlPoints(markups, world=True).reshape(-1, 3))


def _iter_segments(node: Node) -> Iterator[tuple[str, str, Any]]:
    """Yield each segment's ID, name and source representation. Requesting another would modify the input."""
    segmentation = node.GetSegmentation()
    for identifier in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(identifier)
        if data := segment.GetRepresentation(segmentation.GetSourceRepresentationName()):
            yield identifier, segment.GetName(), data


def _get_world_transform(node: Node) -> vtkGeneralTransform:
    transform = vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return transform


def _transform_to_lps(node: Node, surface: vtkPolyData) -> vtkPolyData:
    to_lps = _get_world_transform(node)
    to_lps.PostMultiply()
    to_lps.Concatenate(LPS_TO_RAS.ravel().tolist())
    transform_filter = vtkTransformPolyDataFilter()
    transform_filter.SetOutputPointsPrecision(vtkAlgorithm.DOUBLE_PRECISION)
    transform_filter.SetTransform(to_lps)
    return run_filter(transform_filter, surface)


def _take_labelmap_snapshot(node: Node, source: Any, segments: dict[int, tuple[str, str]]) -> LabelmapSnapshot:
    image = source
    if node.GetParentTransformNode():
        image = slicer.vtkOrientedImageData()
        image.DeepCopy(source)
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(image, _get_world_transform(node))
    matrix = LPS_TO_RAS @ _get_index_to_world(image) @ make_pose(np.eye(3), image.GetExtent()[::2])
    return LabelmapSnapshot(node.GetName(), _get_voxels(image), matrix, segments)


def _get_index_to_world(image: Any) -> Array:
    matrix = vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def _get_voxels(image: Any) -> Array:
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def _count_elements(data: Any) -> int:
    if data.IsA("vtkPolyData"):
        return data.GetNumberOfPolys()
    if (modified_time := data.GetMTime()) not in _VOXEL_COUNT_CACHE:
        _VOXEL_COUNT_CACHE[modified_time] = int(np.count_nonzero(_get_voxels(data))) if data.GetNumberOfPoints() else 0
    return _VOXEL_COUNT_CACHE[modified_time]


def get_ijk_to_ras(volume: Node) -> Array:
    matrix = vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)
