"""The rules' linear limits, as arrays."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from podfit.model.clock import tick
from podfit.rules.census import Ints, Mask, Topology
from podfit.rules.conditions import Limit

Floats = NDArray[np.float64]


class LimitTable:
    """A table with a column for each node. Limits over different nodes can share one of its rows."""

    def __init__(self, limits: Sequence[Limit], most: Ints) -> None:
        self._most = most
        classes, nodes = most.shape
        self.shared: list[Limit] = []
        """The limits whose nodes share one room, where they can bind."""
        own: list[tuple[Limit, Mask]] = []
        for limit in limits:
            tick()
            # Sums may pass 64 bits. The margin keeps a limit that rounding would lose.
            wanted = np.fromiter(limit.demand.values(), dtype=np.float64) * (1 + 1e-9)
            reach = wanted @ most[np.ix_(np.array([*limit.demand]), limit.nodes)]
            if isinstance(limit.room, int):
                self.shared += [limit] if reach.sum() >= limit.room + 1 else []
            elif (binds := reach >= limit.room + 1).any():
                own.append((limit, binds))

        self.names = [limit.name for limit, _ in own]
        self.demand: Ints = np.zeros((classes, len(own) + 1), dtype=np.int64)
        """One pod's demand, by class and limit. The last limit, -1, stands for none."""
        rows = _rows_for([limit for limit, _ in own], nodes)
        shape = (max(rows, default=-1) + 1, nodes)
        self.limit_at: Ints = np.full(shape, -1, dtype=np.int64)
        self.room: Ints = np.zeros(shape, dtype=np.int64)
        self.binds: Mask = np.zeros(shape, dtype=np.bool_)
        """True where the pods that could come might need more than there is."""
        self.unit: Floats = np.zeros(shape)
        """One over the largest room for the same resource, and 0 for limits that are no resource."""
        largest: dict[str, int] = {}
        for limit, _ in own:
            largest[limit.name] = max(largest.get(limit.name, 1), int(np.max(limit.room)))
        self.rows_of: list[set[int]] = [set() for _ in range(classes)]
        for number, ((limit, binds), row) in enumerate(zip(own, rows, strict=True)):
            self.demand[list(limit.demand), number] = list(limit.demand.values())
            self.limit_at[row, limit.nodes] = number
            self.room[row, limit.nodes] = limit.room
            self.binds[row, limit.nodes] = binds
            self.unit[row, limit.nodes] = limit.is_resource / largest[limit.name]
            for pod_class in limit.demand:
                self.rows_of[pod_class].add(row)

    @cached_property
    def bulk(self) -> Floats:
        """The size of one pod of each class: its share of the largest node's room, summed over the resources."""
        units = np.zeros(self.demand.shape[1])
        np.maximum.at(units, self.limit_at.ravel(), self.unit.ravel())
        return np.asarray(self.demand @ units)

    @cached_property
    def shared_sets(self) -> Ints:
        """For each node, a number that stands for the set of shared limits that it is under."""
        numbers = np.zeros(self._most.shape[1], dtype=np.int64)
        for limit in self.shared:
            numbers[limit.nodes] += numbers.max() + 1
            numbers = np.unique(numbers, return_inverse=True)[1]
        return numbers

    @cached_property
    def alike(self) -> Topology:
        """The classes of nodes that no limit tells apart. A node that can take no pod is in none."""
        return self.grouped(self._most, self.room * self.binds, np.where(self.binds, self.limit_at, -1))

    def grouped(self, *tables: Ints | Mask) -> Topology:
        """Groups the usable nodes by their columns in these tables, and by their shared limits."""
        columns = np.ascontiguousarray(np.vstack([*tables, self.shared_sets]).T)
        usable = (self._most.sum(axis=0) > 0).tolist()
        return Topology(
            column.tobytes() if use else None for column, use in zip(columns, usable, strict=True)
        )


def _rows_for(limits: Sequence[Limit], nodes: int) -> list[int]:
    height = np.zeros(nodes, dtype=np.int64)
    rows = []
    for limit in limits:
        rows.append(int(height[limit.nodes].max()))
        height[limit.nodes] = rows[-1] + 1
    return rows
