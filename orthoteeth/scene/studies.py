"""A comparison with a CBCT, and the movement between two scans, in the scene."""

from collections.abc import Iterator

from orthoteeth.anatomy.dentition import Dentition, Tooth
from orthoteeth.comparison.result import Comparison, Movement
from orthoteeth.reporting.colours import FIRST_SCAN, SECOND_SCAN
from orthoteeth.scene.layers import Layers, build_layers
from orthoteeth.scene.tooth_models import ToothModels, get_whole_teeth
from orthoteeth.scene.transformed_teeth import TransformedTeeth

_CBCT_COLOUR = (0.20, 0.85, 0.35)
_COMPARED_COLOUR = (1.0, 0.25, 0.75)
_OUTLINE_WIDTH_PX = 2


class SceneComparison(ToothModels):
    """Compared teeth in the CBCT's coordinates, so that the slice views draw their outlines over it."""

    KIND = "comparison"

    def create_nodes(self, comparison: Comparison, cbct: Layers, folder: int) -> Iterator[None]:
        self.set_value("findings", comparison.findings)
        self.set_value("transforms", comparison.transforms)
        for fdi, tooth in comparison.teeth.items():
            self.add_tooth(fdi, Tooth(tooth.mesh), folder, tooth.point_data).GetDisplayNode().SetVisibility2D(False)
            yield
        for name, table in comparison.tables.items():
            self.set_table(name, table, estimated=name == "roots")
        self.set_layers("Cbct", "teeth of the CBCT", cbct, _CBCT_COLOUR, 0.35)
        yield
        # With the distance colour map, the outline of a good fit would be white on a white tooth.
        compared = build_layers({fdi: tooth.mesh for fdi, tooth in comparison.teeth.items()})
        self.set_layers("Outlines", "teeth compared, for the slices", compared, _COMPARED_COLOUR)
        for model in self.get_layer_models("Outlines").values():
            model.GetDisplayNode().SetVisibility3D(False)
        for model in (*self.get_layer_models("Outlines").values(), *self.get_layer_models("Cbct").values()):
            model.GetDisplayNode().SetSliceIntersectionThickness(_OUTLINE_WIDTH_PX)

    def get_comparison(self) -> Comparison:
        teeth = get_whole_teeth(self.models)
        return Comparison(teeth, self.transforms, self.tables, tuple(self.findings), tuple(self.notes))


class SceneMovement(TransformedTeeth):
    """The first scan's teeth, under transforms that move them to their poses in the later scan."""

    KIND = "movement"

    def create_nodes(self, before: Dentition, movement: Movement, later: Layers, folder: int) -> Iterator[None]:
        self.set_value("findings", movement.findings)
        yield from self.add_teeth(before, movement.transforms, folder, {})
        self.set_blend_fraction(0.0)
        for model in self.models.values():
            model.GetDisplayNode().SetColor(*FIRST_SCAN)
        for name, table in movement.tables.items():
            self.set_table(name, table)
        self.set_layers("Later", "teeth of the later scan", later, SECOND_SCAN)

    def get_movement(self) -> Movement:
        """Return the movement. Its superimposition is empty, because the later teeth are stored superimposed."""
        return Movement(self.transforms, {}, self.tables, tuple(self.findings), tuple(self.notes))
