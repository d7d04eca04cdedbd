"""Clusters from an API server and from tables."""

import os

from podfit.cluster.cluster import Cluster, from_store
from podfit.cluster.collector import collecting_once
from podfit.cluster.loading import indexed
from podfit.read.tables.columns import Columns
from podfit.read.tables.objects import read_tables
from podfit.read.tables.rows import Table


def from_kube(
    *,
    context: str | None = None,
    kubeconfig: str | os.PathLike[str] | None = None,
    timeout: float = 300.0,
    progress: bool = True,
) -> Cluster:
    """Reads a live cluster, and changes nothing in it.

    It reads the cluster that kubectl would read with the same `context` and `kubeconfig`. In a pod with no
    kubeconfig, it uses the pod's service account. `timeout` is for the whole read, in seconds. A kind that is
    forbidden or not served becomes a caveat.

    >>> import podfit as pf
    >>> pf.from_kube(context="prod").save("cluster.json")  # doctest: +SKIP
    >>> pf.from_kube(kubeconfig="missing.yaml", context="prod")
    Traceback (most recent call last):
    podfit.model.errors.InputError: missing.yaml: no such kubeconfig. ...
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
    """Makes a cluster from two polars frames or CSV files, with a row for each node and for each pod.

    The mappings say which column holds a field, where it is not named like the field:
    `{"name": "host", "memory": ("memory_mib", "Mi"), "nvidia.com/gpu": "gpus", "labels": {"model": "gpu"}}`.
    Nodes have `name`, resources, `pods`, `labels` and `taints`. Pods have `name`, `namespace`, `node`,
    resources, `priority`, `labels`, `affinity` and `tolerations`. Other columns are ignored.

    >>> import podfit as pf, polars as pl
    >>> nodes = pl.DataFrame({"host": ["a", "b"], "cpu": [64, 96]})
    >>> pf.from_tables(nodes, node_columns={"name": "host"}).nodes["node"].to_list()
    ['a', 'b']
    """
    with collecting_once():
        return indexed(read_tables(nodes, pods, node_columns=node_columns, pod_columns=pod_columns))
