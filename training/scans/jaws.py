"""Reads labelled scans and brings them into the canonical pose."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from vtkmodules.vtkFiltersCore import vtkQuadricDecimation

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.jaw_frame import estimate_jaw_frame
from orthoteeth.anatomy.numbering import Jaw, get_jaw, select_row
from orthoteeth.anatomy.synthetic_scan import build_synthetic_scan
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh, to_polydata
from orthoteeth.geometry.rigid import Array, invert_pose
from orthoteeth.io.reading import read_dentition
from orthoteeth.io.vtk_files import read_vtk_data
from orthoteeth.segmentation.scans.network import SLOT_COUNT, get_slot_numbers
from training.scans.labelled_jaw import GUM, LabelledJaw

_MAX_FACE_COUNT = 40_000


def read_labelled_scan(path: Path) -> tuple[Mesh, Array]:
    """Read a scan in any labelled format that the package reads. Return its mesh and each face's FDI number, or 0."""
    teeth, mesh = read_dentition([path]).meshes, to_mesh(read_vtk_data(path))
    labels, tree = np.zeros(len(mesh.faces), np.int64), KDTree(mesh.face_centres)
    for fdi, tooth in teeth.items():
        distances, nearest = tree.query(tooth.face_centres)
        labels[nearest] = fdi
        if distances.max() > 0.01:
            raise InputError(f"{path} is not one labelled scan in LPS. Save each jaw as a labelled OBJ, VTP or VTK.")
    if labels.all() or len(set(map(get_jaw, teeth))) > 1:
        raise InputError(f"{path} is not a scan of one jaw with its gum. Give each jaw in a file of its own.")
    return mesh, labels


def build_labelled_scan(crowns: Dentition, jaw: Jaw) -> tuple[Mesh, Array]:
    """Set one jaw's crowns in a synthetic gum. Return the mesh and each face's FDI number, or 0."""
    mesh, numbers = build_synthetic_scan(crowns, jaw), select_row(crowns.teeth, jaw)
    labels = np.repeat(numbers, [len(crowns.teeth[fdi].mesh.faces) for fdi in numbers])
    return mesh, np.pad(labels, (0, len(mesh.faces) - len(labels)))


def normalise_pose(mesh: Mesh, labels: Array) -> LabelledJaw:
    """Move a scan with FDI `labels` into the canonical pose, and decimate it to at most 40,000 faces."""
    jaw = get_jaw(labels.max())
    frame = estimate_jaw_frame({fdi: mesh.select_faces(labels == fdi) for fdi in np.unique(labels[labels > 0])})
    slot_by_number = np.full(49, GUM)
    slot_by_number[get_slot_numbers(jaw)] = np.arange(SLOT_COUNT)
    if len(labels) > _MAX_FACE_COUNT:
        decimation = vtkQuadricDecimation()
        decimation.SetTargetReduction(1 - _MAX_FACE_COUNT / len(labels))
        decimated = to_mesh(run_filter(decimation, to_polydata(mesh)))
        labels = labels[KDTree(mesh.face_centres).query(decimated.face_centres)[1]]
        mesh = decimated
    flip = np.diag([-1.0, 1, -1, 1]) if jaw == "upper" else np.eye(4)
    return LabelledJaw(mesh.moved(flip @ invert_pose(frame)), slot_by_number[labels], jaw)
