"""A simulated CUDA device: it computes on the CPU, and enforces CUDA's rules on where tensors are."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

_CUDA = torch.device("cuda", 0)
_HOST_ONLY = ("numpy", "__array__", "__dlpack__")
_SCALAR_READS = ("item", "tolist", "__bool__", "__float__", "__int__", "__index__")
_ACCEPT_HOST_OPERANDS = ("__getitem__", "__setitem__", "copy_", "__set__", "_has_compatible_shallow_copy_type")


def _is_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class SimulatedGpu(TorchFunctionMode):
    """Tracks which storages are on the GPU, in the thread that enters it.

    Attributes:
        call_count: The number of operations on GPU tensors.
        read_count: The number of reads back to the host, each of which would synchronise a real GPU.
    """

    def __init__(self):
        super().__init__()
        self.call_count = self.read_count = 0
        self._storages = WeakIdKeyDictionary()

    def _is_on_gpu(self, tensor):
        return self._get_owner(tensor) in self._storages

    @staticmethod
    def _get_owner(tensor):
        try:
            return tensor.untyped_storage()
        except (NotImplementedError, RuntimeError):  # sparse and batched tensors have no storage
            return tensor

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name in ("_parse_to", "device"):
            return function(*args, **kwargs)
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        on_gpu = [self._is_on_gpu(tensor) for tensor in tensors]
        if function == torch.Tensor.device.__get__ and on_gpu[0]:
            return _CUDA
        is_result_on_gpu = any(on_gpu) or any(map(_is_cuda, leaves))
        if not is_result_on_gpu:
            return function(*args, **kwargs)

        is_transfer = name in ("to", "cpu")
        if name == "cpu" or (name == "to" and any(str(leaf) == "cpu" for leaf in leaves if not torch.is_tensor(leaf))):
            is_result_on_gpu = False
        elif name in _ACCEPT_HOST_OPERANDS[:2]:
            assert on_gpu[0], f"{name} indexes a CPU tensor with a GPU tensor"
        elif not is_transfer and name not in _ACCEPT_HOST_OPERANDS and any(on_gpu):
            assert name not in _HOST_ONLY, f"{name} needs a CPU tensor"
            is_mixed = any(tensor.ndim and not is_on_gpu for tensor, is_on_gpu in zip(tensors, on_gpu, strict=True))
            assert not is_mixed, f"{name} mixes CPU and GPU tensors"
        self.call_count += 1
        self.read_count += name in _SCALAR_READS or not is_result_on_gpu

        args, kwargs = tree_map(lambda leaf: "cpu" if _is_cuda(leaf) else leaf, (args, kwargs))
        result = function(*args, **kwargs)
        if is_transfer and on_gpu[0] != is_result_on_gpu:
            result = result.clone()
        for leaf in tree_leaves(result):
            if is_result_on_gpu and isinstance(leaf, torch.Tensor):
                self._storages[self._get_owner(leaf)] = True
        return result
