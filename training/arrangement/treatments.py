"""Accuracy on real treatments, leaving one patient out in turn: python -m training.arrangement.treatments

For each patient, the norms' offsets and the treatment model are fitted and the pretrained TANet is fine-tuned without
that patient. Pretraining uses no real treatment.
"""

import argparse
import sys
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.arrangement.pipeline import arrange
from orthoteeth.arrangement.plan import Method, Plan
from orthoteeth.arrangement.tanet import SIZES
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.networks.tensors import choose_device
from orthoteeth.networks.weights import read_model_file, read_weights
from training.arches import read_meshes
from training.arrangement.fitting import fit_tanet
from training.arrangement.norms import export_norm_weights
from training.arrangement.public_model import (
    PRETRAINED_NAME,
    adapt_to_treatments,
    load_cached_examples,
    load_full_treatments,
)
from training.arrangement.train import STEPS
from training.datasets import DATA_DIRECTORY, RUNS_DIRECTORY, list_cases
from training.evaluation.metrics import score_setup
from training.evaluation.tooth_files import read_teeth
from training.loop import RunConfig

_CLOSED_MM = 2.0
_BASE_COSINE = -0.4


def find_closed_spaces(after: Crowns) -> frozenset[int]:
    """Return the missing teeth for which the real result has no space."""
    closed: set[int] = set()
    for jaw, order in ROWS.items():
        for a, b in pairwise(select_row(after, jaw)):
            if np.linalg.norm(after[a].centre - after[b].centre) - (after[a].width + after[b].width) / 2 < _CLOSED_MM:
                closed.update(order[order.index(a) + 1 : order.index(b)])
    return frozenset(closed)


def score_visit(directory: Path, visit: str, plan: Plan | None, models: list[Path]) -> dict[str, float]:
    """Arrange one visit of a pair, or move nothing if `plan` is None, and score it against the real result."""
    meshes = read_meshes(directory / visit)
    transforms = _arrange_meshes(meshes, plan, models) if plan else dict.fromkeys(meshes, np.eye(4))
    start, target = (read_teeth(directory / name) for name in (visit, "after"))
    return score_setup({fdi: start[fdi] for fdi in meshes}, target, transforms)


def compare_bases(directory: Path, plan: Plan, models: list[Path]) -> dict[str, float]:
    """Score the setup of the first visit without the faces that point apically against that of the closed crowns."""
    closed = read_meshes(directory / "before")
    crowns = fit_crowns(Dentition.of(closed))
    opened = {
        fdi: mesh.select_faces(mesh.area_vectors @ crowns[fdi].occlusal > _BASE_COSINE * mesh.areas)
        for fdi, mesh in closed.items()
    }
    expected = {fdi: closed[fdi].moved(matrix) for fdi, matrix in _arrange_meshes(closed, plan, models).items()}
    return score_setup(closed, expected, _arrange_meshes(opened, plan, models))


def _arrange_meshes(meshes: Mapping[int, Mesh], plan: Plan, models: list[Path]) -> Mapping[int, Array]:
    return arrange(Dentition.of(meshes), plan, models=models).setups[0].transforms


def iter_fold_models(pretrained_path: Path, directory: Path) -> Iterator[tuple[str, list[Path]]]:
    """Yield each patient's name and a model trained without it. Models that exist in `directory` are reused."""
    device = choose_device()
    if not pretrained_path.exists():
        pool, run = (
            load_cached_examples(SIZES["laptop"].points),
            RunConfig(directory / "pretraining", STEPS, device=device),
        )
        fit_tanet(pool, SIZES["laptop"], run).save(pretrained_path)
    pretrained, load_pairs = read_weights(pretrained_path), cache(load_full_treatments)
    for name in (case.name for case in list_cases("pairs")):
        path = directory / f"{read_model_file(pretrained_path).sha256[:8]}-without-{name}.npz"
        if not path.exists():
            pool = load_cached_examples(pretrained.config["points"])
            pairs = load_pairs(pretrained.config["points"])
            others, run = (
                [pair for other, pair in pairs.items() if other != name],
                RunConfig(path.with_suffix(""), 0, device=device),
            )
            with redirect_stdout(sys.stderr):
                network, norms = adapt_to_treatments(pretrained, pool, others, run)
            network.save(path, export_norm_weights(norms))
        yield name, [path]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--method", choices=("both", "network", "refinement"), default="both")
    add(
        "--pretrained",
        type=Path,
        default=RUNS_DIRECTORY / "tanet" / PRETRAINED_NAME,
        help="written by the trainer; if it is absent, a new network is pretrained",
    )
    add("--bundled", action="store_true", help="score the bundled models, which were fitted to these patients")
    add("--model", type=Path, action="append", default=[], help="score your own model, without refitting")
    args = parser.parse_args()
    method: Method = args.method
    folds = iter_fold_models(args.pretrained, RUNS_DIRECTORY / "treatments")
    if args.bundled or args.model:
        folds = ((case.name, args.model) for case in list_cases("pairs"))
    rows = []
    print(
        "| Patient | Move nothing | Setup | Real result as input | Open against closed bases |\n|---|---|---|---|---|"
    )
    for name, models in folds:
        directory = DATA_DIRECTORY / "pairs" / name
        closed = find_closed_spaces(fit_crowns(Dentition.of(read_meshes(directory / "after"))))
        plan = Plan(close=frozenset() if method == "network" else closed, method=method)
        columns = (
            (score_visit(directory, "before", None, models), "pa_add"),
            (score_visit(directory, "before", plan, models), "pa_add"),
            (score_visit(directory, "after", plan, models), "add"),
            (compare_bases(directory, plan, models), "add"),
        )
        rows.append([(scores[measure], scores["rotation"]) for scores, measure in columns])
        _print_row(name, np.array(rows[-1]))
    _print_row("Mean", np.mean(rows, axis=0))


def _print_row(title: str, cells: Array) -> None:
    print(f"| {title} |", *(f"{distance:.2f} mm, {angle:.1f}° |" for distance, angle in cells), flush=True)


if __name__ == "__main__":
    main()
