"""The zone and the pool by which operators know a node."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from podfit.devices.gpus import gpus_in
from podfit.model.quantity import format_millis
from podfit.model.snapshot import Node, Pod
from podfit.model.words import counted

ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
POOL_LABELS = (
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "nodepool",
    "node-pool",
    "pool",
    "node.kubernetes.io/instance-type",
    "beta.kubernetes.io/instance-type",
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "amd.com/gpu.product-name",
    "alibabacloud.com/gpu-card-model",
    "gpu-model",
    "model",
)
"""The first of these that a node has names its pool."""
RACK_LABELS = (
    "rack",
    "nvidia.com/gpu.clique",
    "cloud.google.com/gce-topology-subblock",
    "cloud.google.com/gce-topology-block",
    "topology.k8s.aws/ultraserver-id",
)
"""Likewise for its rack, after any label whose name ends in `/rack` or `-rack`."""
_NO_RACKS = (*ZONE_LABELS, "", "kubernetes.io/hostname", "topology.kubernetes.io/region")


def zone_of(node: Node) -> str:
    """Returns the node's zone, or an empty string if it has none."""
    return _first_label(node, ZONE_LABELS)


def pool_of(node: Node) -> str:
    """Returns the name of the node's pool, or else its instance type, its GPU model or its size."""
    return _first_label(node, POOL_LABELS) or _size_of(tuple(node.allocatable.items()))


def racks_of(nodes: Iterable[Node], waiting: Iterable[Pod]) -> dict[str, str]:
    """Returns the rack of each node that has one. A domain that waiting groups must share counts as a rack first."""
    wanted = Counter(spec.topology_key for pod in waiting for spec in pod.groups)
    keys = tuple(key for key, _ in wanted.most_common() if key not in _NO_RACKS)
    racks = {}
    for node in nodes:
        own = tuple(key for key in node.labels if key.endswith(("/rack", "-rack")))
        if rack := _first_label(node, keys + own + RACK_LABELS):
            racks[node.name] = rack if "rack" in rack or len(rack) > 8 else f"rack {rack}"
    return racks


def _first_label(node: Node, keys: tuple[str, ...]) -> str:
    return next(filter(None, map(node.labels.get, keys)), "")


@lru_cache(maxsize=1024)
def _size_of(amounts: tuple[tuple[str, int], ...]) -> str:
    # Machines of one type differ by a few megabytes, and belong together.
    allocatable = dict(amounts)
    cores = allocatable.get("cpu", 0)
    parts = [
        f"{format_millis(round(cores, -3) or cores)} CPU",
        f"{allocatable.get('memory', 0) / 2**30:.0f}Gi",
    ]
    if gpus := gpus_in(allocatable):
        parts.append(counted(gpus, "GPU"))
    return ", ".join(parts)
