"""Teeth with a colour for each vertex, and their pictures in the standard views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT, estimate_jaw_frame
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw, get_side, select_row
from orthoteeth.geometry.cloud import group_by_voxel
from orthoteeth.geometry.mesh import Mesh, merge_meshes, sum_by_group
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, transform_points
from orthoteeth.inpainting.result import FROM_CBCT, PREDICTED, Reconstruction, WholeTooth
from orthoteeth.reporting.colours import CBCT_ROOT, ENAMEL, GINGIVA, PREDICTED_ROOT, get_tooth_colour
from orthoteeth.reporting.dental_views import DENTAL_VIEWS
from orthoteeth.reporting.raster import render_mesh
from orthoteeth.treatment.model import TreatmentModel

WIDTH = 560  # of a view, in pixels
_MARGIN = 40
_ARCH_MM = 82.0  # width of a view
_CLUSTER_VOXEL_MM = 0.25  # finer triangles cost time and change no pixel
_ATTACHMENT = (0.15, 0.39, 0.72)  # as on the prescription
_HIDDEN_SIDE = {"right": 1, "left": -1}

type Frames = Mapping[Jaw, Array]


def compute_view_frames(meshes: Mapping[int, Mesh]) -> dict[Jaw, Array]:
    """Estimate the frame of each jaw that has enough teeth to be oriented."""
    jaws = {jaw: {fdi: meshes[fdi] for fdi in select_row(meshes, jaw)} for jaw in ROWS}
    return {jaw: estimate_jaw_frame(teeth) for jaw, teeth in jaws.items() if len(teeth) >= MIN_TOOTH_COUNT}


@dataclass(frozen=True)
class ColouredTeeth:
    """By FDI number, a mesh and its RGB colours (vertices, 3). Only `colour_treatment` sets `gums`."""

    teeth: Mapping[int, tuple[Mesh, Array]]
    gums: Mapping[Jaw, Mesh] = field(default_factory=dict)

    @classmethod
    def from_meshes(cls, meshes: Mapping[int, Mesh], colours: Mapping[int, ArrayLike] | None = None) -> "ColouredTeeth":
        """Colour `meshes` with `colours`, given per tooth or per vertex. Other teeth get their default colours."""
        given = {fdi: np.asarray((colours or {}).get(fdi, get_tooth_colour(fdi))) for fdi in meshes}
        return cls({fdi: _decimate_mesh(m, np.broadcast_to(given[fdi], m.points.shape)) for fdi, m in meshes.items()})

    def add_roots(self, roots: Reconstruction) -> "ColouredTeeth":
        """Return a copy with the whole teeth of `roots`, coloured by the source of each vertex."""
        colours = {fdi: _colour_by_source(fdi, tooth) for fdi, tooth in roots.teeth.items()}
        return self | ColouredTeeth.from_meshes({fdi: tooth.mesh for fdi, tooth in roots.teeth.items()}, colours)

    def __or__(self, other: "ColouredTeeth") -> "ColouredTeeth":
        return ColouredTeeth({**self.teeth, **other.teeth})

    def moved(self, transforms: Mapping[int, Array]) -> "ColouredTeeth":
        return ColouredTeeth({f: (m.moved(transforms[f]), c) for f, (m, c) in self.teeth.items() if f in transforms})


def colour_treatment(
    meshes: Mapping[int, Mesh],
    transforms: Mapping[int, Array] | None,
    treatment: TreatmentModel | None,
    attachments: Mapping[int, Mesh] = {},
) -> tuple[ColouredTeeth, ColouredTeeth]:
    """Colour the teeth before and after `transforms`: as closed crowns in their gum if there is a `treatment`.

    The meshes of `attachments`, in the coordinates of `meshes`, are added to the teeth after.
    """
    if not treatment:
        before = ColouredTeeth.from_meshes(meshes)
        return before, before.moved(transforms or {})
    colours = dict.fromkeys(meshes, ENAMEL)
    before = ColouredTeeth.from_meshes({fdi: crown.mesh for fdi, crown in treatment.crowns.items()}, colours)
    teeth = dict(ColouredTeeth.from_meshes(treatment.get_teeth(-1), colours).teeth)
    for fdi, attachment in attachments.items():
        corners = attachment.moved(treatment.stages[-1][fdi]).points[attachment.faces.ravel()]
        facets = Mesh(corners, np.arange(len(corners)).reshape(-1, 3))  # unshared vertices keep the edges sharp
        mesh, vertex_colours = teeth[fdi]
        teeth[fdi] = merge_meshes([mesh, facets]), np.vstack([vertex_colours, np.tile(_ATTACHMENT, (len(corners), 1))])
    after = ColouredTeeth(teeth)
    return (
        replace(before, gums={jaw: gingiva.mesh for jaw, gingiva in treatment.gingiva.items()}),
        replace(after, gums={jaw: gingiva.deform(treatment.stages[-1]) for jaw, gingiva in treatment.gingiva.items()}),
    )


def draw_view(
    layers: Sequence[ColouredTeeth], direction: str, jaws: Sequence[Jaw], frames: Frames, numbered: bool = False
) -> Image.Image:
    """Render `jaws` from a `direction` of DENTAL_VIEWS. All views share one scale, unless the teeth do not fit it.

    If `numbered`, the image's `info["teeth"]` holds each tooth's centre as fractions (x, y) of the image's size.
    """
    teeth = [(fdi, *tooth) for layer in layers for fdi, tooth in layer.teeth.items() if get_jaw(fdi) in jaws]
    gums = [layer.gums[jaw] for layer in layers for jaw in jaws if jaw in layer.gums]
    if not gums:
        teeth = [tooth for tooth in teeth if get_side(tooth[0]) != _HIDDEN_SIDE.get(direction)] or teeth
    numbers, meshes, colours = zip(*teeth, strict=True)
    right, up = DENTAL_VIEWS[direction]
    to_view = make_pose(np.array([right, up, np.cross(right, up)]), 0) @ invert_pose(frames[jaws[-1]])
    mesh = merge_meshes([*meshes, *gums]).moved(to_view)
    colours += tuple(np.broadcast_to(GINGIVA, gum.points.shape) for gum in gums)
    low, high = mesh.points.min(0), mesh.points.max(0)
    centre = (low + high) / 2
    scale = WIDTH / max(_ARCH_MM, *(1.05 * (high - low)[:2]))
    size = WIDTH, int((high - low)[1] * scale) + _MARGIN
    image = render_mesh(Mesh(mesh.points - centre, mesh.faces), np.vstack(colours), size, scale)
    if numbered:
        offsets = transform_points(to_view, np.array([tooth.centre for tooth in meshes])) - centre
        image.info["teeth"] = dict(zip(numbers, 0.5 + offsets[:, :2] * [scale, -scale] / size, strict=True))
    return image


def _colour_by_source(fdi: int, tooth: WholeTooth) -> Array:
    array, colour = (FROM_CBCT, CBCT_ROOT) if tooth.has_cbct_root else (PREDICTED, PREDICTED_ROOT)
    return np.where(tooth.point_data[array][:, None], colour, get_tooth_colour(fdi))


def _decimate_mesh(mesh: Mesh, colours: Array) -> tuple[Mesh, Array]:
    """Simplify a fine mesh by vertex clustering."""
    if len(mesh.points) < 2 * mesh.areas.sum() / _CLUSTER_VOXEL_MM**2:
        return mesh, colours
    groups = group_by_voxel(mesh.points, _CLUSTER_VOXEL_MM)
    means = sum_by_group(groups, np.c_[mesh.points, colours]) / np.bincount(groups)[:, None]
    faces = groups[mesh.faces]
    return Mesh(means[:, :3], faces[(faces != np.roll(faces, 1, axis=1)).all(1)]), means[:, 3:]
