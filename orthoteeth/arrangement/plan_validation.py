"""Validation of a plan against a dentition."""

from itertools import pairwise

import numpy as np

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT
from orthoteeth.anatomy.numbering import PERMANENT, ROWS, format_tooth_numbers, get_jaw, select_row
from orthoteeth.arrangement.plan import MOVEMENT_NAMES, Plan
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import transform_points
from orthoteeth.options import validate_options

MAX_TRANSLATION_MM = 50  # of a placed tooth's centre


def validate_plan(plan: Plan, dentition: Dentition) -> None:
    """Raise InputError if `plan` is out of range, contradicts itself, or does not apply to `dentition`."""
    validate_options(plan)
    if not dentition.teeth:
        raise InputError("There are no teeth to arrange. Give one jaw or both.")
    moved = {*plan.placed, *plan.movements}
    for teeth, purpose in (
        (plan.lock, "lock"),
        (plan.placed, "place"),
        (plan.movements, "move"),
        (plan.extract, "extract"),
    ):
        dentition.require_teeth(teeth, purpose)
    if plan.arches != "both" and not select_row(dentition.teeth, plan.arches):
        raise InputError(f"Cannot treat only the {plan.arches} arch: it is not in the input. Treat both arches.")
    artificial = {fdi for fdi, tooth in dentition.teeth.items() if tooth.is_artificial}
    kept = set(dentition.teeth) - plan.extract
    spaces = {*plan.close, *plan.space_widths}
    outside = {fdi for fdi in spaces if fdi not in PERMANENT or not _is_between(fdi, kept)}
    untreated = {fdi for fdi in moved | spaces | plan.extract if plan.arches not in ("both", get_jaw(fdi))}
    posterior = {fdi for fdi in moved | spaces | plan.extract if plan.scope == "anterior" and fdi % 10 > 3}
    for invalid, template in (
        (plan.extract & {*plan.lock, *moved}, "both lock and extract {}. Choose one of the two"),
        (set(plan.movements) & {*plan.lock, *plan.placed}, "both lock and move {}. Choose one of the two"),
        (artificial & {*plan.extract, *moved}, "move or extract {}: implants and pontics stay. Unmark it first"),
        (plan.close & set(dentition.teeth), "close the space of {}: the tooth is there. Extract it instead"),
        (kept & set(plan.space_widths), "keep a space for {}: the tooth is there. Extract it first"),
        (plan.close & set(plan.space_widths), "both close and keep the space of {}. Choose one of the two"),
        (outside, "close or keep the space of {}: it does not lie between two teeth. Leave it out"),
        (untreated, "plan for {}: its arch is not treated. Treat both arches"),
        (posterior, "plan for {}: only incisors and canines are treated. Choose the scope all"),
    ):
        if invalid:
            raise InputError(f"Cannot {template.format(format_tooth_numbers(invalid))}.")
    for jaw in ROWS:
        if select_row(plan.extract, jaw) and len(select_row(kept, jaw)) < MIN_TOOTH_COUNT:
            raise InputError(f"The extractions leave fewer than {MIN_TOOTH_COUNT} {jaw} teeth. Extract fewer.")
    for fdi, matrix in plan.placed.items():
        rotation = matrix[:3, :3]
        is_orthogonal = np.isfinite(matrix).all() and np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3)
        if not is_orthogonal or np.linalg.det(rotation) < 0:
            raise InputError(f"The transform of {fdi} scales, shears or mirrors it. Only move and turn a tooth.")
        centre = dentition.teeth[fdi].mesh.centre
        if (distance := np.linalg.norm(transform_points(matrix, centre) - centre)) > MAX_TRANSLATION_MM:
            raise InputError(
                f"The transform of {fdi} moves it {distance:.0f} mm. The limit is {MAX_TRANSLATION_MM} mm."
            )
    _validate_goals(plan, kept)
    if plan.method == "refinement" and plan.candidates > 1:
        raise InputError("Candidates come from the network. Choose the method both, or one candidate.")
    goals = (plan.overjet_mm, plan.overbite_mm, plan.midline_mm)
    if plan.method == "network" and (
        spaces or plan.extract or plan.ipr or plan.arch_width_change_mm or plan.movements or goals != (None,) * 3
    ):
        raise InputError("The network alone cannot close spaces, reduce teeth or meet targets. Choose the method both.")


def _validate_goals(plan: Plan, kept: set[int]) -> None:
    for fdi, width in plan.space_widths.items():
        if not 0.5 <= width <= 15:
            raise InputError(f"The space for {fdi} (space_widths) is {width:g} mm. Choose a width from 0.5 to 15 mm.")
    for fdi, targets in plan.movements.items():
        for name, value in targets.items():
            if name not in MOVEMENT_NAMES:
                raise InputError(f"The movement {name!r} of {fdi} is unknown. Choose {', '.join(MOVEMENT_NAMES)}.")
            limit, unit = (15, " mm") if name in MOVEMENT_NAMES[:3] else (90, "°")
            if not abs(value) <= limit:
                raise InputError(f"The {name} movement of {fdi} is {value:g}{unit}. The limit is {limit}{unit}.")
    contacts = {frozenset(pair) for jaw in ROWS for pair in pairwise(select_row(kept, jaw))}
    for first, second in sorted(plan.no_ipr):
        if frozenset((first, second)) not in contacts:
            raise InputError(
                f"{first} and {second} (no_ipr) are not neighbours in the setup. Name a contact's two teeth."
            )


def _is_between(fdi: int, teeth: set[int]) -> bool:
    order = ROWS[get_jaw(fdi)]
    return bool(teeth & {*order[: order.index(fdi)]}) and bool(teeth & {*order[order.index(fdi) :]})
