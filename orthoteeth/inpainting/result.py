"""The result of root reconstruction."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from orthoteeth.anatomy.numbering import Jaw
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message
from orthoteeth.table import Table

# Names of the point data on every reconstructed tooth.
PREDICTED = "Predicted"  # 1 where the surface was predicted, 0 where it was measured
FROM_CBCT = "FromCBCT"  # 1 where it was measured by a CBCT and not by a scanner
UNCERTAINTY = "Uncertainty_mm"  # half-width of the 90% band, calibrated on simulation

ROOT_CAVEAT = Message("roots_are_estimates")


@dataclass(frozen=True)
class WholeTooth:
    """A tooth with its root.

    Attributes:
        mesh: One closed surface in mm, in the coordinates of the input.
        point_data: One value for each vertex under the names `Predicted`, `FromCBCT` and `Uncertainty_mm`.
    """

    mesh: Mesh
    point_data: Mapping[str, Array]

    @classmethod
    def from_arrays(cls, mesh: Mesh, predicted: Array, from_cbct: Array, uncertainty: Array) -> Self:
        """Create a tooth from two boolean vertex masks and the uncertainty in mm."""
        masks = {PREDICTED: predicted.astype(np.uint8), FROM_CBCT: from_cbct.astype(np.uint8)}
        return cls(mesh, masks | {UNCERTAINTY: uncertainty.astype(np.float32)})

    def moved(self, matrix: Array) -> Self:
        """Return the tooth transformed by a (4, 4) matrix."""
        return replace(self, mesh=self.mesh.moved(matrix))

    @property
    def has_cbct_root(self) -> bool:
        """Whether the point data mark the root as measured by a CBCT."""
        return FROM_CBCT in self.point_data and PREDICTED in self.point_data and not self.point_data[PREDICTED].any()


@dataclass(frozen=True)
class Reconstruction:
    """Whole teeth with their measurements.

    Attributes:
        teeth: By FDI number. Implants, pontics, unconfirmed teeth and crowns without a reliable axis are absent.
        tables: By name; `roots` has a row for each tooth.
        notes: Findings and notes for the user.
        bone: Each jaw's bone with its sockets filled, if the roots came from a CBCT that has it.
        silhouettes: For each tooth whose outline was used, the (n, 2) polygon of the reconstructed tooth projected into
            the panoramic, in the outlines' pixels. `moved` leaves them unchanged.
    """

    teeth: Mapping[int, WholeTooth]
    tables: Mapping[str, Table]
    notes: tuple[Message, ...]
    bone: Mapping[Jaw, Mesh] = field(default_factory=dict)
    silhouettes: Mapping[int, Array] = field(default_factory=dict)

    def moved(self, transforms: Mapping[int, Array]) -> Self:
        """Transform each tooth by its (4, 4) matrix, and omit teeth without one. The bone does not move."""
        teeth = {fdi: tooth.moved(transforms[fdi]) for fdi, tooth in self.teeth.items() if fdi in transforms}
        return replace(self, teeth=teeth)
