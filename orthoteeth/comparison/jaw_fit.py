"""Registration of a jaw's crowns to the same patient's CBCT teeth, from any pose. Predicted roots are not used."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT, estimate_jaw_frame, get_occlusal_sign
from orthoteeth.anatomy.numbering import ROWS, Jaw, format_tooth_numbers, select_row
from orthoteeth.errors import InputError
from orthoteeth.geometry.cloud import PointCloud, merge_clouds
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.registration import refine_poses
from orthoteeth.geometry.rigid import Array, fit_rigid, to_rotation_matrix
from orthoteeth.geometry.surface_fit import SurfaceFit, fit_surfaces
from orthoteeth.messages import Message
from orthoteeth.progress import SILENT, Progress
from orthoteeth.table import Table

# The limit on the median crown's misfit, by tooth count: a few teeth fit another patient's better than an arch does.
_TOOTH_COUNTS, _MAX_MISFIT_MM = (4, 9), (0.22, 0.32)
_MAX_OFFSET_MM = 0.5
_TOP_MM = 6.0  # height of the part of a tooth that represents its crown in the initial poses
_ROLLS = np.radians(np.arange(0, 360, 45))
_POINTS_PER_CROWN = 400


@dataclass(frozen=True)
class JawFit:
    """`fit.matrix` maps the crowns to the CBCT. The clouds of `fit` belong to `teeth`, in order."""

    teeth: list[int]
    fit: SurfaceFit

    @property
    def residual(self) -> float:
        return float(np.median(self.fit.residuals))

    @property
    def misfit(self) -> float:
        return float(np.median(self.fit.misfits))


def register_jaws(
    crowns: Mapping[int, Mesh], reference: Mapping[int, SurfaceIndex], progress: Progress = SILENT
) -> dict[Jaw, JawFit]:
    """Register each jaw in which `crowns` and `reference` share enough teeth. Raise InputError for a bad fit."""
    shared = crowns.keys() & reference.keys()
    jaws = [jaw for jaw in ROWS if len(select_row(shared, jaw)) >= MIN_TOOTH_COUNT]
    if not jaws:
        raise InputError(
            f"The scan ({format_tooth_numbers(crowns)}) and the CBCT ({format_tooth_numbers(reference)}) share too few "
            f"teeth to be registered. Give at least {MIN_TOOTH_COUNT} of one jaw in both, under the same numbers."
        )
    fits = {}
    for index, jaw in enumerate(jaws):
        progress(index / len(jaws), f"Registering the {jaw} jaw")
        fits[jaw] = jaw_fit = fit_jaw({fdi: crowns[fdi] for fdi in select_row(shared, jaw)}, reference)
        limit = np.interp(len(jaw_fit.teeth), _TOOTH_COUNTS, _MAX_MISFIT_MM)
        if jaw_fit.misfit > limit or abs(jaw_fit.fit.offset) > _MAX_OFFSET_MM:
            raise InputError(
                f"The {jaw} crowns do not fit the CBCT: at best they stay {max(jaw_fit.residual, jaw_fit.misfit):.2f} "
                f"mm from it, and the limit is {limit:.2f} mm. Check that both are this patient's, that the teeth have "
                "not moved in between, and that both are numbered alike."
            )
    return fits


def fit_jaw(crowns: Mapping[int, Mesh], reference: Mapping[int, SurfaceIndex]) -> JawFit:
    """Find the best fit of one jaw, without judging it."""
    teeth = {fdi: reference[fdi].mesh for fdi in crowns}
    model = _sample_meshes(crowns.values(), 40 * len(crowns))
    scene = _sample_meshes(teeth.values(), 1000 * len(crowns))
    poses, errors = refine_poses(model, scene, _make_initial_poses(crowns, teeth), [4, 3, 3, 2, 2, 1.5, 1, 1])
    pairs = [(PointCloud.sample_mesh(crown, _POINTS_PER_CROWN), reference[fdi]) for fdi, crown in crowns.items()]
    return JawFit(list(crowns), fit_surfaces(pairs, poses[errors.clip(max=0.6).mean(1).argmin()]))


def build_registration_table(fits: Mapping[Jaw, JawFit]) -> Table:
    rows = (
        (
            jaw,
            len(jaw_fit.teeth),
            *(round(mm, 3) + 0.0 for mm in (jaw_fit.residual, jaw_fit.fit.offset, jaw_fit.misfit)),
        )
        for jaw, jaw_fit in fits.items()
    )
    return Table(("jaw", "teeth", "residual_mm", "cbct_swell_mm", "misfit_mm"), tuple(rows))


def describe_registration(fits: Mapping[Jaw, JawFit]) -> list[Message]:
    return [
        Message("jaw_registered_to_cbct", jaw=j, count=len(f.teeth), residual_mm=f.residual) for j, f in fits.items()
    ]


def _sample_meshes(meshes: Collection[Mesh], count: int) -> PointCloud:
    """Sample about `count` points on all `meshes` together, uniformly by area."""
    density = count / sum(mesh.areas.sum() for mesh in meshes)
    return merge_clouds([PointCloud.sample_mesh(mesh, math.ceil(density * mesh.areas.sum())) for mesh in meshes])


def _make_initial_poses(crowns: Mapping[int, Mesh], teeth: Mapping[int, Mesh]) -> Array:
    """Match the tops of the teeth at several roll angles, because a few teeth in line leave the roll uncertain."""
    sign = get_occlusal_sign(next(iter(crowns)))
    centres = np.array([mesh.centre for mesh in teeth.values()])
    roll_axis = np.linalg.svd(centres - centres.mean(0))[2][0]
    occlusal_axes = to_rotation_matrix(np.outer(_ROLLS, roll_axis)) @ (estimate_jaw_frame(teeth)[:3, 2] * sign)
    source, target = (np.array([mesh.sample_points(300)[0] for mesh in meshes.values()]) for meshes in (crowns, teeth))
    source = _compute_occlusal_points(source, estimate_jaw_frame(crowns)[:3, 2] * sign)
    targets = np.array([_compute_occlusal_points(target, axis) for axis in occlusal_axes])
    return fit_rigid(np.broadcast_to(source, targets.shape), targets)


def _compute_occlusal_points(points: Array, occlusal_axis: Array) -> Array:
    """Return the centre of each tooth's top, from `points` (teeth, n, 3), and then the same centres 4 mm higher."""
    heights = points @ occlusal_axis
    is_top = heights > heights.max(1, keepdims=True) - _TOP_MM
    centres = np.einsum("tn,tnx->tx", is_top / is_top.sum(1, keepdims=True), points)
    return np.vstack([centres, centres + 4 * occlusal_axis])
