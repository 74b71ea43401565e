"""The stages of a setup as files, in LPS. docs/staging.md lists them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from vtkmodules.vtkFiltersCore import vtkQuadricDecimation

from orthoteeth.arrangement.result import Transforms
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh, to_polydata
from orthoteeth.inpainting.result import Reconstruction
from orthoteeth.io.transforms import write_transforms
from orthoteeth.io.writing import create_lps_polydata, write_teeth, write_vtp
from orthoteeth.progress import Progress
from orthoteeth.threads import map_in_threads
from orthoteeth.treatment.gingiva import Gingiva
from orthoteeth.treatment.model import TreatmentModel

# Every stage repeats every tooth, so these set the size of a staged result.
_CROWN_FACE_FRACTION = 0.2  # of the input's mean face count
_CROWN_FACE_RANGE = 900, 3000
_WHOLE_TOOTH_FACES = 2400
_GUM_FACES = 8000


def write_stages(
    directory: Path,
    crowns: Mapping[int, Mesh],
    roots: Reconstruction | None,
    registration: Transforms,
    model: TreatmentModel,
    progress: Progress,
) -> None:
    """Write `stages/<number>`: the transforms, the gum, and the teeth, closed, simplified and trimmed.

    Args:
        crowns: The teeth before treatment.
        roots: The whole teeth before treatment, if there are any.
        registration: The matrices that mapped the input's teeth to `crowns`.
    """
    face_count = int(
        np.clip(_CROWN_FACE_FRACTION * np.mean([len(m.faces) for m in crowns.values()]), *_CROWN_FACE_RANGE)
    )

    def simplify_tooth(fdi: int) -> Mesh:
        return _decimate_mesh(crowns[fdi] if fdi in model.whole_teeth else model.crowns[fdi].mesh, face_count)

    meshes = {"teeth": map_in_threads(simplify_tooth, model.stages[0])}
    if roots:
        teeth = roots.teeth.keys() & model.stages[0].keys()
        meshes["roots"] = map_in_threads(lambda fdi: _decimate_mesh(roots.teeth[fdi].mesh, _WHOLE_TOOTH_FACES), teeth)
    gums = map_in_threads(lambda jaw: _decimate_gingiva(model.gingiva[jaw]), model.gingiva)
    digit_count = max(2, len(str(len(model.stages))))
    for index, transforms in enumerate(model.stages):
        progress(index / len(model.stages), "Writing the stages")
        stage_directory = directory / "stages" / f"{index:0{digit_count}}"
        for name, group in meshes.items():
            moved = {fdi: model.trim_tooth(fdi, mesh, index).moved(transforms[fdi]) for fdi, mesh in group.items()}
            write_teeth(stage_directory / name, moved)
        from_input = {fdi: matrix @ registration[fdi] for fdi, matrix in transforms.items()}
        write_transforms(stage_directory / "transforms.json", from_input)
        (stage_directory / "gingiva").mkdir()
        for jaw, gingiva in gums.items():
            surface = create_lps_polydata(gingiva.deform(transforms), {})
            write_vtp(stage_directory / "gingiva" / f"{jaw}.vtp", surface)


def _decimate_gingiva(gingiva: Gingiva) -> Gingiva:
    mesh = _decimate_mesh(gingiva.mesh, _GUM_FACES)
    nearest = KDTree(gingiva.mesh.points).query(mesh.points)[1]
    return Gingiva(mesh, gingiva.teeth, gingiva.weights[nearest], gingiva.anchors[nearest])


def _decimate_mesh(mesh: Mesh, max_faces: int) -> Mesh:
    if len(mesh.faces) <= max_faces:
        return mesh
    decimation = vtkQuadricDecimation(target_reduction=1 - max_faces / len(mesh.faces), volume_preservation=True)
    return to_mesh(run_filter(decimation, to_polydata(mesh)))
