"""Score the splitting and numbering of merged labels, simulated from whole teeth in random poses."""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np

from orthoteeth.io.reading import read_parts
from orthoteeth.io.volumes import mesh_label_map
from orthoteeth.segmentation.merged.pipeline import split_teeth
from training.datasets import list_cases
from training.merged.simulation import MergedLabels

_SPACINGS_MM = ((0.25, 0.25, 0.25), (0.3, 0.3, 0.6), (0.5, 0.5, 0.5))
_CLOSING_RADII_MM = (0.6, 1.2)


def main() -> None:
    """Print a Markdown table with a row for each closing radius and voxel size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--training", action="store_true", help="score the training patients, not the held-out ones")
    args = parser.parse_args()
    patients = [
        {int(path.stem): read_parts([path])[0].mesh for path in sorted(directory.glob("[1-4][1-8].ply"))}
        for directory in list_cases("whole-teeth", held_out=not args.training)
    ]
    print("| Gaps filled up to | Voxels, mm | Teeth | Mean Dice | Minimum | Correctly numbered |\n|" + "---|" * 6)
    for seed, (radius, spacing) in enumerate(product(_CLOSING_RADII_MM, _SPACINGS_MM)):
        scores: list[float] = []
        for teeth in patients:
            case = MergedLabels.from_teeth(teeth, np.array(spacing), radius, seed)
            unnamed = [replace(part, value=None) for part in mesh_label_map(case.labels, case.ijk_to_lps, "label")]
            scores += case.compute_dice(split_teeth(unnamed).teeth).values()
        figures = f"{len(scores)} | {np.mean(scores):.3f} | {min(scores):.3f} | {np.mean(np.array(scores) > 0.5):.0%}"
        print(f"| {2 * radius} mm | {' x '.join(map(str, spacing))} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
