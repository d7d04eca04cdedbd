"""The room that topology-aware scheduling has given to admitted pods. A queued job cannot have it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from podfit.model.quantity import CEILING, format_amount
from podfit.model.snapshot import Node, Pod
from podfit.model.tickets import Promise
from podfit.model.words import listed
from podfit.rules.batch import Batch
from podfit.rules.census import Census, Ints, Measure, Topology
from podfit.rules.conditions import Limit, domain_limits
from podfit.rules.rule import Column, Obstacle
from podfit.rules.state import State


class _Reserve(NamedTuple):
    """One resource in the domains of one topology that are owed any of it."""

    resource: str
    domains: Topology
    queued: Measure
    rooms: Ints
    """What is free in each domain, less what it owes."""
    owed_to: Sequence[str]


class Promises:
    def __init__(self, rule: str, census: Census, promises: Sequence[Promise]) -> None:
        self._rule, self._census = rule, census
        alike = defaultdict(list)
        for promise in promises:
            for resource in promise.amounts:
                alike[promise.levels, resource].append(promise)
        self._reserves = [self._reserve(*key, own) for key, own in alike.items()]

    def _reserve(self, levels: Sequence[str], resource: str, promises: Sequence[Promise]) -> _Reserve:
        census, owed, jobs = self._census, Counter[object](), defaultdict[object, dict[str, None]](dict)
        for promise in promises:
            owed[promise.values] += promise.amounts[resource]
            jobs[promise.values][f"`{promise.job}`"] = None
        nodes = census.snapshot.nodes
        domains = Topology(key if (key := tuple(map(n.labels.get, levels))) in owed else None for n in nodes)
        used = census.by_profile(resource, lambda profile: min(profile.requests.get(resource, 0), CEILING))
        free = [max(0, n.allocatable.get(resource, 0) - used.resident.item(n.index)) for n in nodes]
        rooms = [
            min(max(0, sum(free[node] for node in members) - owed[name]), CEILING - 1)
            for name, members in zip(domains.names, domains.members, strict=True)
        ]

        def weigh(pod: Pod) -> int:
            return used.weigh(pod) if pod.profile.ticket and not pod.profile.ticket.is_paid else 0

        queued = Measure(f"queued {resource}", weigh, census.zeros())
        names = [listed(jobs[name]) for name in domains.names]
        return _Reserve(resource, domains, queued, np.array(rooms, dtype=np.int64), names)

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        for resource, domains, queued, rooms, owed_to in self._reserves:
            if (domain := domains.domain_of[node.index]) >= 0 and (amount := queued.weigh(pod)):
                left = rooms.item(domain) - state.tally(queued, domains).at(node.index)
                if amount > left:
                    asked, spare = (format_amount(resource, max(each, 0)) for each in (amount, left))
                    cause = f"Kueue has promised the room to {owed_to[domain]}"
                    yield Obstacle(self._rule, cause, f"it needs {asked} {resource}, and that leaves {spare}")

    def limits(self, batch: Batch) -> Iterator[Limit]:
        for resource, domains, queued, rooms, _ in self._reserves:
            left = np.maximum(rooms - batch.start.tally(queued, domains).counts, 0)
            yield from domain_limits(f"unpromised {resource}", batch.weights(queued), domains, left)

    def columns(self) -> Iterator[Column]:
        return (each.domains.domain_of for each in self._reserves)
