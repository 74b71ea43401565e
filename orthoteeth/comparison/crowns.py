"""The crown of a whole tooth, and the sources of its crown and root."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from orthoteeth.anatomy.crown_model import load_crown_model
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_meshes
from orthoteeth.anatomy.numbering import get_jaw, get_tooth_type
from orthoteeth.comparison.result import CBCT, PREDICTION, SCAN, UNKNOWN
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.inpainting.crown_scan import extract_exposed_crown
from orthoteeth.inpainting.result import FROM_CBCT, PREDICTED, WholeTooth
from orthoteeth.threads import map_in_threads


def extract_crowns(teeth: Mapping[int, WholeTooth], models: Iterable[Path] = ()) -> dict[int, Mesh]:
    """Return each tooth's crown: as its point data mark it, or else the part above an estimated gum line."""
    crowns = {fdi: crown for fdi, tooth in teeth.items() if (crown := _extract_marked_crown(tooth))}
    if jaws := {get_jaw(fdi) for fdi in teeth if fdi not in crowns}:
        model = load_crown_model(models)
        fitted = fit_meshes({fdi: tooth.mesh for fdi, tooth in teeth.items() if get_jaw(fdi) in jaws}, model)
        crowns |= map_in_threads(
            lambda fdi: extract_exposed_crown(teeth[fdi].mesh, fitted[fdi], model[get_tooth_type(fdi)].exposure),
            sorted(teeth.keys() - crowns.keys()),
        )
    return dict(sorted(crowns.items()))


def require_roots(cbct: Dentition) -> None:
    """Raise InputError if the teeth are open crowns. Even a truncated root has a much smaller opening."""
    if np.median([np.linalg.norm(mesh.total_area_vector) / mesh.areas.sum() for mesh in cbct.meshes.values()]) > 0.15:
        raise InputError(
            "The teeth that were given as the CBCT's are open crowns, without roots. Give a segmentation of whole "
            "teeth, and check the order of the inputs."
        )


def get_marked_sources(tooth: WholeTooth) -> tuple[str, str]:
    """Return the sources of the crown and of the root, according to the point data."""
    data = tooth.point_data
    if tooth.has_cbct_root:
        return CBCT if data[FROM_CBCT].all() else SCAN, CBCT
    crown = UNKNOWN if FROM_CBCT not in data else CBCT if data[FROM_CBCT].any() else SCAN
    return crown, PREDICTION if PREDICTED in data else UNKNOWN


def _extract_marked_crown(tooth: WholeTooth) -> Mesh | None:
    if PREDICTED not in tooth.point_data:
        return None
    is_crown = (tooth.point_data[FROM_CBCT if tooth.has_cbct_root else PREDICTED] == 0)[tooth.mesh.faces].all(1)
    return tooth.mesh.select_faces(is_crown) if is_crown.any() else None
