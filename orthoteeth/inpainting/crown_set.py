"""Selection and preparation of the crowns that get a root."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from orthoteeth.anatomy.crown_model import CrownModel
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_meshes
from orthoteeth.anatomy.jaw_frame import estimate_jaw_frame
from orthoteeth.anatomy.numbering import Jaw, get_jaw, get_tooth_type, select_row
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.crown_scan import CrownScan, build_crown_scan
from orthoteeth.messages import Message
from orthoteeth.threads import map_in_threads


@dataclass(frozen=True)
class CrownSet:
    """The crowns of the natural teeth by FDI number, and the (4, 4) frame of each of their jaws."""

    crowns: Mapping[int, CrownScan]
    jaw_frames: Mapping[Jaw, Array]

    @classmethod
    def from_dentition(cls, dentition: Dentition, model: CrownModel) -> Self:
        """Extract the natural teeth's crowns. Teeth of other kinds contribute to the jaw frames only.

        Raises:
            InputError: If `dentition` has no natural tooth.
        """
        natural = [fdi for fdi, tooth in dentition.teeth.items() if tooth.kind == "natural"]
        if not natural:
            notes = describe_rootless_teeth(dentition)
            raise InputError(" ".join(["There is no natural tooth to give a root.", *notes]))
        meshes = dentition.meshes
        rows = {jaw: select_row(meshes, jaw) for jaw in dict.fromkeys(map(get_jaw, natural))}
        fits = fit_meshes({fdi: meshes[fdi] for row in rows.values() for fdi in row}, model)
        grid_frames = {jaw: estimate_jaw_frame({fdi: meshes[fdi] for fdi in row}) for jaw, row in rows.items()}

        def build_scan(fdi: int) -> CrownScan:
            exposure = model[get_tooth_type(fdi)].exposure
            return build_crown_scan(meshes[fdi], fits[fdi], exposure, grid_frames[get_jaw(fdi)])

        crowns = map_in_threads(build_scan, sorted(natural))
        surfaces = {fdi: crowns[fdi].surface if fdi in crowns else fit.closed for fdi, fit in fits.items()}
        return cls(crowns, {jaw: estimate_jaw_frame({fdi: surfaces[fdi] for fdi in row}) for jaw, row in rows.items()})


def describe_rootless_teeth(dentition: Dentition) -> list[Message]:
    """Return a message for each reason that teeth of `dentition` get no root."""
    notes = []
    if artificial := [fdi for fdi, tooth in dentition.teeth.items() if tooth.is_artificial]:
        notes.append(Message("no_root_for_artificial", teeth=artificial))
    if unconfirmed := sorted(fdi for fdi, tooth in dentition.teeth.items() if tooth.kind == "unconfirmed"):
        notes.append(Message("no_root_for_unconfirmed", teeth=unconfirmed, argument=",".join(map(str, unconfirmed))))
    return notes
