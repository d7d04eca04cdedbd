"""Charts that show themselves with no network, where Altair's own renderer would load scripts from a CDN."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from podfit.model.errors import InputError, suggestion
from podfit.model.words import listed
from podfit.views.blocks import AnyChart, Picture
from podfit.views.charts.text import wrapped
from podfit.views.charts.theme import themed

PAGE_WIDTH = 780
"""The pixels that a chart is wide, unless another width is asked for."""
NARROWEST, WIDEST = 280, 4000
FOUND = "found"
"""The Vega signal that lists the names whose marks are outlined."""
_MOST_SPECS = 400


class Figure(NamedTuple):
    spec: dict[str, Any]
    """A layered Vega-Lite spec. It is plain data because a report draws hundreds, and Altair is slow."""
    groups: list[str]
    """The groups of nodes that can be opened from the figure."""


class Place(NamedTuple):
    """Where a chart shows a node, a pod or a workload."""

    path: Sequence[str]
    """The groups to open, from the outside in."""
    marks: Sequence[str]
    """The value of `FOUND` that outlines it, and in a wider view the groups that hold it."""
    words: str


Draw = Callable[[str | None, int], Figure]
"""Draws a group, or with None the whole, at a width in pixels."""
Places = Callable[[], Mapping[str, Place]]


def chart_of(draw: Draw, group: str | None = None, *, places: Places | None = None) -> AnyChart:
    """Returns an Altair chart that remembers how to draw its other views. Every picture is made here."""
    return _chart(draw(group, PAGE_WIDTH), draw, cache(places or (lambda: _named_marks(draw))))


def _chart(figure: Figure, draw: Draw, places: Places) -> AnyChart:
    from podfit.views.charts.vega import chart_from

    chart = chart_from(figure.spec)
    # Altair would take a plain assignment for a property of the spec.
    vars(chart).update(_draw=draw, _groups=figure.groups, _places=places)
    return chart


def closed_groups(chart: AnyChart) -> list[str]:
    """Returns the groups that can be opened from the chart."""
    return list(chart._groups)


def places_of(chart: AnyChart) -> Mapping[str, Place]:
    """Returns the place of each name that the chart can find."""
    places: Places = chart._places
    return places()


def figures_of(chart: AnyChart, width: int = PAGE_WIDTH, most: int = _MOST_SPECS) -> dict[str | None, Figure]:
    """Returns the figure of the whole under None, and up to `most` for the groups in it, the widest first."""
    return {
        group: Figure(themed(spec), groups)
        for group, (spec, groups) in _figures(chart._draw, width, most).items()
    }


def _figures(draw: Draw, width: int, most: int = _MOST_SPECS) -> dict[str | None, Figure]:
    found: dict[str | None, Figure] = {}
    waiting = deque[str | None]([None])
    while waiting and len(found) < most:
        if (group := waiting.popleft()) not in found:
            found[group] = draw(group, width)
            waiting += found[group].groups
    return found


def _named_marks(draw: Draw) -> dict[str, Place]:
    """Finds each name in the widest view that has a mark for it."""
    places: dict[str, Place] = {}
    paths: dict[str | None, tuple[str, ...]] = {None: ()}
    for group, (spec, groups) in _figures(draw, PAGE_WIDTH).items():
        paths = {name: (*paths[group], name) for name in groups} | paths
        for row in (row for layer in spec["layer"] for row in layer["data"]["values"]):
            for name in filter(None, map(row.get, ("pod", "node", "workload"))):
                places.setdefault(name, Place(paths[group], [name, *paths[group]], f"{name} is outlined"))
    return places


def drawn(
    picture: Picture, group: str | None = None, *, find: str | None = None, width: int | None = None
) -> AnyChart:
    """Returns a picture's chart, opened at `group` or else where `find` is, which is outlined."""
    if width is not None and not (isinstance(width, int) and NARROWEST <= width <= WIDEST):
        raise InputError(
            f"width must be a whole number of pixels from {NARROWEST} to {WIDEST}, not {width!r}."
        )
    chart = picture.draw()
    if group is None and find is None and width is None:
        return chart
    place = None if find is None else _place(places_of(chart), str(find))
    if group is None and place and place.path:
        group = place.path[-1]
    spec, groups = chart._draw(None if group is None else str(group), width or PAGE_WIDTH)
    if place:
        title = spec["title"] | {"subtitle": wrapped(place.words, spec["width"], 12), "subtitleFontSize": 12}
        spec |= {"params": [{"name": FOUND, "value": list(place.marks)}], "title": title}
    return _chart(Figure(spec, groups), chart._draw, chart._places)


def _place(places: Mapping[str, Place], name: str) -> Place:
    """Finds a name's place. A pod or a workload needs no namespace or kind, if that leaves no doubt."""
    name = name.strip()
    if name in places:
        return places[name]
    matches = []
    for full in places:
        namespace, *_, last = full.split("/") if "/" in full else ("", full.partition(".")[0])
        matches += [full] * (name in (last, f"{namespace}/{last}", full.partition("/")[2]))
    if len(matches) == 1:
        return places[matches[0]]
    if matches:
        raise InputError(f"{name!r} could be {listed(map(repr, matches), joiner='or')}.")
    raise InputError(f"The chart has no node, pod or workload {name!r}.{suggestion(name, places)}")


def chart_called(
    pictures: Sequence[Picture], title: str | None, group: str | None, find: str | None, width: int | None
) -> AnyChart:
    """Draws the first picture whose title has these words. Those that are drawn only on request count too."""
    known = {each.title: each for picture in pictures for each in (picture, *picture.on_request)}
    words = str(title or "")
    matches = [words] if words in known else [each for each in known if words.lower() in each.lower()]
    if not matches:
        raise InputError(f"No chart is called {title!r}.{suggestion(words, known)}")
    return drawn(known[matches[0]], group, find=find, width=width)
