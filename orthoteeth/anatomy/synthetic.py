"""A synthetic patient, sampled from the bundled models."""

import numpy as np
from vtkmodules.vtkFiltersCore import vtkClipPolyData
from vtkmodules.vtkFiltersModeling import vtkLoopSubdivisionFilter

from orthoteeth.anatomy.crown import Crown
from orthoteeth.anatomy.crown_model import CrownType, get_mirror_matrix, load_crown_model
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import PERMANENT, ROWS, get_tooth_position, get_tooth_type
from orthoteeth.arrangement.arch import Arch
from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.arrangement.constraint import TWIST_TO_MM, Constraint, apply_gauss_newton_step
from orthoteeth.arrangement.contact_constraints import ContactConstraints
from orthoteeth.arrangement.ideal import compute_ideal_state
from orthoteeth.arrangement.norms import load_norms
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh, to_polydata
from orthoteeth.geometry.rigid import Array, compute_pose_errors, make_pose, to_rotation_matrix, transform_points

# The malocclusion: each tooth's buccal and occlusal shift in mm, and its torque, tip and rotation in degrees.
_MALOCCLUSION = {
    13: (2.2, -2.0, -6, 6, 8),
    12: (-1.6, 0, 8, 0, -14),
    11: (0.6, 0.6, -4, -3, 16),
    21: (0.3, 0.6, 0, 4, -8),
    22: (1.0, -0.4, -8, -6, 22),
    25: (-1.2, 0, 6, 0, -20),
    44: (0.6, 0, 0, 0, 24),
    43: (0.9, 0.4, -4, 6, -16),
    42: (-1.7, 0.7, 8, 0, 10),
    41: (0.2, 0.8, 0, 3, -18),
    31: (0.5, 0.8, -4, -4, 14),
    32: (-1.4, 0.6, 6, 4, -12),
    35: (-1.3, -0.5, 12, 0, 15),
}


def synthetic_patient(seed: int = 0) -> Dentition:
    """Generate 28 open crowns in occlusion with mild malalignment, in LPS mm.

    Args:
        seed: Seed of the random variation in shapes and poses.

    Returns:
        The dentition, without third molars.
    """
    rng, model, norms = np.random.default_rng(seed), load_crown_model(), load_norms()
    codes = rng.normal(0, 0.45, (len(model), len(model[0].modes)))
    teeth = [fdi for fdi in PERMANENT if get_tooth_position(fdi) < 8]
    crowns = {fdi: _build_crown(fdi, model[get_tooth_type(fdi)], codes[get_tooth_type(fdi)]) for fdi in teeth}
    meshes = {fdi: _clip_at_gingiva(crown, model[get_tooth_type(fdi)].exposure) for fdi, crown in crowns.items()}
    arches = tuple(Arch.from_crowns(crowns, jaw) for jaw in ROWS)
    state = compute_ideal_state(arches, norms)
    offsets = rng.normal(0, [0.2, 0.1, 2, 2, 3], (28, 5)) + [_MALOCCLUSION.get(fdi, (0,) * 5) for fdi in teeth]
    rotations = to_rotation_matrix(np.radians(offsets[:, 2:]))
    targets = state.poses[0] @ make_pose(rotations, np.c_[np.zeros(28), offsets[:, :2]])
    problem = ArrangementProblem(arches, norms, Plan())
    collision = CollisionModel(crowns, meshes)
    for damping in (0.5, 0.5, 0.5, 1, 1, 2, 5):
        # Teeth slide almost freely along the arch, to stay in contact.
        errors = compute_pose_errors(state.poses, targets) * TWIST_TO_MM * [1, 1, 1, 0.15, 1, 1]
        contacts = ContactConstraints(problem, state, collision).build_constraints(
            np.zeros(len(teeth) - 2), state.twists
        )
        state, _ = apply_gauss_newton_step(state, [Constraint.from_batch(errors, 2.0), *contacts], damping, 2.0)
    transforms = make_pose(np.eye(3), -state.centres[0].mean(0)) @ problem.compute_transforms(state.poses[0])
    return Dentition.of({fdi: meshes[fdi].moved(motion) for fdi, motion in zip(teeth, transforms, strict=True)})


def _build_crown(fdi: int, crown_type: CrownType, code: Array) -> Crown:
    return crown_type.build_crown(
        fdi, transform_points(get_mirror_matrix(fdi), crown_type.build_shape(code).points), crown_type.exposure > 0.5
    )


def _clip_at_gingiva(crown: Crown, exposure: Array) -> Mesh:
    """Return the part of the crown that a scanner sees."""
    closed = crown.closed
    for _ in range(3):
        exposure = closed.adjacency @ exposure / closed.adjacency.sum(1)
    surface, clip = to_polydata(closed, {"exposure": exposure}), vtkClipPolyData()
    surface.GetPointData().SetActiveScalars("exposure")
    clip.SetValue(0.4)
    return to_mesh(run_filter(clip, run_filter(vtkLoopSubdivisionFilter(), surface)))
