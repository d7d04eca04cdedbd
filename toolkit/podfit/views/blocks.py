"""The pieces in which an answer describes itself. Every output format is drawn from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from podfit.edits import scripts
from podfit.views.charts.plot import Plot

if TYPE_CHECKING:
    import altair as alt

AnyChart: TypeAlias = "alt.Chart | alt.LayerChart | alt.FacetChart | alt.VConcatChart | alt.HConcatChart"


@dataclass(frozen=True)
class Text:
    """A paragraph of plain text, in which `backticks` mark names. `lead` is its opening, in bold."""

    body: str
    lead: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    frame: pl.DataFrame


@dataclass(frozen=True)
class Picture:
    """A chart that is drawn only where pictures are shown."""

    title: str
    draw: Callable[[], Plot]
    on_request: tuple["Picture", ...] = ()
    """Other views of the same, which are drawn only when they are asked for by title."""


@dataclass(frozen=True)
class Commands:
    """Shell commands for the user to run, taken from a cluster's `changes` or from `scripts.runnable`."""

    title: str
    commands: tuple[str, ...]

    @property
    def lines(self) -> tuple[str, ...]:
        """The commands as the lines of a script that stops at its first failure."""
        return scripts.chained(self.commands)

    @property
    def advice(self) -> str:
        """A sentence to show below the commands, or nothing."""
        return scripts.advice(self.commands)


Block = Text | Table | Picture | Commands
