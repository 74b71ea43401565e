"""Print the accuracy of root reconstruction and its baselines, on simulated crowns and panoramics."""

import argparse
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from orthoteeth.cohort.statistics import MeanEstimate
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.inpainting.correction import correct_estimates
from orthoteeth.inpainting.model import RootModel, load_root_model
from orthoteeth.inpainting.pipeline import reconstruct_teeth
from orthoteeth.networks.tensors import choose_device
from training.datasets import list_cases
from training.evaluation.metrics import score_roots
from training.inpainting.baselines import METHODS, estimate_baseline_shapes, reconstruct_baseline
from training.inpainting.ensemble import iter_fold_models, learn_fold_spaces
from training.inpainting.evaluation_case import EvaluationCase
from training.inpainting.public_data import DATASET_WEIGHTS, read_scored_teeth, register_public_teeth
from training.inpainting.simulation import scale_roots, simulate_case

_COLUMNS = ("chamfer", "hausdorff", "asd", "root_asd", "crown_asd", "length", "axis", "covered")

type Scores = dict[str, float]


def evaluate_case(model: RootModel, case: EvaluationCase, methods: Sequence[str]) -> dict[str, Scores]:
    """Return each method's mean scores over the teeth that got a root, and their number as `teeth`."""
    estimate_shapes, results = cache(partial(estimate_baseline_shapes, model.space, case)), {}
    for name in methods:
        method, scores = METHODS[name], {}
        fit = estimate_shapes(method.fit, method.outlines)
        if method.is_default:
            teeth = reconstruct_teeth(model, correct_estimates(model.predictors, fit))
            meshes: Mapping[int, Mesh] = {fdi: tooth.mesh for fdi, tooth in teeth.items()}
            scores["covered"] = float((case.compute_root_errors(teeth)[1] <= 1).mean())
        else:
            meshes = reconstruct_baseline(method, model.network, fit)
        crowns = {fdi: case.crowns[fdi] for fdi in meshes}
        results[name] = scores | score_roots(meshes, case.truth, crowns) | {"teeth": len(meshes)}
    return results


def format_row(name: str, rows: Sequence[tuple[str, Scores]], intervals: bool = False) -> str:
    """Format means over teeth or, with `intervals`, means over patients with their 95% confidence intervals."""
    cells, patients = [], [patient for patient, _ in rows]
    for column in _COLUMNS:
        values = [scores[column] for _, scores in rows if column in scores]
        estimate = MeanEstimate.from_values(values, patients) if intervals and values else None
        if estimate and estimate.interval:
            cells.append(f"{estimate.mean:.3f} ({estimate.interval[0]:.3f} to {estimate.interval[1]:.3f})")
        else:
            cells.append(f"{np.average(values, weights=[scores['teeth'] for _, scores in rows]):.3f}" if values else "")
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--dataset", choices=DATASET_WEIGHTS, default="whole-teeth")
    add("--methods", nargs="+", choices=METHODS, default=list(METHODS), help="-P means with outlines")
    add("--seeds", type=int, default=3)
    add("--root-scale", type=float, default=1.0, help="stretch the true roots by this factor")
    add("--leave-out", action="store_true", help="score the training patients by cross-validation")
    add("--model", type=Path, action="append", default=[])
    add("--device", default="auto")
    args = parser.parse_args()
    bundled = load_root_model(args.model).to(choose_device(args.device))
    patients = [(path, bundled) for path in list_cases(args.dataset, held_out=True)]
    if args.leave_out:
        templates, registered = register_public_teeth()
        patients = list(iter_fold_models(bundled, learn_fold_spaces(templates, registered), registered, args.dataset))
    table: dict[str, list[tuple[str, Scores]]] = defaultdict(list)
    print("Simulated crowns and panoramics. Distances in mm, the axis in degrees.\n")
    print("| method |", " | ".join(_COLUMNS), "|\n" + "|---" * (1 + len(_COLUMNS)) + "|")
    for path, model in patients:
        teeth = scale_roots(read_scored_teeth(path), args.root_scale)
        results = []
        for seed in range(args.seeds if teeth else 0):
            try:
                results.append(evaluate_case(model, simulate_case(teeth, seed), args.methods))
            except InputError as error:
                print(f"{path.name} was refused with seed {seed}: {error}")
        for name in args.methods if results else ():
            rows = [(path.name, result[name]) for result in results]
            table[name] += rows
            print(format_row(f"{name}, {path.name}", rows), flush=True)
    for name, rows in table.items():
        print(format_row(f"{name}, {sum(scores['teeth'] for _, scores in rows)} teeth in all seeds", rows))
        print(format_row(f"{name}, by patient", rows, intervals=True))


if __name__ == "__main__":
    main()
