"""The layout of most charts: labelled lanes under headings, each with bars and then a note."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from podfit.views.charts import theme
from podfit.views.charts.canvas import FLAGS, LINE, NOTHING, Box, Canvas, Target
from podfit.views.charts.plot import Figure
from podfit.views.charts.text import shortened, text_width

WIDTH = 544
"""Positions in a lane run from 0 to this, whatever the width of the chart."""
_LANE = 22
_NARROW = 560
"""In a narrower chart, a lane's label and note go above its bars."""
_FLAG_ROOM = 18
_FEWEST_PIXELS = 56
"""A name that must be cut to less than this is left out."""


class _Mark(NamedTuple):
    role: str
    x: float
    width: float
    kind: str
    about: str
    target: Target
    texts: Sequence[str] = ()


@dataclass
class _Lane:
    role: str
    label: str = ""
    target: Target = NOTHING
    about: str = ""
    note: str = ""
    aside: str = ""
    marks: list[_Mark] = field(default_factory=list)


@dataclass
class Lanes:
    """A chart's lanes, which are filled from the top down. Bars and flags go into the latest lane."""

    colours: Mapping[str, str | theme.Look]
    """The colour of each category of bar, in the legend's order. The chart's data calls it `kind`.

    The legend leaves out a category with no name.
    """
    width: int
    """The pixels that the whole chart is wide."""
    closed: list[str] = field(default_factory=list)
    """The groups that have one lane for all their members."""
    _lanes: list[_Lane] = field(default_factory=list)

    @property
    def has_lanes(self) -> bool:
        return any(lane.role == "lane" for lane in self._lanes)

    def heading(self, text: str, target: Target = NOTHING) -> None:
        self._lanes.append(_Lane("heading", text, target))

    def captions(self, captions: Sequence[tuple[float, str, Target]], room: float) -> None:
        """Adds a line of column names. If they are wider than the `room` that each has, they are numbered."""
        marks = [_Mark("caption", x, room, "", text, target) for x, text, target in captions]
        self._lanes.append(_Lane("captions", marks=marks))

    def lane(
        self, label: str, target: Target = NOTHING, *, note: str = "", about: str = "", aside: str = ""
    ) -> None:
        """Starts a lane. `aside` goes between the label and the bars, and `note` after the bars."""
        self._lanes.append(_Lane("lane", label, target, about or label, note, aside))
        if target.group and target.group not in self.closed:
            self.closed.append(target.group)

    def bar(self, x: float, width: float, category: str, about: str, target: Target, *texts: str) -> None:
        """Adds a bar with the tooltip `about`. It shows the first of `texts` that fits, or enough of the last."""
        self._lanes[-1].marks.append(_Mark("bar", x, width, category, about, target, texts))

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
            self.bar(x, width, category, about, target, text)
            x += width

    def flag(self, category: str, about: str, target: Target, *, x: float = 0) -> None:
        """Adds the symbol of a taint or a cordon, just before `x`."""
        self._lanes[-1].marks.append(_Mark("flag", x, 0, category, about, target))

    def dot(self, x: float, category: str, about: str, target: Target, text: str, room: float) -> None:
        """Adds an instant, and after it as much of the text as fits in `room`."""
        self._lanes[-1].marks.append(_Mark("dot", x, room, category, about, target, [text]))

    def figure(self, subtitle: str, *, axis: tuple[str, float, float] | None = None) -> Figure:
        """Returns the finished figure. `axis` is a title, and the values at the lanes' two ends."""
        if not self._lanes:
            self.heading("Nothing to show")
        canvas, marks = Canvas(self.width), [mark for lane in self._lanes for mark in lane.marks]
        kinds, flags = ({m.kind for m in marks if (m.role == "flag") == is_flag} for is_flag in (False, True))
        looks = {kind: self._look(kind) for kind in self.colours if kind and kind in kinds}
        canvas.legend(looks, [flag for flag in FLAGS if flag in flags])
        left, right = self._ends()
        left += _FLAG_ROOM * any(mark.role == "flag" and not mark.x for mark in marks)
        for lane in self._lanes:
            if lane.role == "heading":
                canvas.bottom += 4
                text = shortened(lane.label, self.width, 12, bold=True)
                canvas.text("heading", 0, canvas.bottom + _LANE / 2, text, lane.target, lane.label)
                canvas.bottom += _LANE
            elif lane.role == "captions":
                _draw_captions(canvas, lane.marks, left, (right - left) / WIDTH)
            else:
                self._draw_lane(canvas, lane, left, right)
        rulers = [_ruler(*axis, left, right)] if axis and self.has_lanes else []
        return canvas.figure(subtitle, self.closed, *rulers)

    def _look(self, kind: str) -> theme.Look:
        colour = self.colours[kind]
        return theme.Look(colour) if isinstance(colour, str) else colour

    def _ends(self) -> tuple[float, float]:
        """Returns the pixels at which the labels end and the notes begin."""
        lanes = [lane for lane in self._lanes if lane.role == "lane"]
        if self.width < _NARROW or not lanes:
            return 1, self.width - 1
        labels = max(
            text_width(lane.label) + text_width(lane.aside) + 10 * bool(lane.aside) for lane in lanes
        )
        notes = max(text_width(lane.note) + 10 * bool(lane.note) for lane in lanes)
        return min(labels + 18, 0.3 * self.width), self.width - 1 - min(notes, 0.32 * self.width)

    def _draw_lane(self, canvas: Canvas, lane: _Lane, left: float, right: float) -> None:
        if self.width < _NARROW:
            y, start = canvas.bottom + LINE / 2 + 2, 0
            room = self.width - min(text_width(lane.note) + 10, self.width / 2) * bool(lane.note)
            label = shortened(lane.label, room)
            note = shortened(lane.note, self.width - text_width(label) - 10)
            canvas.text("note", text_width(label) + 10, y, note, lane.target, lane.note)
            canvas.bottom += LINE
        else:
            y, start, room = canvas.bottom + _LANE / 2, 8, self._ends()[0] - 16
            label = shortened(lane.label, room)
            aside = shortened(lane.aside, room - text_width(label) - 8)
            if aside == lane.aside or text_width(aside) >= _FEWEST_PIXELS:
                canvas.text("note", start + room - text_width(aside), y, aside, lane.target, lane.about)
            note = shortened(lane.note, self.width - right - 9)
            canvas.text("note", right + 9, y, note, lane.target, lane.note)
        canvas.text("label", start, y, label, lane.target, lane.about)
        track = Box(left, canvas.bottom + 2, right, canvas.bottom + _LANE - 2)
        canvas.box("track", track, theme.TRACK, lane.target, lane.about)
        flags = {round(mark.x) for mark in lane.marks if mark.role == "flag"}
        for mark in lane.marks:
            self._draw_mark(canvas, mark, track, is_flagged=round(mark.x + mark.width) in flags)
        canvas.bottom += _LANE

    def _draw_mark(self, canvas: Canvas, mark: _Mark, track: Box, *, is_flagged: bool) -> None:
        role, x, width, kind, about, target, texts = mark
        scale, y = (track.x2 - track.x) / WIDTH, (track.y + track.y2) / 2
        x, width = track.x + x * scale, width * scale
        if role == "flag":
            canvas.add(role, target, about, x=x - 9, y=y - 2 * bool(mark.x), kind=kind, shape=FLAGS[kind])
            return
        look = self._look(kind)
        if role == "dot":
            canvas.add(role, target, about, x=x, y=y, kind=kind, fill=look.fill)
            canvas.text(
                "label", x + 10, y, _fitting(texts, min(width - 18, self.width - x - 10), 11), target, about
            )
            return
        box = track._replace(x=x, x2=x + width - (1.5 if width > 6 else 0.5 if width > 2.5 else 0))
        canvas.box(role, box, look, target, about, kind=kind)
        end = box.x2 - 14 * is_flagged
        text, middle = _fitting(texts, end - x - 4, 10), (x + end) / 2
        canvas.text("inside", middle, y, text, target, about, fill=theme.text_on(look.fill))
        half = text_width(text, 10) / 2 + 1
        for part in [box._replace(x2=middle - half), box._replace(x=middle + half)] if text else [box]:
            if part.x2 - part.x >= 3:
                canvas.pattern(part, look)


def _fitting(texts: Sequence[str], room: float, size: float) -> str:
    for text in texts:
        if text_width(text, size) <= room:
            return text
    # A number that is cut would be another number.
    can_cut = texts and room >= _FEWEST_PIXELS and not texts[-1][0].isdigit()
    return shortened(texts[-1], room, size) if can_cut else ""


def _draw_captions(canvas: Canvas, marks: Sequence[_Mark], left: float, scale: float) -> None:
    """Writes each name over its column or, if one is too long for that, lists them by their columns' numbers."""
    is_keyed = len(marks) > 1 and any(text_width(mark.about) > mark.width * scale - 3 for mark in marks)
    if is_keyed:
        entries = [shortened(f"{n}: {mark.about}", canvas.width) for n, mark in enumerate(marks, 1)]
        widest = max(map(text_width, entries)) + 14
        across = max(1, int(canvas.width / widest))
        for index, (mark, entry) in enumerate(zip(marks, entries, strict=True)):
            y = canvas.bottom + (index // across + 0.5) * LINE
            canvas.text("label", index % across * widest, y, entry, mark.target, mark.about)
        canvas.bottom += -(-len(marks) // across) * LINE + 4
    for number, mark in enumerate(marks, 1):
        x = left + mark.x * scale + 2
        text = str(number) if is_keyed else shortened(mark.about, canvas.width - x)
        canvas.text("label", x, canvas.bottom + LINE / 2, text, mark.target, mark.about)
    canvas.bottom += LINE + 2


def _ruler(title: str, start: float, end: float, left: float, right: float) -> dict[str, Any]:
    ticks = max(2, round((right - left) / 90))
    x = {
        "field": "at",
        "type": "quantitative",
        "scale": {"domain": [start, end], "range": [left, right], "nice": False, "zero": False},
        "axis": {"title": title, "tickCount": ticks, "tickMinStep": 1, "grid": False},
    }
    mark = {"type": "rule", "opacity": 0, "aria": False}
    return {"data": {"values": [{"at": start}]}, "mark": mark, "encoding": {"x": x}}
