"""The explorer as a Jupyter widget."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets
from markupsafe import Markup

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.clock import time_limit
from podfit.model.errors import InputError
from podfit.read.writing import write_atomically
from podfit.widgets import saved
from podfit.widgets.app import App
from podfit.widgets.chart import library
from podfit.widgets.history import Study
from podfit.widgets.page import Page
from podfit.widgets.solving import Scope
from podfit.workloads.lookup import PodChoice, choices_in, select_pods

_STATIC = Path(__file__).parent / "static"
_SCRIPTS = ("morph.js", "picker.js", "chart.js", "files.js", "explorer.js")


def _source(*names: str) -> str:
    return "\n".join((_STATIC / name).read_text(encoding="utf-8") for name in names)


class _View(anywidget.AnyWidget):
    """It draws its owner's state, and has none: if a busy browser is slow to load it, it hears no more news."""

    _esm = traitlets.Unicode().tag(sync=True)
    _css = traitlets.Unicode().tag(sync=True)
    owner = traitlets.Unicode().tag(sync=True)


class Explorer(ipywidgets.VBox):  # type: ignore[misc]
    """The app that `explore` returns. Leave it as a cell's last line to show it."""

    _html = traitlets.Unicode().tag(sync=True)
    _choices: Any = traitlets.Any({}).tag(sync=True)
    _chart: Any = traitlets.Any({}).tag(sync=True)
    _library = traitlets.Unicode().tag(sync=True)

    def __init__(self, study: Study | None, scope: Scope) -> None:
        super().__init__(_dom_classes=["pf-explorer", "tex2jax_ignore", "mathjax_ignore"])
        self._app = App(scope, self._show)
        self._session = self._app.session
        self._view = _View(_esm=_source(*_SCRIPTS), _css=_source("explorer.css"), owner=self.model_id)
        self.children = [self._view]
        self.on_msg(lambda _, message, buffers: self._receive(message, buffers))
        library()
        with self._session.acting():
            if study:
                self._session.adopt(study)
                self._session.saved = study

    @property
    def cluster(self) -> Cluster:
        """The what-if as it is now."""
        return self._session.cluster

    @property
    def scenarios(self) -> dict[str, Cluster]:
        """The scenarios that were kept, by name, but for any that do not apply to this baseline."""
        with self._session.lock:
            kept = self._session.study.scenarios.items()
            return {name: each.what_if.cluster for name, each in kept if not each.problems}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the baseline, the what-if and the scenarios to a file that `load` and the app open."""
        with self._session.lock:
            write_atomically(_path(path), saved.encoded(self._session.study))
            with self._session.acting():
                self._session.saved = self._session.study

    def load(self, path: str | os.PathLike[str]) -> None:
        """Open saved scenarios, with their baseline. Undo goes back to what was open."""
        now = self._session.history.now
        study = saved.read_study(_path(path), present=now.what_if.baseline if now else None)
        with self._session.acting():
            self._session.adopt(study, carries=False)
            self._session.saved = study

    def close(self) -> None:
        """Stop solving, and free the widgets."""
        if self.comm is not None:
            self._app.close()
            for part in (self._view.layout, self._view, self.layout):
                part.close()
        super().close()

    def __repr__(self) -> str:
        return "The podfit explorer. Run this cell in JupyterLab to use it."

    def _show(self, html: Markup, page: Page) -> None:
        with self.hold_sync():
            self._html, self._choices, self._chart = str(html), page.choices, page.chart
            if page.chart:
                self._library = library().result()

    def _receive(self, message: dict[str, Any], buffers: Sequence[memoryview] = ()) -> None:
        # The notebook may be open in several windows, and only the one that asked is to get a file.
        def deliver(name: str, data: bytes) -> None:
            self.send({"asker": message["window"], "name": name}, [data])

        self._app.receive(message | {"buffers": buffers}, deliver)
        self.send({"handled": message["id"]})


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
