"""Measurements of a printable model and of a deformed gum."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy.spatial import Delaunay

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.repair import weld_vertices
from orthoteeth.geometry.rigid import Array, transform_points
from orthoteeth.treatment.crowns import ClosedCrown
from orthoteeth.treatment.gingiva import Gingiva

_SAMPLES_PER_CROWN = 500
_TOUCHING_MM = 0.1


def round_like_stl(mesh: Mesh) -> Mesh:
    """Return `mesh` as a program reads it from an STL file: in single precision, with equal points merged."""
    return weld_vertices(Mesh(mesh.points.astype(np.float32).astype(float), mesh.faces))[0]


def is_single_solid(mesh: Mesh) -> bool:
    """Check that `mesh` is connected, and that each directed edge occurs once and has its reverse."""
    forward, backward = (np.sort(edges @ [len(mesh.points), 1]) for edges in (mesh.edges, mesh.edges[:, ::-1]))
    return bool(np.array_equal(forward, backward) and np.diff(forward).all() and not mesh.components.any())


def count_self_intersections(mesh: Mesh) -> int:
    """Count the pairs of intersecting faces, with CGAL's exact predicates."""
    from igl.copyleft.cgal import remesh_self_intersections

    return len(remesh_self_intersections(mesh.points, np.ascontiguousarray(mesh.faces), detect_only=True)[2])


def measure_crown_distances(printed: Mesh, crowns: Mapping[int, Mesh], attachments: Iterable[Mesh] = ()) -> Array:
    """Measure the distance in mm from samples of the scanned `crowns` to `printed`, except under `attachments`."""
    points = np.vstack([crown.sample_points(_SAMPLES_PER_CROWN)[0] for crown in crowns.values()])
    for attachment in attachments:
        points = points[Delaunay(attachment.points).find_simplex(points) < 0]
    return SurfaceIndex(printed).find_closest(points).distances


def count_flipped_faces(rest: Mesh, deformed: Mesh) -> int:
    """Count the faces whose normals have turned by more than 90°."""
    return int((np.vecdot(rest.area_vectors, deformed.area_vectors) <= 0).sum())


def measure_gum_line_gaps(gingiva: Gingiva, rims: Mapping[int, Array], transforms: Mapping[int, Array]) -> Array:
    """Measure how far the points (n, 3) of each tooth's `rims` lie above the gum under `transforms`, in mm."""
    moved = np.vstack([transform_points(transforms[fdi], rims[fdi]) for fdi in gingiva.teeth])
    return SurfaceIndex(gingiva.deform(transforms)).find_closest(moved).signed_distances.clip(0)


def select_attached_rims(crowns: Mapping[int, ClosedCrown], gum: Mesh) -> dict[int, Array]:
    """Return the points of each scanned crown's edge that touch `gum` before treatment."""
    index = SurfaceIndex(gum)
    return {fdi: c.rim[index.find_closest(c.rim).distances < _TOUCHING_MM] for fdi, c in crowns.items()}


def count_detached_crowns(gum: Mesh, crowns: Iterable[ClosedCrown]) -> int:
    """Count the closed `crowns` whose lowest millimetre is not all under `gum`, so that one could see beneath them."""
    index, count = SurfaceIndex(gum), 0
    for crown in crowns:
        heights = crown.mesh.points @ crown.frame[:3, 2]
        count += index.find_closest(crown.mesh.points[heights < heights.min() + 1]).signed_distances.max() > 0
    return int(count)
