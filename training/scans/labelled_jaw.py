"""A labelled scan in the canonical pose. This module needs no VTK."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.numbering import Jaw
from orthoteeth.geometry.mesh import Mesh, merge_meshes, sum_by_group
from orthoteeth.geometry.rigid import Array
from orthoteeth.segmentation.scans.network import SLOT_COUNT

GUM = SLOT_COUNT


@dataclass(frozen=True)
class LabelledJaw:
    """A scan whose teeth point along +z and whose incisors point toward -y.

    Attributes:
        slots: (faces,) each face's tooth slot, counted along the arch toward +x, or `GUM`.
    """

    mesh: Mesh
    slots: Array
    jaw: Jaw

    @cached_property
    def present_slots(self) -> Array:
        """The slots that have a tooth, in ascending order."""
        return np.setdiff1d(self.slots, [GUM])

    @cached_property
    def centres(self) -> Array:
        """(17, 3) centroids of the slots and the gum. That of an empty slot is the origin."""
        weighted = np.c_[self.mesh.face_centres * self.mesh.areas[:, None], self.mesh.areas]
        sums = sum_by_group(self.slots, weighted, GUM + 1)
        return sums[:, :3] / np.maximum(sums[:, 3:], 1e-9)

    @cached_property
    def nearest_slots(self) -> Array:
        """(faces,) each face's own slot or, for the gum, the slot that is nearest in the occlusal view."""
        nearest = KDTree(self.centres[self.present_slots, :2]).query(self.mesh.face_centres[:, :2])[1]
        return np.where(self.slots == GUM, self.present_slots[nearest], self.slots)

    def select_faces(self, faces: Array) -> "LabelledJaw":
        """Return the faces that a mask or index array selects."""
        return LabelledJaw(self.mesh.select_faces(faces), self.slots[faces], self.jaw)

    def replace_points(self, points: Array) -> "LabelledJaw":
        """Return the same faces and labels on other vertex coordinates."""
        return LabelledJaw(Mesh(points, self.mesh.faces), self.slots, self.jaw)

    def append_mesh(self, mesh: Mesh, slots: Array | int = GUM) -> "LabelledJaw":
        """Return this scan with the faces of `mesh` added."""
        all_slots = np.r_[self.slots, np.broadcast_to(slots, len(mesh.faces))]
        return LabelledJaw(merge_meshes([self.mesh, mesh]), all_slots, self.jaw)

    def compute_tooth_distances(self, points: Array, max_distance: float = np.inf) -> Array:
        """Return the approximate distance in mm from each point to the teeth, or infinity beyond `max_distance`."""
        tooth_points = self.mesh.face_centres[self.slots != GUM]
        tree = KDTree(tooth_points[:: len(tooth_points) // 4000 + 1], balanced_tree=False, compact_nodes=False)
        return tree.query(points, distance_upper_bound=max_distance)[0]


def smooth_values(mesh: Mesh, values: Array, iterations: int) -> Array:
    """Replace each vertex's value by the mean of its neighbours' values, `iterations` times."""
    mean_operator = mesh.adjacency / np.maximum(mesh.adjacency.sum(1), 1)[:, None]
    for _ in range(iterations):
        values = mean_operator @ values
    return values


def average_at_vertices(mesh: Mesh, face_values: Array) -> Array:
    """Convert (faces, k) values to (vertices, k) values."""
    rows = np.repeat(np.c_[face_values, np.ones(len(face_values))], 3, axis=0)
    sums = sum_by_group(mesh.faces.ravel(), rows, len(mesh.points))
    return sums[:, :-1] / np.maximum(sums[:, -1:], 1)
