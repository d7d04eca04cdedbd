"""The chart of a result against utilisation, with a line for each taint effect."""

from typing import Any

import polars as pl

from podfit.model.errors import InputError
from podfit.views.charts import theme
from podfit.views.charts.plot import FOUND, Figure, Plot

_COLOURS = (theme.GREY, theme.BLUE, theme.VERMILION)
# The lines often coincide, and must then all stay visible.
_WIDTHS = (6, 2.5, 2)
_DASHES = ([1, 0], [1, 0], [5, 4])


def curves_chart(results: pl.DataFrame, column: str, *, axis: str, is_share: bool) -> Plot:
    """Draws one column of `results`, which must also have `utilisation`, `effect` and `trials`."""
    effects, number = results["effect"].unique(maintain_order=True).to_list(), ".0%" if is_share else ",.1~f"
    nobody = dict.fromkeys(("pod", "node", "group"))
    values: list[dict[str, Any]] = [row | nobody for row in results.drop_nulls(column).to_dicts()]

    def by_effect(choices: tuple[Any, ...], **rest: Any) -> dict[str, Any]:
        return {"field": "effect", "type": "nominal", "scale": {"domain": effects, "range": choices}, **rest}

    def amount(name: str, title: str, style: str, **scale: Any) -> dict[str, Any]:
        guide = {"format": style, "tickCount": 6}
        return {"field": name, "type": "quantitative", "title": title, "axis": guide, "scale": scale}

    top = max([0.1 if is_share else 1, *(row[column] for row in values)])
    shared = {
        "x": amount("utilisation", "utilisation before the new pods arrive", ".0%", zero=False),
        "y": amount(column, axis, number, domain=[0, top], nice=True),
        "color": by_effect(
            _COLOURS, legend={"title": None, "orient": "top", "direction": "vertical", "symbolType": "stroke"}
        ),
    }
    strokes = {"strokeWidth": by_effect(_WIDTHS, legend=None), "strokeDash": by_effect(_DASHES, legend=None)}
    tooltip = [
        {"field": "effect", "type": "nominal"},
        {"field": "utilisation", "type": "quantitative", "format": ".0%"},
        {"field": column, "type": "quantitative", "title": axis, "format": number},
        {"field": "trials", "type": "quantitative"},
    ]
    lines = [
        {"data": {"values": own}, "mark": {"type": "line"}, "encoding": shared | strokes}
        for effect in effects
        if (own := [row for row in values if row["effect"] == effect])
    ]
    dots = {
        "data": {"values": values},
        "mark": {"type": "circle", "size": 45, "opacity": 1},
        "encoding": shared | {"tooltip": tooltip},
    }

    def draw(group: str | None, width: int) -> Figure:
        if group is not None:
            raise InputError("This chart has no groups.")
        spec = {"width": min(560, width - 70), "height": 220, "layer": [*lines, dots]}
        return Figure(spec | {"params": [{"name": FOUND, "value": []}]}, [])

    return Plot(draw)
