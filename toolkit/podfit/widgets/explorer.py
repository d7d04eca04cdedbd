"""The explorer: its panels, put together."""

import os
from typing import Any

import ipywidgets

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.clock import time_limit
from podfit.model.errors import InputError
from podfit.questions.evictions.question import evictions
from podfit.questions.simulate.question import simulate
from podfit.read.writing import write_atomically
from podfit.widgets import saved
from podfit.widgets.chart import library
from podfit.widgets.controls import STATIC, Widget, box, html, on_change, set_shown
from podfit.widgets.history import Study
from podfit.widgets.panels.editing import Editing
from podfit.widgets.panels.exporting import Exporting
from podfit.widgets.panels.header import Header, Status
from podfit.widgets.panels.opening import Opening
from podfit.widgets.panels.panel import Panel
from podfit.widgets.panels.placement import Placement
from podfit.widgets.panels.reading import Explanation, Moves, Question
from podfit.widgets.panels.scenarios import Scenarios
from podfit.widgets.panels.taints import Taints
from podfit.widgets.panels.verdict import Settings, Verdict
from podfit.widgets.session import Session
from podfit.widgets.solving import Scope
from podfit.workloads.lookup import PodChoice, choices_in, select_pods


class Explorer(ipywidgets.VBox):  # type: ignore[misc]
    """The app that `explore` returns. Leave it as a cell's last line to show it."""

    def __init__(self, study: Study | None, scope: Scope) -> None:
        self._session = session = Session(scope, self._refresh)
        self._opening, self._status = Opening(session), Status(session)
        self._header = Header(session, self._opening.toggle)
        self._above = editing, verdict, settings = Editing(session), Verdict(session), Settings(session)
        self._pages: dict[str, Panel] = {
            "Placement": Placement(session),
            "Explanation": Explanation(session),
            "What moved": Moves(session),
            "kube-scheduler": Question(
                session,
                "The verdict says what is possible. This is what kube-scheduler would do, a pod at a time.",
                "Simulating kube-scheduler",
                lambda cluster, scope: simulate(cluster, pods=scope.pods, timeout=scope.timeout),
            ),
            "Evictions": Question(
                session,
                "The verdict leaves running pods where they are. These are the ones that NoExecute taints evict.",
                "Looking for evictions",
                lambda cluster, scope: evictions(cluster, timeout=scope.timeout),
            ),
            "Taints": Taints(session),
            "Scenarios": Scenarios(session),
            "Export": Exporting(session),
        }
        for page in self._pages.values():
            page.widget.add_class("pf-page")
        self._tabs = ipywidgets.ToggleButtons(options=list(self._pages), _dom_classes=["pf-tabs", "pf-grow"])
        on_change(self._tabs, session.handler(lambda: None))
        self._below = box(
            "column",
            verdict.widget,
            box("row bar-of-tabs", self._tabs, settings.widget),
            *(page.widget for page in self._pages.values()),
        )
        self._editing = editing.widget
        style = html("style", f"<style>{(STATIC / 'explorer.css').read_text(encoding='utf-8')}</style>")
        lower = box("column anchor", self._status.widget, self._below)
        parts = style, self._header.widget, self._opening.widget, editing.widget, self._status.notice, lower
        super().__init__(parts, _dom_classes=["pf-explorer", "tex2jax_ignore", "mathjax_ignore"])
        library()
        with session.acting():
            if study:
                session.open(study)

    @property
    def cluster(self) -> Cluster:
        """The what-if as it is now."""
        return self._session.cluster

    @property
    def scenarios(self) -> dict[str, Cluster]:
        """The scenarios that were kept, by name."""
        with self._session.lock:
            return {name: what_if.cluster for name, what_if in self._session.study.scenarios.items()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the baseline, the what-if and the scenarios to a file that `load` and the app open."""
        with self._session.lock:
            write_atomically(_path(path), saved.encoded(self._session.study))

    def load(self, path: str | os.PathLike[str]) -> None:
        """Open saved scenarios, with their baseline. Undo goes back to what was open."""
        study = saved.read_study(_path(path))
        with self._session.acting():
            self._session.open(study)

    def close(self) -> None:
        """Stop solving, and free the widgets."""
        if self.comm is not None:
            self._session.close()
            self._opening.upload.drop()
            for part in _parts(self):
                part.close()
        super().close()

    def __repr__(self) -> str:
        return "The podfit explorer. Run this cell in JupyterLab to use it."

    def _refresh(self) -> None:
        is_open = self._session.history.now is not None
        panels: list[Panel] = [self._header, self._opening]
        if is_open:
            panels += [*self._above, self._pages[self._tabs.value]]
        for name, page in self._pages.items():
            set_shown(page.widget, name == self._tabs.value)
        set_shown(self._editing, is_open)
        set_shown(self._below, is_open)
        for panel in (*panels, self._status):
            try:
                panel.refresh()
            except Exception as error:  # noqa: BLE001 - The other panels still work, and the last shows it.
                self._session.fail(error)


def _parts(widget: Widget) -> list[Widget]:
    own: list[Any] = [
        *getattr(widget, "children", ()),
        *(getattr(widget, name, None) for name in ("layout", "style")),
    ]
    return [each for part in own if part is not None for each in (*_parts(part), part)]


def _path(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a file, not {path!r}.")
    return path


def explore(
    cluster: Cluster | None = None, *, pods: PodChoice | None = None, timeout: float = 10
) -> Explorer:
    """An app for JupyterLab in which to try what-ifs on a cluster, which is its baseline.

    Without a cluster it starts by offering an upload and the examples. `pods` and `timeout` are the first
    values of its settings: which pods to place, and the seconds that each question may take.

    >>> explorer = pf.explore(pf.example("gpu-cluster"))  # In a notebook, end the cell with `explorer`.
    >>> len(explorer.cluster.changes)  # `cluster` is the what-if, with the edits made in the app.
    0
    >>> explorer.close()
    """
    with time_limit(timeout):
        if pods is not None and not isinstance(pods, str):
            pods = choices_in(pods, "pods")
        if cluster is not None:
            select_pods(snapshot_of(cluster), pods)
    return Explorer(None if cluster is None else Study.of(cluster), Scope(pods, timeout))
