"""Bounds from patterns, which are the ways to fill one node or domain. They are far tighter than fractions."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from podfit.model.clock import tick
from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program
from podfit.solve.core.limits import Floats

Table = NDArray[np.float32]
"""Small whole numbers, as floats because those multiply faster."""

_NEW_PER_ROUND = 40


class Patterns(NamedTuple):
    """Every way to fill one of a group's equal `bins`, which are nodes or domains, with a column for each cell."""

    cells: Ints
    table: Table
    bins: int


def patterns(demands: Ints, room: Ints, most: Ints, entries: int) -> Table | None:
    """Returns a row for each way to take up to `most` of each item within the room, or None past `entries`."""
    counts = np.zeros((1, len(most)), dtype=np.int16)
    for column, demand in enumerate(demands):
        used = demand > 0
        earlier = np.flatnonzero(demands[:column][:, used].any(axis=1))
        # Exact in floats only up to 2**53, so the test errs towards letting a pattern in.
        load = counts[:, earlier] @ demands[earlier][:, used].astype(float)
        copies = ((room[used] * (1 + 1e-12) - load) // demand[used]).min(axis=1, initial=most[column])
        repeats = np.maximum(copies, 0).astype(np.int64) + 1
        if repeats.sum() * len(most) > entries or repeats.max() > np.iinfo(np.int16).max:
            return None
        counts = np.repeat(counts, repeats, axis=0)
        counts[:, column] = np.arange(len(counts)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        tick()
    return counts.astype(np.float32)


class ColumnGeneration:
    """Column generation (Gilmore and Gomory, 1961), over complete tables of patterns for some groups."""

    def __init__(self, groups: Mapping[int, Patterns]) -> None:
        self.groups = groups
        self._chosen = {group: set(each.table.argmax(axis=0).tolist()) for group, each in groups.items()}
        self._rows: dict[int, tuple[Ints, Ints]] = {}

    def chosen(self, group: int) -> tuple[Ints, Table]:
        """Returns the group's cells, and the patterns that have been taken in."""
        return self.groups[group].cells, self.groups[group].table[sorted(self._chosen[group])]

    def add_to(self, program: Program, cells: Ints, *, whole: bool = False) -> dict[int, Ints]:
        """Adds rows by which each group's patterns must cover its cells, and returns the patterns' columns."""
        uses = {}
        for group, (own, _, bins) in self.groups.items():
            chosen = self.chosen(group)[1]
            uses[group] = program.columns(np.full(len(chosen), np.inf), whole=whole)
            covers, limit = program.rows(np.zeros(len(own))), program.rows(bins)
            program.put(covers, cells[own], 1)
            program.put(covers[None], uses[group][:, None], -chosen)
            program.put(limit, uses[group], 1)
            self._rows[group] = covers, limit
        return uses

    def add_columns(self, duals: Floats) -> bool:
        """Takes in the patterns that would gain at these duals, and returns whether there were any."""
        before = sum(map(len, self._chosen.values()))
        for group, (_, limit) in self._rows.items():
            gains = self._prices(group, duals) - duals[limit]
            best = np.argpartition(-gains, min(_NEW_PER_ROUND, len(gains) - 1))[:_NEW_PER_ROUND]
            self._chosen[group].update(best[gains[best] > 1e-5].tolist())
        return sum(map(len, self._chosen.values())) > before

    def add_runners_up(self, duals: Floats, count: int) -> None:
        """Takes in about `count` patterns that lose least at the final duals. Whole numbers may need them."""
        random, each = np.random.default_rng(0), count // max(len(self.groups), 1) + 1
        for group in self._rows:
            prices = self._prices(group, duals)
            order = np.argsort(random.random(len(prices)) * 1e-4 - prices)
            self._chosen[group].update(order[:each].tolist())

    def _prices(self, group: int, duals: Floats) -> Table:
        return self.groups[group].table @ duals[self._rows[group][0]].astype(np.float32)

    def limit(self, group: int, duals: Floats) -> tuple[Ints, int]:
        """Returns the duals as a demand for each cell, and the most that any pattern demands."""
        covers = duals[self._rows[group][0]]
        demand = np.round(covers / max(covers.max(), 1e-9) * 2**24).astype(np.int64)
        return demand, int((self.groups[group].table.astype(np.int64) @ demand).max())
