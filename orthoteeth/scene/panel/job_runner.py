"""Starting and monitoring of jobs from a panel."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import qt

from orthoteeth.scene import jobs
from orthoteeth.scene.jobs import SceneJob
from orthoteeth.scene.panel import dialogs
from orthoteeth.scene.panel.controls import create_button, create_row, create_timer, set_widget_name

_POLL_MS = 30

type ErrorHandler = Callable[[Exception], None]


class JobRunner:
    """A progress bar with Cancel. It monitors the running job, whichever panel started it, even while hidden."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._job: SceneJob | None = None
        self._on_error: ErrorHandler | None = None
        self._bar = set_widget_name(qt.QProgressBar(), "progressBar")
        self._cancel = create_button("Cancel", "cancelButton", "Stop, and keep the last result.", self.cancel_job)
        self.layout = create_row(self._bar, self._cancel)
        self._bar.visible = self._cancel.visible = False
        self._timer = create_timer(_POLL_MS, self._poll_job, is_single_shot=False)

    @property
    def busy(self) -> bool:
        return bool((job := jobs.get_running_job()) and not job.is_preemptible)

    @property
    def idle(self) -> bool:
        return not self._job and not jobs.get_running_job()

    def run_action(self, action: Callable[[], Any], on_error: ErrorHandler | None = None) -> None:
        """Call `action`, and monitor the job if it returns one. Errors go to `on_error`, or else to a dialog."""
        on_error = on_error or partial(self._retry_after_remedy, action)
        try:
            if isinstance(job := action(), SceneJob):
                self._monitor_job(job, on_error)
        except Exception as error:
            on_error(error)
        self._on_change()

    def create_slot(self, action: Callable[..., Any]) -> Callable[..., None]:
        """Return a Qt slot that passes its arguments to `action` through `run_action`."""
        return lambda *arguments: self.run_action(partial(action, *arguments))

    def attach_running_job(self) -> None:
        """Monitor a job that another panel or a script started."""
        if (job := jobs.get_running_job()) and not self._job:
            self._monitor_job(job, None)

    def cancel_job(self) -> None:
        if self._job:
            self._job.cancel()
            self._poll_job()

    def _retry_after_remedy(self, action: Callable[[], Any], error: Exception) -> None:
        if dialogs.show_error(error):
            self.run_action(action)

    def _monitor_job(self, job: SceneJob, on_error: ErrorHandler | None) -> None:
        self._poll_job()  # Completes the job that this one preempted.
        self._job, self._on_error = job, on_error
        self._timer.start()
        self._show_progress()

    def _poll_job(self) -> None:
        job, on_error = self._job, self._on_error
        if job and job.poll() and job is self._job:
            self._job = None
            self._timer.stop()
            self._show_progress()
            self._on_change()
            if job.error and on_error:
                on_error(job.error)
            elif isinstance(job.result, Path) and on_error:
                dialogs.show_information(f"The files are in {job.result}. Open report.html there in a browser.")
        else:
            self._show_progress()

    def _show_progress(self) -> None:
        job = self._job
        self._bar.visible = self._cancel.visible = bool(job and not job.is_preemptible)
        if job:
            request = job.request
            self._cancel.enabled = bool(request)
            self._bar.format = request.message if request else "Adding it to the scene"
            if request:
                self._bar.value = round(100 * request.fraction)
