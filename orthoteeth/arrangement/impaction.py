"""Detection of teeth that are too far from the arch to be arranged."""

import numpy as np

from orthoteeth.anatomy.crown import Crowns
from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT
from orthoteeth.anatomy.numbering import Jaw, get_jaw, get_tooth_position
from orthoteeth.arrangement.arch import Arch, ArchLayout
from orthoteeth.arrangement.norms import FEATURE_INDEX, Norms, fit_arch_state
from orthoteeth.arrangement.plan import Plan
from orthoteeth.geometry.rigid import normalize_vectors

# The maximum depth below the arch and the maximum tilt, from the central incisor to the third molar.
_MAX_DEPTHS_MM = np.array([10, 10, 10, 10, 10, 6, 3, 3.5])
_MAX_TILTS_DEG = np.array([70] * 7 + [38])
_MAX_OVERLAP_MM = 2.0
_BLOCKED_OUT_FRACTION = 0.25  # of a premolar's width


def find_impacted_teeth(crowns: Crowns, jaw: Jaw, norms: Norms) -> list[int]:
    """Return the teeth that are deep or strongly tilted, and last molars that are only partly erupted."""
    arch = Arch.from_crowns(crowns, jaw)
    coordinates = ArchLayout(arch, fit_arch_state(arch, norms, arch.start)).coordinates
    depths = norms.means[FEATURE_INDEX["centre_height"], arch.types] - coordinates[:, 2]
    tilts = np.degrees(np.linalg.norm(coordinates[:, 3:5] - norms.means[:2, arch.types].T, axis=1))
    impacted = (depths > _MAX_DEPTHS_MM[arch.positions - 1]) | (tilts > _MAX_TILTS_DEG[arch.positions - 1])
    impacted |= (arch.positions >= 7) & [not crowns[fdi].erupted for fdi in arch.teeth]
    # A third molar whose fitted crown lies deep inside its neighbour shows too little of itself.
    impacted |= [fdi % 10 == 8 and _measure_space(crowns, fdi - 1, fdi) < -_MAX_OVERLAP_MM for fdi in arch.teeth]
    # A second molar stays in the arch if the third molar behind it does.
    arranged = set(np.array(arch.teeth)[~impacted].tolist())
    teeth = [fdi for fdi in arch.teeth if fdi not in arranged and not (fdi % 10 == 7 and fdi + 1 in arranged)]
    return teeth if len(arranged) >= MIN_TOOTH_COUNT else []


def find_blocked_out_teeth(crowns: Crowns, plan: Plan) -> set[int]:
    """Return the premolars whose two neighbours nearly touch, in the quadrants where `plan` makes no space for them."""
    blocked = {
        fdi
        for fdi, crown in crowns.items()
        if get_tooth_position(fdi) in (4, 5)
        and _measure_space(crowns, fdi - 1, fdi + 1) < _BLOCKED_OUT_FRACTION * crown.width
    }
    with_space = {fdi // 10 for fdi in plan.closed_spaces}
    treated = {fdi for fdi in blocked if plan.arches in ("both", get_jaw(fdi)) and plan.scope == "auto"}
    return {fdi for fdi in treated if fdi // 10 not in with_space} - {*plan.placed, *plan.movements}


def _measure_space(crowns: Crowns, mesial: int, distal: int) -> float:
    """Return the distance in mm along the arch between two teeth's facing contact points; infinite if one is absent."""
    if mesial not in crowns or distal not in crowns:
        return np.inf
    offset = crowns[mesial].landmarks["distal_contact"] - crowns[distal].landmarks["mesial_contact"]
    return float(offset @ normalize_vectors(crowns[mesial].centre - crowns[distal].centre))
