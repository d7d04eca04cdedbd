"""Orders in which losing targets soon leaves too little room. They are guesses, for the oracle to confirm."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import numpy as np

from podfit.devices.inventory import inventory
from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.questions.taints_to_break.targets import Target, evictions, reach
from podfit.solve.core.limits import Floats
from podfit.solve.displacement.capacity import Capacity


def harmful_orders(
    capacity: Capacity, targets: Sequence[Target], counted: Collection[Pod]
) -> list[tuple[int, list[int]]]:
    """Returns orders of the targets, each after the number of them that should be enough, the smallest first."""
    found = []
    for evicted, room, elsewhere in _balances(capacity, targets, counted):
        tick()
        harm = evicted + room
        harm[np.where(evicted > 0, harm, -1).argmax()] = np.inf
        order = np.argsort(-harm, kind="stable")
        is_short = np.cumsum((evicted + room)[order]) > room.sum() + elsewhere
        if evicted.any():
            found.append((int(is_short.argmax()) + 1 if is_short.any() else len(targets), order.tolist()))
    return sorted(found, key=lambda each: each[0])


def _balances(
    capacity: Capacity, targets: Sequence[Target], counted: Collection[Pod]
) -> Iterator[tuple[Floats, Floats, float]]:
    """Yields, for each pod class and each resource: what each target evicts, the room it takes, and the rest."""
    evictor, pods = evictions(capacity, targets, counted)
    taker, nodes = reach(targets, but=inventory(capacity.stand_ins.before).exhausted)
    classes, rooms = capacity.pod_class[pods], capacity.limits
    by_class = ((classes == pod_class, most) for pod_class, most in enumerate(capacity.most))
    by_resource = (
        (
            rooms.demand[classes, rooms.limit_at[row, capacity.home[pods]]],
            rooms.room[row] * capacity.most.any(axis=0),
        )
        for row in np.flatnonzero(rooms.unit.any(axis=1)).tolist()
    )
    for load, room in chain(by_class, by_resource):
        evicted = np.bincount(evictor, load, len(targets)).astype(float)
        lost = np.bincount(taker, room[nodes], len(targets)).astype(float)
        yield evicted, lost, float(np.delete(room, nodes).sum(dtype=float))
