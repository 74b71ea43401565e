"""Optimises the scan networks on labelled jaws. This module needs no VTK."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import fmean

import numpy as np

from orthoteeth.networks.tensors import export_parameters, load_parameters
from orthoteeth.networks.weights import Weights
from orthoteeth.segmentation.scans.network import ScanNetworkConfig, ScanNetworks
from training.loop import RunConfig, create_adamw, train_network
from training.scans.batches import SamplePool
from training.scans.losses import DeviceSample, compute_losses
from training.scans.muon import Muon
from training.scans.samples import ScanSample


def fit_networks(
    pool: SamplePool, validation_samples: Sequence[ScanSample], run: RunConfig, initial_weights: Weights | None
) -> Weights:
    """Train on the batches of `pool`, from `initial_weights` or from scratch, and return the model."""
    config = ScanNetworkConfig(**initial_weights.config) if initial_weights else ScanNetworkConfig()
    networks = ScanNetworks(config).to(run.device)
    if initial_weights:
        load_parameters(networks, initial_weights.arrays)
    samples = [DeviceSample.from_sample(sample, run.device) for sample in validation_samples]

    def validate_networks(networks: ScanNetworks) -> dict[str, float]:
        rng = np.random.default_rng(0)
        rows = [compute_losses(networks, [sample], rng) for sample in samples]
        return {name: fmean(row[name].item() for row in rows) for name in (rows[0] if rows else ())}

    def export_weights(networks: ScanNetworks) -> Weights:
        return Weights("scans", asdict(config), export_parameters(networks))

    matrices = [parameter for parameter in networks.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in networks.parameters() if parameter.ndim == 1]
    train_network(
        networks,
        pool.compute_losses,
        replace(run, checkpoint_interval=500),
        export=export_weights,
        validate=validate_networks,
        optimisers=(Muon(matrices, run.learning_rate), create_adamw(vectors, run.learning_rate / 4, 0)),
    )
    return export_weights(networks)
