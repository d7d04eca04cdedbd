"""Groups nodes whose devices are alike for a batch, and bounds what each group can serve."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from podfit.devices.allocator import Allocator, is_slice, request_key
from podfit.devices.inventory import Device, Stock
from podfit.devices.needs import Alternative, DeviceMatcher, Need, PendingClaim
from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod
from podfit.rules.batch import Batch
from podfit.rules.census import Ints, Topology
from podfit.rules.conditions import Limit, Partitioned
from podfit.rules.dynamic_resources.cards import cards_of

_Request = list[tuple[Alternative, list[Device]]]
"""The alternatives that a node could serve, each with the devices that it could take."""
_Cost = Callable[[Alternative, Device], int]


class Layouts:
    def __init__(self, matcher: DeviceMatcher, batch: Batch, is_shared: Callable[[str], bool]) -> None:
        self._matcher, self._is_shared = matcher, is_shared
        self._start, self._switchable = batch.start, batch.switchable
        self._nodes = matcher.snapshot.nodes
        needs = dict.fromkeys(want.need for pod in batch.pods for want in matcher.own_wants(pod))
        backed = dict.fromkeys(item for pod in batch.pods for item in matcher.backed_requests(pod))
        needs |= dict.fromkeys(matcher.backed_need((item,)) for item in backed)
        self._backed = list(dict.fromkeys(resource for resource, _ in backed))
        self._selections = list(dict.fromkeys(a.selection for need in needs for a in need.alternatives))
        self._constraints = list({c.attribute: c for need in needs for c in need.constraints}.values())
        self._groups = Topology(map(self._layout, self._nodes))
        self._ranks: dict[Hashable, Ints] = {}
        self._options: dict[tuple[Need, int], list[_Request]] = {}

    def _layout(self, node: Node) -> Hashable:
        tick()
        devices, ledger = self._matcher.inventory.on_node[node.index], self._start.ledger
        names: dict[Hashable, int] = {}

        def local(thing: Hashable) -> int:
            """Values and stocks matter only by which devices have them in common."""
            return names.setdefault(thing, len(names))

        def describe(device: Device) -> Hashable:
            return (
                ledger.is_exhausted(device),
                tuple(t.spelling for t in device.taints if t not in self._start.lifted),
                tuple(tuple(map(local, sorted(c.values(device), key=str))) for c in self._constraints),
                tuple(
                    (local(stock), stock.name, amount, ledger.room(stock))
                    for stock, amount in device.counters
                ),
                device.shareable
                and (
                    ledger.is_used(device),
                    *device.source.capacity.items(),
                    *map(ledger.room, device.capacities),
                ),
            )

        position = {device: index for index, device in enumerate(devices)}
        selected = (
            tuple(map(position.get, self._matcher.selected(s, node.index)))
            for s in self._selections
            if devices
        )
        return (
            tuple(self._matcher.backs(r, node) for r in self._backed),
            node.index in self._matcher.inventory.broken_pools,
            tuple(map(describe, devices)),
            *selected,
        )

    def symmetry(self) -> list[Hashable]:
        """Returns a key for each node. Devices that other nodes reach too, and switchable taints, set a node apart."""
        return [
            (
                group,
                *(
                    (i, d)
                    for i, d in enumerate(devices)
                    if len(d.nodes) > 1 or not self._switchable.isdisjoint(d.taints)
                ),
            )
            for group, devices in zip(self._groups.domain_of, self._matcher.inventory.on_node, strict=True)
        ]

    def _private(self, pod: Pod, node: Node) -> list[PendingClaim]:
        """Returns the claims that are the pod's alone.

        A shared one can come from another node, so it bounds nothing.
        """
        return [want for want in self._matcher.wants(pod, node) if not self._is_shared(want.claim)]

    def _key(self, pod: Pod) -> Hashable:
        wants = self._matcher.own_wants(pod)
        return tuple(
            (self._is_shared(w.claim) and w.claim, w.need) for w in wants
        ), self._matcher.backed_requests(pod)

    def best_ranks(self, pod: Pod) -> Ints:
        """Returns a lower bound on the pod's sum of ranks on each node, or -1 where it gets no devices."""
        key = self._key(pod)
        if key not in self._ranks:
            ranks = [self._best_rank(pod, self._nodes[members[0]]) for members in self._groups.members]
            self._ranks[key] = np.array(ranks, dtype=np.int64)[self._groups.domains]
        return self._ranks[key]

    def _best_rank(self, pod: Pod, node: Node) -> int:
        wants, ledger = self._private(pod, node), self._start.ledger
        # Devices that serve a shared claim's first user would have served this one too, unless it takes them all.
        counted = [
            want
            for want in self._matcher.own_wants(pod)
            if self._is_shared(want.claim)
            and want.claim not in ledger.allocations
            and not want.need.takes_all
        ]
        for group in (wants, *([want] for want in counted)):
            if Allocator(self._matcher, ledger, group, node.index, self._start.lifted).first_fit() is None:
                return -1
        return sum(request[0][0].rank for want in wants for request in self._requests(want, node))

    def _requests(self, want: PendingClaim, node: Node) -> list[_Request]:
        key = (want.need, node.index)
        if key not in self._options:
            allocator = Allocator(self._matcher, self._start.ledger, [want], node.index, self._start.lifted)
            self._options[key] = [
                [
                    (alternative, usable)
                    for alternative in request
                    if (usable := allocator.usable(alternative))
                ]
                for request in want.need.requests
            ]
        return self._options[key]

    def limits(self, pods: Sequence[Pod]) -> Iterator[Limit]:
        classes: dict[Hashable, list[int]] = defaultdict(list)
        for pod_class, pod in enumerate(pods):
            if self._matcher.own_wants(pod) or self._matcher.backed_requests(pod):
                classes[self._key(pod)].append(pod_class)
        for members in self._groups.members:
            tick()
            node = self._nodes[members[0]]
            asked = [
                (same, [r for want in self._private(pods[same[0]], node) for r in self._requests(want, node)])
                for same in classes.values()
                if self.best_ranks(pods[same[0]])[node.index] >= 0
            ]
            for position, (name, cost, room) in enumerate(self._stocks([r for _, rs in asked for r in rs])):
                demand = {k: amount for same, rs in asked if (amount := _least_cost(rs, cost)) for k in same}
                yield Limit(
                    name, demand, np.array(members), np.full(len(members), room), is_resource=position == 0
                )
        if any(len(device.nodes) > 1 for device in self._matcher.inventory.devices):
            yield from self._spanning_limits(pods, list(classes.values()))

    def partitions(self, pods: Sequence[Pod]) -> Iterator[Partitioned]:
        """Yields each group's cards. A request that something other than a slice could serve needs nothing of them."""
        on_node = self._matcher.inventory.on_node
        for members in self._groups.members:
            tick()
            node, needs = self._nodes[members[0]], [Counter[Hashable]() for _ in pods]
            users: dict[Device, set[Hashable]] = defaultdict(set)
            for pod, own in zip(pods, needs, strict=True):
                for want in self._private(pod, node):
                    for request, options in zip(want.need.requests, self._requests(want, node), strict=True):
                        if options and all(
                            not a.admin and all(map(is_slice, usable)) for a, usable in options
                        ):
                            own[key := request_key(request)] += min(
                                a.amount or len(usable) for a, usable in options
                            )
                            for device in (device for _, usable in options for device in usable):
                                users[device].add(key)
            if users:
                yield Partitioned(
                    members, list(cards_of(on_node[node.index], users, self._start.ledger)), needs, on_node
                )

    def _stocks(self, requests: Sequence[_Request]) -> Iterator[tuple[str, _Cost, int]]:
        """Lists ways to add up what is taken: devices of a set, counters of one name, capacities of one name."""
        ledger = self._start.ledger
        sets = [frozenset(d for _, usable in request for d in usable) for request in requests]
        sets += [frozenset(usable) for request in requests for _, usable in request]
        everything = frozenset[Device]().union(*sets)
        for devices in dict.fromkeys((everything, *sets)):
            if whole := {d.id for d in devices if not d.shareable and not ledger.is_exhausted(d)}:
                yield "devices", _one_if_among(whole), len(whole)
        families: dict[tuple[str, bool], set[Stock]] = defaultdict(set)
        for device in everything:
            for stock in (*(stock for stock, _ in device.counters), *device.capacities):
                families[re.sub(r"[-_]?\d+$", "", stock.name), stock.is_counter].add(stock)
        for (name, _), stocks in sorted(families.items()):
            room = sum(max(ledger.room(stock), 0) for stock in stocks)
            if room < 2**62:
                yield f"device {name}", self._drawn_from(stocks), room

    def _drawn_from(self, stocks: set[Stock]) -> _Cost:
        def cost(alternative: Alternative, device: Device) -> int:
            draws = self._start.ledger.draws(alternative, device)
            return sum(
                n for stock, n in draws if stock in stocks and not (stock.is_counter and device.shareable)
            )

        return cost

    def _spanning_limits(self, pods: Sequence[Pod], classes: Sequence[list[int]]) -> Iterator[Limit]:
        """Yields limits that count a device once, where many nodes reach it and each node's own limit counts it."""
        asked = []
        for same in classes:
            for want in self._matcher.own_wants(pods[same[0]]):
                if not self._is_shared(want.claim):
                    asked += [(same, self._anywhere(request)) for request in want.need.requests]
        pools = dict.fromkeys(frozenset(d for _, usable in request for d in usable) for _, request in asked)
        for pool in pools:
            whole = {d.id for d in pool if not d.shareable and not self._start.ledger.is_exhausted(d)}
            if any(len(device.nodes) > 1 for device in pool):
                demand: dict[int, int] = defaultdict(int)
                for same, request in asked:
                    for pod_class in same if (amount := _least_cost([request], _one_if_among(whole))) else ():
                        demand[pod_class] += amount
                yield Limit("devices that span nodes", dict(demand), np.arange(len(self._nodes)), len(whole))

    def _anywhere(self, request: Sequence[Alternative]) -> _Request:
        options = []
        for alternative in request:
            selected = (self._matcher.selected(alternative.selection, node.index) for node in self._nodes)
            free = [d for d in set().union(*selected) if self._start.ledger.is_available(alternative, d)]
            options.append((alternative._replace(amount=alternative.amount or 1), free))
        return options


def _one_if_among(ids: set[str]) -> _Cost:
    return lambda _, device: int(device.id in ids)


def _least_cost(requests: Sequence[_Request], cost: _Cost) -> int:
    """Returns the least that serving each request can cost. Admin access takes nothing."""
    return sum(
        min(
            (
                0 if a.admin else sum(sorted(cost(a, device) for device in usable)[: a.amount])
                for a, usable in request
            ),
            default=0,
        )
        for request in requests
    )
