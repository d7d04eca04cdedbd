"""NodePorts: host ports."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from math import inf

import numpy as np

from podfit.model.caching import cached_method
from podfit.model.profile import HostPort, Profile
from podfit.model.snapshot import Node, Pod
from podfit.rules import smt
from podfit.rules.batch import Batch
from podfit.rules.census import Mask, Measure
from podfit.rules.conditions import Limit
from podfit.rules.encoding import Turn
from podfit.rules.exclusion import exclusion_limits
from podfit.rules.rule import Column, LocalRule, Obstacle
from podfit.rules.state import State

_EVERY_ADDRESS = "0.0.0.0"


class NodePorts(LocalRule):
    name = "NodePorts"
    ignores_names = True
    masks_suffice = True

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.profile.host_ports) and not self.skips(pod.profile)

    def signature(self, pod: Pod) -> Hashable:
        return pod.profile.host_ports

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        for port in pod.profile.host_ports:
            if state.tally(self._users(port), self.census.each_node).at(node.index):
                yield Obstacle(self.name, f"host port {port.port}/{port.protocol} is taken")

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        users = (
            turn.count(self._users(p), self.census.each_node, node.index) for p in turn.pod.profile.host_ports
        )
        return smt.all_of(smt.at_most(count, 0) for count in users)

    def candidates(self, pod: Pod, batch: Batch) -> Mask:
        return self.open_now(pod, batch.start)

    def open_now(self, pod: Pod, state: State) -> Mask:
        tallies = (state.tally(self._users(port), self.census.each_node) for port in pod.profile.host_ports)
        return np.asarray(np.all([tally.counts == 0 for tally in tallies], axis=0))

    def limits(self, batch: Batch) -> Iterable[Limit]:
        askers: dict[HostPort, list[int]] = defaultdict(list)
        for pod_class, pod in enumerate(batch.pods):
            for port in pod.profile.host_ports if self.concerns(pod) else ():
                askers[port].append(pod_class)
        rivals: dict[int, set[int]] = defaultdict(set)
        for port, classes in askers.items():
            users = self.demand(batch, self._users(port))
            for pod_class in classes:
                rivals[pod_class].update(users)
        return exclusion_limits("host ports", rivals, self.census.each_node, batch)

    def displaces(self, rival: Pod, pod: Pod) -> float:
        return inf if rival.profile.host_ports else 0

    def watches(self, pod: Pod) -> Sequence[Measure]:
        return self.order_among_profiles

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        return ()

    def node_signatures(self, batch: Batch) -> Iterable[Column]:
        return ()

    @cached_method
    def _users(self, port: HostPort) -> Measure:
        def clashes(profile: Profile) -> bool:
            return any(
                (other.protocol, other.port) == (port.protocol, port.port)
                and (other.address == port.address or _EVERY_ADDRESS in (other.address, port.address))
                for other in profile.host_ports
            )

        name = f"users of host port {port.port}/{port.protocol}"
        return self.census.by_profile(name, lambda profile: int(clashes(profile)))
