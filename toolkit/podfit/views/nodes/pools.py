"""The zone and the pool by which operators know a node."""

from podfit.devices.gpus import gpus_in
from podfit.model.quantity import format_millis
from podfit.model.snapshot import Node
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


def zone_of(node: Node) -> str:
    """Returns the node's zone, or an empty string if it has none."""
    return _first_label(node, ZONE_LABELS)


def pool_of(node: Node) -> str:
    """Returns the name of the node's pool, or else its instance type, its GPU model or its size."""
    return _first_label(node, POOL_LABELS) or _size_of(node)


def _first_label(node: Node, keys: tuple[str, ...]) -> str:
    return next(filter(None, map(node.labels.get, keys)), "")


def _size_of(node: Node) -> str:
    # Machines of one type differ by a few megabytes, and belong together.
    cores = node.allocatable.get("cpu", 0)
    parts = [
        f"{format_millis(round(cores, -3) or cores)} CPU",
        f"{node.allocatable.get('memory', 0) / 2**30:.0f}Gi",
    ]
    if gpus := gpus_in(node.allocatable):
        parts.append(counted(gpus, "GPU"))
    return ", ".join(parts)
