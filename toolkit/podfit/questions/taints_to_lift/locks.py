"""The taints whose lifting could matter to some pods, bundled by what they bar."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from podfit.devices.inventory import Device
from podfit.devices.needs import Alternative, Want
from podfit.model.clock import tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint, tolerated
from podfit.rules.census import Mask
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem


@dataclass(frozen=True, eq=False)
class Lock:
    """Taints that bar the very same things, so that lifting only some of them changes nothing."""

    taints: tuple[Taint, ...]
    cost: int
    nodes: frozenset[int]
    classes: frozenset[int]
    """The kinds of pod that it keeps off its node, or from being created there."""
    devices: frozenset[tuple[Device, Alternative]]

    @property
    def device(self) -> Device | None:
        """The one device that it bars, if that is all."""
        devices = {device for device, _ in self.devices}
        return devices.pop() if len(devices) == 1 == len(self.nodes) else None


def taints_of(locks: Iterable[Lock]) -> frozenset[Taint]:
    return frozenset(taint for lock in locks for taint in lock.taints)


def cost_of(locks: Iterable[Lock]) -> int:
    return sum(lock.cost for lock in locks)


class Locked:
    """Pods to place, where each taint in `costs` may be lifted at that cost.

    Each of the `daemons` exists, and must be placed, exactly when all of its taints are lifted.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        pods: Sequence[Pod],
        costs: Mapping[Taint, int],
        daemons: Mapping[Pod, frozenset[Taint]],
    ) -> None:
        self.snapshot, self.pods, self.costs, self.daemons = snapshot, pods, costs, daemons
        self.problem = Problem(
            State(snapshot),
            [*pods, *daemons],
            switchable=frozenset(costs),
            tag=lambda pod: pod.name if pod in daemons else None,
        )
        self.needed = self.problem.sizes * np.array([p not in daemons for p in self.problem.batch.pods], bool)
        """By kind, the pods that exist whatever is lifted."""

    def pods_under(self, lifted: frozenset[Taint]) -> list[Pod]:
        return [*self.pods, *(pod for pod, taints in self.daemons.items() if taints <= lifted)]

    @cached_property
    def locks(self) -> list[Lock]:
        """Lifting any other taint changes nothing for these pods."""
        bars: dict[Taint, set[Hashable]] = defaultdict(set)
        nodes: dict[Taint, set[int]] = defaultdict(set)
        for taint, node, barred in (*self._node_bars(), *self._device_bars()):
            bars[taint].add(barred)
            nodes[taint].add(node)
        bundles: dict[Hashable, list[Taint]] = defaultdict(list)
        for taint in self.costs:
            if taint in bars:
                # A cordon bars a spread domain only once its taint shows, so it may differ from the others.
                is_apart = taint.origin == "cordon" and self.honouring.any()
                bundles[frozenset(bars[taint]), frozenset(nodes[taint]), is_apart].append(taint)
        return [
            Lock(
                tuple(taints),
                sum(map(self.costs.__getitem__, taints)),
                frozenset(nodes[taints[0]]),
                frozenset(each for each in bars[taints[0]] if isinstance(each, int)),
                frozenset(each for each in bars[taints[0]] if isinstance(each, tuple)),
            )
            for taints in bundles.values()
        ]

    @cached_property
    def honouring(self) -> Mask:
        pods = self.problem.batch.pods
        return np.array([any(s.honours_taints for s in pod.profile.spread) for pod in pods], dtype=bool)

    def _node_bars(self) -> Iterator[tuple[Taint, int, int]]:
        problem, pods = self.problem, self.problem.batch.pods
        untolerated: dict[str, Mask] = {}
        for node in self.snapshot.nodes:
            tick()
            for taint in filter(self.costs.__contains__, node.taints):
                if taint.spelling not in untolerated:
                    bars = [not tolerated(pod.profile.spec.tolerations, taint) for pod in pods]
                    untolerated[taint.spelling] = np.array(bars, dtype=bool)
                concerned = (problem.most[:, node.index] > 0) | self.honouring
                for pod_class in np.flatnonzero(untolerated[taint.spelling] & concerned).tolist():
                    yield taint, node.index, pod_class
        for pod, taints in self.daemons.items():
            for taint in taints:
                yield taint, self.snapshot.node_by_name[taint.target].index, problem.class_of[pod]

    def _device_bars(self) -> Iterator[tuple[Taint, int, tuple[Device, Alternative]]]:
        catalog, ledger = self.problem.filters.devices.catalog, self.problem.start.ledger
        for node, devices in enumerate(catalog.inventory.on_node):
            if any(taint in self.costs for device in devices for taint in device.taints):
                tick()
                for alternative in self.alternatives_on(node):
                    for device in catalog.selected(alternative.selection, node):
                        for taint in filter(self.costs.__contains__, device.taints):
                            is_free = ledger.is_available(alternative, device)
                            if is_free and not tolerated(alternative.tolerations, taint):
                                yield taint, node, (device, alternative)

    @cached_property
    def claimants(self) -> list[list[int]]:
        """The kinds that ask for devices, grouped by what they ask for."""
        rule, groups = self.problem.filters.devices, defaultdict(list)
        for pod_class, pod in enumerate(self.problem.batch.pods):
            if rule.concerns(pod):
                groups[rule.signature(pod), rule.catalog.backed_requests(pod)].append(pod_class)
        return list(groups.values())

    def wants_on(self, node: int) -> list[tuple[list[int], Sequence[Want]]]:
        """The claimants that might go to the node, each with its claims there."""
        problem, catalog = self.problem, self.problem.filters.devices.catalog
        hopeful = problem.most[:, node].tolist()
        return [
            (same, catalog.wants(problem.classes[same[0]][0], self.snapshot.nodes[node]))
            for same in self.claimants
            if any(hopeful[pod_class] for pod_class in same)
        ]

    def alternatives_on(self, node: int) -> list[Alternative]:
        needs = dict.fromkeys(want.need for _, wants in self.wants_on(node) for want in wants)
        return list(dict.fromkeys(alternative for need in needs for alternative in need.alternatives))

    @cached_property
    def locks_on(self) -> dict[int, list[Lock]]:
        """By node, the cheapest first."""
        found = defaultdict(list)
        for lock in sorted(self.locks, key=lambda lock: lock.cost):
            for node in lock.nodes:
                found[node].append(lock)
        return dict(found)

    def used_by(self, plan: Plan) -> frozenset[Lock]:
        """The locks that bar a node or a device of the plan's own pods."""
        return frozenset(
            lock
            for pod, node, picks in plan.steps
            if node and pod not in self.daemons
            for lock in self.locks_on.get(node.index, ())
            if self.problem.class_of[pod] in lock.classes
            or any((pick.device, pick.alternative) in lock.devices for pick in picks)
        )

    def locks_in(self, plan: Plan) -> frozenset[Lock]:
        return frozenset(lock for lock in self.locks if lock.taints[0] in plan.lifted)
