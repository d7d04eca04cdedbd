"""NodeResourcesFit: cpu, memory, pod slots and every other resource that a node reports."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from math import ceil

import numpy as np

from podfit.devices.needs import DeviceMatcher
from podfit.model.caching import cached_method
from podfit.model.errors import InputError
from podfit.model.profile import Profile
from podfit.model.quantity import CEILING, format_amount
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import listed
from podfit.rules import smt
from podfit.rules.batch import Batch
from podfit.rules.census import Census, Ints, Mask, Measure
from podfit.rules.conditions import Limit
from podfit.rules.encoding import Turn
from podfit.rules.rule import Column, LocalRule, Obstacle
from podfit.rules.state import State

_MOST_PODS = 2**21
"""No search puts more pods than this on one node."""


class NodeResourcesFit(LocalRule):
    name = "NodeResourcesFit"
    ignores_names = True

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._matcher = snapshot.derive(DeviceMatcher)
        ignoring = [profile for profile in self.census.profiles if profile.scheduler.ignores_resources]
        self._ignored = {r for profile in ignoring for r in profile.requests if profile.scheduler.ignores(r)}
        self.limits_suffice = not (self._ignored and any(map(self._meets_ignorers, self.census.profiles)))

    def concerns(self, pod: Pod) -> bool:
        return not self.skips(pod.profile)

    def signature(self, pod: Pod) -> Hashable:
        return tuple(pod.profile.requests.items())

    def passes(self, pod: Pod, node: Node, state: State) -> bool:
        return not self._lacking(pod, node, state)

    def _lacking(self, pod: Pod, node: Node, state: State) -> list[tuple[str, int, int]]:
        """Returns each resource of which too little is free, with the amount asked for and the amount free."""
        has, index = node.allocatable.get, node.index
        return [
            (resource, amount, free)
            for resource, amount in self._asked(pod, node)
            if amount > (free := has(resource, 0) - self.used(resource, state).item(index))
        ]

    def clear_nodes(self, pod: Pod, state: State) -> Mask:
        mask = self.census.everywhere.covers.copy()
        for resource, amount in pod.profile.tested_requests.items():
            mask &= self.census.allocatable(resource) - self.used(resource, state) >= amount
        return mask

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        lacking = self._lacking(pod, node, state)
        if len(lacking) > 1:
            lacking.sort(key=lambda item: self._plenty(item[0], item[1], node))
        for resource, amount, free in lacking:
            yield _obstacle(resource, amount, free, node.allocatable.get(resource, 0))

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        return smt.all_of(
            smt.at_most(
                turn.count(self.measure(resource), self.census.each_node, node.index),
                node.allocatable.get(resource, 0) - amount,
            )
            for resource, amount in self._asked(turn.pod, node)
        )

    def limits(self, batch: Batch) -> Iterable[Limit]:
        for resource in sorted({resource for pod in batch.pods for resource in pod.profile.tested_requests}):
            whole = self.census.allocatable(resource)
            indexes = np.flatnonzero((whole > 0) | (resource not in self._matcher.class_of_resource))
            room = np.clip(whole - self.used(resource, batch.start), 0, CEILING - 1)[indexes]
            weights = batch.weights(self.measure(resource)).items()
            demand = {k: n for k, n in weights if not batch.classes[k][0].profile.scheduler.ignores(resource)}
            yield Limit(resource, demand, indexes, room, is_resource=True)

    def displaces(self, rival: Pod, pod: Pod) -> float:
        taken, asked = rival.profile.requests, pod.profile.requests.items()
        return max((ceil(taken.get(name, 0) / amount) for name, amount in asked if amount), default=0)

    def watches(self, pod: Pod) -> Sequence[Measure]:
        return [self.census.every_pod] if self._meets_ignorers(pod.profile) else ()

    def _meets_ignorers(self, profile: Profile) -> bool:
        """Says whether the pod needs room for a resource that others take without a test."""
        return not self._ignored.isdisjoint(profile.tested_requests)

    def node_signatures(self, batch: Batch) -> Iterable[Column]:
        yield [frozenset(node.allocatable.items()) for node in self.snapshot.nodes]

    def needs(self, pod: Pod) -> str:
        requests = pod.profile.tested_requests
        return listed(
            (f"{format_amount(r, n)} {r}" for r, n in requests.items() if r != "pods"), most=len(requests)
        )

    @cached_method
    def measure(self, resource: str) -> Measure:
        _refuse_overflow(self.census, resource)
        return self.census.by_profile(
            resource, lambda profile: min(profile.requests.get(resource, 0), CEILING)
        )

    def _asked(self, pod: Pod, node: Node) -> Iterable[tuple[str, int]]:
        """Returns the pod's requests, less those that this node serves with devices, which DynamicResources tests."""
        requests = pod.profile.tested_requests
        if self._matcher.class_of_resource.keys().isdisjoint(requests):
            return requests.items()
        return [item for item in requests.items() if not self._matcher.backs(item[0], node)]

    def _plenty(self, resource: str, amount: int, node: Node) -> tuple[bool, float, bool]:
        """Orders requests: what the node lacks wholly, then what the cluster has left for the fewest such pods."""
        return bool(node.allocatable.get(resource)), self._spare(resource) / amount, "/" not in resource

    @cached_method
    def _spare(self, resource: str) -> int:
        spare = self.census.allocatable(resource) - self.measure(resource).resident
        return int(sum(np.maximum(spare, 0).tolist()))

    def used(self, resource: str, state: State) -> Ints:
        return state.tally(self.measure(resource), self.census.each_node).counts


@lru_cache(maxsize=1024)
def _obstacle(resource: str, amount: int, free: int, whole: int) -> Obstacle:
    name, asked, has = NodeResourcesFit.name, format_amount(resource, amount), format_amount(resource, whole)
    if resource == "pods":
        return Obstacle(name, "no pod slot is free", f"the node has {has}")
    if not whole:
        return Obstacle(name, f"there is no {resource}", f"it needs {asked}", lasting=True)
    if amount > whole:
        detail = f"it needs {asked}, and the whole node has {has}"
        return Obstacle(name, f"there is too little {resource}", detail, amount - whole, lasting=True)
    detail = f"it needs {asked}, with {format_amount(resource, max(free, 0))} of {has} free"
    return Obstacle(name, f"too little {resource} is free", detail, amount - free)


def _refuse_overflow(census: Census, resource: str) -> None:
    """Raises where capping amounts at `CEILING`, or adding up a node's in 64 bits, could change an answer."""
    snapshot, loads = census.snapshot, Counter[str | None]()
    largest = max((profile.requests.get(resource, 0) for profile in census.profiles), default=0)
    for pod in snapshot.pods.values() if largest * len(snapshot.pods) >= 2**62 else ():
        loads[pod.node or pod.nominated] += min(pod.profile.requests.get(resource, 0), CEILING)
    for node in snapshot.nodes if loads or (census.allocatable(resource) >= CEILING).any() else ():
        is_vast = node.allocatable.get(resource, 0) >= CEILING
        if (is_vast and largest * min(node.allocatable.get("pods", 0), _MOST_PODS) >= CEILING) or (
            loads and loads[node.name] >= 2**62
        ):
            raise InputError(
                f"The amounts of {resource} are too large to add up exactly: pods ask for up to "
                f"{format_amount(resource, largest)} each, and those on {node.name} could total "
                f"{format_amount(resource, CEILING)} or more. Check their units."
            )
