"""Limits OpenBLAS to one thread during a call of the API.

On matrices as small as ours its threads spend their time synchronising, and compete with PyTorch's and our own.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from threading import Lock
from typing import Any

_lock = Lock()
_active_count = 0  # of the calls in progress, in all threads
_restore_stack = ExitStack()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit OpenBLAS until the last of any nested or concurrent uses ends. It can be used as a decorator."""
    global _active_count
    with _lock:
        # Slicer has no threadpoolctl. Its worker is started with the limit, in `PROCESS_ENVIRONMENT`.
        if not _active_count and find_spec("threadpoolctl"):
            _restore_stack.enter_context(_find_openblas().limit(limits=1))
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if not _active_count:
                _restore_stack.close()


@cache
def _find_openblas() -> Any:
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")  # NumPy and SciPy each load their own copy.
    return ThreadpoolController().select(internal_api="openblas")
