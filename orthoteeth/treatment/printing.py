"""One jaw at one stage as a single solid for a 3D printer, made by Boolean operations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from manifold3d import CrossSection, Manifold, Mesh64, OpType
from manifold3d import Mesh as Mesh32
from scipy import ndimage
from scipy.spatial import KDTree

from orthoteeth.anatomy.numbering import Jaw, select_row
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, transform_points
from orthoteeth.inpainting.surfaces import extract_isosurface
from orthoteeth.treatment.crowns import ClosedCrown
from orthoteeth.treatment.label import emboss_label
from orthoteeth.treatment.model import TreatmentModel
from orthoteeth.treatment.pontics import build_pontics
from orthoteeth.treatment.trim_line import compute_trim_line

_BASE_HEIGHT_MM = 4.0
_GUM_HEIGHT_MM = 2.5  # from the top of the base to the lowest gum lines
_BASE_MARGIN_MM = 3.0  # around the crowns, seen from above
_CLOSING_RADIUS_MM = 5.0  # smooths the outline of the base
_VOXEL_MM = 0.5
_SIMPLIFICATION_MM = 0.03  # a bound for each collapsed edge; 99% of the surface moves by half of it or less


@dataclass(frozen=True)
class PrintModel:
    """A watertight solid that stands on z = 0, and the closed curve (n, 3) along which to trim its aligner."""

    mesh: Mesh
    trim_line: Array


class JawPrinter:
    """Builds the printable models of one `jaw` of `model`.

    Attributes:
        placement: The rigid 4 x 4 matrix from patient to print coordinates, which all stages share.
    """

    def __init__(self, model: TreatmentModel, jaw: Jaw) -> None:
        self._model, self._jaw = model, jaw
        self._solids: dict[tuple[int, int], Manifold] = {}
        to_frame = invert_pose(model.frames[jaw])
        heights = [
            np.quantile(transform_points(to_frame @ transforms[fdi], model.crowns[fdi].gum_line)[:, 2], 0.02)
            for transforms in model.stages
            for fdi in model.gingiva[jaw].teeth
        ]
        self.placement = make_pose(np.eye(3), [0, 0, _BASE_HEIGHT_MM + _GUM_HEIGHT_MM - min(heights)]) @ to_frame

    def build_model(self, stage: int, label: str, attachments: Mapping[int, Mesh]) -> PrintModel:
        """Unite the crowns, pontics, attachments, gum and base at index `stage`, in print coordinates.

        Args:
            label: Text in relief on the front of the base.
            attachments: Closed meshes in the input's coordinates, by FDI number.
        """
        model, gingiva = self._model, self._model.gingiva[self._jaw]
        stage %= len(model.stages)
        poses = {fdi: self.placement @ model.stages[stage][fdi] for fdi in gingiva.teeth}
        crowns = {fdi: model.crowns[fdi].moved(pose) for fdi, pose in poses.items()}
        pontics = build_pontics(crowns, model.crowns, self._jaw)
        arch = [(crowns | pontics)[fdi] for fdi in select_row(crowns | pontics, self._jaw)]
        outline = _build_outline(arch)
        gum = _block_out_gum(
            gingiva.deform(model.stages[stage]).moved(self.placement), arch, np.array(outline.bounds())
        )
        base = _to_manifold(gum) ^ Manifold.extrude(outline, gum.points[:, 2].max() + 1)
        solids = [base, emboss_label(label, outline.to_polygons()[0], _BASE_HEIGHT_MM), *map(_build_post, arch)]
        solids += [self._get_crown_solid(fdi, stage).transform(pose[:3]) for fdi, pose in poses.items()]
        solids += [_to_manifold(pontic.mesh) for pontic in pontics.values()]
        solids += [_to_manifold(mesh.moved(poses[fdi])) for fdi, mesh in attachments.items() if fdi in poses]
        solid = Manifold.batch_boolean(solids, OpType.Add)
        return PrintModel(_round_to_float32(solid), compute_trim_line(_to_mesh(base), arch))

    def _get_crown_solid(self, fdi: int, stage: int) -> Manifold:
        """Return the crown in the input's coordinates, trimmed for `stage`. Booleans take time for each face."""
        key = fdi, sum(trim.fdi == fdi and trim.stage <= stage for trim in self._model.trims)
        if key not in self._solids:
            mesh = self._model.trim_tooth(fdi, self._model.crowns[fdi].mesh, stage)
            self._solids[key] = _to_manifold(mesh).simplify(_SIMPLIFICATION_MM)
        return self._solids[key]


def _build_outline(arch: Sequence[ClosedCrown]) -> CrossSection:
    """Return the horseshoe under the crowns of `arch`, which are in order."""
    shadows = [CrossSection.hull_points(crown.mesh.points[::10, :2]) for crown in arch]
    band = CrossSection.batch_boolean([*map(CrossSection.batch_hull, map(list, pairwise(shadows)))], OpType.Add)
    outline = band.offset(_BASE_MARGIN_MM + _CLOSING_RADIUS_MM, quality=64).offset(-_CLOSING_RADIUS_MM, quality=64)
    return CrossSection(max(outline.simplify(0.02).to_polygons(), key=len))


def _build_post(crown: ClosedCrown) -> Manifold:
    """Build a post from inside the base to inside `crown`, which joins them wherever the gum lies."""
    centre = np.median(crown.gum_line, axis=0)
    section = CrossSection.hull_points((centre + 0.5 * (crown.gum_line - centre))[:, :2]).simplify(0.1)
    return Manifold.extrude(section, centre[2] - 2).translate((0, 0, 1))


def _block_out_gum(gum: Mesh, crowns: Sequence[ClosedCrown], bounds: Array) -> Mesh:
    """Return the solid under `gum` and under the top of the base, within `bounds` (x, y, x, y). It has no undercut,
    and covers no part of `crowns` that faces the bite.
    """
    origin = np.r_[bounds[:2] - 1.1, -0.7]
    top = np.r_[bounds[2:] + 1.1, gum.points[:, 2].max() + 1.5]
    samples = np.vstack([gum.points, gum.face_centres[gum.areas > 0.12]])
    normals = np.vstack([gum.vertex_normals, (gum.area_vectors / gum.areas[:, None])[gum.areas > 0.12]])
    shape = tuple(np.ceil((top - origin) / _VOXEL_MM).astype(int) + 1)
    is_near = np.zeros(shape, bool)
    is_near[*np.round((samples[((samples > origin) & (samples < top)).all(1)] - origin) / _VOXEL_MM).astype(int).T] = 1
    is_near = ndimage.maximum_filter(is_near, 3)
    nodes = np.argwhere(is_near) * _VOXEL_MM + origin
    distances, nearest = KDTree(samples, balanced_tree=False).query(nodes)
    field = np.full(shape, 2 * _VOXEL_MM, np.float32)
    heights = np.vecdot(nodes - samples[nearest], normals[nearest])
    field[is_near] = np.maximum(heights, np.sqrt((distances**2 - heights**2).clip(0)) - 2 * _VOXEL_MM)
    field = np.minimum.accumulate(field[..., ::-1], axis=2)[..., ::-1].clip(-_VOXEL_MM)
    field = ndimage.gaussian_filter(field, (0.7, 0.7, 0))
    ceiling = np.full(shape[:2], np.median([crown.mesh.points[:, 2].max() for crown in crowns]))
    for crown in crowns:
        points = crown.mesh.points[crown.clear | crown.exposed & (crown.mesh.vertex_normals[:, 2] > 0.4)]
        columns = np.round((points - origin)[:, :2] / _VOXEL_MM).astype(int)
        np.minimum.at(ceiling, tuple(columns.T), points[:, 2] - _VOXEL_MM)
    levels = origin[2] + _VOXEL_MM * np.arange(shape[2])
    field = np.minimum(np.maximum(field, levels - ceiling[..., None]), levels - _BASE_HEIGHT_MM)
    return extract_isosurface(field, origin, _VOXEL_MM)


def _round_to_float32(solid: Manifold) -> Mesh:
    """Return the outer surface of `solid` in an STL file's precision, without the slivers that rounding would flip."""
    mesh = _to_mesh(solid)
    rounded = Manifold(Mesh32(mesh.points.astype(np.float32), mesh.faces.astype(np.uint32))).remove_degenerates()
    mesh = _to_mesh(rounded)
    return mesh.select_faces(mesh.components == np.bincount(mesh.components).argmax())


def _to_manifold(mesh: Mesh) -> Manifold:
    return Manifold(Mesh64(np.ascontiguousarray(mesh.points, float), np.ascontiguousarray(mesh.faces, np.uint64)))


def _to_mesh(solid: Manifold) -> Mesh:
    mesh = solid.to_mesh64()
    return Mesh(np.array(mesh.vert_properties), np.array(mesh.tri_verts, np.int64))
