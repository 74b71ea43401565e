"""Drives a module's panel as a user does: only through widgets that are visible and enabled."""

import time

from PIL import ImageQt
from PySide6.QtCore import QCoreApplication
from PySide6.QtWidgets import QLineEdit, QMenu, QVBoxLayout, QWidget

from orthoteeth.scene import jobs
from stand_ins import python_qt
from stand_ins.ctk_widgets import ctkMessageBox

PANEL_WIDTH = 460
_TIMEOUT_S = 300


class PanelDriver:
    """`driver[name]` is the widget with that object name."""

    def __init__(self, widget_class):
        self.window = QWidget()
        QVBoxLayout(self.window)
        self.window.resize(PANEL_WIDTH, 600)
        self.panel = widget_class(python_qt.wrap(self.window))
        self.panel.setup()
        self.window.show()
        self.window.isEntered = True
        self.panel.enter()

    def __getitem__(self, name):
        return self.window.findChild(QWidget, name)

    def reload_panel(self):
        """Do what Slicer's Reload does: clean up, empty the layout and set up a new Widget, without entering it."""
        self.panel.cleanup()
        for child in self.window.findChildren(QWidget):
            child.setObjectName("")
            child.hide()
        while self.window.layout().count():
            self.window.layout().takeAt(0)
        self.panel = type(self.panel)(python_qt.wrap(self.window))
        self.panel.setup()

    def select_tab(self, title):
        bar = self["workflowTabs"]
        bar.setCurrentIndex([bar.tabText(index) for index in range(bar.count())].index(title))

    def is_usable(self, name):
        """Return whether a widget can be used, after selecting the tab that it is on."""
        widget = ancestor = self[name]
        if name == "applyButton" and not widget.isVisible():
            self.select_tab("Teeth")
        for title, page in self.panel.tabs.pages.items():
            if python_qt.unwrap(page).isAncestorOf(widget):
                self.select_tab(title)
        while ancestor := ancestor.parentWidget():
            if ancestor.property("collapsed"):
                return False
        return widget.isVisible() and widget.isEnabled()

    def _get_usable_widget(self, name):
        assert self.is_usable(name), f"{name} is hidden, collapsed or disabled"
        return self[name]

    def click_widget(self, name):
        self._get_usable_widget(name).click()

    def click_and_wait(self, name="applyButton"):
        self.click_widget(name)
        self.wait()

    def enter_value(self, name, value):
        widget = self._get_usable_widget(name)
        if isinstance(widget, QLineEdit):
            widget.selectAll()
            widget.insert(value)
            widget.editingFinished.emit()
        else:
            widget.setProperty("currentPath" if isinstance(value, str) else "value", value)

    def list_choices(self, name):
        return [self[name].itemText(index) for index in range(self[name].count())]

    def choose_item(self, name, text):
        combo = self._get_usable_widget(name)
        combo.setCurrentIndex(next(index for index, title in enumerate(self.list_choices(name)) if text in title))
        combo.activated.emit(combo.currentIndex())
        self.wait()

    def open_menu(self, button):
        """Return the actions, by text, of the menu that `button` opens and of its submenus."""
        self.click_widget(button)
        (menu,) = (menu for menu in self.window.findChildren(QMenu) if menu.isVisible())
        menu.hide()
        actions = {action.text(): action for action in menu.actions() if action.text()}
        for submenu in menu.findChildren(QMenu):
            if submenu.menuAction() in menu.actions():
                actions |= {f"{submenu.title()} {action.text()}": action for action in submenu.actions()}
        return actions

    def trigger_action(self, button, text):
        next(action for title, action in self.open_menu(button).items() if text in title).trigger()
        self.wait()

    def mark_tooth(self, fdi, text):
        self.trigger_action(f"tooth{fdi}", text)

    def expand_section(self, name):
        self._get_usable_widget(name).collapsed = False

    def read_page(self, title):
        self.choose_item("reportComboBox", title)
        return self["reportText"].toPlainText()

    def read_dialog(self):
        """Return the text of the only dialog that was shown."""
        ((text, _, _),) = ctkMessageBox.shown
        ctkMessageBox.shown.clear()
        return text

    def process_events(self, duration_s=0.1):
        """Run the event loop, and raise any exception that a slot raised."""
        deadline = time.monotonic() + duration_s
        while time.monotonic() < deadline:
            QCoreApplication.processEvents()
            time.sleep(0.005)
        if python_qt.slot_errors:
            raise python_qt.slot_errors.pop()

    def wait(self):
        """Block until no job is running and no refresh is pending."""
        deadline = time.monotonic() + _TIMEOUT_S
        while True:
            self.process_events(0.01)
            if self.panel.runner.idle and not jobs.get_running_job() and not self.panel._timer.active:
                return
            assert time.monotonic() < deadline, f"the panel was not idle after {_TIMEOUT_S} s"

    def take_screenshot(self, widget=None):
        self.process_events(0.3)
        return ImageQt.fromqpixmap((widget or self.window).grab())

    def close(self):
        self.panel.cleanup()
        self.window.close()
