"""Messages about the goals that a setup does not meet, and their remedies."""

from collections.abc import Iterator, Mapping

import numpy as np

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.measurements import BOLTON_ANTERIOR_PERCENT, BOLTON_TOLERANCE_PERCENT, CLASS_I_MM, Measures
from orthoteeth.anatomy.numbering import Jaw
from orthoteeth.arrangement import limits
from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.arrangement.occlusal_relations import (
    SIDE_NAMES,
    compute_relations,
    find_antagonists,
    get_target_molar_class,
)
from orthoteeth.arrangement.problem import MIN_KEPT_SPACE_MM, ArrangementProblem
from orthoteeth.arrangement.reduction import find_planned_overlaps
from orthoteeth.arrangement.refinement import RefinedSetup
from orthoteeth.geometry.rigid import Array
from orthoteeth.messages import Message

_LITTLE_MM, _STEP_MM, _CROWDING_MM, _GAP_MM, _OVERLAP_MM, _UNSEATED_MM = 2.0, 2.2, 1.0, 0.4, 0.05, 0.45
_TARGET_MM = 0.5  # tolerance of the plan's targets
_LARGE_MOVEMENT_MM = 6.0  # buccolingual movement of a crown
_CROSSBITE_MM, _SCISSOR_BITE_MM = -4.5, 3.5  # buccal offset of an upper lingual cusp from the lower fossa
_ELASTICS_MM = 4.0  # the largest class discrepancy that elastics are suggested for


def collect_findings(problem: ArrangementProblem, refined: RefinedSetup, after: Measures) -> list[Message]:
    """Return a message for each goal that is not met. `after` holds the measures of the setup."""
    jaws = [arch.jaw for arch in problem.arches if problem.plan.arches in ("both", arch.jaw)]
    findings = [message for jaw in jaws for message in _check_crowding(problem, refined, jaw, after)]
    findings += _check_contacts(problem, refined)
    findings += _check_large_movements(problem, refined)
    if len(problem.arches) == 2:
        relations = {name: batch[0] for name, batch in compute_relations(problem, refined.state).items()}
        findings += _check_incisors(problem, after)
        findings += _check_classes(problem, relations, after)
        findings += _check_crossbites(problem, refined, relations["transverse"])
        findings += _check_seating(problem, refined)
    for jaw, name, amount, limit in _measure_limits(problem, refined):
        if amount > limit + 0.1:
            findings.append(Message("limit_exceeded", limit_mm=limit, jaw=jaw, movement=name, excess_mm=amount - limit))
    return findings


def find_reached_limits(problem: ArrangementProblem, refined: RefinedSetup) -> Iterator[Message]:
    """Yield a message for each limit that the setup reaches."""
    for jaw, name, amount, limit in _measure_limits(problem, refined):
        if abs(amount - limit) <= 0.1:
            yield Message("limit_reached", limit_mm=limit, jaw=jaw, movement=name)
    for code, teeth in (("bone_limit_reached", refined.at_bone_limit), ("apex_limit_reached", refined.at_apex_limit)):
        if teeth.size:
            yield Message(code, limited=teeth)


def collect_tooth_notes(problem: ArrangementProblem, crowns: Crowns, collision: CollisionModel) -> Iterator[Message]:
    """Yield the assumptions made about missing, partly erupted and overlapping teeth."""
    for absent, width, gap in zip(problem.absent, problem.kept_spaces, problem.start_gaps, strict=True):
        if missing := set(absent) - problem.plan.closed_spaces - set(collision.teeth):
            yield Message("space_kept" if width else "space_too_narrow", missing=missing, width_mm=width or max(gap, 0))
    if problem.anchored.any():
        yield Message("posterior_occlusion_kept")
    if partial := [fdi for fdi, crown in crowns.items() if not crown.erupted]:
        yield Message("teeth_partly_erupted", partial=partial)
    if overlapping := set(problem.teeth[problem.pairs[:, find_planned_overlaps(problem, collision) > 0]].flat):
        yield Message("input_overlaps_kept", overlapping=overlapping)


def _check_crowding(problem: ArrangementProblem, refined: RefinedSetup, jaw: Jaw, after: Measures) -> Iterator[Message]:
    little = after[f"{jaw}_little_index_mm"]
    in_jaw = problem.upper[problem.pairs[0]] == (jaw == "upper")
    steps = np.abs(problem.compute_contact_steps(refined.state)[0, :, 1]) * (in_jaw & problem.in_contact)
    crowding = after[f"{jaw}_crowding_mm"]
    in_row = in_jaw & (problem.positions[problem.pairs[1]] <= 6)
    crowding = crowding + problem.kept_spaces[in_row].sum() if isinstance(crowding, float) else 0
    if crowding < -_CROWDING_MM:
        yield Message("spacing_remains", jaw=jaw, spacing_mm=-crowding)
    if (
        isinstance(little, float)
        and little > _LITTLE_MM
        and problem.in_contact[in_jaw & (problem.positions[problem.pairs[1]] <= 3)].all()
    ):
        faults = [Message("arch_irregular", jaw=jaw, index_mm=little, limit_mm=_LITTLE_MM)]
    elif steps.max() > _STEP_MM:
        first, second = problem.teeth[problem.pairs[:, steps.argmax()]]
        faults = [Message("contact_misaligned", first=first, second=second, step_mm=steps.max())]
    elif crowding > _CROWDING_MM:
        faults = []
    else:
        return
    locked = problem.teeth[problem.locked & (problem.upper == (jaw == "upper"))]
    remedies = [Message("remedy_unlock", locked=locked)] if locked.size else []
    if problem.anchored.any():
        remedies.append(Message("remedy_all_teeth"))
    if (deficit := max(crowding, refined.deficits[in_jaw].sum())) > _CROWDING_MM:
        spare = (problem.max_reductions - refined.reductions)[in_jaw & (problem.positions[problem.pairs[1]] <= 6)].sum()
        faults.append(Message("space_deficit", jaw=jaw, deficit_mm=deficit))
        if deficit <= spare:
            remedies.append(Message("remedy_spare_reduction", amount_mm=deficit, spare_mm=spare))
        if not problem.closure_sites[in_jaw].any():
            remedies.append(Message("remedy_premolar_space", jaw=jaw))
    yield Message("alignment_incomplete", faults=faults, remedies=[*remedies, Message("remedy_wider_limits")])


def _check_contacts(problem: ArrangementProblem, refined: RefinedSetup) -> Iterator[Message]:
    depths = np.triu(-refined.gaps.clip(max=0))
    unmoved = problem.locked & ~np.isin(problem.teeth, list(problem.plan.placed))
    for code, selected in (
        ("locked_teeth_overlap", np.outer(unmoved & problem.upper, unmoved & ~problem.upper)),
        ("teeth_overlap", ~np.outer(unmoved, unmoved)),
    ):
        for a, b in np.argwhere((depths > _OVERLAP_MM) & selected):
            yield Message(code, first=problem.teeth[a], second=problem.teeth[b], depth_mm=depths[a, b])
    widths = problem.compute_contact_steps(refined.state)[0, :, 0]
    for absent, width, target in zip(problem.absent, widths, problem.kept_spaces, strict=True):
        if set(absent) & set(problem.plan.space_widths) and abs(width - target) > _TARGET_MM:
            yield Message("space_width_missed", missing=absent, width_mm=width, target_mm=target)
    is_open = problem.in_contact & (refined.gaps[*problem.pairs] > _GAP_MM) & ~problem.untreated[problem.pairs[0]]
    for a, b in problem.pairs.T[is_open]:
        yield Message("space_remains", first=problem.teeth[a], second=problem.teeth[b], gap_mm=refined.gaps[a, b])


def _check_incisors(problem: ArrangementProblem, after: Measures) -> Iterator[Message]:
    untargeted = dict(after)
    for name in ("overjet", "overbite", "midline"):
        if (target := getattr(problem.plan, f"{name}_mm")) is not None:
            value = untargeted.pop(f"{name}_mm")
            if isinstance(value, float) and abs(value - target) > _TARGET_MM:
                yield Message("target_missed", name=name, value_mm=value, target_mm=target)
    overjet, overbite, midline = (untargeted.get(f"{name}_mm") for name in ("overjet", "overbite", "midline"))
    if isinstance(overjet, float) and not 1 <= overjet <= 4:
        excess = max(overjet - 4, 1 - overjet)
        jaw: Jaw = "upper" if overjet > 4 else "lower"
        if all(problem.get_closure(jaw, side) > MIN_KEPT_SPACE_MM for side in SIDE_NAMES):
            remedy = Message("remedy_one_jaw_extraction", jaw=jaw)
        elif excess < 2.5:  # each side loses about as much arch length as the incisors retract
            remedy = Message("remedy_reduction", jaw=jaw, amount_mm=2 * excess)
        else:
            remedy = Message("remedy_extraction", jaw=jaw)
        yield Message("overjet_out_of_range", overjet_mm=overjet, excess_mm=excess, remedy=remedy)
    if isinstance(overbite, float) and not 1 <= overbite <= 4:
        yield Message("overbite_out_of_range", overbite_mm=overbite, excess_mm=max(overbite - 4, 1 - overbite))
    if isinstance(midline, float) and abs(midline) > 1:
        yield Message("midlines_apart", offset_mm=abs(midline), side="left" if midline < 0 else "right")
    bolton = after["bolton_anterior_percent"]
    if isinstance(bolton, float) and abs(bolton - BOLTON_ANTERIOR_PERCENT) > BOLTON_TOLERANCE_PERCENT:
        lower = problem.arches[1].widths[problem.arches[1].positions <= 3].sum()
        ratio = BOLTON_ANTERIOR_PERCENT / bolton
        jaw, excess = ("lower", lower * (1 - ratio)) if ratio < 1 else ("upper", 100 * lower / bolton * (1 - 1 / ratio))
        yield Message("bolton_discrepancy", ratio_percent=bolton, jaw=jaw, excess_mm=excess)


def _check_seating(problem: ArrangementProblem, refined: RefinedSetup) -> Iterator[Message]:
    gaps = np.where(problem.upper[:, None] != problem.upper, refined.gaps, np.inf).min(1)
    opposed = find_antagonists(problem, refined.state, problem.positions <= 7)[0]
    if unseated := [
        Message("tooth_gap", fdi=problem.teeth[i], gap_mm=gaps[i]) for i in opposed if gaps[i] > _UNSEATED_MM
    ]:
        yield Message("teeth_unseated", gaps=unseated)
    if molars := [fdi for index, fdi in enumerate(problem.teeth) if fdi % 10 == 6 and index not in opposed]:
        yield Message("no_antagonist", molars=molars)


def _check_large_movements(problem: ArrangementProblem, refined: RefinedSetup) -> Iterator[Message]:
    """Report the teeth that move far across the arch without a prescription or a space closure that explains it."""
    translations = refined.state.centres[0] - problem.start[:, :3, 3]
    distances = np.abs((translations * problem.start_slots[:, :3, 1]).sum(1))
    chosen = problem.locked | np.isin(problem.teeth, list(problem.plan.movements))
    retracted = problem.closure_sites.any() & (problem.positions <= 3)
    for index in np.flatnonzero((distances > _LARGE_MOVEMENT_MM) & ~chosen & ~retracted):
        yield Message("tooth_moved_far", fdi=problem.teeth[index], distance_mm=distances[index])


def _check_crossbites(problem: ArrangementProblem, refined: RefinedSetup, offsets: Array) -> Iterator[Message]:
    teeth = problem.teeth[find_antagonists(problem, refined.state, problem.upper)[0]]
    for kind, selected in (("crossbite", offsets < _CROSSBITE_MM), ("scissor bite", offsets > _SCISSOR_BITE_MM)):
        if selected.any():
            yield Message("crossbite_remains", crossed=teeth[selected], kind=kind)


def _check_classes(problem: ArrangementProblem, relations: Mapping[str, Array], after: Measures) -> Iterator[Message]:
    for side, side_name in SIDE_NAMES.items():
        for tooth in ("canine", "molar"):
            if (name := f"{side_name}_{tooth}") not in relations:
                continue
            steps = get_target_molar_class(problem, side) if tooth == "molar" else 0
            offset = float(relations[name]) if steps else after[f"{name}_offset_mm"]
            if isinstance(offset, float) and abs(offset) > CLASS_I_MM:
                direction, jaw = ("II", "upper") if offset > 0 else ("III", "lower")
                code = "remedy_elastics" if abs(offset) <= _ELASTICS_MM else "remedy_class_extraction"
                values = {"side": side_name, "tooth_type": tooth, "target": ("I", "II", "III")[steps]}
                remedy = Message(code, direction=direction, jaw=jaw)
                yield Message("class_not_reached", offset_mm=abs(offset), direction=direction, remedy=remedy, **values)


def _measure_limits(problem: ArrangementProblem, refined: RefinedSetup) -> Iterator[tuple[Jaw, str, float, float]]:
    """Yield the jaw, name, largest movement and limit of each limited movement."""
    plan, state = problem.plan, refined.state
    widening = max(plan.arch_width_change_mm, 0)
    advance = limits.compute_incisor_advances(problem, state)[0].max(initial=-np.inf)
    yield "lower", "incisor advance", advance, plan.max_incisor_advance_mm
    canines = limits.compute_width_change(problem, state, "lower", 3)[0]
    yield "lower", "canine expansion", canines, limits.CANINE_WIDTH_MM + widening
    for jaw in (arch.jaw for arch in problem.arches):
        distalisation = limits.compute_molar_distalisations(problem, state, jaw)[0].max(initial=-np.inf)
        yield jaw, "molar distalisation", distalisation, plan.max_molar_distalisation_mm
        molars = limits.compute_width_change(problem, state, jaw, 6)[0]
        yield jaw, "molar expansion", molars, limits.MOLAR_WIDTH_MM[jaw] + widening
