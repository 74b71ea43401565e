"""Penetration, gaps and the bite of setups for real malocclusions: python -m training.arrangement.soundness"""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, pairwise
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.arrangement.impaction import find_impacted_teeth
from orthoteeth.arrangement.norms import load_norms
from orthoteeth.arrangement.pipeline import arrange
from orthoteeth.arrangement.plan import Plan
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.segmentation.intake import read_case
from training.arches import read_meshes
from training.datasets import list_cases
from training.evaluation.geometry import sample_surface
from training.evaluation.metrics import score_overlap

SCAN_COUNT = 20
_RAW_SCANS = ("aligner-week-00", "normal-cast")
_MEASURES = (
    *(f"{jaw}_{name}_mm" for jaw in ROWS for name in ("crowding", "little_index")),
    "overjet_mm",
    "overbite_mm",
    "midline_mm",
)


def iter_plans(teeth: Mapping[int, Mesh]) -> Iterator[tuple[str, Plan]]:
    yield "default", Plan()
    yield "locks", Plan(lock=frozenset({16, 26, 36, 46}) & set(teeth))
    yield "extractions", Plan(extract=frozenset(fdi for fdi in (14, 24, 34, 44) if {fdi, fdi + 1} <= set(teeth)))


def check_setup(meshes: Mapping[int, Mesh], plan: Plan) -> dict[str, Any]:
    """Arrange and measure one case. Gaps are between scanned surfaces, without missing and unerupted teeth."""
    result = arrange(Dentition.of(meshes), plan)
    setup = result.setups[0]
    teeth = {fdi: meshes[fdi].moved(matrix) for fdi, matrix in setup.transforms.items()}
    crowns = fit_crowns(Dentition.of(meshes))
    erupting = {fdi for fdi, crown in crowns.items() if not crown.erupted}
    erupting |= {
        fdi for jaw in ROWS if select_row(crowns, jaw) for fdi in find_impacted_teeth(crowns, jaw, load_norms())
    }
    gaps, sites = [], []
    for jaw, order in ROWS.items():
        for a, b in pairwise(select_row(teeth, jaw)):
            between = set(order[order.index(a) + 1 : order.index(b)])
            if between <= plan.extract and not erupting & {a, b}:
                gaps.append(_measure_gap(teeth[a], teeth[b]))
                sites += gaps[-1:] * bool(between)
    after = {record["measure"]: record["after"] for record in setup.tables["measurements"].records()}
    movements = np.array(setup.tables["movements"].rows, float)
    results = {
        "mean_translation": np.linalg.norm(movements[:, 1:4], axis=1).mean(),
        "mean_rotation": np.linalg.norm(movements[:, 4:], axis=1).mean(),
        "penetration": score_overlap(teeth)["penetration"],
        "median_gap": np.median(gaps),
        "widest_gap": max(gaps),
        "widest_site": max(sites, default=None),
        **{name: after[name] for name in _MEASURES},
    }
    if setup.occlusion:
        facing = {a: [b for b in teeth if (a < 30) != (b < 30) and b % 10 > 4] for a in teeth if a % 10 == 6}
        results["molar_to_jaw"] = max(
            min(_measure_gap(teeth[a], teeth[b]) for b in others) for a, others in facing.items()
        )
    return results | {"findings": setup.findings}


def _measure_gap(tooth: Mesh, other: Mesh) -> float:
    """Return the distance between two surfaces, up to 2.5 mm."""
    points, others = sample_surface(tooth, 6000)[0], sample_surface(other, 30_000)[0]
    return min(KDTree(others).query(points, distance_upper_bound=2.5)[0].min(), 2.5)


def _print_report(cases: Iterable[tuple[str, Mapping[int, Mesh]]], plan_count: int) -> None:
    samples: dict[tuple[str, str], list[float]] = {}
    for case, meshes in cases:
        for title, plan in islice(iter_plans(meshes), plan_count):
            results = check_setup(meshes, plan)
            texts = results.pop("findings")
            values = {name: round(float(value), 2) for name, value in results.items() if value is not None}
            print(case, title, values, *(f"\n    {text}" for text in texts), flush=True)
            for name, value in values.items():
                samples.setdefault((title, name), []).append(value)
    for (title, name), all_values in samples.items():
        minimum, median, maximum = np.quantile(all_values, [0, 0.5, 1])
        print(f"{title:12}{name:24}min {minimum:6.2f}  median {median:6.2f}  max {maximum:6.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--training", action="store_true", help="check training cases, for tuning")
    parser.add_argument("--scans", type=int, default=SCAN_COUNT)
    parser.add_argument("--default-only", action="store_true", help="skip the plans with locks and with extractions")
    args = parser.parse_args()
    plan_count = 1 if args.default_only else 3
    bites = list_cases("bites") + ([] if args.training else list_cases("bites", held_out=True))
    for paths in (bites, list_cases("scans", held_out=not args.training)[: args.scans]):
        _print_report(((path.stem, read_meshes(path)) for path in paths), plan_count)
    if not args.training:
        files = {name: list_cases("raw-scans", held_out=True, pattern=f"{name}-*") for name in _RAW_SCANS}
        _print_report(((name, read_case(paths).meshes) for name, paths in files.items()), plan_count)


if __name__ == "__main__":
    main()
