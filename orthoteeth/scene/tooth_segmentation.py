"""The segmented teeth of raw scans or merged CBCT labels in the scene, with a model for each gum."""

from collections.abc import Iterator

from orthoteeth.anatomy.numbering import ROWS, Jaw, get_jaw
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.polydata import to_mesh
from orthoteeth.io.parts import LPS_TO_RAS
from orthoteeth.scene import nodes
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.results import record_fingerprint
from orthoteeth.scene.segmentations import SceneSegmentation
from orthoteeth.scene.tasks.teeth import DetectedTeeth

_GUM_COLOUR = (0.87, 0.55, 0.55)
_BONE_COLOUR = (0.89, 0.85, 0.74)


class SceneTeeth(SceneSegmentation):
    KIND = "teeth"

    def create_nodes(self, detected: DetectedTeeth, name: str, parent: int) -> Iterator[None]:
        folder = self.add_folder(f"{name} - segmented", parent)
        self.set_value("frames", detected.frames)
        node = self.own_node("Segmentation", nodes.add_segmentation(f"{name} - teeth", folder))
        node.GetDisplayNode().SetVisibility2DFill(False)  # A crown is open, so it has no inside.
        for fdi, tooth in detected.teeth.items():
            label = nodes.flip_lps_ras(detected.label_positions[fdi]) if fdi in detected.label_positions else None
            self.add_segment(fdi, tooth.kind, nodes.create_surface(tooth.mesh), detected.quality_flags.get(fdi), label)
            yield
        record_fingerprint(node)
        for jaw, gum in detected.gums.items():
            if len(gum.faces):
                self.own_node(f"Gum_{jaw}", nodes.add_model(f"{jaw.capitalize()} gum", folder, gum, _GUM_COLOUR))
            yield
        if detected.bone:
            bone = nodes.add_model("Bone", folder, detected.bone, _BONE_COLOUR)
            nodes.set_visible(self.own_node("Bone", bone), False)
        self.add_labels(folder, in_slices=False)

    @property
    def gums(self) -> dict[Jaw, Node]:
        return {jaw: model for jaw in ROWS if (model := self.get_reference(f"Gum_{jaw}"))}

    @property
    def has_surface_source(self) -> bool:
        """Whether the segments are surfaces. Editing them in the Segment Editor converts them to a labelmap."""
        return self.segmentation.GetSegmentation().IsSourceRepresentationPolyData()

    def get_mesh(self, fdi: int) -> Mesh:
        self.require_teeth(fdi)
        return to_mesh(self.segmentation.GetClosedSurfaceInternalRepresentation(self.segments[fdi])).moved(LPS_TO_RAS)

    def drop_tooth(self, fdi: int) -> None:
        """Remove a tooth. On a scan, its surface is added to the gum."""
        if (gum := self.gums.get(get_jaw(fdi))) and self.has_surface_source:
            gum.SetAndObservePolyData(nodes.create_surface(merge_meshes([nodes.get_mesh(gum), self.get_mesh(fdi)])))
        super().drop_tooth(fdi)
