"""The base class of both panels: the tooth chart, a tab for each step of the work, the view and the result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from vtkmodules.util.misc import calldata_type
from vtkmodules.vtkCommonCore import VTK_LONG, vtkCommand

from orthoteeth import DISCLAIMER
from orthoteeth.scene import jobs, views
from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.nodes import get_hierarchy, is_result_node
from orthoteeth.scene.panel import controls
from orthoteeth.scene.panel.advanced_section import AdvancedSection
from orthoteeth.scene.panel.export_section import ExportSection
from orthoteeth.scene.panel.input_section import InputSection
from orthoteeth.scene.panel.job_runner import JobRunner
from orthoteeth.scene.panel.menu import MenuAction
from orthoteeth.scene.panel.option_bindings import OptionBindings
from orthoteeth.scene.panel.result_section import ResultSection
from orthoteeth.scene.panel.tabs import WorkflowTabs
from orthoteeth.scene.panel.tooth_chart import ToothChart
from orthoteeth.scene.panel.view_section import ViewSection
from orthoteeth.scene.tooth_models import ToothModels

_DEBOUNCE_MS = 30
_SEGMENT_EVENTS = ("SegmentAdded", "SegmentRemoved", "SegmentModified", "SourceRepresentationModified")


class BasePanel(ScriptedLoadableModuleWidget, ABC):
    """A panel whose state is all in the scene, and which is refreshed from the scene after every change.

    The module's .ui file holds the static widgets of its own pages.
    """

    logic_class: type

    def setup(self) -> None:
        super().setup()
        self.logic = logic = self.logic_class()
        self._observers = slicer.util.VTKObservationMixin()
        self._is_entered = False
        self._timer = controls.create_timer(_DEBOUNCE_MS, self.refresh_widgets)
        self.runner = runner = JobRunner(self.schedule_refresh)
        self._sections: dict[str, Any] = {}
        self.options = OptionBindings(runner)
        self._ui_root = slicer.util.loadUI(self.resourcePath(f"UI/{self.moduleName}.ui"))
        self.ui = slicer.util.childWidgetVariables(self._ui_root)
        self.layout.setSpacing(4)
        disclaimer = controls.create_text_label("disclaimer", DISCLAIMER)
        disclaimer.styleSheet = "font-size: 11px"
        self._add_section("disclaimer").addRow(disclaimer)
        self._chart = ToothChart(self._add_section("chart"), logic, runner, self.create_tooth_actions)
        self.apply_button = controls.create_button("", "applyButton", "", runner.create_slot(self.start_main_job))
        self.apply_button.styleSheet = "font-weight: bold; padding: 5px"
        self.tabs = WorkflowTabs(self.layout, self.apply_button)
        self.layout.addLayout(runner.layout)
        self._view = ViewSection(self._add_section("view"), logic, runner)
        self.result_section = ResultSection(self.layout)
        self.layout.addStretch(0)
        self._build_teeth_page(self.tabs.add_page("Teeth"))
        self.build_module_widgets()
        # Reload calls setup, but not enter. The parent of a standalone Widget has no isEntered.
        if getattr(self.parent, "isEntered", False):
            self.enter()

    def _add_section(self, name: str) -> Any:
        section = self._sections[name] = controls.set_widget_name(qt.QWidget(), f"{name}Section")
        section.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Fixed)
        self.layout.addWidget(section)
        return controls.create_form(section)

    def _build_teeth_page(self, form: Any) -> None:
        self._input = InputSection(form, self.logic, self.runner)
        universal = qt.QCheckBox("Universal numbers")
        form.addRow(controls.set_widget_name(universal, "universalCheckBox", "In the panel, views and report."))
        self._numbering = OptionBindings(self.runner, lambda: views.show_case(self.logic.case))
        self._numbering.bind_widget("universal", universal, False)
        advanced = controls.create_advanced_section("inputOptionsSection")
        self._advanced = AdvancedSection(advanced.layout(), self.logic, self.runner, self.options)
        form.addRow(advanced)

    def add_export_page(self) -> ExportSection:
        form = self.tabs.add_page("Export", has_apply_button=False)
        self._export = ExportSection(form, self.logic, self.runner, self.options)
        return self._export

    @abstractmethod
    def build_module_widgets(self) -> None:
        """Add the module's own pages to `tabs`. It must also call `add_export_page`."""

    @abstractmethod
    def start_main_job(self) -> jobs.SceneJob:
        """Start the job of the apply button."""

    @abstractmethod
    def get_results(self, case: SceneCase) -> Sequence[ToothModels | None]:
        """Return the module's results. The result section shows the displayed one, or else the first."""

    @abstractmethod
    def create_tooth_actions(self, fdi: int) -> Sequence[MenuAction]:
        """Return the module's own entries for a tooth's menu."""

    @abstractmethod
    def show_case(self, case: SceneCase | None, result: ToothModels | None) -> None:
        """Update the module's own widgets."""

    def enter(self) -> None:
        self._is_entered = True
        self.refresh_widgets()

    def exit(self) -> None:
        self._is_entered = False
        self._observers.removeObservers()
        self._view.sliders.show_result(None)

    def cleanup(self) -> None:
        self.exit()
        self._view.gum.stop_observing()  # Until now, the gum also follows playback in other modules.
        self.runner.cancel_job()

    def schedule_refresh(self, *_event: Any) -> None:
        if not self._timer.active:
            self._timer.start()

    @calldata_type(VTK_LONG)
    def _handle_item_change(self, hierarchy: Any, _event: str, item: int) -> None:
        """Ignore the nodes of results, which playing the stages modifies many times a second."""
        node = hierarchy.GetItemDataNode(item)
        if not (node and is_result_node(node)):
            self.schedule_refresh()

    def refresh_widgets(self) -> None:
        if not self._is_entered:
            return
        self.runner.attach_running_job()
        if slicer.mrmlScene.IsBatchProcessing() or ((job := jobs.get_running_job()) and not job.request):
            self.schedule_refresh()  # Nodes are still being added.
            return
        self._observers.removeObservers()
        case, result = self._input.synchronize_case(), None
        if case:
            case.update_result_flags()
            if case.remove_empty_results():
                views.show_case(case)
            results, displayed = list(filter(None, self.get_results(case))), views.get_displayed_result(case)
            result = displayed if displayed in results else next(iter(results), None)
        has_view = bool(case and (case.has_results or views.get_all_frames(case)))
        is_ready = not self.runner.busy and bool(case and case.has_teeth)
        self.apply_button.enabled = is_ready
        for name, widget in (self.tabs.pages | self._sections).items():  # A result outlasts its input.
            widget.enabled = not self.runner.busy if name in ("Teeth", "Export", "view", "disclaimer") else is_ready
        self._sections["view"].visible = has_view
        self.result_section.widget.visible = bool(result)
        self._export.show_result(result)
        for section in (self.options, self._numbering, self._chart, self._advanced):
            section.show_case(case)
        if case and has_view:
            self._view.show_case(case)
        if case and result:
            self.result_section.show_result(case, result)
        self._observe_scene(case)
        self.show_case(case, result)

    def _observe_scene(self, case: SceneCase | None) -> None:
        """Schedule a refresh when the scene, its hierarchy, the input or a segmentation of it changes."""
        scene, tree = slicer.mrmlScene, get_hierarchy()
        events = [(scene, event) for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndCloseEvent)]
        events.append((tree, tree.SubjectHierarchyItemReparentedEvent))
        self._observers.addObserver(tree, tree.SubjectHierarchyItemModifiedEvent, self._handle_item_change)
        segmentations = filter(None, (case.last_segmented, case.outlines)) if case else ()
        for node in (*(case.inputs if case else ()), *(result.segmentation for result in segmentations)):
            events += [(node, vtkCommand.ModifiedEvent), (node, node.TransformModifiedEvent)]
            if node.IsA("vtkMRMLSegmentationNode"):
                events += [(node, getattr(slicer.vtkSegmentation, name)) for name in _SEGMENT_EVENTS]
        for subject, event in events:
            self._observers.addObserver(subject, event, self.schedule_refresh)
