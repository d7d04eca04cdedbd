"""Marks at pixel positions, with the title, the legend and the measuring of text that all charts share."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from podfit.views.charts import theme
from podfit.views.charts.plot import FOUND, Figure
from podfit.views.charts.text import FONT_SIZE, shortened, text_width, wrapped
from podfit.views.render.cells import printable

LINE = 16
_HATCH_SPACING = 5
_SWATCH = 12
_MOST_ROWS = 5000
"""Altair refuses more in one layer."""
FLAGS = {"tainted": "triangle-up", "cordoned": "M-1,-.35H1V.35H-1Z", "soft taint": "circle"}


class Target(NamedTuple):
    """What a click on a mark means."""

    pod: str | None = None
    node: str | None = None
    group: str | None = None
    workload: str | None = None


NOTHING = Target()


class Box(NamedTuple):
    x: float
    y: float
    x2: float
    y2: float


class Canvas:
    """A chart of a fixed width. It lays out all its text itself, so that no font can clip or overlap any."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.bottom = 0.0
        """Where the next thing goes."""
        self._marks: dict[str, list[dict[str, Any]]] = {}
        self._patterns: dict[tuple[str, str], list[str]] = {}

    def add(self, role: str, target: Target, about: str, **values: Any) -> None:
        """Adds a mark with the tooltip `about`."""
        row = {name: round(float(v), 2) if name in Box._fields else v for name, v in values.items()}
        self._marks.setdefault(role, []).append(
            row | {"about": printable(about.replace("`", ""))} | target._asdict()
        )

    def text(
        self,
        role: str,
        x: float,
        y: float,
        text: str,
        target: Target = NOTHING,
        about: str = "",
        **values: Any,
    ) -> None:
        if text:
            self.add(role, target, about or text, x=x, y=y, text=printable(text), **values)

    def paragraph(self, role: str, text: str) -> None:
        for line in wrapped(text, self.width, _MARKS[role]["fontSize"], bold=role == "heading"):
            self.text(role, 0, self.bottom + LINE / 2, line)
            self.bottom += LINE + 1

    def box(self, role: str, box: Box, look: theme.Look, target: Target, about: str, **values: Any) -> None:
        fill = look.fill
        if look.pattern == "dot":
            # Patterns lie under the boxes, or they would catch the pointer. An opaque fill must go under them.
            self.add("ground", NOTHING, "", **box._asdict(), fill=fill, edge=look.edge)
            fill = "transparent"
        self.add(role, target, about, **box._asdict(), fill=fill, edge=look.edge, **values)

    def pattern(self, box: Box, look: theme.Look) -> None:
        """Draws the look's pattern over a box. All the lines of a pattern are one mark."""
        if look.pattern:
            self._patterns.setdefault((look.pattern, look.ink), []).extend(_strokes(box, look.pattern))

    def legend(self, looks: Mapping[str, theme.Look], flags: Iterable[str] = ()) -> None:
        x = 0.0
        for name, look in (*looks.items(), *((flag, None) for flag in flags)):
            label = "has a taint" if name == "tainted" and not look else name
            text = shortened(label, self.width - _SWATCH - 8)
            if x and x + _SWATCH + 6 + text_width(text) > self.width:
                x, self.bottom = 0, self.bottom + LINE + 2
            y = self.bottom + LINE / 2
            if look:
                swatch = Box(x + 1, y - _SWATCH / 2, x + 1 + _SWATCH, y + _SWATCH / 2)
                self.box("swatch", swatch, look, NOTHING, label)
                self.pattern(swatch, look)
            else:
                self.add("sign", NOTHING, label, x=x + 1 + _SWATCH / 2, y=y, shape=FLAGS[name])
            self.text("label", x + _SWATCH + 6, y, text, about=label)
            x += _SWATCH + 18 + text_width(text)
        self.bottom += LINE + 6 if x else 0

    def figure(self, title: str, groups: Iterable[str], *under: dict[str, Any]) -> Figure:
        """Returns the finished figure. `under` are further layers, which are drawn first."""
        layers = [*under]
        for role, mark in _MARKS.items():
            if role == "pattern":
                layers += [
                    _pattern_layer(mark, *key, lines) for key, lines in self._patterns.items() if lines
                ]
            rows = self._marks.get(role, [])
            for start in range(0, len(rows), _MOST_ROWS):
                data = {"values": rows[start : start + _MOST_ROWS]}
                layers.append({"data": data, "mark": mark, "encoding": _encoding(role)})
        lines = wrapped(title, self.width, 12)
        heading = {"text": lines if lines[1:] else "".join(lines), "fontSize": 12, "fontWeight": "normal"}
        spec = {
            "layer": layers,
            "width": self.width,
            "height": math.ceil(self.bottom),
            "title": heading | {"anchor": "start", "frame": "group", "lineHeight": LINE},
            "params": [{"name": FOUND, "value": []}],
        }
        return Figure(spec, list(dict.fromkeys(groups)))


def _strokes(box: Box, pattern: str) -> Iterable[str]:
    x, y, x2, y2 = box
    if pattern == "dot":
        count = max(1, int((x2 - x) / 12))
        yield from (f"M{x + (n + 0.5) * (x2 - x) / count:.1f},{(y + y2) / 2:.1f}h.1" for n in range(count))
        return
    # A line is where x + slope * y is a multiple of the spacing, so that it runs on through neighbouring boxes.
    for slope in (1, -1) if pattern == "cross" else (1,):
        low, high = sorted((slope * y, slope * y2))
        for step in range(math.ceil((x + low) / _HATCH_SPACING), math.ceil((x2 + high) / _HATCH_SPACING)):
            total = step * _HATCH_SPACING
            left, right = max(x, total - high), min(x2, total - low)
            yield f"M{left:.1f},{slope * (total - left):.1f}l{right - left:.1f},{slope * (left - right):.1f}"


def _field(name: str, kind: str = "nominal") -> dict[str, Any]:
    return {"field": name, "type": kind, "scale": None}


def _pattern_layer(mark: dict[str, Any], pattern: str, ink: str, lines: Iterable[str]) -> dict[str, Any]:
    style = {"shape": "".join(lines), "stroke": ink, "strokeWidth": 2.6 if pattern == "dot" else 0.8}
    place = {name: _field(name, "quantitative") for name in "xy"}
    return {
        "data": {"values": [{"x": 0, "y": 0} | NOTHING._asdict()]},
        "mark": mark | style,
        "encoding": place,
    }


def _encoding(role: str) -> dict[str, Any]:
    channels: dict[str, Any] = {name: _field(name, "quantitative") for name in "xy"}
    channels["tooltip"] = channels["description"] = {"field": "about", "type": "nominal"}
    if (kind := _MARKS[role]["type"]) == "rect":
        channels |= {"x2": {"field": "x2"}, "y2": {"field": "y2"}, "stroke": _field("edge")}
    if kind == "text":
        channels["text"] = {"field": "text", "type": "nominal"}
    if kind == "rect" or role in ("inside", "dot"):
        channels["fill"] = _field("fill")
    if role in ("flag", "sign"):
        channels["shape"] = _field("shape")
    if names := {"bar": ("pod", "workload"), "track": ("node", "group", "section")}.get(role):
        test = " || ".join(f"indexof({FOUND}, datum.{name}) >= 0" for name in names)
        channels["stroke"]["condition"] = {"test": test, "value": theme.INK}
        channels["strokeWidth"] = {"condition": {"test": test, "value": 2}, "value": 0.8}
    return channels


_TEXT = {"type": "text", "align": "left", "baseline": "middle", "fontSize": FONT_SIZE, "fill": theme.INK}
_FLAG = {
    "type": "point",
    "size": 90,
    "opacity": 1,
    "fill": theme.ORANGE,
    "stroke": "#14181c",
    "strokeWidth": 0.6,
}
_MARKS: dict[str, dict[str, Any]] = {
    "track": {"type": "rect", "cornerRadius": 3},
    "ground": {"type": "rect", "cornerRadius": 1.5, "aria": False},
    # Vega draws a shape of size 4 at the scale of its path.
    "pattern": {"type": "point", "size": 4, "opacity": 1, "strokeCap": "round", "aria": False},
    "bar": {"type": "rect", "cornerRadius": 1.5},
    "swatch": {"type": "rect", "cornerRadius": 1.5, "strokeWidth": 0.8, "aria": False},
    "inside": _TEXT | {"align": "center", "fontSize": 10},
    "dot": {"type": "point", "shape": "diamond", "filled": True, "size": 130, "opacity": 1},
    "flag": _FLAG,
    "sign": _FLAG | {"aria": False},
    "heading": _TEXT | {"fontWeight": "bold", "fontSize": 12},
    "label": _TEXT,
    "name": _TEXT | {"align": "center", "fontSize": 10},
    "note": _TEXT | {"opacity": 0.8},
}
"""The marks are listed in drawing order, from the back to the front."""
