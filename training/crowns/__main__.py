"""Learn the crown model from the training scans: python -m training.crowns"""

import argparse
from pathlib import Path

from orthoteeth.anatomy.crown_model import export_crown_weights
from orthoteeth.networks.weights import BUNDLED_DIRECTORY
from training.arches import read_meshes
from training.crowns.landmarks import annotate_crown_type, estimate_long_axes
from training.crowns.learning import collect_examples, reestimate_model
from training.crowns.templates import add_smooth_modes, build_initial_model
from training.datasets import DATA_DIRECTORY, list_cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=BUNDLED_DIRECTORY / "crowns.npz")
    output = parser.parse_args().output
    arches = [read_meshes(path) for directory in ("scans", "bites") for path in list_cases(directory)]
    model = build_initial_model()
    for _ in range(3):
        examples = collect_examples(arches, model)
        learned = reestimate_model(model, examples)
        model = [add_smooth_modes(crown_type) for crown_type in learned]
        print("Crowns of each type:", *map(len, examples), flush=True)
    whole = [read_meshes(path) for path in (*list_cases("whole-teeth"), DATA_DIRECTORY / "ideal-dentition")]
    axes = estimate_long_axes(whole, learned)
    export_crown_weights([annotate_crown_type(learned[t], t % 8 + 1, axes[t], examples[t]) for t in range(16)]).save(
        output
    )


if __name__ == "__main__":
    main()
