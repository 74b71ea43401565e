"""A case's input: its nodes, the options for reading them, and the teeth that were segmented from them."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, get_origin

import numpy as np

from orthoteeth.anatomy.dentition import ToothKind
from orthoteeth.errors import InputError
from orthoteeth.jobs.settings import Reading
from orthoteeth.options import get_option_fields
from orthoteeth.scene import node_data
from orthoteeth.scene.nodes import Node, get_hierarchy, get_parent_item
from orthoteeth.scene.records import SceneRecord, parse_tooth_keys, restore_message
from orthoteeth.scene.snapshots import InputSnapshot
from orthoteeth.scene.tasks.teeth import InputSummary
from orthoteeth.scene.tooth_segmentation import SceneTeeth

OPTION_KEYS = {"jaw": "scanned_jaw", "stages": "staged"}  # Other options are stored under their field names.


class CaseInput(SceneRecord):
    @property
    def name(self) -> str:
        return self.get_value("name")

    @property
    def selected_nodes(self) -> list[Node]:
        return list(dict.fromkeys(self.get_references("Teeth") + self.get_references("OtherJaw")))

    @property
    def inputs(self) -> list[Node]:
        """The selected nodes, except for a bite scan among them."""
        return [node for node in self.selected_nodes if node != self.get_reference("Bite")]

    @property
    def has_teeth(self) -> bool:
        return bool(self.inputs or self.segmented)

    @property
    def parent_item(self) -> int:
        """The subject hierarchy item that holds the input node, or the input folder."""
        root = get_hierarchy().GetSceneItemID()
        parent = get_parent_item(self.inputs[0]) if self.inputs else root
        is_folder = len(self.get_references("Teeth")) > 1 and parent != root
        return get_hierarchy().GetItemParent(parent) if is_folder else parent

    def get_options[T](self, cls: type[T]) -> T:
        """Build the dataclass `cls` from the stored values of its declared options.

        A nested dataclass is stored as a boolean that enables it, and its own options under their names.
        """
        values = {}
        for field in get_option_fields(cls):
            value = self.get_value(OPTION_KEYS.get(field.name, field.name))
            if value is None:
                continue
            if is_dataclass(field.type):
                value = self.get_options(field.type) if value else None  # type: ignore[arg-type]
            elif get_origin(field.type) is Mapping:
                value = parse_tooth_keys(value)
            elif isinstance(value, list):
                value = frozenset(tuple(item) if isinstance(item, list) else item for item in value)
            values[field.name] = value
        return cls(**values)

    @property
    def reading(self) -> Reading:
        return self.get_options(Reading)

    @property
    def input_fingerprint(self) -> list[float]:
        """Numbers that change whenever segmenting the input again could give another result."""
        reading = self.reading
        options = json.dumps([reading.numbering, reading.mirrored, reading.units, reading.jaw, reading.renumber])
        values = [value for node in self.selected_nodes for value in node_data.compute_fingerprint(node)]
        return [zlib.crc32(options.encode()), *values]

    @property
    def last_segmented(self) -> SceneTeeth | None:
        node = self.get_reference("Found")
        return teeth if node and (teeth := SceneTeeth(node)).segmentation else None

    @property
    def segmented(self) -> SceneTeeth | None:
        """The segmentation of the input, unless the input has changed. It stays valid if the input is deleted."""
        teeth = self.last_segmented
        return teeth if teeth and (not self.inputs or teeth.matches_fingerprint(self.input_fingerprint)) else None

    def take_input_snapshot(self) -> InputSnapshot:
        """Copy the input nodes' data, ignoring any segmentation of them."""
        if not self.inputs:
            raise InputError("The input is no longer in the scene. Choose the teeth again.")
        contents = tuple(content for node in self.inputs for content in node_data.take_snapshot(node))
        if not contents:
            raise InputError(f"{self.inputs[0].GetName()} is empty. Segment the teeth, and name each by its number.")
        return InputSnapshot(contents, self.reading)

    def take_teeth_snapshot(self) -> InputSnapshot:
        """Copy the segmented teeth with their quality flags if there are any, and otherwise the input."""
        teeth = self.segmented
        if not teeth:
            return self.take_input_snapshot()
        contents = tuple(node_data.take_snapshot(teeth.segmentation))
        return InputSnapshot(contents, Reading(), tuple(teeth.notes), teeth.segment_flags)

    def get_modification_key(self) -> tuple[Any, ...]:
        """Return a value that changes whenever the input must be read again."""
        nodes = [*self.inputs, teeth.segmentation] if (teeth := self.segmented) else self.inputs
        return self.node.GetID(), self.reading, *map(node_data.get_modification_key, nodes)

    @property
    def input_summary(self) -> InputSummary | None:
        stored = self.get_value("reading")
        if not stored:
            return None
        stored |= {key: parse_tooth_keys(stored[key]) for key in ("kinds", "signatures")}
        stored["frames"] = {jaw: np.array(rows) for jaw, rows in stored.get("frames", {}).items()}
        stored["notes"] = [restore_message(note) for note in stored["notes"]]
        return InputSummary(**stored)

    def set_input_summary(self, summary: InputSummary | None) -> None:
        self.set_value("reading", summary)

    @property
    def kinds(self) -> Mapping[int, ToothKind]:
        """The kind of each tooth, even if the teeth cannot be used until they are corrected."""
        source = self.segmented or self.input_summary
        return source.kinds if source else {}
