"""Lays out nodes and pods as towers of cells, in sections that flow like words, all to one scale."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from podfit.model.keys import by_key
from podfit.model.words import counted
from podfit.views.charts import theme
from podfit.views.charts.canvas import Target
from podfit.views.charts.text import text_width
from podfit.views.nodes.stacks import CRUMB, KINDS

PAD = 5
GAP = 8
LIFT = 4
SMALL = 10
_ROOMY_PITCH = 76
"""From this pitch on, a few towers have cells that hold a name."""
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
    names: Sequence[str] = ()
    """The first that fits is written in its top cell."""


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

    @property
    def parts(self) -> list[list[Block]]:
        """What the node holds, and then what is lifted off it. A removed node keeps its leaving pods inside."""
        lifted = [block for block in self.blocks if block.kind == "leaving" != self.blocks[0].kind]
        return [part for part in (list(self.blocks[: len(self.blocks) - len(lifted)]), lifted) if part]

    def span(self, pitch: float) -> float:
        """Returns its pixels in a row. Even one node among thousands stays visible."""
        return max(1.5, self.copies * pitch)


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
    is_merged: bool

    @property
    def has_flags(self) -> bool:
        return self.pitch >= 10

    @property
    def has_room_for_names(self) -> bool:
        return self.is_named and self.unit >= 14

    @property
    def gap(self) -> float:
        return 6 if self.is_named else 3 if self.pitch >= 10 else 0.3 if self.is_merged else 1.5

    def pixels(self, tower: Tower) -> float:
        is_sliced = self.has_cells and not self.is_merged
        levels = (sum(block.amount for block in part) for part in tower.parts)
        return (
            sum(self.unit * (math.ceil(level - CRUMB) if is_sliced else level) + LIFT for level in levels)
            - LIFT
        )


class Part(NamedTuple):
    """As much of a section as one row holds."""

    section: Section
    towers: list[Tower]
    x: float
    width: float


def arranged(
    sections: Sequence[Section],
    width: int,
    words: Callable[[float], str],
    *,
    is_named: bool,
    has_cells: bool,
    is_minor: bool,
) -> tuple[Scale, list[list[Part]]]:
    """Returns the largest scale at which the sections take few rows, and those rows. `words` spells an amount."""
    nodes = sum(len(section.towers) for section in sections if section.noun == "node")
    pods = sum(len(section.towers) for section in sections) - nodes
    count = max(1, nodes + min(pods, max(8, nodes // 2)) if nodes else pods)
    is_roomy = is_named and (nodes or count) <= 16
    if is_named:
        names = max(text_width(tower.name, SMALL) + 4 for section in sections for tower in section.towers)
        least = _ROOMY_PITCH if is_roomy and width > 600 else min(max(44, names), 64)
        pitches = list(map(float, range(132, int(least) - 1, -4)))
    elif not nodes and pods <= _MOST_RUNS:
        pitches = [14]
    else:
        # A page takes about 2 rows for 100 nodes, and 4 for 5,000.
        length = math.sqrt(800 * width) * (1.5 + math.log10(count) ** 2 / 5) * (0.5 if is_minor else 1)
        pitches = [min(20, length / count) * share for share in (1, 0.92, 0.84, 0.76, 0.68)]

    def height(pitch: float) -> tuple[int, bool]:
        rows = len(list(_rows(_cut(sections, width, pitch), pitch, width)))
        # Cells that hold a name are higher, and several rows of them would overflow a narrow pane.
        return rows, is_roomy and rows > 1 and pitch >= _ROOMY_PITCH

    pitch = min(pitches, key=height)
    sections = _capped(_cut(sections, width, pitch))
    unit = _unit(
        sections,
        14 if is_roomy and pitch >= _ROOMY_PITCH and not is_minor else 9 if pitch >= 10 else 6,
        has_cells=has_cells,
    )
    blocks = sum(len(tower.blocks) for section in sections for tower in section.towers)
    if is_merged := not is_named and (pitch < _LEAST_PITCH or blocks > _MOST_CELLS):
        sections = _merged(sections, unit, words)
    cells = sum(math.ceil(tower.height) for section in sections for tower in section.towers)
    scale = Scale(pitch, unit, is_named, has_cells and cells <= _MOST_CELLS and unit >= 4, is_merged)
    return scale, list(_rows(sections, pitch, width))


def _unit(sections: Sequence[Section], cell: float, *, has_cells: bool) -> float:
    """Returns the pixels for an amount of 1. A usual tower is a few cells high, unless the tallest forbids it."""
    heights = [max(CRUMB, tower.height) for section in sections for tower in section.towers]
    if has_cells:
        return min(cell, 16 * cell / max(heights))
    return min(4.5 * cell / statistics.median(heights), 10 * cell / max(heights))


def _cut(sections: Sequence[Section], width: int, pitch: float) -> list[Section]:
    """Cuts the sections of pods that stand beside nodes to about one row in all, and says so in their labels."""
    counts = [len(section.towers) for section in sections if section.noun == "pod"]
    if len(counts) == len(sections):
        return list(sections)
    most = room = int((width - 2 * PAD - 2) / pitch)
    while most > 2 and sum(min(most, count) for count in counts) > room:
        most = most * 9 // 10
    return [
        each._replace(label=f"{each.label}, {most:,} shown", towers=each.towers[:most])
        if each.noun == "pod" and len(each.towers) > most
        else each
        for each in sections
    ]


def _capped(sections: Sequence[Section]) -> list[Section]:
    """Cuts the top off pods that dwarf every node, which would shrink the nodes to nothing, and says so."""
    nodes = [tower.height for each in sections if each.noun == "node" for tower in each.towers]
    most = 3 * max(nodes, default=0) or math.inf

    def capped(tower: Tower) -> Tower:
        first = tower.blocks[0]
        return tower._replace(blocks=[first._replace(amount=min(first.amount, most))])

    return [
        each._replace(label=f"{each.label}, cut off", towers=list(map(capped, each.towers)))
        if any(tower.height > most for tower in each.towers)
        else each
        for each in sections
    ]


def _merged(sections: Sequence[Section], unit: float, words: Callable[[float], str]) -> list[Section]:
    """Joins the towers that look alike, on a grid that coarsens until they are few. Each run keeps its area."""

    def amounts(tower: Tower) -> dict[str, float]:
        by_kind = by_key(tower.blocks, lambda block: block.kind)
        in_order = [kind for kind in KINDS if kind in by_kind] or by_kind
        return {kind: sum(block.amount for block in by_kind[kind]) for kind in in_order}

    def joined(section: Section, run: Sequence[tuple[Tower, Mapping[str, float]]]) -> Tower:
        first, which = run[0][0], counted(len(run), section.noun)
        about = (
            first.about
            if len(run) == 1
            else " · ".join(filter(None, [which, section.heading, section.label]))
        )
        blocks = []
        for kind in run[0][1]:
            each = [own[kind] for _, own in run]
            span = " to ".join(dict.fromkeys([words(min(each)), words(max(each))]))
            example = next(block.about for block in first.blocks if block.kind == kind)
            told = example if len(run) == 1 else f"{about} · each with {span} {kind} · such as {example}"
            look = theme.LOOKS.get(kind, theme.LOOKS["unplaced"])
            blocks.append(Block(kind, sum(each) / len(run), look, told, section.target))
        return Tower(blocks, about, section.target, note=first.note, copies=len(run))

    sums = [[(tower, amounts(tower)) for tower in section.towers] for section in sections]
    for grain in (2**power / unit for power in range(9)):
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


def _rows(sections: Sequence[Section], pitch: float, width: float) -> Iterator[list[Part]]:
    row: list[Part] = []
    for section in sections:
        waiting = list(section.towers)[::-1]
        titles = text_width(section.label), text_width(section.heading, 12, bold=True) - PAD
        least = min(max(titles) + 2, width / 2 - GAP - 2 * PAD, 230 if section.noun == "pod" else 130)
        while waiting:
            x = row[-1].x + row[-1].width + GAP if row else 1
            room, needed = width - x - 2 * PAD - 1, sum(tower.span(pitch) for tower in waiting)
            # A section that fits in a row of its own is not broken.
            if row and max(least, needed) > room and (needed < width - 2 * PAD - 2 or room < width / 3):
                yield row
                row = []
                continue
            towers, used = [], 0.0
            while waiting and (copies := min(waiting[-1].copies, int((room - used + CRUMB) / pitch))) > 0:
                tower = waiting.pop()
                waiting += [tower._replace(copies=tower.copies - copies)] * (copies < tower.copies)
                towers.append(tower._replace(copies=copies))
                used += towers[-1].span(pitch)
            row.append(Part(section, towers, x, min(room, max(least, used)) + 2 * PAD))
    if row:
        yield row
