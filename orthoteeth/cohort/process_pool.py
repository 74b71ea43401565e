"""Runs tasks in local processes or on a Dask cluster. A worker that dies loses only its own task."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from multiprocessing import get_context, parent_process
from threading import Thread

from pebble import ProcessExpired, ProcessPool

from orthoteeth import PROCESS_ENVIRONMENT
from orthoteeth.errors import InputError
from orthoteeth.threads import get_cpu_count

type Tasks[Result] = Sequence[Callable[[], Result]]
type Results[Result] = Iterator[tuple[int, Result | None]]

_DEFAULT_MAX_WORKERS = 4  # Each needs 1 to 2 GB.
_POLL_SECONDS = 0.5
_CONNECT_TIMEOUT_SECONDS = 10


def run_in_processes[Result](tasks: Tasks[Result], workers: int | None, poll: Callable[[], None]) -> Results[Result]:
    """Yield each task's index and result as it completes. The result is None if its worker died twice.

    Args:
        tasks: Picklable functions.
        workers: The number of processes; by default one for each core, and at most four.
        poll: Called twice a second. It may raise to stop all workers.
    """
    workers = min(workers or min(get_cpu_count(), _DEFAULT_MAX_WORKERS), len(tasks))
    pool = ProcessPool(workers, 0, _initialise_worker, [max(1, get_cpu_count() // workers)], get_context("spawn"))
    try:
        yield from _iter_results(tasks, pool.schedule, ProcessExpired, poll)
    finally:
        pool.stop()
        pool.join()


def run_on_cluster[Result](tasks: Tasks[Result], address: str, poll: Callable[[], None]) -> Results[Result]:
    """Do as `run_in_processes`, on the Dask cluster whose scheduler is at `address`."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError('A scheduler needs Dask. Install it with: pip install "dask[distributed]"') from error
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Check the address that it printed.") from error
    try:
        with client:
            yield from _iter_results(tasks, client.get_executor(pure=False).submit, KilledWorker, poll)
    except (CancelledError, OSError, ImportError) as error:
        raise InputError(
            f"The cluster at {address} failed ({error!r}). Check that it runs and that its workers have "
            "this release of OrthoTeeth. The same command then resumes the batch."
        ) from error


def _iter_results[Result](
    tasks: Tasks[Result], submit: Callable[..., Future], crash_type: type[Exception], poll: Callable[[], None]
) -> Results[Result]:
    """Run all tasks, and then each task whose worker died once more, alone: another may have used up the memory."""
    rounds = [list(range(len(tasks)))]
    for indices in rounds:
        futures = {submit(tasks[index]): index for index in indices}
        while futures:
            poll()
            for future in wait(futures, _POLL_SECONDS, FIRST_COMPLETED).done:
                index, has_crashed = futures.pop(future), isinstance(future.exception(), crash_type)
                if has_crashed and indices is rounds[0]:
                    rounds.append([index])
                else:
                    yield index, None if has_crashed else future.result()


def _initialise_worker(thread_count: int) -> None:
    os.environ.update({**PROCESS_ENVIRONMENT, "OMP_NUM_THREADS": str(thread_count), **os.environ})
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)
