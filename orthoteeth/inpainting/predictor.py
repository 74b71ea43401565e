"""The network that corrects the Gaussian model's roots, given each tooth's fit and its neighbours'.

All tooth types share its weights, so the many lower teeth in the training data also inform the upper ones.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from orthoteeth.anatomy.numbering import PERMANENT, get_jaw, get_side, get_tooth_position
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.network import build_mlp
from orthoteeth.networks.tensors import to_tensor

POINT_FEATURE_COUNT, TOOTH_FEATURE_COUNT = 22, 58
# Columns of the point features. See `correction.compute_features`.
VECTORS, NORMAL, DEPTH, DEVIATION = slice(0, 15), slice(12, 15), 18, 19


def _build_relations() -> Array:
    """Return (5, 32, 32) weights in the order of `PERMANENT`: mesial, distal, contralateral, nearby and all teeth."""
    jaws = np.array([get_jaw(fdi) for fdi in PERMANENT])
    sides = np.array([get_side(fdi) for fdi in PERMANENT])
    positions = np.array([get_tooth_position(fdi) for fdi in PERMANENT])
    along = sides * (positions - 0.5)
    distal_steps, steps = (along - along[:, None]) * sides[:, None], np.abs(positions - positions[:, None])
    in_jaw = np.array([distal_steps == -1, distal_steps == 1, along == -along[:, None], np.exp(-steps / 2)])
    return np.concatenate([in_jaw * (jaws == jaws[:, None]), np.ones((1, 32, 32))])


RELATIONS = _build_relations()


class RootPredictor(nn.Module):
    """A point network on each tooth's control vertices, with message passing between a patient's teeth."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.relations = to_tensor(RELATIONS)
        self.tooth_encoder = build_mlp(TOOTH_FEATURE_COUNT, width, 2 * width)
        self.point_input = nn.Linear(POINT_FEATURE_COUNT, width)
        self.point_encoder = build_mlp(width, width, width)
        self.pooling = nn.Linear(3 * width + TOOTH_FEATURE_COUNT, width)
        self.mixers = nn.ModuleList(build_mlp((1 + len(self.relations)) * width, width, width) for _ in range(2))
        self.conditioner = nn.Linear(width, 2 * width + 9)
        self.point_decoder = build_mlp(width, width, 9)
        self.dropout = nn.Dropout(0.25)
        with torch.no_grad():  # training starts from the uncorrected fit
            for parameter in (*self.conditioner.parameters(), *self.point_decoder[-1].parameters()):
                parameter.mul_(0.1)

    def forward(self, points: Tensor, teeth: Tensor, indices: Tensor, patients: Tensor) -> tuple[Tensor, Tensor]:
        """Predict each control vertex's displacement, and the scale of the error that remains.

        Args:
            points: (teeth, vertices, POINT_FEATURE_COUNT).
            teeth: (teeth, TOOTH_FEATURE_COUNT).
            indices: (teeth,) into `PERMANENT`.
            patients: (teeth,) labels; only teeth with equal labels exchange messages.

        Returns:
            (teeth, vertices, 3) displacements in mm in the shape model's frame, and (teeth, vertices) logarithms of the
            mean absolute error along the normal.
        """
        gain, bias = self.tooth_encoder(teeth)[:, None].chunk(2, -1)
        hidden = self.point_encoder(silu(self.point_input(points) * (1 + gain) + bias))
        depth = points[..., DEPTH, None]
        regions = torch.cat([(1 - depth) ** 2, 2 * depth * (1 - depth), depth**2], -1)
        pooled = (regions / regions.sum(1, keepdim=True)).transpose(1, 2) @ hidden
        state = self.pooling(torch.cat([pooled.flatten(1), teeth], -1))
        relations = self.relations.to(indices.device)[:, indices][:, :, indices] * (patients == patients[:, None])
        relations = relations / relations.sum(-1, keepdim=True).clamp(min=1)
        for mixer in self.mixers:
            state = state + mixer(self.dropout(torch.cat([state, *(relations @ state)], -1)))
        gain, bias, bend = self.conditioner(self.dropout(state))[:, None].split([self.width, self.width, 9], -1)
        output = self.point_decoder(silu(hidden * (1 + gain) + bias)).float()
        # The displacement is a free vector, a weighted sum of the input vectors, and a cubic bend of the whole root.
        weighted = (output[..., 3:8, None] * points[..., VECTORS].unflatten(-1, (5, 3))).sum(-2)
        bent = torch.cat([depth, depth**2, depth**3], -1) @ bend.reshape(-1, 3, 3)
        return 0.3 * (output[..., :3] * depth + weighted + bent), output[..., 8] + points[..., DEVIATION].log() - 1
