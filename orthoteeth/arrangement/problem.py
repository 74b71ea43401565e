"""The jaws to arrange together, and the plan resolved for each tooth and each pair of neighbours."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw, get_side, get_tooth_position
from orthoteeth.arrangement.arch import LANDMARK_INDEX, Arch, ArchLayout
from orthoteeth.arrangement.movement_prior import measure_severity
from orthoteeth.arrangement.norms import ArchFeatures, Norms, fit_arch_state
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.state import ArrangementState
from orthoteeth.geometry.rigid import Array, invert_pose, transform_points

MIN_KEPT_SPACE_MM = 2.0  # a missing tooth's space is closed if it is narrower
MAX_ANTERIOR_IPR_MM, MAX_POSTERIOR_IPR_MM = 0.5, 1.0


@dataclass(frozen=True, eq=False)
class ArrangementProblem:
    """`arches` hold the teeth to arrange. Arrays are indexed by those teeth, or by `pairs`."""

    arches: tuple[Arch, ...]
    norms: Norms
    plan: Plan
    artificial: Collection[int] = ()  # implants and pontics

    @cached_property
    def teeth(self) -> Array:
        return np.concatenate([arch.teeth for arch in self.arches])

    @cached_property
    def positions(self) -> Array:
        return self.teeth % 10

    @cached_property
    def sides(self) -> Array:
        return np.concatenate([arch.sides for arch in self.arches])

    @cached_property
    def upper(self) -> Array:
        return self.teeth < 30

    @cached_property
    def features(self) -> list[ArchFeatures]:
        return [ArchFeatures(arch) for arch in self.arches]

    @cached_property
    def start(self) -> Array:
        return np.concatenate([arch.start for arch in self.arches])

    @cached_property
    def start_landmarks(self) -> Array:
        return transform_points(self.start, np.concatenate([arch.landmarks for arch in self.arches]))

    @cached_property
    def start_layouts(self) -> list[ArchLayout]:
        return [ArchLayout(arch, fit_arch_state(arch, self.norms, arch.start)) for arch in self.arches]

    @cached_property
    def start_slots(self) -> Array:
        return np.concatenate([layout.slots for layout in self.start_layouts])

    @cached_property
    def severity(self) -> Array:
        axes = self.start_layouts[-1].frame[:3, :3]
        return measure_severity(self.norms.treatment, self.teeth, self.start_landmarks, axes)

    @cached_property
    def untreated(self) -> Array:
        in_other_arch = np.where(self.upper, self.plan.arches == "lower", self.plan.arches == "upper")
        return in_other_arch | ((self.plan.scope == "anterior") & (self.positions > 3))

    @cached_property
    def anchored(self) -> Array:
        """The free posterior teeth that keep their occlusion, because the setup has only three lower incisors.

        Such a dentition cannot intercuspate normally. A plan that moves the posterior teeth overrides this.
        """
        plan, has_space = self.plan, np.abs(self.start_gaps - self.kept_spaces) > MIN_KEPT_SPACE_MM
        moves_posterior_teeth = (
            plan.scope != "auto"
            or plan.molar_class != "auto"
            or plan.arch_width_change_mm
            or any(get_tooth_position(fdi) > 3 for fdi in (*plan.movements, *plan.placed))
            or has_space[self.positions[self.pairs[1]] > 3].any()
        )
        lost = [sum(self.count_lost_teeth(jaw, side, 3) for side in (-1, 1)) for jaw in ROWS]
        is_limited = len(self.arches) == 2 and lost == [0, 1] and not moves_posterior_teeth
        return is_limited & (self.positions > 3) & ~self.locked

    @cached_property
    def locked(self) -> Array:
        return np.isin(self.teeth, [*self.plan.lock, *self.plan.placed, *self.artificial]) | self.untreated

    @cached_property
    def locked_poses(self) -> Array:
        """The final poses of locked teeth, and the start poses of the others."""
        return self.compute_transforms(self.start) @ self.start

    @cached_property
    def pairs(self) -> Array:
        """(2, pairs): the indices of the mesial and the distal neighbours."""
        return self.concatenate_indices([np.array(jaw.pairs) for jaw in self.features])

    @cached_property
    def start_steps(self) -> Array:
        """The (pairs, CONTACT_FEATURES) offsets between facing landmarks in the input."""
        layouts = zip(self.features, self.start_layouts, strict=True)
        return np.concatenate([features.compute_contact_steps(layout) for features, layout in layouts])

    @property
    def start_gaps(self) -> Array:
        return self.start_steps[:, 0]

    @cached_property
    def absent(self) -> list[tuple[int, ...]]:
        """For each pair, the absent teeth between them."""
        absent_teeth = []
        for pair in self.teeth[self.pairs.T].tolist():
            order = ROWS[get_jaw(pair[0])]
            first, last = sorted(map(order.index, pair))
            absent_teeth.append(order[first + 1 : last])
        return absent_teeth

    @cached_property
    def kept_spaces(self) -> Array:
        """For each pair, the width of the space that stays between them, or zero.

        Unless the plan gives their widths, adjacent absent teeth share the input's space equally.
        """
        widths = np.zeros(len(self.absent))
        for index, (teeth, gap) in enumerate(zip(self.absent, self.start_gaps, strict=True)):
            kept = set(teeth) - self.plan.closed_spaces
            width = sum(self.plan.space_widths.get(fdi, gap / len(teeth)) for fdi in kept)
            if width >= MIN_KEPT_SPACE_MM or kept & set(self.plan.space_widths):
                widths[index] = width
        return widths

    @cached_property
    def in_contact(self) -> Array:
        return self.kept_spaces == 0

    @cached_property
    def closure_sites(self) -> Array:
        """Whether the plan closes a space between each pair."""
        return np.array([bool({*teeth} & self.plan.closed_spaces) for teeth in self.absent])

    @cached_property
    def max_reductions(self) -> Array:
        """For each pair, the maximum interproximal reduction of both teeth together, in mm."""
        fixed = np.isin(self.teeth, list(self.artificial))[self.pairs].any(0) | self.untreated[self.pairs[0]]
        excluded = [(a, b) in self.plan.no_ipr or (b, a) in self.plan.no_ipr for a, b in self.teeth[self.pairs.T]]
        limits = np.where(self.positions[self.pairs[0]] <= 3, MAX_ANTERIOR_IPR_MM, MAX_POSTERIOR_IPR_MM)
        return limits * (self.in_contact & ~fixed & ~np.array(excluded))

    def compute_transforms(self, poses: Array) -> Array:
        """Return the transforms from the input to `poses`. Those of locked teeth are exact."""
        fixed = np.array([self.plan.placed.get(fdi, np.eye(4)) for fdi in self.teeth.tolist()])
        return np.where(self.locked[:, None, None], fixed, poses @ invert_pose(self.start))

    def concatenate_indices(self, indices: Sequence[Array]) -> Array:
        """Convert per-arch tooth indices to indices into `teeth`, and concatenate them."""
        return np.hstack([local + jaw * len(self.arches[0].teeth) for jaw, local in enumerate(indices)])

    def compute_deviations(self, layouts: Sequence[ArchLayout]) -> list[Array]:
        return [
            jaw.compute_deviations(layout, self.norms.means) for jaw, layout in zip(self.features, layouts, strict=True)
        ]

    def get_feature_values(self, table: Array) -> Array:
        """Look up every feature in a (features, tooth types) `table`."""
        return np.concatenate([table[features.cells] for features in self.features])

    def select_features(self, *names: str) -> Array:
        return np.concatenate([features.select(*names) for features in self.features])

    def compute_contact_steps(self, state: ArrangementState) -> Array:
        return state.concatenate(
            [jaw.compute_contact_steps(layout) for jaw, layout in zip(self.features, state.layouts, strict=True)]
        )

    def count_lost_teeth(self, jaw: Jaw, side: int, before: int) -> int:
        """Count the absent teeth mesial to the position `before` in a quadrant whose spaces end up closed."""
        lost = [
            fdi for teeth, in_contact in zip(self.absent, self.in_contact, strict=True) if in_contact for fdi in teeth
        ]
        return sum(get_jaw(fdi) == jaw and get_side(fdi) == side and get_tooth_position(fdi) < before for fdi in lost)

    def get_closure(self, jaw: Jaw, side: int) -> float:
        """Return the space in mm that the plan closes in a quadrant, or opens if negative."""
        in_quadrant = ((self.upper == (jaw == "upper")) & (self.sides == side))[self.pairs].mean(0)
        prescribed = [bool(set(teeth) & set(self.plan.space_widths)) for teeth in self.absent]
        return float(in_quadrant @ ((self.start_gaps - self.kept_spaces) * (self.closure_sites | prescribed)))

    def get_start_landmark(self, name: str, selected: Array | list[int]) -> Array:
        return self.start_landmarks[selected, LANDMARK_INDEX[name]]
