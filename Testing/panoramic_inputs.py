"""A simulated panoramic of whole teeth, such as the synthetic patient's. It is a drawing, not X-ray physics."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from orthoteeth.anatomy.jaw_frame import estimate_jaw_frame, get_occlusal_sign
from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, normalize_vectors, transform_points
from orthoteeth.geometry.voxels import voxelize_mesh
from orthoteeth.io.outlines import trace_mask_outline

_PIXEL_MM = 0.2
_SHAPE = (560, 1120)
_MAGNIFICATION = np.array([1.12, 1.2])  # across and down
_RAY_STEP_MM = 0.4
_BITE_BLOCK_MM = 3.5
_SMILE = 0.0028  # how the rows rise toward the back, per mm
_CROWN_MM = 8.5


def simulate_panoramic(teeth: Mapping[int, Mesh]) -> tuple[Array, dict[int, Array]]:
    """Return an 8-bit image and the true outlines on it, from closed teeth with roots in any pose."""
    image, outlines = _render_jaws(), {}
    for jaw in ROWS:
        fdis = select_row(teeth, jaw)
        if not fdis:
            continue
        upright = invert_pose(estimate_jaw_frame({fdi: teeth[fdi] for fdi in fdis}))
        meshes = {fdi: teeth[fdi].moved(upright) for fdi in fdis}
        centres, sign = np.array([mesh.centre for mesh in meshes.values()]), get_occlusal_sign(fdis[0])
        bite = np.median([(sign * mesh.points[:, 2]).max() for mesh in meshes.values()]) + _BITE_BLOCK_MM / 2
        for fdi, mesh in meshes.items():
            to_pixels = _compute_projection(mesh.centre, centres, sign * bite)
            corner = transform_points(to_pixels, mesh.points).min(0).astype(int) - 8
            size = transform_points(to_pixels, mesh.points).max(0).astype(int) + 8 - corner
            solid = voxelize_mesh(
                mesh, np.linalg.inv(make_pose(np.eye(3), -corner) @ to_pixels), tuple(size[::-1].tolist())
            )
            image[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]] += _render_tooth(solid, sign)
            outlines[fdi] = trace_mask_outline(solid.max(0))[::3] + corner[:2]
    grain = np.random.default_rng(0).normal(0, 0.012, _SHAPE)
    return np.rint(255 * np.tanh(ndimage.gaussian_filter(image, 1.1) + grain).clip(0)).astype(np.uint8), outlines


def _compute_projection(centre: Array, centres: Array, bite: float) -> Array:
    """Return the affine map near one tooth to image column, image row and steps along the arch's normal."""
    x = np.linspace(-40, 40, 801)
    bend = np.linalg.lstsq(centres[:, :1] ** [0, 4], centres[:, 1] - centres[:, 0] ** 2 / 45, rcond=None)[0]
    curve = np.c_[x, x**2 / 45 + bend[0] + max(bend[1], 0) * x**4, 0 * x]
    steps = np.gradient(curve, axis=0)
    lengths = np.cumsum(np.linalg.norm(steps, axis=1))
    nearest = np.linalg.norm((curve - centre)[:, :2], axis=1).argmin()
    along, arc, up = normalize_vectors(steps[nearest]), lengths[nearest] - lengths[400], np.eye(3)[2]
    axes = np.array([along, -up - 2 * _SMILE * arc * along, np.cross(up, along)])
    offsets = [arc, bite - _SMILE * arc**2, 0] - axes @ curve[nearest]
    scales = np.r_[_MAGNIFICATION / _PIXEL_MM, 1 / _RAY_STEP_MM]
    return make_pose(axes * scales[:, None], offsets * scales + [_SHAPE[1] / 2, _SHAPE[0] / 2, 0])


def _render_tooth(solid: Array, sign: int) -> Array:
    """Render dentine, with brighter enamel, a dark pulp, and the ligament's dark line around the root."""
    thickness = solid.sum(0) * _RAY_STEP_MM
    inward, outward = (ndimage.distance_transform_edt(side) * _PIXEL_MM for side in (thickness > 0, thickness == 0))
    heights = -sign * np.arange(len(thickness))[:, None] * _PIXEL_MM / _MAGNIFICATION[1]
    depth = heights[thickness.any(1)].max() - heights
    crown = np.clip((_CROWN_MM - depth) / 3, 0, 1)
    ridge = inward / np.maximum(ndimage.maximum_filter(inward, (1, 21)), 0.5)
    pulp = np.clip((ridge - 0.7) * 5, 0, 1) * np.clip((depth - 5.5) / 1.5, 0, 1)
    enamel = crown * (inward > 0) * np.exp(-((inward / 1.8) ** 2))
    ligament = (1 - crown) * (outward > 0) * (0.04 * (outward < 0.9) - 0.1 * (outward < 0.45))
    return 0.085 * np.sqrt(thickness) * (1 - 0.45 * pulp) + 0.13 * enamel + ligament


def _render_jaws() -> Array:
    """Render the mandible with its rami, the maxilla, the palate and the sinuses."""
    down, across = np.ogrid[: _SHAPE[0], : _SHAPE[1]]
    x = np.abs(across - _SHAPE[1] / 2) * _PIXEL_MM / _MAGNIFICATION[0]
    level = (_SHAPE[0] / 2 - down) * _PIXEL_MM / _MAGNIFICATION[1]
    z = level - _SMILE * x**2

    def step_up(margin: Array) -> Array:
        return (1 + np.tanh(margin)) / 2

    body = step_up(-z - 10) * step_up(z + 36) * step_up(88 - x)
    rami = step_up(x - 68 - 0.15 * z) * step_up(88 - x) * step_up(z + 10) * step_up(24 - z)
    sinuses = step_up(6 * (1 - np.hypot((x - 40) / 18, (level - 36) / 11)))
    maxilla = step_up(z - 11) * step_up(64 - x) * (1 - 0.7 * sinuses)
    lines = np.exp(-((z + 34) ** 2) / 5) * step_up(85 - x) + np.exp(-((level - 30) ** 2) / 2) * step_up(60 - x)
    marrow = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=_SHAPE), 2.5)
    return 0.16 + (0.24 * (body + rami) + 0.2 * maxilla) * (1 + 0.6 * marrow) + 0.14 * lines
