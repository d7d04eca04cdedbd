"""Resources as arrays over all nodes."""

import numpy as np

from podfit.devices.needs import Catalog
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Census, Ints, Mask
from podfit.rules.node_resources import NodeResourcesFit
from podfit.rules.state import State

# A hundred times this is still within 64 bits.
CEILING = 2**55


class Capacity:
    """Get it with `snapshot.derive(Capacity)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._each_node = snapshot.derive(Census).each_node
        self._rule = snapshot.derive(NodeResourcesFit)
        self._catalog = snapshot.derive(Catalog)
        self._wholes: dict[str, Ints] = {}

    def whole(self, resource: str) -> Ints:
        if resource not in self._wholes:
            amounts = [min(node.allocatable.get(resource, 0), CEILING - 1) for node in self._snapshot.nodes]
            self._wholes[resource] = np.array(amounts, dtype=np.int64)
        return self._wholes[resource]

    def used(self, resource: str, state: State) -> Ints:
        return state.tally(self._rule.measure(resource), self._each_node).counts

    def has_room(self, pod: Pod, resource: str, used: Ints) -> Mask:
        """Also true where the node has the resource as devices, which are another rule's business."""
        whole = self.whole(resource)
        room = used <= whole - min(pod.profile.requests[resource], CEILING)
        return room | (whole == 0) if resource in self._catalog.class_of_resource else room
