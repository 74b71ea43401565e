"""Loading of the real crowns that train and evaluate the crown model and the arrangement."""

from pathlib import Path

from orthoteeth.anatomy.crown import Crown
from orthoteeth.anatomy.crown_model import load_crown_model
from orthoteeth.anatomy.fitting import fit_meshes
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.io.reading import read_dentition
from training.datasets import list_cases


def read_meshes(path: Path) -> dict[int, Mesh]:
    return read_dentition([path], numbering="fdi").meshes


def fit_training_crowns() -> dict[str, dict[int, Crown]]:
    """Fit the crowns of every case that is not held out, and return them by case name."""
    model = load_crown_model()
    paths = [path for directory in ("finished", "bites", "scans") for path in list_cases(directory)]
    return {path.stem: fit_meshes(read_meshes(path), model) for path in paths}
