"""The base of all results: the nodes that a result owns and can remove, its messages and its provenance."""

import json
import math
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np

from orthoteeth.messages import Message
from orthoteeth.provenance import Provenance
from orthoteeth.reporting.coloured_teeth import Frames
from orthoteeth.scene import nodes
from orthoteeth.scene.node_data import are_fingerprints_equal, compute_fingerprint
from orthoteeth.scene.nodes import RESULT_ATTRIBUTE, Node, get_hierarchy
from orthoteeth.scene.records import SceneRecord

_BOUNDS_ATTRIBUTE = "OrthoTeeth.Bounds"
_FINGERPRINT_ATTRIBUTE = "OrthoTeeth.Fingerprint"


class SceneResult(SceneRecord):
    """A result in the scene. Users may rename, move or delete its nodes, and add their own to its folder."""

    @classmethod
    @contextmanager
    def build_atomically(cls, title: str, notes: Sequence[str], provenance: Provenance) -> Iterator[Self]:
        """Create a result, and remove it with all its nodes if the `with` block does not complete."""
        result = cls.create()
        try:
            result.set_value("title", title)
            result.set_value("token", uuid.uuid4().hex)
            result.set_value("notes", list(dict.fromkeys(notes)))
            result.set_value("provenance", provenance)
            yield result
        except BaseException:
            result.remove_nodes()
            raise

    @property
    def title(self) -> str:
        return self.get_value("title")

    @property
    def notes(self) -> list[Message]:
        return self.get_messages("notes")

    @property
    def provenance(self) -> Provenance:
        return self.get_value("provenance", {})

    @property
    def frames(self) -> Frames:
        """The (4, 4) pose of each jaw, in LPS."""
        return {jaw: np.array(rows) for jaw, rows in self.get_value("frames", {}).items()}

    def add_folder(self, name: str, parent_item: int) -> int:
        folder = nodes.add_folder(name, parent_item)
        get_hierarchy().SetItemAttribute(folder, RESULT_ATTRIBUTE, self.get_value("token"))
        return folder

    def own_node(self, role: str, node: Node) -> Node:
        """Reference `node` under `role`, and remove it when the result is removed."""
        node.SetAttribute(RESULT_ATTRIBUTE, self.get_value("token"))
        self.set_references(role, [node])
        self.node.AddNodeReferenceID("Owned", node.GetID())
        return node

    def remove_nodes(self) -> None:
        """Remove the result, except for the nodes that the user modified and the folders that are not empty."""
        for node in reversed(self.get_references("Owned")):  # A sequence browser would recreate its proxy nodes.
            if is_unmodified(node):
                nodes.remove_node(node)
            elif node.IsA("vtkMRMLSegmentationNode"):
                node.RemoveAttribute(RESULT_ATTRIBUTE)
                nodes.set_visible(node, False)
        hierarchy, token = get_hierarchy(), self.get_value("token")
        for item in reversed(nodes.list_descendants(hierarchy.GetSceneItemID())):
            is_empty = not hierarchy.GetNumberOfItemChildren(item)
            if is_empty and hierarchy.GetItemAttribute(item, RESULT_ATTRIBUTE) == token:
                hierarchy.RemoveItem(item)
        nodes.remove_node(self.node)


def record_fingerprint(node: Node) -> None:
    """Record the state of a model or segmentation. If the user modifies it later, it outlives its result."""
    if node.IsA("vtkMRMLModelNode"):
        node.SetAttribute(_BOUNDS_ATTRIBUTE, json.dumps(node.GetPolyData().GetBounds()))
    else:
        node.SetAttribute(_FINGERPRINT_ATTRIBUTE, json.dumps(compute_fingerprint(node)))


def is_unmodified(node: Node) -> bool:
    if fingerprint := node.GetAttribute(_FINGERPRINT_ATTRIBUTE):
        return are_fingerprints_equal(json.loads(fingerprint), compute_fingerprint(node))
    if bounds := node.GetAttribute(_BOUNDS_ATTRIBUTE):
        surface = node.GetPolyData()
        return bool(surface) and math.dist(surface.GetBounds(), json.loads(bounds)) < 2e-3
    return True
