"""Lays out nodes and pods as towers of cells, in sections that flow like words. One scale serves them all."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from podfit.model.keys import by_key
from podfit.model.words import counted
from podfit.views.charts import theme
from podfit.views.charts.canvas import FLAGS, LINE, Box, Canvas, Target
from podfit.views.charts.text import shortened, text_width
from podfit.views.nodes.stacks import CRUMB

MOST_WORKLOADS = 5
"""So many sections of pods share one row."""
_PAD = 5
_GAP = 8
_SMALL = 10
_LEAST_PITCH = 6
"""Towers that are closer than this cannot be told apart, and equal ones are drawn as one."""
_MOST_CELLS = 2200
_MOST_RUNS = 400


class Block(NamedTuple):
    kind: str
    amount: float
    look: theme.Look
    about: str
    target: Target
    text: str = ""


class Tower(NamedTuple):
    blocks: Sequence[Block]
    """From the bottom up."""
    about: str
    target: Target
    name: str = ""
    note: str = ""
    flag: str = ""
    copies: int = 1
    """How many towers it stands for, side by side."""

    @property
    def height(self) -> float:
        return sum(block.amount for block in self.blocks)


class Section(NamedTuple):
    heading: str
    """Neighbours with one heading share it."""
    label: str
    towers: Sequence[Tower]
    target: Target
    heading_target: Target
    noun: str = "node"


class Scale(NamedTuple):
    pitch: float
    """The pixels from one tower to the next."""
    unit: float
    """The pixels that an amount of 1 is high."""
    is_named: bool
    has_cells: bool
    """Whether a block is divided at each whole amount."""


def scale_for(sections: Sequence[Section], width: int, *, is_named: bool, has_cells: bool) -> Scale:
    """Returns the largest scale at which the sections take a few rows."""
    counts = [len(section.towers) for section in sections if section.noun == "node"]
    pods = sum(len(section.towers) for section in sections) - sum(counts)
    count = max(1, sum(counts) + min(pods, max(8, sum(counts) // 2)))
    tallest = max([CRUMB, *(tower.height for section in sections for tower in section.towers)])
    if is_named:
        pitches = list(map(float, range(132, 75 if count <= 16 else 63, -4)))
    else:
        first = min(20.0, math.sqrt(800 * width) * (1.5 + math.log10(count) ** 2 / 5) / count)
        pitches = [first * share for share in (1, 0.92, 0.84, 0.76, 0.68)]
    pitch = min(pitches, key=lambda each: len(list(_rows(_cut(sections, width, each), each, width))))
    cell = 14 if is_named and count <= 16 else 9 if pitch >= 10 else 6
    if has_cells:
        return Scale(pitch, min(cell, 16 * cell / tallest), is_named, has_cells)
    usual = statistics.median([tallest, *(tower.height for section in sections for tower in section.towers)])
    return Scale(pitch, min(4.5 * cell / max(usual, CRUMB), 10 * cell / tallest), is_named, has_cells)


def _cut(sections: Sequence[Section], width: int, pitch: float) -> list[Section]:
    """Cuts the sections of pods so that they take about one row in all, and says so in their labels."""
    counts = [len(section.towers) for section in sections if section.noun == "pod"]
    most = room = int((width - 2 * _PAD - 2) / pitch)
    while most > 2 and len(counts) <= MOST_WORKLOADS and sum(min(most, count) for count in counts) > room:
        most = most * 9 // 10
    return [
        each._replace(label=f"{each.label}, {most:,} shown", towers=each.towers[:most])
        if each.noun == "pod" and len(each.towers) > most
        else each
        for each in sections
    ]


def draw_sections(
    canvas: Canvas, sections: Sequence[Section], scale: Scale, words: Callable[[float], str]
) -> None:
    """Draws the sections below what the canvas has. `words` spells an amount."""
    sections = _cut(sections, canvas.width, scale.pitch)
    if scale.pitch < _LEAST_PITCH or sum(len(t.blocks) for s in sections for t in s.towers) > _MOST_CELLS:
        sections = _merged(sections, scale, words)
    cells = sum(math.ceil(b.amount) for section in sections for t in section.towers for b in t.blocks)
    scale = scale._replace(has_cells=scale.has_cells and cells <= _MOST_CELLS and scale.unit >= 4)
    for row in _rows(sections, scale.pitch, canvas.width):
        _draw_row(canvas, row, scale)


def _merged(sections: Sequence[Section], scale: Scale, words: Callable[[float], str]) -> list[Section]:
    """Joins the towers that look alike, on a grid that coarsens until they are few. Each run keeps its area."""

    def amounts(tower: Tower) -> dict[str, float]:
        return {k: sum(b.amount for b in own) for k, own in by_key(tower.blocks, lambda b: b.kind).items()}

    def joined(section: Section, run: Sequence[tuple[Tower, Mapping[str, float]]]) -> Tower:
        first, which = run[0][0], counted(len(run), section.noun)
        about = first.about if len(run) == 1 else f"{which} in {section.target.group}"
        blocks = []
        for kind in run[0][1]:
            each = [own[kind] for _, own in run]
            span = " to ".join(dict.fromkeys([words(min(each)), words(max(each))]))
            example = next(block.about for block in first.blocks if block.kind == kind)
            told = example if len(run) == 1 else f"{about}, each with {span} {kind}. One is {example}"
            look = theme.LOOKS.get(kind, theme.LOOKS["unplaced"])
            blocks.append(Block(kind, sum(each) / len(run), look, told, section.target))
        return Tower(blocks, about, section.target, note=first.note, copies=len(run))

    sums = [[(tower, amounts(tower)) for tower in section.towers] for section in sections]
    for grain in (2**power / scale.unit for power in range(9)):
        runs: list[dict[object, list[tuple[Tower, dict[str, float]]]]] = [{} for _ in sections]
        for own, towers in zip(runs, sums, strict=True):
            for tower, parts in towers:
                key = tower.note, *((kind, round(amount / grain)) for kind, amount in parts.items())
                own.setdefault(key, []).append((tower, parts))
        if sum(map(len, runs)) <= _MOST_RUNS:
            break
    return [
        section._replace(towers=[joined(section, run) for run in own.values()])
        for section, own in zip(sections, runs, strict=True)
    ]


class _Part(NamedTuple):
    """As much of a section as one row holds."""

    section: Section
    towers: list[Tower]
    x: float
    width: float


def _span(tower: Tower, pitch: float) -> float:
    return max(2.0, tower.copies * pitch)


def _rows(sections: Sequence[Section], pitch: float, width: float) -> Iterator[list[_Part]]:
    row: list[_Part] = []
    for section in sections:
        waiting = list(section.towers)[::-1]
        titles = text_width(section.label, _SMALL + 1), text_width(section.heading, 12, bold=True) - _PAD
        least = min(max(titles) + 2, width / 2 - _GAP - 2 * _PAD, 230 if section.noun == "pod" else 130)
        while waiting:
            x = row[-1].x + row[-1].width + _GAP if row else 1
            room, needed = width - x - 2 * _PAD - 1, sum(_span(tower, pitch) for tower in waiting)
            # A section that fits in a row of its own is not broken.
            if row and max(least, needed) > room and (needed < width - 2 * _PAD - 2 or room < width / 3):
                yield row
                row = []
                continue
            towers, used = [], 0.0
            while waiting and (copies := min(waiting[-1].copies, int((room - used + CRUMB) / pitch))) > 0:
                tower = waiting.pop()
                waiting += [tower._replace(copies=tower.copies - copies)] * (copies < tower.copies)
                towers.append(tower._replace(copies=copies))
                used += _span(towers[-1], pitch)
            row.append(_Part(section, towers, x, min(room, max(least, used)) + 2 * _PAD))
    if row:
        yield row


def _draw_row(canvas: Canvas, row: Sequence[_Part], scale: Scale) -> None:
    if any(part.section.heading for part in row):
        for heading, run in itertools.groupby(row, lambda part: part.section.heading):
            parts = list(run)
            text = shortened(heading, parts[-1].x + parts[-1].width - parts[0].x, 12, bold=True)
            canvas.text(
                "heading", parts[0].x, canvas.bottom + 8, text, parts[0].section.heading_target, heading
            )
        canvas.bottom += LINE + 1
    towers = [tower for part in row for tower in part.towers]
    has_flags = scale.pitch >= 10 and any(tower.flag for tower in towers)
    top = canvas.bottom
    base = top + LINE + 5 + 12 * has_flags + max(3, *(tower.height * scale.unit for tower in towers))
    notes = base + 3 + 13 * scale.is_named
    bottom = notes + 3 + 17 * any(tower.note for tower in towers)
    for section, own, left, width in row:
        canvas.box("track", Box(left, top, left + width, bottom), theme.TRACK, section.target, section.label)
        label = shortened(section.label, width - 2 * _PAD)
        canvas.text("note", left + _PAD, top + 10, label, section.target, section.label)
        x = left + _PAD
        for note, alike in itertools.groupby(own, lambda tower: tower.note):
            start = x
            for tower in alike:
                _draw_tower(canvas, tower, x, base, scale)
                x += _span(tower, scale.pitch)
            if note:
                _draw_note(canvas, note, start, x - _gap(scale), notes)
    canvas.bottom = bottom + _GAP


def _gap(scale: Scale) -> float:
    return 6 if scale.is_named else 3 if scale.pitch >= 10 else 1.5 if scale.pitch >= _LEAST_PITCH else 0.5


def _draw_note(canvas: Canvas, note: str, x: float, x2: float, y: float) -> None:
    """Underlines towers, and writes their note below if it fits, or else its number."""
    canvas.box("track", Box(x, y + 1, x2, y + 3.5), theme.Look(theme.INK), Target(), note)
    options = (note, *filter(str.isdigit, note.split()), {"new": "+", "removed": "-"}.get(note, note))
    text = next((each for each in options if text_width(each, _SMALL) <= x2 - x + 1), "")
    canvas.text("name", (x + x2) / 2, y + 11, text, about=note)


def _draw_tower(canvas: Canvas, tower: Tower, x: float, base: float, scale: Scale) -> None:
    x2, y = x + _span(tower, scale.pitch) - _gap(scale), base
    top, middle = base - tower.height * scale.unit, (x + x2) / 2
    if tower.target.node:
        outline = Box(x - 1.5, top - 1.5, x2 + 1.5, base + 1.5)
        canvas.box("track", outline, theme.Look("transparent"), tower.target, tower.about)
    if tower.flag and scale.pitch >= 10:
        canvas.add(
            "flag", tower.target, tower.about, x=middle, y=top - 7, kind=tower.flag, shape=FLAGS[tower.flag]
        )
    if scale.is_named:
        canvas.text(
            "name",
            middle,
            base + 9,
            shortened(tower.name, scale.pitch - 3, _SMALL),
            tower.target,
            tower.about,
        )
    level = 0.0
    for block in tower.blocks:
        cuts = (
            range(math.floor(level + CRUMB) + 1, math.ceil(level + block.amount - CRUMB))
            if scale.has_cells
            else ()
        )
        levels, text = [level, *cuts, level + block.amount], shortened(block.text, x2 - x - 4, _SMALL)
        for low, high in itertools.pairwise(levels):
            y, height = base - high * scale.unit, (high - low) * scale.unit
            gap = 0 if height < 2.5 else 1.6 if high == levels[-1] and height > 6 else 0.8
            box = Box(x, y + gap, x2, y + max(height, 1))
            amount = float(high - low) * tower.copies
            canvas.box("bar", box, block.look, block.target, block.about, kind=block.kind, amount=amount)
            if high == levels[-1] and height >= 13 and text and scale.is_named:
                fill = theme.text_on(block.look.fill)
                canvas.text(
                    "inside", middle, (box.y + box.y2) / 2 + 0.5, text, block.target, block.about, fill=fill
                )
            elif block.look.pattern != "dot" or min(height, x2 - x) >= 4:
                canvas.pattern(box, block.look)
        level = levels[-1]
