"""Random crown scans and panoramic outlines of registered teeth, for training the root predictor.

The ranges are wider than those of the reference simulation in `training.evaluation`, so that the predictor cannot rely
on that simulation's geometry.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial import ConvexHull, KDTree
from skimage import measure

from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT, estimate_jaw_frame
from orthoteeth.anatomy.numbering import ROWS, get_jaw, get_mesial_sign, get_tooth_position, get_tooth_type, select_row
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import (
    Array,
    fit_rigid,
    invert_pose,
    normalize_vectors,
    rotate_about_pivot,
    transform_points,
)
from orthoteeth.inpainting.crown_scan import CrownScan
from orthoteeth.inpainting.crown_set import CrownSet
from training.inpainting.registration import RegisteredTooth, Templates

_CROWN_HEIGHTS_MM = (8.7, 8, 9, 7.5, 6.8, 6, 5.5, 5)  # above the gum, by position
_PIXELS_PER_MM = 10


def select_teeth(teeth: Sequence[RegisteredTooth], rng: np.random.Generator) -> dict[int, RegisteredTooth]:
    """Omit random teeth, especially third molars, and then any jaw that has too few to be oriented."""
    kept = {tooth.fdi: tooth for tooth in teeth if rng.random() > (0.5 if get_tooth_position(tooth.fdi) == 8 else 0.03)}
    return {fdi: tooth for fdi, tooth in kept.items() if len(select_row(kept, get_jaw(fdi))) >= MIN_TOOTH_COUNT}


def build_true_mesh(tooth: RegisteredTooth, templates: Templates) -> Mesh:
    """Return a tooth's surface, as the template with its own root count."""
    faces = templates[get_tooth_type(tooth.fdi), tooth.root_count].faces
    return Mesh(tooth.shapes[tooth.root_count].astype(float), faces[:, :: get_mesial_sign(tooth.fdi)])


def simulate_inputs(
    teeth: Mapping[int, RegisteredTooth], templates: Templates, rng: np.random.Generator
) -> tuple[CrownSet, dict[int, Array], dict[int, int]]:
    """Return crowns, outlines, and the root counts that a user gives for one patient in eight."""
    meshes = {fdi: build_true_mesh(tooth, templates) for fdi, tooth in teeth.items()}
    frames, surfaces = {}, {}
    for fdi, tooth in teeth.items():
        template = templates[get_tooth_type(fdi), tooth.root_count]
        frames[fdi] = fit_rigid(template.points * [get_mesial_sign(fdi), 1, 1], meshes[fdi].points)
        surfaces[fdi] = _cut_crown(fdi, meshes[fdi], frames[fdi], rng)
    rows = {jaw: select_row(teeth, jaw) for jaw in ROWS}
    jaw_frames = {jaw: estimate_jaw_frame({fdi: surfaces[fdi] for fdi in row}) for jaw, row in rows.items() if row}
    crowns = {}
    for fdi, surface in sorted(surfaces.items()):
        frame = frames[fdi] @ rotate_about_pivot(np.zeros(3), rng.normal(0, 0.1, 3))
        cloud = PointCloud.from_mesh(surface, 0.3)
        crowns[fdi] = CrownScan(surface, cloud, frame, jaw_frames[get_jaw(fdi)], was_cut=False, had_root=False)
    head_pose = rotate_about_pivot(np.zeros(3), rng.normal(0, np.radians([3.5, 1, 1.5])))
    to_machine = head_pose @ invert_pose(jaw_frames["lower" if rows["lower"] else "upper"])
    outlines = _project_outlines({fdi: mesh.moved(to_machine) for fdi, mesh in meshes.items()}, rng)
    if rng.random() < 0.15:
        outlines = {fdi: outlines[fdi] for index, fdi in enumerate(outlines) if index == 0 or rng.random() < 0.7}
    root_counts = {fdi: tooth.root_count for fdi, tooth in teeth.items()} if rng.random() < 0.12 else {}
    return CrownSet(crowns, jaw_frames), outlines, root_counts


def _cut_crown(fdi: int, tooth: Mesh, frame: Array, rng: np.random.Generator) -> Mesh:
    """Return the faces above a tilted, scalloped and irregular gum line."""
    heights = tooth.points @ normalize_vectors(frame[:3, 2] + rng.normal(0, 0.17, 3))
    x, y, _ = transform_points(invert_pose(frame), tooth.points).T
    angles = np.arctan2(y, x)
    noise = sum(rng.normal(0, 0.35 / order) * np.cos(order * angles + rng.uniform(0, 7)) for order in range(1, 6))
    crown_height = _CROWN_HEIGHTS_MM[get_tooth_position(fdi) - 1] * rng.uniform(0.8, 1.2)
    gum_depths = crown_height * (1 - rng.uniform(0.25, 0.55) * np.cos(angles) ** 2) + noise
    return tooth.select_faces((gum_depths - heights.max() + heights)[tooth.faces].mean(1) > 0)


def _project_outlines(teeth: Mapping[int, Mesh], rng: np.random.Generator) -> dict[int, Array]:
    """Outline teeth in a jaw frame under a random focal trough, magnification, head pitch and drawing precision."""
    centres = np.array([tooth.centre for tooth in teeth.values()])
    x, radius = np.linspace(-50, 50, 1000), 21 * np.exp(rng.normal(0, 0.22))
    design = np.vstack([np.c_[np.ones(len(centres)), (centres[:, 0] / 28) ** 4], [0, 0.15]])  # with a weak prior
    constant, quartic = np.linalg.lstsq(design, np.r_[centres[:, 1] - centres[:, 0] ** 2 / (2 * radius), 1.5])[0]
    trough = np.c_[x, x**2 / (2 * radius) + constant + max(quartic, 0) * (x / 28) ** 4]
    steps = np.gradient(trough, axis=0)
    tangents, tree = normalize_vectors(steps), KDTree(trough)
    y_scale = rng.uniform(1, 1.4) * (1 + rng.uniform(-0.09, 0.09) * np.cos(x / 14) + rng.normal(0, 0.015) * x / 28)
    x_scale = rng.uniform(0.9, 1.3) * (1 + rng.uniform(-0.1, 0.1) * x / 45 + rng.normal(0, 0.04) * np.cos(x / 14))
    arc_lengths = np.cumsum(np.linalg.norm(steps, axis=1) * x_scale)
    pitch, beam_angle = np.radians([rng.uniform(-4, 15), rng.uniform(3, 10)])
    dilation, coarseness = rng.uniform(-0.1, 0.2), np.exp(rng.uniform(-0.4, 0.5))
    merges_upper_roots = rng.random() < 0.2  # as many people draw them
    style = rng.choice(["polygon", "distorted", "traced"], p=[0.84, 0.08, 0.08])
    outlines = {}
    for fdi, tooth in teeth.items():
        points = tooth.points + dilation * tooth.vertex_normals
        nearest = tree.query(points[:, :2])[1]
        offsets = points[:, :2] - trough[nearest]
        depths = (offsets * tangents[nearest, ::-1] * [-1, 1]).sum(1)
        heights = points[:, 1:] @ [np.sin(pitch), np.cos(pitch)] + np.tan(beam_angle) * depths
        heights -= 3 * (get_jaw(fdi) == "lower")
        along = arc_lengths[nearest] + (offsets * tangents[nearest]).sum(1) * x_scale[nearest]
        polygon = _trace_silhouette(np.c_[along, -heights * y_scale[nearest]] * _PIXELS_PER_MM, tooth.faces)
        if style != "polygon":
            polygon = _distort_contour(polygon, rng)
        polygon = polygon[:-1:3] if style == "traced" else measure.approximate_polygon(polygon, 2.5 * coarseness)[:-1]
        if merges_upper_roots and get_jaw(fdi) == "upper" and get_tooth_position(fdi) > 3:
            polygon = polygon[np.sort(ConvexHull(polygon).vertices)]
        outlines[fdi] = polygon + rng.normal(0, 0.3 if style == "traced" else 2 * coarseness, polygon.shape)
    return outlines


def _distort_contour(contour: Array, rng: np.random.Generator) -> Array:
    """Add the smooth errors of outlines in real panoramics, which are about 5% off in height."""
    phases = np.outer(np.linspace(0, 2 * np.pi, len(contour)), np.arange(1, 7))
    waves = np.c_[np.cos(phases), np.sin(phases)] @ rng.normal(0, 0.09 * _PIXELS_PER_MM, (12, 2))
    return contour + waves + (contour - contour.mean(0)) * rng.normal(0, 0.04, 2)


def _trace_silhouette(pixels: Array, faces: Array) -> Array:
    """Return the closed contour of a closed mesh whose vertices project to `pixels`."""
    origin = pixels.min(0) - 3
    image = Image.new("1", tuple((pixels.max(0) - origin + 4).astype(int)))
    triangles, canvas = np.round(pixels - origin)[faces], ImageDraw.Draw(image)
    first, second = (triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)
    for corners in triangles[first[:, 0] * second[:, 1] >= first[:, 1] * second[:, 0]].reshape(-1, 6).tolist():
        canvas.polygon(corners, fill=1)
    return max(measure.find_contours(np.array(image), 0.5), key=len)[:, ::-1] + origin
