"""A segmentation result, as an ordinary segmentation node whose segments the user can correct."""

from collections.abc import Mapping, Sequence
from typing import Any

import slicer

from orthoteeth.anatomy.dentition import QualityFlag, QualityFlags, ToothKind
from orthoteeth.anatomy.numbering import PERMANENT, Scheme, format_tooth_numbers
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.names import parse_names, parse_tooth_number
from orthoteeth.messages import Message, format_tooth_number
from orthoteeth.reporting.colours import get_tooth_colour
from orthoteeth.scene import nodes
from orthoteeth.scene.node_data import are_fingerprints_equal
from orthoteeth.scene.nodes import Node
from orthoteeth.scene.records import restore_message
from orthoteeth.scene.results import SceneResult

_LABEL_COLOUR = (1.0, 1.0, 1.0)
_FLAG_COLOUR = (1.0, 0.62, 0.1)


class SceneSegmentation(SceneResult):
    """Numbered segments. A segment's name holds its number, so renaming it in the Data module renumbers it."""

    @property
    def segmentation(self) -> Node:
        return self.get_reference("Segmentation")

    @property
    def segments(self) -> dict[int, str]:
        """Segment IDs by FDI number."""
        names = {key: self._get_segment(key).GetName() for key in self.segmentation.GetSegmentation().GetSegmentIDs()}
        return {fdi: key for key, name in names.items() if (fdi := parse_tooth_number(name))}

    @property
    def kinds(self) -> dict[int, ToothKind]:
        return {fdi: parse_names([self._get_segment(key).GetName()])[0].kind for fdi, key in self.segments.items()}

    @property
    def segment_flags(self) -> dict[str, QualityFlag]:
        """Quality flags by segment ID, so that they follow a renamed segment."""
        stored = self.get_value("doubts", {}).items()
        return {key: QualityFlag(restore_message(reason), misfit) for key, (reason, misfit) in stored}

    @property
    def quality_flags(self) -> QualityFlags:
        flags = self.segment_flags
        return {fdi: flags[key] for fdi, key in self.segments.items() if key in flags}

    def matches_fingerprint(self, fingerprint: Sequence[float]) -> bool:
        """Return whether this was segmented from the input that has `fingerprint`."""
        return are_fingerprints_equal(self.get_value("origin"), fingerprint)

    def add_segment(self, fdi: int, kind: ToothKind, data: Any, flag: QualityFlag | None, label: Array | None) -> None:
        """Add a tooth. `data` is its source representation, and `label` the RAS position of its number."""
        key = nodes.add_tooth_segment(self.segmentation, _format_segment_name(fdi, kind), get_tooth_colour(fdi), data)
        self.set_entry("doubts", key, flag and (flag.reason, flag.misfit))
        self.set_entry("places", key, label)

    def add_labels(self, folder: int, in_slices: bool) -> None:
        """Add the markups node that shows the tooth numbers, in the slice views or else in the 3D view."""
        labels = nodes.add_node("vtkMRMLMarkupsFiducialNode", f"Numbers - {self.title}", folder)
        self.own_node("Labels", labels).CreateDefaultDisplayNodes()
        labels.SetLocked(True)
        display = labels.GetDisplayNode()
        display.SetGlyphScale(0.6)
        display.SetTextScale(3.0)
        display.SetColor(*_LABEL_COLOUR)
        display.SetSelectedColor(*_FLAG_COLOUR)
        display.SetVisibility2D(in_slices)
        display.SetVisibility3D(not in_slices)

    def show_teeth(self, teeth: Sequence[int], scheme: Scheme, numbered: bool = True) -> None:
        """Show only `teeth`. Flagged teeth always get a label, and the others only if `numbered`."""
        segments, flags, positions = self.segments, self.quality_flags, self.get_value("places", {})
        nodes.set_visible(self.segmentation, bool(teeth))
        for fdi, key in segments.items():
            self.segmentation.GetDisplayNode().SetSegmentVisibility(key, fdi in teeth or not teeth)
        if labels := self.get_reference("Labels"):
            with slicer.util.NodeModify(labels):
                labels.RemoveAllControlPoints()
                for fdi in teeth:
                    if segments.get(fdi) in positions and (numbered or fdi in flags):
                        text = format_tooth_number(fdi, scheme) + ("?" if fdi in flags else "")
                        index = labels.AddControlPoint(positions[segments[fdi]], text)
                        labels.SetNthControlPointSelected(index, fdi in flags)

    def renumber_teeth(self, changes: Mapping[int, int]) -> None:
        """Apply all `changes` at once, so that teeth can swap. Only a flag on a tooth's shape survives renumbering."""
        segments, kinds, flags = self.segments, self.kinds, self.quality_flags
        self.require_teeth(*changes)
        numbers = [changes.get(fdi, fdi) for fdi in segments]
        invalid = format_tooth_numbers({n for n in changes.values() if n not in PERMANENT or numbers.count(n) > 1})
        if invalid:
            raise InputError(f"Cannot give the number {invalid}: it is taken, or is no permanent tooth's.")
        for old, new in changes.items():
            self._get_segment(segments[old]).SetName(_format_segment_name(new, kinds[old]))
            self._get_segment(segments[old]).SetColor(*get_tooth_colour(new))
            if old in flags and not flags[old].misfit:
                self.set_entry("doubts", segments[old], None)
        self._record_correction(*(Message("scene_tooth_renumbered", old=old, new=new) for old, new in changes.items()))

    def confirm_tooth(self, fdi: int) -> None:
        self.require_teeth(fdi)
        self._clear_flag(fdi)
        self._record_correction(Message("scene_tooth_confirmed", fdi=fdi))

    def drop_tooth(self, fdi: int) -> None:
        self.require_teeth(fdi)
        self.segmentation.RemoveSegment(self.segments[fdi])
        self._record_correction(Message("scene_tooth_dropped", fdi=fdi))

    def merge_teeth(self, fdi: int, into: int, surface: Any = None) -> None:
        """Merge `fdi` into `into`. If the segments are surfaces, `surface` is the polydata of their union."""
        self.require_teeth(fdi, into)
        source, target = self.segments[fdi], self.segments[into]
        if surface:
            self.segmentation.GetClosedSurfaceInternalRepresentation(target).DeepCopy(surface)
        else:
            mask, logic = slicer.vtkOrientedImageData(), slicer.vtkSlicerSegmentationsModuleLogic
            self.segmentation.GetBinaryLabelmapRepresentation(source, mask)
            logic.SetBinaryLabelmapToSegment(mask, self.segmentation, target, logic.MODE_MERGE_MAX)
        self.segmentation.RemoveSegment(source)
        self._clear_flag(into)
        self._record_correction(Message("scene_tooth_merged", fdi=fdi, into=into))

    def require_teeth(self, *teeth: int) -> None:
        if absent := set(teeth) - self.segments.keys():
            raise InputError(Message("teeth_absent", action="correct", absent=absent, present=self.segments))

    def _get_segment(self, key: str) -> Any:
        return self.segmentation.GetSegmentation().GetSegment(key)

    def _clear_flag(self, fdi: int) -> None:
        self.set_entry("doubts", self.segments[fdi], None)
        if self.kinds[fdi] == "unconfirmed":
            self._get_segment(self.segments[fdi]).SetName(_format_segment_name(fdi, "natural"))

    def _record_correction(self, *changes: Message) -> None:
        note = Message("scene_corrected", subject=self.title.capitalize(), changes=changes)
        self.set_value("notes", [*self.notes, note])


def _format_segment_name(fdi: int, kind: ToothKind) -> str:
    return f"FDI {fdi}" if kind == "natural" else f"FDI {fdi} {kind}"
