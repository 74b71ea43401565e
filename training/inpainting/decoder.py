"""Training of the auto-decoder with its latent codes, and then of the discriminator."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, l1_loss, pad

from orthoteeth.inpainting.latent_codes import CODE_PENALTY, UNGUIDED, CodeTargets, optimise_codes
from orthoteeth.inpainting.network import InpaintorConfig, ToothInpaintor
from training.loop import RunConfig, create_adamw, train_network

# The paper gives no width, so that is DeepSDF's. Its grid has 512 nodes across a bounding sphere of about 30 mm.
CONFIGS = {"bundled": InpaintorConfig(), "paper": InpaintorConfig(256, 512, 7, 7, 5, 5, 0.06)}

_BATCH_SIZE = 48  # teeth
_POINTS_3D, _POINTS_2D = 128, 24  # of each tooth in a batch
_TRUNCATION_MM = 1.5
_DISCRIMINATOR_TEETH = 2000

type Samples = Mapping[str, Tensor]  # see `samples.build_training_set`


class _RowAdam(torch.optim.SparseAdam):
    """Updates only the rows in the batch. The gradients arrive dense, so that processes can average them."""

    def step(self) -> None:  # type: ignore[override]
        for table in self.param_groups[0]["params"]:
            table.grad = table.grad.to_sparse(1)
        super().step()


def _compute_distance_loss(predicted: Tensor, expected: Tensor) -> Tensor:
    """Return the L1 loss between softly truncated distances."""
    scale = _TRUNCATION_MM
    return scale * l1_loss(torch.tanh(predicted.float() / scale), torch.tanh(expected / scale))


def _compute_losses(network: ToothInpaintor, data: Samples, teeth: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the 3D and the 2D loss at random points of the samples `teeth`."""

    def select_points(name: str, count: int) -> Tensor:
        return data[name][teeth[:, None], torch.randint(data[name].shape[1], (len(teeth), count), device=teeth.device)]

    rows_3d, rows_2d = select_points("distances_3d", _POINTS_3D), select_points("distances_2d", _POINTS_2D)
    classes = data["class"][teeth]
    distances_3d = network.predict_distances(codes, classes, rows_3d[..., :3])
    distances_2d = network.predict_outline_distances(codes, classes, rows_2d[..., :2], data["view"][teeth])
    return _compute_distance_loss(distances_3d, rows_3d[..., 3]), _compute_distance_loss(distances_2d, rows_2d[..., 2])


def train_decoder(network: ToothInpaintor, data: Samples, run: RunConfig, held_out: Samples | None = None) -> Tensor:
    """Train the decoder and the encoder. Return each sample's code: the encoder's output plus a learned residual."""
    count = len(data["class"])
    residuals = nn.Embedding.from_pretrained(torch.zeros(count, network.config.code, device=run.device), freeze=False)
    network.requires_grad_().discriminator.requires_grad_(False)
    parameters = [value for value in network.parameters() if value.requires_grad]
    matrices = [value for value in parameters if value.ndim == 2]
    # SOAP fits a small distance network in far fewer steps than Adam does, which matters on a CPU.
    optimisers = [
        SOAP(matrices, run.learning_rate, betas=(0.95, 0.98), weight_decay=0, precondition_frequency=25),
        torch.optim.Adam([value for value in parameters if value.ndim != 2], run.learning_rate, betas=(0.95, 0.99)),
        _RowAdam(residuals.parameters(), run.learning_rate),
    ]

    def compute_losses(*_: object) -> dict[str, Tensor]:
        teeth = torch.randint(count, (_BATCH_SIZE,), device=run.device)
        codes = network.encoder(data["descriptor"][teeth]) + residuals(teeth)
        loss_3d, loss_2d = _compute_losses(network, data, teeth, codes)
        return {"3D": loss_3d, "2D": loss_2d / 4, "codes": CODE_PENALTY * codes.square().sum(1).mean()}

    def validate_decoder(_: object) -> dict[str, float]:
        if not held_out:
            return {}
        teeth = torch.arange(len(held_out["class"]), device=run.device)
        loss_3d, loss_2d = _compute_losses(network, held_out, teeth, network.encoder(held_out["descriptor"]))
        return {"3D mm": float(loss_3d), "2D mm": float(loss_2d)}

    run = replace(run, fingerprint=f"{run.fingerprint} {count}", warmup_steps=100)
    modules = nn.ModuleList([network, residuals])
    train_network(modules, compute_losses, run, validate=validate_decoder, optimisers=optimisers, clip=None)
    return (network.encoder(data["descriptor"]) + residuals.weight).detach()


def train_discriminator(network: ToothInpaintor, data: Samples, whole_codes: Tensor, decoder_run: RunConfig) -> None:
    """Train the discriminator on the codes of whole teeth against codes fitted to their crowns alone."""
    network.requires_grad_(False)
    count, device = len(whole_codes), whole_codes.device
    indices = torch.linspace(0, count - 1, min(count, _DISCRIMINATOR_TEETH), device=device).long()
    crown_codes = []
    for teeth in indices.split(32):
        crowns = data["crown"][teeth]
        # Half start from zero and half from the whole tooth's code, like unguided and guided inference.
        start = whole_codes[teeth] * (torch.arange(len(teeth), device=device) % 2)[:, None]
        targets = CodeTargets(data["class"][teeth], pad(crowns, (0, 1), value=1 / crowns.shape[1]))
        crown_codes.append(optimise_codes(network, start, targets, adversarial=False, schedule=UNGUIDED))
    codes, classes = torch.cat([whole_codes[indices], *crown_codes]), data["class"][indices].repeat(2)
    rows = torch.arange(len(codes), device=device)
    labels, is_validation = (rows < len(indices)).float(), rows % len(indices) % 9 == 0

    def compute_losses(*_: object) -> dict[str, Tensor]:
        batch = torch.multinomial((~is_validation).float(), 128, replacement=True)
        logits = network.discriminate_codes(codes[batch] + 0.02 * torch.randn_like(codes[batch]), classes[batch])
        return {"discriminator": binary_cross_entropy_with_logits(logits, labels[batch])}

    def validate_discriminator(_: object) -> dict[str, float]:
        is_correct = (network.discriminate_codes(codes, classes) > 0) == labels
        return {"accuracy": float(is_correct[is_validation].float().mean())}

    # A longer decoder run changes the codes, so each length has its own checkpoint.
    directory = decoder_run.directory / f"discriminator-{decoder_run.steps}"
    run = replace(decoder_run, directory=directory, steps=min(1500, decoder_run.steps), log_interval=250)
    discriminator = network.discriminator.requires_grad_()
    optimisers = [create_adamw(discriminator.parameters(), 2e-3, 0.1)]
    train_network(discriminator, compute_losses, run, validate=validate_discriminator, optimisers=optimisers, clip=None)
    network.requires_grad_(False)
