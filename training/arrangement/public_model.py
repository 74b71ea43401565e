"""The two training stages of the bundled model: pretraining without real treatments, and adaptation to them."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orthoteeth.anatomy.crown_model import load_crown_model
from orthoteeth.anatomy.fitting import fit_meshes
from orthoteeth.arrangement.norms import Norms, load_norms
from orthoteeth.geometry.rigid import fit_rigid
from orthoteeth.networks.weights import Weights
from training.arches import fit_training_crowns, read_meshes
from training.arrangement.fitting import fit_tanet
from training.arrangement.pairs import TreatmentPair
from training.arrangement.targets import ArrangementExample, iter_examples, iter_treated_examples
from training.arrangement.treatment_fit import TreatedPatient, fit_treatment
from training.datasets import RUNS_DIRECTORY, list_cases
from training.evaluation.tooth_files import read_teeth
from training.loop import RunConfig

PRETRAINED_NAME = "pretrained.npz"  # in the run directory
_ADAPTATION_STEPS, _ADAPTATION_RATE, _REAL_FRACTION = 500, 8e-4, 0.1
_PAIR_REPEATS = 4  # these patients have the only closed crowns in the pool


@dataclass(frozen=True)
class PublicPair:
    """One patient of the data set `pairs`, with its training examples."""

    patient: TreatedPatient
    examples: Sequence[ArrangementExample]

    @classmethod
    def from_directory(cls, directory: Path, points: int) -> "PublicPair":
        crowns, norms = fit_meshes(read_meshes(directory / "before"), load_crown_model()), load_natural_norms()
        before, after = (read_teeth(directory / visit) for visit in ("before", "after"))
        pair = TreatmentPair(crowns, {f: fit_rigid(before[f].points, after[f].points) for f in crowns}, frozenset())
        return cls(
            TreatedPatient.from_pair(pair, norms), list(iter_treated_examples(crowns, pair.after, norms, points))
        )


def load_natural_norms() -> Norms:
    """Return the bundled norms without the parts that are fitted to real treatments."""
    norms = load_norms()
    return Norms(norms.means, norms.weights, norms.spreads)


def load_cached_examples(points: int) -> list[ArrangementExample]:
    """Compute the pretraining examples once. Delete the cache after changing the crown model or the estimator."""
    path = RUNS_DIRECTORY / f"arrangement-examples-{points}.pickle"
    if not path.exists():
        examples = list(iter_examples(fit_training_crowns(), load_natural_norms(), points, variants=2))
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(examples))
    return pickle.loads(path.read_bytes())


def load_full_treatments(points: int) -> dict[str, PublicPair]:
    """Return the patients by name, except those whose posterior teeth the default plan leaves untreated."""
    pairs = {path.name: PublicPair.from_directory(path, points) for path in list_cases("pairs")}
    return {name: pair for name, pair in pairs.items() if not pair.patient.after.anchored.any()}


def adapt_to_treatments(
    pretrained: Weights, pool: Sequence[ArrangementExample], pairs: Sequence[PublicPair], run: RunConfig
) -> tuple[Weights, Norms]:
    """Fit the treatment model to `pairs`, and fine-tune `pretrained` on its targets and on the real results."""
    norms = fit_treatment(load_natural_norms(), [pair.patient for pair in pairs])
    examples = [example.with_norms(norms) for example in pool]
    examples += [example.with_norms(norms) for pair in pairs for example in pair.examples] * _PAIR_REPEATS
    run = replace(run, steps=_ADAPTATION_STEPS, learning_rate=_ADAPTATION_RATE, warmup_steps=20)
    return fit_tanet(examples, pretrained, run, real_fraction=_REAL_FRACTION), norms
