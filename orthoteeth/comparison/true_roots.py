"""Scanned crowns joined to the same patient's roots from a CBCT."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from vtkmodules.vtkFiltersModeling import vtkAdaptiveSubdivisionFilter

from orthoteeth.anatomy.crown_model import get_mirror_matrix, load_crown_model
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import Jaw, get_jaw, get_tooth_type, select_row
from orthoteeth.comparison.bone import build_bone_envelope
from orthoteeth.comparison.crowns import require_roots
from orthoteeth.comparison.field_of_view import find_truncated_roots
from orthoteeth.comparison.jaw_fit import JawFit, build_registration_table, describe_registration, register_jaws
from orthoteeth.comparison.metrics import ToothPartition
from orthoteeth.errors import InputError
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh, to_polydata
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.registration import refine_poses
from orthoteeth.geometry.rigid import Array, invert_pose
from orthoteeth.geometry.surface_fit import fit_surfaces
from orthoteeth.inpainting.crown_scan import CrownScan
from orthoteeth.inpainting.crown_set import CrownSet, describe_rootless_teeth
from orthoteeth.inpainting.deformation import deform_to_scan
from orthoteeth.inpainting.mesh_topology import extract_manifold_surface, fill_hole, find_boundary_loops
from orthoteeth.inpainting.result import Reconstruction, WholeTooth
from orthoteeth.inpainting.root_table import COLUMNS, build_root_row
from orthoteeth.inpainting.stitching import stitch_to_crown
from orthoteeth.messages import Message
from orthoteeth.progress import IsCancelled, OnProgress, Progress
from orthoteeth.table import Table

_UNMOVED_MISFIT_MM = 0.15  # a crown that fits this well under its jaw's registration has not moved
_MAX_MISFIT_MM = 0.45
_MAX_EDGE_MM = 0.7  # of a CBCT tooth that is stitched to a crown


def join_roots(
    dentition: Dentition,
    cbct: Dentition,
    outlines: Mapping[int, Array] | None = None,
    *,
    bone: Sequence[Mesh] = (),
    root_counts: Mapping[int, int] | None = None,
    models: Iterable[Path] = (),
    device: str = "auto",
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> Reconstruction:
    """Join each scanned crown to its root from a CBCT, in the scan's coordinates.

    Args:
        dentition: The scanned crowns, in LPS mm and in any pose.
        cbct: The same patient's whole teeth, in any pose.
        outlines: As for `inpaint`. Used only for teeth that the CBCT lacks, whose roots are predicted.
        bone: Closed bone surfaces in the coordinates of `cbct`.
        root_counts: As for `inpaint`. Used only for predicted roots.
        models: Paths of the user's model files.
        device: Where the network runs, if any root is predicted.
        on_progress: Called with the fraction done and the name of the step.
        is_cancelled: Polled between steps.

    Raises:
        InputError: If `cbct` has no roots, or does not fit the crowns.
        Cancelled: If `is_cancelled` returns true.
    """
    progress = Progress(on_progress, is_cancelled)
    models = tuple(models)
    progress(0, "Finding the crowns")
    require_roots(cbct)
    model = load_crown_model(models)
    crown_set = CrownSet.from_dentition(dentition, model)
    crowns = crown_set.crowns
    surfaces = {fdi: SurfaceIndex(t.mesh) for fdi, t in cbct.teeth.items() if fdi in crowns and not t.is_artificial}
    fits = register_jaws({fdi: c.surface for fdi, c in crowns.items()}, surfaces, progress.select_range(0.1, 0.2))
    aligned, moved = _align_cbct_teeth(crowns, surfaces, fits)
    if not aligned:
        raise InputError("The CBCT's teeth are crowns without roots. Give a segmentation of whole teeth.")
    truncated = find_truncated_roots({f: t.mesh for f, t in aligned.items()}, {f: t.axis for f, t in aligned.items()})
    teeth, rows = {}, []
    for index, (fdi, tooth) in enumerate(aligned.items()):
        progress(0.25 + 0.25 * index / len(aligned), "Joining the roots")
        teeth[fdi] = _graft_cbct_root(tooth.mesh, crowns[fdi])
        frame = crown_set.jaw_frames[get_jaw(fdi)]
        typical = (frame @ get_mirror_matrix(fdi) @ model[get_tooth_type(fdi)].usual_pose)[:3, :3]
        basis = "CBCT, cut by the field of view" if fdi in truncated else "CBCT"
        rows.append(build_root_row(fdi, teeth[fdi], crowns[fdi], len(tooth.apices), tooth.axis, typical, frame, basis))
    progress(0.5, "Finding the bone")
    envelopes = {}
    for jaw, jaw_fit in fits.items():
        if envelope := build_bone_envelope({fdi: cbct.teeth[fdi].mesh for fdi in select_row(cbct.teeth, jaw)}, bone):
            envelopes[jaw] = envelope.moved(invert_pose(jaw_fit.fit.matrix))
    missing = crowns.keys() - teeth.keys()
    teeth_by_code = {
        "roots_from_cbct": set(teeth),
        "teeth_moved_since_cbct": moved,
        "cbct_roots_truncated": truncated,
        "cbct_roots_missing": missing,
        "cbct_bone_missing": {fdi for fdi in teeth if bone and get_jaw(fdi) not in envelopes},
    }
    notes = describe_registration(fits)
    notes += [Message(code, teeth=sorted(numbers)) for code, numbers in teeth_by_code.items() if numbers]
    silhouettes = {}
    if missing:
        from orthoteeth.inpainting.pipeline import inpaint

        rest = progress.select_range(0.6, 1)
        roots = inpaint(dentition, outlines, root_counts=root_counts, models=models, device=device, on_progress=rest)
        teeth |= {fdi: roots.teeth[fdi] for fdi in missing & roots.teeth.keys()}
        rows += [cells for cells in roots.tables["roots"].rows if cells[0] in missing]
        notes += roots.notes
        silhouettes = {fdi: roots.silhouettes[fdi] for fdi in missing & roots.silhouettes.keys()}
    else:
        notes += describe_rootless_teeth(dentition)
    progress(1, "Done")
    tables = {"roots": Table(COLUMNS, tuple(sorted(rows))), "registration": build_registration_table(fits)}
    return Reconstruction(dict(sorted(teeth.items())), tables, tuple(notes), envelopes, silhouettes=silhouettes)


def _align_cbct_teeth(
    crowns: Mapping[int, CrownScan], teeth: Mapping[int, SurfaceIndex], fits: Mapping[Jaw, JawFit]
) -> tuple[dict[int, ToothPartition], set[int]]:
    """Return the CBCT `teeth` that fit their crowns and have roots, aligned with them; and those that had moved."""
    aligned, moved = {}, set()
    for jaw_fit in fits.values():
        for fdi, misfit in zip(jaw_fit.teeth, jaw_fit.fit.misfits, strict=True):
            tooth_matrix = _fit_moved_crown(crowns[fdi].surface, teeth[fdi], jaw_fit.fit.matrix, misfit)
            if tooth_matrix is None and misfit >= _MAX_MISFIT_MM:
                continue
            to_scan = invert_pose(jaw_fit.fit.matrix if tooth_matrix is None else tooth_matrix)
            partition = ToothPartition.from_meshes(teeth[fdi].mesh.moved(to_scan), crowns[fdi].surface)
            if partition.has_root:
                aligned[fdi] = partition
                if tooth_matrix is not None:
                    moved.add(fdi)
    return aligned, moved


def _fit_moved_crown(crown: Mesh, tooth: SurfaceIndex, jaw_matrix: Array, misfit: float) -> Array | None:
    """Return the matrix from `crown` to its CBCT `tooth` if that fits clearly better than `jaw_matrix`, or None.

    One blurred crown determines its root's direction less well than a whole jaw does.
    """
    if misfit < _UNMOVED_MISFIT_MM:
        return None
    cloud = PointCloud.sample_mesh(crown, 800)
    starts, _ = refine_poses(cloud, PointCloud.sample_mesh(tooth.mesh, 3000), jaw_matrix[None], [4, 3, 3, 2, 2, 1, 1])
    fit = fit_surfaces([(cloud, tooth)], starts[0])
    return fit.matrix if fit.misfits[0] < min(misfit / 2, _UNMOVED_MISFIT_MM) else None


def _graft_cbct_root(tooth: Mesh, crown: CrownScan) -> WholeTooth:
    """Close and subdivide `tooth`, deform it to meet `crown`, and stitch the two at the gum line."""
    tooth = extract_manifold_surface(tooth)
    for loop in find_boundary_loops(tooth):
        tooth = fill_hole(tooth, loop, _MAX_EDGE_MM)
    subdivision = vtkAdaptiveSubdivisionFilter(maximum_edge_length=_MAX_EDGE_MM)
    mesh = stitch_to_crown(deform_to_scan(to_mesh(run_filter(subdivision, to_polydata(tooth))), crown), crown)
    is_added = np.arange(len(mesh.points)) >= len(crown.surface.points)
    return WholeTooth.from_arrays(mesh, np.zeros(len(is_added)), is_added | crown.had_root, np.zeros(len(is_added)))
