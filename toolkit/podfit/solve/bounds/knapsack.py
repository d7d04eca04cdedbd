"""Prices patterns where there are too many to list: a branch and bound over many nodes at once, breadth first.

All bounds are in exact integers. HiGHS only suggests how to add up a node's limits into one (Glover, 1965).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from podfit.model.clock import tick
from podfit.rules.census import Ints, Mask
from podfit.solve.backends.linear import Program

WORTH_BITS = 30
"""One pod's worth must fit in so many bits."""
_DUAL_BITS, _RATIO_BITS = 64, 14
_MOST_BRANCHES = 2_000_000
_BEST = 6
"""How many patterns of one node pricing returns."""
NARROW, _HARDEST = 40, 8
"""The width of a search of all nodes, and how many nodes then get a search of their own."""
_GRID, _COARSE, _MOST_PAIRS = 1_024, 64, 3

Exact = NDArray[np.object_]


class Knapsacks(NamedTuple):
    demand: Ints
    """By class and limit."""
    room: Ints
    """By node and limit."""
    most: Ints
    """By node and class."""

    def copies(self, room: Ints, demand: Ints) -> Ints:
        """Returns how often the demand goes into each row of room."""
        used = demand > 0
        return np.asarray((room[:, used] // demand[used]).min(axis=1, initial=2**21))

    def are_full(self, nodes: Ints, counts: Ints) -> Mask:
        """Says for each pattern whether no further pod fits."""
        room, is_full = self.room[nodes] - counts @ self.demand, np.ones(len(nodes), dtype=np.bool_)
        for pod_class, demand in enumerate(self.demand):
            is_full &= (counts[:, pod_class] >= self.most[nodes, pod_class]) | (room < demand).any(axis=1)
        return is_full


class Priced(NamedTuple):
    nodes: Ints
    counts: Ints
    """A row for each pattern that was found, which counts each class."""
    ceilings: Ints
    """For each node, a worth that no pattern exceeds."""
    is_complete: bool


def best_patterns(knapsacks: Knapsacks, worth: Ints, floors: Ints, width: int) -> Priced:
    """Searches all nodes narrowly, and then those with the loosest ceilings one by one, at this width."""
    nodes, counts, ceilings, is_complete = patterns_above(knapsacks, worth, floors, NARROW)
    if is_complete or width <= NARROW:
        return Priced(nodes, counts, ceilings, is_complete)
    excess = (ceilings - floors) / np.maximum(floors, 1)
    for node in np.argsort(-excess)[: min(_HARDEST, np.count_nonzero(excess > 1e-4))].tolist():
        one = Knapsacks(knapsacks.demand, knapsacks.room[[node]], knapsacks.most[[node]])
        found = patterns_above(one, worth[[node]], floors[[node]], width)
        nodes, counts = np.append(nodes, found.nodes + node), np.vstack([counts, found.counts])
        ceilings[node] = min(ceilings[node], found.ceilings[0])
    return Priced(nodes, counts, ceilings, False)


def patterns_above(
    knapsacks: Knapsacks, worth: Ints, floors: Ints, width: int, *, every: bool = False
) -> Priced:
    """Finds each node's best patterns, or `every` one, among those that are worth more than its floor.

    `worth` is by node and class. At most `width` partial patterns of a node are followed, and the others only bound.
    """
    demand, room, most = knapsacks
    most = most if every else most * (worth > 0)
    worth = worth * (most > 0)
    duals = _duals(knapsacks := Knapsacks(demand, room, most), worth)
    weight, budget = _surrogate(knapsacks, duals)
    order = [k for k in np.argsort(-worth.max(axis=0, initial=0), kind="stable").tolist() if most[:, k].any()]
    surplus = np.maximum(worth - weight, 0) * most
    ratio = -(-(np.minimum(worth, weight) << _RATIO_BITS) // np.maximum(weight, 1))
    node, value, ceilings = np.arange(len(room)), np.zeros_like(budget), floors.copy()
    trail, is_complete = [], True
    pairs = _pairs(knapsacks) if len(room) == 1 else []
    completions = [_Completions(knapsacks, worth, duals, order, pair) for pair in pairs]
    budgets = [np.array([each.budget]) for each in completions]
    for step, pod_class in enumerate(order):
        tick()
        repeats = np.minimum(knapsacks.copies(room, demand[pod_class]), most[node, pod_class]) + 1
        if repeats.sum() > _MOST_BRANCHES:
            return Priced(node[:0], most[:0], np.maximum(floors, (worth * most).sum(axis=1)), False)
        parent = np.repeat(np.arange(len(node)), repeats)
        taken = np.arange(len(parent)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        node, room = node[parent], room[parent] - taken[:, None] * demand[pod_class]
        value = value[parent] + taken * worth[node, pod_class]
        budget = budget[parent] - taken * weight[node, pod_class]
        hope = value.copy()
        if later := order[step + 1 :]:
            by_weight = ((budget >> _RATIO_BITS) + 1) * ratio[:, later].max(axis=1)[node]
            by_number = knapsacks.copies(room, demand[later].min(axis=0)) * worth[:, later].max(axis=1)[node]
            hope += np.minimum(by_weight + surplus[:, later].sum(axis=1)[node], by_number)
        for number, each in enumerate(completions):
            budgets[number] = budgets[number][parent] - taken * each.weight[pod_class]
            np.minimum(hope, value + budgets[number] + each.after(step, room), out=hope)
        kept = np.flatnonzero(hope > floors[node])
        if np.bincount(node[kept], minlength=1).max() > width:
            kept = kept[np.lexsort((-value[kept], -hope[kept], node[kept]))]
            is_followed = _places(node[kept]) < width
            np.maximum.at(ceilings, node[kept[~is_followed]], hope[kept[~is_followed]])
            kept, is_complete = kept[is_followed], False
        node, room, value, budget = node[kept], room[kept], value[kept], budget[kept]
        budgets = [each[kept] for each in budgets]
        trail.append((pod_class, parent[kept], taken[kept]))
    np.maximum.at(ceilings, node, value)
    counts, at = np.zeros((len(node), len(demand)), dtype=np.int64), np.arange(len(node))
    for pod_class, parent, taken in reversed(trail):
        counts[:, pod_class], at = taken[at], parent[at]
    best_first = np.lexsort((-value, node))
    found = knapsacks.are_full(node, counts) if every else best_first[_places(node[best_first]) < _BEST]
    return Priced(node[found], counts[found], ceilings, is_complete)


def _places(nodes: Ints) -> Ints:
    """Numbers the entries of each node from 0. They must be sorted by node."""
    return np.arange(len(nodes)) - np.searchsorted(nodes, nodes)


def _duals(knapsacks: Knapsacks, worth: Ints) -> Exact:
    """Returns what one unit of each limit is worth on each node if pods may be split, in fixed point."""
    demand, room, most = knapsacks
    binds, (node, pod_class) = most @ demand.astype(float) > room, np.nonzero(worth)
    duals, scale = np.zeros(room.shape), float(worth.max(initial=1))
    if binds.any() and len(node):
        program, rows = Program(), np.zeros_like(room)
        cells = program.columns(most[node, pod_class], worth[node, pod_class] / scale)
        rows[binds] = program.rows(room[binds], np.maximum(room[binds], 1))
        program.put(rows[node], cells[:, None], demand[pod_class] * binds[node])
        if solution := program.solve():
            duals[binds] = solution.duals * scale
    return np.asarray(np.frompyfunc(int, 1, 1)(np.ldexp(duals, _DUAL_BITS)))


def _surrogate(knapsacks: Knapsacks, duals: Exact) -> tuple[Ints, Ints]:
    """Adds up each node's limits. Returns a weight by node and class, and each node's budget for it."""
    demand, room, most = knapsacks
    weight = ((duals @ demand.T.astype(object)) >> _DUAL_BITS) * (most > 0)
    budget = (duals * room.astype(object)).sum(axis=1) >> _DUAL_BITS
    # A lighter pod keeps the sum true, and this keeps it within 64 bits.
    weight = np.minimum(weight, 4 << WORTH_BITS).astype(np.int64)
    return weight, np.minimum(budget, (weight * most).sum(axis=1)).astype(np.int64)


class _Completions:
    """For one node, bounds what the classes after each step can add, by dynamic programming.

    It keeps two of the limits, on a grid, and charges for the others at their duals.
    """

    def __init__(
        self, knapsack: Knapsacks, worth: Ints, duals: Exact, order: list[int], kept: list[int]
    ) -> None:
        demand, (room,), (most,) = knapsack
        (self.weight,), (self.budget,) = _surrogate(knapsack, duals * ~np.isin(np.arange(len(room)), kept))
        self._kept, self._unit = kept, np.maximum(_units(knapsack)[kept], -(-room[kept] // _GRID))
        self._tables = [np.zeros(room[kept] // self._unit + 1, dtype=np.int64)]
        for pod_class in reversed(order[1:]):
            table, gain = self._tables[-1].copy(), worth[0, pod_class] - self.weight[pod_class]
            left, batch = most[pod_class] * (gain > 0), 1
            while batch := min(batch, left):
                (down, across), (height, width) = batch * (demand[pod_class, kept] // self._unit), table.shape
                with_batch = table[: height - down, : width - across] + batch * gain
                np.maximum(table[down:, across:], with_batch, out=table[down:, across:])
                left, batch = left - batch, batch * 2
            self._tables.append(table)

    def after(self, step: int, room: Ints) -> Ints:
        return np.asarray(self._tables[-1 - step][tuple((room[:, self._kept] // self._unit).T)])


def _units(knapsack: Knapsacks) -> Ints:
    return np.asarray(np.maximum(np.gcd.reduce(knapsack.demand[knapsack.most[0] > 0]), 1))


def _pairs(knapsack: Knapsacks) -> list[list[int]]:
    """Pairs the coarsest limit of one node, such as its GPUs, with each other one that can bind."""
    demand, (room,), (most,) = knapsack
    steps = room // _units(knapsack)
    binding = sorted(np.flatnonzero(most @ demand.astype(float) > room).tolist(), key=steps.item)
    return [[binding[0], other] for other in binding[1:] if steps[binding[0]] <= _COARSE][-_MOST_PAIRS:]
