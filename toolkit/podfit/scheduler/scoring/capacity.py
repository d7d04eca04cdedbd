"""Resources as arrays over all nodes."""

from podfit.devices.needs import DeviceMatcher
from podfit.model.caching import cached_method
from podfit.model.quantity import CEILING
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.census import Census, Ints, Mask
from podfit.rules.node_resources import NodeResourcesFit
from podfit.rules.state import State


class Capacity:
    """Each node's allocatable and requested resources. Get it with `snapshot.derive(Capacity)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._census = snapshot.derive(Census)
        self._rule = snapshot.derive(NodeResourcesFit)
        self._matcher = snapshot.derive(DeviceMatcher)

    @cached_method
    def allocatable(self, resource: str) -> Ints:
        return self._census.allocatable(resource).clip(max=CEILING - 1)

    def used(self, resource: str, state: State) -> Ints:
        return self._rule.used(resource, state)

    def has_room(self, pod: Pod, resource: str, used: Ints) -> Mask:
        """Returns the nodes with room. A node that offers the resource as DRA devices passes: another rule tests it."""
        allocatable = self.allocatable(resource)
        room = used <= allocatable - min(pod.profile.requests[resource], CEILING)
        return room | (allocatable == 0) if resource in self._matcher.class_of_resource else room
