"""What the page's kernel runs. The command hands it the input as data, so no name or text of the user's is code."""

import os
import pickle
from pathlib import Path

from ipywidgets import Widget

from podfit.widgets.explorer import Explorer

INPUT_VARIABLE = "PODFIT_EXPLORER_INPUT"
"""Names a file, in a folder that only this user can open, which the command wrote for its kernels."""


def explorer() -> Explorer:
    folder, study, scope = pickle.loads(Path(os.environ[INPUT_VARIABLE]).read_bytes())
    # Paths that are typed in the page start from where the command was run.
    os.chdir(folder)
    app = Explorer(study, scope)
    app.add_class("pf-window")
    # The page misses what changes while it is still building its widgets, such as the first answer.
    app.set_trait("_view_count", 0)
    app.observe(lambda _: _send_again(app), "_view_count")
    return app


def _send_again(widget: Widget) -> None:
    widget.send_state()
    for child in getattr(widget, "children", ()):
        _send_again(child)
