"""A result that consists of tooth models, tables, and layers: whole jaws that are overlaid on the teeth."""

from collections.abc import Mapping

import numpy as np

from orthoteeth.anatomy.dentition import Dentition, QualityFlag, QualityFlags, Tooth
from orthoteeth.anatomy.numbering import PERMANENT, ROWS, Jaw, get_tooth_name
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.result import WholeTooth
from orthoteeth.messages import Message
from orthoteeth.reporting.colours import Colour, get_tooth_colour
from orthoteeth.scene import nodes
from orthoteeth.scene.layers import Layer, Layers
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.results import SceneResult, is_unmodified, record_fingerprint
from orthoteeth.scene.snapshots import Signatures
from orthoteeth.table import Table, format_title

_ARTIFICIAL_COLOUR = (0.62, 0.66, 0.72)  # implants and pontics


class ToothModels(SceneResult):
    @property
    def signatures(self) -> Signatures:
        """The signatures of the input teeth."""
        return self.get_tooth_values("signatures")

    @property
    def findings(self) -> list[Message]:
        return self.get_messages("findings")

    @property
    def quality_flags(self) -> QualityFlags:
        return {fdi: QualityFlag(**flag) for fdi, flag in self.get_tooth_values("quality_flags").items()}

    @property
    def transforms(self) -> dict[int, Array]:
        """The computed (4, 4) LPS matrix of each tooth, regardless of what the transform nodes now hold."""
        return {fdi: np.array(rows) for fdi, rows in self.get_tooth_values("transforms").items()}

    @property
    def models(self) -> dict[int, Node]:
        """The tooth models, except those whose surface the user has changed, such as by hardening a transform."""
        return {fdi: model for fdi, model in self.get_tooth_references("Tooth").items() if is_unmodified(model)}

    @property
    def has_models(self) -> bool:
        """Whether `models` has any entry. It stops at the first, because every refresh asks many times."""
        return any(model and is_unmodified(model) for model in (self.get_reference(f"Tooth{fdi}") for fdi in PERMANENT))

    @property
    def tables(self) -> dict[str, Table]:
        """The tables at full precision. The table nodes are rounded."""
        stored = self.get_value("tables", {})
        return {name: Table(tuple(columns), tuple(map(tuple, rows))) for name, (columns, rows) in stored.items()}

    @property
    def folder(self) -> int:
        """The subject hierarchy item that holds the teeth."""
        return nodes.get_parent_item(next(iter(self.models.values())))

    def get_table_node(self, name: str) -> Node | None:
        return self.get_reference(f"Table_{name}")

    def get_tooth_references(self, role: str) -> dict[int, Node]:
        return {fdi: node for fdi in sorted(PERMANENT) if (node := self.get_reference(f"{role}{fdi}"))}

    def get_dentition(self) -> Dentition:
        """Return the models' surfaces without their transforms, with their quality flags."""
        flags, teeth = self.quality_flags, {}
        for fdi, model in self.models.items():
            flag = flags.get(fdi)
            teeth[fdi] = Tooth(nodes.get_mesh(model), "unconfirmed" if flag and flag.misfit else "natural", flag)
        return Dentition(teeth)

    def add_tooth(self, fdi: int, tooth: Tooth, folder: int, point_data: Mapping[str, Array]) -> Node:
        name = f"{fdi} {get_tooth_name(fdi) if tooth.kind == 'natural' else tooth.kind} - {self.title}"
        colour = _ARTIFICIAL_COLOUR if tooth.is_artificial else get_tooth_colour(fdi)
        model = self.own_node(f"Tooth{fdi}", nodes.add_model(name, folder, tooth.mesh, colour, point_data))
        record_fingerprint(model)
        return model

    def set_table(self, name: str, table: Table | None, estimated: bool = False) -> None:
        """Add or replace a table and its node, or remove them if `table` is None."""
        if previous := self.get_table_node(name):
            nodes.remove_node(previous)
        self.set_entry("tables", name, table and (table.columns, table.rows))
        if table:
            title = f"{format_title(name)}{' (estimates)' if estimated else ''} - {self.title}"
            self.own_node(f"Table_{name}", nodes.add_table(title, self.folder, table))

    def get_layer_models(self, role: str) -> dict[Jaw, Node]:
        return {jaw: model for jaw in ROWS if (model := self.get_reference(f"{role}_{jaw}"))}

    def get_layers(self, role: str) -> Layers:
        models = self.get_layer_models(role)
        return {jaw: Layer(nodes.get_mesh(model), nodes.get_point_data(model)) for jaw, model in models.items()}

    def set_layers(self, role: str, name: str, layers: Layers, colour: Colour, opacity: float = 1.0) -> None:
        """Replace the models of `role` with hidden ones, each named by its jaw and `name`."""
        for previous in self.get_layer_models(role).values():
            nodes.remove_node(previous)
        for jaw, layer in layers.items():
            model = nodes.add_model(f"{jaw.capitalize()} {name}", self.folder, layer.mesh, colour, layer.point_data)
            self.own_node(f"{role}_{jaw}", model).GetDisplayNode().SetOpacity(opacity)
            nodes.set_visible(model, False)


def get_whole_teeth(models: Mapping[int, Node]) -> dict[int, WholeTooth]:
    return {fdi: WholeTooth(nodes.get_mesh(model), nodes.get_point_data(model)) for fdi, model in models.items()}
