"""A cluster at other levels of utilisation, made of its own pods and copies of them."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from random import Random

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from podfit.devices.gpus import gpus_in
from podfit.devices.needs import DeviceMatcher
from podfit.edits.displace import evict, own_claims
from podfit.edits.lifecycle import staged
from podfit.model import api
from podfit.model.clock import paced
from podfit.model.errors import InputError
from podfit.model.naming import unused
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.rules.state import State
from podfit.scheduler.cycle import Cycle, Options
from podfit.scheduler.filtering import NodeFilter
from podfit.scheduler.scoring.plugin import Scoring
from podfit.views.nodes.usage import usage_of
from podfit.workloads.autoscalers import do_not_disrupt
from podfit.workloads.lookup import PodChoice, select_pods
from podfit.workloads.replicas import MOST_REPLICAS
from podfit.workloads.resolve import resolve

Floats = NDArray[np.float64]

_RESOURCES = ("cpu", "memory", "gpus", "pods")
_SPARE = 1.5
"""How many times over the copies could fill the cluster, since some of them will fit nowhere."""
_FEWEST_FILLERS = 150
_VARIETY = 2
"""A trial draws its new pods from a supply that is this many times as large."""


class PodSupply:
    """The cluster with its movable pods made pending, plus copies of pods to fill it and to arrive afterwards."""

    def __init__(self, snapshot: Snapshot, pods: PodChoice | None, new_pods: int | None) -> None:
        node_filter = NodeFilter(State(snapshot))
        usable = [
            p
            for p in paced(snapshot.pods.values())
            if _can_be_copied(snapshot, p) and node_filter.eligible(p).any()
        ]
        self.sample = sample = usable if pods is None else _among(snapshot, usable, pods)
        if not sample:
            raise InputError(
                "The study makes new pods by copying running or pending ones, and there is none to copy. It leaves "
                "out DaemonSet and mirror pods, members of groups, pods with volumes or named claims, and pods that "
                "no node accepts."
            )
        self.is_open = np.any(
            [node_filter.eligible(pod) for pod in {p.profile: p for p in sample}.values()], axis=0
        )
        """The nodes that could take one of the pods. Only these count towards utilisation."""
        self.allocatable = np.array(
            [_allocatable(snapshot, node) for node in snapshot.nodes], dtype=np.float64
        )
        typical = np.mean([_demand(snapshot, pod) for pod in paced(sample)], axis=0)
        room = int(1 / max(float(fullest(typical, self.allocatable[self.is_open].sum(axis=0))), 1e-6))
        self.new_pods = new_pods or max(round(min(room, MOST_REPLICAS) / 10), 5)
        movable = [
            pod
            for pod in paced(usable)
            if pod.owners
            and (node := snapshot.node_by_name.get(pod.node or ""))
            and node_filter.eligible(pod)[node.index]
        ]
        self.homes = {pod.name: pod.node or "" for pod in movable}
        fillers = math.ceil(min(max(room * _SPARE, _FEWEST_FILLERS), MOST_REPLICAS) / len(sample))
        arrivals = math.ceil(self.new_pods * _VARIETY / len(sample))
        store = evict(snapshot, movable)
        copies = list(paced(_copies(snapshot, sample, fillers + arrivals)))
        self.snapshot = resolve(store.put(copies).drop(store.of(api.ResourceQuota).values()), snapshot)
        names = [copy.key for copy in copies]
        self.fillers, self.arrivals = names[: fillers * len(sample)], names[fillers * len(sample) :]
        self.tainted = lru_cache(maxsize=8)(self._tainted)

    def _tainted(self, nodes: tuple[Node, ...], effect: str | None) -> Snapshot:
        return resolve(staged(self.snapshot.store, nodes, "candidate", effect), self.snapshot)


class Filling:
    """One way of filling the cluster: its own pods go back to their nodes, and then copies are scheduled."""

    def __init__(self, supply: PodSupply, scoring: Scoring, random: Random) -> None:
        self._supply, snapshot = supply, supply.snapshot
        self.state = State(snapshot)
        self._cycle = Cycle(self.state, Options(scoring=scoring, choices=supply.homes), random)
        self._queue = iter(
            [name for names in (supply.homes, supply.fillers) for name in _shuffled(names, random)]
        )
        self._used = np.array([_used(snapshot, node) for node in snapshot.nodes], dtype=np.float64)
        self._arrived: list[list[Pod]] = [[] for _ in snapshot.nodes]
        self._taken: list[frozenset[str]] = [frozenset() for _ in snapshot.nodes]

    @property
    def utilisation(self) -> float:
        is_open = self._supply.is_open
        return float(fullest(self._used[is_open].sum(axis=0), self._supply.allocatable[is_open].sum(axis=0)))

    def reach(self, level: float) -> bool:
        snapshot = self.state.snapshot
        while self.utilisation < level:
            name = next(self._queue, None)
            if name is None:
                return False
            if (placed := self._cycle.place(snapshot.pods[name])) and (node := placed.step.node):
                self._arrived[node.index].append(placed.step.pod)
                self._taken[node.index] |= {pick.device.id for pick in placed.step.picks}
                self._used[node.index] = _used(
                    snapshot, node, self._arrived[node.index], self._taken[node.index]
                )
        return True

    def emptiest(self, share: float) -> tuple[Node, ...]:
        """Returns the emptiest of the nodes that an autoscaler may disrupt."""
        snapshot, loads = self.state.snapshot, fullest(self._used, self._supply.allocatable)
        open_nodes = [node for node in snapshot.nodes if self._supply.is_open[node.index]]
        free = [
            node
            for node in open_nodes
            if not do_not_disrupt(node.source, snapshot)
            and not any(
                do_not_disrupt(p.source, snapshot)
                for p in (*snapshot.residents[node.index], *self._arrived[node.index])
            )
        ]
        if not free:
            raise InputError(
                "Every node is marked do-not-disrupt or holds such a pod. Name some in candidates=."
            )
        return tuple(
            sorted(free, key=lambda node: loads[node.index])[: max(round(len(open_nodes) * share), 1)]
        )


def fullest(used: Floats, allocatable: Floats) -> Floats:
    """Returns the utilisation of the most used resource."""
    return np.asarray(
        np.max(np.divide(used, allocatable, out=np.zeros_like(used), where=allocatable > 0), axis=-1)
    )


def _shuffled(names: Collection[str], random: Random) -> list[str]:
    return random.sample(list(names), len(names))


def _allocatable(snapshot: Snapshot, node: Node) -> list[int]:
    amounts = {**node.allocatable, "gpus": usage_of(snapshot, node).gpus}
    return [amounts.get(resource, 0) for resource in _RESOURCES]


def _used(
    snapshot: Snapshot, node: Node, arrivals: Sequence[Pod] = (), taken: frozenset[str] = frozenset()
) -> list[int]:
    usage = usage_of(snapshot, node, arrivals, taken)
    return [
        usage.gpus_used if resource == "gpus" else usage.requested.get(resource, 0) for resource in _RESOURCES
    ]


def _demand(snapshot: Snapshot, pod: Pod) -> list[float]:
    """Estimates a pod's requests. An estimate will do, since it only decides how many copies are made."""
    needs = (snapshot.derive(DeviceMatcher).need(snapshot.claims[key].spec) for key in pod.claims)
    firsts = (request[0] for need in needs for request in need.requests)
    claimed = sum(first.amount or 1 for first in firsts if "gpu" in first.device_class.split("."))
    amounts = {**pod.profile.requests, "gpus": gpus_in(pod.profile.requests) + claimed}
    return [float(amounts.get(resource, 0)) for resource in _RESOURCES]


def _among(snapshot: Snapshot, usable: Sequence[Pod], choice: PodChoice) -> list[Pod]:
    """Returns the usable pods that the choice names. Here a namespace or a selector includes running pods."""
    waiting = {pod.name: dataclasses.replace(pod, state="pending") for pod in usable}
    names = {
        pod.name
        for pod in select_pods(dataclasses.replace(snapshot, pods={**snapshot.pods, **waiting}), choice)
    }
    return [pod for pod in usable if pod.name in names]


def _can_be_copied(snapshot: Snapshot, pod: Pod) -> bool:
    templates, entries = snapshot.store.of(api.ResourceClaimTemplate), pod.source.spec.resource_claims
    return (
        pod.state in ("running", "pending")
        and not (pod.is_daemon or pod.is_mirror or pod.volumes or pod.groups)
        and all(key in snapshot.claims for key in own_claims(pod))
        and all(
            f"{pod.profile.namespace}/{each.resource_claim_template_name}" in templates for each in entries
        )
    )


def _copies(snapshot: Snapshot, sample: Sequence[Pod], rounds: int) -> Iterator[api.Pod]:
    """Yields copies of the pods. A copy keeps its controller, by which the scheduler spreads it."""
    for number, pod in itertools.product(range(rounds), sample):
        old, name = pod.source.metadata, unused(f"{pod.name}-copy-{number}", snapshot.pods).partition("/")[2]
        metadata = api.Metadata(name, old.namespace, labels=old.labels, owner_references=old.owner_references)
        yield api.Pod(api_version="v1", metadata=metadata, spec=replace(pod.source.spec, node_name=""))
