"""Evicted pods and where they go, as frames and pictures."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from podfit.model.snapshot import Pod, Snapshot
from podfit.solve.core.problem import Plan
from podfit.views.blocks import Block, Picture
from podfit.views.charts.changes import diff_chart
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.placements import picks_frame, placement_blocks, placements_frame


def moves_frame(before: Snapshot, plan: Plan, stranded: Sequence[Pod] = ()) -> pl.DataFrame:
    """Returns the moves in the order of placement, and then the pods with no place, whose `node` is null."""
    placed = [(pod, node.name, order) for order, (pod, node, _) in enumerate(plan.placed.values(), 1) if node]
    rows = (
        (pod.name, before.pods[pod.name].node, node, order, pod.workload)
        for pod, node, order in (*placed, *((pod, None, None) for pod in stranded))
    )
    return frame_of(rows, pod=str, from_node=str, node=str, order=int, workload=str)


def moves_pictures(before: Snapshot, after: Snapshot, moves: pl.DataFrame) -> list[Block]:
    """Returns a picture of the moves or, if no pod moves, of the pods where they were."""
    if moves.is_empty():
        return placement_blocks(before, placements_frame([]), picks_frame([]))
    change = (
        pl.when(pl.col("node").is_null())
        .then(pl.lit("stranded"))
        .when(pl.col("from_node").is_null())
        .then(pl.lit("placed"))
        .otherwise(pl.lit("moved"))
    )
    pods = moves.select("pod", change=change, before="from_node", after="node")
    return [Picture("Before and after", partial(diff_chart, before, after, pods))]
