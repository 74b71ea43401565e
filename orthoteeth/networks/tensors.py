"""Conversion between arrays and tensors, network construction, and device selection."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
import torch

from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message
from orthoteeth.networks.weights import Weights

_Result = TypeVar("_Result")
_Network = TypeVar("_Network", bound=torch.nn.Module)


def run_on_device[Result](name: str, work: Callable[[torch.device], Result]) -> tuple[Result, tuple[Message, ...]]:
    """Call `work` with the device `name`, and again with the CPU if the GPU fails.

    Returns:
        The result of `work`, and a message if the CPU took over.
    """
    device = choose_device(name)
    if device.type == "cpu":
        is_gpu_unusable = name == "auto" and torch.cuda.is_available()
        return work(device), (Message("gpu_failed"),) if is_gpu_unusable else ()
    try:
        return work(device), ()
    except RuntimeError as error:  # All CUDA errors are of this type. Any other cause raises again on the CPU.
        message = Message("gpu_out_of_memory" if "out of memory" in str(error) else "gpu_failed")
    return work(torch.device("cpu")), (message,)


def choose_device(name: str = "auto") -> torch.device:
    """Return the device for `auto`, `cpu` or `cuda`. `auto` is CUDA if a test computation succeeds."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"Unknown device {name!r}. Choose auto, cpu or cuda.")
    if name != "cpu" and _is_cuda_usable():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("CUDA was asked for, but PyTorch finds no usable GPU. Choose the device auto or cpu.")
    return torch.device("cpu")


def _is_cuda_usable() -> bool:
    try:  # A build that lacks kernels for this GPU still reports it as available.
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda").add(1).item())
    except RuntimeError:
        return False


# Both conversions use DLPack, because torch 2.2 (the last for Intel macOS) has no other interface to NumPy 2.
def to_tensor(array: Array, device: torch.device | str = "cpu") -> torch.Tensor:
    """Copy `array` to `device`: integers as int64, and everything else as float32."""
    dtype = np.int64 if np.issubdtype(array.dtype, np.integer) else np.float32
    return torch.from_dlpack(np.array(array, dtype, order="C")).to(device)


def to_array(tensor: torch.Tensor) -> Array:
    """Copy `tensor` to a NumPy array."""
    return np.array(np.from_dlpack(tensor.detach().cpu().contiguous()))


def export_parameters(network: torch.nn.Module) -> dict[str, Array]:
    """Return the network's state in half precision, for a model file."""
    return {name: to_array(value.half()) for name, value in network.state_dict().items()}


def build_network[Network: torch.nn.Module](
    weights: Weights, build: Callable[..., Network], config: Callable[..., object]
) -> Network:
    """Return `build(config(**weights.config))` with the model's parameters, in evaluation mode."""
    try:
        network = build(config(**weights.config))
    except TypeError as error:
        raise InputError(
            f"The {weights.kind} model has sizes that this release does not know. Upgrade OrthoTeeth."
        ) from error
    load_parameters(network, weights.arrays)
    return network.eval()


def load_parameters(network: torch.nn.Module, arrays: Mapping[str, Array]) -> None:
    """Load `arrays` into `network`, or raise InputError if a name or shape does not match."""
    try:
        network.load_state_dict({name: to_tensor(arrays[name]) for name in network.state_dict()})
    except (KeyError, RuntimeError) as error:
        raise InputError("The model's weights do not match its configuration. Export it again.") from error
