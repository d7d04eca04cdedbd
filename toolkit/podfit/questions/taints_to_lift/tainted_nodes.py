"""For each tainted node: the ways to lift its taints, and a bound on what the node then holds."""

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
from podfit.model.keys import by_key
from podfit.questions.taints_to_lift.taint_classes import LiftingProblem, TaintClass, taints_of
from podfit.rules.census import Ints

_MOST_BUNDLES = 100
_Request = tuple[tuple[Alternative, tuple[Device, ...]], ...]
"""The alternatives that the node could serve with everything lifted, each with its usable devices."""


class Capacity(NamedTuple):
    """What some nodes hold at most: `most` of each class of pod, with `demand @ pods <= room`."""

    node: int
    """One of the nodes, which is under the same shared limits as the rest."""
    most: Ints
    demand: Ints
    room: Sequence[int]


class Bundle(NamedTuple):
    """Some options of one node, and what the node holds once they are lifted."""

    options: tuple[TaintClass, ...]
    capacity: Capacity


class TaintedNode(NamedTuple):
    bundles: list[Bundle]
    """The first lifts nothing. For every way to lift, some bundle costs no more and holds no less."""
    assumed: list[TaintClass]
    """Where there would be too many bundles, these options are counted as lifted for free."""


def tainted_nodes(lifting: LiftingProblem) -> dict[int, TaintedNode]:
    daemons = by_key(lifting.daemons.items(), lambda each: min(each[1]).target)
    tainted = {}
    for node in lifting.options_on:
        tick()
        counter, own = _NodeCapacity(lifting, node), daemons[lifting.snapshot.nodes[node].name]
        groups, assumed = sorted(counter.groups(), key=lambda group: not group[0].classes), []
        while prod(len(group) + 1 for group in groups) > _MOST_BUNDLES:
            assumed += groups.pop()
        bundles = []
        for counts in product(*(range(len(group) + 1) for group in groups)):
            options = tuple(
                option for group, count in zip(groups, counts, strict=True) for option in group[:count]
            )
            created = [lifting.problem.class_of[pod] for pod, taints in own if taints <= taints_of(options)]
            if capacity := counter.capacity({*options, *assumed}, created):
                bundles.append(Bundle(options, capacity))
        tainted[node] = TaintedNode(bundles, assumed)
    return tainted


class _NodeCapacity:
    """What one node holds under each lifting. It only counts devices, which relaxes every constraint on them."""

    def __init__(self, lifting: LiftingProblem, node: int) -> None:
        problem, rule = lifting.problem, lifting.problem.filters.devices
        self._node, self._options, self._most = node, lifting.options_on[node], problem.most[:, node]
        self._asked: dict[tuple[_Request, ...], list[int]] = defaultdict(list)
        for classes, wants in (
            lifting.wants_on(node) if any(option.devices for option in self._options) else ()
        ):
            private = [want for want in wants if not rule.is_shared(want.claim)]
            usable = Allocator(rule.matcher, problem.start.ledger, private, node, problem.start.lifted).usable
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
        rows = np.flatnonzero(lifting.joint_limits[:, node])
        self._demand = np.vstack([problem.limits.demand[:, problem.limits.limit_at[rows, node]].T, taken])
        self._room = problem.limits.room[rows, node].tolist()

    def groups(self) -> list[list[TaintClass]]:
        """Returns the groups of options that count the same, each with the cheapest first."""
        return list(by_key(self._options, self._effect).values())

    def _effect(self, option: TaintClass) -> Hashable:
        """Returns a value that options share if each bars one device, and the counts cannot tell those apart."""
        if not (device := option.device):
            return option
        uses = []
        for alternative, usable in self._usable.items():
            bars = (other for other in self._options if (device, alternative) in other.devices)
            uses.append((device in usable, *(other is option or other for other in bars)))
        return device.shareable, tuple(uses)

    def capacity(self, lifted: set[TaintClass], created: Sequence[int]) -> Capacity | None:
        """Returns what the node holds, or None if the DaemonSet pods that are `created` do not fit."""
        most, kept = self._most.copy(), [option for option in self._options if option not in lifted]
        most[[pod_class for option in kept for pod_class in option.classes]] = 0
        usable = {
            a: {d for d in devices if not any((d, a) in option.devices for option in kept)}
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
        return Capacity(self._node, most, self._demand, room.tolist())


def _taken(alternative: Alternative, devices: Sequence[Device]) -> int:
    """Returns how many devices one pod surely keeps from all others."""
    if alternative.admin or any(device.shareable for device in devices):
        return 0
    return alternative.amount or len(devices)


def _copies(request: _Request, usable: dict[Alternative, set[Device]]) -> Iterator[int]:
    """Yields bounds on how often the request can be served."""
    served = {a: _taken(a, devices) for a, devices in request if len(usable[a]) >= (a.amount or len(devices))}
    if all(served.values()):
        yield sum(len(usable[a]) // taken for a, taken in served.items())
        yield len(set().union(*map(usable.__getitem__, served))) // min(served.values(), default=1)
