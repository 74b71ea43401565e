"""How far the default setup moves roots out of bone, on every patient with bone: python -m training.arrangement.bone"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from orthoteeth.errors import InputError
from orthoteeth.jobs.arrange import Arrange
from training.datasets import DATA_DIRECTORY


def measure_protrusion(path: Path) -> str:
    """Arrange the CBCT at `path` with its own roots and bone, and describe the root that moves furthest out of it."""
    with TemporaryDirectory() as directory:
        arrangement = Arrange(inputs=(path,), cbct=path).run(Path(directory, "setup"))
    table = arrangement.setups[0].tables["bone_check"]
    teeth, before, after = np.array([row[:3] for row in table.rows], float).T
    worst = (after - before).argmax()
    fixed = [fdi for note in arrangement.notes if note.code == "teeth_impacted" for fdi in note.teeth]
    return f"{len(teeth)} | {after[worst] - before[worst]:.2f} mm ({teeth[worst]:.0f}) | {', '.join(map(str, fixed))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", type=Path, help="CBCT label maps or directories; by default all public ones"
    )
    cases = parser.parse_args().cases or [
        *sorted({path.parent for path in (DATA_DIRECTORY / "whole-teeth").glob("*/bone-*.ply")}),
        DATA_DIRECTORY / "as-published" / "teeth-merged-by-jaw.nii.gz",
    ]
    print("| Patient | Roots | Furthest out of bone, beyond the input | Left unerupted |\n|---|---|---|---|")
    for path in cases:
        try:
            print(f"| {path.name} | {measure_protrusion(path)} |", flush=True)
        except InputError as error:
            print(f"| {path.name} | refused: {error} |", flush=True)


if __name__ == "__main__":
    main()
