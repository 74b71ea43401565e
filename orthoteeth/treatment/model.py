"""The closed crowns and the gum of a patient at every stage of a setup."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.crown import Crown, Crowns
from orthoteeth.anatomy.crown_model import CrownModel, load_crown_model
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw, get_tooth_type, select_row
from orthoteeth.anatomy.occlusal_plane import fit_occlusal_frame
from orthoteeth.arrangement.result import Setup, Transforms
from orthoteeth.blas import limit_blas_threads
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, invert_pose, transform_points
from orthoteeth.inpainting.crown_scan import extract_exposed_crown
from orthoteeth.progress import SILENT, Progress
from orthoteeth.threads import map_in_threads
from orthoteeth.treatment.contacts import ImplicitCrown
from orthoteeth.treatment.crowns import ClosedCrown, close_crown, reconstruct_crown
from orthoteeth.treatment.gingiva import Gingiva, build_gingiva
from orthoteeth.treatment.gum_generation import generate_gum
from orthoteeth.treatment.reduction import ContactReduction, CrownTrim, apply_trims, plan_trims, read_reductions

_MIN_VOXEL_MM = 0.25
_CROWN_FACE_BUDGET = 60_000  # for the scanned surface of a jaw's crowns, which bounds a printed model's size and time
_MIN_CROWN_AREA_MM2 = 3.0
_MIN_GUM_AREA_MM2 = 20.0  # per tooth
_SUBMERGED_MM = 4.0
_SAMPLED_STAGE_COUNT = 4  # in which the hidden surfaces are kept out of their neighbours


@dataclass(frozen=True)
class TreatmentModel:
    """Everything is in the input's coordinates, before treatment.

    Attributes:
        crowns: Every tooth of the input, extracted ones included.
        gingiva: Each jaw's gum. Its `teeth` are those that are printed: neither extracted nor unerupted.
        frames: Each jaw's 4 x 4 occlusal frame, with y backward and z toward the bite.
        stages: The transforms of each stage, from the start to the setup.
        trims: The interproximal reduction of each side of a tooth.
        whole_teeth: The teeth whose input includes the root.
    """

    crowns: Mapping[int, ClosedCrown]
    gingiva: Mapping[Jaw, Gingiva]
    frames: Mapping[Jaw, Array]
    stages: Sequence[Transforms]
    trims: Sequence[CrownTrim]
    whole_teeth: frozenset[int]

    def trim_tooth(self, fdi: int, mesh: Mesh, stage: int) -> Mesh:
        """Apply the reductions due at index `stage` to any `mesh` of tooth `fdi`, in the input's coordinates."""
        return apply_trims(self.trims, fdi, stage % len(self.stages), mesh)

    def get_teeth(self, stage: int) -> dict[int, Mesh]:
        """Return the closed crowns at index `stage`: trimmed by the reductions that are due, and moved."""
        transforms = self.stages[stage]
        return {fdi: self.trim_tooth(fdi, self.crowns[fdi].mesh, stage).moved(transforms[fdi]) for fdi in transforms}


@limit_blas_threads()
def build_treatment_model(
    dentition: Dentition,
    setup: Setup,
    gums: Mapping[Jaw, Mesh] = {},
    *,
    models: Iterable[Path] = (),
    progress: Progress = SILENT,
) -> TreatmentModel:
    """Close the crowns of `dentition`, and bind each jaw's gum to them.

    Args:
        dentition: Open or closed crowns, or whole teeth, in LPS mm.
        setup: A setup of these teeth. One without stages has two here: the start and the setup.
        gums: The scanned gum of each jaw, in the coordinates of `dentition`. A jaw without one gets a generated gum.
        models: Paths of the user's model files.
        progress: Receives progress reports.
    """
    models = tuple(models)
    fitted = fit_crowns(dentition, models)
    jaws = [jaw for jaw in ROWS if select_row(setup.transforms, jaw)]
    stages = setup.stages or (dict.fromkeys(setup.transforms, np.eye(4)), setup.transforms)
    reductions = read_reductions(setup.tables["ipr"]) if "ipr" in setup.tables else []
    implicit = _reconstruct_crowns(dentition, fitted, jaws, load_crown_model(models), progress.select_range(0, 0.4))
    crowns = map_in_threads(
        lambda fdi: close_crown(implicit[fdi], _iter_neighbours(fdi, implicit, stages, reductions)),
        implicit,
        progress.select_range(0.4, 0.6),
        "Closing the crowns",
    )
    frames = {j: fit_occlusal_frame(fitted, j) @ np.diag([-1, 1, -1, 1] if j == "upper" else [1] * 4) for j in jaws}

    def build_jaw_gingiva(jaw: Jaw) -> Gingiva:
        erupted = {f: crowns[f] for f in select_row(crowns, jaw) if not _is_submerged(fitted[f], setup, frames[jaw])}
        gum = _choose_gum(gums.get(jaw), [crown.gum_line for crown in erupted.values()], frames[jaw])
        cancellation = Progress(is_cancelled=progress.is_cancelled)  # Only the calling thread reports progress.
        return build_gingiva(gum, erupted, erupted.keys() - setup.transforms.keys(), frames[jaw], cancellation)

    gingiva = map_in_threads(build_jaw_gingiva, jaws, progress.select_range(0.6, 1), "Building the gum")
    trims = plan_trims(reductions, crowns, setup.transforms)
    return TreatmentModel(crowns, gingiva, frames, stages, trims, frozenset(f for f in crowns if fitted[f].rooted))


def _reconstruct_crowns(
    dentition: Dentition, fitted: Crowns, jaws: Sequence[Jaw], crown_model: CrownModel, progress: Progress
) -> dict[int, ImplicitCrown]:
    teeth = [fdi for jaw in jaws for fdi in select_row(fitted, jaw)]
    surfaces = {fdi: _extract_surface(dentition.teeth[fdi].mesh, fitted[fdi], crown_model) for fdi in teeth}

    def reconstruct_tooth(fdi: int) -> ImplicitCrown:
        area = sum(surfaces[other].areas.sum() for other in select_row(teeth, get_jaw(fdi)))
        voxel = max(_MIN_VOXEL_MM, np.sqrt(3 * area / _CROWN_FACE_BUDGET))  # marching cubes makes 3 faces per voxel²
        return reconstruct_crown(surfaces[fdi], fitted[fdi], voxel)

    return map_in_threads(reconstruct_tooth, teeth, progress, "Closing the crowns")


def _iter_neighbours(
    fdi: int, crowns: Mapping[int, ImplicitCrown], stages: Sequence[Transforms], reductions: Sequence[ContactReduction]
) -> Iterator[tuple[ImplicitCrown, Array]]:
    """Yield the neighbours of tooth `fdi` with their relative poses in sampled stages, until a contact is reduced."""
    row = select_row(stages[0], get_jaw(fdi))
    if fdi not in row:
        return
    for other in row[max(row.index(fdi) - 1, 0) : row.index(fdi) + 2]:
        end = min((item.stage for item in reductions if {*item.teeth} == {fdi, other}), default=len(stages))
        for stage in {*np.linspace(0, end - 1, _SAMPLED_STAGE_COUNT, dtype=int).tolist()} if other != fdi else ():
            yield crowns[other], invert_pose(stages[stage][fdi]) @ stages[stage][other]


def _extract_surface(mesh: Mesh, crown: Crown, crown_model: CrownModel) -> Mesh:
    """Return the part of `mesh` above the gum, or the top of the fitted `crown` if almost none of `mesh` is."""
    surface = extract_exposed_crown(mesh, crown, crown_model[get_tooth_type(crown.fdi)].exposure)
    if surface.areas.sum() > _MIN_CROWN_AREA_MM2 and len(surface.boundary):
        return surface
    return crown.closed.select_faces((crown.closed.face_centres - crown.centre) @ crown.occlusal > 0)


def _is_submerged(crown: Crown, setup: Setup, frame: Array) -> bool:
    """Check whether a CBCT's tooth ends far below the occlusal plane of `frame`, and so stays under the gum."""
    to_frame = invert_pose(frame) @ setup.transforms.get(crown.fdi, np.eye(4))
    return crown.rooted and transform_points(to_frame, crown.closed.points)[:, 2].max() < -_SUBMERGED_MM


def _choose_gum(gum: Mesh | None, gum_lines: Sequence[Array], frame: Array) -> Mesh:
    """Return `gum` if enough of it lies near `gum_lines`, and otherwise a generated gum."""
    if gum is not None:
        distances = KDTree(np.vstack(gum_lines)[::8]).query(gum.face_centres, distance_upper_bound=3.0)[0]
        if gum.areas[np.isfinite(distances)].sum() > _MIN_GUM_AREA_MM2 * len(gum_lines):
            return gum
    return generate_gum([transform_points(invert_pose(frame), line) for line in gum_lines]).moved(frame)
