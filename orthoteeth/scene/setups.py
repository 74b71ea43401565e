"""One candidate setup in the scene, with its stages and the check of its roots."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import format_tooth_numbers
from orthoteeth.anatomy.occlusion import OCCLUSION
from orthoteeth.arrangement.result import Setup, Transforms
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array, make_pose, to_rotation_matrix, to_rotation_vector
from orthoteeth.messages import Message
from orthoteeth.reporting.colours import get_tooth_colour
from orthoteeth.scene import nodes
from orthoteeth.scene.layers import Layers
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.tasks.planning import RootCheck
from orthoteeth.scene.transformed_teeth import TransformedTeeth, is_among_matrices

CHECK_TABLES = ("root_check", "bone_check")
_PLAYBACK_FPS = 5
_START_COLOUR = (0.15, 0.40, 0.90)
_BONE_COLOUR = (0.80, 0.86, 0.92)


@dataclass(frozen=True)
class ReleasedNodes:
    """Nodes by role, which pass from one setup to the next, and the `token` that marks their folders."""

    token: str
    nodes: Mapping[str, Node]


class SceneSetup(TransformedTeeth):
    KIND = "setup"

    def create_nodes(self, dentition: Dentition, setup: Setup, folder: int) -> Iterator[None]:
        """Add the teeth, tables and stages to `folder`, yielding between nodes so that Slicer can redraw."""
        yield from self.add_teeth(dentition, setup.transforms, folder, {OCCLUSION: setup.occlusion})
        yield from self._add_results(setup)

    def release_nodes(self, dentition: Dentition, teeth: Set[int]) -> ReleasedNodes | None:
        """Give up the nodes that a new setup of `teeth`, from the same `dentition`, can adopt.

        Returns:
            None if a tooth's model or transform is missing, modified or driven by stages.
        """
        models, transforms = self.models, self.transform_nodes
        if not teeth <= models.keys() & transforms.keys() or self.get_tooth_references("Stages"):
            return None
        if any(models[fdi].GetPolyData().GetNumberOfPoints() != len(dentition.teeth[fdi].mesh.points) for fdi in teeth):
            return None
        roles = [f"{kind}{fdi}" for fdi in sorted(teeth) for kind in ("Transform", "Tooth")]
        released = {role: self.get_reference(role) for role in roles}
        released |= {f"Start_{jaw}": model for jaw, model in self.get_layer_models("Start").items()}
        self.set_references("Owned", [node for node in self.get_references("Owned") if node not in released.values()])
        return ReleasedNodes(self.get_value("token"), released)

    def adopt_nodes(self, released: ReleasedNodes, setup: Setup) -> Iterator[None]:
        """Like `create_nodes`, but update the teeth of an earlier setup, which stay in their folder."""
        self.set_value("token", released.token)
        self.set_value("transforms", setup.transforms)
        for role, node in released.nodes.items():
            self.own_node(role, node).SetAndObserveTransformNodeID(None)
        models = self.models
        for fdi, transform in self.transform_nodes.items():
            nodes.set_matrix(transform, setup.transforms[fdi])
            models[fdi].SetAndObserveTransformNodeID(transform.GetID())
            point_data = models[fdi].GetPolyData().GetPointData()
            point_data.RemoveArray(OCCLUSION)
            if fdi in setup.occlusion:
                array = numpy_to_vtk(setup.occlusion[fdi], deep=True)
                array.SetName(OCCLUSION)
                point_data.AddArray(array)
            models[fdi].GetPolyData().Modified()
        yield from self._add_results(setup)

    def set_start_layers(self, jaws: Layers) -> None:
        """Add translucent copies of the jaws before treatment, which can be overlaid on any candidate."""
        self.set_layers("Start", "teeth at the start", jaws, _START_COLOUR, 0.4)

    def set_root_check(self, check: RootCheck) -> None:
        for name in CHECK_TABLES:
            self.set_table(name, check.tables.get(name), check.estimated)
        self.set_value("root_findings", check.findings)
        self.set_layers("Bone", f"bone - {self.title}", check.bone, _BONE_COLOUR, 0.45)
        self.set_layers("InBone", f"teeth in the bone - {self.title}", check.teeth, get_tooth_colour(11))

    @property
    def root_findings(self) -> list[Message]:
        return self.get_messages("root_findings")

    @property
    def is_complete(self) -> bool:
        """Whether no tooth model was deleted, edited or hardened."""
        return self.transforms.keys() == self.models.keys()

    @property
    def has_occlusion(self) -> bool:
        return any(nodes.has_point_data(model, OCCLUSION) for model in self.models.values())

    @property
    def browser(self) -> Node | None:
        """The sequence browser that plays the stages."""
        return self.get_reference("Browser")

    @property
    def stages(self) -> tuple[Transforms, ...]:
        paths = {fdi: self._get_stage_matrices(fdi) for fdi in self.get_tooth_references("Stages")}
        return tuple(dict(zip(paths, stage, strict=True)) for stage in zip(*paths.values(), strict=False))

    def select_last_stage(self) -> None:
        if browser := self.browser:
            browser.SetPlaybackActive(False)
            browser.SelectLastItem()
        else:
            self.set_blend_fraction(1.0)

    def detach_from_stages(self, fdi: int) -> None:
        """Exclude a tooth from playback, which would overwrite its manual adjustment."""
        if fdi not in self.transform_nodes:
            raise InputError(f"Tooth {fdi} is not in the setup. Choose one of its teeth.")
        self.select_last_stage()
        self._set_playback(fdi, False)

    def reset_tooth(self, fdi: int) -> None:
        """Undo `detach_from_stages` and any manual adjustment."""
        if fdi in self.find_adjusted_teeth():
            self.select_last_stage()
            nodes.set_matrix(self.transform_nodes[fdi], self.transforms[fdi])
        self._set_playback(fdi, True)

    def find_adjusted_teeth(self) -> set[int]:
        current = {fdi: nodes.get_matrix(self.transform_nodes[fdi]) for fdi in super().find_adjusted_teeth()}
        return {fdi for fdi, matrix in current.items() if not is_among_matrices(matrix, self._get_stage_matrices(fdi))}

    def get_placements(self, marked: Set[int], fixed: Set[int]) -> dict[int, Array]:
        """Return the transforms at which to lock the `marked` teeth, and the adjusted teeth that are not `fixed`."""
        placements = {fdi: matrix for fdi, matrix in self.transforms.items() if fdi in marked}
        for fdi in self.find_adjusted_teeth() - fixed:
            matrix = nodes.get_matrix(self.transform_nodes[fdi])
            rotation = matrix[:3, :3]
            if not is_among_matrices(rotation @ rotation.T, [np.eye(3)]) or np.linalg.det(rotation) < 0:
                raise InputError(
                    f"Tooth {fdi} was scaled or mirrored by hand, but teeth can only be translated and rotated. "
                    "Choose 'Free to move' for it in the tooth chart, which resets it."
                )
            placements[fdi] = make_pose(to_rotation_matrix(to_rotation_vector(rotation)), matrix[:3, 3])
        return placements

    def get_dentition(self) -> Dentition:
        if missing := format_tooth_numbers(self.transforms.keys() - self.models.keys()):
            raise InputError(f"The setup is incomplete: {missing} was deleted, edited or hardened. Arrange again.")
        return super().get_dentition()

    def get_setup(self) -> Setup:
        point_data = {fdi: nodes.get_point_data(model) for fdi, model in self.models.items()}
        occlusion = {fdi: arrays[OCCLUSION] for fdi, arrays in point_data.items() if OCCLUSION in arrays}
        return Setup(self.transforms, self.tables, (*self.findings, *self.root_findings), occlusion, self.stages)

    def _add_results(self, setup: Setup) -> Iterator[None]:
        self.set_value("findings", setup.findings)
        self.set_value("attachments", None)  # Not placed yet. Setups of earlier releases get none until one is edited.
        for name, table in setup.tables.items():
            self.set_table(name, table)
        if setup.stages:
            yield from self._add_stages(setup.stages)

    def _get_stage_matrices(self, fdi: int) -> list[Array]:
        sequence = self.get_reference(f"Stages{fdi}")
        if not sequence:
            return []
        return [nodes.get_matrix(sequence.GetNthDataNode(index)) for index in range(sequence.GetNumberOfDataNodes())]

    def _set_playback(self, fdi: int, enabled: bool) -> None:
        if self.browser and (sequence := self.get_reference(f"Stages{fdi}")):
            self.browser.SetPlayback(sequence, enabled)

    def _add_stages(self, stages: Sequence[Transforms]) -> Iterator[None]:
        folder = nodes.get_parent_item(next(iter(self.transform_nodes.values())))
        proxies = {}
        for fdi, transform in self.transform_nodes.items():
            sequence = nodes.add_node("vtkMRMLSequenceNode", f"{fdi} stages - {self.title}", folder)
            self.own_node(f"Stages{fdi}", sequence)
            sequence.SetIndexName("stage")
            sequence.SetIndexUnit("")
            for index, stage in enumerate(stages):
                nodes.set_matrix(transform, stage[fdi])
                sequence.SetDataNodeAtValue(transform, str(index))
            proxies[sequence] = transform
            yield
        # A browser that precedes its sequences in the scene loses its selected stage when the scene is reopened.
        browser = nodes.add_node("vtkMRMLSequenceBrowserNode", f"Stages - {self.title}", self.folder)
        self.own_node("Browser", browser)
        # Deleting the setup's folder must remove the browser first, or it recreates the transforms.
        nodes.get_hierarchy().MoveItem(nodes.get_hierarchy().GetItemByDataNode(browser), folder)
        for sequence, transform in proxies.items():
            browser.AddProxyNode(transform, sequence, False)
            yield
        browser.SetPlaybackRateFps(_PLAYBACK_FPS)
        browser.SetPlaybackLooped(False)
        self.select_last_stage()
