"""Resources as arrays over all nodes."""

import numpy as np

from podfit.devices.needs import DeviceMatcher
from podfit.model.quantity import CEILING
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Census, Ints, Mask
from podfit.rules.node_resources import NodeResourcesFit
from podfit.rules.state import State


class Capacity:
    """Each node's allocatable and requested resources. Get it with `snapshot.derive(Capacity)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._each_node = snapshot.derive(Census).each_node
        self._rule = snapshot.derive(NodeResourcesFit)
        self._matcher = snapshot.derive(DeviceMatcher)
        self._allocatable: dict[str, Ints] = {}

    def allocatable(self, resource: str) -> Ints:
        if resource not in self._allocatable:
            amounts = [min(node.allocatable.get(resource, 0), CEILING - 1) for node in self._snapshot.nodes]
            self._allocatable[resource] = np.array(amounts, dtype=np.int64)
        return self._allocatable[resource]

    def used(self, resource: str, state: State) -> Ints:
        return state.tally(self._rule.measure(resource), self._each_node).counts

    def has_room(self, pod: Pod, resource: str, used: Ints) -> Mask:
        """Returns the nodes with room. A node that offers the resource as DRA devices passes: another rule tests it."""
        allocatable = self.allocatable(resource)
        room = used <= allocatable - min(pod.profile.requests[resource], CEILING)
        return room | (allocatable == 0) if resource in self._matcher.class_of_resource else room
