"""The charts, and beside them the details of the pod or the node that was clicked."""

from functools import lru_cache, partial
from typing import Any

import ipywidgets

from podfit.cluster.cluster import snapshot_of
from podfit.devices.inventory import inventory
from podfit.views.answer import blocks_of, clusters_of
from podfit.views.blocks import Picture, Text
from podfit.views.charts.devices import device_chart
from podfit.widgets import choices
from podfit.widgets.background import Job
from podfit.widgets.chart import Chart, Drawing, drawing_of, library
from podfit.widgets.controls import Picker, box, hint, html, on_change, set_shown
from podfit.widgets.inspecting import details_of
from podfit.widgets.panels.panel import Panel, set_stale, words
from podfit.widgets.session import Session
from podfit.widgets.solving import Outcome, apart

_HINT = "Click a pod to see why it is there, or why it fits nowhere. Click a node to see its devices."
_DEVICES = "Claims on devices"


class Placement(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.chart = Chart(session.handler(self._clicked))
        self._path: tuple[str, ...] = ()
        self._pictures: dict[str, Picture] = {}
        self._wanted = ""
        self._titles = ipywidgets.ToggleButtons(_dom_classes=["pf-pills"])
        self._is_listing = False
        self._titles.observe(self._chosen, "value")
        self._empty = html()
        self.details = Details(session)
        groups = hint("Click a zone, a pool or a bar of many nodes to open it.")
        self._charts = box("column tight", self._titles, self.chart, groups)
        self.widget = box("split", box("column", self._empty, self._charts), self.details.widget)

    def refresh(self) -> None:
        outcome, is_solving = self.session.outcome, self.session.solving.current is not None
        self.details.refresh()
        self.chart.selected = self.details.subject
        if self.is_new("baseline", self.session.what_if.baseline):
            self._path = ()
        if outcome is not None and self.is_new("pictures", outcome):
            self._list(_pictures(outcome))
        has_charts = is_solving if outcome is None else bool(self._pictures)
        set_shown(self._charts, has_charts)
        self._empty.value = (
            "" if has_charts else self.no_answer() if outcome is None else words("There is no node to draw.")
        )
        if outcome is None:
            self.chart.is_stale = True
        elif self._pictures and self.is_new("chart", self.session.epoch, self._titles.value, self._path):
            self._draw(self._pictures[self._titles.value], self._path)

    def _list(self, pictures: dict[str, Picture]) -> None:
        self._pictures, self._is_listing = pictures, True
        try:
            if self._titles.options != tuple(pictures):
                self._titles.options = tuple(pictures)
            self._titles.value = self._wanted if self._wanted in pictures else next(iter(pictures), None)
        finally:
            self._is_listing = False

    def _chosen(self, change: Any) -> None:
        with self.session.lock:
            if not self._is_listing:
                with self.session.acting():
                    self._wanted = change.new

    def _draw(self, picture: Picture, path: tuple[str, ...]) -> None:
        def work() -> Drawing:
            bundling = library()
            drawing = drawing_of(picture, path)
            bundling.result()
            return drawing

        def done(drawing: Drawing) -> None:
            self._path = drawing.path
            self.is_new("chart", self.session.epoch, self._titles.value, self._path)
            self.chart.show(drawing)

        self.chart.is_stale = True
        self.session.drawing.submit("chart", Job(work, done, self.session.fail))

    def _clicked(self, mark: dict[str, Any]) -> None:
        if "depth" in mark:
            self._path = self._path[: mark["depth"]]
        elif (group := mark.get("group")) and group not in self._path:
            self._path = (*self._path, group)
        elif name := mark.get("pod") or mark.get("node"):
            self.details.search.value = name


def _pictures(outcome: Outcome) -> dict[str, Picture]:
    answer, moves = outcome
    snapshot = snapshot_of(clusters_of(answer)[0])
    devices = partial(device_chart, snapshot, answer.devices, answer.unplaced)
    blocks = [*blocks_of(answer), *(() if moves is None else blocks_of(moves))]
    pictures = [block for block in blocks if isinstance(block, Picture)]
    # An answer draws the devices only if its pods ask for some, but here they are there to be looked at.
    if inventory(snapshot).devices and all(picture.title != _DEVICES for picture in pictures):
        pictures.insert(1, Picture(_DEVICES, devices))
    return {picture.title: picture for picture in pictures}


class Details(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.subject = ""
        self.search = Picker("Find a pod or a node", "Find a pod or a node")
        on_change(self.search, session.handler(lambda: None))
        self._text = html()
        self._own = lru_cache(1)(apart)
        self._cordon = self.button("Cordon", lambda: self._edit(self._cordon.description.lower()))
        self._node_edits = box(
            "row",
            self._cordon,
            self.button("Drain", lambda: self._edit("drain")),
            self.button("Remove", lambda: self._edit("remove_nodes")),
        )
        self.widget = box("column card details", self.search, self._text, self._node_edits)

    def refresh(self) -> None:
        session, outcome = self.session, self.session.outcome
        if self.is_new("baseline", session.what_if.baseline):
            self.search.value = ""
        if outcome is None:
            set_stale(self._text, is_stale=True)
            set_shown(self._node_edits, False)
            if not session.solving.current:
                self._text.value = ""
            return
        answer = outcome.check
        self.subject = self.search.value or next(iter(answer.newly_unplaced or answer.unplaced), "")
        if not self.is_new("text", session.epoch, self.subject):
            return
        self.search.offer(session.snapshot.derive(choices.pods_and_nodes))
        node = session.snapshot.node_by_name.get(self.subject)
        set_shown(self._node_edits, node)
        if node:
            is_cordoned = any(taint.origin == "cordon" for taint in node.taints)
            self._cordon.description = self._cordon.tooltip = "Uncordon" if is_cordoned else "Cordon"
        cluster, subject, timeout = session.cluster, self.subject, session.scope.timeout

        def work() -> str:
            if not subject:
                return words("", [Text(_HINT)])
            return words(*details_of(self._own(cluster), answer, subject, timeout))

        def failed(error: BaseException) -> None:
            self._show("")
            session.fail(error)

        set_stale(self._text, is_stale=True)
        session.explaining.submit("details", Job(work, self._show, failed))

    def _show(self, text: str) -> None:
        self._text.value = text
        set_stale(self._text, is_stale=False)

    def _edit(self, method: str) -> None:
        self.session.edit(getattr(self.session.cluster, method)(self.subject))
