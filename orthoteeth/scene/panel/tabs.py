"""The panel's tabs, one for each step of the work."""

from typing import Any

import qt

from orthoteeth.scene.panel.controls import create_form, set_widget_name


class WorkflowTabs:
    """A tab bar above its pages. Unlike a QTabWidget, it is only as tall as the current page.

    The `apply_button` follows the pages, and is hidden on those that start a job of their own.
    """

    def __init__(self, layout: Any, apply_button: Any) -> None:
        self.pages: dict[str, Any] = {}
        self._apply_button = apply_button
        self._titles_with_apply: set[str] = set()
        self._bar = set_widget_name(qt.QTabBar(), "workflowTabs")
        self._bar.usesScrollButtons = False
        self._bar.connect("currentChanged(int)", self._show_page)
        self._page_layout = qt.QVBoxLayout()
        layout.addWidget(self._bar)
        layout.addLayout(self._page_layout)
        layout.addWidget(apply_button)

    def add_page(self, title: str, page: Any = None, *, has_apply_button: bool = True) -> Any:
        """Append a tab, and return the form layout of its page, which is created unless `page` is given."""
        if page is None:
            page = qt.QWidget()
            create_form(page)
        page.layout().setContentsMargins(2, 2, 2, 2)
        page.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Fixed)
        self.pages[title] = set_widget_name(page, f"{title.lower()}Page")
        if has_apply_button:
            self._titles_with_apply.add(title)
        self._page_layout.addWidget(page)
        self._bar.addTab(title)
        self._show_page(self._bar.currentIndex)
        return page.layout()

    def select_page(self, title: str) -> None:
        self._bar.currentIndex = list(self.pages).index(title)

    def _show_page(self, index: int) -> None:
        current = list(self.pages)[index]
        for title, page in self.pages.items():
            page.visible = title == current
        self._apply_button.visible = current in self._titles_with_apply
