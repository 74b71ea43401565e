"""Measures the stages of real cases, and a progress check on a simulated partial treatment of each.

Run `python -m training.arrangement.stages [CASE...]`. docs/staging.md has the results.
"""

import sys
from dataclasses import replace

import numpy as np

from orthoteeth import Dentition, Mesh, Plan, Setup, StageLimits, arrange, check_progress, inpaint, read_case
from orthoteeth.geometry.rigid import normalize_vectors, rotate_about_pivot, transform_points
from training.datasets import DATA_DIRECTORY
from training.evaluation.metrics import score_overlap

CASES = {
    "bite-3": Plan(),
    "bite-7": Plan(extract=frozenset({14, 24})),
}
_SAMPLED_STAGES = 6
_NOISE_MM = 0.02


def measure_stages(dentition: Dentition, setup: Setup) -> dict[str, float]:
    """Measure the path with the crowns' meshes and the apices of predicted roots, which staging does not use."""
    teeth, whole_teeth = list(setup.transforms), inpaint(dentition).teeth
    centres = np.array([dentition.teeth[fdi].mesh.centre for fdi in teeth])
    whole_points = [whole_teeth[fdi].mesh.points for fdi in teeth]
    apices = [p[np.linalg.norm(p - centre, axis=1).argmax()] for p, centre in zip(whole_points, centres, strict=True)]
    poses = np.array([[stage[fdi] for fdi in teeth] for stage in setup.stages])
    paths = transform_points(poses, np.stack([centres, apices], axis=1))
    steps = np.linalg.norm(np.diff(paths, axis=0), axis=3)
    detours = steps[..., 0].sum(0) - np.linalg.norm(paths[-1, :, 0] - paths[0, :, 0], axis=1)
    advances = np.vecdot(np.diff(paths[:, :, 0], axis=0), normalize_vectors(paths[-1, :, 0] - paths[0, :, 0]))
    sampled = np.linspace(0, len(poses) - 1, _SAMPLED_STAGES).astype(int)
    depths = [score_overlap(dentition.moved(setup.stages[index]).meshes)["penetration"] for index in sampled]
    return {
        "stages": len(steps),
        "still_percent": 100 * (steps[..., 0] < 1e-9).mean(),
        "apex_step_mm": steps[..., 1].max(),
        "mean_detour_mm": detours.mean(),
        "max_detour_mm": detours.max(),
        "max_backtrack_mm": -advances.clip(max=0).sum(0).min(),
        "added_penetration_mm": max(depths) - max(depths[0], depths[-1]),
    }


def measure_progress(dentition: Dentition, setup: Setup, rng: np.random.Generator) -> dict[str, float]:
    """Simulate a noisy scan, in another pose, at 60% of the stages. Its two most-moved teeth have not moved at all."""
    stage = round(0.6 * (len(setup.stages) - 1))
    centres = {fdi: dentition.teeth[fdi].mesh.centre for fdi in setup.transforms}
    targets = {fdi: transform_points(setup.stages[stage][fdi], centre) for fdi, centre in centres.items()}
    lagging = sorted(centres, key=lambda fdi: float(np.linalg.norm(targets[fdi] - centres[fdi])))[-2:]
    achieved = {**setup.stages[stage], **dict.fromkeys(lagging, np.eye(4))}
    pose = rotate_about_pivot(np.zeros(3), rng.normal(size=3), 20 * rng.normal(size=3))
    meshes = dentition.moved({fdi: pose @ matrix for fdi, matrix in achieved.items()}).meshes
    scan = {fdi: Mesh(m.points + rng.normal(0, _NOISE_MM, m.points.shape), m.faces) for fdi, m in meshes.items()}
    check = check_progress(dentition, setup, Dentition.of(scan))
    flagged = {row["fdi"] for row in check.tables["progress"].records() if row["status"] != "on track"}
    errors = [transform_points(matrix - achieved[fdi], centres[fdi]) for fdi, matrix in check.transforms.items()]
    return {
        "stage_error": (check.stage or 0) - stage,
        "misjudged_teeth": len(flagged ^ set(lagging)),
        "max_position_error_mm": np.linalg.norm(errors, axis=1).max(),
    }


def main() -> None:
    for name in sys.argv[1:] or CASES:
        dentition = read_case([DATA_DIRECTORY / "bites" / name])
        setup = arrange(dentition, replace(CASES[name], stages=StageLimits())).setups[0]
        scores = measure_stages(dentition, setup) | measure_progress(dentition, setup, np.random.default_rng(0))
        print(name, ", ".join(f"{key} {value:.3g}" for key, value in scores.items()), flush=True)


if __name__ == "__main__":
    main()
