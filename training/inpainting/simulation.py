"""Evaluation cases that the reference simulation makes from whole teeth."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import invert_pose, make_pose, transform_points
from training.evaluation.metrics import score_overlap
from training.evaluation.simulation import cut_crowns, simulate_outlines
from training.inpainting.evaluation_case import EvaluationCase
from training.inpainting.registration import compute_upright_frame

_NECK_MM = 9.0


def simulate_case(teeth: Mapping[int, Mesh], seed: int) -> EvaluationCase:
    """Cut crowns and project outlines from whole teeth in the dental frame, and apply a random pose."""
    rng = np.random.default_rng(seed)
    crowns = cut_crowns(teeth, rng)
    shapes = simulate_outlines(teeth, rng)["shapes"]
    pose = make_pose(Rotation.random(random_state=rng).as_matrix(), rng.normal(0, 50, 3))
    return EvaluationCase(
        {fdi: tooth.moved(pose) for fdi, tooth in teeth.items()},
        {fdi: crown.moved(pose) for fdi, crown in crowns.items()},
        {int(shape["label"]): np.array(shape["points"]) for shape in shapes},
    )


def measure_max_intersection(teeth: Mapping[int, Mesh]) -> float:
    """Return the deepest penetration of two teeth of one jaw, in mm."""
    jaws = [{fdi: teeth[fdi] for fdi in select_row(teeth, jaw)} for jaw in ROWS]
    return max(score_overlap(jaw)["penetration"] for jaw in jaws if jaw)


def scale_roots(teeth: Mapping[int, Mesh], factor: float) -> dict[int, Mesh]:
    """Stretch teeth in the dental frame along their axes, below the neck."""
    scaled = {}
    for fdi, tooth in teeth.items():
        frame = compute_upright_frame(fdi, tooth)
        heights = transform_points(invert_pose(frame), tooth.points)[:, 2]
        depths = np.maximum(heights.max() - _NECK_MM - heights, 0)
        scaled[fdi] = Mesh(tooth.points - np.outer((factor - 1) * depths, frame[:3, 2]), tooth.faces)
    return scaled
