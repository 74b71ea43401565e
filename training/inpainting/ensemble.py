"""Cross-fitted training of the root predictors.

Patients are divided into folds. Each patient's simulated inputs are fitted with a shape space that was learned without
the patient's fold, so the predictors see the errors that the fit makes on new patients. Each member of the ensemble
omits one fold, on which it is validated and calibrated.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from orthoteeth.inpainting.model import RootModel
from orthoteeth.inpainting.predictor import RootPredictor
from orthoteeth.inpainting.shape_space import ShapeSpace
from training.datasets import list_cases
from training.distributed import track_progress
from training.inpainting.predictor import (
    WIDTH,
    PredictorSample,
    simulate_samples,
    train_predictor,
)
from training.inpainting.registration import RegisteredTooth, Templates
from training.inpainting.shape_space import learn_shape_space
from training.loop import RunConfig

FOLD_COUNT = 4
_SIMULATION_COUNT = 2  # of a patient whose teeth have weight 1

type Folds = Sequence[Sequence[PredictorSample]]


def sort_patients(teeth: Sequence[RegisteredTooth]) -> list[str]:
    """Return the patients by decreasing weight. Fold k has every fourth, starting at index k."""
    return [patient for _, patient in sorted({(-tooth.weight, tooth.patient) for tooth in teeth})]


def learn_fold_spaces(
    templates: Templates, teeth: Sequence[RegisteredTooth], prior: ShapeSpace | None = None
) -> list[ShapeSpace]:
    """Learn a shape space without each fold."""
    folds = [sort_patients(teeth)[fold::FOLD_COUNT] for fold in range(FOLD_COUNT)]
    return [
        learn_shape_space(templates, [tooth for tooth in teeth if tooth.patient not in names], prior)
        for names in track_progress(folds, "Learning the folds' shape spaces")
    ]


def simulate_folds(templates: Templates, teeth: Sequence[RegisteredTooth], spaces: Sequence[ShapeSpace]) -> Folds:
    """Simulate every patient's inputs, fit them with the fold's shape space, and return the samples of each fold."""
    by_patient = defaultdict(list)
    for tooth in teeth:
        by_patient[tooth.patient].append(tooth)
    folds: list[list[PredictorSample]] = [[] for _ in spaces]
    for index, name in enumerate(track_progress(sort_patients(teeth), "Simulating")):
        fold, own_teeth = index % FOLD_COUNT, by_patient[name]
        for seed in range(max(1, round(_SIMULATION_COUNT * own_teeth[0].weight))):
            folds[fold] += simulate_samples(spaces[fold], templates, own_teeth, [seed, index])
    return folds


def train_ensemble(folds: Folds, run: RunConfig, initial: Sequence[RootPredictor] = ()) -> list[RootPredictor]:
    """Train a predictor without each fold, from scratch or from the members of an `initial` ensemble."""
    predictors = []
    for fold, held_out in enumerate(folds):
        predictor = deepcopy(initial[fold % len(initial)]) if initial else RootPredictor(WIDTH)
        samples = [sample for other in folds if other is not held_out for sample in other]
        train_predictor(predictor, samples, held_out, replace(run, directory=run.directory / f"predictor-{fold}"))
        predictors.append(predictor)
    return predictors


def iter_fold_models(
    model: RootModel, spaces: Sequence[ShapeSpace], teeth: Sequence[RegisteredTooth], dataset: str
) -> Iterator[tuple[Path, RootModel]]:
    """Pair each training patient of a public `dataset` with the shape space and predictor that omit its fold."""
    folds = {name: index % FOLD_COUNT for index, name in enumerate(sort_patients(teeth))}
    for path in list_cases(dataset):
        if (fold := folds.get(path.name.split(".")[0])) is not None:
            yield path, replace(model, space=spaces[fold], predictors=[model.predictors[fold]])
