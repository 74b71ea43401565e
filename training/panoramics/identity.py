"""Measures how many swapped panoramics the identity check refuses, and how many true pairs.

No public patient has both a scan and a panoramic. True pairs are therefore simulated from CBCT teeth, also with noise
that makes the outlines vary as much as real ones. Swaps are both simulated and real.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from itertools import product

import numpy as np

from orthoteeth.anatomy.crown_model import load_crown_model
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import PERMANENT, get_tooth_position, get_tooth_type
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting import identity
from orthoteeth.inpainting.crown_set import CrownSet
from orthoteeth.io.reading import read_dentition
from orthoteeth.networks.tensors import choose_device
from orthoteeth.networks.weights import choose_weights
from orthoteeth.progress import SILENT
from orthoteeth.segmentation.panoramics.pipeline import build_result, load_network
from orthoteeth.segmentation.panoramics.search import search_image
from training.datasets import list_cases
from training.evaluation.simulation import cut_crowns, simulate_outlines
from training.evaluation.tooth_files import read_teeth
from training.panoramics.data import list_public_panoramics

_CALIBRATION_SCAN_COUNT = 44
_NOISE_SDS = np.array([0.068, 0.028, 0.064, 0.433])  # by which real outlines' features vary more than simulated ones


def measure_dentition(dentition: Dentition) -> Array:
    crown_set = CrownSet.from_dentition(dentition, load_crown_model())
    return identity.compute_crown_features(crown_set.crowns, crown_set.jaw_frames)


def simulate_pairs(held_out: bool, seed_count: int) -> list[tuple[str, Array, Array]]:
    """Return each patient's name with the features of simulated crowns and outlines, once for each seed."""
    pairs = []
    for seed, (index, directory) in product(range(seed_count), enumerate(list_cases("whole-teeth", held_out=held_out))):
        teeth = {fdi: mesh for fdi, mesh in read_teeth(directory).items() if get_tooth_position(fdi) < 8}
        rng = np.random.default_rng([seed, index])
        crown_features = measure_dentition(Dentition.of(cut_crowns(teeth, rng)))
        outlines = {int(shape["label"]): np.array(shape["points"]) for shape in simulate_outlines(teeth, rng)["shapes"]}
        pairs.append((directory.name, crown_features, identity.compute_outline_features(outlines)))
    return pairs


def classify_pair(crown_features: Array, outline_features: Array) -> str:
    ratio = identity.compute_log_ratios(*identity.compute_deviations(crown_features, outline_features)).sum()
    if ratio > identity.REFUSAL_THRESHOLD:
        return "refused for geometry"
    return "warned" if ratio > identity.WARNING_THRESHOLD else "accepted"


def print_outcomes(title: str, outcomes: Sequence[str]) -> None:
    rates = ", ".join(f"{name} {count / len(outcomes):.1%}" for name, count in sorted(Counter(outcomes).items()))
    print(f"{title} ({len(outcomes)}): {rates}", flush=True)


def evaluate_simulated_pairs(pairs: Sequence[tuple[str, Array, Array]]) -> None:
    print_outcomes("Simulated true pairs", [classify_pair(crowns, outlines) for _, crowns, outlines in pairs])
    rng = np.random.default_rng(0)
    noisy = [
        (crowns, outlines + _NOISE_SDS * rng.standard_t(5, outlines.shape)) for _, crowns, outlines in 50 * [*pairs]
    ]
    print_outcomes("The same with noise", [classify_pair(*pair) for pair in noisy])
    swaps = [classify_pair(first[1], second[2]) for first, second in product(pairs, pairs) if first[0] != second[0]]
    print_outcomes("Simulated swaps", swaps)


def evaluate_real_swaps() -> None:
    """Pair every held-out patient's scans with every held-out panoramic, outlined by the bundled network."""
    scans = []
    for patient in sorted({path.name[:3] for path in list_cases("scans", held_out=True)}):
        dentition = read_dentition(list_cases("scans", held_out=True, pattern=f"{patient}-*"), numbering="fdi")
        scans.append((set(dentition.teeth), measure_dentition(dentition)))
    network, outcomes = load_network(choose_weights("panoramics"), choose_device()), []
    for case in list_public_panoramics(held_out=True).values():
        image = case.read_annotated_image().image
        search = None
        for numbers, crown_features in scans:
            try:
                search = search or search_image(network, image, SILENT)
                result = build_result(search, image.shape[1], image.shape[0], numbers)
            except InputError:
                outcomes.append("refused for absent teeth")
                continue
            usable = {fdi: result.outlines[fdi] for fdi in result.outlines.keys() & numbers - {*result.quality_flags}}
            outcome = classify_pair(crown_features, identity.compute_outline_features(usable))
            is_reported = outcome == "accepted" and any(note.code == "scan_only_teeth" for note in result.notes)
            outcomes.append("warned" if is_reported else outcome)
    print_outcomes("Real swaps", outcomes)


def print_calibration() -> None:
    """Print the constants of the check and `_NOISE_SDS`, from training cases. The last four use the current medians."""
    types = np.array([get_tooth_type(fdi) for fdi in PERMANENT])

    def compute_medians(features: Sequence[Array]) -> Array:
        return np.transpose([np.nanmedian(np.array(features)[:, types == t], (0, 1)) for t in range(16) if t % 8 < 7])

    def compute_sds(deviations: Array) -> Array:
        return 1.48 * np.nanmedian(np.abs(deviations), (0, 1))

    _, crowns, outlines = zip(*simulate_pairs(False, 1), strict=True)
    paths = list_cases("scans")[:_CALIBRATION_SCAN_COUNT]
    scans = [measure_dentition(read_dentition([path], numbering="fdi")) for path in paths]
    cases = list(list_public_panoramics(held_out=False).values())[::2]
    drawn = [identity.compute_outline_features(case.read_annotated_image().outlines) for case in cases]
    x, y = np.swapaxes(list(map(identity.compute_deviations, crowns, outlines)), 0, 1)
    real = np.array([identity.compute_deviations(features, features)[1] for features in drawn])
    slopes = np.nansum(x * y, (0, 1)) / np.nansum(x * x, (0, 1))
    noise_sds = np.sqrt(np.maximum(compute_sds(real) ** 2 - compute_sds(y) ** 2, 0))
    constants = {
        "_CROWN_MEDIANS": compute_medians([*crowns, *scans]),
        "_OUTLINE_MEDIANS": (compute_medians(outlines) + compute_medians(drawn)) / 2,
        "_SLOPES": slopes,
        "_CROWN_SDS": compute_sds(x),
        "_RESIDUAL_SDS": np.hypot(compute_sds(y - slopes * x), noise_sds),
        "_NOISE_SDS": noise_sds,
    }
    for name, values in constants.items():
        print(name, "=", values.round(3).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calibrate", action="store_true", help="print the check's constants, from training cases")
    if parser.parse_args().calibrate:
        print_calibration()
    else:
        evaluate_simulated_pairs(simulate_pairs(True, 3))
        evaluate_real_swaps()


if __name__ == "__main__":
    main()
