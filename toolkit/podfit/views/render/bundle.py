"""Vega, Vega-Lite and Vega-Embed as one script, for pages that have no network."""

from functools import cache

import vl_convert


@cache
def vega_bundle() -> str:
    """Returns about 900 KB of JavaScript, so send it once a page.

    It sets `window.vegaEmbed`. Draw a chart with `vegaEmbed(element, spec)`, where `spec` is
    `charts.offline.spec_of(chart)`.
    """
    return vl_convert.javascript_bundle(None)  # type: ignore[arg-type]
