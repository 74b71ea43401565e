"""Normalises input meshes: units, duplicate vertices, face orientation and specks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, compute_bounds, compute_lengths, merge_meshes
from orthoteeth.geometry.parallel import map_by_face_count
from orthoteeth.geometry.repair import orient_faces, weld_vertices
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.file_errors import make_file_error
from orthoteeth.io.parts import Part
from orthoteeth.io.schemes import UNITS
from orthoteeth.messages import Message

_SPECK_FRACTION = 0.05  # of the largest component's area
_MIN_OPEN_MM2 = 10.0  # the tip of an erupting tooth
_MIN_CLOSED_MM2 = 40.0
_MAX_AREA_MM2 = 1500.0
_MAX_PROJECTED_MM2 = 220.0  # the opening of a crown; a bite scan or a quadrant has a larger one
_MAX_LENGTH_MM = 45.0
_MAX_COORDINATE = 1e9
_TYPICAL_SIZE_MM = 15.0  # the square root of a tooth's area: about 12 for a crown and 20 with its root


@dataclass(frozen=True)
class CleanedMesh:
    """A part's mesh and size class. `component_gap_mm` is the distance to a second tooth-sized component, or 0."""

    mesh: Mesh
    size: Literal["speck", "tooth", "large"]
    component_gap_mm: float = 0.0


def clean_parts(parts: Sequence[Part], units: str = "mm") -> list[CleanedMesh]:
    """Convert each part to millimetres. Tooth-sized parts are also welded, oriented outward and freed of specks."""
    meshes = [convert_to_millimetres(part.mesh, units, part) for part in parts]
    sizes = [np.sqrt(mesh.areas.sum()) for mesh in meshes if mesh.areas.any()]
    size = np.percentile(sizes, 75) if len(sizes) >= MIN_TOOTH_COUNT else _TYPICAL_SIZE_MM
    if not 4 < size < 1000:
        check_not_normalized(meshes)
        likely = min(UNITS, key=lambda name: abs(np.log(size * UNITS[name] / UNITS[units] / _TYPICAL_SIZE_MM)))
        raise InputError(Message("units_wrong", size=size, likely=likely, units=units), {"units": likely})
    # A result has each tooth in two formats, which are cleaned once.
    keys = [(mesh.areas.sum(), *mesh.total_area_vector, *(mesh.areas @ mesh.face_centres)) for mesh in meshes]
    originals = {key: (mesh, part.is_from_label_map) for key, mesh, part in zip(keys, meshes, parts, strict=True)}
    face_counts = {key: len(mesh.faces) for key, (mesh, _) in originals.items()}
    cleaned = map_by_face_count(lambda key: _clean_mesh(*originals[key]), face_counts)
    return [cleaned[key] for key in keys]


def convert_to_millimetres(mesh: Mesh, units: str, source: object) -> Mesh:
    """Scale `mesh` from `units`. Raise an `InputError` that names `source` if its coordinates are not finite."""
    if units not in UNITS:
        raise InputError(f"Unknown units {units!r}. Choose among {', '.join(UNITS)}.")
    if not (np.abs(mesh.points) < _MAX_COORDINATE).all():
        raise make_file_error(source, "has coordinates that are not finite or exceed a billion. Export it again.")
    return mesh if units == "mm" else Mesh(mesh.points * UNITS[units], mesh.faces)


def check_not_normalized(meshes: Sequence[Mesh]) -> None:
    """Raise an `InputError` if the meshes, together or each one, are scaled to a unit sphere, cube or variance."""

    def is_normalized(points: Array) -> bool:
        bounds, deviations = np.array(compute_bounds(points)), np.ascontiguousarray(points.T).std(1)
        extents = bounds[1] - bounds[0]
        sizes = [compute_lengths(points).max(), np.abs(bounds).max(), extents.max(), np.linalg.norm(extents)]
        return bool(np.isclose([*sizes, points.std(), deviations.max()], 1, atol=1e-3).any())

    point_sets = [mesh.points for mesh in meshes if len(mesh.points)]
    if point_sets and (is_normalized(np.vstack(point_sets)) or all(map(is_normalized, point_sets))):
        raise InputError(Message("coordinates_normalized"))


def is_same_surface(mesh: Mesh, other: Mesh) -> bool:
    """Return whether two meshes have the same area and centroid, as one surface has in two file formats."""
    return bool(
        np.isclose(mesh.areas.sum(), other.areas.sum(), 1e-3) and np.allclose(mesh.centre, other.centre, 0, 0.01)
    )


def is_larger_than_tooth(mesh: Mesh) -> bool:
    """Return whether the area or extent exceeds a tooth's, ignoring specks. The mesh need not be cleaned."""
    if not (np.abs(mesh.points) < _MAX_COORDINATE).all() or (area := mesh.areas.sum()) < _MIN_OPEN_MM2:
        return False
    if area > _MAX_AREA_MM2 or np.linalg.norm(mesh.total_area_vector) > _MAX_PROJECTED_MM2:
        return True
    if _compute_radius(mesh) <= _MAX_LENGTH_MM / 2:
        return False
    is_distant = compute_lengths(mesh.face_centres - mesh.centre) > _MAX_LENGTH_MM / 2
    return bool(mesh.areas @ is_distant > _SPECK_FRACTION * area)


def _compute_radius(mesh: Mesh) -> float:
    return compute_lengths(mesh.points - mesh.centre).max()


def _clean_mesh(mesh: Mesh, is_from_label_map: bool) -> CleanedMesh:
    """Clean one part. A surface that was extracted from voxels is welded and consistently wound already."""
    area = mesh.areas.sum()
    if not _MIN_OPEN_MM2 < area < 2 * _MAX_AREA_MM2:
        return CleanedMesh(mesh, "speck" if area < _MAX_AREA_MM2 else "large")
    main, *others = _split_components(mesh if is_from_label_map else weld_vertices(mesh)[0], is_from_label_map)
    area = main.areas.sum()
    if is_larger_than_tooth(main) or 2 * _compute_radius(main) > _MAX_LENGTH_MM:
        return CleanedMesh(main, "large")
    if area < _MIN_OPEN_MM2 or (area < _MIN_CLOSED_MM2 and not len(main.boundary)):
        return CleanedMesh(main, "speck")
    kept, component_gap = [main], 0.0
    for component in others:
        gap = KDTree(main.points).query(component.points)[0].min()
        if gap < 2.0 and len(main.boundary):
            kept.append(component)
        elif component.areas.sum() > area / 3 and gap >= 2.0:
            component_gap = float(gap)
    return CleanedMesh(main if len(kept) == 1 else merge_meshes(kept), "tooth", component_gap)


def _split_components(mesh: Mesh, is_oriented: bool) -> list[Mesh]:
    """Return the connected components of a welded mesh, without specks, largest first and oriented outward."""
    areas = np.bincount(mesh.components, mesh.areas)
    kept = [index for index in np.argsort(-areas) if areas[index] >= _SPECK_FRACTION * areas.max()]
    components = [mesh] if len(areas) == 1 else [mesh.select_faces(mesh.components == index) for index in kept]
    centre = components[0].centre if len(components) == 1 else merge_meshes(components).centre
    # A tooth is convex enough that most of its surface faces away from its centre.
    return [
        each
        if np.vdot(each.face_centres, each.area_vectors) >= centre @ each.total_area_vector
        else Mesh(each.points, each.faces[:, ::-1])
        for each in (components if is_oriented else map(orient_faces, components))
    ]
