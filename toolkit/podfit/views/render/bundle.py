"""Vega, Vega-Lite and Vega-Embed as one script, for pages that have no network."""

from functools import cache

import vl_convert


@cache
def vega_bundle(snippet: str | None = None) -> str:
    """Returns about 900 KB of JavaScript, so send it once a page.

    It sets `window.vegaEmbed`. A `snippet` runs instead, with `vegaEmbed` in scope, and may `export`.
    Draw a chart with `vegaEmbed(element, spec)`, where `spec` is `charts.offline.spec_of(chart)`.
    """
    return vl_convert.javascript_bundle(snippet)  # type: ignore[arg-type]
