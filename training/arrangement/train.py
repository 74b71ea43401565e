"""Trains TANet and the norms of finished arches from scans before and after treatment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from orthoteeth.arrangement.norms import load_norms
from orthoteeth.arrangement.pipeline import arrange
from orthoteeth.arrangement.tanet import SIZES, TANetConfig
from orthoteeth.errors import InputError
from orthoteeth.networks.weights import BUNDLED_DIRECTORY, Weights
from orthoteeth.segmentation.intake import read_case
from training import distributed
from training.arrangement.batches import REAL_FRACTION
from training.arrangement.fitting import fit_tanet
from training.arrangement.norms import adapt_norms, export_norm_weights, select_complete_arches
from training.arrangement.pairs import TreatmentPair, VisitFiles, find_pair_files, read_pair
from training.arrangement.public_model import (
    PRETRAINED_NAME,
    adapt_to_treatments,
    load_cached_examples,
    load_full_treatments,
)
from training.arrangement.targets import iter_treated_examples
from training.command import MAX_EVALUATED_PATIENTS, TrainingSession, create_parser, run_trainer

STEPS, LEARNING_RATE = 14_000, 2e-3
# The fraction of real treatments in a batch grows with their number; estimated ones regularise small data sets.
_MAX_REAL_FRACTION, _HALFWAY_PATIENTS = 0.85, 60


def train_public_model(training: TrainingSession, start: TANetConfig | Weights, points: int) -> None:
    """Pretrain from `start`, and adapt to all public treatments. The bundled norms are a file of their own."""
    with distributed.run_rank_zero_first():
        pool = load_cached_examples(points)
    pretrained, directory = fit_tanet(pool, start, training.run), training.run.directory
    if distributed.get_rank() == 0:
        pretrained.save(directory / PRETRAINED_NAME)
    pairs = list(load_full_treatments(points).values())
    network, norms = adapt_to_treatments(
        pretrained, pool, pairs, replace(training.run, directory=directory / "adapted")
    )
    if training.args.output != BUNDLED_DIRECTORY / "tanet.npz":
        training.save_model(network, export_norm_weights(norms))
    elif distributed.get_rank() == 0:
        training.save_model(network)
        export_norm_weights(norms).save(BUNDLED_DIRECTORY / "norms.npz")


def train_arrangement(training: TrainingSession) -> None:
    start = training.initial_weights or SIZES[training.args.sizes]
    points = (
        training.initial_weights.config["points"] if training.initial_weights else SIZES[training.args.sizes].points
    )
    if not training.data_paths:
        train_public_model(training, start, points)
        return
    files = find_pair_files(training.data_paths)
    pairs = training.prepare_cases(files, partial(_read_cached_pair, training))
    held_out = training.split_patients(pairs)
    seen = [name for name in pairs if name not in held_out]
    arches = [arch for name in seen for arch in select_complete_arches(pairs[name].after)]
    distributed.print_on_rank_zero(f"Adapting the norms to {len(arches)} finished arches that have all their teeth.")
    norms = adapt_norms(load_norms(filter(None, [training.args.from_model])), arches)
    pools = {name: list(iter_treated_examples(pair.crowns, pair.after, norms, points)) for name, pair in pairs.items()}
    pool, unseen = ([example for name in names for example in pools[name]] for names in (seen, sorted(held_out)))
    fraction = REAL_FRACTION + (_MAX_REAL_FRACTION - REAL_FRACTION) * len(seen) / (len(seen) + _HALFWAY_PATIENTS)
    training.save_model(
        fit_tanet(pool, start, training.run, real_fraction=fraction, held_out=unseen), export_norm_weights(norms)
    )
    if distributed.get_rank() == 0:
        scores = [
            _score_patient(training, files[name], pairs[name]) for name in sorted(held_out)[:MAX_EVALUATED_PATIENTS]
        ]
        training.report_scores("Mean distance of the default setup from the real result (PA-ADD, mm)", scores)


def _read_cached_pair(training: TrainingSession, files: VisitFiles) -> TreatmentPair:
    read = partial(read_pair, files, training.args.model, training.args.device)
    return training.load_or_compute([*files["before"], *files["after"], *training.args.model], read)


def _score_patient(training: TrainingSession, files: VisitFiles, pair: TreatmentPair) -> Mapping[str, float]:
    """Return PA-ADD by method, or nothing if the patient cannot be arranged."""
    before = read_case(files["before"], models=training.args.model, device=training.args.device)

    def compute_error(*models: Path) -> float:
        return pair.compute_error(
            arrange(before, pair.plan, models=models, device=training.args.device).setups[0].transforms
        )

    try:
        unmoved = pair.compute_error(dict.fromkeys(pair.crowns, np.eye(4)))
        return {
            "moving nothing": unmoved,
            "bundled model": compute_error(),
            "new model": compute_error(training.args.output),
        }
    except InputError:
        return {}


def main(argv: Sequence[str] | None = None) -> None:
    parser = create_parser(__doc__, "directories with each patient's scans, as in 012/before/ and 012/after/")
    parser.add_argument("--sizes", choices=SIZES, default="laptop", help="of a new network")
    parser.add_argument("--model", type=Path, action="append", default=[], help="your own model to segment scans with")
    run_trainer(train_arrangement, parser, "tanet", steps=STEPS, rate=LEARNING_RATE, argv=argv)


if __name__ == "__main__":
    main()
