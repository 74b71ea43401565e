"""The measured part of a tooth: the open crown surface above the gum line."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from vtkmodules.vtkFiltersCore import vtkClipPolyData

from orthoteeth.anatomy.crown import Crown
from orthoteeth.errors import InputError
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh, to_polydata
from orthoteeth.geometry.rigid import Array, invert_pose, transform_points
from orthoteeth.inpainting.mesh_topology import extract_manifold_surface, find_boundary_loops, resample_loop
from orthoteeth.messages import Message

_MIN_OPENING_FRACTION = 0.04  # of the crown's area; a smaller opening is a hole, not a gum line
_MIN_EXPOSURE = 0.3  # fraction of scans in which a vertex of the crown model is above the gum
_MIN_AREA_MM2 = 8.0


@dataclass(frozen=True)
class CrownScan:
    """An open crown in patient coordinates."""

    surface: Mesh  # the largest manifold component, which the result contains unchanged
    cloud: PointCloud  # includes disconnected fragments
    frame: Array  # (4, 4) anatomical frame of the crown
    grid_frame: Array  # (4, 4) frame of the downsampling grid, which makes downsampling independent of the input pose
    was_cut: bool  # whether the input was closed and was cut at an estimated gum line
    had_root: bool  # whether the input was a whole tooth, as from a CBCT

    @cached_property
    def boundary_loops(self) -> list[Array]:
        """Vertex indices of the gum line, followed by those of any holes."""
        return find_boundary_loops(self.surface)

    @cached_property
    def gum_line(self) -> KDTree:
        """Points along the gum line."""
        return KDTree(resample_loop(self.surface.points[self.boundary_loops[0]], 0.15))

    @cached_property
    def tree(self) -> KDTree:
        """The points of `cloud`."""
        return KDTree(self.cloud.points, balanced_tree=False)

    def downsample_cloud(self, voxel_mm: float) -> PointCloud:
        """Return one point for each occupied voxel of the grid in `grid_frame`."""
        return self.cloud.moved(invert_pose(self.grid_frame)).downsample(voxel_mm).moved(self.grid_frame)


def build_crown_scan(mesh: Mesh, crown: Crown, exposure: Array, grid_frame: Array) -> CrownScan:
    """Extract the open crown of one input tooth. See `extract_exposed_crown` for the parameters.

    Raises:
        InputError: If the exposed surface is too small, fragmented or has no boundary.
    """
    exposed = extract_exposed_crown(mesh, crown, exposure)
    area = exposed.areas.sum()
    surface = extract_manifold_surface(exposed) if area >= _MIN_AREA_MM2 else None
    if surface is None or surface.areas.sum() < area / 4 or not len(surface.boundary):
        raise InputError(Message("no_connected_crown", fdi=crown.fdi))
    was_cut = exposed is not mesh
    cloud = PointCloud.from_mesh(surface if was_cut else mesh, 0.2).moved(invert_pose(grid_frame)).downsample(0.22)
    return CrownScan(surface, cloud.moved(grid_frame), crown.frame, grid_frame, was_cut, crown.rooted)


def extract_exposed_crown(mesh: Mesh, crown: Crown, exposure: Array) -> Mesh:
    """Cut a whole tooth or a closed crown at the typical gum line. An open crown is returned unchanged.

    Args:
        mesh: The input tooth.
        crown: The crown model fitted to `mesh`.
        exposure: For each vertex of `crown.closed`, the fraction of scans in which it is above the gum.
    """
    if not crown.rooted and np.linalg.norm(mesh.area_vectors.sum(0)) >= _MIN_OPENING_FRACTION * mesh.areas.sum():
        return mesh
    distances, nearest = KDTree(crown.closed.points).query(mesh.points, 12)
    weights = np.exp(-((distances - distances[:, :1]) ** 2) / 0.3**2)
    exposure = (exposure[nearest] * weights).sum(1) / weights.sum(1)
    above_gum = exposure - _MIN_EXPOSURE - np.maximum(distances[:, 0] - 1.5, 0)
    # An artificial base faces away from the occlusal direction, in the lower half of the crown.
    heights = transform_points(invert_pose(crown.frame), mesh.points)[:, 2]
    off_base = np.maximum(mesh.vertex_normals @ crown.occlusal + 0.7, heights)
    surface = to_polydata(mesh, {"exposed": np.minimum(above_gum, off_base)})
    surface.GetPointData().SetActiveScalars("exposed")
    return to_mesh(run_filter(vtkClipPolyData(), surface))
