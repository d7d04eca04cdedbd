"""Which nodes, and which devices, can change places together with the pods that hold them.

The rules say which nodes and pods they cannot tell apart. This module adds who holds which device.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from podfit.devices.inventory import Device, inventory
from podfit.devices.needs import DeviceMatcher
from podfit.model import api
from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import is_cordon
from podfit.rules.census import Topology
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.problem import with_mates
from podfit.solve.core.symmetry import node_classes_with_residents
from podfit.solve.displacement.stand_ins import StandIns


class Symmetry:
    """`role` is what the question sees in a pod besides the rules, such as whether it may be evicted."""

    def __init__(self, stand_ins: StandIns, role: Callable[[Pod], Hashable]) -> None:
        self._stand_ins, self._role, self._before = stand_ins, role, stand_ins.before
        self._filters = stand_ins.snapshot.derive(Filters)
        self._matcher = stand_ins.snapshot.derive(DeviceMatcher)
        # A group may need its pending members to start again.
        placeable = with_mates(stand_ins.snapshot, stand_ins.of.values())
        self._classes = list({self._filters.class_of(pod): pod for pod in placeable}.values())
        self._needs = dict.fromkeys(need for pod in self._classes for need in self._filters.device_needs(pod))
        self._holds = _holds(self._before)
        self._inventory = inventory(self._before)
        self._numbers: dict[Hashable, int] = {}
        self._users: dict[str, list[Pod]] = {}
        for pod in self._before.pods.values():
            for key in pod.claims if pod.state != "ended" else ():
                self._users.setdefault(key, []).append(pod)
        self._pods = {pod: self._pod(pod) for pods in self._before.residents for pod in pods}
        # What an inexact stand-in lacks could tell any two nodes, or devices, apart.
        self._is_unknown = bool(stand_ins.inexact)

    def nodes(self, marks: Sequence[Hashable]) -> Topology:
        """Groups the nodes into equivalence classes. Nodes with different `marks` are never in one class."""
        if self._is_unknown:
            return Topology(range(len(marks)))
        residents = list(zip(marks, map(self._node, self._before.nodes), strict=True))
        return node_classes_with_residents(State(self._filters.snapshot), self._classes, residents)

    def position(self, device: Device | None) -> int | None:
        """Returns the device's index on the one node that has it. Equivalent nodes agree at each index."""
        if device is None or not (device.nodes and self._is_own(device)):
            return None
        devices = self._inventory.on_node[min(device.nodes)]
        return devices.index(device) if device in devices else None

    def device(self, device: Device | None) -> Hashable:
        """Returns a value that two devices of one node share if they can change places."""
        if device is None:
            return None
        if self._is_unknown or device.counters or device.shareable or not self._is_own(device):
            return device.id
        matcher, needs = self._matcher, self._needs
        return (
            tuple(matcher.verdict(a.selection, device) is True for need in needs for a in need.alternatives),
            tuple(constraint.values(device) for need in needs for constraint in need.constraints),
            tuple(taint.spelling for taint in device.taints),
            self._holder(device),
        )

    def _is_own(self, device: Device) -> bool:
        return self._stand_ins.pool_nodes.get(f"{device.driver}/{device.pool}") is not None

    def _holder(self, device: Device) -> Hashable:
        """Describes who holds the device. Equivalent pods with one device each change places with those."""
        found = []
        for key, held in self._holds.get(device.id, ()):
            claim, users = self._before.claims[key], self._users.get(key, [])
            assert claim.status.allocation
            is_single = (
                len(claim.status.allocation.devices.results) == 1 and len(claim.status.reserved_for) <= 1
            )
            is_single &= len(users) == 1 and len(users[0].claims) == 1 and users[0].node == device.node_name
            found.append((self._pods.get(users[0], key) if is_single else key, self._allocation(held, claim)))
        return tuple(found)

    def _allocation(self, held: api.AllocatedDevice, claim: api.ResourceClaim) -> Hashable:
        need = self._matcher.need(claim.spec)
        capacity = tuple(sorted((held.consumed_capacity or {}).items()))
        return (
            held.request,
            held.admin_access,
            held.tolerations,
            capacity,
            need,
            len(claim.status.reserved_for),
        )

    def _pod(self, pod: Pod) -> int:
        tick()
        stand_in = self._stand_ins.of.get(pod)
        description = (
            *(self._role(pod), pod.state, bool(pod.owners), pod.is_daemon, pod.is_mirror),
            self._filters.resident_class_of(pod),
            stand_in and self._filters.class_of(stand_in),
            pod.name if self._reaches_other_nodes(pod) else len(pod.claims),
        )
        return self._numbers.setdefault(description, len(self._numbers))

    def _reaches_other_nodes(self, pod: Pod) -> bool:
        """Says whether the pod holds a shared claim, or a device that other nodes can reach."""
        for key in filter(self._before.claims.__contains__, pod.claims):
            allocation = self._before.claims[key].status.allocation
            pools = (
                {f"{held.driver}/{held.pool}" for held in allocation.devices.results} if allocation else ()
            )
            if len(self._users[key]) > 1 or any(self._stand_ins.pool_nodes.get(p) != pod.node for p in pools):
                return True
        return False

    def _node(self, node: Node) -> Hashable:
        residents = self._before.residents[node.index]
        owners: dict[Hashable, int] = {}

        def held_by(key: str) -> Hashable:
            users = self._users.get(key, [])
            if len(users) != 1 or users[0].node != node.name or users[0] not in self._pods:
                return key
            return (
                owners.setdefault(users[0], len(owners)),
                owners.setdefault(key, len(owners)),
                self._pods[users[0]],
            )

        devices = tuple(
            tuple(
                (held_by(key), self._allocation(held, self._before.claims[key]))
                for key, held in self._holds.get(d.id, ())
            )
            for d in self._inventory.on_node[node.index]
            if self._is_own(d)
        )
        return (
            tuple(taint.spelling for taint in node.taints),
            any(map(is_cordon, node.source.spec.taints)),
            frozenset(Counter(map(self._pods.__getitem__, residents)).items()),
            devices,
        )


def _holds(snapshot: Snapshot) -> dict[str, list[tuple[str, api.AllocatedDevice]]]:
    """Lists for each device the claims that were given it, each with the entry of its allocation."""
    found: dict[str, list[tuple[str, api.AllocatedDevice]]] = {}
    for key, claim in snapshot.claims.items():
        for held in claim.status.allocation.devices.results if claim.status.allocation else ():
            found.setdefault(held.id, []).append((key, held))
    return found
