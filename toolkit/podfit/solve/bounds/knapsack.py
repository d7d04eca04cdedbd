"""Bins with several limits, and their patterns, which are the ways to fill one."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from podfit.rules.census import Ints, Mask
from podfit.solve.core.limits import LimitTable

WORTH_BITS = 30
"""One item's worth must fit in so many bits."""
_MOST_COPIES = 2**21


class Patterns(NamedTuple):
    """A row for each pattern: the kind of bin, and its items with their counts. Counts of 0 pad the rows."""

    kinds: Ints
    items: Ints
    counts: Ints

    @classmethod
    def of(cls, kinds: Ints, table: Ints) -> Self:
        """Returns the patterns of a table that has a column for each item."""
        items = np.argsort(table == 0, axis=1, kind="stable")[:, : (table > 0).sum(axis=1).max(initial=0)]
        return cls(kinds, items, np.take_along_axis(table, items, axis=1))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        ends = np.cumsum([0, *(len(part.kinds) for part in parts)])
        items, counts = np.zeros((2, ends[-1], max([1, *(part.items.shape[1] for part in parts)])), np.int64)
        for start, end, part in zip(ends, ends[1:], parts, strict=False):
            items[start:end, : part.items.shape[1]] = part.items
            counts[start:end, : part.items.shape[1]] = part.counts
        return cls(np.concatenate([ends[:0], *(part.kinds for part in parts)]), items, counts)

    def at(self, rows: Ints | Mask | slice) -> Self:
        return type(self)(self.kinds[rows], self.items[rows], self.counts[rows])

    def distinct(self, items: int) -> Self:
        return self.at(
            np.unique(np.column_stack([self.kinds, self.table(items)]), axis=0, return_index=True)[1]
        )

    def repeated(self, times: Ints) -> Self:
        """Returns a row for each use of the first patterns."""
        return self.at(np.repeat(np.arange(len(times)), times))

    def worth(self, by_kind_and_item: Ints) -> Ints:
        return np.asarray((by_kind_and_item[self.kinds[:, None], self.items] * self.counts).sum(axis=1))

    def table(self, items: int) -> Ints:
        table = np.zeros((len(self.kinds), items), dtype=np.int64)
        rows, places = np.nonzero(self.counts)
        table[rows, self.items[rows, places]] = self.counts[rows, places]
        return table


class Knapsacks(NamedTuple):
    demand: Ints
    """By item and limit."""
    room: Ints
    """By kind of bin and limit."""
    most: Ints
    """By kind of bin and item."""

    @classmethod
    def of_nodes(cls, limits: LimitTable, most: Ints, nodes: Ints) -> Self:
        """Returns a kind of bin for each of these nodes. The items are the classes, and `most` is as in `Problem`."""
        rows, kinds = np.nonzero(limits.binds[:, nodes])
        used, limit = np.unique(limits.limit_at[rows, nodes[kinds]], return_inverse=True)
        demand, merged = np.unique(limits.demand[:, used], axis=1, return_inverse=True)
        room = np.full((len(nodes), demand.shape[1]), np.iinfo(np.int64).max)
        np.minimum.at(room, (kinds, merged[limit]), limits.room[rows, nodes[kinds]])
        return cls(demand, room, most[:, nodes].T.copy())

    @classmethod
    def within(cls, demand: Ints, room: Ints, most: Ints) -> Self:
        """Lowers `most` to what the room holds, as the search expects."""
        return cls(
            demand, room, np.minimum(most, np.array([copies_in(room.T, each) for each in demand]).T).clip(0)
        )

    def only(self, kinds: Ints) -> Self:
        return type(self)(self.demand, self.room[kinds], self.most[kinds])

    def are_full(self, patterns: Patterns) -> Mask:
        """Says for each pattern whether no further item fits."""
        counts, is_full = patterns.table(len(self.demand)), np.ones(len(patterns.kinds), dtype=np.bool_)
        room = self.room[patterns.kinds] - counts @ self.demand
        for item, demand in enumerate(self.demand):
            is_full &= (counts[:, item] >= self.most[patterns.kinds, item]) | (room < demand).any(axis=1)
        return is_full


def copies_in(room: Ints, demand: Ints) -> Ints:
    """Returns how often the demand goes into each column of room."""
    copies = np.full(room.shape[1], _MOST_COPIES)
    for limit in np.flatnonzero(demand).tolist():
        np.minimum(copies, room[limit] // demand[limit], out=copies)
    return copies
