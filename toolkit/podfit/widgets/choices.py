"""What the pickers offer for a cluster. Each list is worked out once, with `snapshot.derive`."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from podfit.devices.inventory import inventory
from podfit.model.snapshot import Node, Snapshot
from podfit.model.words import counted
from podfit.views.frames.cluster import model_of
from podfit.views.nodes.pools import POOL_LABELS, ZONE_LABELS, pool_of, zone_of
from podfit.workloads.adapter import Workload
from podfit.workloads.family import owners_in, pods_of


class Choice(NamedTuple):
    value: str
    """As an edit takes it."""
    hint: str = ""


Choices = Callable[[Snapshot], list[Choice]]


def nodes(snapshot: Snapshot) -> list[Choice]:
    return [
        Choice(node.name, " · ".join(filter(None, (zone_of(node), pool_of(node))))) for node in snapshot.nodes
    ]


def zones(snapshot: Snapshot) -> list[Choice]:
    return _selectors(snapshot.nodes, ZONE_LABELS, "whole zone")


def zone_names(snapshot: Snapshot) -> list[Choice]:
    return [Choice(name) for name in sorted(set(filter(None, map(zone_of, snapshot.nodes))))]


def node_groups(snapshot: Snapshot) -> list[Choice]:
    """Offers zones and pools as selectors, and then every node."""
    pools = _selectors(snapshot.nodes, POOL_LABELS, "whole pool")
    return [*snapshot.derive(zones), *pools, *snapshot.derive(nodes)]


def _selectors(members: Sequence[Node], keys: Sequence[str], what: str) -> list[Choice]:
    own = {next((key for key in keys if node.labels.get(key)), "") for node in members}
    sizes = Counter(f"{key}={node.labels[key]}" for key in own for node in members if node.labels.get(key))
    return [Choice(selector, f"{what}, {counted(size, 'node')}") for selector, size in sorted(sizes.items())]


def cordoned(snapshot: Snapshot) -> list[Choice]:
    names = {node.name for node in snapshot.nodes if any(taint.origin == "cordon" for taint in node.taints)}
    return [each for each in snapshot.derive(node_groups) if each.value in names or "=" in each.value]


def devices(snapshot: Snapshot) -> list[Choice]:
    """Offers device pools, and then every device."""
    found = inventory(snapshot).devices
    sizes = Counter(f"{device.driver}/{device.pool}" for device in found)
    pools = [Choice(pool, f"all {size:,} devices") for pool, size in sizes.items() if size > 1]
    return [*pools, *(Choice(device.id, model_of(device)) for device in found)]


def top_workloads(snapshot: Snapshot) -> dict[str, Workload]:
    """Returns the workloads that no other workload in the input controls."""
    owners = snapshot.derive(owners_in)
    return {
        name: each
        for name, each in sorted(owners.workloads.items())
        if not owners.nearest(owners.above(each)[1:])
    }


def scalable(snapshot: Snapshot) -> list[Choice]:
    tops = snapshot.derive(top_workloads).items()
    return [Choice(name, counted(each.size, each.unit)) for name, each in tops if each.size is not None]


def workloads(snapshot: Snapshot) -> list[Choice]:
    """Offers the workloads, those with the most pending pods first."""
    pending = {
        name: sum(pod.state == "pending" for pod in pods_of(snapshot, each))
        for name, each in snapshot.derive(top_workloads).items()
    }
    ranked = sorted(pending, key=lambda name: -pending[name])
    return [Choice(name, f"{pending[name]:,} pending" if pending[name] else "") for name in ranked]


def waiting_pods(snapshot: Snapshot) -> list[Choice]:
    return [
        Choice(pod.name, f"nominated to {pod.nominated}" if pod.nominated else pod.state)
        for pod in snapshot.waiting
    ]


def workloads_and_waiting_pods(snapshot: Snapshot) -> list[Choice]:
    return [*snapshot.derive(workloads), *snapshot.derive(waiting_pods)]


def scopes(snapshot: Snapshot) -> list[Choice]:
    sizes = Counter(pod.profile.namespace for pod in snapshot.pending)
    namespaces = [Choice(name, f"namespace, {size:,} pending") for name, size in sizes.most_common()]
    return [*namespaces, *snapshot.derive(workloads_and_waiting_pods)]


def pods_and_nodes(snapshot: Snapshot) -> list[Choice]:
    others = (pod for pod in snapshot.pods.values() if pod.holds_room)
    return [
        *snapshot.derive(waiting_pods),
        *snapshot.derive(nodes),
        *(Choice(pod.name, f"on {pod.node}") for pod in others),
    ]


def taints(snapshot: Snapshot) -> list[Choice]:
    on_nodes = Counter(taint.spelling for node in snapshot.nodes for taint in node.taints)
    on_devices = Counter(taint.spelling for device in inventory(snapshot).devices for taint in device.taints)
    return [
        Choice(spelling, f"on {counted(size, noun)}")
        for noun, sizes in (("node", on_nodes), ("device", on_devices))
        for spelling, size in sizes.most_common()
    ]
