"""The reconstruction methods that the accuracy table compares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from vtkmodules.vtkFiltersModeling import vtkButterflySubdivisionFilter

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh, to_polydata
from orthoteeth.inpainting.decoding import decode_surfaces, find_codes
from orthoteeth.inpainting.estimation import DentitionEstimate, estimate_shapes
from orthoteeth.inpainting.network import ToothInpaintor
from orthoteeth.inpainting.pipeline import attach_to_crowns
from orthoteeth.inpainting.shape_space import ShapeSpace, get_default_root_count
from training.inpainting.evaluation_case import EvaluationCase

_SIZE_MODE_COUNT = 5
_UNGUIDED_MARGIN_MM = 4.0  # an unguided tooth can be larger than the template that gives its pose

type FitKind = Literal["template", "gaussian", "joint"]


@dataclass(frozen=True)
class Method:
    """One row of the table. The paper's networks take their pose, and nothing else, from the template fit."""

    fit: FitKind
    outlines: bool
    network: bool = False
    adversarial: bool = False
    deformed: bool = True

    @property
    def is_default(self) -> bool:
        return self.network and self.fit == "joint"


METHODS = {
    "template": Method("template", outlines=False),
    "gaussian": Method("gaussian", outlines=False),
    "bNet": Method("template", outlines=False, network=True, deformed=False),
    "joint": Method("joint", outlines=False),
    "default": Method("joint", outlines=False, network=True, adversarial=True),
    "template-P": Method("template", outlines=True),
    "gaussian-P": Method("gaussian", outlines=True),
    "bNet-P": Method("template", outlines=True, network=True, deformed=False),
    "bNet-P-D": Method("template", outlines=True, network=True, adversarial=True, deformed=False),
    "FullNet": Method("template", outlines=True, network=True, adversarial=True),
    "joint-P": Method("joint", outlines=True),
    "default-P": Method("joint", outlines=True, network=True, adversarial=True),
}


def estimate_baseline_shapes(
    space: ShapeSpace, case: EvaluationCase, kind: FitKind, outlines: bool
) -> DentitionEstimate:
    """Fit the shape space. A template is a type's mean with the default root count, and only the size modes."""
    root_counts = {}
    if kind == "template":
        is_size_mode = np.arange(space.models[0].modes.shape[2]) < _SIZE_MODE_COUNT
        space = replace(space, models=[replace(model, modes=model.modes * is_size_mode) for model in space.models])
        root_counts = {fdi: get_default_root_count(fdi) for fdi in case.crowns}
    return estimate_shapes(space, case.crown_set, case.outlines if outlines else {}, root_counts, joint=kind == "joint")


def reconstruct_baseline(method: Method, network: ToothInpaintor, fit: DentitionEstimate) -> Mapping[int, Mesh]:
    """Return the closed teeth of a method other than the default."""
    teeth = {}
    if method.network:
        codes = find_codes(network, fit, guided=False, adversarial=method.adversarial)
        teeth = decode_surfaces(network, codes, fit.estimates, margin_mm=_UNGUIDED_MARGIN_MM)
    else:
        for fdi, estimate in fit.estimates.items():
            # Stitching expects about the resolution of the decoder's meshes.
            subdivided = to_mesh(run_filter(vtkButterflySubdivisionFilter(), to_polydata(estimate.shape)))
            teeth[fdi] = subdivided.moved(estimate.pose)
    return attach_to_crowns(teeth, fit.crown_set.crowns) if method.deformed else teeth
