"""What else a lifted taint lets in."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache

import polars as pl

from podfit.asking.taint_subjects import claim_specs, requests, subjects
from podfit.devices.needs import Alternative, DeviceMatcher, Need
from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint, barring
from podfit.rules.node_affinity import NodeAffinity
from podfit.views.frames.cluster import frame_of
from podfit.workloads.templates import target_node

_MOST_NAMES = 20


class _Hosts:
    """Says which nodes could run a pod if they were empty, once the taints are lifted."""

    def __init__(self, snapshot: Snapshot, gone: set[Taint]) -> None:
        self._snapshot, self._gone, self._matcher = snapshot, gone, snapshot.derive(DeviceMatcher)
        self._affinity = snapshot.derive(NodeAffinity)
        self._needs: dict[Pod, list[Need]] = {}
        self._bars: dict[Hashable, list[tuple[Taint, ...]]] = {}
        self.kept_from = cache(self._kept_from)
        found: dict[Hashable, tuple[Pod, list[str]]] = {}
        for name, pod in snapshot.derive(subjects) if gone else ():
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

    def bars(self, pod: Pod, nodes: Sequence[Node]) -> Iterator[tuple[Taint, ...]]:
        """Yields the taints that bar the pod from each node that suits it."""
        matching = self._affinity.matching(pod).tolist()
        key = pod.profile.spec.tolerations, pod.profile.spec.scheduler_name
        if key not in self._bars:
            self._bars[key] = [pod.profile.barred_by(node.taints) for node in nodes]
        for node, taints in zip(nodes, self._bars[key], strict=True):
            if taints and matching[node.index] and self._holds(pod, node):
                yield taints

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
    nodes = [node for node in snapshot.nodes if not gone.isdisjoint(node.taints)]
    audience: list[list[str]] = []
    admitted: dict[Taint, set[int]] = defaultdict(set)

    def admit(names: list[str], bars: Iterable[Sequence[Taint]]) -> None:
        audience.append(names)
        for taint in (taint for each in bars if gone.issuperset(each) for taint in each):
            admitted[taint].add(len(audience) - 1)

    hosts = _Hosts(snapshot, gone)
    for pod, names in hosts.classes if nodes else ():
        admit(names, hosts.bars(pod, nodes))
    for device in devices:
        elsewhere = hosts.kept_from(device.node_name)
        for alternative, names in snapshot.derive(requests).items():
            if matcher.verdict(alternative.selection, device) is True:
                users = [
                    name for name in names if name not in elsewhere and "/resourceclaimtemplate/" not in name
                ]
                admit(users, [barring(device.taints, alternative.tolerations)])

    @cache
    def others(groups: frozenset[int]) -> tuple[int, list[str]]:
        names = sorted({name for group in groups for name in audience[group]} - own)
        return len(names), [
            f"{name.partition('/')[0]}/{name.rpartition('/')[2]}" for name in names[:_MOST_NAMES]
        ]

    started = by_key(created, lambda pod: target_node(pod.source.spec))
    rows = (
        (
            taint.target,
            taint.spelling,
            *others(frozenset(admitted[taint])),
            [
                p.name
                for p in started[taint.target]
                if taint.origin == "node" and p.profile.barred_by([taint])
            ],
        )
        for taint in lifted
    )
    return frame_of(rows, target=str, taint=str, count=int, others=list[str], daemon_pods=list[str])
