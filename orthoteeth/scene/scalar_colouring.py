"""Colouring of a result's models by their point data, with legends."""

from collections.abc import Mapping, Sequence

import numpy as np
import slicer

from orthoteeth.reporting.colour_maps import ColourMap
from orthoteeth.scene import nodes
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.results import SceneResult

_LEGEND_HEIGHT = 0.3  # of the view


def apply_colour_maps(result: SceneResult, maps: Mapping[ColourMap, Sequence[Node]]) -> None:
    """Colour the models of each map, uncolour the result's other models, and show one legend for each map."""
    for model in (node for node in result.get_references("Owned") if node.IsA("vtkMRMLModelNode")):
        model.GetDisplayNode().SetScalarVisibility(False)
        if legend := slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(model):
            slicer.mrmlScene.RemoveNode(legend)  # A reused legend would keep the colour count of its named labels.
    legend_count = 0
    for colour_map, models in maps.items():
        coloured = [model for model in models if nodes.has_point_data(model, colour_map.array)]
        for model in coloured:
            display = model.GetDisplayNode()
            display.SetActiveScalarName(colour_map.array)
            display.SetAndObserveColorNodeID(_get_colour_node(result, colour_map).GetID())
            display.SetScalarRangeFlag(display.UseManualScalarRange)
            display.SetScalarRange(*colour_map.value_range)
            display.SetScalarVisibility(True)
        if coloured:
            _show_legend(coloured[0], colour_map, legend_count)
            legend_count += 1


def _get_colour_node(result: SceneResult, colour_map: ColourMap) -> Node:
    role = f"Colours_{colour_map.array}"
    if node := result.get_reference(role):
        return node
    node = nodes.add_node("vtkMRMLColorTableNode", f"{colour_map.array} colours - {result.title}")
    result.own_node(role, node).SetTypeToUser()
    count = len(colour_map.names) or 64
    node.SetNumberOfColors(count)
    for index, colour in enumerate(colour_map(np.linspace(*colour_map.value_range, count))):
        node.SetColor(index, colour_map.names[index] if colour_map.names else str(index), *colour, 1.0)
    return node


def _show_legend(model: Node, colour_map: ColourMap, index: int) -> None:
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(model)
    legend.SetTitleText(colour_map.title)
    legend.SetUseColorNamesForLabels(bool(colour_map.names))
    legend.SetLabelFormat("%s" if colour_map.names else "%.1f mm")
    legend.SetNumberOfLabels(round(colour_map.value_range[1] - colour_map.value_range[0]) + 1)
    legend.SetSize(0.12, _LEGEND_HEIGHT)
    legend.SetPosition(0.98, 0.03 + 2.5 * _LEGEND_HEIGHT * index)
    legend.GetLabelTextProperty().SetFontFamilyToArial()
    legend.SetVisibility2D(False)
