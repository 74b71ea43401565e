"""The mean pose of each tooth type in its jaw."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT, estimate_jaw_frame
from orthoteeth.anatomy.numbering import get_jaw, get_mesial_sign, get_tooth_type
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, fit_rigid
from orthoteeth.inpainting.pose_prior import list_adjacent_triples
from orthoteeth.inpainting.shape_space import CROWN_MM, DEFAULT_ROOT_COUNTS, SHAPE_CLASSES, ShapeSpace
from orthoteeth.inpainting.surfaces import compute_vertex_areas
from training.inpainting.registration import RegisteredTooth

_PRIOR_TEETH = 10  # of each type, which a prior counts as


def compute_mean_poses(
    means: Sequence[Mesh], teeth: Sequence[RegisteredTooth], prior: ShapeSpace | None
) -> list[tuple[Array, Array]]:
    """Return each tooth type's `mean_rotation` and `mean_root_offset`, given the `means` of the default classes."""
    rotations: list[list[Array]] = [[] for _ in means]
    offsets: list[list[Array]] = [[] for _ in means]
    if prior:
        for tooth_type, count in enumerate(DEFAULT_ROOT_COUNTS):
            model = prior.models[SHAPE_CLASSES.index((tooth_type, count))]
            rotations[tooth_type] += [model.mean_rotation] * _PRIOR_TEETH
            offsets[tooth_type] += [model.mean_rotation[:, :2] @ model.mean_root_offset] * _PRIOR_TEETH
    jaws: dict[tuple[str, str], dict[int, Array]] = defaultdict(dict)
    for tooth in teeth:
        points = tooth.shapes[DEFAULT_ROOT_COUNTS[get_tooth_type(tooth.fdi)]]
        jaws[tooth.patient, get_jaw(tooth.fdi)][tooth.fdi] = points.astype(float)
    for jaw in jaws.values():
        if len({get_mesial_sign(fdi) for fdi in jaw}) < 2 or len(jaw) < MIN_TOOTH_COUNT:
            continue
        crowns, root_centres = {}, {}
        for fdi, points in jaw.items():
            mean = means[get_tooth_type(fdi)]
            depths = mean.points[:, 2].max() - mean.points[:, 2]
            mesh = Mesh(points, mean.faces[:, :: get_mesial_sign(fdi)])
            crowns[fdi] = mesh.select_faces(depths[mean.faces].max(1) <= CROWN_MM)
            root_centres[fdi] = np.average(points, 0, compute_vertex_areas(mean) * (depths > CROWN_MM + 1))
        jaw_axes = estimate_jaw_frame(crowns)[:3, :3]
        axes = {fdi: jaw_axes * [get_mesial_sign(fdi), 1, 1] for fdi in jaw}
        for fdi, points in jaw.items():
            pose = fit_rigid(means[get_tooth_type(fdi)].points, points @ axes[fdi])
            rotations[get_tooth_type(fdi)].append(pose[:3, :3])
        for before, fdi, after in list_adjacent_triples(jaw):
            offset = root_centres[fdi] - (root_centres[before] + root_centres[after]) / 2
            offsets[get_tooth_type(fdi)].append(offset @ axes[fdi])
    poses = []
    for type_rotations, type_offsets in zip(rotations, offsets, strict=True):
        rotation = Rotation.from_matrix(type_rotations).mean().as_matrix()
        poses.append((rotation, (np.mean(type_offsets or [np.zeros(3)], axis=0) @ rotation)[:2]))
    return poses
