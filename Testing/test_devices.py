"""Device selection, and the fallback from a GPU that fails. The GPU is a mock."""

import pytest
import torch

from orthoteeth.errors import Cancelled, InputError
from orthoteeth.networks import tensors
from orthoteeth.networks.tensors import run_on_device


@pytest.fixture
def gpu(monkeypatch):
    """A GPU that passes the first check."""
    monkeypatch.setattr(tensors, "_is_cuda_usable", lambda: True)


def create_failing_work(error):
    def work(device):
        if device.type == "cuda":
            raise error
        return device.type

    return work


@pytest.mark.parametrize(("name", "expected"), [("auto", "cuda"), ("cuda", "cuda"), ("cpu", "cpu")])
def test_working_gpu_is_used_without_a_message(gpu, name, expected):
    assert run_on_device(name, lambda device: device.type) == (expected, ())


@pytest.mark.parametrize("name", ["auto", "cuda"])
@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"), "ran out of memory"),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), "failed"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"), "failed"),
    ],
)
def test_gpu_error_falls_back_to_cpu_with_a_message(gpu, name, error, cause):
    result, (note,) = run_on_device(name, create_failing_work(error))
    assert result == "cpu" and f"The GPU {cause}, so the CPU" in note


@pytest.mark.parametrize("error", [Cancelled(), InputError("Too few teeth.")])
def test_cancellation_and_input_errors_propagate(gpu, error):
    with pytest.raises(type(error)):
        run_on_device("auto", create_failing_work(error))


def test_error_that_recurs_on_the_cpu_propagates(gpu):
    with pytest.raises(RuntimeError, match="shapes"):
        run_on_device("auto", lambda device: torch.ones(2, 3) @ torch.ones(2, 3))


@pytest.mark.parametrize("present", [False, True])
def test_only_an_unusable_gpu_is_reported(monkeypatch, present):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: present)
    monkeypatch.setattr(tensors, "_is_cuda_usable", lambda: False)
    result, notes = run_on_device("auto", lambda device: device.type)
    assert (result, len(notes)) == ("cpu", present)
    assert run_on_device("cpu", lambda device: device.type) == ("cpu", ())
    with pytest.raises(InputError, match="no usable GPU"):
        run_on_device("cuda", lambda device: device.type)
