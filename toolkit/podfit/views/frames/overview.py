"""The summary and tables with which a cluster shows itself."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from podfit.devices.inventory import inventory
from podfit.model.snapshot import Snapshot
from podfit.model.words import counted, listed
from podfit.views.blocks import Block, Picture, Table
from podfit.views.frames.cluster import frame_of, nodes_frame, pods_frame
from podfit.views.frames.placements import scene_pictures
from podfit.views.nodes.scene import Scene


def cluster_html(snapshot: Snapshot, changes: Sequence[str]) -> str:
    """Returns the notebook's view of a cluster."""
    from podfit.views.render.html import fragment

    return fragment(
        cluster_summary(snapshot), [*cluster_pictures(snapshot), *cluster_blocks(snapshot, changes)]
    )


def cluster_pictures(snapshot: Snapshot) -> list[Picture]:
    """Returns the map of a cluster as it is, with its pending pods."""
    return scene_pictures(Scene(snapshot, unplaced=[pod.name for pod in snapshot.pending], word="pending"))[
        :1
    ]


def cluster_summary(snapshot: Snapshot) -> str:
    """Counts what a cluster holds: `5 nodes, 16 pods (14 running and 2 pending) and 20 devices.`"""
    states = Counter[str](pod.state for pod in snapshot.pods.values())
    order = ("running", "pending", "held", "terminating", "ended")
    detail = listed((f"{states[state]:,} {state}" for state in order if states[state]), most=len(order))
    parts = [
        counted(len(snapshot.nodes), "node"),
        counted(len(snapshot.pods), "pod") + (f" ({detail})" if detail else ""),
    ]
    if devices := inventory(snapshot).devices:
        parts.append(counted(len(devices), "device"))
    return f"{listed(parts)}."


def cluster_blocks(snapshot: Snapshot, changes: Sequence[str]) -> list[Block]:
    tables = [
        Table("Edits", frame_of(((change,) for change in changes), edit=str)),
        Table("Node pools", _pools(snapshot)),
        Table("Waiting pods", _waiting(snapshot)),
    ]
    return [table for table in tables if table.frame.height]


def _pools(snapshot: Snapshot) -> pl.DataFrame:
    pools = (
        nodes_frame(snapshot)
        .group_by("pool", maintain_order=True)
        .agg(
            pl.col("zone").drop_nulls().unique().sort().alias("zones"),
            pl.len().alias("nodes"),
            pl.col("pods", "cpu", "cpu_free", "gpus", "gpus_free", "gpus_tainted", "cordoned").sum(),
            (pl.col("taints").list.len() > pl.col("cordoned").cast(int)).sum().alias("tainted"),
        )
        .sort("gpus", "nodes", descending=True, maintain_order=True)
    )
    return pools if pools["gpus"].sum() else pools.drop("gpus", "gpus_free", "gpus_tainted")


def _waiting(snapshot: Snapshot) -> pl.DataFrame:
    return (
        pods_frame(snapshot)
        .filter(pl.col("state").is_in(["pending", "held"]))
        .group_by(pl.coalesce("workload", "pod"), "state", "requests", "held_by", maintain_order=True)
        .agg(pl.len().alias("pods"))
        .select("workload", "pods", "state", "requests", "held_by")
        .sort("pods", descending=True, maintain_order=True)
    )
