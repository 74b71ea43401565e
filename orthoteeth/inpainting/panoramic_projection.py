"""A Gaussian prior on the projection of a panoramic X-ray machine.

Machine geometries and head poses are sampled around the arch curve of the teeth. Near each tooth, a sample reduces to
nine coefficients: five for the image's x and four for its y, in the basis of `compute_basis`. The image is in
approximate mm, with y upward.
"""

from collections.abc import Mapping

import numpy as np

from orthoteeth.anatomy.numbering import get_jaw
from orthoteeth.geometry.rigid import Array, normalize_vectors, to_rotation_matrix

_MACHINE_COUNT = 800
_STENCIL_MM = 2.5 * np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0], [0, 0, 1]], float)
# Of each coefficient, independently for each tooth: patient motion, outlining error, and tooth movement.
_RESIDUAL_SD = np.array([0.4, 0.018, 0.028, 0.008, 0.004, 0.4, 0.01, 0.01, 0.007])


def compute_basis(points: Array) -> Array:
    """Return (1, x, y, z, xy) for points in a tooth's local frame: x along the arch, y inward and z upward."""
    return np.concatenate([np.ones_like(points[..., :1]), points, points[..., :1] * points[..., 1:2]], axis=-1)


def project_points(coefficients: Array, points: Array) -> Array:
    """Return the (n, 2) image coordinates of (n, 3) points in a tooth's local frame."""
    horizontal = points @ coefficients[1:4] + coefficients[4] * points[:, 0] * points[:, 1] + coefficients[0]
    return np.stack([horizontal, points @ coefficients[6:] + coefficients[5]], axis=1)


def compute_projection_jacobian(coefficients: Array, points: Array) -> Array:
    """Return the (n, 2, 3) derivatives of `project_points` with respect to `points`."""
    jacobian = np.tile([coefficients[1:4], coefficients[6:]], (len(points), 1, 1))
    jacobian[:, 0, :2] += coefficients[4] * points[:, 1::-1]
    return jacobian


def compute_rays(coefficients: Array, points: Array) -> Array:
    """Return the beam's direction at (n, 3) `points`: the cross product of the rows of the projection's Jacobian."""
    x, y, z = coefficients[6:]
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], coefficients.dtype)
    return points[:, :2] @ (coefficients[4] * cross[1::-1]) + coefficients[1:4] @ cross


def build_projection_prior(centres: Mapping[int, Array], teeth: list[int]) -> tuple[dict[int, Array], Array, Array]:
    """Estimate the prior of the coefficients of `teeth`, given the `centres` of all whole teeth in their jaw frames.

    Returns:
        The (3, 3) axes of each tooth's local frame in its jaw frame, the (teeth, 9) mean, and the covariance.
    """
    rng = np.random.default_rng(0)
    machines = {
        "radius": np.exp(rng.uniform(np.log(14), np.log(42), (_MACHINE_COUNT, 1))),
        "horizontal_scale": rng.normal(0, [0.08, 0.07, 0.09, 0.04, 0.04], (_MACHINE_COUNT, 5)),
        "vertical_scale": rng.normal(0, [0.15, 0.025, 0.045, 0.02, 0.025], (_MACHINE_COUNT, 5)),
        "head_pose": rng.normal(0, np.radians([5.5, 1.5, 2]), (_MACHINE_COUNT, 3)),
        "vertical_shear": rng.normal([0.08, 0, 0, 0.11], [0.11, 0.03, 0.03, 0.05], (_MACHINE_COUNT, 4)),
        "obliquity": rng.normal(0, 0.07, (_MACHINE_COUNT, 2)),
    }
    machines = {name: values.astype(np.float32) for name, values in machines.items()}
    axes: dict[int, Array] = {}
    coefficients: dict[int, Array] = {}
    for jaw in dict.fromkeys(map(get_jaw, teeth)):
        arch = np.array([centre for fdi, centre in centres.items() if get_jaw(fdi) == jaw])
        troughs = _sample_focal_troughs(arch, machines["radius"], rng).astype(np.float32)
        row = [fdi for fdi in teeth if get_jaw(fdi) == jaw]
        origins = np.array([centres[fdi] for fdi in row])
        slopes = _evaluate_trough(troughs, _project_onto_trough(troughs, origins[None]))[1].mean(0)
        tangents = normalize_vectors(np.c_[np.ones(len(row)), slopes, np.zeros(len(row))])
        rotations = np.stack([tangents, np.cross([0, 0, 1], tangents), np.tile([0, 0, 1], (len(row), 1))], axis=2)
        points = (origins[:, None] + _STENCIL_MM @ rotations.swapaxes(1, 2)).reshape(-1, 3)
        images = _project_jaw(points, troughs, machines, rng).reshape(_MACHINE_COUNT, len(row), -1, 2)
        fitted = (np.linalg.inv(compute_basis(_STENCIL_MM)) @ images).swapaxes(0, 1)
        axes |= dict(zip(row, rotations, strict=True))
        coefficients |= dict(zip(row, np.concatenate([fitted[..., 0], fitted[..., :4, 1]], -1), strict=True))
    samples = np.stack([coefficients[fdi] for fdi in teeth], axis=1)
    # Discard machines with a tooth near the centre of rotation, whose image would be too distorted to outline.
    distortion = np.abs(samples[..., 1:5] - np.median(samples[..., 1:5], axis=0)).max((1, 2))
    samples = samples[distortion <= max(0.8, np.median(distortion))]
    covariance = np.cov(samples.reshape(len(samples), -1).T) + np.diag(np.tile(_RESIDUAL_SD**2, len(teeth)))
    return axes, samples.mean(0), covariance


def _sample_focal_troughs(arch: Array, radii: Array, rng: np.random.Generator) -> Array:
    """Return (3, machines, 1) coefficients of curves y = c0 + c1 x^2 + c2 x^4 near `arch`, with anterior `radii`."""
    x, y = arch[:, 0], arch[:, 1]
    basis, mean = np.c_[np.ones(len(x)), (x / 28) ** 4], np.array([-12.0, 15.0])
    residuals = y - x**2 / (2 * radii) - basis @ mean
    fitted = mean + np.linalg.solve(basis.T @ basis + 0.02 * np.eye(2), basis.T @ residuals.T).T
    fitted += rng.normal(0, [2.0, 4.0], fitted.shape)
    return np.stack([fitted[:, :1], 1 / (2 * radii), np.maximum(fitted[:, 1:], 0) / 28**4])


def _evaluate_trough(troughs: Array, x: Array) -> tuple[Array, Array, Array]:
    """Return y and its first and second derivatives."""
    c0, c1, c2 = troughs
    square = x * x
    return c0 + square * (c1 + c2 * square), x * (2 * c1 + 4 * c2 * square), 2 * c1 + 12 * c2 * square


def _project_onto_trough(troughs: Array, points: Array) -> Array:
    """Return the x of each point's orthogonal projection onto each trough, by Newton's method."""
    px, py = points[..., 0].astype(troughs.dtype), points[..., 1].astype(troughs.dtype)
    x = px + 0 * troughs[0]
    for _ in range(8):
        y, slope, curvature = _evaluate_trough(troughs, x)
        dy = y - py
        x = x - np.clip((x - px + dy * slope) / np.maximum(1 + slope**2 + dy * curvature, 0.3), -4, 4)
    return x


def _compute_magnification(coefficients: Array, x: Array) -> Array:
    """Return each machine's magnification at `x`, from a constant, a lateral and three periodic terms."""
    c0, c1, c2, c3, c4 = coefficients.T[..., None]
    cosine = np.cos(x / 14)
    return np.exp(c0 + c1 * x / 28 + c2 * cosine + c3 * (2 * cosine**2 - 1) + c4 * np.sin(x / 10))


def _project_jaw(points: Array, troughs: Array, machines: Mapping[str, Array], rng: np.random.Generator) -> Array:
    """Return the (machines, points, 2) images of one jaw's points. Each jaw has its own offset and small rotation."""
    rotations = to_rotation_matrix(machines["head_pose"] + rng.normal(0, np.radians([2.5, 1, 1]), (_MACHINE_COUNT, 3)))
    points = points @ rotations.swapaxes(1, 2) + rng.normal(0, [1.0, 0, 0], (_MACHINE_COUNT, 1, 3))
    points = points.astype(np.float32)
    x = _project_onto_trough(troughs, points)
    y, slope, _ = _evaluate_trough(troughs, x)
    depth = (points[..., 1] - y - slope * (points[..., 0] - x)) / np.sqrt(1 + slope**2)
    # The image's x is the magnified arc length along the trough, by Gauss-Legendre quadrature.
    nodes, weights = np.array(np.polynomial.legendre.leggauss(4), np.float32)
    horizontal = np.zeros_like(x)
    for weight, node in zip(weights, (nodes[:, None, None] + 1) / 2 * x, strict=True):
        speed = np.sqrt(1 + _evaluate_trough(troughs, node)[1] ** 2)
        horizontal += weight / 2 * x * _compute_magnification(machines["horizontal_scale"], node) * speed
    horizontal += depth * (machines["obliquity"][:, :1] * np.sin(x / 9) + machines["obliquity"][:, 1:] * x / 28)
    pitch, roll, bend, beam = machines["vertical_shear"].T[..., None]
    height = points[..., 2] + pitch * points[..., 1] + roll * points[..., 0] + bend * x**2 / 28 + beam * depth
    vertical = (height + rng.normal(0, 10, (_MACHINE_COUNT, 1))) * _compute_magnification(machines["vertical_scale"], x)
    return np.stack([horizontal, vertical], axis=-1) + rng.normal(0, 10, (_MACHINE_COUNT, 1, 2))
