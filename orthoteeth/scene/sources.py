"""The nodes of the scene that can be selected as input."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import slicer

from orthoteeth.io.surfaces import LABEL_ARRAYS
from orthoteeth.scene.node_data import is_single_slice
from orthoteeth.scene.nodes import Node, get_hierarchy, get_parent_item, is_result_node, list_descendants

_MIN_SCAN_DIAGONAL_MM = 32  # exceeds the diagonal of any single tooth


@dataclass(frozen=True)
class InputSource:
    """A segmentation, a labelmap, a labelled arch, a folder's models, the ungrouped models, or one scan.

    A source that is `alone` stays a single scan when other models are added to its folder.
    """

    name: str
    nodes: tuple[Node, ...]
    alone: bool = False


def list_sources(without: Collection[Node] = ()) -> list[InputSource]:
    """Return every distinct source, ignoring the nodes `without`."""
    labelmaps = [node for node in list_user_nodes("vtkMRMLLabelMapVolumeNode") if node.GetImageData()]
    single_nodes = [
        node for node in list_user_nodes("vtkMRMLSegmentationNode") + labelmaps if not is_single_slice(node)
    ]
    folders: dict[int, list[Node]] = defaultdict(list)
    root = get_hierarchy().GetSceneItemID()
    ungrouped, candidates = [], [model for model in list_models() if model not in without]
    for model in candidates:
        if _is_labelled(model):
            single_nodes.append(model)
        elif get_parent_item(model) == root:
            ungrouped.append(model)
        item = get_parent_item(model)
        while item and item != root:
            folders[item].append(model)
            item = get_hierarchy().GetItemParent(item)
    sources = [InputSource(node.GetName(), (node,)) for node in single_nodes if node not in without]
    sources += [InputSource(get_hierarchy().GetItemName(item), tuple(nodes)) for item, nodes in folders.items()]
    if ungrouped:
        name = " and ".join(model.GetName() for model in ungrouped) if len(ungrouped) <= 2 else "Ungrouped"
        sources.append(InputSource(name, tuple(ungrouped)))
    sources += [InputSource(model.GetName(), (model,), alone=True) for model in candidates if _is_large(model)]
    return [source for index, source in enumerate(sources) if all(source.nodes != s.nodes for s in sources[:index])]


def resolve_source(teeth: Node | int | InputSource) -> InputSource:
    """Convert a node, or the item ID of a subject hierarchy folder, to a source."""
    if isinstance(teeth, InputSource):
        return teeth
    if not isinstance(teeth, int):
        return InputSource(teeth.GetName(), (teeth,), alone=True)
    members = [get_hierarchy().GetItemDataNode(item) for item in list_descendants(teeth)]
    return InputSource(get_hierarchy().GetItemName(teeth), tuple(model for model in list_models() if model in members))


def find_closest_source(candidates: Sequence[InputSource], nodes: Sequence[Node]) -> InputSource | None:
    """Return the source that differs least from `nodes`, among those that share a node with them."""
    overlapping = [source for source in candidates if not set(nodes).isdisjoint(source.nodes)]
    return min(overlapping, key=lambda source: len(set(nodes) ^ set(source.nodes)), default=None)


def list_models() -> list[Node]:
    return [node for node in list_user_nodes("vtkMRMLModelNode") if node.GetPolyData()]


def list_bite_scans(teeth: Sequence[Node]) -> list[Node]:
    """Return the models that are neither labelled arches nor single teeth of the input `teeth`."""
    return [model for model in list_models() if not _is_labelled(model) and (model not in teeth or _is_large(model))]


def list_panoramics() -> list[Node]:
    """Return the single-slice images, and the segmentations that were drawn on them."""
    images = [node for node in list_user_nodes("vtkMRMLScalarVolumeNode") if not node.IsA("vtkMRMLLabelMapVolumeNode")]
    return list(filter(is_single_slice, images + list_user_nodes("vtkMRMLSegmentationNode")))


def list_user_nodes(class_name: str) -> list[Node]:
    """Return the nodes of a class, except for hidden nodes and those that belong to a result."""
    nodes = slicer.util.getNodesByClass(class_name)
    return [node for node in nodes if not node.GetHideFromEditors() and not is_result_node(node)]


def _is_large(model: Node) -> bool:
    return model.GetPolyData().GetLength() > _MIN_SCAN_DIAGONAL_MM


def _is_labelled(model: Node) -> bool:
    fields = model.GetPolyData().GetPointData(), model.GetPolyData().GetCellData()
    names = {(field.GetArrayName(i) or "").lower() for field in fields for i in range(field.GetNumberOfArrays())}
    return any(name.lower() in names for name in LABEL_ARRAYS)
