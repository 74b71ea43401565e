"""Draws the reconstructed teeth over the panoramic that guided them, in the slice views and in exported reports."""

from pathlib import Path

import numpy as np

from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.parts import LPS_TO_RAS
from orthoteeth.reporting.colours import PROJECTED_OUTLINE
from orthoteeth.scene import views
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import Steps
from orthoteeth.scene.layers import Layer
from orthoteeth.scene.node_data import get_image_pixels, get_pixel_to_ras
from orthoteeth.scene.roots import SceneRoots
from orthoteeth.scene.steps.panoramics import PanoramicSource, is_image_source
from orthoteeth.workflows.outlines import Outlines

_LINE_WIDTH_PX = 2


def run_and_draw_silhouettes[T](steps: Steps[T], case: SceneCase, panoramic: PanoramicSource) -> Steps[T]:
    """Run `steps`, which reconstruct the case's roots, and then draw those over `panoramic` if it is in the scene."""
    result = yield from steps
    if isinstance(panoramic, Path):  # An image file has been loaded as a volume. A labelme file has no node.
        panoramic = case.get_reference("Outlines") if is_image_source(panoramic) else None
    roots = case.roots
    if not (panoramic and roots and (silhouettes := roots.silhouettes)):
        return result
    roots.set_references("Image", [panoramic if is_image_source(panoramic) else None])
    to_lps = LPS_TO_RAS @ get_pixel_to_ras(panoramic)
    walls = {jaw: [_extrude_polygon(silhouettes[fdi]) for fdi in select_row(silhouettes, jaw)] for jaw in ROWS}
    layers = {jaw: Layer(merge_meshes(meshes).moved(to_lps)) for jaw, meshes in walls.items() if meshes}
    roots.set_layers("Silhouettes", "roots on the panoramic", layers, PROJECTED_OUTLINE)
    for model in roots.get_layer_models("Silhouettes").values():
        model.SetAndObserveTransformNodeID(panoramic.GetTransformNodeID())
        model.GetDisplayNode().SetVisibility3D(False)
        model.GetDisplayNode().SetSliceIntersectionThickness(_LINE_WIDTH_PX)
    views.show_case(case)
    return result


def get_stored_outlines(roots: SceneRoots | None) -> Outlines:
    """Return the outlines that guided `roots`, with their image if it is still in the scene."""
    if not roots:
        return Outlines()
    polygons = {fdi: np.array(polygon) for fdi, polygon in roots.get_tooth_values("outlines").items()}
    image = roots.get_reference("Image")
    return Outlines(polygons, image=get_image_pixels(image) if image and image.GetImageData() else None)


def _extrude_polygon(polygon: Array) -> Mesh:
    """Extrude a closed (n, 2) polygon through the image's one slice, so that a slice view cuts it along the polygon."""
    count = len(polygon)
    points = np.c_[np.vstack([polygon, polygon]), np.repeat([-0.5, 0.5], count)]
    start, end = np.arange(count), np.roll(np.arange(count), -1)
    return Mesh(points, np.r_[np.c_[start, end, end + count], np.c_[start, end + count, start + count]])
