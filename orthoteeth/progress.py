"""Progress reports and cancellation for long jobs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from orthoteeth.errors import Cancelled

type OnProgress = Callable[[float, str], None]
type IsCancelled = Callable[[], bool]


@dataclass(frozen=True)
class Progress:
    """A job's callbacks. A call reports a fraction of the range `start` to `end`, or raises Cancelled."""

    on_progress: OnProgress | None = None
    is_cancelled: IsCancelled | None = None
    start: float = 0.0
    end: float = 1.0

    def __call__(self, fraction: float, message: str) -> None:
        if self.is_cancelled and self.is_cancelled():
            raise Cancelled
        if self.on_progress:
            self.on_progress(self._scale_fraction(fraction), message)

    def select_range(self, start: float, end: float) -> "Progress":
        """Return the reporter for a step that spans the fractions `start` to `end` of this range."""
        return replace(self, start=self._scale_fraction(start), end=self._scale_fraction(end))

    def split_range(self, count: int) -> list["Progress"]:
        """Return the reporters for `count` equal, consecutive steps."""
        return [self.select_range(index / count, (index + 1) / count) for index in range(count)]

    def _scale_fraction(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)


SILENT = Progress()
