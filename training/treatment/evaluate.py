"""Prints the figures of docs/printing.md: the gum and the printable models of real cases."""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from orthoteeth.arrangement.pipeline import arrange
from orthoteeth.arrangement.plan import Plan, StageLimits
from orthoteeth.errors import InputError
from orthoteeth.segmentation.intake import read_case
from orthoteeth.treatment.attachments import get_attachment_meshes, plan_attachments
from orthoteeth.treatment.model import build_treatment_model
from orthoteeth.treatment.printing import JawPrinter
from training.datasets import DATA_DIRECTORY, list_cases
from training.treatment import checks

_COLUMNS = (
    "Case",
    "Stages",
    "Models",
    "Faulty models",
    "Crown to model, median (mm)",
    "99% (mm)",
    "Flipped gum faces",
    "Detached crowns",
    "Gum line gap, 95% (mm)",
    "Largest gap (mm)",
    "Largest (MB)",
    "CPU time per model (s)",
)


def iter_cases() -> Iterator[tuple[str, Sequence[Path], Plan]]:
    plan = Plan(stages=StageLimits())
    yield "bite-7", [DATA_DIRECTORY / "bites" / "bite-7"], replace(plan, extract=frozenset({14, 24}))
    for name in ("aligner-week-00", "aligner-week-21", "normal-cast"):
        yield name, sorted((DATA_DIRECTORY / "raw-scans").glob(f"{name}-*")), plan
    for path in list_cases("scans", held_out=True)[:10]:
        yield path.stem, [path], plan


def evaluate_case(paths: Sequence[Path], plan: Plan, sample_count: int | None) -> list[str]:
    """Return the cells of _COLUMNS after the first, for `sample_count` evenly spaced stages or else for all.

    Distances are those of the worst model. Flipped faces are counted in all stages.
    """
    dentition = read_case(paths)
    setup = arrange(dentition, plan).setups[0]
    model = build_treatment_model(dentition, setup, dentition.gums)
    attachments = get_attachment_meshes(plan_attachments(dentition, setup.transforms))
    last = len(model.stages) - 1
    sampled = np.unique(np.linspace(0, last, sample_count or last + 1).round().astype(int)).tolist()
    faults, distances, flips, detached, gaps, sizes, seconds = [], [], [], [], [], [], []
    for jaw, gingiva in model.gingiva.items():
        printer = JawPrinter(model, jaw)
        crowns = {fdi: model.crowns[fdi] for fdi in gingiva.teeth}
        rims = checks.select_attached_rims(crowns, dentition.gums.get(jaw, gingiva.mesh))
        flips += [checks.count_flipped_faces(gingiva.mesh, gingiva.deform(stage)) for stage in model.stages]
        for stage in sampled:
            transforms, start = model.stages[stage], time.process_time()
            printed = printer.build_model(stage, f"{jaw}-{stage:02}".upper(), attachments if stage else {})
            seconds.append(time.process_time() - start)
            mesh = checks.round_like_stl(printed.mesh)
            poses = {fdi: printer.placement @ transforms[fdi] for fdi in crowns}
            scanned = {fdi: dentition.teeth[fdi].mesh.moved(pose) for fdi, pose in poses.items()}
            bonded = [attachments[fdi].moved(pose) for fdi, pose in poses.items() if fdi in attachments]
            faults.append(not checks.is_single_solid(mesh) or checks.count_self_intersections(mesh) > 0)
            distances.append(np.quantile(checks.measure_crown_distances(mesh, scanned, bonded), [0.5, 0.99]))
            moved = [crown.moved(transforms[fdi]) for fdi, crown in crowns.items()]
            detached.append(checks.count_detached_crowns(gingiva.deform(transforms), moved))
            gaps.append(np.quantile(checks.measure_gum_line_gaps(gingiva, rims, transforms), [0.95, 1]))
            sizes.append(50e-6 * len(mesh.faces))
    (median, tail), (gap, max_gap) = np.max(distances, axis=0), np.max(gaps, axis=0)
    cells = f"{last} {len(faults)} {sum(faults)} {median:.3f} {tail:.3f} {sum(flips)} {sum(detached)} {gap:.2f}"
    return f"{cells} {max_gap:.2f} {max(sizes):.1f} {np.mean(seconds):.2f}".split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="names of cases (default: all)")
    parser.add_argument("--samples", type=int, help="stages to print for each jaw (default: all)")
    arguments = parser.parse_args()
    print(f"| {' | '.join(_COLUMNS)} |\n|{'---|' * len(_COLUMNS)}")
    for name, paths, plan in iter_cases():
        if not arguments.only or name in arguments.only:
            try:
                cells = evaluate_case(paths, plan, arguments.samples)
            except InputError as error:
                cells = [f"refused: {error}"]
            print(f"| {' | '.join([name, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
