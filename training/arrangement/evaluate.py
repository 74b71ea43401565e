"""The paper's measures, curves, critical points and ablations: python -m training.arrangement.evaluate"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orthoteeth.arrangement.plan import Method
from orthoteeth.arrangement.tanet import SIZES
from orthoteeth.networks.tensors import choose_device
from training.arrangement.figures import draw_critical_points, draw_curves
from training.arrangement.fitting import ABLATIONS, fit_tanet
from training.arrangement.public_model import load_cached_examples
from training.arrangement.scores import MEASURES, build_scrambled_pairs, compute_area_under_curve, score_method
from training.arrangement.train import LEARNING_RATE
from training.datasets import RUNS_DIRECTORY, list_cases
from training.evaluation.tooth_files import read_teeth
from training.loop import RunConfig

METHODS: dict[str, Method | None] = {
    "Move nothing": None,
    "Network alone": "network",
    "Refinement alone": "refinement",
    "Default": "both",
}


def _print_row(title: str, scores: Mapping[str, Any]) -> None:
    cells = (
        f"{scores[m]['mean']:.2f} / {compute_area_under_curve(scores[m]['errors'], maximum):.1f}"
        for m, (_, maximum) in MEASURES.items()
    )
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-o", "--output", type=Path, default=RUNS_DIRECTORY / "arrangement", help="directory for pictures and models"
    )
    parser.add_argument("--ablation", nargs="*", choices=ABLATIONS, help="train and score these rows, or all of them")
    parser.add_argument("--steps", type=int, default=2000, help="of training for each ablation")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--model", type=Path, action="append", default=[])
    parser.add_argument("--training", action="store_true", help="score the training arches, for tuning")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    paths = list_cases("finished", held_out=not args.training)
    pairs, rows = build_scrambled_pairs(paths, args.seeds), {}
    print(f"Simulated malocclusions of {', '.join(path.name for path in paths)}; mean / AUC\n")
    print(f"| | {' | '.join(title for title, _ in MEASURES.values())} |\n{'|---' * 5}|")
    if args.ablation is None:
        for title, method in METHODS.items():
            rows[title] = score_method(pairs, method, args.model)
            _print_row(title, rows[title])
        _print_row(
            "Default, not scrambled",
            score_method([(arch, arch) for arch in map(read_teeth, paths)], "both", args.model),
        )
        draw_critical_points(args.model, args.output / "critical-points.png")
    else:
        pool = load_cached_examples(SIZES["laptop"].points)
        for title in args.ablation or ABLATIONS:
            model = args.output / f"{title}-{args.steps}.npz"
            run = RunConfig(model.with_suffix(""), args.steps, LEARNING_RATE, choose_device())
            fit_tanet(pool, SIZES["laptop"], run, ABLATIONS[title]).save(model)
            rows[title] = score_method(pairs, "network", [model])
            _print_row(title, rows[title])
    draw_curves(rows, args.output / ("curves.png" if args.ablation is None else "ablation-curves.png"))


if __name__ == "__main__":
    main()
