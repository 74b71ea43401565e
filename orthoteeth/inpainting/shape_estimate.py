"""A tooth's pose and shape code during fitting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.geometry.columns import compute_cross, compute_vertex_normals
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, make_pose, normalize_vectors, to_rotation_matrix, transform_points
from orthoteeth.inpainting.shape_space import ToothShapeModel

_UNMODELLED_MM = 0.1  # SD of the detail that the shape space lacks


@dataclass(frozen=True, eq=False)
class ShapeEstimate:
    """A posed instance of a shape model.

    Its parameters are a rotation vector (3) and a translation (3) in the model's frame, followed by the code.
    """

    model: ToothShapeModel
    pose: Array  # (4, 4) from the model's frame to the patient; a reflection in quadrants 2 and 4
    code: Array
    mean_rotation: Array  # (3, 3): the population mean of the pose's rotation in this patient's jaw
    displacement: Array | float = 0.0  # (vertices, 3) correction by the root predictor, in the model's frame

    @cached_property
    def vertices(self) -> Array:
        """(vertices, 3) coordinates in the model's frame, in single precision."""
        return (self.model.compute_vertices(self.code) + self.displacement).astype(np.float32)

    @cached_property
    def normals(self) -> Array:
        """The unit normals at `vertices`."""
        return compute_vertex_normals(self.vertices.T[:, None], self.model.faces)[:, 0].T.copy()

    @cached_property
    def shape(self) -> Mesh:
        """The surface in the model's frame."""
        return Mesh(self.vertices.astype(float), self.model.faces)

    @cached_property
    def tree(self) -> KDTree:
        """The vertices of `shape`."""
        return KDTree(self.shape.points, balanced_tree=False, compact_nodes=False)

    @cached_property
    def points(self) -> Array:
        """The vertices in patient coordinates."""
        return transform_points(self.pose, self.shape.points)

    @property
    def axis(self) -> Array:
        """The unit vector from the crown's centroid to the root's, in patient coordinates."""
        return normalize_vectors(self.pose[:3, :3] @ (self.model.axis_weights @ self.vertices))

    def compute_jacobian(self, indices: Array | slice, directions: Array, weights: Array | None = None) -> Array:
        """Return the (points, parameters) derivatives of points' coordinates along `directions`.

        Args:
            indices: Indices of the points or, with `weights`, of the vertices that they are averages of.
            directions: (points, 3) in the model's frame.
            weights: (points, vertices) averaging weights, in single precision.
        """
        points, modes, directions = self.vertices[indices], self.model.modes[indices], directions.astype(np.float32)
        if weights is not None:
            points, modes = weights @ points, (weights @ modes.reshape(len(modes), -1)).reshape(len(weights), 3, -1)
        return np.hstack([compute_cross(points.T, directions.T).T, directions, (directions[:, None] @ modes)[:, 0]])

    def match_points(self, points: Array) -> tuple[Array, Array]:
        """Return the index of the nearest vertex to each point in patient coordinates, and the offset from it."""
        points = ((points - self.pose[:3, 3]) @ self.pose[:3, :3]).astype(np.float32)
        heights = self.vertices[:, 2]
        candidates = np.flatnonzero(heights >= min(points[:, 2].min(), heights.max()) - 2)
        nearest = candidates[rank_distances(points, self.vertices[candidates]).argmin(1)]
        return nearest, points - self.vertices[nearest]

    def measure_heights(self, points: Array) -> tuple[Array, Array]:
        """Return the nearest vertex to each point in patient coordinates, and the point's height above it."""
        nearest, offsets = self.match_points(points)
        return nearest, np.einsum("nx,nx->n", offsets, self.normals[nearest])

    def compute_deviations(self, covariance: Array) -> Array:
        """Return each vertex's SD along its normal in mm, given the covariance of the parameters."""
        jacobian = self.compute_jacobian(np.s_[:], self.normals)
        return np.sqrt(np.einsum("np,np->n", jacobian @ covariance.astype(np.float32), jacobian) + _UNMODELLED_MM**2)


type Estimates = Mapping[int, ShapeEstimate]


def rank_distances(queries: Array, references: Array) -> Array:
    """Return (queries, references) squared distances, minus each query's squared norm.

    For a tooth's few points, one matrix product is faster than building a k-d tree.
    """
    left = np.ones((len(queries), queries.shape[1] + 1), queries.dtype)
    left[:, :-1] = -2 * queries
    return left @ np.vstack([references.T, np.einsum("nx,nx->n", references, references)])


def apply_steps(estimates: Sequence[ShapeEstimate], steps: Array) -> list[ShapeEstimate]:
    """Return the estimates with the rows of `steps` added to their parameters."""
    motions = make_pose(to_rotation_matrix(steps[:, :3]), steps[:, 3:6])
    return [
        replace(estimate, pose=estimate.pose @ motion, code=estimate.code + step[6:])
        for estimate, motion, step in zip(estimates, motions, steps, strict=True)
    ]
