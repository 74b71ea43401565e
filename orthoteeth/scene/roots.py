"""Teeth with roots in the scene, and their conversion to a segmentation."""

from collections.abc import Iterator, Mapping

import numpy as np

from orthoteeth.anatomy.dentition import Dentition, Tooth
from orthoteeth.anatomy.numbering import get_tooth_name
from orthoteeth.geometry.polydata import to_mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.result import PREDICTED, Reconstruction
from orthoteeth.reporting.colours import get_tooth_colour
from orthoteeth.scene import nodes
from orthoteeth.scene.layers import Layer
from orthoteeth.scene.node_data import take_surface_snapshot
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.tooth_models import ToothModels, get_whole_teeth


class SceneRoots(ToothModels):
    KIND = "roots"

    def create_nodes(self, dentition: Dentition, roots: Reconstruction, name: str, item: int) -> Iterator[None]:
        """Add a folder of tooth models and tables under `item`. Teeth without a root are added as scanned."""
        self.set_value("measured", [fdi for fdi, tooth in roots.teeth.items() if tooth.has_cbct_root])
        self.set_value("silhouettes", roots.silhouettes)
        folder = self.add_folder(f"{name} - {'CBCT' if self.cbct_teeth else 'estimated'} roots", item)
        for fdi, tooth in dentition.teeth.items():
            whole = roots.teeth.get(fdi)
            self.add_tooth(fdi, Tooth(whole.mesh) if whole else tooth, folder, whole.point_data if whole else {})
            yield
        for table_name, table in roots.tables.items():
            self.set_table(table_name, table, estimated=table_name == "roots" and self.has_estimates)
        bone = {jaw: Layer(mesh) for jaw, mesh in roots.bone.items()}
        self.set_layers("Bone", "bone, as scanned", bone, get_tooth_colour(11))

    @property
    def whole_tooth_models(self) -> dict[int, Node]:
        """The models that have a root."""
        return {fdi: model for fdi, model in self.models.items() if nodes.has_point_data(model, PREDICTED)}

    @property
    def cbct_teeth(self) -> set[int]:
        """The teeth whose roots are a CBCT's."""
        return set(self.get_value("measured", ()))

    @property
    def silhouettes(self) -> dict[int, Array]:
        """The (n, 2) outline of each reconstructed tooth in the panoramic's pixels, if one was used."""
        return {fdi: np.array(polygon) for fdi, polygon in self.get_tooth_values("silhouettes").items()}

    @property
    def has_estimates(self) -> bool:
        return bool(self.whole_tooth_models.keys() - self.cbct_teeth)

    def get_reconstruction(self, models: Mapping[int, Node]) -> Reconstruction:
        bone = {jaw: layer.mesh for jaw, layer in self.get_layers("Bone").items()}
        silhouettes = {fdi: polygon for fdi, polygon in self.silhouettes.items() if fdi in models}
        return Reconstruction(get_whole_teeth(models), self.tables, tuple(self.notes), bone, silhouettes=silhouettes)

    def add_segmentation(self, models: Mapping[int, Node], in_setup: bool) -> Node:
        """Add a segmentation of `models`, with their transforms applied if `in_setup`. No later run replaces it."""
        name = f"Teeth with {'estimated' if self.has_estimates else 'CBCT'} roots{' - setup' if in_setup else ''}"
        node = nodes.add_segmentation(name, nodes.get_hierarchy().GetItemParent(self.folder))
        for fdi, model in models.items():
            mesh = to_mesh(take_surface_snapshot(model).surface) if in_setup else nodes.get_mesh(model)
            title = f"{fdi} {get_tooth_name(fdi)}"
            nodes.add_tooth_segment(node, title, get_tooth_colour(fdi), nodes.create_surface(mesh), f"tooth_fdi{fdi}")
        return node
