"""The cluster's name with the settings and the history's buttons, notices, and progress."""

import re

from markupsafe import Markup

from podfit.model.words import listed
from podfit.views.frames.overview import cluster_summary
from podfit.widgets import choices
from podfit.widgets.page import Page, tag
from podfit.widgets.panels.opening import Opening
from podfit.widgets.panels.panel import Panel, notice_box
from podfit.widgets.session import Session
from podfit.widgets.solving import pods_in_words

_PODS, _LIMIT = "Pods to place", "Time limit"
_SECONDS = (2, 10, 30, 120, 600)


class Header(Panel):
    def __init__(self, session: Session, page: Page, opening: Opening) -> None:
        super().__init__(session, page)
        self._opening = opening
        self._limits = {f"{seconds:g} s": seconds for seconds in sorted({*_SECONDS, session.timeout})}

    def draw(self) -> Markup:
        session, page, history = self.session, self.page, self.session.history
        if history.now is None:
            return tag("header.row", tag("b", "podfit"), "Does everything fit, why not, and what would help?")
        what_if, snapshot = session.what_if, session.snapshot
        sources, contents = snapshot.store.sources, snapshot.derive(cluster_summary)
        # The title is cut short at its end, where a path has the file's name.
        source = listed((re.sub(r"^\S*[/\\](?=\S)", "", each) for each in sources), most=3)
        page.values |= {_PODS: pods_in_words(what_if.pods), _LIMIT: f"{session.timeout:g} s"}
        reset = (lambda: session.go(what_if.before(0))) if what_if.calls else None
        return tag(
            "header.row",
            tag(
                "div.title",
                tag("div", tag("b", "podfit"), " ", source),
                tag("small", contents),
                title=f"{listed(sources)}: {contents}",
            ),
            page.text(_PODS, "all pending", snapshot.derive(choices.scopes), self._narrow),
            page.select(_LIMIT, list(self._limits), self._limit),
            page.button("Undo", session.undo if history.past else None),
            page.button("Redo", session.redo if history.future else None),
            page.button("Reset", reset, title="Take back every edit"),
            page.button("Open…", self._opening.toggle, title="Open another cluster, or saved scenarios"),
        )

    def _narrow(self) -> None:
        text, session = self.page.typed(_PODS), self.session
        if text != pods_in_words(session.what_if.pods):
            session.narrow(choices.several(text, session.snapshot.derive(choices.scopes)) or None)

    def _limit(self) -> None:
        self.session.timeout = self._limits[self.page.values[_LIMIT]]
        self.session.solve()


def notice(session: Session, page: Page) -> Markup | None:
    if session.notice is None:
        return None
    undo = session.notice.offers_undo and page.button("Undo", session.undo, key="Undo that")
    # A handled action clears the notice.
    close = page.button("\N{MULTIPLICATION X}", lambda: None, ".plain", aria_label="Dismiss")
    return notice_box(session.notice, undo, close)


def progress(session: Session, page: Page) -> Markup | None:
    """The bar shows the share of the time limit that has gone."""
    if (job := session.busy_with) is None:
        return None
    limit = job.seconds is not None and f"animation-duration: {job.seconds:g}s"
    bar = tag("div.bar", tag("i", style=limit, data_key=id(job)))
    doing = tag("div.grow", f"{job.label}…", limit and f" (at most {job.seconds:g} s)", bar, role="status")
    return tag("div.progress", doing, page.button("Cancel", session.cancel))


def lost_kernel(rescue: str) -> Markup:
    """The style sheet shows one of these lines if the kernel has gone, or does not answer."""
    save = rescue and tag("button", "Download the edits and scenarios", type="button", data_rescue=rescue)
    return tag(
        "div.lost",
        tag("b.if-gone", "The kernel has restarted or stopped. Run the cell again to use the explorer."),
        tag("span.if-silent", "Waiting for the kernel, which is busy."),
        tag("span.if-alone", "podfit does not answer. If you have stopped it, run podfit explore again."),
        save,
    )
