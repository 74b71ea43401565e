"""The training loop of every network: schedule, checkpoints, curves, mixed precision and several processes."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orthoteeth.errors import InputError
from orthoteeth.networks.weights import Weights
from training import distributed
from training.curves import MetricRow, plot_curves, write_curves

type LossFunction[Network] = Callable[[Network, np.random.Generator], Mapping[str, Tensor]]


@dataclass(frozen=True)
class RunConfig:
    """The settings of one run. `directory` receives checkpoint.pt, latest.npz, curves.csv and curves.png."""

    directory: Path
    steps: int
    learning_rate: float = 2e-3
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    fingerprint: str = ""  # of the data and the initial weights; a checkpoint with another is refused
    warmup_steps: int = 200
    log_interval: int = 50
    checkpoint_interval: int = 250  # also the validation interval

    def compute_rate_factor(self, step: int) -> float:
        """Return the fraction of the peak learning rate: a linear warm-up, then a linear decay to zero."""
        return min((step + 1) / max(1, min(self.warmup_steps, self.steps // 5)), 1 - step / self.steps)


def create_adamw(parameters: Iterable[Any], rate: float, weight_decay: float = 0.02) -> torch.optim.Optimizer:
    """Create AdamW for parameters, or for parameter groups with their own rates."""
    return torch.optim.AdamW(parameters, rate, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)


class _Objective[Network: nn.Module](nn.Module):
    """Makes a loss function a module's forward pass, which is all that DistributedDataParallel and autocast wrap."""

    def __init__(self, network: Network, losses: LossFunction[Network]) -> None:
        super().__init__()
        self.network = network
        self.losses = losses

    def forward(self, generator: np.random.Generator) -> dict[str, Tensor]:
        return dict(self.losses(self.network, generator))


def train_network[Network: nn.Module](
    network: Network,
    losses: LossFunction[Network],
    run: RunConfig,
    *,
    export: Callable[[Network], Weights] | None = None,
    validate: Callable[[Network], Mapping[str, float]] | None = None,
    optimisers: Sequence[torch.optim.Optimizer] = (),
    clip: float | None = 1.0,
) -> None:
    """Minimise the sum of `losses`. A run resumes from its checkpoint exactly as if it had not stopped.

    Args:
        network: Must be on `run.device`. It is left in evaluation mode.
        losses: Draws a batch with the generator that it is given, and returns named scalar terms.
        export: Makes the model that is saved as latest.npz at each checkpoint.
        validate: Returns named scores at each checkpoint.
        optimisers: AdamW by default. Each parameter group's initial rate is its peak rate.
        clip: The largest gradient norm, or None.

    Raises:
        InputError: If training diverges, or the checkpoint is from another run.
    """
    optimisers = optimisers or [create_adamw([p for p in network.parameters() if p.requires_grad], run.learning_rate)]
    peak_rates = [group["lr"] for optimiser in optimisers for group in optimiser.param_groups]
    accelerator = distributed.create_accelerator(run.device)
    # The optimisers are not prepared: Accelerate would update the loss scale after each, and so unscale twice.
    scaler = accelerator.scaler or torch.amp.GradScaler(enabled=False)
    stateful_objects = [network, scaler, *optimisers]
    first_step, rows = _load_checkpoint(run, stateful_objects)
    objective = accelerator.prepare_model(_Objective(network, losses), device_placement=False)
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    recent_terms: dict[str, list[Tensor]] = defaultdict(list)
    start_time = time.monotonic() - (rows[-1]["seconds"] if rows else 0)
    for step in distributed.track_progress(range(first_step, run.steps), "Training"):
        generator = np.random.default_rng([step, distributed.get_rank()])
        torch.manual_seed(int(generator.integers(2**31)))
        terms = objective.train()(generator)
        network.zero_grad()
        accelerator.backward(sum(terms.values()))
        rate_factor = run.compute_rate_factor(step)
        for group, peak_rate in zip(groups, peak_rates, strict=True):
            group["lr"] = peak_rate * rate_factor
        for optimiser in optimisers:
            scaler.unscale_(optimiser)
        if clip:
            nn.utils.clip_grad_norm_(network.parameters(), clip)
        for optimiser in optimisers:
            scaler.step(optimiser)
        scaler.update()
        for name, term in terms.items():
            recent_terms[name].append(term.detach().float())

        step_count = step + 1
        is_checkpoint = step_count % run.checkpoint_interval == 0 or step_count == run.steps
        if not is_checkpoint and step_count % run.log_interval:
            continue
        row = {name: float(torch.stack(values).nanmean()) for name, values in recent_terms.items()}
        recent_terms.clear()
        if not torch.stack([parameter.isfinite().all() for parameter in network.parameters()]).all():
            raise InputError(f"Training diverged before step {step_count}. Run it again with a lower --rate.")
        if not accelerator.is_main_process:
            continue
        if is_checkpoint and validate:
            with torch.no_grad():
                row |= {f"validation {name}": float(value) for name, value in validate(network.eval()).items()}
        summary = ", ".join(f"{name} {value:.4g}" for name, value in row.items())
        distributed.print_on_rank_zero(f"Step {step_count} of {run.steps}: {summary}")
        rows.append({"step": step_count, "seconds": round(time.monotonic() - start_time, 1), **row})
        write_curves(run.directory / "curves.csv", rows)
        if is_checkpoint:
            _save_checkpoint(run, step_count, rows, stateful_objects)
            if export:
                export(network.eval()).save(run.directory / "latest.npz")
    network.eval()
    if accelerator.is_main_process and rows:
        plot_curves(run.directory / "curves.png", rows)


def _load_checkpoint(run: RunConfig, objects: Sequence[Any]) -> tuple[int, list[MetricRow]]:
    """Restore `objects` from the checkpoint, if there is one. Return the next step and the metrics so far."""
    path = run.directory / "checkpoint.pt"
    if not path.exists():
        run.directory.mkdir(parents=True, exist_ok=True)
        return 0, []
    saved = torch.load(path, map_location=run.device, weights_only=True)
    remedy = "Delete its directory to start again, or choose another with --work."
    if saved["identity"] != run.fingerprint:
        raise InputError(f"{path} is from a run with other data or other initial weights. {remedy}")
    try:
        for target, state in zip(objects, saved["states"], strict=True):
            if state:  # The gradient scaler has none on a CPU.
                target.load_state_dict(state)
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{path} is from a run with another network. {remedy}") from error
    distributed.print_on_rank_zero(f"Resuming from step {saved['step']} of {path}.")
    return saved["step"], saved["rows"]


def _save_checkpoint(run: RunConfig, step: int, rows: list[MetricRow], objects: Sequence[Any]) -> None:
    states = [source.state_dict() for source in objects]
    saved = {"identity": run.fingerprint, "step": step, "rows": rows, "states": states}
    torch.save(saved, run.directory / "checkpoint.part")
    (run.directory / "checkpoint.part").replace(run.directory / "checkpoint.pt")
