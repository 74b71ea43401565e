"""Score the segmentation of the held-out scans: python -m training.scans.evaluate"""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from orthoteeth.anatomy.dentition import QualityFlags
from orthoteeth.anatomy.numbering import ROWS
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, make_pose
from orthoteeth.io.reading import read_dentition
from orthoteeth.segmentation.result import SegmentedScan
from orthoteeth.segmentation.scans.network import get_slot_numbers
from orthoteeth.segmentation.scans.pipeline import segment_scan
from training.datasets import list_cases
from training.scans.augmentation import crop_arch, subdivide_faces
from training.scans.casts import add_base, embed_in_cast
from training.scans.dentition_augmentation import drift_into_gaps
from training.scans.jaws import build_labelled_scan, normalise_pose, read_labelled_scan
from training.scans.labelled_jaw import LabelledJaw

VARIANTS: dict[str, Callable[[LabelledJaw, Generator], LabelledJaw]] = {
    "scanned": lambda jaw, _: jaw,
    "based": add_base,
    "cast": embed_in_cast,
    "drifted": drift_into_gaps,
    "subdivided": lambda jaw, _: subdivide_faces(subdivide_faces(jaw)),
    "partial": crop_arch,
}
_MIN_IOU = 0.5


@dataclass(frozen=True)
class ScanScores:
    """The comparison of one segmented scan with its labels.

    Attributes:
        ious: By true FDI number. A tooth is correctly numbered at an IoU of 0.5, and scores 0 below that.
        false_teeth: Predicted teeth that lie mostly on the gum.
        misnumbered: Predicted teeth that lie mostly on a tooth with another number.
    """

    ious: dict[int, float]
    false_teeth: list[int]
    misnumbered: list[int]
    quality_flags: QualityFlags


def compute_tooth_ious(mesh: Mesh, predicted: Array, expected: Array) -> dict[int, float]:
    """Return each true tooth's IoU, by area, with the faces that were given its number."""
    ious = {}
    for fdi in np.unique(expected[expected > 0]).tolist():
        masks = np.array([predicted == fdi, expected == fdi])
        ious[fdi] = float(mesh.areas @ masks.all(0) / (mesh.areas @ masks.any(0)))
    return ious


def score_scan(jaw: LabelledJaw, rng: Generator, models: Sequence[Path] = ()) -> ScanScores:
    """Segment a scan in a random pose, without giving its jaw. A refused scan scores 0."""
    mesh = jaw.mesh.moved(make_pose(Rotation.random(random_state=rng).as_matrix(), rng.normal(0, 50, 3)))
    expected = np.r_[get_slot_numbers(jaw.jaw), 0][jaw.slots]
    try:
        scan = segment_scan(mesh, models=models)
    except InputError:
        scan = SegmentedScan(mesh, np.zeros_like(expected), jaw.jaw, {})
    ious = compute_tooth_ious(mesh, scan.labels, expected)
    matches = {fdi: np.bincount(expected, mesh.areas * (scan.labels == fdi)).argmax() for fdi in scan.teeth}
    return ScanScores(
        {fdi: iou if iou >= _MIN_IOU else 0 for fdi, iou in ious.items()},
        [fdi for fdi, match in matches.items() if match == 0],
        [fdi for fdi, match in matches.items() if match not in (0, fdi)],
        scan.quality_flags,
    )


def _print_scores(jaws: Mapping[str, LabelledJaw], variant: str, models: Sequence[Path]) -> None:
    rng, results = np.random.default_rng(0), []
    for name, jaw in jaws.items():
        scores = score_scan(VARIANTS[variant](jaw, rng), rng, models)
        results.append(scores)
        missed = [fdi for fdi, iou in scores.ious.items() if not iou]
        if missed or scores.false_teeth:
            print(f"  {name}: missed {missed}, false {scores.false_teeth}, misnumbered {scores.misnumbered},", end=" ")
            print(f"flagged {list(scores.quality_flags)}", flush=True)
    ious = np.array([iou for scores in results for iou in scores.ious.values()])
    flags = [flag for scores in results for flag in scores.quality_flags.values()]
    is_unflagged = [fdi not in scores.quality_flags for scores in results for fdi in scores.misnumbered]
    print(
        f"{variant}: {len(ious)} teeth, IoU {ious.mean():.3f}, {np.mean(ious > 0):.1%} correctly numbered, "
        f"{len(is_unflagged)} misnumbered ({sum(is_unflagged)} unflagged), "
        f"{sum(len(scores.false_teeth) for scores in results)} false, "
        f"{len(flags)} flagged ({sum(flag.misfit for flag in flags)} unconfirmed)",
        flush=True,
    )


def main() -> None:
    """Print the scores of each variant."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, nargs="*", help="labelled scans (default: the held-out public ones)")
    parser.add_argument("--forms", nargs="+", choices=VARIANTS, default=VARIANTS, help="the variants to score")
    parser.add_argument("--model", type=Path, action="append", default=[])
    args = parser.parse_args()
    paths = args.scans or list_cases("scans", held_out=True)
    jaws = {path.stem: normalise_pose(*read_labelled_scan(path)) for path in paths}
    for variant in args.forms:
        _print_scores(jaws, variant, args.model)
    if not args.scans:
        print("Another scanner's crowns in a synthetic gum:")
        bites = {path.name: read_dentition([path]) for path in list_cases("bites", held_out=True)}
        scans = {f"{name} {jaw}": build_labelled_scan(bite, jaw) for name, bite in bites.items() for jaw in ROWS}
        _print_scores({name: normalise_pose(*scan) for name, scan in scans.items()}, "scanned", args.model)


if __name__ == "__main__":
    main()
