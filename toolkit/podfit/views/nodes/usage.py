"""How full each node is."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from podfit.devices.inventory import inventory
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.views.nodes.gpus import gpus_in, physical_gpus


class Usage(NamedTuple):
    requested: Mapping[str, int]
    gpus: int
    gpus_used: int


def usage_of(
    snapshot: Snapshot, node: Node, arrivals: Iterable[Pod] = (), taken: frozenset[str] = frozenset()
) -> Usage:
    """Adds up what the node's pods use, together with `arrivals` and the device ids that they have `taken`."""
    requested: Counter[str] = Counter()
    for pod in (*snapshot.residents[node.index], *arrivals):
        requested.update(pod.profile.requests)
    stock = inventory(snapshot)
    attached = [device for device in stock.on_node[node.index] if device.node_name]
    held = physical_gpus(device for device in attached if device.id in stock.holders or device.id in taken)
    # A node that offers its GPUs both ways has each of them once.
    gpus = max(gpus_in(node.allocatable), len(physical_gpus(attached)))
    by_plugin = min(gpus_in(node.allocatable), gpus_in(requested))
    return Usage(requested, gpus, min(gpus, by_plugin + len(held)))
