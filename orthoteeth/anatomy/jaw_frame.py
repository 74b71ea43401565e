"""A coarse frame for a jaw in any pose, from its numbering and tooth shapes."""

from collections.abc import Mapping, Sequence

import numpy as np

from orthoteeth.anatomy.numbering import format_tooth_numbers, get_jaw, get_side, get_tooth_position
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, fit_rigid, normalize_vectors
from orthoteeth.memoization import memoize_by_identity

MIN_TOOTH_COUNT = 4

# Typical crown centres on the patient's left in mm (leftward, backward), from the central incisor to the third molar.
_TYPICAL_ARCH = {
    "upper": ((4, -17), (11, -14), (17, -9), (19.5, -2), (22, 5), (25, 13.5), (28, 23), (29.5, 32)),
    "lower": ((2.5, -14), (7.5, -12.5), (13, -9), (17, -3.5), (20, 3.5), (22.5, 12.5), (25.5, 23), (28, 33)),
}


def get_typical_centre(fdi: int) -> Array:
    left, backward = _TYPICAL_ARCH[get_jaw(fdi)][get_tooth_position(fdi) - 1]
    return np.array([left * get_side(fdi), backward, 0.0])


def get_occlusal_sign(fdi: int) -> int:
    """Return the sign of the tooth's occlusal direction along a jaw frame's z axis."""
    return -1 if get_jaw(fdi) == "upper" else 1


def estimate_occlusal_direction(mesh: Mesh) -> Array:
    """Estimate the occlusal direction: away from an open crown's boundary, or toward a whole tooth's thick end.

    The result is zero for a closed crown.
    """
    return _estimate_occlusal_direction([mesh]).copy()


@memoize_by_identity
def _estimate_occlusal_direction(meshes: Sequence[Mesh]) -> Array:
    (mesh,) = meshes
    opening = mesh.total_area_vector / mesh.areas.sum()
    offsets = np.subtract(mesh.face_centres.T, mesh.centre[:, None], order="C")
    spread, axes = np.linalg.eigh((mesh.areas * offsets) @ offsets.T / mesh.areas.sum())
    if spread[2] < 4.0**2:
        return normalize_vectors(opening) * (np.linalg.norm(opening) > 0.15)
    along = axes[:, 2] @ offsets
    return normalize_vectors(-axes[:, 2] * (mesh.areas @ (along * along * along)))


def estimate_jaw_frame(meshes: Mapping[int, Mesh]) -> Array:
    """Estimate one jaw's pose: x to the patient's left, y posterior, z superior, centred on a full arch."""
    if len(meshes) < MIN_TOOTH_COUNT:
        raise InputError(
            f"The {get_jaw(next(iter(meshes)))} jaw has too few teeth to orient ({format_tooth_numbers(meshes)}). "
            f"Give at least {MIN_TOOTH_COUNT}, or leave that jaw out."
        )
    typical = np.array([get_typical_centre(fdi) for fdi in meshes])
    centres = np.array([mesh.centre for mesh in meshes.values()])
    # Collinear teeth leave the roll undetermined, so add two points along the occlusal direction.
    ends = np.array([[2.0], [-2.0]])
    directions = [estimate_occlusal_direction(mesh) * get_occlusal_sign(fdi) for fdi, mesh in meshes.items()]
    up = normalize_vectors(np.sum(directions, axis=0))
    return fit_rigid(
        np.vstack([typical, typical.mean(0) + ends * [0, 0, 1]]), np.vstack([centres, centres.mean(0) + ends * up])
    )
