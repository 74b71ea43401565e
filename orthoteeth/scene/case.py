"""One record of a patient in the scene: its input, tooth chart, options and results, shared by both modules."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from orthoteeth.anatomy.dentition import UNCONFIRMED_FLAG, QualityFlags, ToothKind
from orthoteeth.anatomy.numbering import Jaw, Scheme
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.jobs.settings import Reading
from orthoteeth.scene.case_input import CaseInput
from orthoteeth.scene.node_data import take_surface_snapshot
from orthoteeth.scene.nodes import RESULT_ATTRIBUTE, Node, get_mesh
from orthoteeth.scene.outline_segmentation import SceneOutlines
from orthoteeth.scene.results import SceneResult
from orthoteeth.scene.roots import SceneRoots
from orthoteeth.scene.setups import SceneSetup
from orthoteeth.scene.snapshots import InputSnapshot, find_unchanged_teeth
from orthoteeth.scene.sources import InputSource
from orthoteeth.scene.studies import SceneComparison, SceneMovement
from orthoteeth.scene.tooth_models import ToothModels
from orthoteeth.treatment.attachments import AttachmentSpec
from orthoteeth.workflows.runtime import Runtime

type ToothMark = Literal["lock", "placed", "implant", "pontic", "extract", "close"]

ARTIFICIAL_KINDS: dict[ToothMark, ToothKind] = {"implant": "implant", "pontic": "pontic"}
LINKED_CASE_ROLES = ("Cbct", "Reference", "Later")  # cases that provide roots, or that this case is compared with
_RESULT_ROLES = ("Setups", "Roots", "Comparison", "Movement")
_SEGMENTATION_ROLES = ("Found", "FoundOutlines")


class SceneCase(CaseInput):
    """The state of one input, so that one patient's marks and outlines never apply to another's teeth.

    A CBCT or a later scan that a case links to is a case too.
    """

    KIND = "case"

    @classmethod
    def get_current(cls) -> "SceneCase | None":
        return next((case for case in reversed(cls.find_all()) if case.get_value("current")), None)

    @classmethod
    def get_or_create(cls, source: InputSource) -> "SceneCase":
        """Return the case of exactly these nodes, else an unsegmented case that shares one, else a new case."""
        overlapping = [case for case in cls.find_all() if set(case.get_references("Teeth")) & set(source.nodes)]
        candidates = [case for case in overlapping if set(case.get_references("Teeth")) == set(source.nodes)]
        candidates += [case for case in overlapping if not case.get_reference("Found")]
        case = candidates[0] if candidates else cls.create()
        case.set_references("Teeth", source.nodes)
        case.set_value("name", source.name)
        case.set_value("alone", source.alone)
        return case

    def make_current(self) -> None:
        for case in self.find_all():
            case.set_value("current", case == self)

    def get_linked_case(self, role: str) -> "SceneCase | None":
        node = self.get_reference(role)
        return SceneCase(node) if node and SceneCase(node).has_teeth else None

    @property
    def runtime(self) -> Runtime:
        return Runtime(tuple(map(Path, self.get_value("models", ()))), self.get_value("device", "auto"))

    @property
    def scheme(self) -> Scheme:
        """The numbering scheme in which teeth are displayed."""
        return "universal" if self.get_value("universal") else "fdi"

    @property
    def outlines(self) -> SceneOutlines | None:
        node = self.get_reference("FoundOutlines")
        return outlines if node and (outlines := SceneOutlines(node)).segmentation else None

    @property
    def quality_flags(self) -> QualityFlags:
        """The flags that the user has not yet confirmed."""
        flags = {fdi: UNCONFIRMED_FLAG for fdi, kind in self.kinds.items() if kind == "unconfirmed"}
        return {**flags, **teeth.quality_flags} if (teeth := self.segmented) else flags

    def update_result_flags(self, confirmed: int | None = None) -> None:
        """Remove the flag of the tooth `confirmed` from the results, and add flags to results of release 0.2.0."""
        for result in filter(None, (*self.setups, self.roots, self.comparison)):
            if result.get_value("quality_flags") is None:
                result.set_value("quality_flags", self.quality_flags)
            if confirmed and confirmed in result.quality_flags:
                result.set_entry("quality_flags", confirmed, None)
                notes = [
                    note for note in result.notes if note.code != "tooth_flagged" or note.values["fdi"] != confirmed
                ]
                result.set_value("notes", notes)

    def get_gums(self) -> dict[Jaw, Mesh]:
        """Return the gums that segmentation separated from the scans."""
        return {jaw: get_mesh(model) for jaw, model in teeth.gums.items()} if (teeth := self.segmented) else {}

    @property
    def shows_gum(self) -> bool:
        """Whether setups are shown with a gum, which by default they are unless the input is a CBCT's labels."""
        is_scan = all(node.IsA("vtkMRMLModelNode") for node in self.inputs)
        return self.get_value("gum", is_scan or bool((teeth := self.last_segmented) and teeth.gums))

    @property
    def attachment_edits(self) -> dict[int, AttachmentSpec]:
        edits = self.get_tooth_values("attachments").items()
        return {fdi: AttachmentSpec(e["shape"], e["offset_mm"] and tuple(e["offset_mm"])) for fdi, e in edits}

    @property
    def movable_teeth(self) -> list[int]:
        """The teeth that are neither artificial, locked nor extracted."""
        fixed = self.get_marked_teeth("lock", "extract", *ARTIFICIAL_KINDS)
        return [fdi for fdi, kind in self.kinds.items() if kind not in ARTIFICIAL_KINDS and fdi not in fixed]

    def take_job_snapshot(self) -> InputSnapshot:
        """Copy the teeth with the chart's implants and pontics, and any bone that segmentation separated."""
        snapshot = self.take_teeth_snapshot()
        models = teeth.get_references("Bone") if (teeth := self.segmented) else []
        bone = [replace(take_surface_snapshot(model), name="Bone") for model in models]
        return replace(snapshot, contents=(*snapshot.contents, *bone), reading=self.apply_marks(snapshot.reading))

    def apply_marks(self, reading: Reading) -> Reading:
        return replace(reading, implant=self.get_marked_teeth("implant"), pontic=self.get_marked_teeth("pontic"))

    @property
    def marks(self) -> dict[int, ToothMark]:
        return self.get_tooth_values("marks")

    def get_marked_teeth(self, *marks: ToothMark) -> frozenset[int]:
        return frozenset(fdi for fdi, mark in self.marks.items() if mark in marks)

    def mark(self, fdi: int, mark: ToothMark | None) -> None:
        """Set or clear a tooth's mark, replacing any prescribed movement. Any but `placed` undoes moving it by hand."""
        self.set_entry("marks", fdi, mark)
        self.set_entry("movements", fdi, None)
        if mark != "placed":
            if fdi == self.get_value("adjusting"):
                self.set_value("adjusting", None)
            for setup in self.setups:
                setup.reset_tooth(fdi)

    def is_artificial(self, fdi: int) -> bool:
        """Return whether the input or the chart makes this tooth an implant or a pontic."""
        return self.kinds.get(fdi) in ARTIFICIAL_KINDS or self.marks.get(fdi) in ARTIFICIAL_KINDS

    @property
    def root_counts(self) -> dict[int, int]:
        return self.get_tooth_values("root_counts")

    def set_root_count(self, fdi: int, count: int | None) -> None:
        self.set_entry("root_counts", fdi, count)

    @property
    def setups(self) -> list[SceneSetup]:
        return self._get_results("Setups", SceneSetup)

    @property
    def setup(self) -> SceneSetup | None:
        """The selected candidate, which is the first by default."""
        return min(self.setups, key=lambda setup: setup.node != self.get_reference("Chosen"), default=None)

    @property
    def roots(self) -> SceneRoots | None:
        return next(iter(self._get_results("Roots", SceneRoots)), None)

    @property
    def comparison(self) -> SceneComparison | None:
        return next(iter(self._get_results("Comparison", SceneComparison)), None)

    @property
    def movement(self) -> SceneMovement | None:
        return next(iter(self._get_results("Movement", SceneMovement)), None)

    @property
    def has_results(self) -> bool:
        return any(map(self.get_reference, _RESULT_ROLES + _SEGMENTATION_ROLES))

    def get_rooted_models(self) -> dict[int, Node]:
        """Return the reconstructed teeth, except those that the chart has since marked as implants or pontics."""
        models, marks = roots.whole_tooth_models if (roots := self.roots) else {}, self.marks
        return {fdi: model for fdi, model in models.items() if marks.get(fdi) not in ARTIFICIAL_KINDS}

    def get_setup_root_models(self) -> dict[int, Node]:
        """Return the reconstructed teeth that can replace the setup's, because both came from the same input."""
        setup, roots = self.setup, self.roots
        if not (setup and roots):
            return {}
        shared = find_unchanged_teeth(setup.signatures, roots.signatures) & setup.transform_nodes.keys()
        return {fdi: model for fdi, model in self.get_rooted_models().items() if fdi in shared}

    def is_outdated(self, result: ToothModels) -> bool:
        """Return whether the teeth have changed since `result`, or a tooth without a root could now get one."""
        summary = self.input_summary
        if not summary:
            return False
        if isinstance(result, SceneRoots):
            rootless = result.models.keys() - result.whole_tooth_models.keys()
            if any(summary.kinds.get(fdi) == "natural" and not self.is_artificial(fdi) for fdi in rootless):
                return True
        current, previous = summary.signatures, result.signatures
        return find_unchanged_teeth(current, previous) != current.keys() | previous.keys()

    def remove_results(self, role: str) -> None:
        for node in self.get_references(role):
            SceneResult(node).remove_nodes()

    def remove_empty_results(self) -> bool:
        """Remove the results whose teeth the user has deleted, and return whether there were any."""
        results = [ToothModels(node) for role in _RESULT_ROLES for node in self.get_references(role)]
        empty: list[SceneResult] = [result for result in results if not result.get_tooth_references("Tooth")]
        segmentations = [SceneResult(node) for role in _SEGMENTATION_ROLES for node in self.get_references(role)]
        empty += [result for result in segmentations if not result.get_reference("Segmentation")]
        for result in empty:
            result.remove_nodes()
        if not self.inputs and (teeth := self.segmented):  # Without the scan, its teeth are an ordinary input.
            teeth.segmentation.RemoveAttribute(RESULT_ATTRIBUTE)
        return bool(empty)

    def _get_results[T: ToothModels](self, role: str, result_class: type[T]) -> list[T]:
        return [result for result in map(result_class, self.get_references(role)) if result.has_models]
