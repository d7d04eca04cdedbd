"""The layout that all charts share: labelled lanes under headings, each with bars and then a note."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from podfit.views.charts import theme
from podfit.views.charts.offline import Figure
from podfit.views.render.cells import printable

WIDTH = 544
"""The part that holds bars is this many pixels wide. Positions are pixels from its left edge."""
_LANE = 22
_FONT_SIZE = 11
LETTER = 6.1
_LABEL_LETTERS = 32
_ASIDE_LETTERS = 18
_NOTE_LETTERS = 36
_FLAG_SHAPES = {"tainted": "triangle-up", "cordoned": "M-1,-.35H1V.35H-1Z", "soft taint": "circle"}


class Target(NamedTuple):
    """What a click on a mark means."""

    pod: str | None = None
    node: str | None = None
    group: str | None = None


NOTHING = Target()


@dataclass
class Lanes:
    """A chart's lanes, which are filled from the top down. Bars and flags go into the latest lane."""

    colours: Mapping[str, str]
    """The colour of each category of bar, in the legend's order. The chart's data calls it `kind`."""
    closed: list[str] = field(default_factory=list)
    """The groups that have one lane for all their members."""
    _top: float = 0
    _bottom: float = 0
    _marks: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    @property
    def has_lanes(self) -> bool:
        return "track" in self._marks

    def heading(self, text: str, target: Target = NOTHING) -> None:
        self._advance(_LANE, gap=8 if self._bottom else 0)
        self._add("heading", target, text=shortened(text, 100), about=text)

    def captions(self, captions: Sequence[tuple[float, str, Target]], room: float) -> None:
        """Adds a line of column names, slanted if they are wider than the `room` that each has."""
        longest = min(_LABEL_LETTERS, max((len(text) for _, text, _ in captions), default=0))
        slanted = longest * LETTER > room and len(captions) > 1
        self._advance(longest * LETTER * 0.55 + 12 if slanted else _LANE)
        for x, text, target in captions:
            if slanted:
                label = shortened(text, _LABEL_LETTERS)
                self._add("slanted", target, x=x + room / 2 - 4, y=self._bottom - 6, text=label, about=text)
            else:
                self._add("caption", target, x=x, text=shortened(text, int(room / LETTER)), about=text)

    def lane(
        self, label: str, target: Target = NOTHING, *, note: str = "", about: str = "", aside: str = ""
    ) -> None:
        """Starts a lane. `aside` goes between the label and the bars, and `note` after the bars."""
        self._advance(_LANE)
        about = about or label
        self._add("track", target, x=0, x2=WIDTH, about=about)
        self._add("label", target, text=shortened(label, _LABEL_LETTERS), about=about)
        if aside:
            self._add("aside", target, x=-22, text=shortened(aside, _ASIDE_LETTERS), about=about)
        if target.group and target.group not in self.closed:
            self.closed.append(target.group)
        if note:
            self._add("note", target, x=WIDTH + 10, text=shortened(note, _NOTE_LETTERS), about=note)

    def bar(
        self, x: float, width: float, category: str, about: str, target: Target, *, text: str = ""
    ) -> None:
        """Adds a bar with the tooltip `about`. Its `text` is shown if enough of it fits."""
        gap = 1.5 if width > 6 else 0.5 if width > 2.5 else 0
        self._add("bar", target, x=round(x, 1), x2=round(x + width - gap, 1), kind=category, about=about)
        letters = int((width - 5) / LETTER)
        if text and (letters >= len(text) or (letters >= 10 and not text[0].isdigit())):
            # The ellipsis is two letters wide.
            text = text if letters >= len(text) else shortened(text, letters - 1)
            ink = theme.text_on(self.colours[category])
            middle = round(x + (width - gap) / 2, 1)
            self._add("inside", target, x=middle, text=text, ink=ink, about=about)

    def stack(
        self, x: float, scale: float, parts: Sequence[tuple[float, str, str, str]], target: Target
    ) -> None:
        """Adds bars end to end, each given as amount, category, tooltip and text. None is too thin to see."""
        parts = [part for part in parts if part[0] > 0]
        widths = [max(3.0, amount * scale) for amount, *_ in parts]
        if parts:
            widest = widths.index(max(widths))
            excess = sum(widths) - sum(amount for amount, *_ in parts) * scale
            widths[widest] = max(3.0, widths[widest] - excess)
        for width, (_, category, about, text) in zip(widths, parts, strict=True):
            self.bar(x, width, category, about, target, text=text)
            x += width

    def flag(self, category: str, about: str, target: Target, *, x: float = -11, rise: float = 0) -> None:
        """Adds the symbol of a taint or a cordon, by default just before the lane."""
        self._add("flag", target, x=x, y=self._top + _LANE / 2 - rise, kind=category, about=about)

    def dot(self, x: float, category: str, about: str, target: Target) -> None:
        self._add("dot", target, x=x, kind=category, about=about)

    def remark(self, x: float, text: str, about: str, target: Target) -> None:
        self._add("caption", target, x=x, text=text, about=about)

    def figure(self, subtitle: str, *, axis: tuple[str, float, float] | None = None) -> Figure:
        """Returns the finished figure. `axis` is a title, and the values at the lanes' two ends."""
        if not self._marks:
            self.heading("Nothing to show")
        asides = {mark["y"]: len(mark["text"]) + 2 for mark in self._marks.get("aside", ())}
        labels = self._marks.get("label", ())
        longest = max((len(mark["text"]) + asides.get(mark["y"], 0) for mark in labels), default=0)
        for mark in (*self._marks.get("label", ()), *self._marks.get("heading", ())):
            mark["x"] = round(-longest * LETTER - 34)
        layers = [self._layer(role) for role in _MARKS if role in self._marks]
        if axis and self.has_lanes:
            layers.insert(0, _ruler(*axis))
        title = {"text": printable(subtitle), "anchor": "start", "fontSize": 12, "fontWeight": "normal"}
        return Figure({"layer": layers, "width": WIDTH, "height": self._bottom, "title": title}, self.closed)

    def _advance(self, height: float, gap: float = 0) -> None:
        self._top = self._bottom + gap
        self._bottom = self._top + height

    def _add(self, role: str, target: Target, *, about: str, text: str = "", **values: Any) -> None:
        is_box = role in ("bar", "track")
        place = {"y": self._top + 2, "y2": self._bottom - 2} if is_box else {"y": self._top + _LANE / 2}
        words = {"about": printable(about.replace("`", "")), "text": printable(text)}
        self._marks.setdefault(role, []).append(place | values | words | target._asdict())

    def _layer(self, role: str) -> dict[str, Any]:
        mark = _MARKS[role]
        channels: dict[str, Any] = {
            name: {"field": name, "type": "quantitative", "scale": None} for name in "xy"
        }
        channels["tooltip"] = channels["description"] = {"field": "about", "type": "nominal"}
        if mark["type"] == "rect":
            channels |= {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
        if mark["type"] == "text":
            channels["text"] = {"field": "text", "type": "nominal"}
        if role == "inside":
            channels["fill"] = {"field": "ink", "type": "nominal", "scale": None}
        if role in ("bar", "dot"):
            channels["color"] = self._keyed(self.colours, ("bar", "dot"), symbolType="square")
        if role == "flag":
            channels["shape"] = self._keyed(_FLAG_SHAPES, ("flag",), symbolFillColor=theme.ORANGE)
        return {"data": {"values": self._marks[role]}, "mark": mark, "encoding": channels}

    def _keyed(self, looks: Mapping[str, str], roles: Sequence[str], **legend: str) -> dict[str, Any]:
        used = {mark["kind"] for role in roles for mark in self._marks.get(role, ())}
        categories = [category for category in looks if category in used]
        return {
            "field": "kind",
            "type": "nominal",
            "scale": {"domain": categories, "range": [looks[category] for category in categories]},
            "legend": {
                "title": None,
                "orient": "top",
                "columns": 8,
                "offset": 8,
                "symbolSize": 110,
                "symbolStrokeWidth": 0,
                **legend,
            },
        }


def shortened(text: str, letters: int) -> str:
    """Cuts the text in the middle, since similar names differ at the end."""
    if len(text) <= letters:
        return text
    tail = (letters - 1) * 2 // 5
    return f"{text[: letters - 1 - tail]}…{text[len(text) - tail :]}"


def _ruler(title: str, start: float, end: float) -> dict[str, Any]:
    x = {
        "field": "at",
        "type": "quantitative",
        "scale": {"domain": [start, end], "nice": False, "zero": False},
        "axis": {"title": title, "tickCount": 6, "tickMinStep": 1},
    }
    mark = {"type": "rule", "opacity": 0, "aria": False}
    return {"data": {"values": [{"at": start}]}, "mark": mark, "encoding": {"x": x}}


_TEXT = {"type": "text", "align": "left", "baseline": "middle", "fontSize": _FONT_SIZE, "fill": theme.INK}
_MARKS: dict[str, dict[str, Any]] = {
    "track": {"type": "rect", "fill": "#88888812", "cornerRadius": 3},
    "bar": {"type": "rect", "cornerRadius": 2},
    "inside": _TEXT | {"align": "center"},
    "dot": {"type": "point", "shape": "diamond", "filled": True, "size": 130, "opacity": 1},
    "flag": {
        "type": "point",
        "size": 120,
        "opacity": 1,
        "fill": theme.ORANGE,
        "stroke": "#14181c",
        "strokeWidth": 0.6,
    },
    "heading": _TEXT | {"fontWeight": "bold", "fontSize": 12},
    "caption": _TEXT,
    "slanted": _TEXT | {"angle": 327},
    "label": _TEXT | {"dx": 10},
    "aside": _TEXT | {"align": "right", "opacity": 0.65},
    "note": _TEXT | {"opacity": 0.8},
}
"""The marks are listed in drawing order, from the back to the front."""
