"""A chart as plain data, in any of its views and at any width. None of this needs Altair."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

PAGE_WIDTH = 780
"""The pixels that a chart is wide, unless another width is asked for."""
FOUND = "found"
"""The Vega signal that lists the names whose marks are outlined."""
_MOST_VIEWS = 400


class Figure(NamedTuple):
    spec: dict[str, Any]
    """A layered Vega-Lite spec, with no theme."""
    groups: list[str]
    """The groups of nodes that can be opened from the figure."""


class Place(NamedTuple):
    """Where a chart shows a node, a pod or a workload."""

    path: Sequence[str]
    """The groups to open, from the outside in."""
    marks: Sequence[str]
    """The value of `FOUND` that outlines it, and in a wider view the groups that hold it."""
    words: str


@dataclass(frozen=True)
class Plot:
    draw: Callable[[str | None, int], Figure]
    """Draws a group, or with None the whole, at a width in pixels."""
    locate: Callable[[], Mapping[str, Place]] | None = None
    """Gives `places` without drawing every view."""

    def figures(self, width: int = PAGE_WIDTH, most: int = _MOST_VIEWS) -> dict[str | None, Figure]:
        """Returns the figure of the whole under None, and up to `most` for the groups in it, the widest first."""
        found: dict[str | None, Figure] = {}
        waiting = deque[str | None]([None])
        while waiting and len(found) < most:
            if (group := waiting.popleft()) not in found:
                found[group] = self.draw(group, width)
                waiting += found[group].groups
        return found

    @cached_property
    def places(self) -> Mapping[str, Place]:
        """The place of each name that can be found. By default it is the widest view that has a mark for it."""
        if self.locate:
            return self.locate()
        places: dict[str, Place] = {}
        paths: dict[str | None, tuple[str, ...]] = {None: ()}
        for group, (spec, groups) in self.figures().items():
            path = paths[group]
            paths = {name: (*path, name) for name in groups} | paths
            for row in (row for layer in spec["layer"] for row in layer["data"]["values"]):
                for name in filter(None, map(row.get, ("pod", "node", "workload"))):
                    places.setdefault(name, Place(path, [name, *path], f"{name} is outlined"))
        return places
