"""The one widget in which every chart is drawn. It loads nothing from a network."""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import traitlets

from podfit.model.errors import InputError
from podfit.views.blocks import Picture
from podfit.widgets.controls import Scripted

_BUNDLER = (
    "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle(sys.argv[1]).encode())"
)


class Drawing(NamedTuple):
    spec: str
    """Vega-Lite, as JSON."""
    path: tuple[str, ...]
    """The groups that are open, from the outermost."""


@cache
def library() -> "Future[str]":
    """Bundles Vega as a JavaScript module, in another process, since bundling holds the GIL for seconds."""
    command = [sys.executable, "-P", "-c", _BUNDLER, "export { vegaEmbed }"]
    pool = ThreadPoolExecutor(1, "podfit-bundle")
    # A session of its own keeps the notebook's stop button away from it.
    future = pool.submit(subprocess.check_output, command, encoding="utf-8", start_new_session=True)
    pool.shutdown(wait=False)
    return future


def drawing_of(picture: Picture, path: Sequence[str]) -> Drawing:
    """Draws the chart opened at the last group of `path` that still exists after the edits."""
    from podfit.views.charts.offline import drawn
    from podfit.views.charts.vega import spec_of

    try:
        return Drawing(json.dumps(spec_of(drawn(picture, path[-1] if path else None))), tuple(path))
    except InputError:
        if not path:
            raise
        return drawing_of(picture, path[:-1])


class Chart(Scripted):
    """The chart widget. `clicked` gets a mark's `pod`, `node` and `group`, or the `depth` to go back to."""

    library = traitlets.Unicode().tag(sync=True)
    spec = traitlets.Unicode().tag(sync=True)
    path: Any = traitlets.Any(()).tag(sync=True)
    selected = traitlets.Unicode().tag(sync=True)
    is_stale = traitlets.Bool(default_value=True).tag(sync=True)

    def __init__(self, clicked: Callable[[dict[str, Any]], None]) -> None:
        super().__init__("chart")
        self._clicked = clicked

    def show(self, drawing: Drawing) -> None:
        with self.hold_sync():
            self.library, self.is_stale = library().result(), False
            self.spec, self.path = drawing

    def receive(self, message: Any, buffers: Sequence[memoryview] = ()) -> None:
        self._clicked(message)
