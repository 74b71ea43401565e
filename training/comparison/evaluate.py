"""Prints the accuracy figures of docs/comparison.md, on simulated second records of the held-out patients."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import permutations

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import ROWS, select_row
from orthoteeth.comparison.compare import compare
from orthoteeth.comparison.field_of_view import find_truncated_roots
from orthoteeth.comparison.jaw_fit import register_jaws
from orthoteeth.comparison.metrics import ToothPartition, compute_tooth_metrics
from orthoteeth.comparison.movement import movement
from orthoteeth.comparison.region import marked_patch
from orthoteeth.comparison.result import Movement, Region
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.polydata import to_mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose, to_rotation_vector, transform_points
from orthoteeth.inpainting.pipeline import inpaint
from orthoteeth.inpainting.result import WholeTooth
from orthoteeth.io.vtk_files import read_vtk_data
from training.comparison import simulation
from training.datasets import list_cases
from training.evaluation.geometry import measure_surface_distance
from training.evaluation.metrics import score_roots
from training.evaluation.simulation import cut_crowns
from training.evaluation.tooth_files import read_teeth

Teeth = Mapping[int, Mesh]
Measurements = Iterator[tuple[str, Sequence[float]]]  # what was measured, and its value in each trial

_NOISE_MM = 0.05  # along each axis, at every vertex
_POSES = 50
_REFERENCE_TEETH = (16, 17, 26, 27, 36, 37, 46, 47)


def evaluate_metric_agreement(rng: np.random.Generator) -> Measurements:
    """Score roots that were predicted from simulated crowns with both implementations of the metrics."""
    actual, expected = [], []
    for truth in _load_patients("whole-teeth"):
        crowns = _cut_crowns(truth, rng)
        roots = inpaint(Dentition.of(crowns)).teeth
        for record in compare(roots, Dentition.of(truth)).tables["metrics"].records():
            fdi = int(str(record["fdi"]))
            scores = score_roots({fdi: roots[fdi].mesh}, {fdi: truth[fdi]}, {fdi: crowns[fdi]})
            pair = roots[fdi].mesh, truth[fdi]  # the reference's samples can miss the tip of a root
            tips = max(measure_surface_distance(first.points, other).max() for first, other in (pair, pair[::-1]))
            actual.append([record[f"{name}_mm"] for name in ("asd", "root_asd", "hausdorff", "hausdorff")])
            expected.append([scores["asd"], scores["root_asd"], scores["hausdorff"], max(scores["hausdorff"], tips)])
    names = ("ASD", "Root ASD", "Hausdorff", "Hausdorff, vertices included,")
    for name, errors in zip(names, np.abs(np.array(actual, float) - expected).T, strict=True):
        yield f"{name} against the reference metrics, a tooth (mm)", errors


def evaluate_known_shapes(rng: np.random.Generator) -> Measurements:
    """Measure offset spheres and concentric spheres, whose metrics have closed forms."""
    errors = []
    for step in (0.1, 0.3, 1.0, 2.0):
        motion = simulation.sample_pose(rng)
        sphere = simulation.make_sphere(5.0)
        shifted = sphere.moved(make_pose(np.eye(3), [step, 0, 0])), (step / 2, step, 1 - 0.15 * step + step**3 / 2000)
        enlarged = simulation.make_sphere(5.0 + step), (step, step, 2 * 5**3 / (5**3 + (5 + step) ** 3))
        for other, expected in (shifted, enlarged):
            tooth = other.moved(motion)
            values = compute_tooth_metrics(
                WholeTooth(tooth, {}), ToothPartition.from_meshes(tooth, tooth), SurfaceIndex(sphere.moved(motion))
            )[0]
            errors.append(np.abs(np.subtract([values["asd_mm"], values["hausdorff_mm"], values["dice"]], expected)))
    for name, column in zip(("ASD (mm)", "Hausdorff (mm)", "Dice"), np.transpose(errors), strict=True):
        yield f"{name} against the known answer for two spheres", column


def evaluate_registration(rng: np.random.Generator) -> Measurements:
    """Measure the registration error of the worst vertex of any whole tooth, apices included."""
    patients = _load_patients("whole-teeth")
    for name, poses in (("the same surface", _POSES), ("a simulated CBCT segmentation", 5)):
        errors = []
        for truth in patients:
            crowns = {fdi: simulation.remesh_surface(crown, rng) for fdi, crown in _cut_crowns(truth, rng).items()}
            surfaces = {
                f: SurfaceIndex(t if poses == _POSES else simulation.simulate_segmentation(t, rng))
                for f, t in truth.items()
            }
            for jaw in (jaw for jaw in ROWS for _ in range(poses) if select_row(crowns, jaw)):
                motion = simulation.sample_pose(rng)
                points = merge_meshes(truth[fdi] for fdi in select_row(crowns, jaw)).points
                scan = {
                    fdi: simulation.add_noise(crowns[fdi], rng, _NOISE_MM).moved(motion)
                    for fdi in select_row(crowns, jaw)
                }
                matrix = register_jaws(scan, surfaces)[jaw].fit.matrix @ motion
                errors.append(np.linalg.norm(transform_points(matrix, points) - points, axis=1).max())
        yield f"Registration of a jaw to {name} (mm)", errors


def evaluate_wrong_patients(rng: np.random.Generator) -> Measurements:
    """Register the held-out patients' crowns to other patients' teeth, and their scans to each other's."""
    accepted = []
    for index, truth in enumerate(patients := _load_patients("whole-teeth")):
        crowns = _cut_crowns(truth, rng)
        for other in [*patients[:index], *patients[index + 1 :], *_load_patients("whole-teeth", held_out=False)]:
            for teeth in filter(None, (select_row(crowns.keys() & other.keys(), jaw) for jaw in ROWS)):
                accepted.append(
                    _is_accepted(
                        register_jaws, {f: crowns[f] for f in teeth}, {f: SurfaceIndex(other[f]) for f in teeth}
                    )
                )
    yield "Another patient's CBCT is accepted (fraction of jaws)", accepted
    jaws = (
        [Dentition.of({fdi: teeth[fdi] for fdi in select_row(teeth, jaw)}) for teeth in pair]
        for pair in permutations(_load_patients("bites"), 2)
        for jaw in ROWS
    )
    yield (
        "Another patient's second scan is accepted (fraction of jaws)",
        [_is_accepted(movement, *pair) for pair in jaws],
    )


def evaluate_field_of_view(rng: np.random.Generator) -> Measurements:
    """Truncate each jaw's simulated segmentation at planes that cut none, a quarter and half of its roots."""
    losses, flagged = [], []
    for truth in _load_patients("whole-teeth"):
        for numbers in filter(None, (select_row(truth, jaw) for jaw in ROWS)):
            teeth = {fdi: truth[fdi].moved(np.diag([1, 1, -1 if fdi < 30 else 1, 1])) for fdi in numbers}
            tips = np.array([tooth.points[:, 2].min() for tooth in teeth.values()])
            for floor in (tips.min() - 2, *np.quantile(tips, [0.25, 0.5])):
                segmented = {
                    fdi: simulation.simulate_segmentation(tooth, rng, floor=floor) for fdi, tooth in teeth.items()
                }
                truncated = find_truncated_roots(segmented, dict.fromkeys(teeth, np.array([0, 0, -1.0])))
                losses += list(floor - tips)
                flagged += [fdi in truncated for fdi in teeth]
    kinds = {"ends 0.5 mm or more inside the field": (-np.inf, -0.5), "lost 0.5 to 1.5 mm": (0.5, 1.5)}
    for name, (lower, upper) in (kinds | {"lost more": (1.5, np.inf)}).items():
        selected = [flag for flag, loss in zip(flagged, losses, strict=True) if lower < loss <= upper]
        yield f"A root that {name} is flagged (fraction)", selected


def evaluate_movements(rng: np.random.Generator) -> Measurements:
    """Measure movement between scans in random poses, superimposed on the molars, which do not move."""
    for name, noise in (("remeshed", 0.0), ("remeshed, with noise and other gum lines", _NOISE_MM)):
        errors = []
        for teeth in _load_patients("bites") * 2:
            start = simulation.sample_pose(rng)
            before = {fdi: tooth.moved(start) for fdi, tooth in teeth.items()}
            motions = simulation.sample_tooth_motions(before, _REFERENCE_TEETH, rng)
            second_pose = simulation.sample_pose(rng)
            after = {
                fdi: _simulate_rescan(tooth, noise, rng).moved(second_pose @ motions[fdi])
                for fdi, tooth in before.items()
            }
            errors += _compute_errors(
                movement(Dentition.of(before), Dentition.of(after), _REFERENCE_TEETH), before, motions
            )
        yield from _split_by_unit(f"Movement, {name}", errors)


def evaluate_rugae(rng: np.random.Generator) -> Measurements:
    """Measure movement on a remeshed, noisy palate. Every tooth moves, and all move 2 mm backward."""
    errors = []
    for path in list_cases("scans", held_out=True, pattern="*upper.vtp")[:6]:
        surface = read_vtk_data(path)
        scan, labels = to_mesh(surface), vtk_to_numpy(surface.GetCellData().GetArray("FDI"))
        before = {int(fdi): scan.select_faces(labels == fdi) for fdi in np.unique(labels[labels > 0])}
        gum = scan.select_faces(labels == 0)
        corners = merge_meshes([before[11], before[21]]).centre[:2] + np.array([[-6, 12], [6, 12], [8, 20], [-8, 20]])
        region_points = gum.points[np.linalg.norm(gum.points[:, None, :2] - corners, axis=2).argmin(0)]
        motions = {
            f: make_pose(np.eye(3), [0, 2, 0]) @ motion
            for f, motion in simulation.sample_tooth_motions(before, (), rng).items()
        }
        second_pose = simulation.sample_pose(rng)
        after = {
            fdi: _simulate_rescan(tooth, 0.0, rng).moved(second_pose @ motions[fdi]) for fdi, tooth in before.items()
        }
        palate = simulation.add_noise(simulation.remesh_surface(gum, rng, 0.6), rng, _NOISE_MM).moved(second_pose)
        result = movement(Dentition.of(before), Dentition.of(after), Region(marked_patch(scan, region_points), palate))
        errors += _compute_errors(result, before, motions)
    yield from _split_by_unit("Movement on the rugae", errors)


def _simulate_rescan(crown: Mesh, noise: float, rng: np.random.Generator) -> Mesh:
    crown = simulation.remesh_surface(crown, rng)
    return simulation.add_noise(simulation.raise_gum_line(crown, rng), rng, noise) if noise else crown


def _compute_errors(result: Movement, before: Teeth, motions: Mapping[int, Array]) -> list[tuple[float, float]]:
    """Compute each tooth's mean vertex error in mm and rotation error in degrees. An unmeasured tooth has infinity."""
    errors = [(np.inf, np.inf)] * (len(before) - len(result.transforms))
    for fdi, matrix in result.transforms.items():
        error = invert_pose(motions[fdi]) @ matrix
        points = before[fdi].points
        angle = np.degrees(np.linalg.norm(to_rotation_vector(error)))
        errors.append((np.linalg.norm(transform_points(error, points) - points, axis=1).mean(), angle))
    return errors


def _split_by_unit(name: str, errors: Sequence[tuple[float, float]]) -> Measurements:
    for unit, column in zip(("mm", "degrees"), np.transpose(errors), strict=True):
        yield f"{name}, a tooth ({unit})", column


def _is_accepted(job: Callable[..., object], *inputs: object) -> float:
    with suppress(InputError):
        job(*inputs)
        return 1.0
    return 0.0


def _load_patients(directory: str, *, held_out: bool = True) -> list[Teeth]:
    return [read_teeth(path) for path in list_cases(directory, held_out=held_out)]


def _cut_crowns(teeth: Teeth, rng: np.random.Generator) -> Teeth:
    return cut_crowns({fdi: tooth for fdi, tooth in teeth.items() if fdi % 10 < 8}, rng)


def main() -> None:
    checks = (
        evaluate_metric_agreement,
        evaluate_known_shapes,
        evaluate_registration,
        evaluate_wrong_patients,
        evaluate_field_of_view,
        evaluate_movements,
        evaluate_rugae,
    )
    by_name = {check.__name__.removeprefix("evaluate_"): check for check in checks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    print("| Check | Trials | Mean | Worst |\n|---|---|---|---|")
    for name in parser.parse_args().only:
        for title, values in by_name[name](np.random.default_rng(0)):
            worst = "" if "(fraction" in title else f"{np.max(values):.3f} "
            print(f"| {title} | {len(values)} | {np.mean(values):.3f} | {worst}|", flush=True)


if __name__ == "__main__":
    main()
