"""What else a lifted taint lets in."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from itertools import compress

import numpy as np
import polars as pl

from podfit.asking.taint_subjects import claim_specs, requests, subjects
from podfit.devices.needs import Alternative, DeviceMatcher, Need
from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint, barring
from podfit.rules.census import Census, Ints
from podfit.rules.node_affinity import NodeAffinity
from podfit.views.frames.cluster import frame_of
from podfit.workloads.templates import target_node

_MOST_NAMES = 20


class _Hosts:
    """Says which nodes could run a pod if they were empty, once the taints, which are numbered, are lifted."""

    def __init__(self, snapshot: Snapshot, number: Mapping[Taint, int]) -> None:
        self._snapshot, self._number, self._gone = snapshot, number, set(number)
        self._matcher, self._affinity = snapshot.derive(DeviceMatcher), snapshot.derive(NodeAffinity)
        self._census = snapshot.derive(Census)
        self._lifted_from = [node for node in snapshot.nodes if not self._gone.isdisjoint(node.taints)]
        self._needs: dict[Pod, list[Need]] = {}
        self._bars: dict[Hashable, Ints] = {}
        self.kept_from = cache(self._kept_from)
        found: dict[Hashable, tuple[Pod, list[str]]] = {}
        for name, pod in snapshot.derive(subjects) if number else ():
            self._needs[pod] = needs = [self._matcher.need(spec) for spec in claim_specs(snapshot, pod)]
            sizes = *pod.profile.tested_requests.items(), *needs
            key = (
                pod.profile.spec.tolerations,
                pod.profile.spec.scheduler_name,
                self._affinity.signature(pod),
                sizes,
            )
            found.setdefault(key, (pod, []))[1].append(name)
        self.classes = list(found.values())
        """A pod of each class that is alike in this, and the names of the class's workloads."""

    def barring(self, pod: Pod) -> Ints:
        """Returns the numbers of the lifted taints that bar the pod from a node that suits it."""
        key, census = (pod.profile.spec.tolerations, pod.profile.spec.scheduler_name), self._census
        if key not in self._bars:
            bars = ((node.index, pod.profile.barred_by(node.taints)) for node in self._lifted_from)
            pairs = [
                (n, self._number[t]) for n, taints in bars if self._gone.issuperset(taints) for t in taints
            ]
            self._bars[key] = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        nodes, numbers = self._bars[key]
        holds = np.ones(len(nodes), dtype=np.bool_)
        for resource, amount in pod.profile.tested_requests.items():
            holds &= census.allocatable(resource)[nodes] >= amount
        # Only devices can change what the nodes' own amounts say.
        if self._needs[pod] or self._matcher.backed_requests(pod):
            holds[:] = [self._holds(pod, self._snapshot.nodes[node]) for node in nodes.tolist()]
        return np.asarray(numbers[holds & self._affinity.matching(pod)[nodes]])

    def suits(self, pod: Pod, node: Node) -> bool:
        is_open = self._gone.issuperset(pod.profile.barred_by(node.taints))
        return is_open and self._affinity.matching(pod)[node.index] and self._holds(pod, node)

    def _holds(self, pod: Pod, node: Node) -> bool:
        short = tuple(
            each for each in pod.profile.tested_requests.items() if each[1] > node.allocatable.get(each[0], 0)
        )
        if not all(self._matcher.backs(resource, node) for resource, _ in short):
            return False
        needs = [*self._needs[pod], *([self._matcher.backed_need(short)] if short else [])]
        return all(
            any(self._has(alternative, node) for alternative in request)
            for need in needs
            for request in need.requests
        )

    def _has(self, alternative: Alternative, node: Node) -> bool:
        selected = self._matcher.selected(alternative.selection, node.index)
        usable = [d for d in selected if self._gone.issuperset(barring(d.taints, alternative.tolerations))]
        return len(usable) >= (alternative.amount or len(selected) or 1)

    def _kept_from(self, name: str) -> set[str]:
        """Returns the workloads with no pod that suits the node. A device that spans nodes has no such name."""
        node = self._snapshot.node_by_name.get(name)
        every = {each for _, names in self.classes for each in names} if node else set()
        return every.difference(*(names for pod, names in self.classes if node and self.suits(pod, node)))


def admitted_frame(
    snapshot: Snapshot, lifted: Sequence[Taint], asked: Sequence[Pod], created: Sequence[Pod]
) -> pl.DataFrame:
    """Returns, for each taint, the workloads that it alone kept from a node or a device that suits them."""
    gone, own = set(lifted), {pod.workload or pod.name for pod in asked}
    matcher = snapshot.derive(DeviceMatcher)
    devices = [device for device in matcher.inventory.devices if not gone.isdisjoint(device.taints)]
    number = {taint: place for place, taint in enumerate(lifted)}
    hosts = _Hosts(snapshot, number)
    admissions = [(names, hosts.barring(pod)) for pod, names in hosts.classes]
    for device in devices:
        elsewhere = hosts.kept_from(device.node_name)
        for alternative, names in snapshot.derive(requests).items():
            if matcher.verdict(alternative.selection, device) is True:
                users = [
                    name for name in names if name not in elsewhere and "/resourceclaimtemplate/" not in name
                ]
                if gone.issuperset(bars := barring(device.taints, alternative.tolerations)):
                    admissions.append((users, np.array([number[taint] for taint in bars], dtype=np.int64)))
    admits = np.zeros((len(lifted), len(admissions)), dtype=np.bool_)
    for column, (_, taints) in enumerate(admissions):
        admits[taints, column] = True

    @cache
    def others(row: bytes) -> tuple[int, list[str]]:
        names = sorted({name for names, _ in compress(admissions, row) for name in names} - own)
        return len(names), [
            f"{name.partition('/')[0]}/{name.rpartition('/')[2]}" for name in names[:_MOST_NAMES]
        ]

    started = by_key(created, lambda pod: target_node(pod.source.spec))
    rows = (
        (
            taint.target,
            taint.spelling,
            *others(admits[number[taint]].tobytes()),
            [
                p.name
                for p in started[taint.target]
                if taint.origin == "node" and p.profile.barred_by([taint])
            ],
        )
        for taint in lifted
    )
    return frame_of(rows, target=str, taint=str, count=int, others=list[str], daemon_pods=list[str])
