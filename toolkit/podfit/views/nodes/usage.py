"""How full each node is."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from podfit.devices.gpus import gpus_in, physical_gpus
from podfit.devices.inventory import inventory
from podfit.model import api
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import barring
from podfit.views.nodes.cards import cards_per_unit


class Usage(NamedTuple):
    requested: Mapping[str, int]
    gpus: int
    gpus_used: int
    gpus_tainted: int
    """Those that are not used, and that a taint of theirs or of the node keeps from the cluster's GPU pods."""

    @property
    def gpus_free(self) -> int:
        return self.gpus - self.gpus_used - self.gpus_tainted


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
    used = min(gpus, by_plugin + len(held))
    untainted = physical_gpus(device for device in attached if not any(t.blocks for t in device.taints))
    tainted = len(physical_gpus(attached) - untainted - held)
    closed = used < gpus and is_closed(snapshot, node)
    return Usage(requested, gpus, used, gpus - used if closed else min(tainted, gpus - used))


def is_closed(snapshot: Snapshot, node: Node) -> bool:
    """Says whether the node's taints keep all the cluster's GPU pods off.

    A taint named after a GPU resource, as `nvidia.com/gpu`, is there to keep the node for GPU pods.
    """
    taints = [taint for taint in node.taints if taint.blocks and not taint.key.endswith("/gpu")]
    return bool(taints) and all(barring(taints, each) for each in snapshot.derive(_tolerations_of_gpu_pods))


def _tolerations_of_gpu_pods(snapshot: Snapshot) -> set[tuple[api.Toleration, ...]]:
    pods = (pod for pod in snapshot.pods.values() if pod.state != "ended" and not pod.is_daemon)
    samples = {(pod.profile, bool(pod.claims)) for pod in pods}
    return {
        profile.spec.tolerations
        for profile, claims in samples
        if claims or any(cards_per_unit(name) for name, amount in profile.requests.items() if amount)
    }
