"""The features that the benchmark times."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from training.benchmark import inputs


@dataclass(frozen=True)
class Feature:
    """`sizes` describe the usual input and the large one."""

    command: str
    files: tuple[Callable[[bool], Path], ...]
    sizes: tuple[str, str]

    def get_paths(self, large: bool) -> list[Path]:
        return [file(large) for file in self.files]


_CROWNS = ("28 crowns, 227,000 faces", "2.0 million faces")
FEATURES = {
    "scan": Feature("segment", (inputs.make_scan,), ("a scan, 256,000 faces", "1.9 million faces")),
    "panoramic": Feature("segment", (inputs.make_panoramic,), ("a panoramic, 4 million pixels", "40 million pixels")),
    "merged": Feature(
        "segment",
        (inputs.make_merged_labels,),
        ("merged labels, 0.5 mm, 43 million voxels", "0.15 mm, 236 million voxels"),
    ),
    "arrange": Feature("arrange", (inputs.make_crowns,), _CROWNS),
    "inpaint": Feature("inpaint", (inputs.make_crowns,), _CROWNS),
    "compare": Feature(
        "compare --register",
        (inputs.make_predicted_teeth, inputs.make_cbct),
        ("28 teeth and a label map, 0.3 mm, 29 million voxels", "0.15 mm, 236 million voxels"),
    ),
    "movement": Feature(
        "movement",
        (inputs.make_crowns, inputs.make_later_crowns),
        ("twice 28 crowns, 227,000 faces", "twice 2.0 million faces"),
    ),
    "batch": Feature("batch arrange", (inputs.make_cohort,), ("4 labelled scans", "40 labelled scans")),
}
