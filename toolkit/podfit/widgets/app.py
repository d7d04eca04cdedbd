"""The explorer's panels, put together as one page."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from markupsafe import Markup

from podfit.widgets import saved
from podfit.widgets.page import Page, tag
from podfit.widgets.panels import header, reading
from podfit.widgets.panels.drain_plan import Draining
from podfit.widgets.panels.editing import Editing
from podfit.widgets.panels.exporting import Exporting
from podfit.widgets.panels.groups import Groups
from podfit.widgets.panels.opening import OPENING, Opening
from podfit.widgets.panels.panel import Panel, notice_box
from podfit.widgets.panels.placement import Placement
from podfit.widgets.panels.rollout import Rolling
from podfit.widgets.panels.scenarios import Scenarios
from podfit.widgets.panels.taints import Taints
from podfit.widgets.panels.verdict import Verdict
from podfit.widgets.panels.ways_out import WaysOut
from podfit.widgets.session import Session, notice_of
from podfit.widgets.solving import Scope
from podfit.widgets.wording import words

_TABS: dict[str, type[Panel]] = {
    "Map": Placement,
    "Explanation": reading.Explanation,
    "Ways out": WaysOut,
    "What moved": reading.Moves,
    "Groups": Groups,
    "Rollout": Rolling,
    "Drain plan": Draining,
    "Scheduler": reading.Scheduler,
    "Evictions": reading.Evictions,
    "Taints": Taints,
    "Scenarios": Scenarios,
    "Export": Exporting,
}


class App:
    """`show` gets the HTML and its page after each change."""

    def __init__(self, scope: Scope, show: Callable[[Markup, Page], None]) -> None:
        self.page = page = Page()
        self.session = session = Session(scope, lambda: show(self._drawn(), page))
        self._opening = Opening(session, page)
        self._header = header.Header(session, page, self._opening)
        self._editing, self._verdict = Editing(session, page), Verdict(session, page)
        self._tabs = {name: panel(session, page) for name, panel in _TABS.items()}

    def receive(self, message: Mapping[str, Any], deliver: Callable[[str, bytes], None]) -> None:
        """Handles a message from the browser: a field's new `value`, or the `act` of a button."""
        page = self.page
        with self.session.acting():
            page.message, page.deliver = message, deliver
            if "act" in message:
                action = page.actions.get(message["act"])
            else:
                page.values[message["field"]] = str(message["value"])
                action = page.watchers.get(message["field"])
            if action:
                self.session.notice = None
                action()

    def close(self) -> None:
        self.session.close()
        for panel in (self._opening, *self._tabs.values()):
            panel.close()

    def _drawn(self) -> Markup:
        session, page = self.session, self.page
        page.clear()
        is_open = session.history.now is not None
        # The body is first, since the progress bar shows the work that it starts.
        tab = page.tab if is_open else OPENING
        body = tag("div.body", _guarded(self._tabs.get(tab, self._opening)), role="tabpanel", data_key=tab)
        return tag(
            "div.app",
            tag("div.styles", page.kept("styles", lambda: words("")), hidden=True),
            header.lost_kernel(self._rescue() if is_open else ""),
            _guarded(self._header),
            is_open and _guarded(self._editing),
            header.notice(session, page),
            _guarded(self._verdict) if is_open else header.progress(session, page),
            is_open and self._tab_bar(),
            body,
            data_unsaved=is_open and (session.has_unsaved_scenarios or not self._is_what_if_saved()),
        )

    def _tab_bar(self) -> Markup:
        page = self.page
        tabs = [
            page.button(
                name,
                partial(setattr, page, "tab", name),
                role="tab",
                aria_selected=str(name == page.tab).lower(),
            )
            for name in self._tabs
        ]
        return tag("nav.tabs", tabs, role="tablist")

    def _is_what_if_saved(self) -> bool:
        study, last = self.session.study, self.session.saved
        return study.is_kept or (last is not None and last.what_if.calls == study.what_if.calls)

    def _rescue(self) -> str:
        """The edits and scenarios as a file, which the page can still offer when the kernel has gone."""
        study = self.session.study
        if not (study.scenarios or study.what_if.calls):
            return ""
        return self.page.kept("rescue", lambda: saved.encoded(study, has_baseline=False).decode(), study)


def _guarded(panel: Panel) -> Markup:
    try:
        return panel.draw()
    except Exception as error:  # noqa: BLE001 - The other panels still work.
        return notice_box(notice_of(error))
