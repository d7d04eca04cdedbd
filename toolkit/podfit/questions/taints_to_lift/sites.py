"""For each node with locks: the ways to lift them, and a bound on what the node then holds."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from podfit.devices.allocator import Allocator
from podfit.devices.inventory import Device
from podfit.devices.needs import Alternative
from podfit.model.clock import tick
from podfit.questions.taints_to_lift.locks import Lock, Locked, taints_of
from podfit.rules.census import Ints

_MOST_OPTIONS = 100
_Request = tuple[tuple[Alternative, tuple[Device, ...]], ...]
"""The alternatives that the node could serve with everything lifted, each with its usable devices."""


class Space(NamedTuple):
    """What some nodes hold at most: `most` of each kind, with `demand @ pods <= room`."""

    node: int
    """One of them, which is under the same shared limits as the rest."""
    most: Ints
    demand: Ints
    room: Sequence[int]


class Option(NamedTuple):
    locks: tuple[Lock, ...]
    space: Space


class Site(NamedTuple):
    options: list[Option]
    """The first lifts nothing. For every way to lift, one costs no more and holds no less."""
    unpriced: list[Lock]
    """Where there are too many ways, these are counted as lifted for free."""


def sites_of(locked: Locked) -> dict[int, Site]:
    daemons = defaultdict(list)
    for pod, taints in locked.daemons.items():
        daemons[locked.snapshot.node_by_name[min(taints).target].index].append(
            (locked.problem.class_of[pod], taints)
        )
    sites = {}
    for node in locked.locks_on:
        tick()
        holding = _Holding(locked, node)
        groups, unpriced = sorted(holding.groups(), key=lambda group: not group[0].classes), []
        while prod(len(group) + 1 for group in groups) > _MOST_OPTIONS:
            unpriced += groups.pop()
        options = []
        for counts in product(*(range(len(group) + 1) for group in groups)):
            locks = tuple(lock for group, count in zip(groups, counts, strict=True) for lock in group[:count])
            created = [pod_class for pod_class, taints in daemons[node] if taints <= taints_of(locks)]
            if space := holding.space({*locks, *unpriced}, created):
                options.append(Option(locks, space))
        sites[node] = Site(options, unpriced)
    return sites


class _Holding:
    """Devices are only counted here, which is a relaxation of every constraint on them."""

    def __init__(self, locked: Locked, node: int) -> None:
        problem, rule = locked.problem, locked.problem.filters.devices
        self._node, self._locks, self._most = node, locked.locks_on[node], problem.most[:, node]
        self._asked: dict[tuple[_Request, ...], list[int]] = defaultdict(list)
        for classes, wants in locked.wants_on(node) if any(lock.devices for lock in self._locks) else ():
            private = [want for want in wants if not rule.is_shared(want.claim)]
            usable = Allocator(rule.catalog, problem.start.ledger, private, node, problem.start.lifted).usable
            asked = tuple(
                tuple((a, tuple(usable(a))) for a in request if usable(a))
                for want in private
                for request in want.need.requests
            )
            self._asked[asked] += classes
        self._usable = dict(pair for requests in self._asked for request in requests for pair in request)
        taken = np.zeros_like(self._most)
        for requests, classes in self._asked.items():
            taken[classes] = sum(min((_taken(*pair) for pair in request), default=0) for request in requests)
        rows = np.flatnonzero(problem.limits.binds[:, node])
        self._demand = np.vstack([problem.limits.demand[:, problem.limits.limit_at[rows, node]].T, taken])
        self._room = problem.limits.room[rows, node].tolist()

    def groups(self) -> list[list[Lock]]:
        """Locks that count the same, the cheapest first."""
        groups: dict[Hashable, list[Lock]] = defaultdict(list)
        for lock in self._locks:
            key: Hashable = lock
            if device := lock.device:
                key = (
                    device.shareable,
                    tuple(
                        (
                            device in usable,
                            *(
                                other is lock or other
                                for other in self._locks
                                if (device, a) in other.devices
                            ),
                        )
                        for a, usable in self._usable.items()
                    ),
                )
            groups[key].append(lock)
        return list(groups.values())

    def space(self, lifted: set[Lock], created: Sequence[int]) -> Space | None:
        """None where the DaemonSet pods that are `created` do not fit."""
        most, kept = self._most.copy(), [lock for lock in self._locks if lock not in lifted]
        most[[pod_class for lock in kept for pod_class in lock.classes]] = 0
        usable = {
            a: {d for d in devices if not any((d, a) in lock.devices for lock in kept)}
            for a, devices in self._usable.items()
        }
        for requests, classes in self._asked.items():
            for copies in (copies for request in requests for copies in _copies(request, usable)):
                most[classes] = np.minimum(most[classes], copies)
        room = np.array([*self._room, len(set().union(*usable.values()))]) - self._demand[:, created].sum(
            axis=1
        )
        if not most[list(created)].all() or (room < 0).any():
            return None
        fitting = np.where(self._demand > 0, room[:, None] // np.maximum(self._demand, 1), most)
        most = np.minimum(most, fitting.min(axis=0))
        most[list(created)] = 1
        return Space(self._node, most, self._demand, room.tolist())


def _taken(alternative: Alternative, devices: Sequence[Device]) -> int:
    """The devices that one pod surely keeps from all others."""
    if alternative.admin or any(device.shareable for device in devices):
        return 0
    return alternative.amount or len(devices)


def _copies(request: _Request, usable: dict[Alternative, set[Device]]) -> Iterator[int]:
    """Bounds on how often the request can be served."""
    served = {a: _taken(a, devices) for a, devices in request if len(usable[a]) >= (a.amount or len(devices))}
    if all(served.values()):
        yield sum(len(usable[a]) // taken for a, taken in served.items())
        yield len(set().union(*map(usable.__getitem__, served))) // min(served.values(), default=1)
