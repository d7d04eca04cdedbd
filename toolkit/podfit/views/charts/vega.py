"""All that needs Altair. It is slow to import, so this module is imported only when a user asks for a chart."""

from typing import Any

import altair as alt
import polars as pl

from podfit.views.blocks import AnyChart
from podfit.views.charts.converting import ConversionError
from podfit.views.charts.still import images_of
from podfit.views.charts.theme import themed

# This is the newest format that JupyterLab draws with its own copy of Vega.
_NATIVE = "application/vnd.vegalite.v5+json"


class OfflineChart(alt.LayerChart):
    """An Altair chart that draws itself, because Altair's choice of renderer is global and is the user's."""

    def _repr_mimebundle_(self, *_args: Any, **_options: Any) -> dict[str, Any]:
        spec = spec_of(self)
        native = spec | {"$schema": "https://vega.github.io/schema/vega-lite/v5.json"}
        try:
            return {_NATIVE: native, "image/svg+xml": images_of([spec])[0]}
        except ConversionError as error:
            return {_NATIVE: native, "text/plain": f"This chart has no still picture, since {error}."}


def chart_from(spec: dict[str, Any]) -> AnyChart:
    layers = [
        alt.Chart(
            pl.DataFrame(layer["data"]["values"], infer_schema_length=None),
            mark=layer["mark"],
            encoding=alt.FacetedEncoding(**layer["encoding"]),
        )
        for layer in spec["layer"]
    ]
    params = [alt.VariableParameter(**param) for param in spec.get("params", ())]
    parts: dict[str, Any] = spec | {"layer": layers, "params": params}
    return OfflineChart(**parts)


def spec_of(chart: AnyChart) -> dict[str, Any]:
    """Returns the chart's Vega-Lite spec, themed for a light or a dark page."""
    # The user's own choice of transformer may write the data to files.
    with alt.data_transformers.enable("default"):
        return themed(chart.to_dict(validate=False))
