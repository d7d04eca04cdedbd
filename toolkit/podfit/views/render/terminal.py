"""Renders blocks as text, with colour where a terminal shows it."""

import io
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text as RichText

from podfit.model.caveats import Caveat
from podfit.views.blocks import Block, Commands, Table, Text
from podfit.views.render.cells import grid_of, lines_of, printable, spans

_MOST_ROWS = 20
_PLAIN_WIDTH = 140


def plain_text(summary: str, blocks: Iterable[Block], caveats: Sequence[Caveat] = ()) -> str:
    out = io.StringIO()
    console = Console(file=out, width=_PLAIN_WIDTH, force_terminal=False, force_jupyter=False)
    show(console, summary, blocks, caveats)
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def show(console: Console, summary: str, blocks: Iterable[Block], caveats: Sequence[Caveat] = ()) -> None:
    out = _Writer(console)
    out.say(out.styled(summary, "bold"))
    for block in blocks:
        if isinstance(block, Text):
            console.line()
            first, *rest = lines_of(block.body)
            out.say(RichText(" ").join(filter(None, [out.styled(block.lead, "bold"), out.styled(first)])))
            for line in rest:
                out.say(out.styled(f"  {line}"))
        elif isinstance(block, Table) and block.frame.height:
            out.table(block)
        elif isinstance(block, Commands) and block.lines:
            out.title(block.title)
            # Neither wrapped nor indented, so that they can be pasted.
            console.print(RichText(printable("\n".join(block.lines)), style="green"), soft_wrap=True)
            if block.advice:
                console.line()
                out.say(out.styled(block.advice, "dim"))
    if caveats:
        out.title("Caveats")
        for caveat in caveats:
            out.say(out.styled(f"- {caveat} ") + out.styled(f"[{caveat.code}]", "dim"))


class _Writer:
    """Writes to a console. It gives rich only `Text` objects, since rich would look for markup in a string."""

    def __init__(self, console: Console) -> None:
        self._console = console

    def styled(self, text: str, style: str = "") -> RichText:
        if not self._console.is_terminal:
            return RichText(printable(text))
        return RichText.assemble(*((piece, "cyan" * named) for piece, named in spans(text)), style=style)

    def say(self, text: RichText) -> None:
        # Lines stay whole in a pipe, for grep.
        self._console.print(text, soft_wrap=not self._console.is_terminal)

    def title(self, text: str) -> None:
        self._console.line()
        self.say(self.styled(text, "bold"))

    def table(self, block: Table) -> None:
        grid = grid_of(block.frame, _MOST_ROWS)
        table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim")
        for header, numeric in zip(grid.headers, grid.numeric, strict=True):
            table.add_column(RichText(header), justify="right" if numeric else "left", overflow="fold")
        for row in grid.rows:
            table.add_row(*map(self.styled, row))
        self.title(block.title)
        self._console.print(table)
        if grid.note:
            self.say(self.styled(grid.note, "dim"))
