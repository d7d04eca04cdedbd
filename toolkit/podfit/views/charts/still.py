"""Turns a chart into an image with tooltips, for places that run no scripts."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from podfit.views.charts.converting import svgs_of
from podfit.views.charts.plot import PAGE_WIDTH, Plot
from podfit.views.charts.theme import themed

_NUMBER = re.compile(r"-?[\d.]+(?:e[-+]?\d+)?")
_DESCRIPTION = re.compile(r' (?:aria-[a-z]+|role)="[^"<>]*"(?=[^<>]*>)')
"""Attributes that an image has no use for. The lookahead keeps to tags, so that no name is touched."""
_SYMBOL_REACH = 6
# An image inherits no colour. It brings its own background too, for pages that are dark without saying so.
_COLOURS = (
    "<style>svg:root{color:#1f2328;background:#fff}"
    "@media(prefers-color-scheme:dark){svg:root{color:#e6e8eb;background:#111}}</style>"
)


class Area(NamedTuple):
    corners: tuple[int, ...]
    tooltip: str


class Still(NamedTuple):
    address: str
    name: str
    width: int
    height: int
    areas: list[Area]
    """The areas that have a tooltip, with the topmost first."""
    groups: list[str]
    """The groups of nodes that the image shows as one lane each."""


def stills_of(plots: Sequence[Plot]) -> list[Still]:
    """Returns an image of each chart, or raises `ConversionError`."""
    figures = [plot.draw(None, PAGE_WIDTH) for plot in plots]
    images = images_of([themed(each.spec) for each in figures])
    return [_still(image, each.groups) for image, each in zip(images, figures, strict=True)]


def images_of(specs: Sequence[dict[str, Any]]) -> list[str]:
    """Returns the specs as SVG, or raises `ConversionError`."""
    return [svg.replace(">", f">{_COLOURS}", 1) for svg in svgs_of(specs)]


def address_of(svg: str) -> str:
    """Returns an address that holds the image."""
    return f"data:image/svg+xml;base64,{base64.b64encode(_DESCRIPTION.sub('', svg).encode()).decode()}"


def _still(svg: str, groups: list[str]) -> Still:
    root = ElementTree.fromstring(svg)
    return Still(
        address=address_of(svg),
        name=f"podfit-{hashlib.sha256(svg.encode()).hexdigest()[:12]}",
        width=round(float(root.attrib["width"])),
        height=round(float(root.attrib["height"])),
        areas=list(_areas(root, 0, 0))[::-1],
        groups=groups,
    )


def _areas(element: ElementTree.Element, left: float, top: float) -> Iterator[Area]:
    """Reads the tooltips' areas off the SVG, since asking Vega for them would lay the chart out again."""
    shift = _numbers(element.get("transform", "")) or [0, 0]
    left, top, role = left + shift[0], top + shift[1], element.get("aria-roledescription")
    if tooltip := role in ("rect mark", "bar", "point") and element.get("aria-label"):
        reach = _SYMBOL_REACH
        x, y, x2, y2 = (-reach, -reach, reach, reach) if role == "point" else _box(element.attrib["d"])
        yield Area(tuple(map(round, (left + x, top + y, left + x2, top + y2))), tooltip)
    for child in element:
        yield from _areas(child, left, top)


def _box(path: str) -> tuple[float, float, float, float]:
    """Returns a path's corners. A plain rectangle is given by a corner and sides, a rounded one by points."""
    numbers = _numbers(path)
    if "h" in path:
        numbers = [*numbers[:2], numbers[0] + numbers[2], numbers[1] + numbers[3]]
    return min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])


def _numbers(text: str) -> list[float]:
    return list(map(float, _NUMBER.findall(text)))
