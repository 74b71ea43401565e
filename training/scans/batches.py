"""Training batches, drawn from a pool of recent augmented samples."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count

import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader

from orthoteeth.segmentation.scans.network import ScanNetworks
from training.scans.labelled_jaw import LabelledJaw
from training.scans.losses import DeviceSample, compute_losses
from training.scans.samples import AugmentedScans, ScanSample

_DRAWS_PER_SAMPLE = 6  # At least, because augmenting a jaw costs several times as much as training on it.
_MIN_POOL_SIZE = 50  # Below it, every step adds a sample.
_POOL_BATCH_COUNT = 100
_BATCH_NORM_STEPS = 500  # The statistics are then frozen: those of a small batch would hide which jaws it has.


class SamplePool:
    """Keeps recent samples on `device`. `worker_count` processes generate them, or this process if it is 0."""

    def __init__(self, jaws: Sequence[LabelledJaw], device: torch.device, batch_size: int, worker_count: int) -> None:
        self.dataset = AugmentedScans(jaws)
        self.device = device
        self.batch_size = batch_size
        self.worker_count = worker_count
        self.samples: deque[DeviceSample] = deque(maxlen=_POOL_BATCH_COUNT * batch_size)
        self._source: Iterator[ScanSample] | None = None

    def compute_losses(self, networks: ScanNetworks, rng: Generator) -> dict[str, Tensor]:
        """Draw a batch and return its loss terms."""
        for layer in networks.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.train(int(layer.get_buffer("num_batches_tracked")) < _BATCH_NORM_STEPS)
        new_count = int(len(self.samples) < _MIN_POOL_SIZE or rng.random() < self.batch_size / _DRAWS_PER_SAMPLE)
        if self._source is None:
            seeds = count(int(rng.integers(2**62)))
            loader = DataLoader(self.dataset, None, sampler=seeds, num_workers=self.worker_count)
            self._source, new_count = iter(loader), self.batch_size
        self.samples.extend(DeviceSample.from_sample(next(self._source), self.device) for _ in range(new_count))
        batch = [self.samples[index] for index in rng.integers(len(self.samples), size=self.batch_size)]
        with torch.autocast(self.device.type, enabled=False):  # Half precision is too coarse for the geometry.
            return compute_losses(networks, batch, rng)
