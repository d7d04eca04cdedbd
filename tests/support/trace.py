"""Alibaba's GPU trace as a cluster: every pod pending, with whole GPUs and `gpu_spec` as node affinity."""

import polars as pl

from podfit.read.tables.objects import read_tables

_SIZES = {"cpu": ("cpu_milli", "m"), "memory": ("memory_mib", "Mi")}
NODE_COLUMNS = {"name": "sn", **_SIZES, "nvidia.com/gpu": "gpu", "labels": {"model": "model"}}
POD_COLUMNS = {**_SIZES, "nvidia.com/gpu": "num_gpu", "affinity": {"model": "gpu_spec"}}


def trace_files(shared):
    return shared / "traces/openb_node_list_all_node.csv", shared / "traces/openb_pod_list_gpuspec33.csv"


def trace_store(shared, first=None):
    """All the nodes, and the `first` pods or all of them."""
    nodes, pods = trace_files(shared)
    pods = pods if first is None else pl.read_csv(pods).head(first)
    return read_tables(nodes, pods, node_columns=NODE_COLUMNS, pod_columns=POD_COLUMNS)
