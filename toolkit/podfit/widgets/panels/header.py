"""The cluster's name with undo and reset, and the line for progress and notices."""

from collections.abc import Callable

from markupsafe import Markup

from podfit.model.words import listed
from podfit.views.blocks import Text
from podfit.views.frames.overview import cluster_summary
from podfit.views.render.cells import printable
from podfit.widgets.controls import box, html, set_shown
from podfit.widgets.panels.panel import Panel, words
from podfit.widgets.session import Notice, Session

_TITLE = Markup("<b>podfit</b> {} <span>{}</span>")
_PROGRESS = Markup('<div role="status">{}…{}<div class="pf-bar"><i{}></i></div></div>')
_NOTICE = Markup('<div class="pf-notice" role="{}">{}{}</div>')
_TRACEBACK = Markup("<details><summary>For a bug report</summary><pre>{}</pre></details>")


class Header(Panel):
    def __init__(self, session: Session, toggle_opening: Callable[[], None]) -> None:
        super().__init__(session)
        self._title = html("title grow")
        self._undo = self.button("Undo", session.undo)
        self._redo = self.button("Redo", session.redo)
        self._reset = self.button("Reset", session.reset, tooltip="Take back every edit")
        opening = self.button("Open…", toggle_opening, tooltip="Open another cluster, or saved scenarios")
        self._buttons = box("row", self._undo, self._redo, self._reset, opening)
        self.widget = box("row middle", self._title, self._buttons)

    def refresh(self) -> None:
        history = self.session.history
        set_shown(self._buttons, history.now)
        if history.now is None:
            self._title.value = _TITLE.format("", "Does everything fit, why not, and what would help?")
            return
        snapshot = self.session.snapshot
        source = printable(listed(snapshot.store.sources, most=3))
        self._title.value = _TITLE.format(source, snapshot.derive(cluster_summary))
        self._undo.disabled, self._redo.disabled = (not can for can in history.undo_state)
        self._reset.disabled = not self.session.what_if.edits


class Status(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._doing, self.notice = html(), html()
        self._progress = box("row middle progress", self._doing, self.button("Cancel", session.cancel))
        self.widget = self._progress

    def refresh(self) -> None:
        job, notice = self.session.busy_with, self.session.notice
        set_shown(self._progress, job)
        if job and job.seconds is None:
            self._doing.value = _PROGRESS.format(job.label, "", "")
        elif job:
            # The bar is the share of the time limit that has gone.
            style = Markup(' style="animation-duration: {}s"').format(job.seconds)
            self._doing.value = _PROGRESS.format(job.label, f" (at most {job.seconds:g} s)", style)
        if self.is_new("notice", notice):
            self.notice.value = _notice_html(notice) if notice else ""


def _notice_html(notice: Notice) -> str:
    details = _TRACEBACK.format(printable(notice.traceback)) if notice.traceback else ""
    role = "alert" if notice.level == "error" else "status"
    return _NOTICE.format(role, Markup(words("", [Text(notice.text)])), details)
