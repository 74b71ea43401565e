"""Simulated extractions, drift, implants, posts, fixed appliances and closed bites, on standard-scale panoramics.

The public images show few of these. Lengths here are in pixels of about 0.2 mm.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from orthoteeth.anatomy.numbering import ROWS, get_jaw, get_side, get_tooth_position, select_row
from orthoteeth.geometry.rigid import Array, normalize_vectors
from training.panoramics.samples import AnnotatedImage, LabelledPolygon, quantize_image

_EXTRACTION_WEIGHTS = (1, 1, 1, 3, 2, 5, 1)  # from the central incisor to the second molar
_FIRST_DRIFTING_POSITION = 4


def simulate_treatment(source: AnnotatedImage, rng: np.random.Generator) -> AnnotatedImage:
    """Return a copy of `source` with up to three teeth extracted or replaced by implants, among other changes."""
    image = source.image / np.float32(255)
    polygons = list(source.polygons)
    outlines = source.outlines
    candidates = [fdi for fdi in outlines if get_tooth_position(fdi) < 8]
    has_brackets = rng.random() < 0.45
    has_implants = rng.random() < (0.15 if has_brackets else 0.6)
    weights = np.array([_EXTRACTION_WEIGHTS[get_tooth_position(fdi) - 1] for fdi in candidates], float)
    count = min(int(rng.integers(0 if has_brackets else 1, 4)), len(candidates))
    for fdi in rng.choice(candidates, count, False, weights / weights.sum()).tolist() if count else ():
        outline = outlines.pop(fdi)
        polygons = [polygon for polygon in polygons if polygon.label != fdi]
        _erase_tooth(image, outline, [polygon.points for polygon in polygons], rng)
        if has_implants:
            polygons += [LabelledPolygon("implant", points) for points in _paint_implant(image, fdi, outline, rng)]
        elif get_tooth_position(fdi) >= _FIRST_DRIFTING_POSITION and rng.random() < 0.8:
            image, polygons = _close_space(image, polygons, fdi, outline, rng)
            outlines = replace(source, polygons=polygons).outlines
    single_rooted = [fdi for fdi in outlines if get_tooth_position(fdi) < 6]
    for fdi in rng.permutation(single_rooted)[: rng.choice([0, 0, 1, 2, 3])].tolist():
        _paint_post(image, fdi, outlines, rng)
    if has_brackets:
        _paint_brackets(image, outlines, rng)
    if rng.random() < 0.35:
        image, polygons = _close_bite(image, polygons, source.outlines, rng)
    return replace(source, image=quantize_image(image), polygons=polygons)


def _compute_axis(fdi: int, outline: Array) -> tuple[Array, Array]:
    """Return the occlusal and the apical end of a tooth's long axis."""
    heights = (outline[:, 1] - outline[:, 1].min()) / np.ptp(outline[:, 1])
    ends = []
    for is_at_end, y in ((heights < 0.3, outline[:, 1].min()), (heights > 0.7, outline[:, 1].max())):
        ends.append(np.array([(outline[is_at_end, 0].min() + outline[is_at_end, 0].max()) / 2, y]))
    return (ends[1], ends[0]) if get_jaw(fdi) == "upper" else (ends[0], ends[1])


def _crop_region(image: Array, polygons: list[Array], margin: int) -> tuple[Array, Array]:
    """Return a writable view of `image` around `polygons`, and its corner (x, y)."""
    points = np.vstack(polygons)
    corner = (points.min(0).astype(int) - margin).clip(0, np.subtract(image.shape[::-1], 1))
    end = np.maximum(points.max(0).astype(int) + margin, corner + 1)
    return image[corner[1] : end[1], corner[0] : end[0]], corner


def _draw_mask(shape: tuple[int, ...], polygons: list[Array], corner: Array) -> Array:
    mask = Image.new("F", (shape[1], shape[0]))
    for points in polygons:
        ImageDraw.Draw(mask).polygon((points - corner + 0.5).ravel().tolist(), 1)
    return np.asarray(mask)


def _erase_tooth(image: Array, outline: Array, others: list[Array], rng: np.random.Generator) -> None:
    """Fill a tooth in place from the bone and air around it, keeping the polygons `others`."""
    region, corner = _crop_region(image, [outline], 50)
    tooth = ndimage.maximum_filter(_draw_mask(region.shape, [outline], corner), 7)
    neighbours = _draw_mask(region.shape, others, corner)
    weights = (1 - tooth) * (1 - ndimage.maximum_filter(neighbours, 3)) + np.float32(1e-4)
    fill = ndimage.gaussian_filter(region * weights, (7, 18)) / ndimage.gaussian_filter(weights, (7, 18))
    texture = ndimage.gaussian_filter(rng.standard_normal(region.shape, np.float32), rng.uniform(1, 2))
    fill *= 1 + rng.uniform(0.1, 0.3) * texture
    region += ndimage.gaussian_filter(tooth * (1 - neighbours), 1.2) * (fill - region)


def _close_space(
    image: Array, polygons: list[LabelledPolygon], fdi: int, outline: Array, rng: np.random.Generator
) -> tuple[Array, list[LabelledPolygon]]:
    """Move the teeth distal to an extracted tooth's `outline` mesially, so that only shape tells their numbers."""
    occlusal, apical = _compute_axis(fdi, outline)
    side, apical_sign = get_side(fdi), np.sign(apical[1] - occlusal[1])
    half_width = 0.4 * np.ptp(outline[:, 0])
    shift = rng.uniform(0.5, 0.95) * 2 * half_width
    erupted = ROWS[get_jaw(fdi)][1:-1]  # third molars may lie far from the occlusal curve
    row = [(label, points) for label, points in polygons if isinstance(label, int) and label in erupted]
    ends = np.array(sorted([tuple(occlusal), *(tuple(_compute_axis(*tooth)[0]) for tooth in row)]))

    def get_jaw_weights(x: Array, y: Array) -> Array:
        return np.clip(apical_sign * (y - np.interp(x, *ends.T)) / 8 + 1.5, 0, 1)

    def get_distal_offsets(x: Array, y: Array) -> Array:
        """Return the distance from the extracted tooth's axis."""
        fractions = np.clip((y - occlusal[1]) / (apical[1] - occlusal[1]), 0, 1)
        return side * (x - occlusal[0] - fractions * (apical[0] - occlusal[0]))

    y, x = np.arange(len(image), dtype=np.float32)[:, None], np.arange(image.shape[1], dtype=np.float32)
    ramp = np.clip((get_distal_offsets(x, y) + half_width) / (2 * half_width - shift), 0, 1)
    warped = ndimage.map_coordinates(image, np.broadcast_arrays(y, x + side * shift * ramp), order=1, mode="nearest")
    moved = []
    for label, points in polygons:
        if get_jaw_weights(*points.mean(0)) > 0.5:
            fractions = np.clip((get_distal_offsets(*points.T) + half_width) / (2 * half_width), 0, 1)
            points = points - np.outer(fractions, (side * shift, 0))
        moved.append(LabelledPolygon(label, points))
    return (image + get_jaw_weights(x, y) * (warped - image)).astype(np.float32), moved


def _paint_metal(image: Array, polygons: list[Array], opacity: float) -> None:
    region, corner = _crop_region(image, polygons, 6)
    region += opacity * ndimage.gaussian_filter(_draw_mask(region.shape, polygons, corner), 0.9) * (1.03 - region)


def _revolve_profile(origin: Array, direction: Array, offsets: Array, radii: Array) -> Array:
    """Return the polygon with `radii` at `offsets` from `origin` along the unit vector `direction`."""
    axis, sides = origin + np.outer(offsets, direction), np.outer(radii, direction[::-1] * [1, -1])
    return np.vstack([axis + sides, (axis - sides)[::-1]])


def _paint_post(image: Array, fdi: int, outlines: dict[int, Array], rng: np.random.Generator) -> None:
    """Fade a tooth and paint a cast post and a root filling in it. Such a tooth resembles an implant, and is none."""
    erased = image.copy()
    _erase_tooth(erased, outlines[fdi], [points for other, points in outlines.items() if other != fdi], rng)
    image += rng.uniform(0, 0.65) * (erased - image)
    occlusal, apical = _compute_axis(fdi, outlines[fdi])
    length, radius = np.linalg.norm(apical - occlusal), rng.uniform(4.5, 10)
    revolve_profile = partial(_revolve_profile, occlusal, normalize_vectors(apical - occlusal))
    filling = revolve_profile(length * np.array([0.4, 0.93]), np.array([2.5, 0.8]))
    _paint_metal(image, [filling], rng.uniform(0, 0.6))
    start, end = rng.uniform((0.02, 0.55), (0.2, 0.78))
    radii = radius * rng.uniform((0.4, 1, 0.55, 0.2), (1, 1.15, 0.95, 0.5))
    _paint_metal(image, [revolve_profile(length * np.array([start, 0.33, 0.42, end]), radii)], rng.uniform(0.8, 1))


def _paint_implant(image: Array, fdi: int, outline: Array, rng: np.random.Generator) -> list[Array]:
    """Paint a threaded fixture along the axis of `outline`, usually with a crown. Return the polygons painted."""
    occlusal, apical = _compute_axis(fdi, outline)
    revolve_profile = partial(_revolve_profile, occlusal, normalize_vectors(apical - occlusal + rng.normal(0, 5, 2)))
    neck, length, radius = rng.uniform(34, 50), rng.uniform(42, 70), rng.uniform(8, 13)
    depths = np.linspace(0, length, 48)
    radii = radius * (1 - rng.uniform(0.05, 0.45) * (depths / length) ** 2) * np.minimum((length + 2 - depths) / 5, 1)
    radii += rng.uniform(0, 1.3) * np.sin(depths * 2 * np.pi / rng.uniform(4, 6.5))
    polygons = [revolve_profile(neck + depths, radii)]
    _paint_metal(image, polygons, rng.uniform(0.6, 0.95))
    if rng.random() < 0.8:
        half_width = (25 if get_tooth_position(fdi) > 5 else 16) * rng.uniform(0.85, 1.15)
        profile = np.r_[half_width * np.array([0.45, 0.85, 1, 0.95, 0.7]), 0.7 * radius, 0.8 * radius]
        crown = revolve_profile(neck * np.array([0, 0.1, 0.3, 0.55, 0.78, 0.9, 1.02]), profile)
        _paint_metal(image, [crown], rng.uniform(0.45, 1))
        _paint_metal(image, [revolve_profile(neck * np.array([0.3, 1]), radius * np.array([0.5, 0.8]))], 0.7)
        polygons.append(crown)
    return polygons


def _paint_brackets(image: Array, outlines: dict[int, Array], rng: np.random.Generator) -> None:
    """Paint a bracket on each crown up to the first or second molars, and an archwire through them."""
    last_position, opacity = rng.integers(6, 8), rng.uniform(0.5, 1)
    size, wire_radius = rng.uniform((5, 5), (8, 8)), rng.uniform(0.4, 1.4)
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    for jaw in ROWS:
        teeth = [fdi for fdi in select_row(outlines, jaw) if get_tooth_position(fdi) <= last_position]
        if len(teeth) < 2 or rng.random() < 0.15:
            continue
        axes = [_compute_axis(fdi, outlines[fdi]) for fdi in teeth]
        centres = np.array([start + rng.uniform(15, 22) * normalize_vectors(end - start) for start, end in axes])
        polygons = [np.vstack([centres + np.array([0, wire_radius]), centres[::-1] - [0, wire_radius]])]
        for centre in centres:
            polygons += [centre + size * (square * [0.38, 1] + [side, 0]) for side in (-0.65, 0.65)]
            polygons.append(centre + size * square * [1, 0.55])
        _paint_metal(image, polygons, opacity)


def _close_bite(
    image: Array, polygons: list[LabelledPolygon], outlines: dict[int, Array], rng: np.random.Generator
) -> tuple[Array, list[LabelledPolygon]]:
    """Move everything above the occlusal curve down until the jaws touch or overlap, as without a bite block."""
    columns = np.arange(image.shape[1])
    curves = []
    for jaw in ROWS:
        ends = [
            _compute_axis(fdi, outlines[fdi])[0] for fdi in select_row(outlines, jaw) if get_tooth_position(fdi) < 8
        ]
        if len(ends) < 10:
            return image, polygons
        x, y = np.transpose(ends)
        curves.append(np.polynomial.Polynomial.fit(x, y, 4)(columns.clip(x.min(), x.max())))
    occlusal_curve = np.mean(curves, 0)
    shift = int(np.clip(np.median(curves[1] - curves[0]) + rng.uniform(2, 12), 1, 40))
    upper = np.pad(image, ((shift, 0), (0, 0)), "edge")[:-shift]
    depths = (np.arange(len(image))[:, None] - occlusal_curve).astype(np.float32)
    upper_weights, lower_weights = ((shift - depths) / 6 + 0.5).clip(0, 1), (depths / 6 + 0.5).clip(0, 1)
    blend = (upper * upper_weights + image * lower_weights) / (upper_weights + lower_weights)
    moved = []
    for label, points in polygons:
        is_upper = points[:, 1].mean() < np.interp(points[:, 0].mean(), columns, occlusal_curve)
        moved.append(LabelledPolygon(label, points + np.array([0, shift if is_upper else 0])))
    return np.maximum(blend, np.maximum(upper * upper_weights, image * lower_weights)), moved
