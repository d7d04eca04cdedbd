"""Finds the best patterns, which are the ways to fill one bin, by branch and bound over many kinds of bin at once.

All bounds are in exact integers. HiGHS only suggests how to add up a bin's limits into one (Glover, 1965).
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from podfit.model.clock import tick
from podfit.rules.census import Ints, Mask
from podfit.solve.backends.linear import Program
from podfit.solve.core.limits import LimitTable

WORTH_BITS = 30
"""One item's worth must fit in so many bits."""
_DUAL_BITS, _RATIO_BITS = 64, 14
_MOST_BRANCHES, _MOST_COPIES = 2_000_000, 2**21
_GRID, _COARSE, _MOST_PAIRS = 1_024, 64, 3
_PRUNE_EVERY = 8
_KIND, _TRAIL, _VALUE, _BUDGETS = range(4)
"""The rows of an array of partial patterns. After what is left of each budget comes the room under each limit."""

Exact = NDArray[np.object_]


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
            demand, room, np.minimum(most, np.array([_copies(room.T, each) for each in demand]).T).clip(0)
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


class Priced(NamedTuple):
    patterns: Patterns
    ceilings: Ints
    """For each kind, a worth that no pattern exceeds. It is no less than the floor."""
    is_complete: Mask
    """For each kind, whether every pattern above its floor was found."""
    work: int
    """Steps of about a microsecond."""


def patterns_above(
    knapsacks: Knapsacks, worth: Ints, floors: Ints, *, width: int, keep: int, gives_up: bool = False
) -> Priced:
    """Finds the `keep` best patterns of each kind, among those that are worth more than its floor.

    `worth` is by kind and item, and an item that is worth nothing is left out. At most `width` partial patterns of a
    kind are followed, and the others only bound. With `gives_up`, a kind that has more gets no patterns.
    """
    demand, room, most = knapsacks = knapsacks._replace(most=knapsacks.most * (worth > 0))
    worth, kinds = worth * (most > 0), np.arange(len(room))
    order = [k for k in np.argsort(-worth.max(axis=0, initial=0), kind="stable").tolist() if most[:, k].any()]
    hopes = _Hopes(knapsacks, worth, order, is_priced=not gives_up)
    partial = np.vstack([kinds, np.full_like(kinds, -1), np.zeros_like(kinds), hopes.budgets, room.T])
    rooms, found = slice(_BUDGETS + len(hopes.budgets), None), _Found(floors, keep)
    unseen, work = floors.copy(), 2_000

    for step, item in enumerate(order):
        tick()
        work += 100 + partial.size // 300
        if step % _PRUNE_EVERY == 0 or np.bincount(partial[_KIND], minlength=1).max() > width:
            hope = hopes.of(partial, step)
            is_open = hope > np.maximum(found.floors[partial[_KIND]], partial[_VALUE])
            partial, hope = partial.compress(is_open, axis=1), hope[is_open]
            if (is_wide := np.bincount(partial[_KIND], minlength=1) > width).any():
                is_followed = ~is_wide[partial[_KIND]]
                if not gives_up:
                    is_followed = _are_best(partial[_KIND], hope + partial[_VALUE] * 1e-6, width)
                np.maximum.at(unseen, partial[_KIND, ~is_followed], hope[~is_followed])
                partial = partial.compress(is_followed, axis=1)
                work += 100 + len(hope) // 5
            if not partial.size:
                break
        parents = partial.compress((partial[rooms] >= demand[item, :, None]).all(axis=0), axis=1)
        repeats = np.minimum(_copies(parents[rooms], demand[item]), most[parents[_KIND], item])
        if repeats.sum() > _MOST_BRANCHES:
            np.maximum.at(unseen, partial[_KIND], hopes.of(partial, step))
            break
        children = np.repeat(parents, repeats, axis=1)
        taken = 1 + np.arange(children.shape[1]) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        children[_VALUE] += taken * worth[children[_KIND], item]
        children[_BUDGETS : rooms.start] -= taken * hopes.weights[:, children[_KIND], item]
        children[rooms] -= taken * demand[item, :, None]
        hope = hopes.of(children, step + 1)
        kept = np.flatnonzero(hope > found.floors[children[_KIND]])
        work += children.size // 100
        children = found.add(children.take(kept, axis=1), item, taken[kept])
        partial = np.hstack([partial, children.compress(hope[kept] > children[_VALUE], axis=1)])
    patterns, best = found.patterns()
    patterns = patterns.at((unseen == floors)[patterns.kinds]) if gives_up else patterns
    return Priced(patterns, np.maximum(unseen, best), np.maximum(unseen, found.floors) == floors, work)


def _copies(room: Ints, demand: Ints) -> Ints:
    """Returns how often the demand goes into each column of room."""
    copies = np.full(room.shape[1], _MOST_COPIES)
    for limit in np.flatnonzero(demand).tolist():
        np.minimum(copies, room[limit] // demand[limit], out=copies)
    return copies


def _are_best(kinds: Ints, merits: NDArray[np.number], count: int) -> Mask:
    """Marks the `count` entries of each kind that have the most merit."""
    order = np.argsort(kinds - merits / (2.0 * merits.max(initial=1)), kind="stable")
    sizes, is_best = np.bincount(kinds), np.zeros(len(kinds), dtype=np.bool_)
    is_best[order] = np.arange(len(kinds)) - np.repeat(np.cumsum(sizes) - sizes, sizes) < count
    return is_best


class _Found:
    """The best patterns so far. Once a kind has enough of them, its floor rises."""

    def __init__(self, floors: Ints, keep: int) -> None:
        self.floors, self._keep = floors.copy(), keep
        self._best = [np.zeros((_BUDGETS, 0), dtype=np.int64)]
        self._trail = [np.zeros((3, 0), dtype=np.int64)]
        """For each partial pattern: the one that it extends, the item, and how many it takes."""
        self._length = self._unsorted = 0

    def add(self, children: Ints, item: int, taken: Ints) -> Ints:
        """Records partial patterns that have just taken the item, and returns them with their places in the trail."""
        self._trail.append(np.stack([children[_TRAIL], np.full_like(taken, item), taken]))
        children[_TRAIL] = self._length + np.arange(len(taken))
        self._best.append(children[:_BUDGETS, children[_VALUE] > self.floors[children[_KIND]]])
        self._length, self._unsorted = self._length + len(taken), self._unsorted + self._best[-1].shape[1]
        if self._unsorted > max(self._keep, self._best[0].shape[1]):
            self._cull()
        return children

    def _cull(self) -> Ints:
        best = np.hstack(self._best)
        if best.shape[1] > self._keep:
            is_kept = _are_best(best[_KIND], best[_VALUE], self._keep)
            np.maximum.at(self.floors, best[_KIND, ~is_kept], best[_VALUE, ~is_kept])
            best = best[:, is_kept]
        self._best, self._unsorted = [best], 0
        return best

    def patterns(self) -> tuple[Patterns, Ints]:
        """Returns the patterns, and for each kind the most that any is worth."""
        (kinds, at, values), steps = self._cull(), list[list[Ints]]()
        trail, best = np.hstack([*self._trail, [[-1], [0], [0]]]), self.floors.copy()
        while not steps or (at >= 0).any():
            at, *step = trail[:, at]
            steps.append(step)
        np.maximum.at(best, kinds, values)
        return Patterns(kinds, *np.array(steps).transpose(1, 2, 0)), best


class _Hopes:
    """Bounds the worth that a partial pattern can reach with the items from some step on.

    Without `is_priced` it goes by their number alone, which needs no linear program.
    """

    def __init__(self, knapsacks: Knapsacks, worth: Ints, order: list[int], *, is_priced: bool) -> None:
        duals = _duals(knapsacks, worth * is_priced)
        weight, budget = _surrogate(knapsacks, duals)
        pairs = _pairs(knapsacks) if is_priced and len(worth) == 1 else []
        self._completions = [_Completions(knapsacks, worth, duals, order, pair) for pair in pairs]
        self.weights = np.stack([weight, *(each.weight[None] for each in self._completions)])
        self.budgets = np.stack([budget, *([each.budget] for each in self._completions)])

        def from_each_step(combine: np.ufunc, by_item: Ints) -> Ints:
            return np.asarray(combine.accumulate(by_item[order[::-1]])[::-1])

        ratio = -(-(np.minimum(worth, weight) << _RATIO_BITS) // np.maximum(weight, 1))
        self._ratio, self._worth = from_each_step(np.maximum, ratio.T), from_each_step(np.maximum, worth.T)
        self._surplus = from_each_step(np.add, (np.maximum(worth - weight, 0) * knapsacks.most).T)
        self._least = from_each_step(np.minimum, knapsacks.demand)

    def of(self, partial: Ints, step: int) -> Ints:
        if step == len(self._least):
            return np.array(partial[_VALUE])
        kinds, room = partial[_KIND], partial[_BUDGETS + len(self.budgets) :]
        by_weight = ((partial[_BUDGETS] >> _RATIO_BITS) + 1) * self._ratio[step, kinds]
        copies = _copies(room, self._least[step])
        more = np.minimum(by_weight + self._surplus[step, kinds], copies * self._worth[step, kinds])
        for budget, each in zip(partial[_BUDGETS + 1 :], self._completions, strict=False):
            np.minimum(more, budget + each.starting_at(step, room), out=more)
        return np.asarray(partial[_VALUE] + more)


def _duals(knapsacks: Knapsacks, worth: Ints) -> Exact:
    """Returns what one unit of each limit is worth in each kind of bin if items may be split, in fixed point."""
    demand, room, most = knapsacks
    binds, (kind, item) = most @ demand.astype(float) > room, np.nonzero(worth)
    duals, scale = np.zeros(room.shape), float(worth.max(initial=1))
    if binds.any() and len(kind):
        program, rows = Program(), np.zeros_like(room)
        cells = program.columns(most[kind, item], worth[kind, item] / scale)
        rows[binds] = program.rows(room[binds], np.maximum(room[binds], 1))
        program.put(rows[kind], cells[:, None], demand[item] * binds[kind])
        if solution := program.solve():
            duals[binds] = solution.duals * scale
    return np.asarray(np.frompyfunc(int, 1, 1)(np.ldexp(duals, _DUAL_BITS)))


def _surrogate(knapsacks: Knapsacks, duals: Exact) -> tuple[Ints, Ints]:
    """Adds up each kind's limits. Returns a weight by kind and item, and each kind's budget for it."""
    demand, room, most = knapsacks
    weight = ((duals @ demand.T.astype(object)) >> _DUAL_BITS) * (most > 0)
    budget = (duals * room.astype(object)).sum(axis=1) >> _DUAL_BITS
    # A lighter item keeps the sum true, and this keeps it within 64 bits.
    weight = np.minimum(weight, 4 << WORTH_BITS).astype(np.int64)
    return weight, np.minimum(budget, (weight * most).sum(axis=1)).astype(np.int64)


class _Completions:
    """For one bin, bounds what the items from each step on can add, by dynamic programming.

    It keeps two of the limits, on a grid, and charges for the others at their duals.
    """

    def __init__(
        self, knapsack: Knapsacks, worth: Ints, duals: Exact, order: list[int], kept: list[int]
    ) -> None:
        demand, (room,), (most,) = knapsack
        (self.weight,), (self.budget,) = _surrogate(knapsack, duals * ~np.isin(np.arange(len(room)), kept))
        self._kept, self._unit = kept, np.maximum(_units(knapsack)[kept], -(-room[kept] // _GRID))
        self._tables = [np.zeros(room[kept] // self._unit + 1, dtype=np.int64)]
        for item in reversed(order):
            table, gain = self._tables[-1].copy(), worth[0, item] - self.weight[item]
            left, batch = most[item] * (gain > 0), 1
            while batch := min(batch, left):
                (down, across), (height, width) = batch * (demand[item, kept] // self._unit), table.shape
                with_batch = table[: height - down, : width - across] + batch * gain
                np.maximum(table[down:, across:], with_batch, out=table[down:, across:])
                left, batch = left - batch, batch * 2
            self._tables.append(table)

    def starting_at(self, step: int, room: Ints) -> Ints:
        return np.asarray(self._tables[-1 - step][tuple(room[self._kept] // self._unit[:, None])])


def _units(knapsack: Knapsacks) -> Ints:
    return np.asarray(np.maximum(np.gcd.reduce(knapsack.demand[knapsack.most[0] > 0]), 1))


def _pairs(knapsack: Knapsacks) -> list[list[int]]:
    """Pairs the coarsest limit of one bin, such as its GPUs, with each other one that can bind."""
    demand, (room,), (most,) = knapsack
    steps = room // _units(knapsack)
    binding = sorted(np.flatnonzero(most @ demand.astype(float) > room).tolist(), key=steps.item)
    return [[binding[0], other] for other in binding[1:] if steps[binding[0]] <= _COARSE][-_MOST_PAIRS:]
