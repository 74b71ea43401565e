"""Each tooth's movement as six signed values in its own starting frame."""

from collections.abc import Mapping

import numpy as np

from orthoteeth.anatomy.crown import Crown, Crowns
from orthoteeth.geometry.rigid import Array, to_rotation_vector, transform_points
from orthoteeth.table import Table, round_cell

COLUMNS = ("mesial_mm", "buccal_mm", "extrusion_mm", "mesial_tip_deg", "buccal_torque_deg", "mesial_out_rotation_deg")


def compute_movement(crown: Crown, matrix: Array) -> Array:
    """Compute the six COLUMNS of the rigid `matrix`: the translation of the crown's centre, and its rotation vector.

    A rotation vector implies no order of rotations. Each value is positive as its column names it, in every quadrant.
    """
    mesial, buccal, occlusal = crown.mesial, crown.buccal, crown.occlusal
    translation = transform_points(matrix, crown.centre) - crown.centre
    rotation = np.degrees(to_rotation_vector(matrix))
    rotation_axes = np.cross([occlusal, occlusal, mesial], [mesial, buccal, buccal])
    return np.r_[np.array([mesial, buccal, occlusal]) @ translation, rotation_axes @ rotation]


def build_movement_table(crowns: Crowns, transforms: Mapping[int, Array]) -> Table:
    rows = ((fdi, *map(round_cell, compute_movement(crowns[fdi], transforms[fdi]))) for fdi in sorted(transforms))
    return Table(("fdi", *COLUMNS), tuple(rows))
