"""Segments the raw mesh of one jaw into numbered teeth and gum."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.crown_model import load_crown_model
from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT
from orthoteeth.anatomy.numbering import Jaw
from orthoteeth.blas import limit_blas_threads
from orthoteeth.errors import InputError
from orthoteeth.geometry.cloud import PointCloud, group_by_voxel
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.repair import orient_faces, weld_vertices
from orthoteeth.geometry.rigid import Array, invert_pose, make_pose
from orthoteeth.geometry.simplification import simplify_mesh
from orthoteeth.io.cleaning import convert_to_millimetres
from orthoteeth.io.schemes import UNITS
from orthoteeth.messages import Message
from orthoteeth.networks.tensors import build_network, run_on_device
from orthoteeth.networks.weights import choose_weights
from orthoteeth.progress import IsCancelled, OnProgress, Progress
from orthoteeth.segmentation.result import SegmentedScan
from orthoteeth.segmentation.scans.boundaries import compute_face_labels
from orthoteeth.segmentation.scans.graph import DENSE_SPACING_MM
from orthoteeth.segmentation.scans.instances import find_tooth_instances
from orthoteeth.segmentation.scans.network import SLOT_COUNT, ScanNetworkConfig, ScanNetworks
from orthoteeth.segmentation.scans.numbering import resolve_numbering
from orthoteeth.segmentation.scans.prediction import PointPrediction, predict_points
from orthoteeth.segmentation.scans.quality_flags import flag_crowns
from orthoteeth.segmentation.scans.row_checks import find_drifted_teeth, measure_gaps, report_gaps

_MIN_AREA_MM2, _TYPICAL_AREA_MM2, _MAX_AREA_MM2 = 200, 5000, 100_000
_MIN_TOOTH_AREA_MM2 = 10.0
_MIN_DIRECTION_AGREEMENT = 0.6
_MIN_NUMBERED_FRACTION = 0.7  # of the area that the detector takes for crowns
_MAX_TYPICAL_MISFIT = 3.0  # At least 30% of the crowns fit better than this, even in a child's mouth.


@limit_blas_threads()
def segment_scan(
    mesh: Mesh,
    jaw: Jaw | None = None,
    *,
    name: str = "The mesh",
    named_jaw: Jaw | None = None,
    units: str = "mm",
    models: Iterable[Path] = (),
    device: str = "auto",
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> SegmentedScan:
    """Find and number the teeth in an intra-oral scan or a scanned cast.

    Args:
        mesh: One jaw with at least four teeth, in any pose.
        jaw: The jaw to number the teeth for. By default it is inferred from the teeth.
        name: How error messages refer to the mesh.
        named_jaw: The jaw in the file name, which decides only if the teeth are ambiguous.
        units: The unit of the mesh's coordinates.
        models: Model files that replace the bundled scan and crown models.
        device: `auto`, `cpu` or `cuda`.
        on_progress: Receives the fraction done and a description of the step.
        is_cancelled: Polled between steps.

    Returns:
        The mesh in millimetres, with an FDI number for each face (0 for gum), and quality flags.

    Raises:
        InputError: The mesh is not a scan of one jaw in `units`.
        Cancelled: `is_cancelled` returned true.
    """
    models, progress = tuple(models), Progress(on_progress, is_cancelled)
    not_dental_error = InputError(Message("not_a_scan", name=name, min_count=MIN_TOOTH_COUNT))
    mesh = convert_to_millimetres(mesh, units, name)
    if not _MIN_AREA_MM2 < mesh.areas.sum() < _MAX_AREA_MM2:
        raise _diagnose_units(mesh, name, units) or not_dental_error
    progress(0, "Preparing the scan")
    networks = build_network(choose_weights("scans", models), ScanNetworks, ScanNetworkConfig)
    clean, is_kept = weld_vertices(mesh)
    clean = orient_faces(clean, 0.02)  # Orienting fails at folds, and 2% of inverted faces do no harm.
    prediction, notes = _predict_in_principal_frame(networks, clean, device, progress.select_range(0.1, 0.6))
    if prediction is None or len((instances := find_tooth_instances(prediction)).slots) < MIN_TOOTH_COUNT:
        raise not_dental_error

    progress(0.6, "Drawing the boundaries")
    clean = Mesh(clean.points, clean.faces[:, ::-1]) if prediction.inside_out else clean
    slots = np.r_[SLOT_COUNT, instances.slots][compute_face_labels(clean, prediction.cloud, instances.probabilities)]
    slots[np.bincount(slots, clean.areas)[slots] < _MIN_TOOTH_AREA_MM2] = SLOT_COUNT
    teeth = {
        slot: clean.select_faces(slots == slot) for slot in np.flatnonzero(np.bincount(slots)[:SLOT_COUNT]).tolist()
    }
    # The open crowns of one jaw all face in one direction.
    directions = np.array([tooth.total_area_vector for tooth in teeth.values()])
    min_length = _MIN_DIRECTION_AGREEMENT * np.linalg.norm(directions, axis=-1).sum()
    if len(teeth) < MIN_TOOTH_COUNT or np.linalg.norm(directions.sum(0)) < min_length:
        raise not_dental_error

    progress(0.8, "Checking each crown")
    upper_logit = float(np.average(prediction.upper, weights=prediction.crown_areas))
    numbering = resolve_numbering(teeth, upper_logit, load_crown_model(models), jaw, named_jaw)
    if not np.quantile([crown.misfit for crown in numbering.crowns.values()], 0.3) < _MAX_TYPICAL_MISFIT:
        raise not_dental_error
    if clean.areas[slots < SLOT_COUNT].sum() < _MIN_NUMBERED_FRACTION * prediction.detected_area_mm2:
        raise InputError(Message("too_many_crowns", name=name))
    numbers = np.r_[numbering.numbers, 0]
    margins = dict(zip(numbers[instances.slots].tolist(), instances.margins, strict=True))
    teeth = {numbering.numbers[slot]: tooth for slot, tooth in teeth.items()}
    gaps, gum = measure_gaps(teeth, numbering.jaw), clean.select_faces(slots == SLOT_COUNT)
    flags = flag_crowns(numbering.crowns, margins, find_drifted_teeth(gaps))
    notes += (*numbering.notes, *report_gaps(teeth, gum, prediction.frame[2, :3], gaps, numbering.jaw))
    if prediction.inside_out:
        notes += (Message("scan_inside_out", jaw=numbering.jaw),)
    progress(1, "Done")
    return SegmentedScan(mesh, _expand_labels(mesh, is_kept, numbers[slots]), numbering.jaw, flags, notes)


def _diagnose_units(mesh: Mesh, name: str, units: str) -> InputError | None:
    """Return an error that names the unit in which a mesh, read in `units`, has the area of a jaw, if there is one."""
    areas = {unit: mesh.areas.sum() * (size / UNITS[units]) ** 2 for unit, size in UNITS.items()}
    likely = min(areas, key=lambda unit: abs(np.log(areas[unit] / _TYPICAL_AREA_MM2 + 1e-30)))
    message = Message("scan_units_wrong", name=name, size_mm=np.ptp(mesh.points, 0).max(), likely=likely, units=units)
    return InputError(message, {"units": likely}) if _MIN_AREA_MM2 < areas[likely] < _MAX_AREA_MM2 else None


def _predict_in_principal_frame(
    networks: ScanNetworks, mesh: Mesh, device: str, progress: Progress
) -> tuple[PointPrediction | None, tuple[Message, ...]]:
    """Run `predict_points` on samples of `mesh`. Return its result in the coordinates of `mesh`, and any notes."""
    frame = _compute_principal_frame(simplified := simplify_mesh(mesh, DENSE_SPACING_MM / 2))
    cloud = PointCloud.from_mesh(simplified, DENSE_SPACING_MM).moved(frame)
    prediction, notes = run_on_device(device, lambda chosen: predict_points(networks, cloud, chosen, progress))
    return prediction.moved(invert_pose(frame)) if prediction else None, notes


def _compute_principal_frame(mesh: Mesh) -> Array:
    """Return the transform to the mesh's principal axes, so that every input pose gets the same voxel grid."""
    offsets = np.subtract(mesh.face_centres.T, mesh.centre[:, None], order="C")
    axes = np.linalg.eigh((mesh.areas * offsets) @ offsets.T)[1][:, :2]
    along = axes.T @ offsets
    axes = (axes * np.where((along * along * along) @ mesh.areas < 0, -1, 1)).T
    axes = np.vstack([axes, np.cross(*axes)])
    return make_pose(axes, -axes @ mesh.centre)


def _expand_labels(mesh: Mesh, is_kept: Array, labels: Array) -> Array:
    """Return labels for all faces. A face that welding removed gets the label of a nearby kept face."""
    all_labels = np.zeros(len(is_kept), np.int64)
    all_labels[is_kept] = labels
    if not is_kept.all():
        voxels = group_by_voxel(mesh.face_centres, 1.0)
        is_near = np.isin(voxels, voxels[~is_kept])[is_kept]
        is_near[::50] = True  # for a removed face that is alone in its voxel
        tree = KDTree(mesh.face_centres[np.flatnonzero(is_kept)[is_near]], balanced_tree=False, compact_nodes=False)
        all_labels[~is_kept] = labels[is_near][tree.query(mesh.face_centres[~is_kept])[1]]
    return all_labels
