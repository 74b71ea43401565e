"""A thread pool for work that is independent for each tooth or file."""

import os
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor

from orthoteeth.progress import SILENT, Progress

_MAX_THREADS = 4  # more only contend for the global interpreter lock


def get_cpu_count() -> int:
    """Return the number of logical CPUs that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_thread_count() -> int:
    """Return the size of the thread pool. `OMP_NUM_THREADS` limits it, as in a cohort's worker processes."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(limit) if limit.isdecimal() else get_cpu_count(), _MAX_THREADS))


def map_in_threads[Key, Value](
    function: Callable[[Key], Value], keys: Collection[Key], progress: Progress = SILENT, description: str = ""
) -> dict[Key, Value]:
    """Return `function(key)` by key, in the order of `keys`, computed in a thread pool.

    `progress` is called in the calling thread after each result. The first exception in that order is raised. With
    one thread or one key, `function` runs in the calling thread.
    """
    results, thread_count = {}, min(get_thread_count(), len(keys))
    pool = ThreadPoolExecutor(max(thread_count, 1))
    try:
        for key, result in zip(keys, (pool.map if thread_count > 1 else map)(function, keys), strict=True):
            results[key] = result
            progress(len(results) / len(keys), description)
    finally:
        pool.shutdown(cancel_futures=True)
    return results
