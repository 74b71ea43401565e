"""The nodes of a setup that show its treatment: closed crowns, a gum that follows them, and attachments."""

from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from orthoteeth.anatomy.numbering import Jaw, get_tooth_name
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import invert_pose
from orthoteeth.reporting.colours import ENAMEL, GINGIVA, Colour
from orthoteeth.scene import nodes
from orthoteeth.scene.layers import Layer
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.tasks.treatment import GumResponse
from orthoteeth.scene.transformed_teeth import TransformedTeeth
from orthoteeth.treatment.attachments import Attachment, get_attachment_meshes, tabulate_attachments
from orthoteeth.treatment.gingiva import Gingiva
from orthoteeth.treatment.reduction import CrownTrim, apply_trims

_ATTACHMENT_COLOUR = (0.80, 0.25, 0.25)
# Point data, from which a gum is deformed and a crown is trimmed.
_REST_POINTS, _WEIGHTS, _ANCHORS = "RestPoints_LPS", "ToothWeights", "GumLineTooth"
_WEIGHT_RESOLUTION = 2**-12


class SceneTreatment(TransformedTeeth):
    """A second wrapper of a setup's record. Its nodes belong to that setup, and are removed with it."""

    @property
    def gum_models(self) -> dict[Jaw, Node]:
        return self.get_layer_models("Gum")

    @property
    def crown_models(self) -> dict[int, Node]:
        return self.get_tooth_references("ClosedCrown")

    @property
    def attachment_models(self) -> dict[int, Node]:
        return self.get_tooth_references("Attachment")

    def set_gum(self, response: GumResponse, generated: Collection[Jaw]) -> Iterator[None]:
        """Replace the closed crowns and then the gums, so that an interrupted call leaves no gum."""
        self.set_layers("Gum", "", {}, GINGIVA)
        trimmed = {trim.fdi for trim in response.trims}
        crowns = {f: Layer(m, {_REST_POINTS: m.points} if f in trimmed else {}) for f, m in response.crowns.items()}
        yield from self._replace_models("ClosedCrown", "closed crown", crowns, ENAMEL)
        self.set_value("trims", response.trims)
        self.set_value("gum_teeth", {jaw: gum.teeth for jaw, gum in response.gingiva.items()})
        self.set_value("generated_gums", generated)
        layers = {jaw: _convert_gingiva(gingiva) for jaw, gingiva in response.gingiva.items()}
        self.set_layers("Gum", f"gum - {self.title}", layers, GINGIVA)

    def set_attachments(self, attachments: Mapping[int, Attachment], stored_edits: Mapping[str, Any]) -> None:
        """Replace the attachments and their table. `stored_edits` is the case's value from which they were placed."""
        meshes = {fdi: Layer(mesh) for fdi, mesh in get_attachment_meshes(attachments).items()}
        list(self._replace_models("Attachment", "attachment", meshes, _ATTACHMENT_COLOUR))
        for model in self.attachment_models.values():
            model.GetDisplayNode().SetInterpolation(model.GetDisplayNode().FlatInterpolation)
        self.set_table("attachments", tabulate_attachments(attachments))
        self.set_value("attachments", stored_edits)

    def update_gum(self) -> None:
        """Deform each visible gum to the teeth's displayed poses, and trim the crowns for the displayed stage."""
        self._trim_crowns()
        transforms, registration = self.transform_nodes, self.registration
        for jaw, model in self.gum_models.items():
            if not model.GetDisplayVisibility():
                continue
            gingiva = _load_gingiva(model, tuple(self.get_value("gum_teeth")[jaw]))
            jaw_pose = registration[gingiva.teeth[0]]
            to_jaw = invert_pose(jaw_pose)
            poses = {fdi: to_jaw @ nodes.get_matrix(transforms[fdi]) for fdi in gingiva.teeth if fdi in transforms}
            key = str(hash(np.array(list(poses.values())).tobytes()))
            if model.GetPolyData().GetObjectName() != key:  # Both modules' panels call this for each change.
                model.GetPolyData().SetObjectName(key)
                nodes.set_points(model, gingiva.deform(poses).moved(jaw_pose))

    def _trim_crowns(self) -> None:
        browser = self.get_reference("Browser")
        stage = browser.GetSelectedItemNumber() if browser else int(self.blend_fraction > 0)
        trims = [
            CrownTrim(**stored | {name: np.array(stored[name]) for name in ("normal", "axis")})
            for stored in self.get_value("trims", ())
        ]
        for fdi in {trim.fdi for trim in trims}:
            model = self.get_reference(f"ClosedCrown{fdi}")
            key = str(sum(trim.fdi == fdi and trim.stage <= stage for trim in trims))
            if model and model.GetPolyData().GetObjectName() != key:
                model.GetPolyData().SetObjectName(key)
                rest = Mesh(nodes.get_point_data(model)[_REST_POINTS], nodes.get_mesh(model).faces)
                nodes.set_points(model, apply_trims(trims, fdi, stage, rest))

    def _replace_models(self, role: str, name: str, meshes: Mapping[int, Layer], colour: Colour) -> Iterator[None]:
        """Replace the models of `role` with hidden ones under the teeth's transforms."""
        previous, transforms, folder = self.get_tooth_references(role), self.transform_nodes, self.folder
        for model in previous.values():
            nodes.remove_node(model)
        for fdi in sorted(meshes.keys() & transforms.keys()):
            title = f"{fdi} {get_tooth_name(fdi)} {name} - {self.title}"
            model = nodes.add_model(title, folder, meshes[fdi].mesh, colour, meshes[fdi].point_data)
            self.own_node(f"{role}{fdi}", model).SetAndObserveTransformNodeID(transforms[fdi].GetID())
            nodes.set_visible(model, False)
            yield


def _convert_gingiva(gingiva: Gingiva) -> Layer:
    """Return `gingiva` with its point data in few bits, so that a saved scene compresses well."""
    weights = np.round(gingiva.weights / _WEIGHT_RESOLUTION) * _WEIGHT_RESOLUTION
    rest = gingiva.mesh.points.astype(np.float32)
    return Layer(gingiva.mesh, {_REST_POINTS: rest, _WEIGHTS: weights, _ANCHORS: gingiva.anchors})


@lru_cache(maxsize=4)
def _load_gingiva(model: Node, teeth: tuple[int, ...]) -> Gingiva:
    """Rebuild a gum from its model. It is cached, because its mesh caches what deforming it needs."""
    data = nodes.get_point_data(model)
    mesh = Mesh(data[_REST_POINTS].astype(float), nodes.get_mesh(model).faces)
    anchors = data.get(_ANCHORS, np.zeros(len(mesh.points)))  # Release 0.3.0 stored none.
    return Gingiva(mesh, teeth, data[_WEIGHTS].reshape(len(mesh.points), -1), anchors)
