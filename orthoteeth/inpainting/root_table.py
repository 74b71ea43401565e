"""The table of root measurements, for predicted roots and for roots from a CBCT."""

from collections.abc import Mapping

import numpy as np

from orthoteeth.anatomy.jaw_frame import get_occlusal_sign
from orthoteeth.anatomy.numbering import get_jaw
from orthoteeth.geometry.rigid import Array, normalize_vectors
from orthoteeth.inpainting.crown_scan import CrownScan
from orthoteeth.inpainting.estimation import DentitionEstimate
from orthoteeth.inpainting.result import UNCERTAINTY, WholeTooth
from orthoteeth.table import Cell, Table

_LENGTH_COLUMNS = ("root_length_mm", "tooth_length_mm", "apex_uncertainty_mm")
_AXIS_COLUMNS = ("apex_distal_deg", "apex_lingual_deg", "axis_x", "axis_y", "axis_z")
COLUMNS = ("fdi", "roots", *_LENGTH_COLUMNS, *_AXIS_COLUMNS, "basis")


def build_root_table(teeth: Mapping[int, WholeTooth], fit: DentitionEstimate) -> Table:
    """Measure predicted teeth."""
    rows = []
    for fdi, estimate in fit.estimates.items():
        crown, jaw_frame = fit.crown_set.crowns[fdi], fit.crown_set.jaw_frames[get_jaw(fdi)]
        basis = "estimated from crown and outline" if fit.has_outline(fdi) else "estimated from crown"
        count, axes = estimate.model.root_count, estimate.mean_rotation
        rows.append(build_root_row(fdi, teeth[fdi], crown, count, estimate.axis, axes, jaw_frame, basis))
    return Table(COLUMNS, tuple(rows))


def build_root_row(
    fdi: int, tooth: WholeTooth, crown: CrownScan, count: int, axis: Array, axes: Array, jaw_frame: Array, basis: str
) -> tuple[Cell, ...]:
    """Return the cells of `COLUMNS` for one tooth. Root length is measured from the gum line's most apical point.

    Args:
        fdi: The tooth's number.
        tooth: The tooth with its root.
        crown: Its scanned crown.
        count: Its number of roots.
        axis: The unit vector from the crown's centroid to the root's.
        axes: (3, 3), whose first two columns are the mean mesial and buccal directions of this tooth type.
        jaw_frame: The (4, 4) frame of its jaw.
        basis: The source of the root.
    """
    depths, apical = tooth.mesh.points @ axis, -get_occlusal_sign(fdi) * jaw_frame[:3, 2]
    mesial, buccal = axes.T[:2]
    buccal = normalize_vectors(buccal - apical * (buccal @ apical))
    mesial = normalize_vectors(mesial - apical * (mesial @ apical) - buccal * (mesial @ buccal))
    tilts = np.degrees(np.arctan2([-axis @ mesial, -axis @ buccal], axis @ apical))
    apex_uncertainty = tooth.point_data[UNCERTAINTY][depths > depths.max() - 1].max()
    values = [depths.max() - (crown.gum_line.data @ axis).max(), np.ptp(depths), apex_uncertainty, *tilts]
    return (fdi, count, *np.round(values, 1).tolist(), *np.round(axis, 3).tolist(), basis)
