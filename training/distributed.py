"""Training in several processes under torchrun, through Accelerate. All of it also works in a single process."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs, PartialState
from accelerate.state import AcceleratorState
from accelerate.utils import check_cuda_p2p_ib_support
from tqdm import tqdm

from orthoteeth.networks.tensors import choose_device

_TIMEOUT = timedelta(days=2)  # the other processes wait while rank zero prepares the data, which can take hours


def create_accelerator(device: torch.device) -> Accelerator:
    """Create an Accelerator for the type of `device`, with mixed precision on CUDA."""
    is_cuda = device.type == "cuda"
    if is_cuda and not check_cuda_p2p_ib_support():  # Accelerate refuses several RTX 40 cards without these.
        os.environ.update(NCCL_P2P_DISABLE="1", NCCL_IB_DISABLE="1")
    backend = "nccl" if is_cuda and sys.platform != "win32" else "gloo"  # Windows has no NCCL.
    # Accelerate's state is global, and would otherwise keep the device of an earlier run in this process.
    AcceleratorState._reset_state(reset_partial_state=True)
    return Accelerator(
        cpu=not is_cuda,
        mixed_precision="fp16" if is_cuda else "no",
        kwargs_handlers=[
            InitProcessGroupKwargs(backend if "RANK" in os.environ else None, timeout=_TIMEOUT),
            DistributedDataParallelKwargs(find_unused_parameters=True),
        ],
    )


@contextmanager
def join_process_group(device_name: str) -> Iterator[torch.device]:
    """Join the other processes, if any, and yield this process's device."""
    device = create_accelerator(choose_device(device_name)).device
    try:
        yield torch.device("cpu") if device.type == "cpu" else device
    finally:
        PartialState().destroy_process_group()


def get_rank() -> int:
    return torch.distributed.get_rank() if torch.distributed.is_initialized() else 0


def print_on_rank_zero(message: str) -> None:
    """Print `message` once, above any progress bar."""
    if get_rank() == 0:
        tqdm.write(message)
        sys.stdout.flush()


def run_rank_zero_first() -> AbstractContextManager[None]:
    """Return a context that the other processes enter once rank zero has left it, as for filling a cache."""
    return PartialState().main_process_first()


def track_progress[Item](items: Iterable[Item], description: str) -> Iterable[Item]:
    """Iterate over `items` with a progress bar on rank zero, if standard error is a terminal."""
    return tqdm(items, description, leave=False, disable=True if get_rank() else None)
