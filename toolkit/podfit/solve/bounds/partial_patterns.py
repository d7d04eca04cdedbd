"""The tree that pricing searches, with bounds on what each branch could be worth.

All bounds are in exact integers. HiGHS only suggests how to add up a bin's limits into one (Glover, 1965).
"""

import numpy as np
from numpy.typing import NDArray

from podfit.rules.census import Ints, Mask
from podfit.solve.backends.linear import Program
from podfit.solve.bounds.knapsack import WORTH_BITS, Knapsacks, copies_in

KIND, TRAIL, VALUE, BUDGETS = range(4)
"""The first rows of an array that has a column for each partial pattern.

What is left of each budget is followed by the room under each limit, and by the bits of the items that may still come.
"""
_DUAL_BITS, _RATIO_BITS = 64, 14
_GRID, _COARSE, _MOST_PAIRS = 1_024, 64, 3
_FEW_CLIQUES = 4

Exact = NDArray[np.object_]


class PartialPatterns:
    """A partial pattern has decided on the items before some step of the `order`.

    Without `is_priced` its bound goes by the number of items alone, which needs no linear program.
    """

    def __init__(self, knapsacks: Knapsacks, worth: Ints, *, is_priced: bool) -> None:
        demand, room, most = knapsacks = knapsacks._replace(most=knapsacks.most * (worth > 0))
        self._worth = worth = worth * (most > 0)
        dearest = np.argsort(-worth.max(axis=0, initial=0), kind="stable").tolist()
        self.order = order = [item for item in dearest if most[:, item].any()]
        duals = _duals(knapsacks, worth * is_priced)
        weight, budget = _surrogate(knapsacks, duals)

        # Limits that admit one item at a time, as anti-affinity's do, can be very many. Bits take their place.
        is_clique = _are_cliques(knapsacks)
        members = (demand[:, is_clique] > 0).astype(np.float32)
        words = -(-len(demand) // 64) * bool(is_clique.any())
        self._rivals, allowed = _bits(members @ members.T > 0, words), _bits(most > 0, words)
        self._knapsacks = plain = Knapsacks(demand[:, ~is_clique], room[:, ~is_clique], most)

        pairs = _pairs(plain) if is_priced and len(worth) == 1 else []
        self._completions = [_Completions(plain, worth, duals[:, ~is_clique], order, pair) for pair in pairs]
        self._weights = np.stack([weight, *(each.weight[None] for each in self._completions)])
        budgets = np.vstack([budget, *(np.full(1, each.budget) for each in self._completions)])
        kinds = np.arange(len(room))
        self.roots: Ints = np.vstack(
            [kinds, np.full_like(kinds, -1), 0 * kinds, budgets, plain.room.T, allowed.T]
        )
        self._room = slice(BUDGETS + len(budgets), len(self.roots) - words)

        def from_each_step(combine: np.ufunc, by_item: Ints) -> Ints:
            return np.asarray(combine.accumulate(by_item[order[::-1]])[::-1])

        ratio = -(-(np.minimum(worth, weight) << _RATIO_BITS) // np.maximum(weight, 1))
        self._ratio, self._dearest = from_each_step(np.maximum, ratio.T), from_each_step(np.maximum, worth.T)
        self._surplus = from_each_step(np.add, (np.maximum(worth - weight, 0) * most).T)
        self._least, self._all_copies = (
            from_each_step(np.minimum, plain.demand),
            from_each_step(np.maximum, (worth * most).T),
        )
        self._own_bit = _bits(np.eye(len(demand), dtype=np.bool_), words)
        self._later = from_each_step(np.bitwise_or, self._own_bit)

    def parents(self, partial: Ints, item: int) -> tuple[Ints, Ints]:
        """Returns the partial patterns that have room for the item, and for how many of it."""
        demand, _, most = self._knapsacks
        fits = (partial[self._room] >= demand[item, :, None]).all(axis=0)
        if self._own_bit.size:
            fits &= partial[self._room.stop + item // 64] & self._own_bit[item, item // 64] != 0
        parents = partial.compress(fits, axis=1)
        return parents, np.minimum(copies_in(parents[self._room], demand[item]), most[parents[KIND], item])

    def children(self, parents: Ints, repeats: Ints, item: int) -> tuple[Ints, Ints]:
        """Returns each parent with each number of the item, and those numbers."""
        children = np.repeat(parents, repeats, axis=1)
        taken = 1 + np.arange(children.shape[1]) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        children[VALUE] += taken * self._worth[children[KIND], item]
        children[BUDGETS : self._room.start] -= taken * self._weights[:, children[KIND], item]
        children[self._room] -= taken * self._knapsacks.demand[item, :, None]
        children[self._room.stop :] &= ~self._rivals[item, :, None]
        return children, taken

    def hopes(self, partial: Ints, step: int) -> Ints:
        """Returns the most that each partial pattern could be worth, with the items from this step on."""
        if step == len(self.order):
            return np.array(partial[VALUE])
        kinds, room = partial[KIND], partial[self._room]
        by_weight = ((partial[BUDGETS] >> _RATIO_BITS) + 1) * self._ratio[step, kinds]
        by_number = copies_in(room, self._least[step]) * self._dearest[step, kinds]
        more = np.minimum(by_weight + self._surplus[step, kinds], by_number)
        for budget, each in zip(partial[BUDGETS + 1 :], self._completions, strict=False):
            np.minimum(more, budget + each.starting_at(step, room), out=more)
        if self._own_bit.size:
            left = (partial[self._room.stop :] & self._later[step, :, None]).view(np.uint64)
            np.minimum(
                more,
                np.bitwise_count(left).sum(axis=0, dtype=np.int64) * self._all_copies[step, kinds],
                out=more,
            )
        return np.asarray(partial[VALUE] + more)


def _are_cliques(knapsacks: Knapsacks) -> Mask:
    """Says for each limit whether no bin holds two items that count against it, unless only a few are like that."""
    demand, room, _ = knapsacks
    least = np.min(demand, axis=0, where=demand > 0, initial=np.iinfo(np.int64).max)
    is_clique = room.max(axis=0, initial=0) // 2 < least
    return np.asarray(is_clique & (is_clique.sum() > _FEW_CLIQUES))


def _bits(table: Mask, words: int) -> Ints:
    """Packs each row into so many words."""
    padded = np.pad(table, ((0, 0), (0, 63)))[:, : 64 * words]
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view("<i8")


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
    """Pairs the coarsest limit of one bin, such as its GPUs, with each other one that can bind, or else with itself."""
    demand, (room,), (most,) = knapsack
    steps = room // _units(knapsack)
    binding = sorted(np.flatnonzero(most @ demand.astype(float) > room).tolist(), key=steps.item)
    others = (binding[1:] or binding)[-_MOST_PAIRS:]
    return [[binding[0], other] for other in others if steps[binding[0]] <= _COARSE]
