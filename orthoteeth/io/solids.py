"""Unions of closed surfaces, such as a hollow tooth and its pulp."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.rigid import Array, make_pose
from orthoteeth.geometry.voxels import voxelize_in_box
from orthoteeth.io.volumes import mesh_label_map

_VOXEL_MM = 0.2
_CONTACT_MM = 0.5
_MIN_CAVITY_FRACTION = 0.02  # of a hollow tooth's surface


def unite_solids(meshes: Sequence[Mesh], region: Array) -> Mesh:
    """Remesh the union of closed surfaces within the bounding box of the points `region`, closing thin gaps."""
    low, high = region.min(0) - 1, region.max(0) + 1
    union = np.any([voxelize_in_box(mesh, low, high, _VOXEL_MM) for mesh in meshes], axis=0)
    solid = ndimage.binary_closing(union, iterations=2)
    surface = mesh_label_map(solid.T.astype(np.uint8), make_pose(_VOXEL_MM * np.eye(3), low), "")[0].mesh
    return surface.select_faces(surface.components == np.bincount(surface.components, surface.areas).argmax())


def fill_pulp_cavities(teeth: Mapping[int, Mesh], pulps: Sequence[Mesh]) -> dict[int, Mesh]:
    """Unite each closed tooth whose surface follows one of `pulps` with that pulp. Other teeth are unchanged."""
    filled = dict(teeth)
    if pulps:
        pulp = merge_meshes(pulps)
        tree = KDTree(pulp.points)
        for fdi, tooth in teeth.items():
            distances = tree.query(tooth.sample_points(500)[0], distance_upper_bound=_CONTACT_MM)[0]
            if np.isfinite(distances).mean() > _MIN_CAVITY_FRACTION and not len(tooth.boundary):
                filled[fdi] = unite_solids([tooth, pulp], tooth.points)
    return filled
