"""Turns a chart into an image with tooltips, for places that run no scripts."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from podfit.views.blocks import AnyChart
from podfit.views.charts.offline import closed_groups
from podfit.views.charts.vega import images_of, spec_of

_NUMBER = re.compile(r"-?[\d.]+(?:e[-+]?\d+)?")
_DESCRIPTION = re.compile(r' (?:aria-[a-z]+|role)="[^"<>]*"(?=[^<>]*>)')
"""Attributes that an image has no use for. The lookahead keeps to tags, so that no name is touched."""
_SYMBOL_REACH = 6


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


def stills_of(charts: Sequence[AnyChart]) -> list[Still]:
    """Returns an image of each chart, or raises `ConversionError`."""
    return list(map(_still, images_of(list(map(spec_of, charts))), charts))


def address_of(svg: str) -> str:
    """Returns an address that holds the image."""
    return f"data:image/svg+xml;base64,{base64.b64encode(_DESCRIPTION.sub('', svg).encode()).decode()}"


def _still(svg: str, chart: AnyChart) -> Still:
    root = ElementTree.fromstring(svg)
    return Still(
        address=address_of(svg),
        name=f"podfit-{hashlib.sha256(svg.encode()).hexdigest()[:12]}",
        width=round(float(root.attrib["width"])),
        height=round(float(root.attrib["height"])),
        areas=list(_areas(root, 0, 0))[::-1],
        groups=closed_groups(chart),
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
