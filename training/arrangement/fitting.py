"""TANet's training loop and ablations."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import Tensor

from orthoteeth.arrangement.encoding import encode_batch
from orthoteeth.arrangement.styles import STYLES
from orthoteeth.arrangement.tanet import TANet, TANetConfig, TANetInputs, assemble_points
from orthoteeth.networks.tensors import export_parameters, load_parameters, to_tensor
from orthoteeth.networks.weights import Weights
from training.arrangement import losses
from training.arrangement.batches import REAL_FRACTION, TrainingBatch, sample_batch
from training.arrangement.targets import ArrangementExample
from training.loop import RunConfig, train_network

_JAWS_PER_BATCH = 16
_BOTH_JAWS_FRACTION = 0.6  # the share of batches with both
_SPATIAL_WEIGHT = 0.25


@dataclass(frozen=True)
class Ablation:
    """The enabled parts of the network and of the loss."""

    local: bool = True
    propagation: bool = True
    conditional: bool = True
    chamfer: bool = False
    spatial: bool = False


FULL = "NetCom+Lcom"
ABLATIONS = {
    "NetBL+Lrecon": Ablation(local=False, propagation=False, conditional=False),
    "NetGL+Lchamfer": Ablation(propagation=False, conditional=False, chamfer=True),
    "NetGL+Lrecon": Ablation(propagation=False, conditional=False),
    "NetGL+FPM+Lrecon": Ablation(conditional=False),
    "NetGL+FPM+Lrecon+CW": Ablation(),
    FULL: Ablation(spatial=True),
}


def fit_tanet(
    pool: Sequence[ArrangementExample],
    start: TANetConfig | Weights,
    run: RunConfig,
    ablation: Ablation = ABLATIONS[FULL],
    *,
    real_fraction: float = REAL_FRACTION,
    held_out: Sequence[ArrangementExample] = (),
) -> Weights:
    """Train TANet on `pool`, from a configuration or from trained weights."""
    pools = _group_by_jaw_count(pool)
    torch.manual_seed(0)
    if isinstance(start, Weights):
        network = TANet(replace(TANetConfig(**start.config), passes=1))  # training fits a single pass
        load_parameters(network, start.arrays)
    else:
        network = TANet(
            replace(start, local=ablation.local, propagation=ablation.propagation, conditional=ablation.conditional)
        )
        _fit_standardisers(
            network,
            [
                TANetInputs.from_encoded(encode_batch(sample_batch(examples, 600, np.random.default_rng(0)).start))
                for examples in pools
            ],
        )
    unseen = [sample_batch(examples, 64, np.random.default_rng(0), 1.0) for examples in _group_by_jaw_count(held_out)]

    def compute_losses(network: TANet, rng: np.random.Generator) -> dict[str, Tensor]:
        examples = pools[-1 if rng.random() < _BOTH_JAWS_FRACTION else 0]
        return {
            "loss": _compute_loss(
                network, sample_batch(examples, _JAWS_PER_BATCH // len(examples[0].jaws), rng, real_fraction), ablation
            )
        }

    def validate(network: TANet) -> dict[str, float]:
        return {"PA-ADD mm": float(np.mean([_compute_error(network, batch) for batch in unseen]))} if unseen else {}

    train_network(network.to(run.device), compute_losses, run, export=_export_weights, validate=validate)
    return _export_weights(network)


def _group_by_jaw_count(pool: Sequence[ArrangementExample]) -> list[list[ArrangementExample]]:
    return [examples for count in (1, 2) if (examples := [example for example in pool if len(example.jaws) == count])]


def _export_weights(network: TANet) -> Weights:
    return Weights("tanet", asdict(network.config), export_parameters(network))


def _fit_standardisers(network: TANet, batches: Sequence[TANetInputs]) -> None:
    for name in ("placement", "detail"):
        layer = getattr(network, name)
        for tooth_type in range(16):
            values = torch.cat([getattr(b, name)[(b.types == tooth_type) & (b.present > 0)] for b in batches])
            if len(values) > 1:
                layer.mean[tooth_type], layer.spread[tooth_type] = (
                    values.mean(0).half(),
                    values.std(0).clamp(min=0.1).half(),
                )


def _compute_loss(network: TANet, batch: TrainingBatch, ablation: Ablation) -> Tensor:
    device = network.condition.device
    inputs, shape = (
        TANetInputs.from_encoded(encode_batch(batch.start), device),
        (len(batch.target), network.config.condition),
    )
    conditions = (
        torch.randn(2, *shape, device=device) if ablation.conditional else torch.zeros(1, *shape, device=device)
    )
    movements = network(inputs, conditions).float()
    with torch.autocast(device.type, enabled=False):  # Half precision is too coarse for a jaw's coordinates.
        points = assemble_points(inputs, movements, inputs.points)
        styled = torch.einsum("dbs,bsjnpx->dbjnpx", conditions[..., : len(STYLES)], to_tensor(batch.styles, device))
        target = losses.align_target(to_tensor(batch.target, device) + styled, points, inputs)
        loss = (losses.compute_chamfer_loss if ablation.chamfer else losses.compute_reconstruction_loss)(
            points, target, inputs
        )
        if ablation.spatial:
            loss = loss + _SPATIAL_WEIGHT * losses.compute_spatial_relation_loss(points, target, inputs)
        return (losses.apply_conditional_weighting(loss, conditions) if ablation.conditional else loss).mean()


def _compute_error(network: TANet, batch: TrainingBatch) -> float:
    device = network.condition.device
    inputs = TANetInputs.from_encoded(encode_batch(batch.start), device)
    movements = network(inputs, torch.zeros(1, len(batch.target), network.config.condition, device=device))
    points = assemble_points(inputs, movements, inputs.points)
    distances = (points - losses.align_target(to_tensor(batch.target, device)[None], points, inputs)).norm(dim=-1)
    return float(distances[0][inputs.present > 0].mean())
