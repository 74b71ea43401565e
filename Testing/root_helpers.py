"""Helpers for the tests of root reconstruction."""

import numpy as np

from training.datasets import DATA_DIRECTORY
from training.evaluation.tooth_files import read_teeth


def is_one_closed_surface(mesh):
    """Return whether `mesh` is watertight, connected, of genus zero, and wound consistently outward."""
    edges = mesh.edges @ [len(mesh.points), 1]
    return (
        len(np.unique(edges)) == len(edges)
        and not len(mesh.boundary)
        and len(set(mesh.components)) == 1
        and len(mesh.points) - len(mesh.faces) // 2 == 2
        and np.vdot(mesh.face_centres, mesh.area_vectors) > 0
    )


def get_column(reconstruction, name):
    """Return one column of the root table by FDI number."""
    return {row["fdi"]: row[name] for row in reconstruction.tables["roots"].records()}


def read_held_out_teeth(numbers):
    """Read whole CBCT teeth of a patient whom no bundled model was trained on."""
    teeth = read_teeth(DATA_DIRECTORY / "whole-teeth" / "openjaw-1")
    return {fdi: teeth[fdi] for fdi in numbers}
