"""Training examples: sets of crowns with a real malocclusion and a distribution of treatment results."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orthoteeth.anatomy.crown import Crown, Crowns
from orthoteeth.anatomy.crown_model import CrownModel, get_mirror_matrix, load_crown_model
from orthoteeth.anatomy.numbering import ROWS, get_jaw, get_tooth_type, select_row
from orthoteeth.arrangement.arch import Arch
from orthoteeth.arrangement.bite import is_in_occlusion
from orthoteeth.arrangement.encoding import sample_shape
from orthoteeth.arrangement.estimation import LinearisedFinish, estimate_state
from orthoteeth.arrangement.ideal import compute_ideal_state
from orthoteeth.arrangement.impaction import find_impacted_teeth
from orthoteeth.arrangement.norms import Norms
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.arrangement.styles import compute_style_basis
from orthoteeth.arrangement.treatment_model import TreatmentModel
from orthoteeth.geometry.rigid import Array, fit_rigid, invert_pose

# Closed spaces in the altered crown sets, and their probabilities.
_EXTRACTIONS = {
    (): 0.8,
    (14, 24, 34, 44): 0.08,
    (15, 25, 35, 45): 0.02,
    (14, 24): 0.05,
    (31,): 0.03,
    (14, 24, 41): 0.02,
}


@dataclass(frozen=True)
class ArrangementExample:
    """One set of crowns. Arrays run over `teeth`, and offsets are (rotation vector, translation) in their frames."""

    problem: ArrangementProblem
    parameters: Array  # of the `ArrangementState` at `finish`
    shapes: Array  # (teeth, points, 3)
    real: Array  # (teeth, 4, 4): the result of a real treatment, or empty
    treatment: TreatmentModel
    finish: Array  # (teeth, 4, 4): the estimated result
    axes: Array  # of the last jaw at `finish`
    mean: Array  # (6 * teeth): of finished poses, as offsets from `finish`
    covariance: Array
    styles: Array  # (teeth, STYLES, 6): offsets per unit of each style

    @classmethod
    def from_parameters(
        cls, problem: ArrangementProblem, parameters: Array, shapes: Array, real: Array, norms: Norms
    ) -> "ArrangementExample":
        """Linearise the distribution of finishes under `norms` at the state with these `parameters`."""
        state = ArrangementState(problem.arches, parameters)
        finish = LinearisedFinish.from_state(problem, state, norms).compute_distribution(norms.treatment)
        _, basis = compute_style_basis(problem, state, finish.covariance)
        poses, axes = state.poses[0].copy(), state.frame[0, :3, :3].copy()
        styles = basis.reshape(len(basis), -1, 6).swapaxes(0, 1)
        return cls(
            problem, parameters, shapes, real, norms.treatment, poses, axes, finish.mean, finish.covariance, styles
        )

    def with_norms(self, norms: Norms) -> "ArrangementExample":
        """Return the example for `norms` with other offsets and another treatment model."""
        return self.from_parameters(self.problem, self.parameters, self.shapes, self.real, norms)

    @property
    def teeth(self) -> Array:
        """FDI numbers in row order."""
        return self.problem.teeth

    @cached_property
    def jaws(self) -> Array:
        return np.unique(self.teeth > 30).astype(int)

    @cached_property
    def covariance_factor(self) -> Array:
        return np.linalg.cholesky(self.covariance).astype(np.float32)


def iter_examples(
    cases: Mapping[str, Crowns], norms: Norms, points: int, variants: int
) -> Iterator[ArrangementExample]:
    """Yield each patient's jaws alone and together, with the real crowns and with `variants` altered sets."""
    rng = np.random.default_rng(0)
    model = load_crown_model()
    patients: dict[str, dict[int, Crown]] = {}
    for name, crowns in cases.items():
        impacted = {fdi for arch in _build_arches(crowns) for fdi in find_impacted_teeth(crowns, arch.jaw, norms)}
        patient = patients.setdefault(name.removesuffix("-upper").removesuffix("-lower"), {})
        patient.update({fdi: crown for fdi, crown in crowns.items() if fdi not in impacted})
    for patient in patients.values():
        for group in _iter_jaw_groups(patient):
            crowns = _place_in_occlusion(group, norms)
            yield _build_example(crowns, norms, points)
            for _ in range(variants):
                yield _build_example(_perturb_crowns(crowns, model, norms, rng), norms, points)


def iter_treated_examples(before: Crowns, after: Crowns, norms: Norms, points: int) -> Iterator[ArrangementExample]:
    """Yield one patient's examples. Both jaws have a real result only if they are in occlusion at both visits."""
    for group in _iter_jaw_groups(before):
        example = _build_example(_place_in_occlusion(group, norms), norms, points)
        if len(example.jaws) == 1 or (is_in_occlusion(before) and is_in_occlusion(after)):
            arches = _build_arches({fdi: after[fdi] for fdi in group})
            example = replace(example, real=np.vstack([arch.start for arch in arches]))
        yield example


def _build_arches(crowns: Crowns) -> tuple[Arch, ...]:
    return tuple(Arch.from_crowns(crowns, jaw) for jaw in ROWS if select_row(crowns, jaw))


def _iter_jaw_groups(crowns: Crowns) -> Iterator[Crowns]:
    jaws = [jaw for jaw in ROWS if select_row(crowns, jaw)]
    for jaw in jaws:
        yield {fdi: crown for fdi, crown in crowns.items() if get_jaw(fdi) == jaw}
    if len(jaws) == 2:
        yield crowns


def _place_in_occlusion(crowns: Crowns, norms: Norms) -> Crowns:
    """Register jaws that were scanned apart to an ideal occlusion of their crowns."""
    arches = _build_arches(crowns)
    if len(arches) == 1 or is_in_occlusion(crowns):
        return crowns
    transforms = {}
    for arch, layout in zip(arches, compute_ideal_state(arches, norms).layouts, strict=True):
        weights = np.where(arch.positions >= 4, 1, 0.2)  # the posterior teeth support the bite
        transforms[arch.jaw] = fit_rigid(arch.start[:, :3, 3], layout.poses[0, :, :3, 3], weights)
    return {fdi: crown.moved(transforms[get_jaw(fdi)]) for fdi, crown in crowns.items()}


def _perturb_crowns(crowns: Crowns, model: CrownModel, norms: Norms, rng: np.random.Generator) -> Crowns:
    """Change the shapes symmetrically, and sometimes remove teeth and close their spaces."""
    codes = rng.normal(0, 0.55, (16, len(model[0].modes)))
    pattern = list(_EXTRACTIONS)[rng.choice(len(_EXTRACTIONS), p=list(_EXTRACTIONS.values()))]
    extracted = set(pattern) & set(crowns) if len(crowns) >= 14 else set()
    altered = {}
    for fdi, crown in crowns.items():
        if fdi not in extracted:
            crown_type = model[get_tooth_type(fdi)]
            change = crown_type.build_shape(codes[get_tooth_type(fdi)]).points - crown_type.mean
            axes = (crown.frame @ get_mirror_matrix(fdi))[:3, :3]
            altered[fdi] = crown_type.build_crown(fdi, crown.closed.points + change @ axes.T, crown.seen)
    if not extracted:
        return altered
    arches = _build_arches(altered)
    state = compute_ideal_state(arches, norms)
    transforms = state.poses[0] @ invert_pose(np.vstack([arch.start for arch in arches]))
    return {fdi: altered[fdi].moved(transform) for fdi, transform in zip(state.teeth, transforms, strict=True)}


def _build_example(crowns: Crowns, norms: Norms, points: int) -> ArrangementExample:
    problem = ArrangementProblem(_build_arches(crowns), norms, Plan())
    state = estimate_state(problem)
    shapes = np.array([sample_shape(crowns[fdi], points) for fdi in state.teeth])
    return ArrangementExample.from_parameters(problem, state.parameters, shapes, np.empty(0), norms)
