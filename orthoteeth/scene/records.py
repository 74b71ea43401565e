"""State that is saved with the scene: hidden nodes that hold JSON values and references to other nodes."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any, ClassVar, Self

from slicer.util import getNodesByClass

from orthoteeth.messages import Message
from orthoteeth.scene.nodes import Node, add_node

FORMAT_VERSION = "1"


@dataclass(frozen=True)
class SceneRecord:
    """A stateless wrapper of one parameter node, so it works equally on a new and on a reopened scene."""

    KIND: ClassVar[str]
    node: Node

    @classmethod
    def create(cls) -> Self:
        node = add_node("vtkMRMLScriptedModuleNode", f"OrthoTeeth {cls.KIND}")
        node.SetAttribute("OrthoTeeth.Kind", cls.KIND)
        node.SetAttribute("OrthoTeeth.Format", FORMAT_VERSION)
        return cls(node)

    @classmethod
    def find_all(cls) -> list[Self]:
        """Return the scene's records of this kind, except those in a later release's format."""
        nodes = (
            n for n in getNodesByClass("vtkMRMLScriptedModuleNode") if n.GetAttribute("OrthoTeeth.Kind") == cls.KIND
        )
        return [cls(node) for node in nodes if node.GetAttribute("OrthoTeeth.Format") == FORMAT_VERSION]

    def get_value(self, name: str, default: Any = None) -> Any:
        """Return a stored value. Messages are restored; other objects come back as dictionaries and lists."""
        text = self.node.GetParameter(name)
        return json.loads(text, object_hook=_decode_message) if text else default

    def set_value(self, name: str, value: Any) -> None:
        """Store a value as JSON. It may contain messages, dataclasses, arrays and sets."""
        self.node.SetParameter(name, json.dumps(_encode_value(value)))

    def get_messages(self, name: str) -> list[Message]:
        return [restore_message(stored) for stored in self.get_value(name, ())]

    def get_tooth_values(self, name: str) -> dict[int, Any]:
        return parse_tooth_keys(self.get_value(name, {}))

    def set_entry(self, name: str, key: int | str, value: Any) -> None:
        """Set one entry of a stored mapping, or remove it if `value` is None."""
        entries = {**self.get_value(name, {}), str(key): value}
        self.set_value(name, {key: entry for key, entry in entries.items() if entry is not None})

    def get_reference(self, role: str) -> Node | None:
        return self.node.GetNodeReference(role)

    def get_references(self, role: str) -> list[Node]:
        count = self.node.GetNumberOfNodeReferences(role)
        return [node for index in range(count) if (node := self.node.GetNthNodeReference(role, index))]

    def set_references(self, role: str, nodes: Iterable[Node | None]) -> None:
        if (referenced := [node for node in nodes if node]) != self.get_references(role):
            self.node.RemoveNodeReferenceIDs(role)
            for node in referenced:
                self.node.AddNodeReferenceID(role, node.GetID())


def parse_tooth_keys(values: Mapping[str, Any]) -> dict[int, Any]:
    """Convert the keys of a JSON object back to FDI numbers."""
    return {int(fdi): value for fdi, value in values.items()}


def restore_message(stored: str) -> Message:
    """Return `stored` as a message. Releases up to 0.2.0 stored plain text."""
    return stored if isinstance(stored, Message) else Message.from_json(stored)


def _encode_value(value: Any) -> Any:
    if isinstance(value, Message):
        return value.to_json()
    if hasattr(value, "tolist"):
        return value.tolist()
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: _encode_value(entry) for key, entry in value.items()}
    if isinstance(value, Collection) and not isinstance(value, str):
        return [_encode_value(item) for item in value]
    return value


def _decode_message(stored: dict[str, Any]) -> Any:
    return Message.from_json(stored) if stored.keys() >= {"code", "values", "text"} else stored
