"""The public whole teeth that the bundled model is trained and evaluated on."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT
from orthoteeth.anatomy.numbering import PERMANENT, get_jaw, get_tooth_position, select_row
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.io.volumes import read_volume
from training.datasets import DATA_DIRECTORY, list_cases
from training.distributed import track_progress
from training.evaluation.tooth_files import read_teeth
from training.inpainting.registration import RegisteredTooth, Templates, compute_upright_frame, register_tooth
from training.inpainting.templates import build_templates

# The weight of each data set's teeth. A network predicted the label maps, and only its best teeth were kept.
DATASET_WEIGHTS = {"whole-teeth": 1.0, "cbct-labels": 0.4}
_MAX_THIRD_MOLAR_TILT = np.radians(40)  # a more tilted one is impacted
_MAX_ERROR_MM = 0.15


def read_patient(path: Path) -> dict[int, Mesh]:
    """Read a directory of whole teeth, or a label map, by FDI number."""
    if path.is_dir():
        return read_teeth(path)
    return {part.value: part.mesh for part in read_volume(path) if part.value in PERMANENT}


def read_scored_teeth(path: Path) -> dict[int, Mesh]:
    """Read a patient without third molars, many of which are unerupted, and without jaws that cannot be oriented."""
    teeth = {fdi: mesh for fdi, mesh in read_patient(path).items() if get_tooth_position(fdi) < 8}
    return {fdi: mesh for fdi, mesh in teeth.items() if len(select_row(teeth, get_jaw(fdi))) >= MIN_TOOTH_COUNT}


def register_public_teeth() -> tuple[Templates, list[RegisteredTooth]]:
    """Build the templates, and register them to the teeth of all training patients."""
    teeth, paths = [], []
    for path in (path for dataset in DATASET_WEIGHTS for path in list_cases(dataset)):
        for fdi, mesh in read_patient(path).items():
            frame = compute_upright_frame(fdi, mesh)
            if get_tooth_position(fdi) < 8 or abs(frame[2, 2]) >= np.cos(_MAX_THIRD_MOLAR_TILT):
                teeth.append((fdi, mesh, frame))
                paths.append(path)
    templates, registered = build_templates(read_teeth(DATA_DIRECTORY / "ideal-dentition"), teeth), []
    for path, (fdi, mesh, frame) in zip(track_progress(paths, "Registering"), teeth, strict=True):
        tooth = register_tooth(templates, path.name.split(".")[0], fdi, mesh, frame)
        if tooth.error_mm < _MAX_ERROR_MM:
            registered.append(replace(tooth, weight=DATASET_WEIGHTS[path.parent.name]))
    return templates, registered
