"""Train the shape space, the root predictors and the decoder from whole teeth, and calibrate the uncertainty."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.numbering import get_jaw, select_row
from orthoteeth.cohort.manifest import ManifestEntry
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.correction import correct_estimates
from orthoteeth.inpainting.model import KIND, RootModel, load_root_model
from orthoteeth.inpainting.network import ToothInpaintor
from orthoteeth.inpainting.pipeline import reconstruct_teeth
from orthoteeth.inpainting.shape_space import ShapeSpace
from orthoteeth.io.schemes import NUMBERINGS
from orthoteeth.jobs.settings import Reading
from orthoteeth.networks.tensors import to_tensor
from orthoteeth.workflows.runtime import Runtime
from training import distributed
from training.command import MAX_EVALUATED_PATIENTS, TrainingSession, create_parser, run_trainer
from training.inpainting.decoder import CONFIGS, Samples, train_decoder, train_discriminator
from training.inpainting.ensemble import iter_fold_models, learn_fold_spaces, simulate_folds, train_ensemble
from training.inpainting.evaluation_case import BASES, EvaluationCase, calibrate_band
from training.inpainting.public_data import read_scored_teeth, register_public_teeth
from training.inpainting.registration import RegisteredTooth
from training.inpainting.samples import build_training_set
from training.inpainting.shape_space import learn_shape_space
from training.inpainting.simulation import simulate_case
from training.inpainting.user_data import UserDataReader, list_entries

STEPS, RATE = 12_000, 3e-3  # of the decoder
PREDICTOR_STEPS, PREDICTOR_RATE = 450, 4e-3
_MIN_PREDICTOR_PATIENTS = 20  # to fine-tune the predictors
_MIN_CALIBRATION_PATIENTS = 3
_MAX_VALIDATION_TEETH = 400


def train_model(session: TrainingSession) -> None:
    """Train on the user's data or, without any, on the public data."""
    if session.data_paths:
        _train_on_user_data(session)
        return
    with distributed.run_rank_zero_first():
        templates, teeth = session.load_or_compute([], register_public_teeth, "registration")
        spaces = session.load_or_compute([], partial(learn_fold_spaces, templates, teeth), "fold spaces")
        space = session.load_or_compute([], partial(learn_shape_space, templates, teeth), "space")
        folds = session.load_or_compute([], partial(simulate_folds, templates, teeth, spaces), "simulation")
    predictors = train_ensemble(folds, replace(session.run, steps=PREDICTOR_STEPS, learning_rate=PREDICTOR_RATE))
    model = RootModel(_train_network(session, space, teeth, []), space, dict.fromkeys(BASES, 1.0), predictors)
    if distributed.get_rank() == 0:
        bands = _calibrate_bands(iter_fold_models(model, spaces, teeth, "whole-teeth"))
        session.save_model(replace(model, bands=bands).to_weights())


def _calibrate_bands(patients: Iterable[tuple[Path, RootModel]]) -> dict[str, float]:
    """Calibrate both bands on one simulated jaw of each patient, with a model that omits the patient."""
    ratios: dict[str, list[Array]] = {basis: [] for basis in BASES}
    for seed, (path, model) in enumerate(patients, start=100):
        teeth = read_scored_teeth(path)
        jaws = sorted(set(map(get_jaw, teeth)))
        case = simulate_case({fdi: teeth[fdi] for fdi in select_row(teeth, jaws[seed % len(jaws)])}, seed)
        for basis, errors in _compute_root_errors(model, case).items():
            ratios[basis].append(errors[1])
    bands = {basis: calibrate_band(ratios[basis]) for basis in BASES}
    for basis, band in bands.items():
        coverages = np.sort([(patient <= band).mean() for patient in ratios[basis]])
        print(f"The band from {basis}s is {band:.3f} deviations. Coverage by patient: {coverages.round(2)}")
    return bands


def _train_on_user_data(session: TrainingSession) -> None:
    args, prior = session.args, _load_initial_model(session)
    reading = Reading(numbering=args.numbering, mirrored=args.mirrored)
    reader = UserDataReader(prior.space, reading, Runtime(args.model, args.device))
    entries = list_entries(session.data_paths)

    def prepare_entry(entry: ManifestEntry) -> list[RegisteredTooth]:
        paths = [*entry.paths, *args.model, *filter(None, [args.from_model])]
        return session.load_or_compute(
            paths, partial(reader.register_teeth, entry), entry.patient, entry.fault, reading
        )

    prepared = session.prepare_cases(entries, prepare_entry)
    held_out = session.split_patients(entries[name].patient for name in prepared)
    teeth = [tooth for case in prepared.values() for tooth in case if tooth.patient not in held_out]
    validation_teeth = [tooth for case in prepared.values() for tooth in case if tooth.patient in held_out]
    outline_count = sum(tooth.ray is not None for tooth in teeth)
    distributed.print_on_rank_zero(f"Learning from {len(teeth)} teeth, {outline_count} with real outlines.")
    space, predictors = learn_shape_space(reader.templates, teeth, prior.space), prior.predictors
    if predictors and len({tooth.patient for tooth in teeth}) >= _MIN_PREDICTOR_PATIENTS:
        run = replace(session.run, steps=PREDICTOR_STEPS // 5, learning_rate=PREDICTOR_RATE / 5)
        spaces = learn_fold_spaces(reader.templates, teeth, prior.space)
        predictors = train_ensemble(simulate_folds(reader.templates, teeth, spaces), run, predictors)
    network = _train_network(session, space, teeth, validation_teeth[:_MAX_VALIDATION_TEETH])
    if distributed.get_rank() == 0:
        validation = [entries[name] for name in prepared if entries[name].patient in held_out]
        cases = map(reader.read_case, validation[:MAX_EVALUATED_PATIENTS])
        _calibrate_and_save(session, RootModel(network, space, prior.bands, predictors), cases)


def _load_initial_model(session: TrainingSession) -> RootModel:
    return load_root_model(filter(None, [session.args.from_model])).to(session.run.device)


def _train_network(
    session: TrainingSession, space: ShapeSpace, teeth: Sequence[RegisteredTooth], held_out: Sequence[RegisteredTooth]
) -> ToothInpaintor:
    """Train the decoder on `--teeth` random shapes and at most as many real ones, and then the discriminator."""

    def build_samples(real: Sequence[RegisteredTooth], random_count: int, seed: int) -> Samples:
        arrays = build_training_set(space, real, random_count, seed)
        return {name: to_tensor(array, session.run.device) for name, array in arrays.items()}

    args = session.args
    if args.keep_decoder:
        network = _load_initial_model(session).network
        network.config = replace(network.config, voxel_mm=CONFIGS[args.sizes].voxel_mm)
        return network
    network = _load_initial_model(session).network if session.initial_weights else ToothInpaintor(CONFIGS[args.sizes])
    teeth = [teeth[index] for index in np.random.default_rng(0).permutation(len(teeth))[: args.teeth]]
    distributed.print_on_rank_zero(f"Sampling distances around {len(teeth) + args.teeth} real and random teeth.")
    data, validation = build_samples(teeth, args.teeth, 0), build_samples(held_out, 0, 1) if held_out else None
    codes = train_decoder(network.to(session.run.device), data, session.run, validation)
    train_discriminator(network, data, codes, session.run)
    return network


def _compute_root_errors(model: RootModel, case: EvaluationCase) -> dict[str, tuple[Array, Array]]:
    """Return `EvaluationCase.compute_root_errors` from the crowns alone, and with any outlines that fit."""
    errors = {}
    for basis in BASES if case.outlines else BASES[:1]:
        with suppress(InputError):
            fit = correct_estimates(model.predictors, case.fit_shapes(model.space, basis))
            errors[basis] = case.compute_root_errors(reconstruct_teeth(model, fit))
    return errors


def _calibrate_and_save(session: TrainingSession, model: RootModel, cases: Iterable[EvaluationCase]) -> None:
    """Rescale each band on the held-out `cases`. A band with too few changes like that from crowns, or not at all."""
    bundled, scores = load_root_model().to(session.run.device), []
    ratios: dict[str, list[Array]] = {basis: [] for basis in BASES}
    for case in cases:
        old, new = _compute_root_errors(bundled, case), _compute_root_errors(model, case)
        row = {}
        for basis, (distances, band_ratios) in new.items():
            ratios[basis].append(band_ratios)
            if basis in old:
                row[f"bundled model, from {basis}s"] = float(old[basis][0].mean())
                row[f"new model, from {basis}s"] = float(distances.mean())
        scores.append(row)
    factors = {basis: calibrate_band(rows) for basis, rows in ratios.items() if len(rows) >= _MIN_CALIBRATION_PATIENTS}
    print(f"Calibrated the band from {'s and '.join(factors)}s." if factors else "Kept the earlier band.")
    bands = {basis: model.bands[basis] * factors.get(basis, factors.get("crown", 1)) for basis in BASES}
    session.save_model(replace(model, bands=bands).to_weights())
    session.report_scores("Mean distance from the true roots to the predicted ones (mm)", scores)


def main(argv: Sequence[str] | None = None) -> None:
    parser = create_parser(__doc__, "directories with a CBCT label map for each patient, or manifests")
    add = parser.add_argument
    add("--sizes", choices=CONFIGS, default="bundled", help="of a new decoder")
    add("--keep-decoder", action="store_true", help="copy the decoder of --from-model, or of the bundled model")
    add("--teeth", type=int, default=5000, help="the number of random shapes for the decoder, and the most real ones")
    add("--numbering", choices=NUMBERINGS, default="auto", help="of the label maps")
    add("--mirrored", action="store_true", help="swap the label maps' numbers of left and right")
    add("--model", type=Path, action="append", default=[], help="your own model to segment scans or panoramics with")
    run_trainer(train_model, parser, KIND, steps=STEPS, rate=RATE, argv=argv)


if __name__ == "__main__":
    main()
