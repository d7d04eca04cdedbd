"""Saves a file, either through the browser or onto the server's disk."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from podfit.model.errors import InputError
from podfit.read.writing import write_atomically
from podfit.widgets.page import Page, tag
from podfit.widgets.session import Notice, Session

_REPLACE = "Replace if it exists"


class Content(NamedTuple):
    make: Callable[[], bytes]
    """Runs in the background."""
    saved: Callable[[], None] = lambda: None


def saving(session: Session, page: Page, what: str, name: str, content: Callable[[str], Content]) -> Markup:
    """Returns the controls. `content` takes the file's name, and notes the present state."""

    def download() -> None:
        (make, saved), deliver = content(name), page.deliver

        def give(data: bytes) -> None:
            deliver(name, data)
            saved()

        session.file(f"Making the {what}", make, give)

    def save() -> None:
        path, may_replace = page.typed(what) or name, page.values[_REPLACE]
        make, saved = content(path)

        def write(data: bytes) -> None:
            if os.path.lexists(Path(path).expanduser()) and not may_replace:
                raise InputError("exists already. Choose another name, or tick Replace.", file=path)
            write_atomically(path, data)
            saved()
            session.notice = Notice("done", f"Saved the {what} as `{path}`.")

        session.file(f"Saving the {what}", make, write)

    on_server = page.text("Or save on the server as", name, name=what), page.button("Save", save)
    return tag(
        "div.row",
        page.button(f"Download the {what}", download, ".primary"),
        tag("div.form.row.grow", *on_server, page.tick(_REPLACE)),
    )
