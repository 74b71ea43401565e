"""Scores the outlines and numbers on the held-out panoramics, or on a directory of your own labelme files."""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from orthoteeth.anatomy.numbering import get_tooth_position
from orthoteeth.errors import InputError
from orthoteeth.networks.tensors import choose_device
from orthoteeth.networks.weights import choose_weights
from orthoteeth.segmentation.panoramics.network import PROSTHESES
from orthoteeth.segmentation.panoramics.pipeline import load_network
from orthoteeth.segmentation.panoramics.preprocessing import normalize_intensity, resize_image
from orthoteeth.segmentation.result import SegmentedPanoramic
from training.distributed import track_progress
from training.panoramics.data import PUBLIC_DATASET, list_public_panoramics, list_user_panoramics
from training.panoramics.metrics import (
    OutlineScore,
    compute_coverage,
    predict_outlines,
    score_outlines,
    summarize_scores,
)
from training.panoramics.samples import AnnotatedImage, LabelledPolygon


def simulate_other_machine(source: AnnotatedImage, rng: np.random.Generator) -> AnnotatedImage:
    """Return a full-size copy with another field, aspect ratio and exposure, with grain and a black margin."""
    old_size = np.array(source.image.shape[::-1])
    corners = np.vstack([points for _, points in source.polygons])
    low = np.clip(corners.min(0), 0, old_size / 4) * rng.uniform(0, 0.7, 2)
    high = old_size - np.clip(old_size - corners.max(0), 0, old_size / 4) * rng.uniform(0, 0.7, 2)
    size, margin = rng.integers((2400, 1100), (3100, 1400)), rng.integers(0, 150, 2)
    image = resize_image(normalize_intensity(source.image), size, np.array([low, high])).clip(0, 1)
    grain = ndimage.uniform_filter(rng.standard_normal(image.shape, np.float32), 2) * 0.05
    image = np.pad(image ** float(np.exp(rng.uniform(-0.6, 0.9))) + grain, margin[::-1, None].repeat(2, 1))
    scale = size / (high - low)
    polygons = [LabelledPolygon(name, (points + 0.5 - low) * scale - 0.5 + margin) for name, points in source.polygons]
    return replace(source, image=image, polygons=polygons)


def count_events(result: SegmentedPanoramic, source: AnnotatedImage) -> Counter[str]:
    """Count flags, surplus outlines and prostheses. A prosthesis is found if one of its kind covers 30% of it."""
    counts: Counter[str] = Counter()
    counts["refused images"] = int(not result.outlines)
    counts["flagged teeth"] = len(result.quality_flags.keys() & source.outlines.keys())
    counts["outlines with a number that is not drawn"] = len(result.outlines.keys() - source.outlines.keys())
    implants = [points for label, points in result.prostheses if label == "implant"]
    counts["drawn teeth with an implant detected in them"] = sum(
        any(compute_coverage(implant, outline) > 0.5 for implant in implants) for outline in source.outlines.values()
    )
    for kind in PROSTHESES:
        drawn = [points for label, points in source.polygons if label == kind]
        detected = [points for label, points in result.prostheses if label == kind]
        counts[f"{kind}s drawn"] = len(drawn)
        counts[f"{kind}s found"] = sum(sum(compute_coverage(a, b) for b in detected) > 0.3 for a in drawn)
        counts[f"false {kind}s"] = sum(sum(compute_coverage(a, b) for b in drawn) < 0.1 for a in detected)
        counts[f"tooth outlines on {kind}s"] = sum(
            sum(compute_coverage(outline, points) for points in drawn) > (0.3 if kind == "implant" else 0.8)
            for outline in result.outlines.values()
        )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path, metavar="DATA", help="as for training")
    parser.add_argument("--dataset", default=PUBLIC_DATASET, help="the public data set, without DATA")
    parser.add_argument("--model", type=Path, action="append", default=[])
    parser.add_argument("--scanned", action="store_true", help="give the drawn teeth, less third molars, as a scan's")
    parser.add_argument("--other-machine", action="store_true", help="simulate another machine's full-size images")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    scores: list[OutlineScore] = []
    unflagged_scores: list[OutlineScore] = []
    counts: Counter[str] = Counter()
    try:
        network = load_network(choose_weights("panoramics", args.model), choose_device(args.device))
        cases = list_user_panoramics(args.data) if args.data else list_public_panoramics(args.dataset, held_out=True)
        for seed, case in enumerate(track_progress(cases.values(), "Outlining")):
            source = case.read_annotated_image()
            if args.other_machine:
                source = simulate_other_machine(source, np.random.default_rng(seed))
            scanned = [fdi for fdi in source.outlines if args.scanned and get_tooth_position(fdi) < 8]
            result = predict_outlines(network, source.image, scanned)
            teeth = score_outlines(result.outlines, source.outlines)
            scores += teeth.values()
            unflagged_scores += [teeth[fdi] for fdi in result.outlines.keys() - result.quality_flags if fdi in teeth]
            counts.update(count_events(result, source))
    except InputError as error:
        parser.exit(2, f"{error}\n")
    if not scores:
        parser.error("no labelme files were found")
    dice, height_ratios = np.transpose(scores)
    print(f"{len(cases)} images with {len(scores)} drawn teeth")
    for title, rows in (("All teeth", scores), ("Unflagged outlines", unflagged_scores)):
        if rows:
            print(f"{title}:", ", ".join(f"{name} {value:.4f}" for name, value in summarize_scores(rows).items()))
    bias, median_error = np.nanmean(height_ratios) - 1, np.nanmedian(np.abs(height_ratios - 1))
    print(
        f"Rightly numbered: Dice {dice[dice > 0].mean():.4f}, height bias {bias:+.1%}, median error {median_error:.1%}"
    )
    print(", ".join(f"{name} {count}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
