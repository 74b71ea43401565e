"""The Gaussian shape space of whole teeth: one point distribution model for each tooth type and root count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from orthoteeth.anatomy.numbering import get_jaw, get_tooth_position, get_tooth_type
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.control_points import ControlPoints
from orthoteeth.inpainting.surfaces import compute_vertex_areas

CROWN_MM = 7.0  # depth below the cusp tips that counts as the crown when teeth are aligned

# The supported root counts of each tooth type.
ROOT_COUNTS = (
    *[(1,), (1,), (1,), (2, 1), (1, 2), (3, 2, 1), (3, 2, 1), (3, 2, 1)],
    *[(1,), (1,), (1,), (1,), (1,), (2, 1), (2, 1), (2, 1)],
)
DEFAULT_ROOT_COUNTS = (1, 1, 1, 2, 1, 3, 3, 1, 1, 1, 1, 1, 1, 2, 2, 2)
# Pairs of tooth type and root count. Model files refer to them by index.
SHAPE_CLASSES = tuple((tooth_type, count) for tooth_type, counts in enumerate(ROOT_COUNTS) for count in counts)


def get_default_root_count(fdi: int) -> int:
    """Return the root count that a tooth gets if neither the user nor an outline gives one."""
    return DEFAULT_ROOT_COUNTS[get_tooth_type(fdi)]


@dataclass(frozen=True, eq=False)
class ToothShapeModel:
    """A linear model of a tooth of quadrant 1 or 3, in mm, with x mesial, y buccal and z occlusal."""

    index: int  # into SHAPE_CLASSES
    mean: Array  # (vertices, 3)
    faces: Array
    modes: Array  # (vertices, 3, modes) in single precision, each scaled to one standard deviation
    traits: Array  # (modes, traits): loadings on the latent traits that correlate between one patient's teeth
    mean_rotation: Array  # (3, 3): the model's axes in the jaw frame, averaged over patients
    mean_root_offset: Array  # (2,): mesial and buccal offset of the root from the midpoint of the adjacent roots

    @property
    def root_count(self) -> int:
        return SHAPE_CLASSES[self.index][1]

    @cached_property
    def mesh(self) -> Mesh:
        """The mean shape."""
        return Mesh(self.mean, self.faces)

    @cached_property
    def depth(self) -> Array:
        """Distance of each vertex of the mean shape below the cusp tips."""
        return self.mean[:, 2].max() - self.mean[:, 2]

    @cached_property
    def areas(self) -> Array:
        """The area of the mean shape at each vertex."""
        return compute_vertex_areas(self.mesh)

    @cached_property
    def root_weights(self) -> Array:
        """Vertex weights that give the root's centroid."""
        areas = self.areas * (self.depth > CROWN_MM + 1)
        return areas / areas.sum()

    @cached_property
    def axis_weights(self) -> Array:
        """Vertex weights that give the vector from the crown's centroid to the root's."""
        areas = self.areas * (self.depth < CROWN_MM)
        return self.root_weights - areas / areas.sum()

    @cached_property
    def root_modes(self) -> Array:
        """(3, modes) displacements of the root's centroid."""
        return np.tensordot(self.root_weights.astype(np.float32), self.modes, 1)

    @cached_property
    def axis_modes(self) -> Array:
        """(3, modes) changes of the vector from the crown's centroid to the root's."""
        return np.tensordot(self.axis_weights.astype(np.float32), self.modes, 1)

    @cached_property
    def control_points(self) -> ControlPoints:
        return ControlPoints.from_mesh(self.mesh, self.depth <= CROWN_MM)

    def compute_vertices(self, code: Array) -> Array:
        """Return the vertices of the shape with the (modes,) coefficients `code`."""
        return self.mean + (self.modes.reshape(-1, len(code)) @ code.astype(np.float32)).reshape(-1, 3)

    def build_mesh(self, code: Array) -> Mesh:
        """Return the shape with the (modes,) coefficients `code`."""
        return Mesh(self.compute_vertices(code), self.faces)


def compute_tooth_correlations(teeth: Sequence[int]) -> Array:
    """Return (3, teeth, teeth) correlation kernels: same patient, nearby position, and contralateral tooth."""
    positions = np.array([get_tooth_position(fdi) for fdi in teeth])
    is_upper = np.array([get_jaw(fdi) == "upper" for fdi in teeth])
    steps, same_jaw = np.abs(positions[:, None] - positions), is_upper[:, None] == is_upper
    return np.array([np.ones_like(steps), np.exp(-steps / 2) * np.where(same_jaw, 1, 0.3), same_jaw & (steps == 0)])


@dataclass(frozen=True, eq=False)
class ShapeSpace:
    """The shape models of all classes, and their correlations within a patient."""

    models: Sequence[ToothShapeModel]  # in the order of SHAPE_CLASSES
    variance_shares: Array  # (3, traits): the fraction of each trait's variance under each correlation kernel

    def get_model(self, fdi: int, root_count: int) -> ToothShapeModel:
        """Return the shape model of a tooth with `root_count` roots."""
        return self.models[SHAPE_CLASSES.index((get_tooth_type(fdi), root_count))]

    def compute_covariance(self, models: Mapping[int, ToothShapeModel], mode_count: int) -> Array:
        """Return the prior covariance of the leading `mode_count` modes of one patient's teeth, given by FDI number."""
        traits = np.vstack([model.traits[:mode_count] for model in models.values()]).astype(np.float32)
        count, size = len(models), len(traits) // len(models)
        blocks = np.zeros((count, size, count, size), np.float32)
        for kernel, shares in zip(compute_tooth_correlations(list(models)), self.variance_shares, strict=True):
            loadings = traits * np.sqrt(shares.astype(np.float32))
            blocks += (loadings @ loadings.T).reshape(blocks.shape) * kernel.astype(np.float32)[:, None, :, None]
        blocks[np.arange(count), :, np.arange(count)] = np.eye(size)
        return blocks.reshape(len(traits), -1).astype(float)

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays of a model file. Each mode is quantised to int8 with its own step."""
        arrays = {"sharing": self.variance_shares}
        for model in self.models:
            steps = np.maximum(np.abs(model.modes).max((0, 1)) / 127, 0.006)
            parts = {"mean": model.mean.astype(np.float32), "faces": model.faces.astype(np.int16), "steps": steps}
            parts |= {"modes": np.round(model.modes / steps).astype(np.int8).T.copy(), "turn": model.mean_rotation}
            parts |= {"traits": model.traits.astype(np.float16), "bow": model.mean_root_offset}
            arrays |= {f"form{model.index}.{name}": array for name, array in parts.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Restore the result of `to_arrays`."""
        models, names = [], ("mean", "faces", "modes", "steps", "traits", "turn", "bow")
        for index in range(len(SHAPE_CLASSES)):
            mean, faces, modes, steps, *rest = (arrays[f"form{index}.{name}"] for name in names)
            modes = modes.T.copy() * steps.astype(np.float32)
            models.append(ToothShapeModel(index, mean.astype(float), faces.astype(int), modes, *rest))
        return cls(models, arrays["sharing"])
