"""Copies of the input nodes' data, in LPS. Slicer takes them quickly, and the worker converts them to teeth."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from vtkmodules.vtkCommonDataModel import vtkPolyData

from orthoteeth.anatomy.dentition import QualityFlag
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.polydata import to_mesh
from orthoteeth.geometry.rigid import Array, transform_points
from orthoteeth.io.outlines import number_outlines, trace_mask_outline
from orthoteeth.io.parts import Part
from orthoteeth.io.surfaces import split_labelled_surface
from orthoteeth.io.volumes import Segments, mesh_label_map
from orthoteeth.jobs.settings import Reading
from orthoteeth.messages import Message

type Signatures = Mapping[int, list[float]]


@dataclass(frozen=True)
class SurfaceSnapshot:
    """A model, or a segment if it has an `identifier`."""

    name: str
    surface: vtkPolyData
    identifier: str = ""

    def extract_parts(self) -> list[Part]:
        if self.identifier:
            return [Part(self.name, to_mesh(self.surface), identifier=self.identifier)]
        return split_labelled_surface(self.surface, self.name)


@dataclass(frozen=True)
class LabelmapSnapshot:
    """A labelmap volume, or one layer of a segmentation."""

    name: str
    voxels: Array
    ijk_to_lps: Array
    segments: Segments

    def extract_parts(self) -> list[Part]:
        return mesh_label_map(self.voxels, self.ijk_to_lps, self.name, self.segments) if self.voxels.any() else []


@dataclass(frozen=True)
class InputSnapshot:
    """The input nodes' data and reading options, with the notes and flags (by segment ID) of their segmentation."""

    contents: tuple[SurfaceSnapshot | LabelmapSnapshot, ...]
    reading: Reading
    notes: tuple[Message, ...] = ()
    quality_flags: Mapping[str, QualityFlag] = field(default_factory=dict)

    def extract_parts(self) -> list[Part]:
        parts = [part for content in self.contents for part in content.extract_parts()]
        return [replace(part, quality_flag=self.quality_flags.get(part.identifier)) for part in parts]

    def join_surfaces(self) -> Mesh:
        """Return all surfaces, including any gum, as one mesh in millimetres."""
        meshes = [to_mesh(content.surface) for content in self.contents if isinstance(content, SurfaceSnapshot)]
        empty = Mesh(np.empty((0, 3)), np.empty((0, 3), int))
        return self.reading.convert_to_millimetres(merge_meshes([empty, *meshes]))


@dataclass(frozen=True)
class SegmentMask:
    """One cropped segment on a panoramic. `to_image` maps its pixel indices to the image's."""

    name: str
    pixels: Array
    to_image: Array

    def trace_outline(self) -> Array:
        return transform_points(self.to_image, np.pad(trace_mask_outline(self.pixels), ((0, 0), (0, 1))))[:, :2]


@dataclass(frozen=True)
class OutlineSnapshot:
    name: str
    masks: tuple[SegmentMask, ...]
    notes: tuple[Message, ...] = ()

    def trace_outlines(self) -> dict[int, Array]:
        outlines = [(mask.name, mask.trace_outline()) for mask in self.masks]
        return number_outlines(outlines, self.name) if outlines else {}


def compute_signatures(meshes: Mapping[int, Mesh]) -> Signatures:
    """Return each tooth's centroid and second moments, which change when it is moved or edited but not saved."""

    def compute_signature(mesh: Mesh) -> list[float]:
        offsets = mesh.face_centres - mesh.centre
        moments = (mesh.areas * offsets.T) @ offsets / mesh.areas.sum()
        return [*mesh.centre.tolist(), *moments[np.triu_indices(3)].tolist()]

    return {fdi: compute_signature(mesh) for fdi, mesh in meshes.items()}


def find_unchanged_teeth(first: Signatures, second: Signatures) -> set[int]:
    """Return the teeth that have the same shape and pose in two readings of the input."""
    return {fdi for fdi in first.keys() & second.keys() if np.allclose(first[fdi], second[fdi], rtol=0, atol=0.01)}
