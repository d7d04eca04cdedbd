"""NodeVolumeLimits: how many volumes a CSI driver can attach to a node."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from podfit.model import api
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.rules import smt
from podfit.rules.batch import Batch
from podfit.rules.census import Measure
from podfit.rules.conditions import Limit
from podfit.rules.encoding import Turn
from podfit.rules.rule import Column, LocalRule, Obstacle
from podfit.rules.state import State
from podfit.rules.volume_claims import class_name


class _Driver(NamedTuple):
    name: str
    most: dict[int, int]
    """By node. A node that is not here has no limit."""
    private: Measure
    """Volumes with one user."""
    shared: list[Measure]
    """The users of each other volume, which is attached once however many they are."""

    def concerns(self, pod: Pod) -> bool:
        return any(measure.weigh(pod) for measure in (self.private, *self.shared))


class NodeVolumeLimits(LocalRule):
    name = "NodeVolumeLimits"
    ignores_names = True

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._of_pod: dict[tuple[str, ...], list[_Driver]] = {}

    def concerns(self, pod: Pod) -> bool:
        return bool(self._of(pod)) and not self.skips(pod.profile)

    def signature(self, pod: Pod) -> Hashable:
        return tuple(
            (d.name, d.private.weigh(pod), *(m for m in d.shared if m.weigh(pod))) for d in self._of(pod)
        )

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        for driver in self._of(pod):
            most = driver.most.get(node.index)
            if most is None:
                continue
            attached = state.tally(driver.private, self.census.each_node).at(node.index)
            new = driver.private.weigh(pod)
            for users in driver.shared:
                if state.tally(users, self.census.each_node).at(node.index):
                    attached += 1
                else:
                    new += users.weigh(pod)
            if new and attached + new > most:
                detail = f"it needs {new}, with {attached} of {most} attached"
                yield Obstacle(
                    self.name, f"`{driver.name}` cannot attach more volumes", detail, attached + new - most
                )

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        conditions = []
        for driver in self._of(turn.pod):
            if node.index not in driver.most:
                continue
            attached = [turn.count(driver.private, self.census.each_node, node.index)]
            new: list[smt.Int] = [driver.private.weigh(turn.pod)]
            for users in driver.shared:
                there = smt.positive(turn.count(users, self.census.each_node, node.index))
                attached.append(smt.choose(there, 1))
                new.append(smt.choose(there, 0, users.weigh(turn.pod)))
            within = smt.at_most(smt.total(attached + new), driver.most[node.index])
            conditions.append(smt.implies(smt.positive(smt.total(new)), within))
        return smt.all_of(conditions)

    def limits(self, batch: Batch) -> Iterable[Limit]:
        for driver in {driver.name: driver for pod in batch.pods for driver in self._of(pod)}.values():
            nodes = np.array(list(driver.most))
            attached = batch.start.tally(driver.private, self.census.each_node).counts.copy()
            for users in driver.shared:
                attached += batch.start.tally(users, self.census.each_node).counts > 0
            room = np.maximum(np.array(list(driver.most.values())) - attached[nodes], 0)
            yield Limit(driver.private.name, self.demand(batch, driver.private), nodes, room)

    def displaces(self, rival: Pod, pod: Pod) -> float:
        return inf if rival.volumes or self._of(rival) else 0

    def watches(self, pod: Pod) -> Sequence[Measure]:
        """Returns the measures whose order matters: the first pod to attach a shared volume must pass the limit."""
        sharing = [driver for driver in self._of(pod) if any(users.weigh(pod) for users in driver.shared)]
        return self.order_among_profiles or [m for each in sharing for m in (each.private, *each.shared)]

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        return super().node_symmetry(batch) if any(map(self.watches, batch.pods)) else ()

    def node_signatures(self, batch: Batch) -> Iterable[Column]:
        return ([driver.most.get(node.index) for node in self.snapshot.nodes] for driver in self._drivers)

    def _of(self, pod: Pod) -> list[_Driver]:
        if pod.volumes not in self._of_pod:
            self._of_pod[pod.volumes] = [d for d in self._drivers if d.concerns(pod)] if pod.volumes else []
        return self._of_pod[pod.volumes]

    @cached_property
    def _drivers(self) -> list[_Driver]:
        most: dict[str, dict[int, int]] = defaultdict(dict)
        for name, report in self.snapshot.store.of(api.CSINode).items():
            for driver in report.spec.drivers if name in self.snapshot.node_by_name else ():
                if driver.allocatable and driver.allocatable.count is not None:
                    most[driver.name][self.snapshot.node_by_name[name].index] = driver.allocatable.count
        claims: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for key in self.census.volume_users if most else ():
            if volume := self._attachment(key):
                claims[volume.driver][volume.volume_handle].add(key)
        return [self._driver(name, limits, claims[name].values()) for name, limits in most.items()]

    def _driver(self, name: str, most: dict[int, int], volumes: Iterable[set[str]]) -> _Driver:
        private: set[str] = set()
        owners: set[Pod] = set()
        shared = []
        for keys in volumes:
            users = {pod for key in keys for pod in self.census.volume_users[key]}
            if len(users) > 1:
                shared.append(self._users(keys, users))
            else:
                private.add(min(keys))
                owners |= users
        measure = self.census.by_pod(
            f"volumes of {name}", lambda pod: len(private.intersection(pod.volumes)), owners
        )
        return _Driver(name, most, measure, shared)

    def _users(self, keys: set[str], users: set[Pod]) -> Measure:
        return self.census.by_pod(
            f"users of {min(keys)}", lambda pod: int(not keys.isdisjoint(pod.volumes)), users
        )

    def _attachment(self, key: str) -> api.CSISource | None:
        """Returns the driver and volume that a claim counts against. An unbound one uses its class's provisioner."""
        store, claim = self.snapshot.store, self.snapshot.volume_claims.get(key)
        if claim is None:
            return None
        if volume := store.of(api.PersistentVolume).get(claim.spec.volume_name):
            source = volume.spec.csi
            return source and api.CSISource(source.driver, source.volume_handle or volume.key)
        storage_class = store.of(api.StorageClass).get(class_name(claim))
        return api.CSISource(storage_class.provisioner, key) if storage_class else None
