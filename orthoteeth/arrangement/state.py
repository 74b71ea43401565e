"""The joint parameter vector of the jaws that are arranged together."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from orthoteeth.arrangement.arch import CURVE, LANDMARK_INDEX, Arch, ArchLayout, PerturbedLayout
from orthoteeth.geometry.least_squares import compute_jacobian, perturb_state
from orthoteeth.geometry.rigid import Array


class ArrangementState:
    """One arch, or the upper and the lower, at `parameters` and at each finite-difference perturbation of them.

    Arrays have the shape (1 + parameters, teeth, ...), and the unperturbed values at index 0. Without `is_perturbed`
    they have those values only.
    """

    def __init__(self, arches: Sequence[Arch], state: Array, is_perturbed: bool = True) -> None:
        self.arches, self.parameters = arches, state
        self.teeth = tuple(fdi for arch in arches for fdi in arch.teeth)
        sizes = np.array([CURVE.stop + 6 * len(arch.teeth) for arch in arches])
        parts = zip(arches, np.split(state, np.cumsum(sizes)[:-1]), strict=True)
        # Each jaw is computed for its own perturbations only.
        self.layouts = [
            PerturbedLayout(arch, perturb_state(part)) if is_perturbed else ArchLayout(arch, part[None])
            for arch, part in parts
        ]
        owners = np.r_[-1, np.repeat(np.arange(len(sizes)), sizes * is_perturbed)]
        self._batches = [np.cumsum(owners == jaw) * (owners == jaw) for jaw in range(len(sizes))]

    @cached_property
    def unperturbed(self) -> "ArrangementState":
        """This state without its perturbations, which is much faster to evaluate."""
        return ArrangementState(self.arches, self.parameters, is_perturbed=False)

    def concatenate(self, values: Sequence[Array]) -> Array:
        """Concatenate one array per layout along the tooth axis."""
        return np.concatenate([v.take(batch, axis=0) for v, batch in zip(values, self._batches, strict=True)], axis=1)

    def compute_per_tooth(self, function: Callable[[ArchLayout], Array]) -> Array:
        """Concatenate `function` of each layout, whose (batch, teeth, ...) values each depend on one tooth only."""
        return self.concatenate([layout.expand_batch(function(layout.compact)) for layout in self.layouts])

    @cached_property
    def poses(self) -> Array:
        return self.compute_per_tooth(lambda layout: layout.poses)

    @cached_property
    def slots(self) -> Array:
        return self.compute_per_tooth(lambda layout: layout.slots)

    @cached_property
    def landmarks(self) -> Array:
        return self.compute_per_tooth(lambda layout: layout.landmarks)

    @property
    def centres(self) -> Array:
        return self.poses[..., :3, 3]

    @cached_property
    def frame(self) -> Array:
        """The last jaw's frame: the lower's, where there are two."""
        layout = self.layouts[-1]
        return layout.expand_batch(layout.compact.frame[:, None], [np.zeros(1, int)] * 2)[self._batches[-1], 0]

    @cached_property
    def twists(self) -> Array:
        """The (6 * teeth, parameters) Jacobian of each tooth's rotation about its centre and of its translation."""
        twists = self.compute_per_tooth(_compute_twists)
        return compute_jacobian(twists.reshape(len(twists), -1))[1]

    def get_indices(self, *teeth: int) -> list[int]:
        """Return the indices of those `teeth` that are present."""
        return [self.teeth.index(fdi) for fdi in teeth if fdi in self.teeth]

    def get_landmarks(self, name: str, *teeth: int) -> Array:
        """Return the (batch, teeth, 3) landmark `name` of those `teeth` that are present."""
        return self.landmarks[:, self.get_indices(*teeth), LANDMARK_INDEX[name]]


def _compute_twists(layout: ArchLayout) -> Array:
    """Return the small rotations and translations (batch, teeth, 6) from the first poses of the batch."""
    changes = layout.poses[..., :3, :] - layout.poses[0, :, :3]
    skew = changes[..., :3] @ layout.poses[0, :, :3, :3].mT
    return np.concatenate([skew[..., [2, 0, 1], [1, 2, 0]], changes[..., 3]], axis=-1)
