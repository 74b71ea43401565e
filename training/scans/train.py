"""Train the networks that segment scans: python -m training.scans.train"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from orthoteeth.anatomy.numbering import ROWS
from orthoteeth.io.case_directories import get_patient_name
from orthoteeth.io.reading import read_dentition
from training import distributed
from training.command import MAX_EVALUATED_PATIENTS, TrainingSession, create_parser, run_trainer
from training.datasets import list_cases
from training.scans.batches import SamplePool
from training.scans.evaluate import score_scan
from training.scans.fitting import fit_networks
from training.scans.jaws import build_labelled_scan, normalise_pose, read_labelled_scan
from training.scans.labelled_jaw import LabelledJaw
from training.scans.samples import ScanSample

# Public scans whose crowns do not fit their numbers, mostly because the numbers do not skip a missing premolar.
_MISNUMBERED = "004-lower 004-upper 009-lower 009-upper 051-upper 068-lower 069-lower 078-upper 091-lower"


def _get_patient(filename: str) -> str:
    """Return the patient from the file's name or, if that is only the jaw, from its directory's."""
    path = Path(filename)
    return get_patient_name(path.parent.name if path.stem.lower() in ROWS else path.stem)


def _list_scan_files(data_paths: Sequence[Path]) -> list[Path]:
    if not data_paths:
        return [file for file in list_cases("scans") if file.stem not in _MISNUMBERED.split()]
    files = [file for path in data_paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    return [file for file in files if file.suffix.lower() in (".obj", ".vtp", ".vtk") and file.name[0] != "."]


def _train_model(session: TrainingSession) -> None:
    def load_jaw(file: Path) -> LabelledJaw:
        return session.load_or_compute([file], lambda: normalise_pose(*read_labelled_scan(file)), LabelledJaw)

    jaws = session.prepare_cases({str(file): file for file in _list_scan_files(session.data_paths)}, load_jaw)
    held_out = session.split_patients(map(_get_patient, jaws))
    training_jaws = [jaw for name, jaw in jaws.items() if _get_patient(name) not in held_out]
    validation_jaws = {name: jaw for name, jaw in jaws.items() if _get_patient(name) in held_out}
    for path in [] if session.data_paths else list_cases("bites"):
        training_jaws += [normalise_pose(*build_labelled_scan(read_dentition([path]), jaw)) for jaw in ROWS]
    validation_samples = [
        ScanSample.from_jaw(jaw, np.random.default_rng(0))
        for jaw in list(validation_jaws.values())[:MAX_EVALUATED_PATIENTS]
    ]
    pool = SamplePool(training_jaws, session.run.device, session.args.batch_size, session.args.workers)
    session.save_model(fit_networks(pool, validation_samples, session.run, session.initial_weights))
    if distributed.get_rank() == 0:
        _report_validation(session, validation_jaws)


def _report_validation(session: TrainingSession, jaws: Mapping[str, LabelledJaw]) -> None:
    """Report the new model's IoU and, on a user's data, the bundled model's."""
    models: dict[str, list[Path]] = {"bundled model": []} if session.data_paths else {}
    models["new model"] = [session.args.output]
    ious: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name, jaw in jaws.items():
        for title, paths in models.items():
            ious[_get_patient(name)][f"IoU, {title}"] += score_scan(jaw, np.random.default_rng(0), paths).ious.values()
    session.report_scores("Teeth", [{title: fmean(values) for title, values in own.items()} for own in ious.values()])


def main(argv: Sequence[str] | None = None) -> None:
    """Run the trainer's command line."""
    parser = create_parser(__doc__, "directories of labelled scans: Teeth3DS's OBJ and JSON, or VTP with an FDI array")
    parser.add_argument("--batch-size", type=int, choices=range(1, 65), default=2, metavar="N", help="jaws a step (2)")
    parser.add_argument("--workers", type=int, choices=range(257), default=0, metavar="N", help="for augmentation (0)")
    run_trainer(_train_model, parser, "scans", steps=8000, rate=0.01, argv=argv)


if __name__ == "__main__":
    main()
