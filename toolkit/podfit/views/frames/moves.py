"""Evicted pods and where they go, as frames and pictures."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from podfit.model.snapshot import Pod, Snapshot
from podfit.solve.core.problem import Plan
from podfit.views.blocks import Picture
from podfit.views.charts.changes import diff_chart
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.placements import scene_pictures
from podfit.views.nodes.scene import Scene


def moves_frame(before: Snapshot, plan: Plan, stranded: Sequence[Pod] = ()) -> pl.DataFrame:
    """Returns the moves in the order of placement, and then the pods with no place, whose `node` is null."""
    placed = [(pod, node.name, order) for order, (pod, node, _) in enumerate(plan.placed.values(), 1) if node]
    rows = (
        (pod.name, before.pods[pod.name].node, node, order, pod.workload)
        for pod, node, order in (*placed, *((pod, None, None) for pod in stranded))
    )
    return frame_of(rows, pod=str, from_node=str, node=str, order=int, workload=str)


def moves_pictures(
    before: Snapshot,
    after: Snapshot,
    moves: pl.DataFrame,
    devices: pl.DataFrame | None = None,
    word: str = "stranded",
) -> list[Picture]:
    """Returns the map of the moves. `devices` are those that the pods are given, and `word` is as in `Scene`."""
    change = (
        pl.when(pl.col("node").is_null())
        .then(pl.lit("stranded"))
        .when(pl.col("from_node").is_null())
        .then(pl.lit("placed"))
        .otherwise(pl.lit("moved"))
    )
    pods = moves.select("pod", change=change, before="from_node", after="node")
    return changes_pictures(before, after, pods, moves.sort("order", nulls_last=True), devices, word)


def changes_pictures(
    before: Snapshot,
    after: Snapshot,
    pods: pl.DataFrame,
    placements: pl.DataFrame,
    devices: pl.DataFrame | None,
    word: str = "stranded",
) -> list[Picture]:
    """Returns the map of a change. `pods` is as in `Diff`, and `placements` may have pods that keep their places."""
    rows = pods.select("pod", "change", "before", "after").rows()
    arrivals = pl.concat([placements.select("pod", "node"), pods.select("pod", node="after")])
    scene = Scene(
        after,
        arrivals.drop_nulls().unique("pod", keep="first", maintain_order=True),
        devices,
        [pod for pod, change, *_ in rows if change == "stranded"],
        before,
        {pod: old for pod, change, old, _ in rows if old and change != "other devices"},
        word=word,
    )
    draw = partial(diff_chart, before, after, pods, placements=placements)
    return scene_pictures(scene, *[Picture("Before and after", draw)] * bool(rows))
