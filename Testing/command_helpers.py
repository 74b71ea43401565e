"""Helpers for the tests of commands, batches and trainers."""

import csv
import json

import numpy as np

from orthoteeth.cli.main import main
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import rotate_about_pivot
from orthoteeth.io.writing import write_teeth

LOWER_INCISORS = (42, 41, 31, 32)  # the fewest teeth that orient a jaw
ARBITRARY_POSE = rotate_about_pivot(np.zeros(3), [0.4, -1.1, 2.0], [30, -20, 10])


def run_cli(*arguments):
    return main([str(argument) for argument in arguments])


def read_table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_record(directory):
    return json.loads((directory / "orthoteeth.json").read_text())


def list_tooth_numbers(directory):
    return sorted(int(file.stem) for file in directory.glob("*.stl"))


def write_test_teeth(directory, meshes, teeth=LOWER_INCISORS, matrix=None):
    write_teeth(directory, {fdi: meshes[fdi] if matrix is None else meshes[fdi].moved(matrix) for fdi in teeth})
    return directory


def lengthen_roots(whole_teeth, by_mm):
    """Return the lower incisors with roots that are `by_mm` longer."""
    lengthened = {}
    for fdi in LOWER_INCISORS:
        points = whole_teeth[fdi].points
        depth = np.maximum(points[:, 2].max() - 10 - points[:, 2], 0)
        lengthened[fdi] = Mesh(points - np.outer(by_mm * depth / depth.max(), [0, 0, 1]), whole_teeth[fdi].faces)
    return lengthened


def read_messages(directory):
    document = json.loads((directory / "messages.json").read_text("utf-8"))
    return document["findings"] + document["notes"]
