"""The paper's measures of an arrangement, tooth by tooth, on scrambled arches."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.arrangement.pipeline import arrange
from orthoteeth.arrangement.plan import Method, Plan
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, fit_rigid, to_rotation_vector, transform_points
from training.evaluation.geometry import sample_surface
from training.evaluation.metrics import score_setup
from training.evaluation.simulation import scramble_teeth
from training.evaluation.tooth_files import read_teeth

# Each measure's title, and the error up to which its curve is integrated.
MEASURES = {
    "add": ("ADD (mm)", 5),
    "pa_add": ("PA-ADD (mm)", 5),
    "translation": ("Translation (mm)", 5),
    "rotation": ("Rotation (°)", 25),
}
type Teeth = Mapping[int, Mesh]


def build_scrambled_pairs(paths: Sequence[Path], seeds: int) -> list[tuple[Teeth, Teeth]]:
    """Return (start, target) for each arch and seed."""
    arches = [read_teeth(path) for path in paths]
    return [(scramble_teeth(arch, np.random.default_rng(seed)), arch) for arch in arches for seed in range(seeds)]


def score_method(
    pairs: Sequence[tuple[Teeth, Teeth]], method: Method | None, models: Sequence[Path] = ()
) -> dict[str, Any]:
    """Return each measure's mean and per-tooth errors. If `method` is None, nothing moves."""
    means, errors = [], []
    for start, target in pairs:
        movements: Mapping[int, Array] = dict.fromkeys(start, np.eye(4))
        if method:
            movements = arrange(Dentition.of(start), Plan(method=method), models=models).setups[0].transforms
        means.append(score_setup(start, target, movements))
        errors.append(_compute_errors(start, target, movements))
    return {
        name: {"mean": float(np.mean([row[name] for row in means])), "errors": values}
        for name, values in zip(MEASURES, np.hstack(errors), strict=True)
    }


def compute_area_under_curve(errors: Array, maximum: float) -> float:
    """Integrate the percentage of teeth whose error is below a threshold, for thresholds up to `maximum`."""
    return float(100 * (1 - errors.clip(max=maximum).mean() / maximum))


def _compute_errors(start: Teeth, target: Teeth, movements: Mapping[int, Array]) -> Array:
    points = np.array([sample_surface(tooth, 400)[0] for tooth in start.values()])
    actual_transforms = np.array([movements[fdi] for fdi in start])
    true_transforms = np.array([fit_rigid(start[fdi].points, target[fdi].points) for fdi in start])
    actual, expected = transform_points(actual_transforms, points), transform_points(true_transforms, points)
    aligned = transform_points(fit_rigid(actual.reshape(-1, 3), expected.reshape(-1, 3)), actual)
    rotations = np.degrees(to_rotation_vector(actual_transforms[:, :3, :3].swapaxes(1, 2) @ true_transforms[:, :3, :3]))
    offsets = (actual - expected, aligned - expected, (actual - expected).mean(1, keepdims=True), rotations[:, None])
    return np.array([np.linalg.norm(offset, axis=2).mean(1) for offset in offsets])
