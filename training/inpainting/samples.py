"""The decoder's training data: signed distances in 3D and 2D around real and random teeth, and their crowns."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.draw import polygon2mask

from orthoteeth.anatomy.numbering import get_mesial_sign
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, fit_rigid, normalize_vectors, transform_points
from orthoteeth.inpainting.network import compute_descriptor
from orthoteeth.inpainting.shape_space import CROWN_MM, DEFAULT_ROOT_COUNTS, SHAPE_CLASSES, ShapeSpace, ToothShapeModel
from orthoteeth.inpainting.surfaces import compute_signed_distances, compute_vertex_areas
from training.inpainting.registration import RegisteredTooth

_CROWN_POINT_COUNT = 200
_PIXEL_MM = 0.12
_IMAGE_BOUNDS_MM = np.array([[-15.0, -28.0], [15.0, 9.0]])


def build_training_set(
    space: ShapeSpace, teeth: Sequence[RegisteredTooth], random_count: int, seed: int
) -> dict[str, Array]:
    """Sample the real `teeth`, and `random_count` shapes from `space`, mostly of the default classes.

    Returns:
        Arrays with a row for each tooth: `class`, `descriptor`, `distances_3d` (x, y, z, distance), `distances_2d`
        (x, z, distance), `view` and `crown` (x, y, z).
    """
    rng = np.random.default_rng(seed)
    samples = [_build_real_sample(space.get_model(tooth.fdi, tooth.root_count), tooth, rng) for tooth in teeth]
    weights = np.array([(3 if count == DEFAULT_ROOT_COUNTS[kind] else 1) * count**0.5 for kind, count in SHAPE_CLASSES])
    for index in rng.choice(len(weights), random_count, p=weights / weights.sum()):
        samples.append(_build_sample(space.models[index], _sample_shape(space.models[index], rng), rng))
    return {name: np.array([sample[name] for sample in samples]) for name in samples[0]}


def _build_real_sample(model: ToothShapeModel, tooth: RegisteredTooth, rng: np.random.Generator) -> dict[str, Array]:
    points, mirror = tooth.shapes[tooth.root_count], np.diag([1.0, get_mesial_sign(tooth.fdi), 1, 1])
    to_model = fit_rigid(transform_points(mirror, points), model.mean) @ mirror
    mesh = Mesh(transform_points(to_model, points), model.faces)
    if tooth.outline is None or tooth.ray is None:
        return _build_sample(model, mesh, rng)
    return _build_sample(model, mesh, rng, (transform_points(to_model, tooth.outline), to_model[:3, :3] @ tooth.ray))


def _sample_shape(model: ToothShapeModel, rng: np.random.Generator) -> Mesh:
    """Draw a random code, and shrink it until no thin root is inverted."""
    code = rng.normal(np.zeros(model.modes.shape[2]), rng.uniform(0.4, 1.25))
    while ((model.build_mesh(code).area_vectors * model.mesh.area_vectors).sum(1) < 0).mean() > 0.004:
        code *= 0.85
    return model.build_mesh(code)


def _build_sample(
    model: ToothShapeModel, tooth: Mesh, rng: np.random.Generator, outline: tuple[Array, Array] | None = None
) -> dict[str, Array]:
    """Sample one tooth. Without a real `outline` and its ray, the tooth is projected along a random ray."""
    points, ray = outline or (tooth.sample_points(20_000)[0], np.insert(rng.normal(0, [0.3, 0.4]), 1, 1))
    view = ray[::2] / ray[1]
    arrays = {
        "distances_3d": _sample_distances_3d(model, tooth, rng),
        "distances_2d": _sample_distances_2d(points, view, bool(outline), rng),
        "view": view,
        "descriptor": compute_descriptor(model, tooth),
        "crown": _simulate_crown_points(tooth, rng),
    }
    return {name: values.astype(np.float32) for name, values in arrays.items()} | {"class": np.array(model.index)}


def _sample_distances_3d(model: ToothShapeModel, tooth: Mesh, rng: np.random.Generator) -> Array:
    """Return rows (x, y, z, distance), most of them near the surface and many near an apex."""
    points, normals = tooth.points, tooth.vertex_normals
    weights = np.where(model.depth > 0.85 * model.depth.max(), 3.0, 1.0) * np.where(model.depth < CROWN_MM - 2, 0.7, 1)
    if model.root_count > 1:  # Where roots intersect, the winding number shows that their walls are interior.
        outside, dipoles = points + 0.4 * normals, normals * compute_vertex_areas(tooth)[:, None]
        solid_angles = ((dipoles * points).sum(1) - outside @ dipoles.T) / (cdist(outside, points) + 0.05) ** 3
        is_exterior = solid_angles.sum(1) < 2 * np.pi
        points, normals, weights = points[is_exterior], normals[is_exterior], weights[is_exterior]
    sds = np.repeat([0.2, 0.6, 2.5], [1100, 600, 300])[:, None]
    queries = points[rng.choice(len(points), len(sds), p=weights / weights.sum())] + rng.normal(0, sds, (len(sds), 3))
    return np.c_[queries, compute_signed_distances(queries, points, normals)]


def _sample_distances_2d(points: Array, view: Array, is_polygon: bool, rng: np.random.Generator) -> Array:
    """Return rows (x, z, distance) around the parallel projection of `points` onto the plane y = 0."""
    size = (np.ptp(_IMAGE_BOUNDS_MM, axis=0) / _PIXEL_MM).astype(int)
    projected = points[:, ::2] - points[:, 1:2] * view
    pixels = np.round((projected - _IMAGE_BOUNDS_MM[0]) / _PIXEL_MM).astype(int).clip(0, size - 1)
    origin = pixels.min(0) - 20
    mask = np.zeros(pixels.max(0) - origin + 21, bool)
    mask[tuple((pixels - origin).T)] = True
    mask = polygon2mask(mask.shape, pixels - origin) if is_polygon else ndimage.binary_closing(mask, iterations=2)
    inside, outside = ndimage.distance_transform_edt(mask), ndimage.distance_transform_edt(~mask)
    distances = np.where(mask, 0.5 - inside, outside - 0.5).ravel() * _PIXEL_MM
    weights = np.exp(-np.abs(distances) / 0.7)
    indices = rng.choice(weights.size, 400, p=weights / weights.sum())
    positions = (np.stack(np.unravel_index(indices, mask.shape), axis=1) + origin) * _PIXEL_MM + _IMAGE_BOUNDS_MM[0]
    return np.c_[positions, distances[indices]]


def _simulate_crown_points(tooth: Mesh, rng: np.random.Generator) -> Array:
    """Return points above a tilted, irregular gum line, with wear and sometimes an attachment."""
    points, normals = tooth.sample_points(2500)
    depths, angles = points[:, 2].max() - points[:, 2], np.arctan2(points[:, 1], points[:, 0])
    noise = sum(rng.normal(0, 0.9 / order) * np.cos(order * angles + rng.uniform(0, 7)) for order in range(1, 9))
    gum_depths = rng.uniform(0.7, 1.35) * CROWN_MM * (1 - rng.uniform(0.2, 0.7) * normals[:, 0] ** 2) + noise
    visible = np.argsort(depths - gum_depths)[: max((depths < gum_depths).sum(), _CROWN_POINT_COUNT)]
    indices = rng.permutation(visible)[:_CROWN_POINT_COUNT]
    points, normals = points[indices], normals[indices]
    points[:, 2] = np.minimum(points[:, 2], points[:, 2].max() - rng.exponential(0.3))
    on_attachment = np.linalg.norm(points - points[normalize_vectors(points)[:, 1].argmax()], axis=1) < 1.5
    return points + normals * on_attachment[:, None] * rng.choice([0, 0, 1.0])
