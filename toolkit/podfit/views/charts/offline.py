"""Charts that show themselves with no network, where Altair's own renderer would load scripts from a CDN."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from podfit.views.blocks import AnyChart, Picture
from podfit.views.charts.theme import themed

_MOST_SPECS = 250


class Figure(NamedTuple):
    spec: dict[str, Any]
    """A layered Vega-Lite spec. It is plain data because a report draws hundreds, and Altair is slow."""
    groups: list[str]
    """The groups of nodes that the figure shows as one lane each."""


Draw = Callable[[str | None], Figure]


def chart_of(draw: Draw, group: str | None) -> AnyChart:
    """Returns an Altair chart that remembers how to open its groups. Every picture is made here."""
    from podfit.views.charts.vega import chart_from

    figure = draw(group)
    chart = chart_from(figure.spec)
    # Altair would take a plain assignment for a property of the spec.
    vars(chart).update(_draw=draw, _groups=figure.groups)
    return chart


def closed_groups(chart: AnyChart) -> list[str]:
    """Returns the groups that the chart shows as one lane each."""
    return list(chart._groups)


def figures_of(chart: AnyChart) -> dict[str | None, Figure]:
    """Returns the chart's own figure under None, and a figure for each group that can be opened from it."""
    from podfit.views.charts.vega import spec_of

    found: dict[str | None, Figure] = {None: Figure(spec_of(chart), closed_groups(chart))}
    waiting = deque(found[None].groups)
    while waiting and len(found) < _MOST_SPECS:
        if (group := waiting.popleft()) not in found:
            spec, groups = chart._draw(group)
            found[group] = Figure(themed(spec), groups)
            waiting += groups
    return found


def drawn(picture: Picture, group: str | None = None) -> AnyChart:
    """Returns a picture's chart, opened at `group` if one is given."""
    chart = picture.draw()
    return chart if group is None else chart_of(chart._draw, str(group))
