"""Charts that show themselves with no network, where Altair's own renderer would load scripts from a CDN."""

from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, cast

import altair as alt
import polars as pl

from podfit.model.errors import InputError
from podfit.views.blocks import AnyChart, Picture
from podfit.views.charts.theme import themed

# The newest that JupyterLab draws with its own copy of Vega.
_NATIVE = "application/vnd.vegalite.v5+json"
_MOST_SPECS = 250


class Figure(NamedTuple):
    spec: dict[str, Any]
    """A layered Vega-Lite spec. It is plain data because a report draws hundreds, and Altair is slow."""
    groups: list[str]
    """Those that it shows closed."""


Draw = Callable[[str | None], Figure]


def chart_of(draw: Draw, group: str | None) -> AnyChart:
    """An Altair chart that remembers how to open its groups."""
    figure = draw(group)
    layers = [
        alt.Chart(
            pl.DataFrame(layer["data"]["values"], infer_schema_length=None),
            mark=layer["mark"],
            encoding=alt.FacetedEncoding(**layer["encoding"]),
        )
        for layer in figure.spec["layer"]
    ]
    parts: dict[str, Any] = figure.spec | {"layer": layers}
    chart = offline(alt.LayerChart(**parts))
    vars(chart).update(_draw=draw, _groups=figure.groups)
    return chart


def spec_of(chart: AnyChart) -> dict[str, Any]:
    """The Vega-Lite spec, themed for a light or a dark page."""
    # The user's own choice of transformer may write the data to files.
    with alt.data_transformers.enable("default"):
        return themed(chart.to_dict(validate=False))


def closed_groups(chart: AnyChart) -> list[str]:
    """The groups that the chart shows as one lane each."""
    return list(vars(chart).get("_groups", ()))


def figures_of(chart: AnyChart) -> dict[str | None, Figure]:
    """The chart itself under None, then its closed groups and theirs, level by level."""
    found: dict[str | None, Figure] = {None: Figure(spec_of(chart), closed_groups(chart))}
    waiting = deque(found[None].groups)
    while waiting and len(found) < _MOST_SPECS:
        if (group := waiting.popleft()) not in found:
            spec, groups = vars(chart)["_draw"](group)
            found[group] = Figure(themed(spec), groups)
            waiting += groups
    return found


def drawn(picture: Picture, group: str | None = None) -> AnyChart:
    """A picture's chart, opened at `group` if one is given."""
    chart = offline(picture.draw())
    if group is None:
        return chart
    if "_draw" not in vars(chart):
        raise InputError(f"The chart {picture.title!r} has no groups.")
    return chart_of(cast("Draw", vars(chart)["_draw"]), str(group))


def offline(chart: AnyChart) -> AnyChart:
    """The same chart. It changes class, because Altair's choice of renderer is global and is the user's."""
    base: type = type(chart)
    if vars(base).get("_repr_mimebundle_") is not _mimebundle:
        object.__setattr__(chart, "__class__", _offline_class(base))
    return chart


@cache
def _offline_class(base: type) -> type:
    return type(base.__name__, (base,), {"_repr_mimebundle_": _mimebundle})


def _mimebundle(chart: AnyChart, *_args: Any, **_options: Any) -> dict[str, Any]:
    from podfit.views.charts.still import svg_of

    spec = spec_of(chart)
    native = spec | {"$schema": "https://vega.github.io/schema/vega-lite/v5.json"}
    return {_NATIVE: native, "image/svg+xml": svg_of(spec)}
