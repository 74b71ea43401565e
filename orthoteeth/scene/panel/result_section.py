"""The pages of one result."""

from typing import Any

import qt

from orthoteeth.scene.case import SceneCase
from orthoteeth.scene.panel.controls import ChoiceControl, create_combo_box, create_text_label, set_widget_name
from orthoteeth.scene.panel.pages import HtmlPages, PageRenderer
from orthoteeth.scene.tooth_models import ToothModels


class ResultSection:
    def __init__(self, layout: Any) -> None:
        self._pages: HtmlPages = {}
        self._page = self._html = self._token = ""
        self._outdated = create_text_label("outdatedLabel", "The input has changed since this run. Run again.")
        self._outdated.styleSheet = "font-weight: bold"
        self._selector = ChoiceControl(create_combo_box("report", "The result's pages."), self.select_page)
        self._text = set_widget_name(qt.QTextBrowser(), "reportText")
        self._text.minimumHeight = 160
        self._text.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Ignored)
        self.widget = set_widget_name(qt.QWidget(), "resultSection")
        column = qt.QVBoxLayout(self.widget)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(2)
        column.addWidget(self._outdated)
        column.addWidget(self._selector.widget)
        column.addWidget(self._text, 1)
        layout.addWidget(self.widget, 1)

    def show_result(self, case: SceneCase, result: ToothModels) -> None:
        """Open a new result on its first page, which has the findings. The candidates of one run keep the page."""
        token = (case.setups[0] if result in case.setups else result).get_value("token")
        self._pages = PageRenderer(case).render_pages(result)
        self._outdated.visible = case.is_outdated(result)
        self.select_page(self._page if token == self._token else "")
        self._token = token

    def select_page(self, page: str) -> None:
        """Show the page with this title, or the first page if there is none."""
        self._page = page if page in self._pages else next(iter(self._pages))
        self._selector.show_value(self._page, {title: title for title in self._pages})
        if self._pages[self._page] != self._html:  # Setting it again would reset the scroll position.
            self._html = self._pages[self._page]
            self._text.setHtml(self._html)
