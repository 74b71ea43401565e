"""Setups to treatments: the gum, the attachments and what is needed to print models."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated

from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.options import Option
from orthoteeth.treatment.attachments import (
    AttachmentSpec,
    get_attachment_meshes,
    plan_attachments,
    tabulate_attachments,
)
from orthoteeth.treatment.model import build_treatment_model
from orthoteeth.workflows.runtime import Runtime
from orthoteeth.workflows.setups import ArrangedCase, Treatment

_ATTACHMENTS_HELP = (
    "Add, move or remove attachments. SHAPE is vertical, horizontal, bevelled or none, optionally followed by mesial "
    "and occlusal offsets in mm, as in 13:vertical@0.5/-1."
)


@dataclass(frozen=True, kw_only=True)
class TreatmentOptions:
    """What is added to a setup. A staged setup always gets its gum and attachments."""

    gingiva: Annotated[bool, Option("Gum", "Also deform the gum with the teeth. Stages always have it.")] = False
    print_models: Annotated[
        bool, Option("Printable models", "Also write a printable model of each jaw at each stage. Implies stages.")
    ] = False
    attachments: Annotated[
        Mapping[int, AttachmentSpec], Option("Attachments", _ATTACHMENTS_HELP, metavar="TOOTH:SHAPE")
    ] = field(default_factory=dict)

    def add_treatments(self, case: ArrangedCase, runtime: Runtime) -> ArrangedCase:
        """Return `case` with a `Treatment` and an `attachments` table for each setup, if these are called for."""
        has_attachments = bool(case.arrangement.setups[0].stages or self.print_models or self.attachments)
        if not (has_attachments or self.gingiva):
            return case
        crowns = fit_crowns(case.dentition, runtime.models) if has_attachments else None
        setups, treatments = [], []
        subtasks = runtime.progress.split_range(len(case.arrangement.setups))
        for index, (setup, subtask) in enumerate(zip(case.arrangement.setups, subtasks, strict=True)):
            gums = case.dentition.gums
            model = build_treatment_model(case.dentition, setup, gums, models=runtime.models, progress=subtask)
            attachments = plan_attachments(case.dentition, setup.transforms, self.attachments, crowns) if crowns else {}
            tables = {"attachments": tabulate_attachments(attachments)} if crowns else {}
            setups.append(replace(setup, tables={**setup.tables, **tables}))
            meshes = get_attachment_meshes(attachments)
            treatments.append(Treatment(model, meshes, is_printed=self.print_models and index == 0))
        return replace(case, arrangement=replace(case.arrangement, setups=tuple(setups)), treatments=treatments)
