"""TANet (Wei et al., ECCV 2020): PointNet encoders, gated graph propagation, a pose regressor and an assembler."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from orthoteeth.arrangement.encoding import DETAIL_SIZE, PLACEMENT_SIZE, EncodedBatch, build_adjacency
from orthoteeth.networks.tensors import to_tensor

_MAX_ROTATION, _MAX_TRANSLATION_MM = 1.0, 6.0  # in one pass
_POINT_SCALE_MM = 4.0


@dataclass(frozen=True)
class TANetConfig:
    """Layer sizes. `local`, `propagation` and `conditional` disable parts for the paper's ablations."""

    points: int = 24
    jaw_features: int = 48
    tooth_features: int = 96
    regressor_width: int = 160
    rounds: int = 3  # the paper's K
    steps: int = 2  # the paper's T
    condition: int = 32
    dropout: float = 0.0
    passes: int = 2  # each pass after the first takes the previous output as its input
    local: bool = True
    propagation: bool = True
    conditional: bool = True


SIZES = {
    "laptop": TANetConfig(passes=1),
    "paper": TANetConfig(
        points=400, jaw_features=1024, tooth_features=512, regressor_width=512, steps=3, dropout=0.3, passes=1
    ),
}


@dataclass(frozen=True)
class TANetInputs:
    """An `EncodedBatch` as tensors, with the adjacency matrix."""

    types: Tensor
    present: Tensor
    axes: Tensor
    points: Tensor
    placement: Tensor
    detail: Tensor
    neighbours: Tensor

    @classmethod
    def from_encoded(cls, encoded: EncodedBatch, device: torch.device | str = "cpu") -> "TANetInputs":
        return cls(*(to_tensor(array, device) for array in (*vars(encoded).values(), build_adjacency(encoded.present))))


def _build_mlp(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    hidden = [part for a, b in pairwise(widths[:-1]) for part in (nn.Linear(a, b), nn.ReLU(), nn.Dropout(dropout))]
    return nn.Sequential(*hidden, nn.Linear(widths[-2], widths[-1]))


class Standardiser(nn.Module):
    """Standardises features per tooth type, with statistics that are set once before training."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(16, width))
        self.register_buffer("spread", torch.ones(16, width))

    def forward(self, values: Tensor, inputs: TANetInputs) -> Tensor:
        return (values - self.mean[inputs.types]) / self.spread[inputs.types] * inputs.present[..., None]


class Propagation(nn.Module):
    """One round of the feature propagation module. Each jaw's 17th node is its super node."""

    def __init__(self, width: int, steps: int) -> None:
        super().__init__()
        self.steps = steps
        self.adjacent, self.symmetric, self.member, self.between_jaws = (
            nn.Linear(width, width, False) for _ in range(4)
        )
        self.update = nn.GRUCell(width, width)

    def forward(self, nodes: Tensor, inputs: TANetInputs) -> Tensor:
        present = inputs.present[..., None]
        for _ in range(self.steps):
            teeth, jaws = nodes[:, :, :16] * present, nodes[:, :, 16:]
            to_teeth = self.adjacent(inputs.neighbours @ teeth) + self.symmetric(teeth.flip(2)) + self.member(jaws)
            to_jaws = self.member(teeth.sum(2, keepdim=True) / present.sum(2, keepdim=True))
            to_jaws = to_jaws + self.between_jaws(jaws.flip(1)) * (nodes.shape[1] - 1)
            nodes = self.update(torch.cat([to_teeth, to_jaws], 2).flatten(0, 2), nodes.flatten(0, 2)).view_as(nodes)
        return nodes


class TANet(nn.Module):
    """All teeth share one encoder and one regressor, which a learned code for the tooth's type adapts."""

    def __init__(self, config: TANetConfig) -> None:
        super().__init__()
        self.config, width, hidden_width = config, config.tooth_features, config.regressor_width
        self.placement, self.detail = Standardiser(PLACEMENT_SIZE), Standardiser(DETAIL_SIZE)
        self.jaw_encoder = _build_mlp(6, config.jaw_features // 2, config.jaw_features)
        self.tooth_encoder = _build_mlp(3, width // 4, width // 2)
        self.from_points, self.from_detail = (
            nn.Linear(width // 2, width),
            _build_mlp(DETAIL_SIZE + PLACEMENT_SIZE + 16, width, width),
        )
        self.from_placement = nn.Linear(PLACEMENT_SIZE + 16, width)
        self.linear_detail = nn.Parameter(torch.randn(16, DETAIL_SIZE, width) / DETAIL_SIZE**0.5 / 4)
        self.rounds = nn.ModuleList(Propagation(width, config.steps) for _ in range(config.rounds * config.propagation))
        # The centres of the whole jaw, as each tooth sees them from its own side.
        self.centres = nn.Parameter(torch.zeros(2, 16 * 7, 8 * 16))
        self.condition = nn.Parameter(torch.zeros(16, config.condition, 8))
        self.regressor = _build_mlp(
            width + config.jaw_features + 16 + 8 + 16, hidden_width, hidden_width, 6, dropout=config.dropout
        )
        for parameter in self.regressor[-1].parameters():
            nn.init.zeros_(parameter)

    def compute_point_features(self, inputs: TANetInputs) -> tuple[Tensor, Tensor]:
        """Return the per-point features of the jaw-level and the tooth-level PointNet, before pooling."""
        points = inputs.points / _POINT_SCALE_MM
        index = torch.linspace(-1, 1, 16, device=points.device).abs()[:, None].expand(*points.shape[:3], 1)
        location = torch.cat([index, inputs.placement[..., 1:3] / _POINT_SCALE_MM], -1)[..., None, :].expand_as(points)
        jaw = self.jaw_encoder(torch.cat([points, location], -1)) - 1e3 * (1 - inputs.present[..., None, None])
        return jaw, self.tooth_encoder(points)

    def forward(self, inputs: TANetInputs, conditions: Tensor) -> Tensor:
        """Map `conditions` (draws, batch, length) to each tooth's rotation vector and translation in its slot."""
        one_hot = nn.functional.one_hot(inputs.types, 16).float()
        placement, detail = self.placement(inputs.placement, inputs), self.detail(inputs.detail, inputs)
        jaw_points, tooth_points = self.compute_point_features(inputs)
        jaw = jaw_points.flatten(2, 3).max(2, keepdim=True).values.expand(-1, -1, 16, -1)
        features = self.from_placement(torch.cat([placement, one_hot], -1)) / 2
        if self.config.local:
            features = (
                features
                + self.from_points(tooth_points.max(3).values) / 2
                + _multiply_by_type(detail, self.linear_detail, inputs)
            )
            features = features + self.from_detail(torch.cat([detail, placement, one_hot], -1))
        if self.config.propagation:
            nodes = nn.functional.pad(features, (0, 0, 0, 1))
            for propagation in self.rounds:
                nodes = nodes + propagation(nodes, inputs)
            features = nodes[:, :, :16]
        shared = torch.cat([features, jaw, self._encode_centres(placement, inputs), one_hot], -1)
        condition_features = torch.einsum("dbc,tco->dbto", conditions * self.config.conditional, self.condition)
        condition_features = torch.einsum("bjnt,dbto->dbjno", one_hot, condition_features)
        scale = shared.new_tensor([_MAX_ROTATION] * 3 + [_MAX_TRANSLATION_MM] * 3)
        return scale * torch.tanh(
            self.regressor(torch.cat([shared.expand(len(conditions), -1, -1, -1, -1), condition_features], -1)) / 4
        )

    def _encode_centres(self, placement: Tensor, inputs: TANetInputs) -> Tensor:
        sides = torch.stack([placement[..., :7], placement[..., :7].flip(2)], 2).flatten(3)
        upper, lower = (sides @ weights for weights in self.centres)
        encoded = torch.where(inputs.types[..., :1, None] < 8, upper, lower).unflatten(-1, (8, 16))
        return torch.cat([encoded[:, :, 0], encoded[:, :, 1].flip(2)], 2)


def _multiply_by_type(values: Tensor, weights: Tensor, inputs: TANetInputs) -> Tensor:
    """Multiply each tooth's `values` by the matrix of its type."""
    positions = inputs.types[0, 0] % 8
    upper, lower = (torch.einsum("bjni,nio->bjno", values, weights[positions + first]) for first in (0, 8))
    return torch.where(inputs.types[..., None] < 8, upper, lower)


def compute_rotations(vectors: Tensor) -> Tensor:
    """Convert rotation vectors to matrices by the exponential map."""
    eye = torch.eye(3, device=vectors.device)
    skew = torch.linalg.cross(eye.expand(*vectors.shape, 3), vectors[..., None, :].expand(*vectors.shape, 3))
    angle = (vectors.square().sum(-1) + 1e-12).sqrt()[..., None, None]
    return eye + torch.sinc(angle / torch.pi) * skew + torch.sinc(angle / (2 * torch.pi)).square() / 2 * skew @ skew


def assemble_points(inputs: TANetInputs, movements: Tensor, points: Tensor) -> Tensor:
    """Apply the regressor's `movements` to `points` in slot coordinates, and return patient coordinates."""
    moved = points @ compute_rotations(movements[..., :3]).mT + movements[..., None, 3:]
    return moved @ inputs.axes[..., :3, :3].mT + inputs.axes[..., None, :3, 3]
