"""The outlines that were found on a panoramic, as overlapping segments on its image."""

from collections.abc import Iterator

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk

from orthoteeth.geometry.rigid import Array, transform_points
from orthoteeth.scene import nodes
from orthoteeth.scene.node_data import get_ijk_to_ras
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.results import record_fingerprint
from orthoteeth.scene.segmentations import SceneSegmentation
from orthoteeth.scene.snapshots import SegmentMask
from orthoteeth.scene.tasks.panoramics import OutlineMasks


class SceneOutlines(SceneSegmentation):
    KIND = "outlines"

    def create_nodes(self, outlined: OutlineMasks, image: Node) -> Iterator[None]:
        detected, to_ras = outlined.found, get_ijk_to_ras(image)
        folder = self.add_folder(f"{image.GetName()} - outlined", nodes.get_parent_item(image))
        node = self.own_node("Segmentation", nodes.add_segmentation(f"{image.GetName()} - outlines", folder, False))
        node.SetReferenceImageGeometryParameterFromVolumeNode(image)
        node.GetDisplayNode().SetOpacity2DFill(0.15)
        flags = detected.quality_flags
        for fdi, mask in outlined.masks.items():
            label = transform_points(to_ras, np.array([*detected.outlines[fdi].mean(0), 0]))
            self.add_segment(fdi, "natural", _create_labelmap(mask, to_ras), flags.get(fdi), label)
            yield
        self.add_labels(folder, in_slices=True)
        for child in (node, *self.get_references("Labels")):
            child.SetAndObserveTransformNodeID(image.GetTransformNodeID())
        record_fingerprint(node)


def _create_labelmap(mask: SegmentMask, to_ras: Array) -> object:
    (column, row), (rows, columns) = mask.to_image[:2, 3].astype(int).tolist(), mask.pixels.shape
    image = slicer.vtkOrientedImageData()
    image.SetExtent(column, column + columns - 1, row, row + rows - 1, 0, 0)
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(to_ras))
    image.GetPointData().SetScalars(numpy_to_vtk(mask.pixels.astype(np.uint8).ravel(), deep=True))
    return image
