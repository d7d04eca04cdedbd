"""What the page needs to draw a chart. It loads nothing from a network."""

import json
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache
from typing import NamedTuple

from podfit.model.errors import InputError
from podfit.views.blocks import Picture
from podfit.views.charts.plot import Plot
from podfit.views.charts.theme import themed

_BUNDLER = (
    "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle(sys.argv[1]).encode())"
)


class Drawing(NamedTuple):
    spec: str
    """Vega-Lite, as JSON."""
    path: tuple[str, ...]
    """The groups that are open, from the outermost."""
    found: tuple[str, ...]
    """The marks to outline."""


@cache
def library() -> "Future[str]":
    """Bundles Vega as a JavaScript module, in another process, since bundling holds the GIL for seconds."""
    command = [sys.executable, "-P", "-c", _BUNDLER, "export { vegaEmbed }"]
    pool = ThreadPoolExecutor(1, "podfit-bundle")
    # A session of its own keeps the notebook's stop button away from it.
    future = pool.submit(subprocess.check_output, command, encoding="utf-8", start_new_session=True)
    pool.shutdown(wait=False)
    return future


class Artist:
    """It serves one thread, and does the costly part of each picture once."""

    def __init__(self) -> None:
        self._chart: Callable[[Picture], Plot] = lru_cache(4)(lambda picture: picture.draw())

    def draw(self, picture: Picture, path: tuple[str, ...] | None, width: int, name: str) -> Drawing:
        """Marks `name`. It opens the last group of `path` that the edits have left, or with None the name's."""
        chart = self._chart(picture)
        place = chart.places.get(name) if name else None
        if path is None:
            path = tuple(place.path) if place else (name,)
        try:
            spec = themed(chart.draw(path[-1] if path else None, width).spec)
        except InputError:
            if not path:
                raise
            return self.draw(picture, path[:-1], width, name)
        library().result()
        return Drawing(json.dumps(spec), path, tuple(place.marks) if place else (name,))
