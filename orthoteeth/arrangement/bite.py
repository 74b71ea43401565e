"""Detection of occlusion, and registration of the jaws to a bite scan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.jaw_frame import estimate_jaw_frame
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw, get_side, get_tooth_position, make_fdi, select_row
from orthoteeth.anatomy.occlusal_plane import fit_occlusal_frame
from orthoteeth.errors import InputError
from orthoteeth.geometry.cloud import PointCloud
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.registration import find_poses, refine_poses
from orthoteeth.geometry.rigid import Array, invert_pose, normalize_vectors, to_rotation_vector
from orthoteeth.memoization import memoize_by_identity
from orthoteeth.messages import Message
from orthoteeth.threads import map_in_threads

# In occlusion, the centres of opposing back crowns are 5 to 6.5 mm apart.
_MIN_HEIGHT_MM, _MAX_HEIGHT_MM = 4.1, 8.5
_MAX_TRANSLATION_MM = (10.0, 16.0)  # transverse and sagittal; covers a severe skeletal discrepancy
_MAX_ROTATION_DEG = 22.0
_CONTACT_DISTANCE_MM = 1.0
_MAX_PENETRATION_MM = 1.15

_INLIER_DISTANCE_MM = 0.1
_MIN_INLIER_AREA_MM2 = 80.0  # the buccal surfaces of two or three teeth
_MIN_INLIER_FRACTION = 0.75
_BITE_AREA_MM2 = (150.0, 20_000.0)


def is_in_occlusion(crowns: Crowns) -> bool:
    """Return whether both jaws are present, opposed, and in contact without interpenetrating."""
    upper, lower = (select_row(crowns, jaw) for jaw in ROWS)
    if not upper or not lower:
        return False
    to_lower = invert_pose(fit_occlusal_frame(crowns, "lower"))
    relation = to_lower @ fit_occlusal_frame(crowns, "upper")
    if np.degrees(np.linalg.norm(to_rotation_vector(relation))) > _MAX_ROTATION_DEG:
        return False
    if (np.abs(relation[:2, 3]) > _MAX_TRANSLATION_MM).any():
        return False
    opposing = {
        fdi: make_fdi("lower", get_side(fdi), get_tooth_position(fdi)) for fdi in upper if get_tooth_position(fdi) < 8
    }
    heights = {a: to_lower[2, :3] @ (crowns[a].centre - crowns[b].centre) for a, b in opposing.items() if b in crowns}
    posterior = [height for fdi, height in heights.items() if get_tooth_position(fdi) > 3]
    # Posterior teeth decide in a deep bite, and the mean of all teeth where single ones are displaced.
    if len(posterior) > 1 and (
        max(np.mean(posterior), np.mean([*heights.values()])) < _MIN_HEIGHT_MM or np.mean(posterior) > _MAX_HEIGHT_MM
    ):
        return False
    if len(posterior) <= 1 and relation[2, 3] < -3.5:  # too few posterior pairs: use the occlusal planes
        return False
    below = merge_meshes(crowns[fdi].closed for fdi in lower)
    above = np.stack([crowns[fdi].closed.points[::2] for fdi in upper])
    distances, nearest = KDTree(below.points).query(above, distance_upper_bound=3.0)
    is_near = np.isfinite(distances)
    nearest[~is_near] = 0
    depths = (((below.points[nearest] - above) * below.vertex_normals[nearest]).sum(-1) * is_near).max(1)
    # One tooth may be misplaced or badly fitted, so the second deepest decides.
    return bool(distances.min() < _CONTACT_DISTANCE_MM and np.sort(depths)[-2:].min() < _MAX_PENETRATION_MM)


def register_to_bite(dentition: Dentition, bite: Mesh) -> tuple[Dentition, dict[int, Array]]:
    """Move the lower jaw into the occlusion that a bite scan shows.

    Args:
        dentition: Both jaws, each in any pose.
        bite: Unlabelled buccal scan of the closed teeth, in mm and in any pose.

    Returns:
        The registered dentition, and the 4 x 4 transform applied to each tooth.

    Raises:
        InputError: If a jaw is missing, `bite` does not match the teeth, or the jaws in it are not closed.
    """
    meshes = dentition.meshes
    if not all(select_row(meshes, jaw) for jaw in ROWS):
        raise InputError("A bite scan relates two jaws, but only one was given. Give both, or leave the bite scan out.")
    if not _BITE_AREA_MM2[0] < bite.areas.sum() < _BITE_AREA_MM2[1]:
        raise InputError(
            f"The bite scan has an area of {bite.areas.sum():.3g} mm², so it is not a scan of some teeth in "
            "millimetres. Give the scan of the closed teeth from the cheek."
        )
    moved, transforms, note = _register_jaws([bite, *meshes.values()], tuple(meshes))
    teeth = {fdi: replace(tooth, mesh=moved[fdi]) for fdi, tooth in dentition.teeth.items()}
    closed = replace(dentition, teeth=teeth, notes=(*dentition.notes, note))
    if not is_in_occlusion(fit_crowns(closed)):
        raise InputError("In the bite scan the jaws are not closed. Scan the bite again with the back teeth together.")
    return closed, {fdi: matrix.copy() for fdi, matrix in transforms.items()}


@memoize_by_identity
def _register_jaws(surfaces: Sequence[Mesh], teeth: Sequence[int]) -> tuple[dict[int, Mesh], dict[int, Array], Message]:
    """Return the registered meshes, their transforms and a note. `surfaces` are the bite scan and then the `teeth`."""
    meshes = dict(zip(teeth, surfaces[1:], strict=True))
    scene = PointCloud.from_mesh(surfaces[0], 0.25).downsample(0.25)
    jaws = map_in_threads(lambda jaw: _register_jaw(meshes, jaw, scene), ROWS)
    (upper, upper_error), (lower, lower_error) = jaws.values()
    transforms = {fdi: np.eye(4) if get_jaw(fdi) == "upper" else invert_pose(upper) @ lower for fdi in meshes}
    note = Message("bite_registered", upper_mm=upper_error, lower_mm=lower_error)
    return {fdi: mesh.moved(transforms[fdi]) for fdi, mesh in meshes.items()}, transforms, note


def _register_jaw(meshes: Mapping[int, Mesh], jaw: Jaw, scene: PointCloud) -> tuple[Array, float]:
    """Return the jaw's pose in the bite scan `scene`, and the mean distance in mm where they overlap."""
    model = _sample_buccal_surface({fdi: meshes[fdi] for fdi in select_row(meshes, jaw)})
    coarse = model.downsample(1.5)
    for facing in (scene, replace(scene, normals=-scene.normals)):  # the scan may have inverted normals
        poses = find_poses(model, facing, 40)
        poses, errors = refine_poses(coarse, facing.downsample(0.7), poses, [2.5, 2, 1.5, 1, 1, 1])
        best = np.argsort(-(errors < 2 * _INLIER_DISTANCE_MM).sum(1))[:2]
        poses, errors = refine_poses(model, facing, poses[best], [1, 0.6, 0.4, 0.4, 0.3, 0.3, 0.3, 0.3])
        index = int(((errors < _INLIER_DISTANCE_MM) @ model.areas).argmax())
        inliers, matched = errors[index] < _INLIER_DISTANCE_MM, np.isfinite(errors[index])
        if inliers @ model.areas > max(_MIN_INLIER_AREA_MM2, _MIN_INLIER_FRACTION * (matched @ model.areas)):
            return poses[index], float(errors[index, matched].mean())
    raise InputError(
        f"The bite scan does not match the {jaw} teeth within {_INLIER_DISTANCE_MM} mm. Give this patient's bite "
        "scan from the same visit, showing at least three teeth of each jaw from the cheek."
    )


def _sample_buccal_surface(meshes: Mapping[int, Mesh]) -> PointCloud:
    frame = estimate_jaw_frame(meshes)
    cloud = PointCloud.from_mesh(merge_meshes(meshes.values()), 0.25).moved(invert_pose(frame)).downsample(0.25)
    x, y, _ = cloud.points.T
    outward = normalize_vectors(np.c_[x, np.minimum(y, 0), 0 * x])
    return cloud.select_points((cloud.normals * outward).sum(1) > 0).moved(frame)
