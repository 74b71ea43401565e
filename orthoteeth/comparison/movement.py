"""The movement of each tooth between two scans of a patient."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.movements import build_movement_table
from orthoteeth.anatomy.numbering import ROWS, format_tooth_numbers, get_jaw, select_row
from orthoteeth.blas import limit_blas_threads
from orthoteeth.comparison.result import Movement, Region
from orthoteeth.comparison.superimposition import Reference, ScanPair
from orthoteeth.comparison.tooth_fit import PRECISE_MISFIT_MM, ToothFit, fit_tooth
from orthoteeth.errors import InputError
from orthoteeth.geometry.parallel import map_by_face_count
from orthoteeth.geometry.rigid import validate_rigid
from orthoteeth.geometry.simplification import simplify_mesh
from orthoteeth.messages import Message
from orthoteeth.progress import IsCancelled, OnProgress, Progress
from orthoteeth.table import Table, round_cell
from orthoteeth.threads import map_in_threads

_SAME_PATIENT_MM = 0.075  # limit on the median tooth's misfit; another patient's has about 0.12
_VOXEL_MM = 0.17


@limit_blas_threads()
def movement(
    before: Dentition,
    after: Dentition,
    reference: Reference = None,
    *,
    models: Iterable[Path] = (),
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> Movement:
    """Measure how each tooth moved between two scans. Teeth are matched by number.

    Args:
        before: The first scan, in LPS mm and in any pose.
        after: The second scan, in any pose.
        reference: What stayed still: FDI numbers, a `Region`, or a 4 x 4 array that maps `after` to `before`.
            With None, each jaw is superimposed on the best fit of its teeth, which shows relative movement only.
        models: Paths of the user's model files.
        on_progress: Called with the fraction done and the name of the step.
        is_cancelled: Polled between steps.

    Raises:
        InputError: If the scans share no tooth or are of different patients, or if `reference` cannot align them.
        Cancelled: If `is_cancelled` returns true.
    """
    progress = Progress(on_progress, is_cancelled)
    models = tuple(models)
    shared = sorted(before.teeth.keys() & after.teeth.keys())
    if not shared:
        raise InputError(
            f"The first scan ({format_tooth_numbers(before.teeth)}) and the second "
            f"({format_tooth_numbers(after.teeth)}) share no tooth. Give two scans of the same jaw."
        )
    reference_teeth: set[int] = set()
    if isinstance(reference, np.ndarray):
        reference = validate_rigid(reference, "The superimposition's transform")
    elif reference and not isinstance(reference, Region):
        reference_teeth = set(reference)
    if absent := format_tooth_numbers(reference_teeth - set(shared)):
        choices = format_tooth_numbers(shared)
        raise InputError(f"Cannot superimpose on {absent}: not in both scans. Choose among {choices}.")
    progress(0, "Finding the crowns")
    before, after = _simplify_teeth(before), _simplify_teeth(after)
    first = fit_crowns(before, models)
    progress(0.25, "Finding the crowns")
    second = fit_crowns(after, models)
    fits = map_in_threads(
        lambda fdi: fit_tooth(before.teeth[fdi].mesh, after.teeth[fdi].mesh, (first[fdi], second[fdi])),
        shared,
        progress.select_range(0.5, 0.95),
        "Following the teeth",
    )
    _check_fits(fits, reference_teeth)
    motions = {fdi: fit.matrix for fdi, fit in fits.items() if fit.is_good}
    jaws = ScanPair(first, motions).superimpose_jaws(reference)
    transforms = {fdi: jaws[get_jaw(fdi)].matrix @ motion for fdi, motion in motions.items()}
    bases = ((jaw, s.basis, None if s.residual is None else round_cell(s.residual)) for jaw, s in jaws.items())
    tables = {
        "movements": build_movement_table(first, transforms),
        "fits": Table(("fdi", "residual_mm", "misfit_mm", "overlap"), tuple((f, *fits[f].cells) for f in fits)),
        "superimposition": Table(("jaw", "basis", "residual_mm"), tuple(bases)),
    }
    teeth_by_code = {
        "tooth_shape_changed": fits.keys() - motions.keys(),
        "only_in_first_scan": before.teeth.keys() - fits.keys(),
        "only_in_second_scan": after.teeth.keys() - fits.keys(),
        "movement_imprecise": {fdi for fdi in motions if fits[fdi].misfit > PRECISE_MISFIT_MM},
    }
    findings = [finding for jaw in jaws.values() for finding in jaw.findings]
    findings += [Message(code, teeth=sorted(teeth)) for code, teeth in teeth_by_code.items() if teeth]
    superimposition = {fdi: jaws[get_jaw(fdi)].matrix for fdi in after.teeth if get_jaw(fdi) in jaws}
    progress(1, "Done")
    return Movement(transforms, superimposition, tables, tuple(findings), tuple(jaw.note for jaw in jaws.values()))


def _simplify_teeth(dentition: Dentition) -> Dentition:
    """Cluster the vertices of meshes that are much finer than a scanner's, which registration does not need."""
    face_counts = {fdi: len(mesh.faces) for fdi, mesh in dentition.meshes.items()}
    meshes = map_by_face_count(lambda fdi: simplify_mesh(dentition.teeth[fdi].mesh, _VOXEL_MM), face_counts)
    return replace(dentition, teeth={fdi: replace(tooth, mesh=meshes[fdi]) for fdi, tooth in dentition.teeth.items()})


def _check_fits(fits: Mapping[int, ToothFit], reference_teeth: set[int]) -> None:
    """Raise InputError if a jaw is another patient's, or if a reference tooth has changed shape."""
    for teeth in filter(None, (select_row(fits, jaw) for jaw in ROWS)):
        changed = [fdi for fdi in teeth if not fits[fdi].is_good]
        median_misfit = np.median([fits[fdi].misfit / fits[fdi].tolerance_factor for fdi in teeth])
        if len(changed) > len(teeth) / 2 or median_misfit > _SAME_PATIENT_MM:
            raise InputError(
                f"The {get_jaw(teeth[0])} teeth have other shapes in the second scan than in the first. Check that "
                "both scans are this patient's, and are numbered alike."
            )
        if unusable := format_tooth_numbers(reference_teeth.intersection(changed)):
            raise InputError(
                f"Cannot superimpose on {unusable}: the shape differs between the scans. Choose other teeth."
            )
