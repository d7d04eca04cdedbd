"""Charts that show themselves with no network, where Altair's own renderer would load scripts from a CDN."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, cast

from podfit.model.errors import InputError
from podfit.views.blocks import AnyChart, Picture
from podfit.views.charts.theme import CONFIG

# The newest that JupyterLab draws with its own copy of Vega.
_NATIVE = "application/vnd.vegalite.v5+json"


class Drill(NamedTuple):
    groups: Sequence[str]
    """Those that the chart shows closed."""
    open: Callable[[str], AnyChart]


def spec_of(chart: AnyChart) -> dict[str, Any]:
    """The Vega-Lite spec, themed. It asks for SVG, in which text can take the page's colour."""
    import altair as alt

    # The user's own choice of transformer may write the data to files.
    with alt.data_transformers.enable("default"):
        spec = chart.to_dict(validate=False)
    own = spec.get("config", {})
    spec["config"] = CONFIG | own | {"view": CONFIG["view"]}
    spec["usermeta"] = {"embedOptions": {"renderer": "svg", "actions": False}}
    return spec


def offline(chart: AnyChart, drill: Drill | None = None) -> AnyChart:
    """The same chart. It changes class, because Altair's choice of renderer is global and is the user's."""
    base: type = type(chart)
    if not hasattr(base, "_drill"):
        object.__setattr__(chart, "__class__", _offline_class(base))
    if drill:
        object.__setattr__(chart, "_drill", drill)
    return chart


def drill_of(chart: AnyChart) -> Drill | None:
    return cast("Drill | None", vars(chart).get("_drill"))


def drawn(picture: Picture, group: str | None = None) -> AnyChart:
    """A picture's chart, opened at `group` if one is given."""
    chart = offline(picture.draw())
    if group is None:
        return chart
    drill = drill_of(chart)
    if drill is None:
        raise InputError(f"The chart {picture.title!r} has no groups.")
    return drill.open(group)


@cache
def _offline_class(base: type) -> type:
    return type(base.__name__, (base,), {"_drill": None, "_repr_mimebundle_": _mimebundle})


def _mimebundle(chart: AnyChart, *_args: Any, **_options: Any) -> dict[str, Any]:
    from podfit.views.charts.still import svg_of

    spec = spec_of(chart)
    native = spec | {"$schema": "https://vega.github.io/schema/vega-lite/v5.json"}
    return {_NATIVE: native, "image/svg+xml": svg_of(spec)}
