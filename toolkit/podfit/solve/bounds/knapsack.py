"""Prices patterns where there are too many to list: a branch and bound over many nodes at once, breadth first.

All bounds are in exact integers. HiGHS only suggests how to add up a node's limits into one (Glover, 1965).
"""

from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.rules.census import Ints, Mask
from podfit.solve.backends.linear import Program

WORTH_BITS = 30
"""One pod's worth must fit in so many bits."""
_DUAL_BITS, _RATIO_BITS = 64, 14
_MOST_BRANCHES = 2_000_000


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


def patterns_above(
    knapsacks: Knapsacks, worth: Ints, floors: Ints, width: int, *, every: bool = False
) -> Priced:
    """Finds each node's best patterns, or `every` one, among those that are worth more than its floor.

    `worth` is by node and class. At most `width` partial patterns of a node are followed, and the others only bound.
    """
    demand, room, most = knapsacks
    most = most if every else most * (worth > 0)
    worth = worth * (most > 0)
    weight, budget = _surrogate(Knapsacks(demand, room, most), worth)
    order = [k for k in np.argsort(-worth.max(axis=0, initial=0), kind="stable").tolist() if most[:, k].any()]
    surplus = np.maximum(worth - weight, 0) * most
    ratio = -(-(np.minimum(worth, weight) << _RATIO_BITS) // np.maximum(weight, 1))
    node, value, floors, ceilings = np.arange(len(room)), np.zeros_like(budget), floors.copy(), floors.copy()
    trail, is_complete = [], True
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
        if not every:
            np.maximum.at(floors, node, value - 1)
        kept = np.flatnonzero(hope > floors[node])
        if np.bincount(node[kept], minlength=1).max() > width:
            kept = kept[np.lexsort((-value[kept], -hope[kept], node[kept]))]
            is_followed = np.arange(len(kept)) - np.searchsorted(node[kept], node[kept]) < width
            np.maximum.at(ceilings, node[kept[~is_followed]], hope[kept[~is_followed]])
            kept, is_complete = kept[is_followed], False
        node, room, value, budget = node[kept], room[kept], value[kept], budget[kept]
        trail.append((pod_class, parent[kept], taken[kept]))
    np.maximum.at(ceilings, node, value)
    counts, at = np.zeros((len(node), len(demand)), dtype=np.int64), np.arange(len(node))
    for pod_class, parent, taken in reversed(trail):
        counts[:, pod_class], at = taken[at], parent[at]
    found = knapsacks.are_full(node, counts) if every else np.unique(node, return_index=True)[1]
    return Priced(node[found], counts[found], np.maximum(ceilings, floors + (not every)), is_complete)


def _surrogate(knapsacks: Knapsacks, worth: Ints) -> tuple[Ints, Ints]:
    """Returns a weight by node and class, and each node's budget for it, from the duals of split pods."""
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
    exact = np.frompyfunc(int, 1, 1)(np.ldexp(duals, _DUAL_BITS))
    weight = ((exact @ demand.T.astype(object)) >> _DUAL_BITS) * (most > 0)
    budget = (exact * room.astype(object)).sum(axis=1) >> _DUAL_BITS
    # A lighter pod keeps the sum true, and this keeps it within 64 bits.
    weight = np.minimum(weight, 4 << WORTH_BITS).astype(np.int64)
    return weight, np.minimum(budget, (weight * most).sum(axis=1)).astype(np.int64)
