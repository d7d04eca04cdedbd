"""Bounds from patterns, which are the ways to fill one node. They are far tighter than those from split pods."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from podfit.model.clock import tick
from podfit.rules.census import Ints
from podfit.solve.backends.linear import Program
from podfit.solve.core.limits import Floats
from podfit.solve.core.problem import Problem

Table = NDArray[np.float32]
"""Small whole numbers, as floats because those multiply faster."""

_NEW_PER_ROUND = 40


def patterns(problem: Problem, node: int, entries: int) -> Table | None:
    """Returns a row for each pattern, which counts each class that may go to the node, or None past `entries`."""
    limits, classes = problem.limits, np.flatnonzero(problem.most[:, node])
    rows = np.flatnonzero(limits.binds[:, node])
    demands = limits.demand[classes][:, limits.limit_at[rows, node]]
    room = limits.room[rows, node]
    counts = np.zeros((1, len(classes)), dtype=np.int16)
    for column, (pod_class, demand) in enumerate(zip(classes, demands, strict=True)):
        used = demand > 0
        earlier = np.flatnonzero(demands[:column][:, used].any(axis=1))
        # Exact in floats only up to 2**53, so the test errs towards letting a pattern in.
        load = counts[:, earlier] @ demands[earlier][:, used].astype(float)
        copies = ((room[used] * (1 + 1e-12) - load) // demand[used]).min(
            axis=1, initial=problem.most[pod_class, node]
        )
        repeats = np.maximum(copies, 0).astype(np.int64) + 1
        if repeats.sum() * len(classes) > entries or repeats.max() > np.iinfo(np.int16).max:
            return None
        counts = np.repeat(counts, repeats, axis=0)
        counts[:, column] = np.arange(len(counts)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        tick()
    return counts.astype(np.float32)


class ColumnGeneration:
    """Column generation (Gilmore and Gomory, 1961), over complete tables of patterns for some groups of nodes."""

    def __init__(self, tables: Mapping[int, Table]) -> None:
        self._tables = tables
        self._chosen = {group: set(table.argmax(axis=0).tolist()) for group, table in tables.items()}
        self._rows: dict[int, tuple[Ints, Ints]] = {}

    def add_to(self, program: Program, group: int, cells: Ints, nodes: int) -> None:
        """Adds rows by which the patterns of the group's nodes must cover its cells."""
        chosen = self._tables[group][sorted(self._chosen[group])]
        uses = program.columns(np.full(len(chosen), np.inf))
        covers, limit = program.rows(np.zeros(len(cells))), program.rows(nodes)
        program.put(covers, cells, 1)
        program.put(covers[None], uses[:, None], -chosen)
        program.put(limit, uses, 1)
        self._rows[group] = covers, limit

    def add_columns(self, duals: Floats) -> bool:
        """Takes in the patterns that would gain at these duals, and returns whether there were any."""
        before = sum(map(len, self._chosen.values()))
        for group, (covers, limit) in self._rows.items():
            gains = self._tables[group] @ duals[covers].astype(np.float32) - duals[limit]
            best = np.argpartition(-gains, min(_NEW_PER_ROUND, len(gains) - 1))[:_NEW_PER_ROUND]
            self._chosen[group].update(best[gains[best] > 1e-5].tolist())
        return sum(map(len, self._chosen.values())) > before

    def limit(self, group: int, duals: Floats) -> tuple[Ints, int]:
        """Returns the duals as a demand for each class, and the most that any pattern demands."""
        covers = duals[self._rows[group][0]]
        demand = np.round(covers / max(covers.max(), 1e-9) * 2**24).astype(np.int64)
        return demand, int((self._tables[group].astype(np.int64) @ demand).max())
