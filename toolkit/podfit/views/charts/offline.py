"""Finds the chart that a user asks for, and hands it to Altair."""

from collections.abc import Mapping, Sequence

from podfit.model.errors import InputError, suggestion
from podfit.model.words import listed
from podfit.views.blocks import AnyChart, Picture
from podfit.views.charts.plot import FOUND, PAGE_WIDTH, Place
from podfit.views.charts.text import wrapped

NARROWEST, WIDEST = 280, 4000


def drawn(
    picture: Picture, group: str | None = None, *, find: str | None = None, width: int | None = None
) -> AnyChart:
    """Returns a picture's chart, opened at `group` or else where `find` is, which is outlined."""
    from podfit.views.charts.vega import chart_from

    if width is not None and not (isinstance(width, int) and NARROWEST <= width <= WIDEST):
        raise InputError(
            f"width must be a whole number of pixels from {NARROWEST} to {WIDEST}, not {width!r}."
        )
    plot = picture.draw()
    place = None if find is None else _place(plot.places, str(find))
    if group is None and place and place.path:
        group = place.path[-1]
    spec = plot.draw(None if group is None else str(group), width or PAGE_WIDTH).spec
    if place:
        title = spec["title"] | {"subtitle": wrapped(place.words, spec["width"], 12), "subtitleFontSize": 12}
        spec |= {"params": [{"name": FOUND, "value": list(place.marks)}], "title": title}
    return chart_from(spec)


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
