"""Renders blocks as GitHub's Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from podfit.views.blocks import Block, Commands, Table, Text
from podfit.views.render.cells import grid_of, lines_of, printable, spans

_MOST_ROWS = 30
_MARKUP = re.compile(r"[\\`*_\[\]<>&~#$]|^[-+=]|:(?=//)|(?<=www)\.")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def inline(text: str) -> str:
    """Returns the text as one escaped line, with the names that stood in backticks as code."""
    pieces = spans(" ".join(text.split()))
    escaped = "".join(code(piece) if named else _MARKUP.sub(r"\\\g<0>", piece) for piece, named in pieces)
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def code(text: str) -> str:
    line = " ".join(printable(text).splitlines())
    ticks = _fence(line, least=1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def bullets(items: Iterable[str]) -> str:
    """Returns a list of the items, which must be Markdown already."""
    return "\n".join(f"- {item}" for item in items)


def paragraphs(blocks: Iterable[Block]) -> Iterator[str]:
    """Yields the blocks' paragraphs. Pictures are left out, since a pull request cannot hold one inline."""
    for block in blocks:
        if isinstance(block, Text):
            lead = f"**{inline(block.lead)}** " if block.lead else ""
            first, *rest = map(inline, lines_of(block.body))
            yield f"{lead}{first}".strip()
            if rest:
                yield bullets(rest)
        elif isinstance(block, Table) and block.frame.height:
            yield f"### {inline(block.title)}"
            yield from _table(block.frame)
        elif isinstance(block, Commands) and block.lines:
            script = printable("\n".join(block.lines))
            fence = _fence(script, least=3)
            yield f"### {inline(block.title)}"
            yield f"{fence}sh\n{script}\n{fence}"
            yield from [inline(block.advice)] if block.advice else ()


def _table(frame: pl.DataFrame) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    grid = grid_of(frame, _MOST_ROWS)
    rule = line("---:" if numeric else "---" for numeric in grid.numeric)
    yield "\n".join([line(map(inline, grid.headers)), rule, *(line(map(inline, row)) for row in grid.rows)])
    if grid.note:
        yield grid.note


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
