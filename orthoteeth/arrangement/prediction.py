"""TANet inference."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.arrangement.encoding import DentitionBatch, encode_batch, sample_shape
from orthoteeth.arrangement.styles import choose_styles
from orthoteeth.arrangement.tanet import TANet, TANetConfig, TANetInputs
from orthoteeth.arrangement.treatment_model import TreatmentModel
from orthoteeth.geometry.rigid import Array, fit_rigid, invert_pose, make_pose, to_rotation_matrix
from orthoteeth.networks.tensors import build_network, to_array, to_tensor
from orthoteeth.networks.weights import choose_weights


def load_tanet(models: Iterable[Path] = ()) -> TANet:
    return build_network(choose_weights("tanet", models), TANet, TANetConfig)


def build_batch(crowns: Crowns, poses: Array, points: int, copies: int = 1) -> DentitionBatch:
    """Return `copies` of one dentition. `poses` are ordered from the upper right to the lower left."""
    jaws = [jaw for jaw in ROWS if select_row(crowns, jaw)]
    present = np.array([[fdi in crowns for fdi in ROWS[jaw]] for jaw in jaws])
    row_poses, shapes = np.tile(np.eye(4), (*present.shape, 1, 1)), np.zeros((*present.shape, points, 3))
    row_poses[present] = poses
    shapes[present] = [sample_shape(crowns[fdi], points) for jaw in jaws for fdi in select_row(crowns, jaw)]
    parts = np.array([list(ROWS).index(jaw) for jaw in jaws]), present, row_poses, shapes
    return DentitionBatch(*(np.repeat(part[None], copies, axis=0) for part in parts))


def predict_poses(network: TANet, crowns: Crowns, start: Array, count: int = 1) -> Array:
    """Return (count, teeth, 4, 4) poses, the recommended ones first, registered to `start` mainly by the molars."""
    batch, device = build_batch(crowns, start, network.config.points, count), network.condition.device
    conditions = np.zeros((1, count, network.config.condition))
    conditions[0, :, :3] = choose_styles(count)
    for _ in range(network.config.passes):
        encoded = encode_batch(batch)
        with torch.inference_mode():
            output = network(TANetInputs.from_encoded(encoded, device), to_tensor(conditions, device))
        movements = to_array(output)[0].astype(float)
        local = make_pose(to_rotation_matrix(movements[..., :3]), movements[..., 3:])
        batch = replace(batch, poses=encoded.axes @ local @ invert_pose(encoded.axes) @ batch.poses)
        conditions = 0 * conditions
    poses = batch.poses[:, batch.present[0]]
    centres = poses[..., :3, 3]
    weights = np.broadcast_to(TreatmentModel().get_mobility(np.array(list(crowns))) ** -3.0, centres.shape[:2])
    return fit_rigid(centres, np.broadcast_to(start[:, :3, 3], centres.shape), weights)[:, None] @ poses
