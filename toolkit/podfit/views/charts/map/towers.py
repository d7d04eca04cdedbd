"""Draws one row of the map: its sections, their towers and the cells of each."""

import itertools
import math
from collections.abc import Iterator, Sequence

from podfit.views.charts import theme
from podfit.views.charts.canvas import FLAGS, LINE, NOTHING, Box, Canvas
from podfit.views.charts.map.layout import GAP, LIFT, PAD, SMALL, Block, Part, Scale, Tower
from podfit.views.charts.text import ending, shortened, text_width
from podfit.views.nodes.stacks import CRUMB

_SIGNS = {"new": "+", "removed": "\N{MINUS SIGN}", "blocked": "!"}


def draw_row(canvas: Canvas, row: Sequence[Part], scale: Scale) -> None:
    if any(part.section.heading for part in row):
        for heading, run in itertools.groupby(row, lambda part: part.section.heading):
            parts = list(run)
            first, last = parts[0], parts[-1]
            text = shortened(heading, last.x + last.width - first.x, 12, bold=True)
            canvas.text("heading", first.x, canvas.bottom + 8, text, first.section.heading_target, heading)
        canvas.bottom += LINE + 1
    towers, top = [tower for part in row for tower in part.towers], canvas.bottom
    base = top + 5 + LINE * any(part.section.label for part in row)
    base += max(3, *(scale.pixels(tower) + 12 * (scale.has_flags and bool(tower.flag)) for tower in towers))
    notes = base + 3 + 13 * scale.is_named
    bottom = notes + 3 + 17 * any(tower.note for tower in towers)
    for section, own, left, width in row:
        about, unit = section.label or section.heading, section.heading if section.noun == "pod" else None
        canvas.box(
            "track", Box(left, top, left + width, bottom), theme.TRACK, section.target, about, section=unit
        )
        canvas.text(
            "note", left + PAD, top + 10, shortened(section.label, width - 2 * PAD), section.target, about
        )
        x = left + PAD
        for note, alike in itertools.groupby(own, lambda tower: tower.note):
            start = x
            for tower in alike:
                _draw_tower(canvas, tower, x, base, scale)
                x += tower.span(scale.pitch)
            if note:
                _draw_note(canvas, note, start, x - scale.gap, notes)
    canvas.bottom = bottom + GAP


def _draw_note(canvas: Canvas, note: str, x: float, x2: float, y: float) -> None:
    """Underlines towers, and writes their note below if it fits, or else its last word or its sign."""
    canvas.box("track", Box(x, y + 1, x2, y + 3.5), theme.Look(theme.INK), NOTHING, note)
    options = (note, note.rpartition(" ")[2], _SIGNS.get(note, note))
    text = next((each for each in options if text_width(each, SMALL) <= x2 - x + 1), "")
    canvas.text("name", (x + x2) / 2, y + 11, text, about=note)


def _draw_tower(canvas: Canvas, tower: Tower, x: float, base: float, scale: Scale) -> None:
    frame = Box(x, base - scale.pixels(tower), x + tower.span(scale.pitch) - scale.gap, base)
    middle, target = (frame.x + frame.x2) / 2, tower.target
    if target.node:
        outline = Box(frame.x - 1.5, frame.y - 1, frame.x2 + 1.5, frame.y2 + 1.5)
        canvas.box("track", outline, theme.Look("transparent"), target, tower.about)
    if tower.flag and scale.has_flags:
        canvas.add(
            "flag", target, tower.about, x=middle, y=frame.y - 7, kind=tower.flag, shape=FLAGS[tower.flag]
        )
    if scale.is_named:
        canvas.text("name", middle, base + 9, ending(tower.name, scale.pitch - 3, SMALL), target, tower.about)
    for blocks in tower.parts:
        _draw_blocks(canvas, blocks, frame, tower.copies, scale)
        frame = frame._replace(y2=frame.y2 - scale.pixels(tower._replace(blocks=blocks)) - LIFT)


def _draw_blocks(canvas: Canvas, blocks: Sequence[Block], frame: Box, copies: int, scale: Scale) -> None:
    level = 0.0
    for kind, amount, look, about, hit, names in blocks:
        cells = list(_cells(frame, level, level + amount, scale))
        level += amount
        for box, share in cells:
            canvas.box("bar", box, look, hit, about, kind=kind, amount=float(share * copies))
            wide, high = box.x2 - box.x, box.y2 - box.y
            has_room = scale.is_named and box is cells[-1][0] and high >= 11.5
            if text := next((name for name in names if has_room and text_width(name, SMALL) <= wide - 4), ""):
                centre = (box.x + box.x2) / 2, (box.y + box.y2) / 2 + 0.5
                canvas.text(
                    "inside",
                    *centre,
                    text,
                    hit,
                    about,
                    fill=theme.text_on(look.fill),
                )
            elif look.pattern != "dot" or min(wide, high) >= 4:
                canvas.pattern(box, look)


def _cells(frame: Box, start: float, end: float, scale: Scale) -> Iterator[tuple[Box, float]]:
    """Yields the boxes of a block with their amounts. The slices of one card lie side by side in its cell."""
    cuts = range(math.floor(start + CRUMB) + 1, math.ceil(end - CRUMB)) if scale.has_cells else ()
    for low, high in itertools.pairwise([start, *cuts, end]):
        x, x2, bottom, top = frame.x, frame.x2, low, high
        if scale.has_cells and not scale.is_merged:
            bottom = math.floor(low + CRUMB)
            top = bottom + 1
            x, x2 = (frame.x + (level - bottom) * (frame.x2 - frame.x) for level in (low, high))
            x2 -= 0.8 * (high < top - CRUMB and x2 - x > 3)
        height = (top - bottom) * scale.unit
        gap = 0 if height < 2.5 else 1.6 if high == end and height > 6 else 0.8
        y = frame.y2 - top * scale.unit
        yield Box(x, y + gap, x2, y + max(height, 1)), high - low
