"""A chart as an image with tooltips, for places that run no scripts."""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import vl_convert

from podfit.views.blocks import AnyChart
from podfit.views.charts.offline import spec_of

# An image inherits no colour. It brings its own ground too, for pages that are dark without saying so.
_COLOURS = (
    "<style>svg:root{color:#1f2328;background:#fff}"
    "@media(prefers-color-scheme:dark){svg:root{color:#e6e8eb;background:#111}}</style>"
)


class Area(NamedTuple):
    corners: tuple[int, int, int, int]
    tooltip: str


class Still(NamedTuple):
    address: str
    name: str
    width: int
    height: int
    areas: list[Area]
    """The topmost first."""


def svg_of(spec: dict[str, Any]) -> str:
    quiet = spec | {"config": spec["config"] | {"aria": False}}
    return vl_convert.vegalite_to_svg(quiet, allowed_base_urls=[]).replace(">", f">{_COLOURS}", 1)


def still_of(chart: AnyChart) -> Still:
    spec = spec_of(chart)
    svg = svg_of(spec).encode()
    scene = vl_convert.vegalite_to_scenegraph(spec, allowed_base_urls=[])
    return Still(
        address=f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}",
        name=f"podfit-{hashlib.sha256(svg).hexdigest()[:12]}",
        width=round(scene["width"]),
        height=round(scene["height"]),
        areas=list(_areas(scene["scenegraph"], *scene["origin"]))[::-1],
    )


def _areas(mark: Mapping[str, Any], left: float, top: float) -> Iterator[Area]:
    for item in mark["items"]:
        x, y = left + (item.get("x") or 0), top + (item.get("y") or 0)
        if mark["marktype"] == "group":
            for inner in item.get("items", ()):
                yield from _areas(inner, x, y)
        elif mark["marktype"] in ("rect", "symbol") and item.get("description"):
            reach = 6 if mark["marktype"] == "symbol" else 0
            right, bottom = x + item.get("width", reach), y + item.get("height", reach)
            yield Area((round(x - reach), round(y - reach), round(right), round(bottom)), item["description"])
