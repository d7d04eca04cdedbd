"""A frame, shown as the tables in answers are."""

from dataclasses import dataclass

import polars as pl

from podfit.model.errors import InputError
from podfit.views.blocks import Block, Table, Text

_MOST_ROWS = 100


@dataclass(frozen=True, repr=False)
class Shown:
    _block: Block

    def __repr__(self) -> str:
        from podfit.views.render.terminal import plain_text

        return plain_text("", [self._block]).strip("\n")

    def _repr_html_(self) -> str:
        from podfit.views.render.html import fragment

        return fragment("", [self._block], most_rows=_MOST_ROWS)


def table(frame: pl.DataFrame, title: str) -> Shown:
    """Show a frame to a reader, as answers do: with whole sentences, and with no types, quotes or blank columns.

    A notebook shows the first 100 rows, and a terminal the first 20.

    >>> nodes = pf.example("fragmented").nodes
    >>> pf.table(nodes.filter(gpus_free=7).select("node", "gpus_free"), "Nearly empty")
    Nearly empty
     node    gpus free
    ───────────────────
     gpu-4           7
    >>> pf.table(nodes.filter(gpus_free=8), "Empty nodes")
    Empty nodes: none.
    """
    if not isinstance(frame, pl.DataFrame):
        raise InputError(
            f"table takes a polars frame, such as cluster.nodes, and not a {type(frame).__name__}."
        )
    return Shown(Table(str(title), frame) if frame.height else Text("none.", f"{title}:"))
