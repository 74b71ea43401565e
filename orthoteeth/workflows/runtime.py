"""The models, device and progress reporter that a workflow runs with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from orthoteeth.options import Option
from orthoteeth.progress import SILENT, Progress

_DEVICE_LABELS = {"auto": "GPU if usable, otherwise CPU", "cpu": "CPU", "cuda": "GPU (CUDA)"}

ModelFiles = Annotated[
    Sequence[Path], Option("Models", "Your own model file, in place of the bundled one of its kind.", flag="--model")
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"], Option("Compute on", "Where the networks run.", choice_labels=_DEVICE_LABELS)
]


@dataclass(frozen=True)
class Runtime:
    models: ModelFiles = ()
    device: Device = "auto"
    progress: Progress = SILENT

    def create_subtask(self, start: float, end: float) -> "Runtime":
        """Return a runtime whose progress covers the fractions `start` to `end` of this one's."""
        return replace(self, progress=self.progress.select_range(start, end))

    @property
    def keywords(self) -> dict[str, Any]:
        """Keyword arguments for a function that runs a network."""
        return {"models": self.models, "device": self.device, "on_progress": self.progress}
