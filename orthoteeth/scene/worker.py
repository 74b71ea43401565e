"""The child process that computes, so that Slicer stays responsive. Python threads would starve under PythonQt.

Each request is a private directory whose path arrives on standard input. The worker appends events to a file there and
stores its response beside it. It stays alive between requests, which saves importing PyTorch, and sending
and fitting the same meshes again.
"""

import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orthoteeth
from orthoteeth.errors import InputError
from orthoteeth.scene import archive
from orthoteeth.scene.digests import compute_digest
from orthoteeth.scene.mesh_cache import MeshCache
from orthoteeth.workflows.runtime import Runtime

_REQUEST, _EVENTS, _RESPONSE = "request", "events", "response"
_SIGKILL = 9  # Windows has no signal.SIGKILL; os.kill calls TerminateProcess there.
_EXIT_TIMEOUT_S = 2


class WorkerError(RuntimeError):
    """A failure of the worker that the input did not cause.

    Attributes:
        details: The traceback, or the end of the worker's log.
        missing_module: The top-level module that could not be found, if that was the cause.
    """

    def __init__(self, message: str, details: str, missing_module: str | None = None) -> None:
        super().__init__(message)
        self.details = details
        self.missing_module = missing_module


@dataclass(frozen=True)
class TaskCall:
    """A call of a function in `orthoteeth.scene.tasks`, whose first parameter is the runtime."""

    task: Callable[..., Any]
    runtime: Runtime
    arguments: Sequence[Any]


class Worker:
    """Slicer's handle on the child process.

    Attributes:
        process: The process that Slicer started. PythonSlicer is a launcher, which runs Python as its own child.
        python_pid: Process id of the Python interpreter, once it has reported it.
        cached_meshes: The digests of the meshes that the worker is known to hold.
    """

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by stop)
        self.python_pid: int | None = None
        self.cached_meshes: Collection[str] = ()
        self.process = subprocess.Popen(
            [shutil.which("PythonSlicer") or sys.executable, "-m", __name__],
            cwd=Path(orthoteeth.__file__).parents[1],
            env=orthoteeth.PROCESS_ENVIRONMENT | os.environ,
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            bufsize=0,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    def send_request(self, directory: Path) -> None:
        assert self.process.stdin
        self.cached_meshes = ()  # Any request may evict some, and only its response says which remain.
        with suppress(OSError):  # The next poll reports a worker that has just died.
            self.process.stdin.write(f"{json.dumps(str(directory))}\n".encode())

    def create_exit_error(self) -> WorkerError:
        """Describe an unexpected exit. Status 1 is an uncaught exception, such as a failed import at start-up."""
        self._log.seek(0)
        log = self._log.read()[-4000:].decode(errors="replace")
        status = self.process.returncode
        cause = "Memory may have run out. Close other programs and try again."
        if status == 1 and log.strip():
            cause = log.strip().splitlines()[-1]
        return WorkerError(f"The worker process stopped unexpectedly (exit status {status}). {cause}", log)

    def stop(self) -> None:
        """Kill the interpreter and its launcher. An interpreter that is still starting exits on its closed input."""
        assert self.process.stdin
        self.process.stdin.close()
        if self.python_pid and self.is_alive:  # The id cannot be reused while the launcher waits for it.
            with suppress(OSError, subprocess.TimeoutExpired):
                os.kill(self.python_pid, _SIGKILL)
                self.process.wait(_EXIT_TIMEOUT_S)
        self.process.kill()
        with suppress(subprocess.TimeoutExpired):  # A process in uninterruptible I/O exits when that returns.
            self.process.wait(_EXIT_TIMEOUT_S)
        self._log.close()


class WorkerRequest:
    """A pending call. Its directory, which holds patient data, exists until `close`.

    Attributes:
        fraction: The job's progress, from 0 to 1.
        message: Description of the current step.
    """

    def __init__(self, worker: Worker, call: TaskCall) -> None:
        self._worker = worker
        self.call = call
        self._temporary = tempfile.TemporaryDirectory(prefix="orthoteeth-", ignore_cleanup_errors=True)
        self.directory = Path(self._temporary.name)
        self.fraction = call.runtime.progress.start
        self.message = "Working"
        module = call.task.__module__.rpartition(".")[2]
        try:
            request = module, call.task.__name__, call.runtime, call.arguments
            archive.store_value(request, self.directory / _REQUEST, compute_digest, worker.cached_meshes)
            (self.directory / _EVENTS).touch()
        except BaseException:
            self.close()
            raise
        worker.send_request(self.directory)

    def poll_events(self) -> bool:
        """Update the progress and return whether the response is ready.

        Raises:
            InputError: If the task refused its input.
            WorkerError: If the task failed or the worker exited.
        """
        was_alive = self._worker.is_alive  # Read first, so that a final event is not missed.
        match self._read_last_event():
            case ["done", digests]:
                self._worker.cached_meshes = frozenset(digests)
                return True
            case ["refused", _]:
                message, remedies = self.load_response()
                raise InputError(message, *remedies)
            case ["failed", *arguments]:
                raise WorkerError(*arguments)
        if not was_alive:
            raise self._worker.create_exit_error()
        return False

    def load_response(self) -> Any:
        return archive.load_value(self.directory / _RESPONSE)

    def withdraw(self) -> bool:
        """Make the task stop at its next progress report. Return whether it is still running."""
        shutil.rmtree(self.directory / _REQUEST, ignore_errors=True)
        return self._read_last_event()[0] in ("queued", "started", "progress")

    def close(self) -> None:
        self._temporary.cleanup()

    def _read_last_event(self) -> list[Any]:
        event: list[Any] = ["queued"]
        with suppress(FileNotFoundError):
            for line in (self.directory / _EVENTS).read_text(encoding="utf-8").split("\n")[:-1]:
                match event := json.loads(line):
                    case ["started", pid]:
                        self._worker.python_pid = pid
                    case ["progress", fraction, message]:
                        self.fraction, self.message = fraction, message
        return event


def _handle_request(directory: Path, meshes: MeshCache) -> None:
    def append_event(*event: Any) -> None:
        with suppress(OSError), (directory / _EVENTS).open("a", encoding="utf-8") as events:
            events.write(f"{json.dumps(event)}\n")

    def is_withdrawn() -> bool:
        return not (directory / _REQUEST).exists()

    def report_progress(fraction: float, message: str) -> None:
        append_event("progress", float(fraction), message)

    append_event("started", os.getpid())
    try:
        module, name, runtime, arguments = archive.load_value(directory / _REQUEST, meshes.intern_mesh)
        meshes.end_request()
        task = getattr(importlib.import_module(f"orthoteeth.scene.tasks.{module}"), name)
        progress = replace(runtime.progress, on_progress=report_progress, is_cancelled=is_withdrawn)
        try:
            response, outcome = task(replace(runtime, progress=progress), *arguments), "done"
        except InputError as error:
            response, outcome = (error.args[0], error.remedies), "refused"
        archive.store_value(response, directory / _RESPONSE)
        append_event(outcome, meshes.digests)
    except Exception as error:
        missing_module = error.name if isinstance(error, ModuleNotFoundError) and "." not in str(error.name) else None
        summary = f"The computation failed: {type(error).__name__}: {error}"
        append_event("failed", summary, traceback.format_exc(), missing_module)


def serve_requests() -> None:
    """Handle requests until Slicer closes the pipe, and remove directories that Slicer left behind."""
    directory, meshes = None, MeshCache()
    try:
        for line in sys.stdin:
            if directory:
                shutil.rmtree(directory, ignore_errors=True)
            directory = Path(json.loads(line))
            _handle_request(directory, meshes)
    finally:
        if directory:
            shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    serve_requests()
