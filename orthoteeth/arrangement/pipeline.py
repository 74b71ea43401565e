"""The arrangement pipeline: from a dentition and a plan to setups."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.numbering import ROWS, Jaw, select_row
from orthoteeth.arrangement.arch import Arch
from orthoteeth.arrangement.bite import is_in_occlusion
from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.arrangement.estimation import estimate_state
from orthoteeth.arrangement.findings import collect_tooth_notes
from orthoteeth.arrangement.impaction import find_blocked_out_teeth, find_impacted_teeth
from orthoteeth.arrangement.norms import load_norms
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.plan_validation import validate_plan
from orthoteeth.arrangement.prediction import load_tanet, predict_poses
from orthoteeth.arrangement.problem import ArrangementProblem
from orthoteeth.arrangement.result import Arrangement
from orthoteeth.arrangement.root_constraints import RootConstraints
from orthoteeth.arrangement.setup_builder import JawGroup, SetupBuilder
from orthoteeth.arrangement.styles import complete_styles
from orthoteeth.blas import limit_blas_threads
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.messages import Message
from orthoteeth.networks.tensors import run_on_device
from orthoteeth.progress import IsCancelled, OnProgress, Progress


@limit_blas_threads()
def arrange(
    dentition: Dentition,
    plan: Plan | None = None,
    *,
    roots: Mapping[int, Mesh] | None = None,
    bone: Mapping[Jaw, Mesh] | None = None,
    models: Iterable[Path] = (),
    device: str = "auto",
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> Arrangement:
    """Propose a rigid movement for each tooth.

    Args:
        dentition: One or both jaws in mm, in any pose. Jaws that are not in occlusion are arranged separately.
        plan: Locks, extractions, goals and limits. The default is `Plan()`.
        roots: Whole teeth by FDI number, in the coordinates of `dentition`. They are used with `bone`.
        bone: Each jaw's closed alveolar housing, with the sockets filled. The setup keeps `roots` inside it.
        models: Paths of model files that replace the bundled ones of the same kind.
        device: `auto`, `cpu` or `cuda`.
        on_progress: Called with the fraction done and a description of the current step.
        is_cancelled: Polled between steps.

    Returns:
        `plan.candidates` setups, the recommended one first.

    Raises:
        InputError: If `plan` is invalid for `dentition`, or a jaw has fewer than four teeth.
        Cancelled: If `is_cancelled` returns True.
    """
    plan = plan or Plan()
    models = tuple(models)
    progress = Progress(on_progress, is_cancelled)
    validate_plan(plan, dentition)
    network = None if plan.method == "refinement" else load_tanet(models)
    progress(0.0, "Finding each crown's axes and landmarks")
    crowns = fit_crowns(dentition, models)
    in_occlusion = is_in_occlusion(crowns)
    _validate_bite_targets(plan, crowns, in_occlusion)
    progress(0.2, "Closing the crowns")
    norms = load_norms(models)
    jaws = [jaw for jaw in ROWS if select_row(crowns, jaw)]
    artificial = [fdi for fdi, tooth in dentition.teeth.items() if tooth.is_artificial]
    impacted = {fdi for jaw in jaws for fdi in find_impacted_teeth(crowns, jaw, norms)}
    impacted -= {*plan.extract, *plan.placed, *plan.movements}
    blocked = find_blocked_out_teeth(crowns, plan) - impacted
    groups = []
    for group_jaws in [jaws] if in_occlusion else [[jaw] for jaw in jaws]:
        teeth = [fdi for jaw in group_jaws for fdi in select_row(set(crowns) - plan.extract, jaw)]
        movable = {fdi: crowns[fdi] for fdi in teeth if fdi not in impacted | blocked}
        arches = tuple(Arch.from_crowns(movable, jaw) for jaw in group_jaws)
        problem = ArrangementProblem(arches, norms, plan, artificial)
        collision = CollisionModel(movable | {fdi: crowns[fdi] for fdi in teeth}, dentition.meshes)
        groups.append(JawGroup(problem, movable, collision, RootConstraints(problem, roots or {}, bone or {})))
    progress(0.35, "Proposing an arrangement")
    proposals, device_notes = run_on_device(
        device,
        lambda selected: [
            predict_poses(network.to(selected), group.crowns, group.problem.start, plan.candidates)
            if network
            else estimate_state(group.problem).poses[:1]
            for group in groups
        ],
    )
    proposals = [complete_styles(group.problem, poses) for group, poses in zip(groups, proposals, strict=True)]
    builder = SetupBuilder(dentition, crowns, groups, in_occlusion)
    parts = progress.select_range(0.4, 1).split_range(plan.candidates)
    results = [builder.build_setup(poses, part) for part, *poses in zip(parts, *proposals, strict=True)]
    progress(1.0, "Done")
    notes = [Message("jaws_not_in_occlusion")] if len(groups) == 2 else []
    if plan.method == "network":
        notes.append(Message("setup_unrefined"))
    notes += device_notes
    if impacted:
        notes.append(Message("teeth_impacted", impacted=impacted))
    if blocked:
        notes.append(Message("teeth_blocked_out", blocked=blocked))
    notes += [note for group in groups for note in collect_tooth_notes(group.problem, group.crowns, group.collision)]
    return Arrangement(tuple(setup for setup, _ in results), (*notes, *results[0][1]))


def _validate_bite_targets(plan: Plan, crowns: Crowns, in_occlusion: bool) -> None:
    incisors = [len(set(pair) & set(crowns) - plan.extract) for pair in ((11, 21), (31, 41))]
    for name, count in (("overjet", 1), ("overbite", 1), ("midline", 2)):
        if getattr(plan, f"{name}_mm") is not None and (not in_occlusion or min(incisors) < count):
            raise InputError(
                f"A target {name} needs both jaws in occlusion, with their central incisors. "
                "Give both jaws, with a bite scan if they are apart, or leave the target out."
            )
