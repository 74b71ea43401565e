"""The actions of a tooth's menu that correct a segmentation, of either the teeth or the panoramic's outlines."""

from collections.abc import Collection
from functools import partial

from orthoteeth.anatomy.numbering import PERMANENT, ROWS, get_jaw, select_row
from orthoteeth.messages import format_tooth_number
from orthoteeth.scene.logic import CaseLogic
from orthoteeth.scene.panel.menu import MenuAction
from orthoteeth.scene.segmentations import SceneSegmentation


def create_correction_actions(
    logic: CaseLogic, segmentation: SceneSegmentation | None, fdi: int, teeth: Collection[int], is_flagged: bool
) -> list[MenuAction]:
    """Return the actions for `fdi`, one of `teeth`. They apply to `segmentation`, or if None to the case's teeth."""
    if fdi not in teeth:
        return []
    names = {number: format_tooth_number(number, logic.case.scheme) for number in PERMANENT}
    renumberings = {}
    distal = {other for other in teeth if other // 10 == fdi // 10 and other >= fdi}
    free = set(PERMANENT) - set(teeth) | distal
    for step in (-1, 1):
        if len(distal) > 1 and all(other + step in free for other in distal):
            renumberings[f"{names[fdi + step]}, and those behind it likewise"] = {n: n + step for n in sorted(distal)}
    for new in ROWS[get_jaw(fdi)]:
        if new not in teeth:
            renumberings[names[new]] = {fdi: new}
        elif new != fdi:
            renumberings[f"{names[new]} (swap the two)"] = {fdi: new, new: fdi}
    actions = []
    if is_flagged:
        actions.append(MenuAction("Confirm: it is this permanent tooth", partial(logic.confirm, fdi, segmentation)))
    submenu = [MenuAction(text, partial(logic.renumber, change, segmentation)) for text, change in renumberings.items()]
    actions.append(MenuAction("Renumber as", submenu=submenu))
    row = select_row(teeth, get_jaw(fdi))
    for other in row:
        if abs(row.index(other) - row.index(fdi)) == 1:
            actions.append(MenuAction(f"Merge into {names[other]}", partial(logic.merge, fdi, other, segmentation)))
    return [*actions, MenuAction("Drop: it is not a tooth", partial(logic.drop, fdi, segmentation))]
