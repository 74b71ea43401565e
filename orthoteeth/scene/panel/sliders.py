"""The sliders that move teeth from before to after: through a setup's stages, or else by interpolation."""

from typing import Any

import qt
from slicer.util import VTKObservationMixin
from vtkmodules.vtkCommonCore import vtkCommand

from orthoteeth.scene.nodes import Node
from orthoteeth.scene.panel.controls import FormRows, ValueControl, create_button, set_widget_name
from orthoteeth.scene.setups import SceneSetup
from orthoteeth.scene.transformed_teeth import TransformedTeeth

_BLEND_STEP_COUNT = 20


class StageSliders:
    """Stays synchronized with the sequence browser, which Slicer's own toolbar can also control."""

    def __init__(self, form: Any) -> None:
        self._teeth: TransformedTeeth | None = None
        self._browser: Node = None
        self._observers = VTKObservationMixin()
        stage = set_widget_name(
            qt.QSlider(qt.Qt.Horizontal), "stageSlider", "From the start of treatment to the setup."
        )
        blend = set_widget_name(
            qt.QSlider(qt.Qt.Horizontal), "shareSlider", "Linear interpolation, not a treatment plan."
        )
        stage.pageStep = 1
        blend.pageStep = blend.maximum = _BLEND_STEP_COUNT
        self._stage = ValueControl(stage, lambda number: self._browser.SetSelectedItemNumber(number))
        self._blend = ValueControl(blend, self._set_blend_step)
        self._count = set_widget_name(qt.QLabel(), "stageLabel")
        self._play = create_button("Play", "playButton", "Play the stages.", self._toggle_playback)
        self._rows = FormRows(form)
        self._rows.add_row("stages", "Stage:", stage, self._count, self._play)
        self._rows.add_row("blend", "Before", blend, qt.QLabel("After"))

    def show_result(self, teeth: TransformedTeeth | None) -> None:
        self._teeth, self._browser = teeth, teeth.browser if isinstance(teeth, SceneSetup) else None
        self._observers.removeObservers()
        self._rows.set_visibility(stages=self._browser, blend=teeth and not self._browser)
        if self._browser:
            self._observers.addObserver(self._browser, vtkCommand.ModifiedEvent, self._synchronize_with_browser)
            self._synchronize_with_browser()
        elif teeth:
            self._blend.show_value(round(_BLEND_STEP_COUNT * teeth.blend_fraction))

    def _set_blend_step(self, step: int) -> None:
        if self._teeth:
            self._teeth.set_blend_fraction(step / _BLEND_STEP_COUNT)

    def _synchronize_with_browser(self, *_event: Any) -> None:
        stage, last = self._browser.GetSelectedItemNumber(), self._browser.GetNumberOfItems() - 1
        self._stage.show_value(stage, maximum=last)
        self._count.text = f"{stage} of {last}"
        self._play.text = "Pause" if self._browser.GetPlaybackActive() else "Play"

    def _toggle_playback(self) -> None:
        browser = self._browser
        if not browser.GetPlaybackActive() and browser.GetSelectedItemNumber() == browser.GetNumberOfItems() - 1:
            browser.SelectFirstItem()
        browser.SetPlaybackActive(not browser.GetPlaybackActive())
