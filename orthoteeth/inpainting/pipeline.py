"""Reconstruction of whole teeth from scanned crowns and, optionally, panoramic outlines."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.crown_model import load_crown_model
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import get_tooth_name, get_tooth_type
from orthoteeth.blas import limit_blas_threads
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.correction import correct_estimates
from orthoteeth.inpainting.crown_scan import CrownScan
from orthoteeth.inpainting.crown_set import CrownSet, describe_rootless_teeth
from orthoteeth.inpainting.decoding import decode_surfaces, find_codes
from orthoteeth.inpainting.deformation import deform_to_scan
from orthoteeth.inpainting.estimation import DentitionEstimate, estimate_shapes
from orthoteeth.inpainting.identity import check_identity
from orthoteeth.inpainting.model import RootModel, load_root_model
from orthoteeth.inpainting.outline_checks import check_outlines
from orthoteeth.inpainting.result import ROOT_CAVEAT, Reconstruction, WholeTooth
from orthoteeth.inpainting.root_table import build_root_table
from orthoteeth.inpainting.separation import separate_teeth
from orthoteeth.inpainting.shape_estimate import ShapeEstimate
from orthoteeth.inpainting.shape_space import CROWN_MM, ROOT_COUNTS
from orthoteeth.inpainting.stitching import stitch_to_crown
from orthoteeth.inpainting.uncertainty import build_whole_tooth
from orthoteeth.messages import Message
from orthoteeth.networks.tensors import run_on_device
from orthoteeth.progress import SILENT, IsCancelled, OnProgress, Progress
from orthoteeth.threads import map_in_threads

_MAX_WIDTH_RATIO = 1.35  # between a crown and the mean of its type


@limit_blas_threads()
def inpaint(
    dentition: Dentition,
    outlines: Mapping[int, Array] | None = None,
    *,
    root_counts: Mapping[int, int] | None = None,
    models: Iterable[Path] = (),
    device: str = "auto",
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> Reconstruction:
    """Predict a root for every natural tooth, and join it to the unchanged scanned crown.

    Args:
        dentition: Crowns of one or both jaws, in mm and in any pose, with at least four teeth in each jaw.
        outlines: (n, 2) polygons around whole teeth by FDI number, in a panoramic's pixels with x to the right and y
            downward. Any tooth may lack one.
        root_counts: Numbers of roots by FDI number. They override the defaults and a lower molar's outline.
        models: Model files that replace the bundled `toothinpaintor` or `crowns` model.
        device: `auto`, `cpu` or `cuda`.
        on_progress: Called with the fraction done and a description of the current step.
        is_cancelled: Polled during the computation; returning true cancels it.

    Returns:
        A closed surface for each tooth in the input's coordinates, the table `roots`, notes, and each outlined
        tooth's silhouette in the panoramic. A crown that gives no reliable axis gets a finding and no root.

    Raises:
        InputError: If no tooth is natural, a root count is unsupported, or the outlines do not fit the crowns.
        Cancelled: If `is_cancelled` returned true.
    """
    progress = Progress(on_progress, is_cancelled)
    progress(0, "Finding the crowns")
    models, root_counts = tuple(models), dict(root_counts or {})
    outlines = {fdi: np.asarray(polygon, float) for fdi, polygon in (outlines or {}).items()}
    dentition.require_teeth(root_counts, "set the number of roots of")
    for fdi, count in root_counts.items():
        if count not in ROOT_COUNTS[get_tooth_type(fdi)]:
            allowed = sorted(map(str, ROOT_COUNTS[get_tooth_type(fdi)]))
            name = get_tooth_name(fdi)
            raise InputError(Message("invalid_root_count", fdi=fdi, name=name, count=count, allowed=allowed))
    model = load_root_model(models)
    crown_set = CrownSet.from_dentition(dentition, load_crown_model(models))
    identity_notes = []
    if outlines:
        check_outlines(outlines, crown_set.crowns)
        identity_notes.append(check_identity(crown_set.crowns, crown_set.jaw_frames, outlines))
    fit = estimate_shapes(model.space, crown_set, outlines, root_counts, progress.select_range(0.15, 0.5))
    fit = correct_estimates(model.predictors, fit)
    remaining = progress.select_range(0.5, 1)
    teeth, device_notes = run_on_device(device, lambda target: reconstruct_teeth(model.to(target), fit, remaining))
    notes = (ROOT_CAVEAT, Message("uncertainty_band"), *describe_rootless_teeth(dentition), *_collect_notes(fit))
    silhouettes = fit.outlines.trace_silhouettes({fdi: teeth[fdi].mesh for fdi in teeth}) if fit.outlines else {}
    progress(1, "Done")
    tables = {"roots": build_root_table(teeth, fit)}
    return Reconstruction(teeth, tables, (*notes, *identity_notes, *device_notes), silhouettes=silhouettes)


def reconstruct_teeth(model: RootModel, fit: DentitionEstimate, progress: Progress = SILENT) -> dict[int, WholeTooth]:
    """Decode a surface for each shape estimate in `fit`, attach it to its crown, and add the uncertainty."""
    progress(0, "Fitting codes")
    codes = find_codes(model.network, fit)
    meshes = decode_surfaces(model.network, codes, fit.estimates, progress.select_range(0.2, 0.55))
    meshes = attach_to_crowns(meshes, fit.crown_set.crowns, progress.select_range(0.55, 0.95))
    return map_in_threads(lambda fdi: build_whole_tooth(fdi, meshes[fdi], fit, model.bands), meshes)


def attach_to_crowns(
    meshes: Mapping[int, Mesh], crowns: Mapping[int, CrownScan], progress: Progress = SILENT
) -> dict[int, Mesh]:
    """Deform closed teeth onto their crowns, separate neighbours, and stitch each to its crown."""
    step = progress.select_range(0, 0.5)
    deformed = map_in_threads(lambda fdi: deform_to_scan(meshes[fdi], crowns[fdi]), meshes, step, "Deforming the teeth")
    progress(0.5, "Joining")  # These steps hold the global interpreter lock, so threads would slow them.
    return {fdi: stitch_to_crown(tooth, crowns[fdi]) for fdi, tooth in separate_teeth(deformed).items()}


def _has_atypical_width(estimate: ShapeEstimate) -> bool:
    in_crown = estimate.model.depth < CROWN_MM
    ratio = np.ptp(estimate.shape.points[in_crown, 0]) / np.ptp(estimate.model.mean[in_crown, 0])
    return bool(max(ratio, 1 / ratio) > _MAX_WIDTH_RATIO)


def _collect_notes(fit: DentitionEstimate) -> list[Message]:
    teeth_by_code = {
        "no_reliable_axis": fit.crown_set.crowns.keys() - fit.estimates.keys(),
        "crowns_cut_at_gum_line": {fdi for fdi in fit.estimates if fit.crown_set.crowns[fdi].was_cut},
        "atypical_crown_width": {fdi for fdi, estimate in fit.estimates.items() if _has_atypical_width(estimate)},
        "outlines_rejected": fit.rejected_outlines,
        "teeth_without_outline": fit.outlines and fit.estimates.keys() - fit.outlines.teeth - fit.rejected_outlines,
    }
    return [Message(code, teeth=sorted(teeth)) for code, teeth in teeth_by_code.items() if teeth]
