"""Where a cluster comes from: an upload, a path on the server, or an example."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import ipywidgets

from podfit.cluster.cluster import Cluster, from_store
from podfit.cluster.loading import example, example_names
from podfit.model.errors import InputError
from podfit.model.words import counted
from podfit.read.files import read_paths
from podfit.widgets import saved
from podfit.widgets.controls import box, hint, html, labelled, set_shown, text_box
from podfit.widgets.history import Study
from podfit.widgets.panels.panel import Panel
from podfit.widgets.session import Notice, Session
from podfit.widgets.transfer import Received, Upload

_STORIES = {
    "gpu-cluster": "Two pods are pending, and taints are in their way.",
    "alternatives": "Everything fits, but only if one pod passes up its first choice of GPU.",
    "packed": "Half-empty nodes: see which can be drained.",
    "nominations": "Pods that are nominated to the wrong nodes.",
}


class Opening(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.is_wanted = False
        self.upload = Upload("Upload files…", session.handler(self._uploaded), session.handler(_refuse))
        self._path = text_box("dump.yaml, a folder, or saved scenarios")
        self._onto = ipywidgets.Checkbox(
            description="Try saved scenarios on the cluster that is open", indent=False
        )
        examples = [
            box(
                "row middle example",
                self.button(name, partial(self._example, name)),
                hint(_STORIES.get(name, "")),
            )
            for name in sorted(example_names(), key=lambda name: name != "gpu-cluster")
        ]
        own = box(
            "column card grow",
            html("heading", "Your cluster"),
            hint("What kubectl get -o yaml or -o json wrote, gzipped or not, or a file of saved scenarios."),
            self.upload,
            box(
                "row",
                labelled("Or a path on the Jupyter server", self._path, "wide"),
                self.button("Open", self._typed),
            ),
            self._onto,
        )
        synthetic = box("column card grow", html("heading", "A synthetic example"), *examples)
        self.widget = box("row stretch", own, synthetic)

    def toggle(self) -> None:
        self.is_wanted = not self.is_wanted

    def refresh(self) -> None:
        set_shown(self.widget, self.is_wanted or self.session.history.now is None)
        set_shown(self._onto, self.session.history.now)

    def _example(self, name: str) -> None:
        self._open(lambda: Study.of(example(name)))

    def _typed(self) -> None:
        path, onto = self._path.value.strip(), self._target()
        if not path:
            raise InputError("Type the path of a file or a folder.")
        # Through Path, "-" is a file's name: a kernel has no standard input to read.
        self._open(lambda: _read([Path(path)], onto))

    def _uploaded(self, received: Received) -> None:
        onto = self._target()
        self._open(lambda: received.read(lambda paths: _read(paths, onto, received.plain)))

    def _target(self) -> Cluster | None:
        return self.session.what_if.baseline if self._onto.value and self.session.history.now else None

    def _open(self, read: Callable[[], Study]) -> None:
        def opened(study: Study) -> None:
            self.is_wanted = False
            self.session.adopt(study)
            if study.scenarios:
                self.session.notice = Notice(
                    "done", f"Opened with {counted(len(study.scenarios), 'scenario')}."
                )

        self.session.file("Reading", read, opened)


def _refuse(problem: str) -> None:
    raise InputError(problem)


def _read(paths: Sequence[Path], onto: Cluster | None, plain: Callable[[str], str] = str) -> Study:
    try:
        store = read_paths(*paths)
    except InputError:
        if not any(map(saved.is_saved, paths)):
            raise
        if len(paths) > 1:
            raise InputError("A file of scenarios has its own cluster. Open it alone.") from None
        return saved.read_study(paths[0], onto)
    return Study.of(from_store(replace(store, sources=tuple(map(plain, store.sources)))))
