"""The bone around a CBCT's teeth, and the roots that a setup moves out of it."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from orthoteeth.anatomy.jaw_frame import estimate_jaw_frame, get_occlusal_sign
from orthoteeth.anatomy.numbering import select_row
from orthoteeth.comparison.result import BoneCheck
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import Array, invert_pose, normalize_vectors, transform_points
from orthoteeth.geometry.voxels import voxelize_in_box
from orthoteeth.inpainting.result import Reconstruction
from orthoteeth.inpainting.setup_check import RootGeometry, find_roots
from orthoteeth.inpainting.surfaces import compute_vertex_areas, extract_isosurface
from orthoteeth.io.names import parse_names
from orthoteeth.io.parts import Part
from orthoteeth.io.schemes import get_number_meaning
from orthoteeth.messages import Message
from orthoteeth.table import Cell, Table, round_cell

OUT_OF_BONE_MM = 0.5
_VOXEL_MM = 0.4
_MARGIN_MM = 9.0  # bone is kept within this distance of the teeth's bounding box
_LIGAMENT_VOXELS = 2  # gaps of up to twice this between root and bone are closed
_CROWN_FRACTION = 0.36  # of a tooth's height, which is not part of its socket
_MIN_CONTACT_FRACTION = 0.15  # of the voxels around the roots that must be bone
_COLUMNS = ("fdi", "outside_bone_before_mm", "outside_bone_after_mm", "root_outside_bone_percent", "side")


def select_bone_meshes(parts: Sequence[Part], scheme: str = "fdi") -> list[Mesh]:
    """Return the meshes of the `parts` that are bone by their names, or by their label values in `scheme`."""
    return [
        part.mesh
        for part, name in zip(parts, parse_names([part.name for part in parts]), strict=True)
        if (name.structure if part.value is None else get_number_meaning(part.value, scheme, is_label=True)) == "bone"
        and len(part.mesh.faces)
    ]


def build_bone_envelope(teeth: Mapping[int, Mesh], bone: Sequence[Mesh]) -> Mesh | None:
    """Build the bone around one jaw's `teeth`, with sockets and marrow spaces filled. Return None if there is none."""
    if not bone:
        return None
    sign = get_occlusal_sign(next(iter(teeth)))
    frame = estimate_jaw_frame(teeth) @ np.diag([1, sign, sign, 1])  # z points toward the bite
    to_frame = invert_pose(frame)
    meshes = [mesh.moved(to_frame) for mesh in teeth.values()]
    points = merge_meshes(meshes).points
    low, high = points.min(0) - _MARGIN_MM, points.max(0) + _MARGIN_MM * np.array([1, 1, 0])
    solid = np.any([voxelize_in_box(mesh.moved(to_frame), low, high, _VOXEL_MM) for mesh in bone], axis=0)
    sockets = np.zeros_like(solid)
    heights = low[2] + _VOXEL_MM * np.arange(solid.shape[2])
    for mesh in meshes:
        neck_height = mesh.points[:, 2].max() - _CROWN_FRACTION * np.ptp(mesh.points[:, 2])
        sockets |= voxelize_in_box(mesh, low, high, _VOXEL_MM) & (heights < neck_height)
    surroundings = ndimage.binary_dilation(sockets, iterations=2 * _LIGAMENT_VOXELS) & ~sockets
    if solid[surroundings].mean() < _MIN_CONTACT_FRACTION:
        return None
    solid |= sockets
    solid |= ndimage.binary_closing(solid, iterations=_LIGAMENT_VOXELS)
    spaces = ndimage.label(np.pad(~solid, 1, constant_values=True))[0]
    field = 0.5 - ndimage.gaussian_filter((spaces != spaces[0, 0, 0])[1:-1, 1:-1, 1:-1], 0.7, output="f4")
    return extract_isosurface(field, low, _VOXEL_MM).moved(frame)


def check_bone(roots: Reconstruction, transforms: Mapping[int, Array]) -> BoneCheck:
    """Measure how far the apical half of each tooth lies outside the bone, before and after a setup.

    Args:
        roots: A result of `join_roots`. Jaws without bone are skipped.
        transforms: The setup's 4 x 4 matrices by FDI number. A tooth without one is extracted.

    Returns:
        Depths in mm, a table, and a finding for each root that ends more than 0.5 mm further out than it started.
    """
    outside, findings = {}, []
    rows: list[tuple[Cell, ...]] = []
    for jaw, bone in roots.bone.items():
        meshes = {fdi: roots.teeth[fdi].mesh for fdi in select_row(roots.teeth, jaw)}
        surface = SurfaceIndex(bone)
        geometry = find_roots(meshes)
        frame = estimate_jaw_frame(meshes)
        for fdi in select_row(meshes.keys() & transforms.keys(), jaw):
            mesh = meshes[fdi]
            depths = mesh.points @ geometry[fdi].axis
            is_apical = depths > (depths.min() + depths.max()) / 2
            initial_depth = max(surface.find_closest(mesh.points[is_apical]).signed_distances.max(), 0)
            closest = surface.find_closest(transform_points(transforms[fdi], mesh.points[is_apical]))
            distances = closest.signed_distances
            depth = max(distances.max(), 0)
            outside[fdi] = np.zeros(len(is_apical), np.float32)
            outside[fdi][is_apical] = distances.clip(0)
            fraction = np.average(distances > OUT_OF_BONE_MM, weights=compute_vertex_areas(mesh)[is_apical])
            direction = closest.offsets[distances > depth - 0.3].sum(0)
            side = _classify_direction(direction, geometry[fdi], frame) if depth > OUT_OF_BONE_MM else ""
            rows.append((fdi, round_cell(initial_depth), round_cell(depth), round(100 * float(fraction), 1), side))
            if depth > initial_depth + OUT_OF_BONE_MM:
                root = "root" if roots.teeth[fdi].has_cbct_root else "estimated root"
                findings.append(Message("root_out_of_bone", root=root, fdi=fdi, depth_mm=depth, side=side))
    if findings:
        findings.append(Message("bone_caveat"))
    return BoneCheck(outside, Table(_COLUMNS, tuple(sorted(rows))), tuple(findings))


def _classify_direction(direction: Array, root: RootGeometry, jaw_frame: Array) -> str:
    x, y, _ = transform_points(invert_pose(jaw_frame), root.crown_centre)
    buccal = jaw_frame[:3, :3] @ [x, min(y, 0), 0]
    buccal = normalize_vectors(buccal - root.axis * (buccal @ root.axis))
    axes = {"buccal": buccal, "lingual": -buccal, "apical": root.axis, "at the crest": -root.axis}
    return max(axes, key=lambda side: direction @ axes[side])
