"""The rows of the Stages page that add, move and remove attachments."""

from functools import partial
from typing import Any

import qt

from orthoteeth.errors import Cancelled
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import SceneJob
from orthoteeth.scene.panel import controls, dialogs
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.setups import SceneSetup
from orthoteeth.scene.steps.treatment import update_attachments
from orthoteeth.treatment.attachments import MAX_OFFSET_MM, AttachmentShape, AttachmentSpec
from ToothArrangementLib.logic import ToothArrangementLogic
from ToothArrangementLib.tooth_selector import ToothSelector

_SHAPES = {"none": "None", "vertical": "Vertical", "horizontal": "Horizontal", "bevelled": "Bevelled"}
_AXES = ("mesial", "occlusal")


class AttachmentSection:
    """Edits are stored in the case, and a background job applies them to the displayed setup."""

    def __init__(self, form: Any, logic: ToothArrangementLogic, runner: JobRunner) -> None:
        self._logic, self._runner = logic, runner
        self._shape: AttachmentShape = "none"
        self._failed_setup: SceneSetup | None = None
        self.selector = ToothSelector("attachmentTooth", runner.create_slot(lambda: None))
        shape = controls.create_combo_box("attachmentShape", "The proposed shape, or your own.")
        self._shape_control = controls.ChoiceControl(shape, runner.create_slot(self._set_shape))
        self._offsets = []
        for axis in _AXES:
            spin_box = controls.create_spin_box(-MAX_OFFSET_MM, MAX_OFFSET_MM, 0.5, " mm")
            controls.set_widget_name(spin_box, f"{axis}OffsetSpinBox", "From the middle of the facial surface.")
            self._offsets.append(controls.ValueControl(spin_box, runner.create_slot(self._set_offset)))
        shape.setSizePolicy(qt.QSizePolicy.Fixed, qt.QSizePolicy.Fixed)
        shape.minimumWidth = 110
        self._rows = controls.FormRows(form)
        self._rows.add_row("shape", "Attachment on:", self.selector.widget, shape)
        mesial, occlusal = (control.widget for control in self._offsets)
        self._rows.add_row("offset", "Offset, mesial:", mesial, qt.QLabel("occlusal:"), occlusal)

    def show_case(self, case: SceneCase | None) -> None:
        setup = case.setup if case else None
        self._rows.set_visibility(shape=setup and setup.browser, offset=False)
        if not (case and setup and setup.browser):
            return
        self.selector.show_teeth(setup.transforms.keys(), case.scheme)
        table = setup.tables.get("attachments")
        placed = next((row for row in table.records() if row["fdi"] == self.selector.fdi), None) if table else None
        edit = case.attachment_edits.get(self.selector.fdi)
        self._shape = edit.shape if edit else placed["shape"] if placed else "none"  # type: ignore[assignment]
        self._shape_control.show_value(self._shape, _SHAPES | ({"proposed": "As proposed"} if edit else {}))
        self._rows.set_visibility(offset=placed and self._shape != "none")
        for index, (axis, control) in enumerate(zip(_AXES, self._offsets, strict=True)):
            control.show_value(
                edit.offset_mm[index] if edit and edit.offset_mm else placed[f"{axis}_mm"] if placed else 0
            )
        is_stale = setup.get_value("attachments", {}) != case.get_value("attachments", {})
        if is_stale and self._runner.idle and setup.is_complete and setup != self._failed_setup:
            start_job = partial(SceneJob, update_attachments(case, setup), [setup.node], is_preemptible=True)
            self._runner.run_action(start_job, partial(self._handle_error, case))

    def _set_shape(self, shape: Any) -> None:
        self._store_edit(None if shape == "proposed" else AttachmentSpec(shape))

    def _set_offset(self, _value: float) -> None:
        mesial, occlusal = (control.widget.value for control in self._offsets)
        self._store_edit(AttachmentSpec(self._shape, (mesial, occlusal)))

    def _store_edit(self, spec: AttachmentSpec | None) -> None:
        self._logic.case.set_entry("attachments", self.selector.fdi, spec)

    def _handle_error(self, case: SceneCase, error: Exception) -> None:
        """Revert to the last edits that could be applied. If those fail too, stop trying for this setup."""
        if isinstance(error, Cancelled) or not (case.node.GetScene() and (setup := case.setup)):
            return
        applied = setup.get_value("attachments") or {}
        if applied == case.get_value("attachments", {}):
            self._failed_setup = setup
        case.set_value("attachments", applied)
        dialogs.show_error(error)
