"""Charts that show themselves with no network, where Altair's own renderer would load scripts from a CDN."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import altair as alt
import polars as pl
import vl_convert

from podfit.views.blocks import AnyChart, Picture
from podfit.views.charts.theme import themed

# This is the newest format that JupyterLab draws with its own copy of Vega.
_NATIVE = "application/vnd.vegalite.v5+json"
_MOST_SPECS = 250
# An image inherits no colour. It brings its own background too, for pages that are dark without saying so.
_COLOURS = (
    "<style>svg:root{color:#1f2328;background:#fff}"
    "@media(prefers-color-scheme:dark){svg:root{color:#e6e8eb;background:#111}}</style>"
)


class Figure(NamedTuple):
    spec: dict[str, Any]
    """A layered Vega-Lite spec. It is plain data because a report draws hundreds, and Altair is slow."""
    groups: list[str]
    """The groups of nodes that the figure shows as one lane each."""


Draw = Callable[[str | None], Figure]


class OfflineChart(alt.LayerChart):
    """An Altair chart that draws itself, because Altair's choice of renderer is global and is the user's."""

    _draw: Draw
    _groups: Sequence[str] = ()

    def _repr_mimebundle_(self, *_args: Any, **_options: Any) -> dict[str, Any]:
        spec = spec_of(self)
        native = spec | {"$schema": "https://vega.github.io/schema/vega-lite/v5.json"}
        return {_NATIVE: native, "image/svg+xml": svg_of(spec)}


def chart_of(draw: Draw, group: str | None) -> AnyChart:
    """Returns an Altair chart that remembers how to open its groups. Every picture is made here."""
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
    chart = OfflineChart(**parts)
    # Altair would take a plain assignment for a property of the spec.
    vars(chart).update(_draw=draw, _groups=figure.groups)
    return chart


def spec_of(chart: AnyChart) -> dict[str, Any]:
    """Returns the chart's Vega-Lite spec, themed for a light or a dark page."""
    # The user's own choice of transformer may write the data to files.
    with alt.data_transformers.enable("default"):
        return themed(chart.to_dict(validate=False))


def closed_groups(chart: AnyChart) -> list[str]:
    """Returns the groups that the chart shows as one lane each."""
    return list(chart._groups)


def figures_of(chart: AnyChart) -> dict[str | None, Figure]:
    """Returns the chart's own figure under None, and a figure for each group that can be opened from it."""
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


def svg_of(spec: dict[str, Any]) -> str:
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).replace(">", f">{_COLOURS}", 1)
