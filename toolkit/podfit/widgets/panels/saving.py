"""Saves a file, either through the browser or onto the server's disk."""

import os
from collections.abc import Callable
from pathlib import Path

import ipywidgets

from podfit.model.errors import InputError
from podfit.read.writing import write_atomically
from podfit.widgets.controls import box, button, labelled, text_box
from podfit.widgets.session import Notice, Session
from podfit.widgets.transfer import Deliver, Download

Content = Callable[[str], Callable[[], bytes]]
"""Takes the file's name and notes the present state. What it returns makes the file, in the background."""


class Saving:
    def __init__(self, session: Session, what: str, name: Callable[[], str], content: Content) -> None:
        self._session, self._what, self._name, self._content = session, what, name, content
        self.path = text_box(name())
        self._replace = ipywidgets.Checkbox(description="Replace if it exists", indent=False)
        self.widget = box(
            "row",
            Download(f"Download the {what}", session.handler(self._download)),
            labelled("Or save on the Jupyter server as", self.path, "wide"),
            button("Save", session.handler(self._save)),
            self._replace,
        )

    def _download(self, deliver: Deliver) -> None:
        name = self._name()
        self._session.file(f"Making the {self._what}", self._content(name), lambda data: deliver(name, data))

    def _save(self) -> None:
        path, may_replace = self.path.value.strip() or self._name(), self._replace.value

        def write(data: bytes) -> None:
            if os.path.lexists(Path(path).expanduser()) and not may_replace:
                raise InputError("exists already. Choose another name, or tick Replace.", file=path)
            write_atomically(path, data)
            self._session.notice = Notice("done", f"Saved the {self._what} as `{path}`.")

        self._session.file(f"Saving the {self._what}", self._content(path), write)
