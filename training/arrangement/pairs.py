"""Scans from before and after treatment, as crowns with their real movements."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT
from orthoteeth.anatomy.numbering import ROWS, get_jaw, select_row
from orthoteeth.arrangement.plan import Plan
from orthoteeth.comparison.movement import movement
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array, fit_rigid, invert_pose, transform_points
from orthoteeth.io.case_directories import get_case_name, get_patient_name
from orthoteeth.io.reading import is_readable
from orthoteeth.segmentation.intake import read_case

_VISIT = re.compile(r"(?<![a-z])(before|pre|after|post)(?![a-z])", re.IGNORECASE)

VisitFiles = Mapping[str, Sequence[Path]]  # "before" and "after"


@dataclass(frozen=True)
class TreatmentPair:
    """The first scan's crowns, their transforms to the second scan, and the teeth missing from it."""

    crowns: Crowns
    transforms: Mapping[int, Array]
    extracted: frozenset[int]

    @property
    def after(self) -> Crowns:
        return {fdi: crown.moved(self.transforms[fdi]) for fdi, crown in self.crowns.items()}

    @property
    def plan(self) -> Plan:
        return Plan(extract=self.extracted)

    def compute_error(self, movements: Mapping[int, Array]) -> float:
        """Return PA-ADD in mm: the mean distance from the real result after registering each jaw to it."""
        errors = []
        for teeth in filter(None, (select_row(self.crowns, jaw) for jaw in ROWS)):
            actual, expected = (
                np.vstack([transform_points(each[fdi], self.crowns[fdi].closed.points) for fdi in teeth])
                for each in (movements, self.transforms)
            )
            errors.append(np.linalg.norm(transform_points(fit_rigid(actual, expected), actual) - expected, axis=1))
        return float(np.concatenate(errors).mean())


def find_pair_files(directories: Sequence[Path]) -> dict[str, VisitFiles]:
    """Group files by patient and visit from their paths, as in 012/before/upper.stl or after/012_lower.ply."""
    patients: dict[str, dict[str, list[Path]]] = defaultdict(lambda: {"before": [], "after": []})
    for directory in directories:
        for file in filter(is_readable, sorted(directory.rglob("*"))):
            names = [*file.relative_to(directory).parts[:-1], get_case_name(file)]
            visits = [(index, match[1].lower()) for index, name in enumerate(names) if (match := _VISIT.search(name))]
            if visits and not any(name.startswith(".") for name in names):
                index, word = visits[0]
                words = [get_patient_name(f"x {_VISIT.sub('', name)}")[2:] for name in names]
                patient = "/".join(filter(None, words[: index + 1])) or next(filter(None, words), directory.name)
                patients[patient]["before" if word in ("before", "pre") else "after"].append(file)
    return dict(patients)


def read_pair(files: VisitFiles, models: Sequence[Path], device: str) -> TreatmentPair:
    for visit, paths in files.items():
        if not paths:
            raise InputError(f"There is no scan from {visit} treatment. Add one, with the word {visit} in its path.")
    before, after = (read_case(files[visit], models=models, device=device) for visit in ("before", "after"))
    moved = movement(before, after, models=models)
    teeth = {fdi: before.teeth[fdi] for jaw in ROWS for fdi in _select_tracked_teeth(moved.transforms, jaw)}
    if not teeth:
        raise InputError("Too few teeth are the same in both scans. Check that they are one patient's.")
    jaws = {get_jaw(fdi) for fdi in teeth}
    return TreatmentPair(
        fit_crowns(Dentition(teeth), models),
        {fdi: invert_pose(moved.superimposition[fdi]) @ moved.transforms[fdi] for fdi in teeth},
        frozenset(fdi for fdi in before.teeth.keys() - after.teeth.keys() if get_jaw(fdi) in jaws and fdi % 10 < 8),
    )


def _select_tracked_teeth(transforms: Mapping[int, Array], jaw: str) -> list[int]:
    teeth = [fdi for fdi in transforms if get_jaw(fdi) == jaw]
    return teeth if len(teeth) >= MIN_TOOTH_COUNT else []
