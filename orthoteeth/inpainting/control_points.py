"""A sparse set of a shape model's vertices, on which the root predictor works."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array

_COUNT = 112
_INTERPOLATION_MM, _POOLING_MM = 6.0, 1.5  # kernel widths


@dataclass(frozen=True)
class ControlPoints:
    """Control vertices, with weights between them and all vertices."""

    indices: Array
    interpolation: Array  # (vertices, controls): extends values at the controls smoothly to the whole surface
    pooling: Array  # (vertices, controls): unnormalised weights of each control's neighbourhood

    @classmethod
    def from_mesh(cls, mesh: Mesh, in_crown: Array) -> Self:
        """Select vertices by farthest-point sampling from the apex, more sparsely where `in_crown` is true."""
        # The normals keep the facing walls of adjacent roots apart.
        features = np.c_[mesh.points, 1.2 * mesh.vertex_normals]
        squares, priorities = (features**2).sum(1), np.where(in_crown, 0.7, 1)
        indices, nearest, rows = [int(mesh.points[:, 2].argmin())], np.full(len(features), np.inf), []
        for _ in range(_COUNT):
            rows.append(squares + squares[indices[-1]] - features @ (2 * features[indices[-1]]))
            nearest = np.minimum(nearest, rows[-1])
            indices.append(int((priorities * nearest).argmax()))
        indices, distances = indices[:-1], np.sqrt(np.abs(np.array(rows, np.float32).T))
        kernel = np.exp(-distances / _INTERPOLATION_MM) * (1 + distances / _INTERPOLATION_MM)  # Matérn 3/2
        weights = kernel @ np.linalg.inv(kernel[indices] + 0.003 * np.eye(_COUNT)).astype(np.float32)
        return cls(np.array(indices), weights, np.exp(-np.minimum((distances / _POOLING_MM) ** 2, 30)))
