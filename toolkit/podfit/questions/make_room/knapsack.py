"""Linear conditions for one node: the pods that arrive need the room that is free, or that evictions free.

In fractions the plain sums let half of a large pod in for half of the evictions. The other rows here forbid that.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from podfit.questions.make_room.model import Row
from podfit.rules.census import Ints

_MOST_ENUMERATED = 11


class Knapsack(NamedTuple):
    """Each sequence has one amount for each of the node's limits."""

    free: Sequence[int]
    frees: Mapping[Hashable, Sequence[int]]
    """What each eviction gives back."""
    takes: Mapping[Hashable, Sequence[int]]
    """What one pod of each arriving class needs."""

    def rows(self, most: Mapping[Hashable, int]) -> Iterator[Row]:
        short = [
            limit
            for limit, free in enumerate(self.free)
            if sum(need[limit] * most[cell] for cell, need in self.takes.items()) > free
        ]
        yield from map(self._sum, short)
        divisors: dict[tuple[int, int], None] = {}
        for cell, need in self.takes.items():
            copies = {limit: self.free[limit] // need[limit] for limit in short if need[limit]}
            if copies and (fewest := min(copies.values())) < most[cell]:
                divisors |= {(limit, need[limit]): None for limit in copies if copies[limit] == fewest}
        yield from (self._rounded(limit, size) for limit, size in divisors if self.free[limit] % size)
        yield from self._unavoidable(list(divisors))

    def _sum(self, limit: int) -> Row:
        factors = {cell: need[limit] for cell, need in self.takes.items()}
        return Row(factors | {each: -freed[limit] for each, freed in self.frees.items()}, self.free[limit])

    def _rounded(self, limit: int, size: int) -> Row:
        """Returns the sum's mixed-integer rounding by one pod's size (Nemhauser and Wolsey, 1990)."""
        factors, free = self._sum(limit)
        spare = free % size

        def rounded(amount: int) -> int:
            return amount // size * (size - spare) + max(amount % size - spare, 0)

        return Row({column: rounded(amount) for column, amount in factors.items()}, rounded(free))

    def _unavoidable(self, divisors: Sequence[tuple[int, int]]) -> Iterator[Row]:
        """Yields rows for the evictions without which no pod of some size fits."""
        said = set()
        for limit, size in divisors:
            whole = self.free[limit] + sum(freed[limit] for freed in self.frees.values())
            large = {cell: need[limit] // size for cell, need in self.takes.items() if need[limit] >= size}
            for each, freed in self.frees.items():
                if whole - freed[limit] < size and (key := (each, whole // size, *large.items())) not in said:
                    said.add(key)
                    yield Row(large | {each: -(whole // size)}, 0)

    def cost_rows(self, cell: Hashable, most: int, costs: Mapping[Hashable, int]) -> Iterator[Row]:
        """Yields the convex hull of what it costs to let 1 to `most` pods of a class in, or pods that are larger."""
        need = self.takes[cell]
        short = [limit for limit, free in enumerate(self.free) if need[limit] * most > free]
        useful = [each for each, freed in self.frees.items() if any(freed[limit] for limit in short)]
        if not 0 < len(useful) <= _MOST_ENUMERATED:
            return
        subsets = _subsets(len(useful))
        rooms = (
            subsets @ np.array([self.frees[each] for each in useful])[:, short] + np.array(self.free)[short]
        )
        copies = np.minimum((rooms // np.array(need)[short]).min(axis=1), most)
        prices = subsets @ np.array([costs[each] for each in useful])
        hull = [(0, 0)]
        for count in np.unique(copies[copies > 0]).tolist():
            price = int(prices[copies >= count].min())
            while len(hull) > 1 and not _is_below(hull[-1], hull[-2], (count, price)):
                hull.pop()
            hull.append((count, price))
        larger = [other for other, own in self.takes.items() if all(own[at] >= need[at] for at in short)]
        for (count, price), (more, dearer) in pairwise(hull):
            if (rise := dearer - price) > 0:
                paid = {each: -costs[each] * (more - count) for each in useful}
                # Beyond `most` the hull need not go on rising, and larger pods could take the count there.
                cells = larger if (rooms[-1] // np.array(need)[short]).min() <= most else [cell]
                yield Row(dict.fromkeys(cells, rise) | paid, rise * count - price * (more - count))


def _is_below(point: tuple[int, int], left: tuple[int, int], right: tuple[int, int]) -> bool:
    return (point[1] - left[1]) * (right[0] - left[0]) < (right[1] - left[1]) * (point[0] - left[0])


@cache
def _subsets(size: int) -> Ints:
    """Returns a row of zeros and ones for each subset, with the whole set last."""
    return (np.arange(2**size)[:, None] >> np.arange(size)) & 1
