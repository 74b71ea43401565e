"""Learn the norms of well-aligned arches: python -m training.arrangement.norms"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.numbering import ROWS
from orthoteeth.arrangement.arch import CURVE, MEAN_CURVE, Arch, ArchLayout
from orthoteeth.arrangement.norms import (
    CONTACT_FEATURES,
    FEATURE_INDEX,
    FEATURE_NAMES,
    FORM_FEATURES,
    TOOTH_FEATURES,
    ArchFeatures,
    Norms,
    fit_arch_state,
)
from orthoteeth.geometry.least_squares import compute_jacobian, perturb_state
from orthoteeth.geometry.rigid import Array, compute_pose_errors
from orthoteeth.networks.weights import BUNDLED_DIRECTORY, Weights
from training.arches import fit_training_crowns

ARCH_COUNT = 48  # the most regular ones, of both jaws together
MIN_ARCH_COUNT = 3  # of one jaw, to adapt its norms
FINISHED_WEIGHT = 4.0  # how many natural arches a finished one counts for
_TABLES = ("means", "weights", "spreads")
_GROUPS = np.repeat(np.arange(4), [3, 5, 3, 5])  # front and back teeth of each jaw
_IRREGULARITY = ("contact_out", "contact_height", "ridge_out", "mirror_ridges_turn", "mirror_cusps_slope")


def learn_norms(cases: Mapping[str, Crowns]) -> Norms:
    norms = _build_initial_norms()
    candidates = [
        (arch, FINISHED_WEIGHT if name.startswith("arch") else 1.0)
        for name, crowns in cases.items()
        for arch in select_complete_arches(crowns)
    ]
    best = sorted(candidates, key=lambda entry: _measure_irregularity(entry[0], norms))[:ARCH_COUNT]
    for _ in range(3):
        for jaw in ROWS:
            arches, arch_weights = zip(*(entry for entry in best if entry[0].jaw == jaw), strict=True)
            layouts = [ArchLayout(arch, fit_arch_state(arch, norms, arch.start)) for arch in arches]
            norms = _fit_moments(norms, layouts, np.array(arch_weights))
            norms = _fit_weights(norms, layouts, np.array(arch_weights))
    return _copy_to_third_molars(norms)


def adapt_norms(prior: Norms, finished: Sequence[Arch]) -> Norms:
    """Interpolate from `prior` toward the norms of `finished`, in proportion to the numbers of arches."""
    norms = start = prior.apply_offsets()
    for jaw in ROWS:
        if len(arches := [arch for arch in finished if arch.jaw == jaw]) >= MIN_ARCH_COUNT:
            layouts = [ArchLayout(arch, fit_arch_state(arch, norms, arch.start)) for arch in arches]
            for learned in (_fit_moments, _fit_weights):
                new, blend = learned(norms, layouts, np.ones(len(arches))), len(arches) / (len(arches) + ARCH_COUNT / 2)
                tables = {name: vars(norms)[name] + blend * (vars(new)[name] - vars(norms)[name]) for name in _TABLES}
                norms = replace(norms, **tables)
    return prior if norms is start else _copy_to_third_molars(norms)


def select_complete_arches(crowns: Crowns) -> list[Arch]:
    """Return the arches that have every tooth up to the second molars."""
    rows = {jaw: order[1:-1] for jaw, order in ROWS.items() if set(order[1:-1]) <= set(crowns)}
    return [Arch.from_crowns({fdi: crowns[fdi] for fdi in teeth}, jaw) for jaw, teeth in rows.items()]


def export_norm_weights(norms: Norms) -> Weights:
    return Weights("norms", asdict(norms.treatment), {name: vars(norms)[name] for name in (*_TABLES, "offsets")})


def _copy_to_third_molars(norms: Norms) -> Norms:
    """Give third molars the second molars' values, because too few of them are aligned."""
    for table, factor in ((norms.means, 1), (norms.weights, 0.7), (norms.spreads, 1.5)):
        table[:, 7::8] = factor * table[:, 6::8]
    return norms


def _build_initial_norms() -> Norms:
    """Return minimal norms that fit a curve through the contact points."""
    angular = [name.endswith(("torque", "tip", "rotation")) or name in FORM_FEATURES for name in FEATURE_NAMES]
    spreads = np.tile(np.where(angular, 0.12, 1.0)[:, None], 16)
    used = np.isin(
        FEATURE_NAMES, ["contacts_out", "cusp_height", "mirror_along", "mirror_centre_height", *FORM_FEATURES[:7]]
    )
    means = np.zeros_like(spreads)
    means[FEATURE_INDEX["heading_0"] : FEATURE_INDEX["bend_0"]] = MEAN_CURVE[:, None]
    return Norms(means, used[:, None] / spreads, spreads)


def _measure_irregularity(arch: Arch, norms: Norms) -> float:
    features = ArchFeatures(arch)
    deviations = features.compute_deviations(ArchLayout(arch, fit_arch_state(arch, norms, arch.start)), norms.means)
    return float(np.abs(deviations[features.select(*_IRREGULARITY)]).mean())


def _fit_moments(norms: Norms, layouts: Sequence[ArchLayout], arch_weights: Array) -> Norms:
    """Estimate robust means and spreads. Differences between teeth, and midline offsets, have zero mean."""
    features = ArchFeatures(layouts[0].arch)
    cells, means, spreads = features.cells, norms.means.copy(), norms.spreads.copy()
    at_midline = features.select(*CONTACT_FEATURES) & (features.arch.positions[features.index[1]] == 1)
    has_mean = features.select(*TOOTH_FEATURES, *CONTACT_FEATURES, *FORM_FEATURES[:5]) & ~at_midline
    minimum = features.select(*FORM_FEATURES) * np.radians(
        2.5
    )  # a fitted curve is drawn to the mean where teeth say little
    same = (np.array(cells)[:, :, None] == np.array(cells)[:, None]).all(0)  # left and right share a cell

    def average(values: Array, weights: Array) -> Array:
        return same @ (weights * values).sum(0) / (same @ np.broadcast_to(weights, values.shape).sum(0))

    for _ in range(4):
        deviations = np.array([ArchFeatures(layout.arch).compute_deviations(layout, means) for layout in layouts])
        spreads[cells] = np.maximum(np.sqrt(np.pi / 2) * average(np.abs(deviations), arch_weights[:, None]), minimum)
        means[cells] += has_mean * average(
            deviations, arch_weights[:, None] / (1 + (deviations / spreads[cells] / 2.5) ** 2)
        )
    return replace(norms, means=means, spreads=spreads)


def _fit_weights(norms: Norms, layouts: Sequence[ArchLayout], arch_weights: Array, steps: int = 80) -> Norms:
    """Maximise the likelihood of the poses, linearised at each arch, with jaw frame and curve marginalised."""
    cells = ArchFeatures(layouts[0].arch).cells
    linear = [_linearise_layout(layout, norms) for layout in layouts]
    values, by_state, by_curve = (torch.tensor(np.array(part)) for part in zip(*linear, strict=True))
    by_kind, by_group, by_type = (torch.zeros(len(FEATURE_NAMES), n, requires_grad=True) for n in (1, 4, 16))
    optimiser = torch.optim.Adam([by_kind, by_group, by_type], 0.12)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    freedom, tail = by_state.shape[-1] - CURVE.stop, 30
    for _ in range(steps):
        weights = (0.4 * torch.exp(by_kind + by_group[:, _GROUPS] + by_type) / torch.tensor(norms.spreads))[cells]
        (here, here_volume), (best, volume) = (
            _compute_marginal(values, rows, weights) for rows in (by_curve, by_state)
        )
        negative_log_likelihood = ((tail + freedom) * torch.log1p((here - best) / tail) + here_volume - volume) / 2
        prior = 0.3 * by_kind.square().sum() + 3 * by_group.square().sum() + 12 * by_type.square().sum()
        optimiser.zero_grad()
        (torch.tensor(arch_weights / arch_weights.mean()) @ negative_log_likelihood + prior / 2).backward()
        optimiser.step()
        schedule.step()
    table = norms.weights.copy()
    table[cells] = weights.detach().numpy()
    return replace(norms, weights=table)


def _linearise_layout(layout: ArchLayout, norms: Norms) -> tuple[Array, Array, Array]:
    """Return the deviations, their Jacobian by the parameters, and that by the curve at constant tooth poses."""
    probe, head = ArchLayout(layout.arch, perturb_state(layout.state)), CURVE.stop
    values, rows = compute_jacobian(ArchFeatures(layout.arch).compute_deviations(probe, norms.means))
    movements = compute_jacobian(compute_pose_errors(probe.poses, layout.poses).reshape(len(probe.state), -1))[1]
    still = np.vstack([np.eye(head), -np.linalg.solve(movements[:, head:], movements[:, :head])])
    return values, rows[:, CURVE.start :], rows @ still


def _compute_marginal(
    values: torch.Tensor, rows: torch.Tensor, weights: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the minimum of a weighted sum of squares, and the log determinant of its Hessian."""
    values, rows = values * weights, rows * weights[:, None]
    factor = torch.linalg.cholesky(rows.mT @ rows + 1e-6 * torch.eye(rows.shape[-1]))
    gain = torch.linalg.solve_triangular(factor, rows.mT @ values[..., None], upper=False)
    return values.square().sum(1) - gain.square().sum((1, 2)), 2 * factor.diagonal(dim1=1, dim2=2).log().sum(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=BUNDLED_DIRECTORY / "norms.npz")
    export_norm_weights(learn_norms(fit_training_crowns())).save(parser.parse_args().output)


if __name__ == "__main__":
    main()
