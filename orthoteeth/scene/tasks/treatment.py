"""The gum, the closed crowns and the attachments of a setup, in the coordinates of the teeth in the scene."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.numbering import Jaw
from orthoteeth.arrangement.result import Setup, Transforms
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import invert_pose
from orthoteeth.scene.snapshots import InputSnapshot
from orthoteeth.segmentation.result import SegmentedInput
from orthoteeth.treatment.attachments import Attachment, AttachmentSpec, plan_attachments
from orthoteeth.treatment.gingiva import Gingiva
from orthoteeth.treatment.reduction import CrownTrim
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.setups import compose_transforms, invert_transforms


@dataclass(frozen=True)
class GumResponse:
    crowns: Mapping[int, Mesh]
    gingiva: Mapping[Jaw, Gingiva]
    trims: Sequence[CrownTrim]


def read_gums(_runtime: Runtime, snapshot: InputSnapshot) -> Mapping[Jaw, Mesh]:
    """Return the gums of an input whose teeth are numbered, or none if it has to be segmented."""
    try:
        segmented = SegmentedInput({}, {}, remaining_parts=tuple(snapshot.extract_parts()))
        return snapshot.reading.build_dentition(segmented).gums
    except InputError:
        return {}


def build_gum(runtime: Runtime, dentition: Dentition, setup: Setup, gums: Mapping[Jaw, Mesh]) -> GumResponse:
    """Close the crowns and bind each jaw's gum to them. A jaw that is not in `gums` gets a generated gum."""
    from orthoteeth.treatment.model import build_treatment_model

    model = build_treatment_model(dentition, setup, gums, models=runtime.models, progress=runtime.progress)
    return GumResponse({fdi: model.crowns[fdi].mesh for fdi in setup.transforms}, model.gingiva, model.trims)


def place_attachments(
    runtime: Runtime,
    dentition: Dentition,
    transforms: Transforms,
    registration: Transforms,
    edits: Mapping[int, AttachmentSpec],
) -> dict[int, Attachment]:
    """Place the attachments with the jaws registered to any bite scan, so that the opposing teeth are avoided."""
    runtime.progress(0.1, "Placing the attachments")
    dentition, transforms = (
        dentition.moved(registration),
        compose_transforms(transforms, invert_transforms(registration)),
    )
    attachments = plan_attachments(dentition, transforms, edits, fit_crowns(dentition, runtime.models))
    return {
        fdi: replace(item, mesh=item.mesh.moved(invert_pose(registration[fdi]))) for fdi, item in attachments.items()
    }
