"""The section that measures the movement between two scans."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import slicer

from orthoteeth.errors import InputError
from orthoteeth.scene import nodes, views
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.jobs import SceneJob
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.panel.controls import ChoiceControl
from orthoteeth.scene.panel.input_section import SourceSelector
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.panel.menu import MenuAction
from orthoteeth.scene.panel.option_bindings import OptionBindings
from orthoteeth.scene.sources import list_user_nodes

_BASES = {
    "best_fit": "Best fit of all teeth",
    "teeth": "Reference teeth",
    "region": "A marked region",
    "transform": "My own transform",
}
_HINTS = {
    "best_fit": "This shows only how the teeth moved relative to one another.",
    "teeth": "Click the teeth that did not move in the chart, and mark each as a reference.",
    "region": "Click around the region on the first scan, such as the palatal rugae. Right-click to finish.",
    "transform": "",
}
_DRAW = "draw"


class MovementSection:
    def __init__(self, ui: Any, logic: Any, runner: JobRunner, options: OptionBindings) -> None:
        self._ui, self._logic, self._options = ui, logic, options
        self._later = SourceSelector(ui.laterComboBox, runner.create_slot(partial(logic.link_case, "Later")), "None")
        self._region = ChoiceControl(ui.regionComboBox, runner.create_slot(self._choose_region))
        self._transform = ChoiceControl(
            ui.transformComboBox, runner.create_slot(lambda node: logic.case.set_references("Transform", [node]))
        )
        options.bind_widget("basis", ui.basisComboBox, "best_fit", _BASES)
        ui.movementButton.connect("clicked()", runner.create_slot(self._measure_movement))

    def show_case(self, case: SceneCase | None) -> None:
        ui, basis = self._ui, self._options.get_value(case, "basis")
        self._later.show_linked_case(case, "Later")
        markups = {node: node.GetName() for node in list_user_nodes("vtkMRMLMarkupsNode")}
        self._region.set_choices({None: "None", **markups, _DRAW: "Draw a new one…"})
        self._region.show_value(case and case.get_reference("Region"))
        transforms = {node: node.GetName() for node in list_user_nodes("vtkMRMLTransformNode")}
        self._transform.set_choices({None: "None: the scans are superimposed already", **transforms})
        self._transform.show_value(case and case.get_reference("Transform"))
        ui.basisHint.text, ui.basisHint.visible = _HINTS[basis], bool(_HINTS[basis])
        ui.regionLabel.visible = ui.regionComboBox.visible = basis == "region"
        ui.transformLabel.visible = ui.transformComboBox.visible = basis == "transform"

    def create_tooth_actions(self, fdi: int) -> Sequence[MenuAction]:
        case = self._logic.case
        is_reference = fdi in case.get_tooth_values("reference")
        if not (is_reference or (self._options.get_value(case, "basis") == "teeth" and fdi in case.kinds)):
            return []
        toggle = partial(case.set_entry, "reference", fdi, None if is_reference else True)
        return [MenuAction("Reference: it did not move", toggle, is_reference)]

    def _choose_region(self, choice: Node | str | None) -> None:
        case = self._logic.case
        case.set_references("Region", [_start_curve() if choice == _DRAW else choice])
        views.show_case(case, "input")

    def _measure_movement(self) -> SceneJob:
        case = self._logic.case
        basis, region = self._options.get_value(case, "basis"), case.get_reference("Region")
        if basis == "region" and not region:
            raise InputError("No region is marked. Under Region, draw one on the first scan.")
        transform = case.get_reference("Transform") or np.eye(4)
        references = {"teeth": [*case.get_tooth_values("reference")], "region": region, "transform": transform}
        return self._logic.measure_movement(case.get_linked_case("Later"), references.get(basis))


def _start_curve() -> Node:
    """Add a closed curve, and enter place mode so that clicks in the views add its points."""
    curve = nodes.add_node("vtkMRMLMarkupsClosedCurveNode", "Stable region")
    curve.CreateDefaultDisplayNodes()
    logic = slicer.app.applicationLogic()
    logic.GetSelectionNode().SetReferenceActivePlaceNodeClassName(curve.GetClassName())
    logic.GetSelectionNode().SetActivePlaceNodeID(curve.GetID())
    interaction = logic.GetInteractionNode()
    interaction.SetPlaceModePersistence(1)
    interaction.SetCurrentInteractionMode(interaction.Place)
    return curve
