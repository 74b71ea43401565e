"""Runs one job at a time for both modules, and keeps the scene clean when it ends early.

A job is a generator of steps. It yields a call for the worker and receives the response, or yields None, which lets
Slicer redraw while a large result enters the scene.
"""

import atexit
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, Concatenate

import slicer

from orthoteeth.errors import Cancelled, InputError
from orthoteeth.scene import packages
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.worker import TaskCall, Worker, WorkerError, WorkerRequest
from orthoteeth.workflows.runtime import Runtime

type Steps[Response] = Generator[TaskCall | None, Any, Response]

_TIME_SLICE_S = 0.2  # of Slicer's main thread, after which a job pauses at its next step
_COMMIT_TIMEOUT_S = 10  # for a task at 100%, which may be moving exported files into their directory

_worker: Worker | None = None
_running_job: "SceneJob | None" = None


def run_in_worker[**Arguments, Response](
    task: Callable[Concatenate[Runtime, Arguments], Response],
    runtime: Runtime,
    *arguments: Arguments.args,
    **_keywords: Arguments.kwargs,
) -> Steps[Response]:
    """Call `task` in the worker process, with positional arguments only."""
    return (yield TaskCall(task, runtime, arguments))


class SceneJob:
    """A running job. A panel calls `poll` from a timer; a script calls `wait`.

    Args:
        steps: The job's generator.
        required_nodes: The job fails if one of these is deleted.
        is_preemptible: Whether the job runs in the background, and ends when another job starts.
    """

    def __init__(self, steps: Steps[Any], required_nodes: Sequence[Node] = (), *, is_preemptible: bool = False) -> None:
        global _running_job
        if _running_job and not _running_job.is_preemptible:
            raise InputError("Another OrthoTeeth job is still running. Wait for it, or cancel it.")
        if _running_job:
            _running_job._finish_job(Cancelled())
        self.is_preemptible: bool = is_preemptible
        self.done = False
        self.request: WorkerRequest | None = None
        self.result: Any = None
        self.error: Exception | None = None
        self._steps = steps
        self._required_nodes = tuple(required_nodes)
        self._installed_modules: set[str] = set()
        self._is_polling = False
        self._observer = slicer.mrmlScene.AddObserver(
            slicer.vtkMRMLScene.StartCloseEvent, lambda *_: self._abort_job(Cancelled())
        )
        _running_job = self
        if self.poll() and self.error:
            raise self.error

    def poll(self) -> bool:
        """Return whether the job has ended, with either `result` or `error`. Never waits for the worker."""
        if self.done or self._is_polling:  # Installing a package lets the event loop run.
            return self.done
        self._is_polling = True
        try:
            self._run_time_slice()
        except StopIteration as finished:
            self.result = finished.value
            self._finish_job(None)
        except Exception as error:
            self._finish_job(error)
        finally:
            self._is_polling = False
        return self.done

    def wait(self) -> Any:
        """Block until the job ends, and return its result or raise its error."""
        while not self.poll():
            time.sleep(0.01 if self.request else 0)
        if self.error:
            raise self.error
        return self.result

    def cancel(self) -> None:
        """Stop the job. A result that has begun to replace the previous one is completed first."""
        if self.request:
            self._abort_job(Cancelled())

    def _run_time_slice(self) -> None:
        deadline = time.monotonic() + _TIME_SLICE_S
        call = self._deliver_response(self.request) if self.request else next(self._steps)
        while not (call or self.request or self.done) and time.monotonic() < deadline:
            call = next(self._steps)
        if call and not self.done:
            self.request = WorkerRequest(get_worker(), call)

    def _deliver_response(self, request: WorkerRequest) -> TaskCall | None:
        """Pass the worker's response or refusal to the steps, if there is one, and return their next call."""
        for node in self._required_nodes:
            if not slicer.mrmlScene.IsNodePresent(node):
                text = f"{node.GetName()} was deleted during the run. Choose the input and run again."
                self._abort_job(InputError(text))
                return None
        try:
            if not request.poll_events():
                return None
            response = request.load_response()
        except InputError as error:
            self._close_request()
            return self._steps.throw(error)
        except WorkerError as error:
            if not error.missing_module or error.missing_module in self._installed_modules:
                raise
            self._installed_modules.add(error.missing_module)
            self._close_request()
            stop_worker()
            packages.install_package(error.missing_module)
            return request.call
        self._close_request()
        return self._steps.send(response)

    def _close_request(self) -> None:
        if self.request:
            self.request.close()
        self.request = None

    def _abort_job(self, error: Exception) -> None:
        if self.request and not self.is_preemptible:
            deadline = time.monotonic() + _COMMIT_TIMEOUT_S
            while self.request.withdraw() and self.request.fraction == 1 and time.monotonic() < deadline:
                time.sleep(0.01)
            stop_worker()
        self._finish_job(error)

    def _finish_job(self, error: Exception | None) -> None:
        global _running_job
        if not self.done:
            self.done = True
            self.error = error
            _running_job = None
            slicer.mrmlScene.RemoveObserver(self._observer)
            self._close_request()
            self._steps.close()


def get_running_job() -> SceneJob | None:
    return _running_job


def get_worker() -> Worker:
    """Return the running worker, or start one."""
    global _worker
    if not (_worker and _worker.is_alive):
        stop_worker()
        _worker = Worker()
    return _worker


@atexit.register
def stop_worker() -> None:
    global _worker
    if _worker:
        _worker.stop()
    _worker = None
