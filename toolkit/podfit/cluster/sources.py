"""Clusters from an API server and from tables."""

import os

from podfit.cluster.cluster import Cluster, from_store
from podfit.read.tables import Columns, Table, read_tables


def from_kube(
    *,
    context: str | None = None,
    kubeconfig: str | os.PathLike[str] | None = None,
    timeout: float = 300.0,
    progress: bool = True,
) -> Cluster:
    """Read a live cluster. Nothing in it changes.

    `context` and `kubeconfig` default to kubectl's, and `timeout` is for the whole read, in seconds.
    A kind that is forbidden or not served becomes a caveat.
    """
    from podfit.read.live.listing import read_cluster

    return from_store(
        read_cluster(kubeconfig=kubeconfig, context=context, timeout=timeout, progress=progress)
    )


def from_tables(
    nodes: Table,
    pods: Table | None = None,
    *,
    node_columns: Columns | None = None,
    pod_columns: Columns | None = None,
) -> Cluster:
    """Make a cluster from polars frames or CSV files, with one row a node and one row a pod.

    The mappings say which column holds a field, where it is not named like the field:
    `{"name": "host", "memory": ("memory_mib", "Mi"), "nvidia.com/gpu": "gpus", "labels": {"model": "gpu"}}`.
    Nodes have `name`, resources, `pods`, `labels` and `taints`. Pods have `name`, `namespace`, `node`,
    resources, `priority`, `labels`, `affinity` and `tolerations`. Other columns are ignored.
    """
    return from_store(read_tables(nodes, pods, node_columns=node_columns, pod_columns=pod_columns))
