"""Counting arguments that a reader can check by hand: some pods need more than all the nodes that could take them have.

They are Hall's condition for the node pools that the pods select, on each limit alone. They need no solver, so
they give a verdict at once, and they explain it.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.model.keys import by_key
from podfit.rules.census import Ints, Mask
from podfit.solve.bounds.totals import Cut
from podfit.solve.core.incumbent import Incumbent
from podfit.solve.core.problem import Problem
from podfit.solve.core.scores import dot

_MOST_POOLS, _MOST_SIZES = 32, 64


class Shortfall(NamedTuple):
    """The pods with a `demand` can go only to these `nodes`, and together they demand more than the `room` there."""

    name: str
    """The name of the limit, such as `cpu`."""
    is_resource: bool
    demand: Ints
    """For one pod of each class."""
    nodes: Mask
    room: int
    size: int = 0
    """If this is not 0, each of the pods needs at least so much, and `demand` and `room` count pods of that size."""

    @property
    def cut(self) -> Cut:
        return Cut(tuple(self.demand.tolist()), self.room)


def bound_by_counting(incumbent: Incumbent) -> list[Shortfall]:
    """Lowers the bound on the first score, which must have no cost, and returns the shortfalls that it found."""
    problem, worth = incumbent.problem, incumbent.scores[0].worth
    found = list(shortfalls(problem, worth > 0))
    for each in found:
        incumbent.lower(0, each.cut.most(worth, problem.ceilings))
    return found


def shortfalls(problem: Problem, counted: Mask) -> Iterator[Shortfall]:
    """Yields shortfalls among the `counted` classes. Pods that fit on no node are in none."""
    limits, usable = problem.limits, problem.most > 0
    counted = counted & (problem.ceilings > 0)
    is_resource = np.isin(np.arange(len(limits.names)), limits.limit_at[limits.unit > 0]).tolist()
    resources = by_key(np.flatnonzero(is_resource).tolist(), limits.names.__getitem__)
    pools = _pools(problem, usable, counted) if resources else []
    for name, numbers in resources.items():
        demand, rooms = _demand_and_rooms(problem, usable, numbers)
        for confined in {(each & (demand > 0)).tobytes(): each for each in pools}.values():
            tick()
            yield from _of_resource(problem, usable, name, demand * confined, rooms)
    # The other limits matter here where they count pods, and where more pods wait than one class has places.
    asking = limits.demand * counted[:, None]
    places = (asking * problem.most.sum(axis=1)[:, None]).max(axis=0, initial=0)
    for number in np.flatnonzero((asking.max(axis=0, initial=0) == 1) & (problem.sizes @ asking > places)):
        tick()
        if not is_resource[number]:
            demand, rooms = _demand_and_rooms(problem, usable, [int(number)])
            yield from _if_short(problem, usable, limits.names[number], demand * counted, rooms)


def _pools(problem: Problem, usable: Mask, counted: Mask) -> list[Mask]:
    """Returns the counted classes, and for each set of nodes that many pods select, those that are confined to it."""
    selections: Counter[bytes] = Counter()
    for pod_class, nodes in enumerate(np.packbits(problem.candidates, axis=1)):
        selections[nodes.tobytes()] += problem.sizes.item(pod_class) * bool(counted[pod_class])
    packed = np.packbits(usable, axis=1)
    outside = (~np.frombuffer(nodes, dtype=np.uint8) for nodes, _ in selections.most_common(_MOST_POOLS))
    return [counted, *(counted & ~(packed & nodes).any(axis=1) for nodes in outside)]


def _demand_and_rooms(problem: Problem, usable: Mask, numbers: list[int]) -> tuple[Ints, Ints]:
    """Joins limits over different nodes. A class demands the least that it does on any node that it can use."""
    limits = problem.limits
    demand, rooms = limits.demand[:, numbers].max(axis=1), np.zeros(usable.shape[1], dtype=np.int64)
    is_unlimited = np.ones(len(rooms), dtype=np.bool_)
    for number in numbers:
        rows, nodes = np.nonzero(limits.limit_at == number)
        rooms[nodes] += limits.room[rows, nodes]
        is_unlimited[nodes] = False
        np.minimum(demand, limits.demand[:, number], out=demand, where=usable[:, nodes].any(axis=1))
    return demand * ~usable[:, is_unlimited].any(axis=1), rooms


def _of_resource(problem: Problem, usable: Mask, name: str, demand: Ints, rooms: Ints) -> Iterator[Shortfall]:
    """Yields the shortfall of the total, and that of the large pods, which a node holds only a whole number of."""
    if not demand.any():
        return
    for found in _if_short(problem, usable, name, demand, rooms):
        yield found._replace(is_resource=True)
    sizes = np.unique(demand[demand > 0])
    sizes = sizes[:: -(-len(sizes) // _MOST_SIZES), None]
    pods = (demand >= sizes) @ problem.sizes
    places = np.minimum(rooms[usable[demand > 0].any(axis=0)] // sizes, pods[0]).sum(axis=1)
    if (excess := pods - places).max() > 0:
        size = sizes.item(excess.argmax())
        for found in _if_short(problem, usable, name, (demand >= size).astype(np.int64), rooms // size):
            yield found._replace(is_resource=True, size=size)


def _if_short(problem: Problem, usable: Mask, name: str, demand: Ints, rooms: Ints) -> Iterator[Shortfall]:
    nodes = np.asarray(usable[demand > 0].any(axis=0))
    if dot(demand, problem.sizes) > (room := sum(rooms[nodes].tolist())):
        yield Shortfall(name, False, demand, nodes, room)
