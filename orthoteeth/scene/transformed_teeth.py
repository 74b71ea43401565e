"""A result whose teeth are kept as scanned, each under its own transform node."""

from collections.abc import Iterator, Mapping

import numpy as np

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.arrangement.result import Transforms
from orthoteeth.geometry.rigid import Array, invert_pose, rotate_about_pivot, to_rotation_vector, transform_points
from orthoteeth.scene import nodes
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.tooth_models import ToothModels

_MATRIX_TOLERANCE = 1e-3  # Saved sequences keep six digits.


class TransformedTeeth(ToothModels):
    def add_teeth(
        self, dentition: Dentition, transforms: Transforms, folder: int, fields: Mapping[str, Mapping[int, Array]]
    ) -> Iterator[None]:
        """Add a model and a transform for each tooth. `fields` holds point data by array name and FDI number."""
        transform_folder = self.add_folder("Movements", folder)
        self.set_value("transforms", transforms)
        for fdi, matrix in transforms.items():
            transform = nodes.add_node("vtkMRMLLinearTransformNode", f"{fdi} movement - {self.title}", transform_folder)
            nodes.set_matrix(self.own_node(f"Transform{fdi}", transform), matrix)
            point_data = {name: values[fdi] for name, values in fields.items() if fdi in values}
            self.add_tooth(fdi, dentition.teeth[fdi], folder, point_data).SetAndObserveTransformNodeID(
                transform.GetID()
            )
            yield

    @property
    def transform_nodes(self) -> dict[int, Node]:
        return self.get_tooth_references("Transform")

    @property
    def registration(self) -> Transforms:
        """Each tooth's transform at the start: the identity, unless its jaw was registered to a bite scan."""
        stored = self.get_tooth_values("registration")
        return {fdi: np.array(stored.get(fdi, np.eye(4))) for fdi in self.signatures}

    @property
    def blend_fraction(self) -> float:
        """The displayed fraction of the movement: 0 is before, and 1 is after."""
        return self.get_value("share", 1.0)

    def set_blend_fraction(self, fraction: float) -> None:
        """Display `fraction` of the movement. Manually adjusted teeth keep their poses."""
        adjusted, matrices = self.find_adjusted_teeth(), self._interpolate_transforms(fraction)
        self.set_value("share", fraction)
        for fdi, transform in self.transform_nodes.items():
            if fdi not in adjusted:
                nodes.set_matrix(transform, matrices[fdi])

    def find_adjusted_teeth(self) -> set[int]:
        """Return the teeth that are neither at their computed poses nor at the displayed fraction of them."""
        final, blended = self.transforms, self._interpolate_transforms(self.blend_fraction)
        current = {fdi: nodes.get_matrix(transform) for fdi, transform in self.transform_nodes.items()}
        return {fdi for fdi, matrix in current.items() if not is_among_matrices(matrix, [final[fdi], blended[fdi]])}

    def _interpolate_transforms(self, fraction: float) -> Transforms:
        """Translate each tooth's centre linearly, and rotate it at a constant rate."""
        if fraction == 1:
            return self.transforms
        starts, signatures, matrices = self.registration, self.signatures, {}
        for fdi, end in self.transforms.items():
            motion = end @ invert_pose(starts[fdi])
            centre = transform_points(starts[fdi], np.array(signatures[fdi][:3]))
            rotation, translation = to_rotation_vector(motion), transform_points(motion, centre) - centre
            matrices[fdi] = rotate_about_pivot(centre, fraction * rotation, fraction * translation) @ starts[fdi]
        return matrices


def is_among_matrices(matrix: Array, candidates: list[Array]) -> bool:
    return any(np.abs(matrix - candidate).max() < _MATRIX_TOLERANCE for candidate in candidates)
